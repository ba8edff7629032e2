"""Improve a solution by forcing one candidate in, evicting those it forbids and refilling the room they leave."""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.problem import Problem

_PRECISION = 1e-9


@kernel
def _flip(
    problem: Problem, selected: np.ndarray, price: np.ndarray, blockers: np.ndarray, node: int
) -> float:
    """Flip one node and keep its neighbours' prices and blockers up to date. Returns the change in energy."""
    sign = -1 if selected[node] else 1
    selected[node] = not selected[node]
    for entry in range(problem.offsets[node], problem.offsets[node + 1]):
        if problem.costs[entry] == np.inf:
            blockers[problem.neighbours[entry]] += sign
        else:
            price[problem.neighbours[entry]] += sign * problem.costs[entry]
    return sign * price[node]


@kernel
def _mark_within_two_steps(problem: Problem, marks: np.ndarray, node: int) -> None:
    for near in problem.neighbours[problem.offsets[node] : problem.offsets[node + 1]]:
        marks[near] = True
        for entry in range(problem.offsets[near], problem.offsets[near + 1]):
            marks[problem.neighbours[entry]] = True


@kernel
def improve(problem: Problem, start: np.ndarray) -> np.ndarray:
    """A selection no worse than `start`, which must hold no forbidden pair."""
    size = len(start)
    selected, price, blockers = np.zeros(size, np.bool_), problem.unary.copy(), np.zeros(size, np.int64)
    for node in range(size):
        if start[node]:
            _flip(problem, selected, price, blockers, node)
    flipped = np.empty(2 * size, np.int64)
    # A move that failed is tried again only once something near it has changed.
    worth_trying = np.ones(size, np.bool_)
    for component in range(len(problem.bounds) - 1):
        improved = True
        while improved:
            improved = False
            for node in range(problem.bounds[component], problem.bounds[component + 1]):
                if not worth_trying[node]:
                    continue
                worth_trying[node] = False
                # A selected node is tried out, and any other is tried in.
                count, change = 0, 0.0
                for entry in range(problem.offsets[node], problem.offsets[node + 1]):
                    rival = problem.neighbours[entry]
                    if selected[rival] and problem.costs[entry] == np.inf:
                        change += _flip(problem, selected, price, blockers, rival)
                        flipped[count], count = rival, count + 1
                change += _flip(problem, selected, price, blockers, node)
                flipped[count], count = node, count + 1
                for index in range(count):
                    for entry in range(problem.offsets[flipped[index]], problem.offsets[flipped[index] + 1]):
                        other = problem.neighbours[entry]
                        if (
                            other != node
                            and not selected[other]
                            and blockers[other] == 0
                            and price[other] < 0
                        ):
                            change += _flip(problem, selected, price, blockers, other)
                            flipped[count], count = other, count + 1
                if change < -_PRECISION:
                    improved = True
                    for index in range(count):
                        _mark_within_two_steps(problem, worth_trying, flipped[index])
                else:
                    for index in range(count):
                        _flip(problem, selected, price, blockers, flipped[index])
    return selected
