"""The corrected total and its interval, from arrays. docs/audit.md explains the method."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

LEAST_QUADRATS = 10
"""Fewer give no interval worth the name, unless they are all the ground."""
TARGET = 0.05

_PATCH = 1.5
_MOST_ROOM = 3.0
_STRAYS = 3.0
_SKEW = 1.0


class Estimate(NamedTuple):
    total: float
    error: float
    """The standard error."""
    skew: float
    freedom: int
    unseen: tuple[float, float]
    """How many false and how many missed objects could lie in a patch that no quadrat fell on."""
    counted: float
    """The objects that were seen by eye, which the total cannot be below."""

    def interval(self, shrink: float = 1.0) -> tuple[float, float]:
        """The 95% limits; or those to expect from a larger sample, whose variance is `shrink` times this one's."""
        t = float(stdtrit(max(self.freedom, 1), 0.975))
        # Johnson's correction for skew, applied only to the side that it lengthens.
        lean = _SKEW * self.skew * math.sqrt(shrink) * (2 * t**2 + 1) / 6
        down, up = (
            max((t + max(sign * lean, 0)) * self.error * math.sqrt(shrink), unseen * shrink)
            for sign, unseen in zip((-1, 1), self.unseen, strict=True)
        )
        return max(self.total - down, self.counted), self.total + up


def estimate_total(
    records: np.ndarray, counts: np.ndarray, part: tuple[np.ndarray, float] | None = None
) -> Estimate:
    """From the `QUADRAT` records of the first so many quadrats, and the objects counted in each.

    `part` restricts it to a zone: which of the quadrats lie in it, and how many detections it has.
    """
    inside = np.ones(len(records), bool) if part is None else part[0]
    errors = (counts - records["detected"]) * inside
    rounds = [np.flatnonzero(records["first"] == first) for first in np.unique(records["first"])]
    total = variance = third_moment = reach = blind_reach = 0.0
    for members, share in zip(rounds, _round_shares(records, rounds), strict=True):
        # Each round estimates the total by itself, taking the quadrats of earlier rounds as known.
        known = errors[: members[0]].sum()
        members = members[np.argsort(records["position"][members])]
        design = records[members[0]]
        thinning = design["drawn"] / len(members)
        weights = records["weight"][members] * thinning
        total += share * (
            (design["baseline"] if part is None else part[1]) + known + weights @ errors[members]
        )
        is_open = weights > 1
        terms, unsampled = (share * weights * errors[members])[is_open], 1 - 1 / weights[is_open]
        variance += _variance(terms, unsampled)
        if len(terms):
            third_moment += float(((terms - terms.mean()) ** 3) @ unsampled**1.5)
        reach += len(members) / max(unsampled.sum() / len(members), 1e-12)
        blind_reach += 1 / max(design["blind"] * thinning - 1, 1e-12)
    counted = float(counts @ inside)
    total = max(float(total), counted)
    whole = total if part is None else estimate_total(records, counts).total
    patch = _PATCH * whole / reach
    missed = max(patch * float(np.clip(records["room"][0], 1, _MOST_ROOM)), _STRAYS / blind_reach)
    skew = float(np.clip(third_moment / variance**1.5, -1, 1)) if variance else 0.0
    freedom = int(2 / 3 * inside.sum())
    return Estimate(total, math.sqrt(variance), skew, freedom, (patch, float(missed)), counted)


def _round_shares(records: np.ndarray, rounds: list[np.ndarray]) -> np.ndarray:
    """Each round's say in the total, by the precision that its size gives it. A full count has all the say."""
    sizes = np.array([len(members) for members in rounds])
    cells = np.array([records["cells"][members[0]] for members in rounds], float)
    precision = sizes / (cells * np.maximum(cells - sizes, 1e-12))
    return precision / precision.sum()


def _variance(terms: np.ndarray, unsampled: np.ndarray) -> float:
    """Of the sum of the terms, from the differences between neighbours, less the share that was counted."""
    if len(terms) < 2:
        return float(terms**2 @ unsampled)
    # Around a ring, so that the first and last terms weigh as much as the others.
    return float((terms - np.roll(terms, 1)) ** 2 @ (unsampled + np.roll(unsampled, 1)) / 4)


def more_quadrats(estimate: Estimate, records: np.ndarray) -> int:
    """How many more quadrats should bring the interval's half-width down to `TARGET` of the total."""
    counted, cells = len(records), int(records["first"][-1]) - 1 + int(records["cells"][-1])
    size = counted
    while size < cells:
        low, high = estimate.interval((1 / size - 1 / cells) / (1 / counted - 1 / cells))
        if high - low <= 2 * TARGET * estimate.total:
            break
        size = min(math.ceil(size * 1.02), cells)
    return size - counted
