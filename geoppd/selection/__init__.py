"""Choosing the best set of another detector's boxes: Pham et al. (2016), section 5.3."""

from geoppd.selection.selector import select

__all__ = ["select"]
