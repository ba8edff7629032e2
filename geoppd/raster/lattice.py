"""Which files lie on one grid of pixels, where on it, and which of them meet."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyproj
import shapely
from affine import Affine

from geoppd.base.window import Window
from geoppd.raster.grid import PixelGrid
from geoppd.raster.pieces import Piece

# World files round their numbers.
_SLACK_PX = 0.1


@dataclass(frozen=True, eq=False)
class Tile:
    """A file at its place on a grid that it shares with others."""

    piece: Piece
    window: Window
    alpha: int | None = None
    band: str | None = None
    """Its band, where a mosaic has files for each."""


def lattices(pieces: Sequence[Piece]) -> Iterator[list[Tile]]:
    """The pieces, in sets that can be joined without resampling."""
    for same in _by_crs(pieces):
        grids = [piece.header.grid for piece in same]
        # Three corners of each: x or y, corner, piece.
        x, y = np.stack([grid.to_map([0, grid.width, 0], [0, 0, grid.height]) for grid in grids], axis=2)
        widths, heights = np.array([(grid.width, grid.height) for grid in grids]).T
        left = np.arange(len(same))
        while len(left):
            columns, rows = grids[left[0]].to_pixel(x[:, left], y[:, left])
            column, row = np.rint(columns[0]), np.rint(rows[0])
            errors = (
                columns - column - np.outer([0, 1, 0], widths[left]),
                rows - row - np.outer([0, 0, 1], heights[left]),
            )
            fits = np.abs(errors).max(axis=(0, 1)) < _SLACK_PX
            fits[0] = True
            yield [
                Tile(same[at], Window(*map(int, (top, start, top + heights[at], start + widths[at]))))
                for at, top, start in zip(left[fits], row[fits], column[fits], strict=True)
            ]
            left = left[~fits]


def joined_grid(tiles: Sequence[Tile]) -> tuple[PixelGrid, list[Tile]]:
    """The grid that just holds the tiles, and the tiles at their places in it."""
    top, left = (min(tile.window[side] for tile in tiles) for side in (0, 1))
    tiles = [replace(tile, window=shifted(tile.window, -top, -left)) for tile in tiles]
    # The tiles on the edges hold the corner's coordinates as the uncut image had them, with no rounding.
    west = min(tiles, key=lambda tile: (tile.window.left, tile.window.top))
    north = min(tiles, key=lambda tile: (tile.window.top, tile.window.left))
    a, b, c, d, e, _ = west.piece.header.grid.transform[:6]
    f = north.piece.header.grid.transform.f
    transform = Affine(a, b, c - b * west.window.top, d, e, f - d * north.window.left)
    width, height = max(tile.window.right for tile in tiles), max(tile.window.bottom for tile in tiles)
    return PixelGrid(width, height, transform, west.piece.header.grid.crs), tiles


def shifted(window: Window, down: int, right: int) -> Window:
    return Window(window.top + down, window.left + right, window.bottom + down, window.right + right)


def neighbours(tiles: Sequence[Tile], gap: float = 0) -> Iterator[tuple[Tile, Tile]]:
    """Pairs that overlap, touch, or lie within `gap` pixels. Of tiles at one place, only the first meets those at
    other places, and each meets the next, which keeps the pairs few.
    """
    stacks = defaultdict(list)
    for tile in tiles:
        stacks[tile.window].append(tile)
    for stack in stacks.values():
        yield from pairwise(stack)
    firsts = [stack[0] for stack in stacks.values()]
    shapes = boxes(firsts)
    for first, second in shapely.STRtree(shapes).query(shapes, "dwithin", gap).T.tolist():
        if first < second:
            yield firsts[first], firsts[second]


def boxes(tiles: Sequence[Tile]) -> np.ndarray:
    top, left, bottom, right = np.array([tile.window for tile in tiles]).reshape(-1, 4).T
    return shapely.box(left, top, right, bottom)


def shared_part(first: Tile, second: Tile) -> float:
    """How much of the smaller tile the other covers."""
    shared = first.window.intersection(second.window)
    smaller = min(math.prod(first.window.shape), math.prod(second.window.shape))
    return 0 if shared.is_empty else math.prod(shared.shape) / smaller


def is_same_crs(first: pyproj.CRS | None, second: pyproj.CRS | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.srs == second.srs or first.equals(second, ignore_axis_order=True)


def _by_crs(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Formats spell one system in different ways."""
    groups: list[list[Piece]] = []
    by_spelling: dict[str | None, list[Piece]] = {}
    for piece in pieces:
        crs = piece.header.grid.crs
        spelling = None if crs is None else crs.srs
        if spelling not in by_spelling:
            same = (group for group in groups if is_same_crs(group[0].header.grid.crs, crs))
            by_spelling[spelling] = next(same, [])
            if not by_spelling[spelling]:
                groups.append(by_spelling[spelling])
        by_spelling[spelling].append(piece)
    return groups
