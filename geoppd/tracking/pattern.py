"""A point pattern that kernels can search. Lengths are in spacings, so that one set of rules fits any colony."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geoppd.base.jit import kernel

_NEIGHBOURS = 6
_QUERIES_AT_ONCE = 50_000


class Pattern(NamedTuple):
    """Points sorted into unit cells. The grid wraps round, so colonies far apart cost no more than one."""

    xy: np.ndarray
    room: np.ndarray
    """The area that each point has to itself: the more, the less likely that something meets it by chance."""
    starts: np.ndarray
    side: int


def tree_of(xy: np.ndarray) -> KDTree:
    return KDTree(xy, balanced_tree=False, compact_nodes=False)


def nearest_rows(tree: KDTree, xy: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` nearest points, nearest first, or of all that there are."""
    rows = np.empty((len(xy), min(count, tree.n)), np.int32)
    for start in range(0, len(xy), _QUERIES_AT_ONCE):
        part = slice(start, start + _QUERIES_AT_ONCE)
        rows[part] = tree.query(xy[part], range(1, rows.shape[1] + 1), workers=-1)[1]
    return rows


def room_of(tree: KDTree, xy: np.ndarray) -> np.ndarray:
    """The area to some points of a tree, from the distance to the sixth neighbour. 0 where that is unknown."""
    count = min(_NEIGHBOURS, tree.n - 1)
    if count < 1:
        return np.zeros(len(xy))
    return math.pi * tree.query(xy, [count + 1], workers=-1)[0][:, 0] ** 2 / count


def pattern_of(xy: np.ndarray, room: np.ndarray) -> Pattern:
    side = 2 ** math.ceil(math.log2(2 * len(xy) + 64) / 2)
    column, row = (np.floor(xy).astype(np.int64) % side).T
    cells = row * side + column
    order = np.argsort(cells, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(cells, minlength=side * side))])
    return Pattern(xy[order], room[order], starts, side)


@kernel
def nearest_within(pattern: Pattern, x: float, y: float, radius: float) -> int:
    """The row of the nearest point, or -1."""
    xy, starts, mask = pattern.xy, pattern.starts, pattern.side - 1
    best, least = -1, radius * radius
    for row in range(math.floor(y - radius), math.floor(y + radius) + 1):
        for column in range(math.floor(x - radius), math.floor(x + radius) + 1):
            cell = (row & mask) * pattern.side + (column & mask)
            for point in range(starts[cell], starts[cell + 1]):
                squared = (xy[point, 0] - x) ** 2 + (xy[point, 1] - y) ** 2
                if squared < least:
                    best, least = point, squared
    return best


@kernel
def rows_around(pattern: Pattern, x: float, y: float, radius: float) -> np.ndarray:
    """The rows of all the points within `radius`."""
    xy, starts, mask = pattern.xy, pattern.starts, pattern.side - 1
    cells = min(int(2 * radius) + 2, pattern.side)
    left, bottom = math.floor(x - radius), math.floor(y - radius)
    found = []
    for row in range(bottom, bottom + cells):
        for column in range(left, left + cells):
            cell = (row & mask) * pattern.side + (column & mask)
            for point in range(starts[cell], starts[cell + 1]):
                if (xy[point, 0] - x) ** 2 + (xy[point, 1] - y) ** 2 <= radius * radius:
                    found.append(point)
    return np.array(found)
