"""Multiple birth and cut with belief propagation in the birth step: Gamal-Eldin et al. (2011), algorithm 1."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.convergence import until_settled
from geoppd.solvers.cut import cut
from geoppd.solvers.space import Space, below, data_term, draw, enter, gather, meet, nudged, with_shape

GROUP_SIZE = 8
_LEAST_SWEEPS = 2


class Forest(NamedTuple):
    """Groups of candidates, of which one at most is kept, and the pairs of groups that interact.

    `energies` is (groups, members), infinite where a group has no such member. ``forbids[link, a, b]`` tells
    whether member a of group ``links[link, 0]`` excludes member b of group ``links[link, 1]``.
    """

    energies: np.ndarray
    links: np.ndarray
    forbids: np.ndarray


def search(space: Space, random: np.random.Generator) -> Iterator[np.ndarray]:
    least_iterations = _LEAST_SWEEPS * space.sweep // (space.room * GROUP_SIZE)
    return until_settled(
        space, partial(_iterate, space, space.birth_map(), random), max(least_iterations, 10)
    )


@kernel
def _root(parent: np.ndarray, group: int) -> int:
    while parent[group] != group:
        parent[group] = parent[parent[group]]
        group = parent[group]
    return group


@kernel
def grow_forest(
    space: Space, birth_map: np.ndarray, random: np.random.Generator
) -> tuple[Forest, np.ndarray]:
    """The dense configuration, and its objects as (groups, members). A group that would close a loop is dropped."""
    most, shapes = space.room, len(space.marks)
    crowd = gather(space, birth_map[:0], most * GROUP_SIZE)
    members, energies = crowd.objects.reshape(most, GROUP_SIZE), np.empty((most, GROUP_SIZE))
    links, forbids = np.empty((most, 2), np.int64), np.empty((most, GROUP_SIZE, GROUP_SIZE), np.bool_)
    parent, rivals = np.arange(most), np.empty(most * GROUP_SIZE, np.int64)
    # For each tree: the last attempt that touched it, and the link by which it did.
    touched, link_to = np.full(most, -1), np.empty(most, np.int64)
    group = linked = 0
    for attempt in range(most):
        centre, size = draw(birth_map, shapes, random), 0
        for _ in range(GROUP_SIZE):
            code = with_shape(nudged(centre, below(random, 9)), below(random, shapes))
            energy = data_term(space.energies, code)
            if energy < 0:
                members[group, size], energies[group, size] = code, energy
                size += 1

        pending, loops = linked, False
        for member in range(size):
            for index in range(meet(space, crowd, members[group, member], rivals)[0]):
                other, other_member = divmod(rivals[index], GROUP_SIZE)
                tree = _root(parent, other)
                if touched[tree] != attempt:
                    touched[tree], link_to[tree] = attempt, pending
                    links[pending, 0], links[pending, 1] = group, other
                    forbids[pending] = False
                    pending += 1
                loops |= links[link_to[tree], 1] != other
                forbids[link_to[tree], member, other_member] = True
            if loops:
                break
        if loops or size == 0:
            continue

        for link in range(linked, pending):
            parent[_root(parent, links[link, 1])] = group
        for member in range(size):
            enter(crowd, group * GROUP_SIZE + member, members[group, member])
        energies[group, size:] = np.inf
        group, linked = group + 1, pending
    return Forest(energies[:group], links[:linked], forbids[:linked]), members[:group]


@kernel
def _best_member(forest: Forest, beliefs: np.ndarray, group: int, link: int, other_member: int) -> int:
    """A group's best choice, given the choice at the other end of a link. Choice -1 is no member."""
    best, is_first = -1, link >= 0 and forest.links[link, 0] == group
    for member in range(forest.energies.shape[1]):
        if beliefs[group, member] < beliefs[group, best]:
            first, second = (member, other_member) if is_first else (other_member, member)
            if other_member < 0 or not forest.forbids[link, first, second]:
                best = member
    return best


@kernel
def propagate(forest: Forest) -> np.ndarray:
    """The member kept of each group, or -1, for the least energy: min-sum messages from the leaves, and back."""
    groups, size = forest.energies.shape
    # The last column is for keeping no member.
    beliefs = np.zeros((groups, size + 1))
    for group in range(groups):
        for member in range(size):
            beliefs[group, member] = forest.energies[group, member]
    # The sum of a group's links names its last one, once the others have been taken off.
    degree, link_sum = np.zeros(groups, np.int64), np.zeros(groups, np.int64)
    for link in range(len(forest.links)):
        for end in range(2):
            degree[forest.links[link, end]] += 1
            link_sum[forest.links[link, end]] += link

    order, parent, sent = np.empty(groups, np.int64), np.full(groups, -1), 0
    for start in range(groups):
        leaf = start
        while degree[leaf] == 1:
            link = link_sum[leaf]
            above = forest.links[link, 0] + forest.links[link, 1] - leaf
            for member in range(-1, size):
                if beliefs[above, member] < np.inf:
                    beliefs[above, member] += beliefs[leaf, _best_member(forest, beliefs, leaf, link, member)]
            order[sent], parent[leaf], sent = leaf, above, sent + 1
            degree[leaf], degree[above], link_sum[above] = 0, degree[above] - 1, link_sum[above] - link
            leaf = above

    kept = np.full(groups, -1)
    for group in range(groups):
        if parent[group] < 0:  # A root, whose entry in `kept` is still -1.
            kept[group] = _best_member(forest, beliefs, group, parent[group], kept[group])
    for index in range(sent - 1, -1, -1):
        leaf = order[index]
        kept[leaf] = _best_member(forest, beliefs, leaf, link_sum[leaf], kept[parent[leaf]])
    return kept


@kernel
def births(space: Space, birth_map: np.ndarray, random: np.random.Generator) -> np.ndarray:
    forest, members = grow_forest(space, birth_map, random)
    chosen, count = np.empty(len(members), np.int64), 0
    for group, member in enumerate(propagate(forest)):
        if member >= 0:
            chosen[count], count = members[group, member], count + 1
    return chosen[:count]


@kernel
def _iterate(
    space: Space,
    birth_map: np.ndarray,
    random: np.random.Generator,
    objects: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    for _ in range(start, stop):
        objects = cut(space, objects, births(space, birth_map, random))
    return objects
