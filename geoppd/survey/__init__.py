"""From detections to a survey: zones, counts, archives and trends."""
