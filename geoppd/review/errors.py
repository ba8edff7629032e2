"""What only a review can go wrong with."""

from geoppd.base.errors import GeoppdError


class StaleError(GeoppdError):
    """The page asks about something that has changed since it was shown."""


class CancelledError(GeoppdError):
    """The person stopped a job."""
