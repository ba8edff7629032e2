"""The binary energy of Pham et al. (2016), equation 7, as a graph split into its connected components."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geoppd.base.jit import kernel
from geoppd.energy.pairs import Pairs


class Problem(NamedTuple):
    """Nodes grouped by component, and within one from the lowest `unary` energy to the highest.

    Component c holds nodes ``bounds[c]:bounds[c + 1]``. Node i's neighbours, in rising order, are
    ``neighbours[offsets[i]:offsets[i + 1]]``, and `costs` lies beside them, infinite for a forbidden pair.
    """

    unary: np.ndarray
    offsets: np.ndarray
    neighbours: np.ndarray
    costs: np.ndarray
    bounds: np.ndarray

    @property
    def component(self) -> np.ndarray:
        """The component of each node."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    @property
    def owners(self) -> np.ndarray:
        """The node that each entry of `neighbours` belongs to."""
        return np.repeat(np.arange(len(self.unary)), np.diff(self.offsets))

    def pair_energies(self, selected: np.ndarray) -> np.ndarray:
        """Each node's half of the pair costs that it pays."""
        owners = self.owners
        paid = selected[owners] & selected[self.neighbours]
        return np.bincount(owners[paid], self.costs[paid] / 2, len(self.unary))

    def energies(self, selected: np.ndarray) -> np.ndarray:
        """The energy of each component."""
        shares = np.where(selected, self.unary, 0) + self.pair_energies(selected)
        return np.bincount(self.component, shares, len(self.bounds) - 1)

    def part(self, nodes: np.ndarray) -> Problem:
        """The problem of the whole components that the mask `nodes` picks."""
        degrees, sizes = np.diff(self.offsets), np.diff(self.bounds)
        entries = np.repeat(nodes, degrees)
        return Problem(
            self.unary[nodes],
            _running_total(degrees[nodes]),
            (np.cumsum(nodes) - 1)[self.neighbours[entries]],
            self.costs[entries],
            _running_total(sizes[nodes[self.bounds[:-1]]]),
        )


class Solution(NamedTuple):
    """For each node: whether it is selected, and whether its component's solution is proved optimal."""

    selected: np.ndarray
    optimal: np.ndarray


Solver = Callable[[Problem], Solution]


def pose(unary: np.ndarray, pairs: Pairs) -> tuple[Problem, np.ndarray]:
    """The problem, and where each of its nodes stands in `unary`.

    A component comes out the same whatever else is posed with it, so long as its nodes keep their order.
    """
    roots = _roots(len(unary), pairs.first, pairs.second)
    sizes = np.bincount(roots)
    order = _by_component(roots, _running_total(sizes), unary)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    first, second = rank[pairs.first], rank[pairs.second]
    offsets = _running_total(np.bincount(np.concatenate([first, second]), minlength=len(unary)))
    neighbours, costs = _adjacency(offsets, first, second, pairs.cost)
    return Problem(unary[order], offsets, neighbours, costs, _running_total(sizes[sizes > 0])), order


def _running_total(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts)])


@kernel
def _by_component(roots: np.ndarray, starts: np.ndarray, unary: np.ndarray) -> np.ndarray:
    """``np.lexsort((unary, roots))``, faster for small components: deal the nodes out, then Shell-sort each."""
    order, free = np.empty(len(roots), np.int64), starts.copy()
    for node, root in enumerate(roots):
        order[free[root]] = node
        free[root] += 1
    for root in range(len(starts) - 1):
        start, gap = starts[root], starts[root + 1] - starts[root]
        while gap > 1:
            gap = gap // 3 | 1
            for i in range(start + gap, starts[root + 1]):
                node, j = order[i], i
                while j - gap >= start and (unary[node], node) < (unary[order[j - gap]], order[j - gap]):
                    order[j], j = order[j - gap], j - gap
                order[j] = node
    return order


@kernel
def _roots(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Union-find: the lowest node of each node's component."""
    parent = np.empty(size, np.int64)
    for node in range(size):
        parent[node] = node
    for pair in range(len(first)):
        a, b = first[pair], second[pair]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    for node in range(size):
        parent[node] = parent[parent[node]]
    return parent


@kernel
def _adjacency(
    offsets: np.ndarray, first: np.ndarray, second: np.ndarray, cost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's neighbours and costs. Transposing the symmetric lists once puts them in rising order."""
    entries = 2 * len(first)
    unsorted, unsorted_costs, filled = np.empty(entries, np.int64), np.empty(entries), offsets.copy()
    for pair in range(len(first)):
        for a, b in ((first[pair], second[pair]), (second[pair], first[pair])):
            unsorted[filled[a]], unsorted_costs[filled[a]] = b, cost[pair]
            filled[a] += 1
    neighbours, costs, filled = np.empty(entries, np.int64), np.empty(entries), offsets.copy()
    for a in range(len(offsets) - 1):
        for entry in range(offsets[a], offsets[a + 1]):
            b = unsorted[entry]
            neighbours[filled[b]], costs[filled[b]] = a, unsorted_costs[entry]
            filled[b] += 1
    return neighbours, costs
