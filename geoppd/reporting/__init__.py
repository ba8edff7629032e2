"""One self-contained HTML page for a result or a batch."""

from geoppd.reporting.page import report

__all__ = ["report"]
