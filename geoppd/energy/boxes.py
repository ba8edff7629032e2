"""The pair term for upright boxes: overlap, and the scale consistency of Pham et al. (2016), equation 17."""

import math
from typing import NamedTuple

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.jit import kernel
from geoppd.energy.pairs import Pairs

SCALE_SIGMAS, SCALE_SIDES = 3.0, 2.0
"""The scale term ends at so many sigmas or so many of the two boxes' longest side, whichever is nearer."""

MAX_PAIRS = 12_000_000
"""The most interacting pairs in one job. They take about 1 GB to solve."""

_MAX_COMPARISONS = 100 * MAX_PAIRS


class BoxPrior(NamedTuple):
    """Equation 4 on the inconsistency of two boxes. `sigma` is that of equation 17, or 0 for overlap alone."""

    max_overlap: float
    overlap_cost: float = 0.0
    sigma: float = 0.0

    def reach(self, side: np.ndarray) -> np.ndarray:
        """How far along an axis a box with this longest side can be from a smaller one that it interacts with."""
        return np.maximum(side, np.minimum(SCALE_SIGMAS * self.sigma, SCALE_SIDES * side))

    def pairs(self, candidates: np.ndarray, reach: float) -> Pairs:
        """The interacting pairs. Each box searches as far as its own size needs, so `reach` is not used."""
        return self.pairs_of(candidates, least_side=0.0)

    def pairs_of(self, candidates: np.ndarray, least_side: float) -> Pairs:
        """The interacting pairs in which some side is longer than `least_side`."""
        side = longest_sides(candidates)
        height = float(np.median(side)) if len(side) else 1.0
        band = np.floor(candidates["y"] / height)
        order = np.lexsort((candidates["x"], band))
        bands, starts = np.unique(band[order], return_index=True)
        x, y, half_width, half_height = (candidates[name][order] for name in ("x", "y", "major", "minor"))
        ranges = np.where(side > least_side, self.reach(side), 0.0)[order]
        first, second, cost, stopped_at = _sweep(
            BoxPrior(*map(float, self)),
            (x, y, half_width, half_height, side[order], np.sqrt(half_width * half_height)),
            ranges,
            np.searchsorted(bands, np.floor((y - ranges) / height)),
            np.searchsorted(bands, np.floor((y + ranges) / height), side="right"),
            np.append(starts, len(side)),
            MAX_PAIRS,
        )
        if stopped_at >= 0:
            raise InputError(
                f"The boxes are too crowded to choose among: around box {candidates['tag'][order[stopped_at]] + 1:,}, "
                f"more than {MAX_PAIRS:,} pairs of them meet. Raise --min-score to leave out the weakest."
            )
        first, second = order[first], order[second]
        return Pairs(np.minimum(first, second), np.maximum(first, second), cost)


def longest_sides(candidates: np.ndarray) -> np.ndarray:
    return 2 * np.maximum(candidates["major"], candidates["minor"])


@kernel
def _shared_length(half: float, other_half: float, distance: float) -> float:
    return max(min(half + other_half - abs(distance), 2 * min(half, other_half)), 0.0)


@kernel
def _sweep(
    prior: BoxPrior,
    boxes: tuple[np.ndarray, ...],
    ranges: np.ndarray,
    first_band: np.ndarray,
    stop_band: np.ndarray,
    starts: np.ndarray,
    max_pairs: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Compare each box with the smaller ones in its range. Boxes are sorted by band of rows and then by x.

    The last value is -1, or the box at which there was too much to compare.
    """
    x, y, half_width, half_height, side, scale = boxes
    # Pages that are never written take no memory.
    room = min(max_pairs, len(x) * len(x) // 2)
    first, second, costs = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    found = compared = 0
    for i in range(len(x)):
        if ranges[i] == 0:
            continue
        scale_range = min(SCALE_SIGMAS * prior.sigma, SCALE_SIDES * side[i])
        for band in range(first_band[i], stop_band[i]):
            low, high = starts[band], starts[band + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if x[middle] < x[i] - ranges[i] else (low, middle)
            for j in range(low, starts[band + 1]):
                dx, dy = x[j] - x[i], y[j] - y[i]
                if dx > ranges[i]:
                    break
                compared += 1
                if side[j] > side[i] or (side[j] == side[i] and j >= i):
                    continue
                shared = _shared_length(half_width[i], half_width[j], dx)
                shared *= _shared_length(half_height[i], half_height[j], dy)
                inconsistency = shared / (
                    4 * min(half_width[i] * half_height[i], half_width[j] * half_height[j])
                )
                if dx * dx + dy * dy < scale_range * scale_range:
                    mismatch = 1 - min(scale[i], scale[j]) / max(scale[i], scale[j])
                    inconsistency += mismatch * math.exp(-math.sqrt(dx * dx + dy * dy) / prior.sigma)
                cost = np.inf if inconsistency > prior.max_overlap else prior.overlap_cost * inconsistency
                if cost > 0:
                    if found == room:
                        return first[:0], second[:0], costs[:0], i
                    first[found], second[found], costs[found] = i, j, cost
                    found += 1
        if compared > _MAX_COMPARISONS:
            return first[:0], second[:0], costs[:0], i
    return first[:found], second[:found], costs[:found], -1
