"""The network that sees objects: what it reads, its layers, how it runs and what it says. Arrays in and out."""
