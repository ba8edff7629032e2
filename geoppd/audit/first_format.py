"""Quadrats that geoppd 0.1.0 drew. They keep the estimate that they gave, so nothing here may change.

It is a difference estimate, with the variance and the kinds of allowance that `interval` describes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

QUADRAT = np.dtype(
    [
        ("number", "<u4"),  # From 1, in random order within a round, so that the first few are a sample too.
        ("position", "<u4"),  # In the order in which the frame was sampled.
        ("weight", "<f8"),  # One over its chance of being drawn.
        ("detected", "<u4"),
        ("gap", "<f4"),  # The most objects that one quadrat could hide, of those not counted by this number.
        # The rest is the same throughout a round.
        ("first", "<u4"),  # The round's first number.
        ("drawn", "<u4"),
        ("cells", "<u4"),  # The quadrats that there were to draw from.
        ("baseline", "<f8"),  # All detections, as they were then.
        ("blind", "<f4"),  # The chance that a spot of empty ground is in the sample.
        ("room", "<f4"),  # The objects that its quadrat would hold at the colony's density.
        ("closing", "<f4"),  # How many more quadrats would be sure to include every wide gap.
    ]
)
STORED = np.dtype(
    [
        ("quadrat", QUADRAT),
        ("result", "S8"),
        ("objects", "<u4"),
        ("draw", "<u4"),
        ("sizes", "<f8", 3),  # The smallest side, the largest, and the objects that split a square.
        ("centre", "<f8", 2),
        ("area", "<f8"),
    ]
)
METHOD = (
    "a spatially balanced probability sample of the surveyed area weighted toward the detections. The total is "
    "a Horvitz-Thompson difference estimate"
)
_WIDE_GAP = 0.07
_MARGIN = 1.15
"""Two rounds have about this much more variance than one of their joint size."""

# A sample cannot show the errors that it missed, so the limits allow for these whatever it shows.
_PATCH = 1.5  # In quadrats' shares of the total.
_STRAYS = 3.0  # The rule of three.
# How much a hidden group fills of one quadrat, and of the empty ground between those that were drawn.
_FILLS_ONE, _FILLS_BETWEEN = 0.75, 0.9
_MOST_HIDDEN = 0.3
"""The largest group missed whole that the interval allows for, as a share of the total."""


class Estimate(NamedTuple):
    total: float
    error: float
    """The standard error."""
    skew: float
    freedom: int
    counted: float
    """The objects that were seen by eye, which the total cannot be below."""
    patch: float
    """The errors that could lie together among the detections, with no quadrat on them."""
    blind: float
    """The chance that a quadrat of empty ground had of being drawn."""
    room: float
    """The objects that such a quadrat has room for."""
    gap: float
    """The objects that the roomiest quadrat outside the sample has room for."""
    most_hidden: float
    """The largest group, missed whole, that the interval allows for."""

    def interval(self) -> tuple[float, float]:
        """The 95% limits."""
        t = float(stdtrit(max(self.freedom, 1), 0.975))
        # Half of Johnson's correction for skew, as it is applied only to the side that it lengthens.
        lean = self.skew * (2 * t**2 + 1) / 12
        down, up = ((t + max(sign * lean, 0)) * self.error for sign in (-1, 1))
        unseen = 1 / self.blind - 1
        within_one = min(_FILLS_ONE * self.gap, self.most_hidden)
        between = min(_FILLS_BETWEEN * self.room * unseen, self.most_hidden)
        up = max(math.hypot(up, within_one), between, _STRAYS * unseen, self.patch)
        return max(self.total - max(down, self.patch), self.counted), self.total + up


def estimate_total(
    records: np.ndarray,
    counts: np.ndarray,
    part: tuple[np.ndarray, float] | None = None,
    scanned: bool = False,
) -> Estimate:
    """From the `QUADRAT` records of the first so many quadrats, and the objects counted in each.

    `part` restricts it to a zone: which of the quadrats lie in it, and how many detections it has. If the
    ground was `scanned` by eye, no group of objects is hidden on it.
    """
    inside = np.ones(len(records), bool) if part is None else part[0]
    errors = (counts - records["detected"]) * inside
    rounds = [np.flatnonzero(records["first"] == first) for first in np.unique(records["first"])]
    total = variance = third_moment = reach = 0.0
    escape = 1.0
    for members, share in zip(rounds, _round_shares(records, rounds), strict=True):
        # Each round estimates the total by itself, taking the quadrats of earlier rounds as known.
        design = records[members[0]]
        known = (design["baseline"] if part is None else part[1]) + errors[: members[0]].sum()
        members = members[np.argsort(records["position"][members])]
        finished = len(members) / design["drawn"]
        weights = records["weight"][members] / finished
        total += share * (known + weights @ errors[members])
        is_open = weights > 1
        terms, unsampled = (share * weights * errors[members])[is_open], 1 - 1 / weights[is_open]
        if len(terms):
            variance += _variance(terms, unsampled)
            third_moment += float(((terms - terms.mean()) ** 3) @ unsampled**1.5)
        reach += len(members) ** 2 / max(unsampled.sum(), 1e-12)
        escape *= 1 - float(design["blind"]) * finished
    counted = float(counts @ inside)
    total = max(float(total), counted)
    whole = total if part is None else estimate_total(records, counts).total
    return Estimate(
        total=total,
        error=math.sqrt(variance),
        skew=float(np.clip(third_moment / variance**1.5, -1, 1)) if variance else 0.0,
        # Successive differences overlap, which costs a third of the degrees of freedom.
        freedom=int(2 / 3 * inside.sum()),
        counted=counted,
        patch=_PATCH * whole / reach,
        blind=1 - escape,
        room=float(records["room"][0]),
        gap=float(records["gap"][-1]),
        most_hidden=0 if scanned else _MOST_HIDDEN * whole,
    )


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
    """How many more quadrats should bring the interval's half-width down to 5% of the total."""
    counted, cells = len(records), int(records["first"][-1]) - 1 + int(records["cells"][-1])
    size = counted
    closed = int(records["first"][-1]) - 1 + int(records["drawn"][-1]) + float(records["closing"][-1])
    while size < cells:
        shrink = (1 / size - 1 / cells) / (1 / counted - 1 / cells)
        shrink = min(shrink * _MARGIN, 1)
        low, high = estimate._replace(
            error=estimate.error * math.sqrt(shrink),
            skew=estimate.skew * math.sqrt(shrink),
            freedom=estimate.freedom * size // counted,
            patch=estimate.patch * shrink,
            blind=1 - (1 - estimate.blind) ** (size / counted),
            gap=estimate.gap if size <= closed else min(estimate.gap, _WIDE_GAP * estimate.total),
        ).interval()
        if high - low <= 2 * 0.05 * estimate.total:
            break
        size = min(math.ceil(size * 1.02), cells)
    return size - counted
