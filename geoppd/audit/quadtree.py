"""Squares that tile the surveyed ground, small among objects and large between them."""

import math
from typing import NamedTuple

import numpy as np
import pandas
import shapely

from geoppd.base.parts import in_parts
from geoppd.vector.shapes import points_in

_SLIVER = 1e-4
"""Less of a square than this is left over from rounding, and is no ground."""
_THIN_SHARE, _THIN_LEAST = 0.15, 1.5
"""A smallest square is crowded if it holds this share of a full one, and this many objects."""

# For each of the four turns of a Hilbert curve: the corner of each quarter in order, and that quarter's turn.
_CORNERS = np.array(
    [
        [(0, 0), (0, 1), (1, 1), (1, 0)],
        [(0, 0), (1, 0), (1, 1), (0, 1)],
        [(1, 1), (0, 1), (0, 0), (1, 0)],
        [(1, 1), (1, 0), (0, 0), (0, 1)],
    ]
)
_TURNS = np.array([(1, 0, 0, 2), (0, 1, 1, 3), (3, 2, 2, 0), (2, 3, 3, 1)])
_QUARTER_AT = np.argsort(_CORNERS @ (2, 1), axis=1)


class Sizes(NamedTuple):
    """Crowded squares have this `side`. Others are at most `largest`, and hold no more than `crowd` objects."""

    side: float
    largest: float
    crowd: float


class Squares(NamedTuple):
    """Region by region along a Hilbert curve, so that neighbours in order are near."""

    order: np.ndarray
    """The number along the curve of its first smallest square."""
    region: np.ndarray
    span: np.ndarray
    """Left, bottom, right and top, in smallest squares."""
    bounds: np.ndarray
    piece: np.ndarray
    """What is left of a square that the region's edge cuts; None for a whole one."""
    area: np.ndarray
    is_crowded: np.ndarray

    def shapes(self, chosen: np.ndarray) -> np.ndarray:
        piece = self.piece[chosen]
        return np.where(shapely.is_missing(piece), shapely.box(*self.bounds[chosen].T), piece)


def tile(
    regions: np.ndarray, xy: np.ndarray, expected: np.ndarray, sizes: Sizes
) -> tuple[Squares, np.ndarray]:
    """Tile polygons that do not overlap, given how many objects are `expected` at each of `xy`.

    Gives the squares, and the one that holds each point, or -1. The work follows the number of points and the
    length of the edges, not the area.
    """
    corners = shapely.total_bounds(regions)
    origin, extent = corners[:2], (corners[2:] - corners[:2]).max()
    depth = max(math.ceil(math.log2(extent / sizes.side) - 1e-9), 1)
    # From here on, a point stands for all those of one region in one smallest square.
    stands_for, cells = pandas.factorize(_cells(regions, xy, origin, sizes.side, depth), size_hint=1)
    expected = np.bincount(stands_for, expected, len(cells))
    node, column, row = cells >> 2 * depth, cells >> depth & 2**depth - 1, cells & 2**depth - 1
    point = np.flatnonzero(node >= 0)
    node, home = node[point], np.full(len(cells), -1)
    smallest = np.unique(column << depth | row, return_inverse=True)[1]
    in_crowd = np.bincount(smallest, expected)[smallest] >= max(_THIN_SHARE * sizes.crowd, _THIN_LEAST)
    piece, place, turn = regions, np.zeros((len(regions), 2), int), np.zeros(len(regions), int)
    order, leaves = np.arange(len(regions)), []
    for level in reversed(range(depth)):
        node = (
            4 * node + _QUARTER_AT[turn[node], 2 * (column[point] >> level & 1) + (row[point] >> level & 1)]
        )
        place = (2 * place[:, None] + _CORNERS[turn]).reshape(-1, 2)
        order, turn = (4 * order[:, None] + np.arange(4)).ravel(), _TURNS[turn].ravel()
        span = np.hstack([place, place + 1]) << level
        bounds = np.tile(origin, 2) + span * sizes.side
        piece, area = _clip(piece.repeat(4), bounds)
        is_ground = area > _SLIVER * sizes.side**2
        is_crowded = np.bincount(node, in_crowd[point], len(place)) > 0
        is_full = np.bincount(node, expected[point], len(place)) > sizes.crowd
        splits = is_ground & (is_crowded | is_full | (sizes.side * 2**level > sizes.largest)) & (level > 0)
        is_leaf, start = is_ground & ~splits, order << 2 * level
        columns = start, start >> 2 * depth, span, bounds, piece, area, is_crowded
        leaves.append([values[is_leaf] for values in columns])
        home[point[is_leaf[node]]] = start[node[is_leaf[node]]]
        point, node = point[splits[node]], (np.cumsum(splits) - 1)[node[splits[node]]]
        piece, place, turn, order = (values[splits] for values in (piece, place, turn, order))
    along = np.argsort(np.concatenate([level[0] for level in leaves]))
    squares = Squares(*(np.concatenate(values)[along] for values in zip(*leaves, strict=True)))
    return squares, np.where(home < 0, -1, squares.order.searchsorted(home))[stands_for]


def _cells(regions: np.ndarray, xy: np.ndarray, origin: np.ndarray, side: float, depth: int) -> np.ndarray:
    """Each point's region, or -1, and the column and row of its smallest square, in one number."""
    cells = np.empty(len(xy), np.int64)
    for part in in_parts(len(xy)):
        column, row = ((xy[part] - origin) // side).clip(0, 2**depth - 1).astype(np.int64).T
        cells[part] = (holder(regions, xy[part]) << depth | column) << depth | row
    return cells


def holder(shapes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The index of the shape that holds each point, or -1. A point on a shared edge goes to just one."""
    found = np.full(len(xy), -1)
    shape, point = points_in(shapes, xy)
    found[point] = shape
    return found


def _clip(piece: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each piece within its square, and its area. None stands for all of the square."""
    whole = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)
    cut = np.flatnonzero(~shapely.is_missing(piece))
    reach, low, high = shapely.bounds(piece[cut]), bounds[cut, :2], bounds[cut, 2:]
    # Most zones lie wholly in or out of a large square, which needs no overlay.
    meets = ((reach[:, :2] < high) & (reach[:, 2:] > low)).all(axis=1)
    crosses = cut[meets & ((reach[:, :2] < low) | (reach[:, 2:] > high)).any(axis=1)]
    piece[crosses] = only_polygons(shapely.intersection(piece[crosses], shapely.box(*bounds[crosses].T)))
    area = whole.copy()
    area[cut] = np.where(meets, shapely.area(piece[cut]), 0)
    piece[area > whole * (1 - 1e-12)] = None
    return piece, area


def only_polygons(shapes: np.ndarray) -> np.ndarray:
    """Without the lines and points that an overlay leaves where shapes only touch."""
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)
    return shapes
