"""The cut step of Gamal-Eldin et al. (2011), section 3.2: the best of two configurations' objects."""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.space import Space, data_term, gather, meet


@kernel
def cut(space: Space, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The subset of least energy of two configurations, neither of which holds a forbidden pair."""
    crowd, found = gather(space, old, 0), np.empty(len(old), np.int64)
    old_gains, new_gains = np.empty(len(old)), np.empty(len(new))
    for node in range(len(old)):
        old_gains[node] = -data_term(space.energies, old[node])
    starts, rivals = np.zeros(len(new) + 1, np.int64), np.empty(len(new), np.int64)
    for node in range(len(new)):
        new_gains[node] = -data_term(space.energies, new[node])
        count, _ = meet(space, crowd, new[node], found)
        starts[node + 1] = starts[node] + count
        while starts[node + 1] > len(rivals):
            rivals = np.concatenate((rivals, rivals))
        for index in range(count):
            rivals[starts[node] + index] = found[index]
    keep_old, keep_new = minimum_cut(old_gains, new_gains, starts, rivals)
    return np.concatenate((old[keep_old], new[keep_new]))


@kernel
def minimum_cut(
    old_gains: np.ndarray, new_gains: np.ndarray, starts: np.ndarray, rivals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which old and which new nodes to keep for the most gain, with the old winning ties. Gains are positive.

    New node i forbids the old nodes ``rivals[starts[i]:starts[i + 1]]``. The source feeds each new node by its
    gain, each old node drains by its gain, and rivals are joined without limit. Flow is pushed along shortest
    paths; what the source then still reaches is the new nodes to keep and the old ones to kill.
    """
    edges = starts[-1]
    flow, owner, next_edge = np.zeros(edges), np.empty(edges, np.int64), np.empty(edges, np.int64)
    first_edge = np.full(len(old_gains), -1)
    for node in range(len(new_gains)):
        for edge in range(starts[node], starts[node + 1]):
            owner[edge], next_edge[edge] = node, first_edge[rivals[edge]]
            first_edge[rivals[edge]] = edge

    drain = old_gains.copy()
    reached_old, reached_new = np.zeros(len(old_gains), np.bool_), np.zeros(len(new_gains), np.bool_)
    edge_to_old, edge_to_new = np.empty(len(old_gains), np.int64), np.empty(len(new_gains), np.int64)
    queue, visited = np.empty(len(new_gains), np.int64), np.empty(len(old_gains), np.int64)
    for root in range(len(new_gains)):
        supply = new_gains[root]
        while supply > 0:
            queue[0], reached_new[root] = root, True
            head, tail, visits, outlet = 0, 1, 0, -1
            while head < tail and outlet < 0:
                for edge in range(starts[queue[head]], starts[queue[head] + 1]):
                    rival = rivals[edge]
                    if reached_old[rival]:
                        continue
                    edge_to_old[rival] = edge
                    if drain[rival] > 0:
                        outlet = rival
                        break
                    reached_old[rival], visited[visits], visits = True, rival, visits + 1
                    back = first_edge[rival]
                    while back >= 0:
                        if flow[back] > 0 and not reached_new[owner[back]]:
                            reached_new[owner[back]], edge_to_new[owner[back]] = True, back
                            queue[tail], tail = owner[back], tail + 1
                        back = next_edge[back]
                head += 1
            if outlet < 0:  # What this search reached can never drain, so it stays marked.
                break

            amount, node = min(supply, drain[outlet]), owner[edge_to_old[outlet]]
            while node != root:
                amount = min(amount, flow[edge_to_new[node]])
                node = owner[edge_to_old[rivals[edge_to_new[node]]]]
            supply -= amount
            drain[outlet] -= amount
            edge = edge_to_old[outlet]
            flow[edge] += amount
            while owner[edge] != root:
                back = edge_to_new[owner[edge]]
                edge = edge_to_old[rivals[back]]
                flow[back] -= amount
                flow[edge] += amount
            for index in range(tail):
                reached_new[queue[index]] = False
            for index in range(visits):
                reached_old[visited[index]] = False
    return ~reached_old, reached_new
