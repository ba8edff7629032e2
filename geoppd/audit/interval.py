"""The corrected total and its interval, from arrays. docs/methods/audit.md explains the method.

The last axis is the quadrats, in the order of their numbers. Any before it hold repeats of a simulated audit.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from geoppd.audit.design import WIDE_GAP
from geoppd.audit.marks import DETECTED

LEAST_QUADRATS = 10
"""Fewer give no interval worth the name, unless they are all the ground."""
TARGET = 0.05
MOST_HIDDEN, MOST_TRACELESS = 1 / 3, 1 / 5
"""The largest group missed whole that the interval allows for, as a share of the total: without the detector's
weak candidates, and with them, when it must have left none."""

# How far from zero the errors for each unit of doubt, of weak candidates and of detections are thought to be.
_SLOPES = (0.7, 0.4, 0.2)
# A sample cannot show the errors that it missed, so the limits allow for these whatever it shows.
_PATCH = 1.0  # In shares of the detections that a quadrat stands for.
_STRAYS = 3.0  # The rule of three.
# How much a hidden group fills of one quadrat, and of the ground that a drawn one stands for.
_FILLS_ONE, _FILLS_BETWEEN = 1.0, 1.2
_BESIDE_HIDDEN = 1.0
"""The standard errors that are added to a hidden group."""


class Part(NamedTuple):
    """A zone or a site."""

    inside: np.ndarray
    """Which quadrats lie in it."""
    sums: np.ndarray
    """For each quadrat, the part's sums in that quadrat's series, as `records["all"]` has the whole's."""


class Estimate(NamedTuple):
    """Each field is a number, or has one for each repeat."""

    total: Any
    error: Any
    """The standard error."""
    skew: Any
    freedom: Any
    counted: Any
    """The objects that were seen by eye, which the total cannot be below."""
    patch: Any
    """The errors that could lie together among the detections, with no quadrat on them."""
    strays: Any
    """The objects that could be scattered over the ground or among the other objects, with none in a quadrat."""
    gap: Any
    """The objects that the roomiest quadrat outside the sample has room for."""
    between: Any
    """The objects that there is room for between the quadrats."""

    def interval(self, most_hidden: Any = 0) -> tuple[Any, Any]:
        """The 95% limits, allowing for a group of up to `most_hidden` objects that was missed whole."""
        t = stdtrit(np.maximum(self.freedom, 1), 0.975)
        # Half of Johnson's correction for skew, as it is applied only to the side that it lengthens.
        lean = self.skew * (2 * t**2 + 1) / 12
        down, up = ((t + np.maximum(sign * lean, 0)) * self.error for sign in (-1, 1))
        hidden = np.minimum(np.maximum(self.gap, self.between), most_hidden)
        up = np.max([up, hidden + _BESIDE_HIDDEN * self.error, self.strays, self.patch], axis=0)
        return np.maximum(self.total - np.maximum(down, self.patch), self.counted), self.total + up


def estimate_total(
    records: np.ndarray, counts: np.ndarray, classes: Any = slice(None), part: Part | None = None
) -> Estimate:
    """From the records of the first so many quadrats, and the objects of these `classes` counted in each."""
    inside, sums = (np.ones(records.shape, bool), records["all"]) if part is None else part
    own, first = records["own"], records[(0,) * (records.ndim - 1)]
    tallies = own["tallies"].astype(float)
    detected = tallies[..., DETECTED][..., classes].sum(axis=-1)
    errors, chance = counts - detected, _chances(records)
    total, weights, excess = 0.0, np.zeros(records.shape), np.zeros(tallies[..., 0, :].shape)
    allowances = np.zeros((4, *records.shape[:-1]))
    for start, stop, share in _series(first):
        # Each series estimates the total by itself, taking the quadrats of earlier ones as known.
        place, whole = np.arange(len(first)), sums[..., start]
        is_seen = inside & (place < stop)
        stands_for = is_seen * np.where(place < start, 1, 1 / chance)
        baseline = whole["tallies"][..., DETECTED][..., classes].sum(axis=-1, dtype=float)
        total, weights = total + share * baseline, weights + share * stands_for
        # A sum that is not known corrects nothing.
        excess += share * np.nan_to_num(whole["tallies"] - np.vecmat(stands_for, tallies))
        others = stands_for - is_seen
        unseen_area = np.maximum(whole["area"] - np.vecdot(is_seen, own["area"].astype(float)), 0)
        unseen_room = np.maximum(whole["room"] - np.vecdot(is_seen, own["room"].astype(float)), 0)
        objects = whole["tallies"][..., DETECTED].sum(axis=-1, dtype=float)
        unseen_objects = objects - np.vecdot(is_seen, tallies[..., DETECTED].sum(axis=-1))
        is_open = (stop - start < first["cells"][start]) & (unseen_area > 1e-5 * whole["area"])
        allowances += (share * is_open) * np.array(
            [
                _PATCH * (baseline - np.vecdot(is_seen, detected)) / _effective(others * detected),
                _STRAYS * np.maximum(_odds(unseen_area, whole["area"]), _odds(unseen_objects, objects)),
                np.minimum(_FILLS_ONE * records["gap"][..., stop - 1], unseen_room),
                np.minimum(_FILLS_BETWEEN / _effective(others * own["room"]), 1) * unseen_room,
            ]
        )
    adjustment, residuals = _regression(tallies, errors, (1 - chance) / records["spread"] ** 2, excess)
    counted = np.vecdot(inside, counts)
    total = np.maximum(total + np.vecdot(weights + adjustment, errors), counted)
    variance = third_moment = 0.0
    for start, stop, share in _series(first):
        terms = (share * inside / chance + adjustment) * residuals
        moments = _moments(*(each[..., start:stop] for each in (terms, 1 - chance, records["position"])))
        variance, third_moment = variance + moments[0], third_moment + moments[1]
    skew = np.clip(third_moment / np.maximum(variance, 1e-12) ** 1.5, -1, 1)
    # Successive differences overlap, which costs a third of the degrees of freedom.
    freedom = 2 / 3 * (inside & (chance < 1)).sum(axis=-1)
    return Estimate(total, np.sqrt(variance), skew, np.maximum(freedom, 2), counted, *allowances)


