"""Link objects across flights, and follow each nest from its first sighting to its fate."""

from geoppd.tracking.sightings import nests, read_tracks, turnover
from geoppd.tracking.track import track

__all__ = ["nests", "read_tracks", "track", "turnover"]
