"""What runs in a worker's process. A task reads the review as it was at a `Moment`, and never adds to its journal."""
