"""The sampling frame: every possible quadrat. Crowded ground is in squares, and the ground between in blocks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from geoppd.audit.marks import WEAK, Marks, summed, worth
from geoppd.audit.quadtree import Sizes, Squares, tile

# In object lengths. The largest block is some screens at a zoom that shows objects.
_LEAST_SIDE, _MOST_SIDE = 3, 256
# A square holds this share of the objects, up to a number that is quick to count.
_SHARE_A_SQUARE, _MOST_A_SQUARE = 1 / 100, 16
_LEAST_BLOCKS, _LEAST_IF_BLIND, _MOST_BLOCKS = 6, 100, 20_000
_SQUARES_A_BLOCK = 4
"""A block holds as many objects as this many squares, at most."""
_REAL_IF_SCATTERED = 0.3
"""Weak candidates that form no crowd are less often real."""


class Sheet(NamedTuple):
    """One image, on a plane of its own."""

    regions: np.ndarray
    """Polygons that do not overlap. No quadrat lies in two."""
    strata: np.ndarray
    """The number of each region's zone or site."""
    marks: Marks
    object_length: float
    side: float | None = None
    """Of every quadrat, if the user chose it."""
    is_blind: bool = False
    """The detector does not see the objects, so ground with no marks may be full of them."""


class Frame(NamedTuple):
    """A row for each quadrat, image by image along a Hilbert curve."""

    sheet: np.ndarray
    stratum: np.ndarray
    area: np.ndarray
    """In squared object lengths."""
    whole: np.ndarray
    """The area before any edge cut it."""
    side: np.ndarray
    """Of the smallest square of its sheet, on the plane."""
    is_crowded: np.ndarray
    tallies: np.ndarray
    tilings: dict[int, tuple[Squares, np.ndarray]]
    """For each sheet, its squares and the quadrat of each."""

    def shapes(self, quadrats: np.ndarray) -> np.ndarray:
        """Each on the plane of its sheet."""
        shapes = {}
        for sheet in np.unique(self.sheet[quadrats]):
            squares, owner = self.tilings[sheet]
            chosen = np.flatnonzero(np.isin(owner, quadrats))
            chosen = chosen[np.argsort(owner[chosen], kind="stable")]
            numbers, starts = np.unique(owner[chosen], return_index=True)
            for number, parts in zip(numbers, np.split(squares.shapes(chosen), starts[1:]), strict=True):
                shapes[number] = parts[0] if len(parts) == 1 else shapely.union_all(parts).simplify(0)
        return np.array([shapes[number] for number in quadrats], object)


def build_frame(sheets: Sequence[Sheet]) -> Frame:
    """A sheet may have no ground."""
    values = worth(np.sum([sheet.marks.tallies.sum(axis=0, dtype=float) for sheet in sheets], axis=0))
    # Unlike @, this makes no copy of the tallies in double precision.
    expected = [np.einsum("ij,j", sheet.marks.tallies, values) for sheet in sheets]
    thin_values = values.copy()
    thin_values[WEAK] *= _REAL_IF_SCATTERED
    usual, parts, tilings, count = _usual_sizes(sheets, expected), [], {}, 0
    for number, (sheet, objects) in enumerate(zip(sheets, expected, strict=True)):
        if shapely.is_empty(sheet.regions).all():
            continue
        sizes = _sizes_on(sheet, usual)
        squares, home = tile(sheet.regions, sheet.marks.xy, objects, sizes)
        tallies = summed(home, sheet.marks.tallies, len(squares.area))
        first, owner = np.unique(_blocks(squares, tallies @ thin_values, sizes), return_inverse=True)
        areas = np.column_stack([squares.area, (squares.bounds[:, 2:] - squares.bounds[:, :2]).prod(axis=1)])
        area, whole = summed(owner, areas, len(first)).T / sheet.object_length**2
        places = np.full(len(first), number), sheet.strata[squares.region[first]]
        parts.append(
            (
                *places,
                area,
                whole,
                np.full(len(first), sizes.side),
                squares.is_crowded[first],
                summed(owner, tallies, len(first)),
            )
        )
        tilings[number] = squares, count + owner
        count += len(first)
    return Frame._make([*map(np.concatenate, zip(*parts, strict=True)), tilings])


