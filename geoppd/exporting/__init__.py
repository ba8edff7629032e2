"""Counts as a Darwin Core Archive, for GBIF and OBIS."""

from geoppd.exporting.publication import export

__all__ = ["export"]
