"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import NamedTuple


class Window(NamedTuple):
    """Rows ``top <= y < bottom`` and columns ``left <= x < right``."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        return self.height <= 0 or self.width <= 0

    def padded(self, margin: int) -> Window:
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def intersection(self, other: Window) -> Window:
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def slices_in(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that holds the pixels of `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def cells(self, height: int, width: int) -> Iterator[Window]:
        """The whole cells, of a lattice anchored at pixel (0, 0), that this window touches; row by row."""
        for top in range(self.top // height * height, self.bottom, height):
            for left in range(self.left // width * width, self.right, width):
                yield Window(top, left, top + height, left + width)
