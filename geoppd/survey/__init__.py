"""From detections to a survey: counts, archives and trends."""
