"""Tiles, the Dask run over them, and the seam pass that makes their number irrelevant."""
