"""Non-maximum suppression: take candidates from the best down, each one that still lowers the energy."""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.problem import Problem, Solution


def solve(problem: Problem) -> Solution:
    return Solution(_suppress(problem), np.zeros(len(problem.unary), bool))


@kernel
def _suppress(problem: Problem) -> np.ndarray:
    price = problem.unary.copy()
    selected = np.zeros(len(price), np.bool_)
    for node in range(len(price)):
        if price[node] < 0:
            selected[node] = True
            for entry in range(problem.offsets[node], problem.offsets[node + 1]):
                price[problem.neighbours[entry]] += problem.costs[entry]
    return selected