def _usual_sizes(sheets: Sequence[Sheet], expected: list[np.ndarray]) -> Sizes:
    """In object lengths."""
    total = sum(objects.sum() for objects in expected)
    area = sum(shapely.area(sheet.regions).sum() / sheet.object_length**2 for sheet in sheets)
    crowd = min(max(_SHARE_A_SQUARE * total, 2), _MOST_A_SQUARE)
    blocks = _LEAST_IF_BLIND if not total or all(sheet.is_blind for sheet in sheets) else _LEAST_BLOCKS
    largest = min(_MOST_SIDE, math.sqrt(area / blocks))
    largest = max(largest, _LEAST_SIDE, math.sqrt(area / _MOST_BLOCKS))
    random, share = np.random.default_rng(0), min(200_000 / max(total, 1), 1)
    # The images are laid far apart, so that no square holds objects of two.
    some = np.concatenate(
        [
            sheet.marks.xy[random.random(len(objects)) < share * objects] / sheet.object_length
            + (1e6 * number, 0)
            for number, (sheet, objects) in enumerate(zip(sheets, expected, strict=True))
        ]
    )
    low, high = float(_LEAST_SIDE), max(largest / 2, _LEAST_SIDE)
    for _ in range(8):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _company(some, middle, total) < crowd else (low, middle)
    return Sizes(low, largest, crowd)


def _company(some: np.ndarray, side: float, total: float) -> float:
    """How many objects the square of an average object holds, judged from some of the `total`."""
    if not len(some):
        return 0
    counts = np.unique(np.floor(some / side).astype(np.int64) @ (2**24, 1), return_counts=True)[1]
    return 1 + float(counts @ (counts - 1)) * total / len(some) ** 2


def _sizes_on(sheet: Sheet, usual: Sizes) -> Sizes:
    left, bottom, right, top = shapely.total_bounds(sheet.regions)
    extent = max(right - left, top - bottom)
    if sheet.side is not None:
        # Any square larger than the ground is the same quadrat.
        return Sizes(min(sheet.side, extent), 0, 0)
    # A whole number across leaves no slivers along a small image's edge.
    side = extent / max(round(extent / (usual.side * sheet.object_length)), 1)
    return Sizes(side, usual.largest * sheet.object_length / 2, usual.crowd)


def _blocks(squares: Squares, expected: np.ndarray, sizes: Sizes) -> np.ndarray:
    """For each square, the first of its block: neighbours on thin ground are joined while they are quick to search."""
    if not sizes.largest:
        return np.arange(len(expected))
    head, area, objects = list(range(len(expected))), squares.area.tolist(), expected.tolist()

    def head_of(square: int) -> int:
        while head[square] != square:
            head[square] = head[head[square]]
            square = head[square]
        return square

    most_area, most_objects = (2 * sizes.largest) ** 2, _SQUARES_A_BLOCK * sizes.crowd
    for pair in _thin_neighbours(squares).tolist():
        a, b = sorted(map(head_of, pair))
        if a != b and area[a] + area[b] <= most_area and objects[a] + objects[b] <= most_objects:
            head[b], area[a], objects[a] = a, area[a] + area[b], objects[a] + objects[b]
    return np.array([head_of(square) for square in range(len(head))], int)


def _thin_neighbours(squares: Squares) -> np.ndarray:
    """Pairs that share an edge, the closest kin in the tree first, which makes blocks compact."""
    thin = np.flatnonzero(~squares.is_crowded)
    span = squares.span[thin] + np.outer(squares.region[thin], (1, 0, 1, 0)) * 2 * squares.span.max(initial=0)
    boxes = shapely.box(*span.T)
    a, b = shapely.STRtree(boxes).query(boxes)
    shared = np.minimum(span[a, 2:], span[b, 2:]) - np.maximum(span[a, :2], span[b, :2])
    pairs = thin[np.column_stack([a, b])[(a < b) & shared.any(axis=1)]]
    return pairs[np.argsort(np.bitwise_xor(*squares.order[pairs.T]), kind="stable")]
