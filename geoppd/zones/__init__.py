"""Zones and exclusions: read, put on a map, and counted by."""
