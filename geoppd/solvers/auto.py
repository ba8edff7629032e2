"""The default: exact where a component is small, and otherwise the better of two improved heuristics."""

import numpy as np

from geoppd.solvers import exact, greedy, local_search, lsa_tr
from geoppd.solvers.problem import Problem, Solution


def solve(problem: Problem) -> Solution:
    selected, optimal = exact.solve(problem)
    if not optimal.all():
        rest = problem.part(~optimal)
        # Starting from both makes the result no worse than either.
        first, second = (
            local_search.improve(rest, method.solve(rest).selected) for method in (lsa_tr, greedy)
        )
        first_wins = rest.energies(first) <= rest.energies(second)
        selected[~optimal] = np.where(first_wins[rest.component], first, second)
    return Solution(selected, optimal)