def _chances(records: np.ndarray) -> np.ndarray:
    """The chance that each quadrat had of being counted in any round of its series."""
    first, escape = records[(0,) * (records.ndim - 1)], np.ones(records.shape)
    for start, counted in zip(*np.unique(first["first"] - 1, return_counts=True), strict=True):
        chance = np.minimum(records["rate"][..., start, None] * records["size"], 1)
        escape *= 1 - chance * counted / first["drawn"][start] * (first["series"] == first["series"][start])
    # Once all are counted, the rounds that led there no longer matter.
    is_full = np.bincount(first["series"])[first["series"]] == first["cells"]
    return np.where(is_full, 1, 1 - escape)


def _series(records: np.ndarray) -> list[tuple[int, int, float]]:
    """Where each series starts and stops, and its say, by the precision of its size. A full count has all the say."""
    _, starts, sizes = np.unique(records["series"], return_index=True, return_counts=True)
    cells = records["cells"][starts].astype(float)
    precision = sizes / (cells * np.maximum(cells - sizes, 1e-12))
    return list(zip(starts, starts + sizes, precision / precision.sum(), strict=True))


def _odds(unseen: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How much was not seen for each unit that was, in squared object lengths or in objects."""
    return unseen / np.maximum(whole - unseen, 1)


def _effective(values: np.ndarray) -> np.ndarray:
    """How many equal values would be spread as widely as these. At least one."""
    return np.maximum(values.sum(axis=-1) ** 2 / np.maximum(np.vecdot(values, values), 1e-12), 1)


def _regression(
    tallies: np.ndarray, errors: np.ndarray, precision: np.ndarray, excess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression of the errors on the tallies, of which the ground has `excess` more than the sample says.

    Gives what that adds to each quadrat's weight, and each residual from a fit without that quadrat, so that a
    fit to chance does not pass for precision.
    """
    slopes = np.array([*_SLOPES, *[_SLOPES[-1]] * (tallies.shape[-1] - len(_SLOPES))])
    weighted = tallies * precision[..., None]
    influence = np.linalg.solve(weighted.mT @ tallies + np.diag(slopes**-2), weighted.mT)
    residuals = errors - np.matvec(tallies, np.matvec(influence, errors))
    return np.vecmat(excess, influence), residuals / (1 - np.vecdot(tallies, influence.mT))


def _moments(terms: np.ndarray, unsampled: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the terms' sum, from the differences between neighbours, and its third moment."""
    order = np.lexsort((position, unsampled == 0))
    terms, unsampled = (np.take_along_axis(each, order, -1) for each in (terms, unsampled))
    is_open = unsampled > 0
    count = np.maximum(is_open.sum(axis=-1, keepdims=True), 1)
    # Around a ring, so that the first and last terms weigh as much as the others.
    after = (np.arange(terms.shape[-1]) + 1) % count
    scaled = terms * np.sqrt(unsampled)
    steps = scaled - np.take_along_axis(scaled, after, -1)
    variance = np.where(count[..., 0] > 1, np.vecdot(is_open, steps**2) / 2, np.vecdot(scaled, scaled))
    centred = terms - np.vecdot(is_open, terms)[..., None] / count
    return variance, np.vecdot(centred**3, unsampled**1.5)


def more_quadrats(estimate: Estimate, records: np.ndarray, most_hidden: float) -> int:
    """How many more quadrats should bring the interval's half-width down to `TARGET` of the total."""
    last = records[-1]
    counted, cells = len(records), int(last["series"]) - 1 + int(last["cells"])
    if counted == cells:
        return 0
    sizes = np.unique(np.geomspace(counted, cells, 500).round())
    shrink = (1 / sizes - 1 / cells) / (1 / counted - 1 / cells)
    is_closed = sizes >= int(last["first"]) - 1 + int(last["drawn"]) + float(last["closing"])
    low, high = estimate._replace(
        error=estimate.error * np.sqrt(shrink),
        skew=estimate.skew * np.sqrt(shrink),
        freedom=estimate.freedom * sizes / counted,
        patch=estimate.patch * shrink,
        strays=estimate.strays * shrink,
        gap=np.where(is_closed, min(estimate.gap, WIDE_GAP * estimate.total) * shrink, estimate.gap),
        between=estimate.between * shrink,
    ).interval(most_hidden)
    is_enough = (high - low <= 2 * TARGET * estimate.total) | (sizes == cells)
    return int(sizes[is_enough][0]) - counted
