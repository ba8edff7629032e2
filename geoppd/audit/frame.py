"""The sampling frame: squares that tile the surveyed ground, small among objects and large on empty ground."""

import math
from typing import NamedTuple, Self

import numpy as np
import shapely

from geoppd.vector.shapes import points_in

# The default side, in object lengths. The largest quadrat is a few screens at a zoom that shows objects.
_LEAST_LENGTHS, _MOST_LENGTHS = 3, 128
# The default quadrat holds this share of the detections, up to a number that is quick to count.
_SHARE_A_QUADRAT, _MOST_A_QUADRAT = 1 / 80, 20
_LEAST_CELLS, _MOST_EMPTY_CELLS = 12, 500_000
_SLIVER = 1e-4
"""Less of a quadrat than this is left over from rounding, and is no ground."""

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
    """Quadrats have sides of `side` times a power of two, up to `largest`, and are split above `crowd` objects."""

    side: float
    largest: float
    crowd: float

    @classmethod
    def choose(cls, xy: np.ndarray, area: float, object_length: float) -> Self:
        """The default for detections `xy` (n, 2) on ground of this area."""
        wanted = min(max(_SHARE_A_QUADRAT * len(xy), 2), _MOST_A_QUADRAT)
        low = _LEAST_LENGTHS * object_length
        largest = min(_MOST_LENGTHS * object_length, math.sqrt(area / _LEAST_CELLS))
        high = largest = max(largest, low, math.sqrt(area / _MOST_EMPTY_CELLS))
        some = np.random.default_rng(0).choice(xy, min(len(xy), 200_000), replace=False)
        for _ in range(8):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if _company(some, middle, len(xy)) < wanted else (low, middle)
        return cls(float(f"{low:.2g}"), largest, wanted)


def _company(some: np.ndarray, side: float, total: int) -> float:
    """How many objects the square of an average object holds, judged from some of the `total`."""
    if not len(some):
        return 0
    counts = np.unique(np.floor(some / side).astype(np.int64) @ (2**31, 1), return_counts=True)[1]
    return 1 + float(counts @ (counts - 1)) * total / len(some) ** 2


class Frame(NamedTuple):
    """Every possible quadrat, region by region along a Hilbert curve, so that neighbours in order are near."""

    corner: np.ndarray
    side: np.ndarray
    piece: np.ndarray
    """What is left of a square that the region's edge cuts; None for a whole one."""
    area: np.ndarray
    detected: np.ndarray
    doubt: np.ndarray
    """The sum of the detections' doubts."""
    nearby: np.ndarray
    """Its share, by area, of the detections in the square of twice the side."""

    def shapes(self, cells: np.ndarray) -> np.ndarray:
        corner, piece = self.corner[cells], self.piece[cells]
        return np.where(shapely.is_missing(piece), _squares(corner, self.side[cells]), piece)


def build_frame(
    regions: np.ndarray, xy: np.ndarray, doubt: np.ndarray, sizes: Sizes, taken: np.ndarray | None = None
) -> Frame:
    """Tile `regions`, polygons that do not overlap, less the quadrats that are `taken` already.

    This is a quadtree, so the work follows the number of objects and the length of the edges, not the area.
    """
    cell = holder(regions, xy)
    cell, xy, doubt = cell[cell >= 0], xy[cell >= 0], doubt[cell >= 0]
    left, bottom, right, top = shapely.total_bounds(regions)
    # Objects in taken quadrats still shape the tree, so that a later round has the same squares.
    is_free = np.ones(len(xy), bool)
    if taken is not None:
        is_free = holder(taken, xy) < 0
        regions = _polygons(shapely.difference(regions, shapely.union_all(taken)))
    depth = max(math.ceil(math.log2(max(right - left, top - bottom) / sizes.side)), 1)
    column, row = ((xy - (left, bottom)) // sizes.side).clip(0, 2**depth - 1).astype(np.int32).T
    piece, place, turn = regions, np.zeros((len(regions), 2), int), np.zeros(len(regions), int)
    order, count = np.arange(len(regions)), np.bincount(cell, minlength=len(regions))
    leaves, orders = [], []
    for level in reversed(range(depth)):
        side = sizes.side * 2**level
        cell = 4 * cell + _QUARTER_AT[turn[cell], 2 * (column >> level & 1) + (row >> level & 1)]
        place = (2 * place[:, None] + _CORNERS[turn]).reshape(-1, 2)
        order, turn = (4 * order[:, None] + np.arange(4)).ravel(), _TURNS[turn].ravel()
        corner = (left, bottom) + place * side
        piece, area = _clip(piece.repeat(4), corner, side)
        nearby = count.repeat(4) * area / (2 * side) ** 2
        count = np.bincount(cell, minlength=len(place))
        is_ground = area > _SLIVER * sizes.side**2
        splits = is_ground & ((count > sizes.crowd) | (side > sizes.largest)) & (level > 0)
        detected, doubts = (np.bincount(cell, each, len(place)) for each in (is_free, is_free * doubt))
        columns = corner, np.full(len(place), side), piece, area, detected.astype(int), doubts, nearby
        leaves.append([values[is_ground & ~splits] for values in columns])
        orders.append(order[is_ground & ~splits] << 2 * level)
        stays = splits[cell]
        cell = (np.cumsum(splits) - 1)[cell[stays]]
        column, row, doubt, is_free = (values[stays] for values in (column, row, doubt, is_free))
        piece, place, turn, order, count = (values[splits] for values in (piece, place, turn, order, count))
    along = np.argsort(np.concatenate(orders))
    return Frame(*(np.concatenate(values)[along] for values in zip(*leaves, strict=True)))


def holder(shapes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The index of the shape that holds each point, or -1. A point on a shared edge goes to just one."""
    found = np.full(len(xy), -1)
    shape, point = points_in(shapes, xy)
    found[point] = shape
    return found


def _squares(corner: np.ndarray, side: np.ndarray | float) -> np.ndarray:
    x, y = corner.T
    return shapely.box(x, y, x + side, y + side)


def _clip(piece: np.ndarray, corner: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Each piece within its square, and its area. None stands for all of the square."""
    area = np.full(len(piece), side**2, float)
    cut = np.flatnonzero(~shapely.is_missing(piece))
    bounds, low, high = shapely.bounds(piece[cut]), corner[cut], corner[cut] + side
    # Most zones lie wholly in or out of a large square, which needs no overlay.
    meets = ((bounds[:, :2] < high) & (bounds[:, 2:] > low)).all(axis=1)
    crosses = cut[meets & ((bounds[:, :2] < low) | (bounds[:, 2:] > high)).any(axis=1)]
    piece[crosses] = _polygons(shapely.intersection(piece[crosses], _squares(corner[crosses], side)))
    area[cut] = np.where(meets, shapely.area(piece[cut]), 0)
    piece[area > side**2 * (1 - 1e-12)] = None
    return piece, area


def _polygons(shapes: np.ndarray) -> np.ndarray:
    """Without the lines and points that an overlay leaves where shapes only touch."""
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)
    return shapes
