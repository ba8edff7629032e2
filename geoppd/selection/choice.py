"""Choosing among boxes of any number and size, with the solvers and the seam pass that detection uses."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from geoppd.base.errors import InputError
from geoppd.energy.boxes import BoxPrior, longest_sides
from geoppd.energy.candidates import join, new_candidates
from geoppd.solvers.problem import Solver, pose
from geoppd.tiling.seams import Chooser, Outcome, SeamPass

WHOLE_BOXES = 4000
"""Up to this many boxes are solved as one problem."""

PILE_DEPTH = 64
"""Of boxes with nearly the same place and size, only so many of the best are considered."""

_BATCH = 100_000
# Each holds the pairs of a cell, so more would put memory at the mercy of the number of cores.
_THREADS = 2
# A box is a giant if it is this many times longer than 99% of the boxes.
_GIANT_FACTOR = 2
# Lengths are scaled to make the reach of the other boxes about this many units of the lattice.
_LATTICE_REACH = 64
_MAX_SPREAD = 2.0**36


@dataclass(frozen=True)
class _BoxChooser(Chooser):
    """Sizes vary widely, so cells look beyond themselves by the reach of a middling box and not the largest."""

    median_reach: float

    @property
    def margin(self) -> int:
        return math.ceil(4 * self.median_reach)


def choose(
    bounds: np.ndarray,
    gains: np.ndarray,
    groups: np.ndarray,
    prior: BoxPrior,
    solver: Solver,
    progress: Callable[[float, int], None] | None = None,
) -> np.ndarray:
    """The rows, rising, of the boxes that together gain the most.

    `bounds` is (boxes, 4) as xmin, ymin, xmax, ymax. Boxes with different numbers in `groups` never interact.
    """
    rows = np.flatnonzero((gains > 0) & (bounds[:, 2:] > bounds[:, :2]).all(axis=1))
    if len(rows) == 0:
        return rows
    left, top, right, bottom = bounds[rows].T
    boxes = new_candidates(
        len(rows), x=(left + right) / 2, y=(top + bottom) / 2, energy=-gains[rows], tag=rows
    )
    boxes["major"], boxes["minor"] = (right - left) / 2, (bottom - top) / 2
    del left, top, right, bottom

    sides = longest_sides(boxes)
    if not max(sides.max(), np.abs(bounds[rows]).max()) < _MAX_SPREAD * np.median(sides):
        raise InputError(
            "Some boxes are billions of times larger or further away than most are long. "
            "Look for a stray value among the coordinates."
        )
    usual_side = sides[sides <= _GIANT_FACTOR * np.quantile(sides, 0.99)].max()
    # A power of two, so that no overlap is rounded across the limit.
    unit = 2.0 ** math.floor(math.log2(prior.reach(usual_side) / _LATTICE_REACH))
    for name in ("x", "y", "major", "minor"):
        boxes[name] /= unit
    prior, usual_side = prior._replace(sigma=prior.sigma / unit), usual_side / unit
    reach, median_reach = prior.reach(np.array([usual_side, np.median(sides) / unit]))
    chooser = _BoxChooser(prior, solver, math.ceil(reach), median_reach)
    _stack_groups(boxes, np.unique(groups[rows], return_inverse=True)[1], prior, chooser.cell)
    boxes = boxes.compress(_near_top_of_pile(boxes))

    if len(boxes) <= WHOLE_BOXES:
        return np.sort(_solve_whole(boxes, prior, solver, 0.0)["tag"])
    # Giants would make the cells of the seam pass huge, so they compete afterwards, with the others' winners.
    is_giant = longest_sides(boxes) > usual_side
    giants, boxes = (
        boxes.compress(is_giant),
        boxes.take(np.flatnonzero(~is_giant)[boxes["y"][~is_giant].argsort()]),
    )
    chosen = _solve_in_cells(boxes, chooser, progress)
    if len(giants):
        chosen = _solve_whole(join([chosen, giants]), prior, solver, usual_side)
    return np.sort(chosen["tag"])


def _stack_groups(boxes: np.ndarray, groups: np.ndarray, prior: BoxPrior, cell: int) -> None:
    """Move the groups out of each other's reach, one below another, each from the corner of a cell."""
    order = groups.argsort()
    starts = np.searchsorted(groups[order], np.arange(groups.max() + 1))
    for axis in "xy":
        boxes[axis] -= np.floor(np.minimum.reduceat(boxes[axis][order], starts))[groups]
    heights = np.maximum.reduceat(boxes["y"][order], starts)
    reach = prior.reach(np.maximum.reduceat(longest_sides(boxes)[order], starts))
    above, below = (np.ceil(room / cell) * cell for room in (reach, heights + reach))
    boxes["y"] += (np.cumsum(above + below) - below)[groups]


def _near_top_of_pile(boxes: np.ndarray) -> np.ndarray:
    """A pile is boxes within a factor of two in width and height, centred in one square half that size or less."""
    pile = []
    for axis, half in (("x", "major"), ("y", "minor")):
        octave = np.floor(np.log2(boxes[half]))
        pile += [octave.astype(np.int16), np.floor(boxes[axis] / np.exp2(octave))]
    order = np.lexsort([boxes["energy"], *pile])
    buried = np.logical_and.reduce([key[order[PILE_DEPTH:]] == key[order[:-PILE_DEPTH]] for key in pile])
    kept = np.ones(len(boxes), bool)
    kept[order[PILE_DEPTH:][buried]] = False
    return kept


def _solve_whole(boxes: np.ndarray, prior: BoxPrior, solver: Solver, least_side: float) -> np.ndarray:
    problem, order = pose(boxes["energy"].copy(), prior.pairs_of(boxes, least_side))
    return boxes.take(order[solver(problem).selected])


def _solve_in_cells(
    boxes: np.ndarray, chooser: Chooser, progress: Callable[[float, int], None] | None
) -> np.ndarray:
    """The boxes come sorted by y."""
    with ThreadPoolExecutor(_THREADS) as pool:
        seams, chosen = SeamPass(chooser, pool.map), []
        for start in range(0, len(boxes), _BATCH):
            stop = min(start + _BATCH, len(boxes))
            seams.add(Outcome(new_candidates(), boxes[start:stop]))
            chosen.append(seams.advance(boxes["y"][stop] if stop < len(boxes) else np.inf))
            if progress is not None:
                progress(stop / len(boxes), sum(map(len, chosen)))
    return join(chosen)
