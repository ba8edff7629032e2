"""The pair term: which candidates exclude each other, and what the others pay for overlapping."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from geoppd.base.jit import kernel

_SLICES = 32
# Slices crowd towards both ends of the range, where an ellipse's outline turns fastest.
_PHASES = (np.arange(_SLICES) + 0.5) * math.pi / _SLICES
_NODES, _WEIGHTS = -np.cos(_PHASES), np.sin(_PHASES) * math.pi / _SLICES
_FIXED_POINT = 2.0**24


class PairTerm(Protocol):
    """What the seam pass needs of a prior, be it over ellipses or boxes."""

    def pairs(self, candidates: np.ndarray, reach: float) -> Pairs: ...


class Prior(NamedTuple):
    """Equation 4 of Pham et al. (2016): overlap above `max_overlap` is forbidden, and less costs in proportion."""

    max_overlap: float
    overlap_cost: float = 0.0

    def pairs(self, candidates: np.ndarray, reach: float) -> Pairs:
        """The interacting pairs among candidates, none of which interact from `reach` or further apart."""
        first, second = close_pairs(candidates, reach)
        return self.priced(first, second, ellipse_overlaps(candidates, first, second))

    def priced(self, first: np.ndarray, second: np.ndarray, overlap: np.ndarray) -> Pairs:
        cost = np.where(overlap > self.max_overlap, np.inf, self.overlap_cost * overlap)
        interacts = cost > 0
        return Pairs(first[interacts], second[interacts], cost[interacts])


class Pairs(NamedTuple):
    """Positions of two candidates, ``first < second``, and the cost of selecting both: infinite if forbidden."""

    first: np.ndarray
    second: np.ndarray
    cost: np.ndarray


def close_pairs(candidates: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of ellipses whose enclosing circles meet."""
    x, y = candidates["x"], candidates["y"]
    band = np.floor(y / reach)
    # One key sorts several times faster than two, and the order of ties does not matter.
    order = np.argsort(band * (2 * np.abs(x).max(initial=0) + 1) + x)
    first, second = _sweep(band[order], x[order], y[order], candidates["major"][order], float(reach))
    first, second = order[first], order[second]
    return np.minimum(first, second), np.maximum(first, second)


@kernel
def _sweep(
    band: np.ndarray, x: np.ndarray, y: np.ndarray, radius: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each circle with those after it in its own band of rows and those near it in the next."""
    size = len(x)
    first = second = np.empty(0, np.int64)
    for filling in (False, True):  # The first pass only counts.
        found = below = 0
        for i in range(size):
            while below < size and (
                band[below] <= band[i] or (band[below] == band[i] + 1 and x[below] < x[i] - reach)
            ):
                below += 1
            for step in range(2):
                j = below if step else i + 1
                while j < size and band[j] == band[i] + step and x[j] <= x[i] + reach:
                    dx, dy, touching = x[j] - x[i], y[j] - y[i], radius[i] + radius[j]
                    if dx * dx + dy * dy < touching * touching:
                        if filling:
                            first[found], second[found] = i, j
                        found += 1
                    j += 1
        if not filling:
            first, second = np.empty(found, np.int64), np.empty(found, np.int64)
    return first, second


@kernel
def ellipse_overlaps(candidates: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equation 16: the area that two ellipses share over the smaller one's area, within 0.003.

    It integrates the shared part of their horizontal chords.
    """
    # An ellipse's chord at height t above its centre lies at `slope * t`, half as long as
    # `stretch * sqrt(extent**2 - t**2)`.
    extent, slope, stretch = np.empty(len(candidates)), np.empty(len(candidates)), np.empty(len(candidates))
    for i in range(len(candidates)):
        major, minor, angle = candidates[i].major, candidates[i].minor, candidates[i].angle
        sin, cos = math.sin(angle), math.cos(angle)
        squared_extent = major * sin * major * sin + minor * cos * minor * cos
        extent[i] = math.sqrt(squared_extent)
        slope[i] = (major * major - minor * minor) * sin * cos / squared_extent
        stretch[i] = major * minor / squared_extent

    overlaps = np.zeros(len(first))
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        dx, dy = candidates[j].x - candidates[i].x, candidates[j].y - candidates[i].y
        low, high = max(-extent[i], dy - extent[j]), min(extent[i], dy + extent[j])
        if high <= low:
            continue
        middle, half = (low + high) / 2, (high - low) / 2
        total = 0  # An integer sum vectorises without fastmath.
        for k in range(_SLICES):
            t = middle + half * _NODES[k]
            half_i = stretch[i] * math.sqrt(max(extent[i] * extent[i] - t * t, 0.0))
            half_j = stretch[j] * math.sqrt(max(extent[j] * extent[j] - (t - dy) * (t - dy), 0.0))
            centre_i, centre_j = slope[i] * t, dx + slope[j] * (t - dy)
            shared = min(centre_i + half_i, centre_j + half_j) - max(centre_i - half_i, centre_j - half_j)
            total += int(max(shared, 0.0) * _WEIGHTS[k] * _FIXED_POINT)
        smaller = min(candidates[i].major * candidates[i].minor, candidates[j].major * candidates[j].minor)
        overlaps[pair] = min(total / _FIXED_POINT * half / (math.pi * smaller), 1.0)
    return overlaps
