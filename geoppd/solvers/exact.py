"""Branch and bound for components small enough to hold in the bits of an integer."""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.problem import Problem, Solution

MAX_NODES = 62
MAX_BRANCHES = 5000
"""A component that needs more is left unsolved. It is a count, not a time, so that runs repeat."""

# The powers of two differ modulo 67, which turns a lone bit into its position.
_BIT_POSITION = np.zeros(67, np.int64)
_BIT_POSITION[[2**position % 67 for position in range(MAX_NODES)]] = range(MAX_NODES)


def solve(problem: Problem) -> Solution:
    """Solve what can be proved; other components come back empty and not optimal."""
    return Solution(*_search_components(problem))


@kernel
def _lowest(bits: int) -> int:
    return _BIT_POSITION[(bits & -bits) % 67]


@kernel
def _bound(unary: np.ndarray, forbids: np.ndarray, free: int) -> float:
    """Cover the free nodes with cliques: each can give no more than its first and best node."""
    bound = 0.0
    while free:
        bound += min(unary[_lowest(free)], 0.0)
        clique = free
        while clique:
            node = _lowest(clique)
            free &= ~(1 << node)
            clique &= forbids[node]
    return bound


@kernel
def _search_components(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    selected, optimal = np.zeros(len(problem.unary), np.bool_), np.zeros(len(problem.unary), np.bool_)
    forbids = np.empty(MAX_NODES, np.int64)
    # A stack of branches to come back to: nodes still free, nodes taken, and the energy so far.
    frees, takens = np.empty(MAX_NODES + 1, np.int64), np.empty(MAX_NODES + 1, np.int64)
    energies = np.empty(MAX_NODES + 1)
    for component in range(len(problem.bounds) - 1):
        start, stop = problem.bounds[component], problem.bounds[component + 1]
        if stop - start > MAX_NODES:
            continue
        unary, offsets = problem.unary[start:stop], problem.offsets[start : stop + 1]
        for node in range(stop - start):
            forbids[node] = 0
            for entry in range(offsets[node], offsets[node + 1]):
                if problem.costs[entry] == np.inf:
                    forbids[node] |= 1 << (problem.neighbours[entry] - start)

        frees[0], takens[0], energies[0] = (1 << (stop - start)) - 1, 0, 0.0
        depth, branches, best, best_energy = 1, 0, 0, 0.0
        while depth and branches < MAX_BRANCHES:
            depth -= 1
            free, taken, energy = frees[depth], takens[depth], energies[depth]
            while free and energy + _bound(unary, forbids, free) < best_energy:
                branches += 1
                node = _lowest(free)
                free &= free - 1
                frees[depth], takens[depth], energies[depth] = free, taken, energy
                depth += 1
                energy += unary[node]
                for entry in range(offsets[node], offsets[node + 1]):
                    if taken >> (problem.neighbours[entry] - start) & 1:
                        energy += problem.costs[entry]
                free, taken = free & ~forbids[node], taken | 1 << node
                if energy < best_energy:
                    best, best_energy = taken, energy
        if depth == 0:
            for node in range(stop - start):
                selected[start + node], optimal[start + node] = best >> node & 1, True
    return selected, optimal
