"""Choosing objects piece by piece, with a result that does not depend on the pieces.

The result is defined on a lattice fixed to the image. Its cells take turns in four colours. In its turn, a
cell looks a margin beyond itself at the candidates still undecided, with earlier choices held fixed, and solves
each component that it touches. A component that fits in that view is decided whole; of a wider one, only the
candidates in the cell are. Cells of one colour are too far apart to interact, so they run in parallel, and no job
grows with the colony.

A tile takes a short cut: a component that lies inside it and would be decided whole anyway is solved on the spot.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.candidates import in_reading_order, join, new_candidates
from geoppd.energy.pairs import Pairs, PairTerm
from geoppd.solvers.problem import Problem, Solver, pose

CANDIDATES_PER_JOB = 20_000

Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


class Outcome(NamedTuple):
    """Objects chosen for good, and candidates that someone else must decide."""

    objects: np.ndarray
    undecided: np.ndarray


@dataclass(frozen=True)
class Chooser:
    """A prior, a solver and the lattice. Candidates `reach` or more pixels apart never interact."""

    prior: PairTerm
    solver: Solver
    reach: int

    @property
    def cell(self) -> int:
        return 16 * self.reach

    @property
    def margin(self) -> int:
        return 4 * self.reach

    @property
    def influence(self) -> tuple[int, int]:
        """How far away, in y and in x, a candidate can change what is chosen. Each colour adds a cell."""
        view = self.margin + 2 * self.reach
        return 2 * self.cell + view, 4 * self.cell + view

    def choose_in_tile(self, candidates: np.ndarray, interior: Window) -> Outcome:
        """Solve the components that need no seam. Candidates in `interior` are beyond other tiles' reach."""
        candidates = in_reading_order(candidates)
        problem, order = pose(candidates["energy"].copy(), self.prior.pairs(candidates, self.reach))
        candidates = candidates.take(order)
        alone = np.ones(len(problem.bounds) - 1, bool)
        for axis, start, stop in (("y", interior.top, interior.bottom), ("x", interior.left, interior.right)):
            pixel = np.floor(candidates[axis])
            low, high = (extreme.reduceat(pixel, problem.bounds[:-1]) for extreme in (np.minimum, np.maximum))
            seen_from_first = high < (low // self.cell + 1) * self.cell + self.margin
            seen_from_last = low >= high // self.cell * self.cell - self.margin
            alone &= (low >= start) & (high < stop) & seen_from_first & seen_from_last
        alone = alone[problem.component]
        return Outcome(self._solve(problem, candidates, alone), candidates.compress(~alone))

    def choose_in_cells(self, view: CellView) -> Outcome:
        """One turn of some cells of one colour."""
        candidates, fixed, outside = view
        first, second, cost = self.prior.pairs(candidates, self.reach)
        # In a fixed order, so that the sums do not depend on how the cells were grouped.
        beside_fixed = np.flatnonzero(fixed[first] != fixed[second])
        beside_fixed = beside_fixed[np.lexsort((first[beside_fixed], second[beside_fixed]))]
        payer = np.where(fixed[first], second, first)[beside_fixed]
        price = candidates["energy"] + np.bincount(payer, cost[beside_fixed], len(candidates))
        viable = ~fixed & (price < 0)
        linked = viable[first] & viable[second]
        problem, order = pose(price, Pairs(first[linked], second[linked], cost[linked]))
        candidates, outside, viable = candidates.take(order), outside[order], viable[order]

        starts, component = problem.bounds[:-1], problem.component
        touched = viable & (np.minimum.reduceat(outside, starts) <= 0)[component]
        whole = (np.maximum.reduceat(outside, starts) <= self.margin)[component]
        candidates["cut"] |= touched & ~whole
        decided = (outside <= 0) | (touched & whole)
        objects = self._solve(problem, candidates, touched, decided)
        return Outcome(objects, candidates.compress(viable & ~decided))

    def _solve(
        self, problem: Problem, candidates: np.ndarray, posed: np.ndarray, kept: np.ndarray | None = None
    ) -> np.ndarray:
        """Solve the components that `posed` marks, and return the objects chosen among `kept`."""
        problem, candidates = problem.part(posed), candidates.compress(posed)
        selected, optimal = self.solver(problem)
        if kept is not None:
            selected = selected & kept[posed]
        cut = np.logical_or.reduceat(candidates["cut"], problem.bounds[:-1])[problem.component]
        candidates["optimal"] = optimal & ~cut
        candidates["pair_energy"] = problem.unary - candidates["energy"] + problem.pair_energies(selected)
        return candidates.compress(selected)


class CellView(NamedTuple):
    """What cells see, in reading order: which candidates are earlier choices, and how far outside each lies."""

    candidates: np.ndarray
    fixed: np.ndarray
    outside: np.ndarray


class SeamPass:
    """Takes tiles' outcomes from the top of the image down, and gives back objects in reading order."""

    def __init__(self, chooser: Chooser, mapper: Mapper = map) -> None:
        self._chooser = chooser
        self._map = mapper
        self._undecided: list[np.ndarray] = []
        self._objects: list[np.ndarray] = []
        # Objects from cut components, which have undecided neighbours.
        self._fixed = new_candidates()

    def add(self, outcome: Outcome) -> None:
        self._objects.append(outcome.objects)
        self._undecided.append(outcome.undecided)

    def advance(self, frontier: float = np.inf) -> np.ndarray:
        """The objects that are final, given that every candidate with y below `frontier` has been added."""
        cell, reach = self._chooser.cell, self._chooser.reach
        # The bottom of the last even row of cells that sees all it needs. The odd rows above follow it.
        done = (np.floor((frontier - self._chooser.margin - reach - cell) / (2 * cell)) * 2 + 1) * cell
        for colour in ((0, 0), (0, 1), (1, 0), (1, 1)):
            if any(len(part) for part in self._undecided):
                self._take_turn(colour, done)
        self._fixed = self._fixed.compress(self._fixed["y"] >= done - reach)
        objects = in_reading_order(join(self._objects))
        final, waiting = np.split(objects, [np.searchsorted(objects["y"], done)])
        self._objects = [waiting]
        return final

    def _take_turn(self, colour: tuple[int, int], done: float) -> None:
        cell, sight = self._chooser.cell, self._chooser.margin + self._chooser.reach
        candidates = join([self._fixed, *self._undecided])
        fixed = np.arange(len(candidates)) < len(self._fixed)
        row, outside_y = _nearest_cell(candidates["y"], colour[0], cell)
        column, outside_x = _nearest_cell(candidates["x"], colour[1], cell)
        outside = np.maximum(outside_y, outside_x)
        seen = (outside <= sight + fixed * self._chooser.reach) & (row * cell < done)
        if not (seen & ~fixed).any():
            return
        self._undecided = [candidates.compress(~seen & ~fixed)]

        index = np.flatnonzero(seen)
        keys = (candidates["tag"], candidates["x"], candidates["y"], column, row)
        index = index[np.lexsort([key[index] for key in keys])]
        cell_starts = np.flatnonzero((np.diff(row[index]) != 0) | (np.diff(column[index]) != 0)) + 1
        job_starts = cell_starts[np.diff(cell_starts // CANDIDATES_PER_JOB, prepend=0) > 0]
        views = [
            CellView(candidates.take(job), fixed[job], outside[job]) for job in np.split(index, job_starts)
        ]
        # A lone job is not worth a round trip to a worker.
        outcomes = list((self._map if len(views) > 1 else map)(self._chooser.choose_in_cells, views))
        for outcome in outcomes:
            self.add(outcome)
        self._fixed = join([self._fixed, *(objects.compress(objects["cut"]) for objects, _ in outcomes)])


def _nearest_cell(position: np.ndarray, parity: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the nearest cell with an index of this parity, and the whole pixels outside it."""
    pixel = np.floor(position).astype(np.int64)
    index = (pixel - parity * cell + cell // 2) // (2 * cell) * 2 + parity
    offset = pixel - index * cell
    return index, np.maximum(-offset, offset - cell + 1)
