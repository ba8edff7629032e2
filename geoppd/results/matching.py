"""One-to-one matching of detections to labels, and the accuracy that follows from it."""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from geoppd.base.errors import SettingError
from geoppd.base.jit import kernel

MAX_PAIRS = 50_000_000
"""The most pairs of a detection and a label that may lie within the radius of each other."""


@dataclass(frozen=True)
class Accuracy:
    """Counts from a matching. Add them to pool images: ``sum(each, Accuracy())``.

    >>> both = Accuracy(8, 2, 0) + Accuracy(1, 0, 1)
    >>> both.recall, round(both.count_error, 2)
    (0.9, 0.1)
    """

    hits: int = 0
    false_alarms: int = 0
    misses: int = 0

    def __add__(self, other: Accuracy) -> Accuracy:
        return Accuracy(
            self.hits + other.hits, self.false_alarms + other.false_alarms, self.misses + other.misses
        )

    @property
    def found(self) -> int:
        return self.hits + self.false_alarms

    @property
    def labelled(self) -> int:
        return self.hits + self.misses

    @property
    def precision(self) -> float:
        """The share of detections that are real; 1 when there are none."""
        return self.hits / self.found if self.found else 1.0

    @property
    def recall(self) -> float:
        """The share of labels that were found; 1 when there are none."""
        return self.hits / self.labelled if self.labelled else 1.0

    @property
    def f1(self) -> float:
        total = self.found + self.labelled
        return 2 * self.hits / total if total else 1.0

    @property
    def count_error(self) -> float:
        """Detections over labels, minus one; infinite for detections with no labels."""
        if self.labelled:
            return self.found / self.labelled - 1
        return inf if self.found else 0.0


def accuracy(found_xy: ArrayLike, true_xy: ArrayLike, radius: float) -> Accuracy:
    """Count hits, false alarms and misses under `match_points`."""
    found, true = _as_points(found_xy), _as_points(true_xy)
    hits = len(match_points(found, true, radius)[0])
    return Accuracy(hits, len(found) - hits, len(true) - hits)


def match_points(
    found_xy: ArrayLike, true_xy: ArrayLike, radius: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pair as many detections as possible with labels at most `radius` away, each used once.

    Earlier detections have priority: for every k, the matched ones among the first k detections are as many
    as those k could reach alone. So one call on detections sorted by falling score gives the hits at every
    threshold.

    Parameters
    ----------
    found_xy, true_xy
        Positions, shape (n, 2), in the unit of `radius`.

    Returns
    -------
    found_index, true_index
        The rows of each pair, with `found_index` rising.

    Examples
    --------
    >>> match_points([(1, 0), (-1, 0)], [(0, 0), (3, 0)], 2)
    (array([0, 1]), array([1, 0]))
    """
    found, true = _as_points(found_xy), _as_points(true_xy)
    if len(found) == 0 or len(true) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    found_tree, true_tree = KDTree(found, balanced_tree=False), KDTree(true, balanced_tree=False)
    if len(found) * len(true) > MAX_PAIRS:
        sample = found[:: len(found) // 500 + 1]
        neighbours = true_tree.query_ball_point(sample, radius, return_length=True).mean()
        if neighbours * len(found) > MAX_PAIRS:
            raise SettingError(
                f"The match radius takes in about {neighbours:.0f} labels around each detection. "
                "Use a radius near half the length of one object."
            )
    pairs = found_tree.sparse_distance_matrix(true_tree, radius, output_type="ndarray")
    nearest_first = np.lexsort((pairs["v"], pairs["i"]))
    starts = np.concatenate([[0], np.cumsum(np.bincount(pairs["i"], minlength=len(found)))])
    partner = _augment_in_order(starts, pairs["j"][nearest_first].astype(np.int64), len(true))
    matched = np.flatnonzero(partner >= 0)
    return matched, partner[matched]


def _as_points(xy: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(xy, dtype=np.float64).reshape(-1, 2)


@kernel
def _augment_in_order(
    starts: NDArray[np.int64], labels: NDArray[np.int64], label_count: int
) -> NDArray[np.int64]:
    """Each detection's label or -1, by a breadth-first search for an augmenting path from each in turn."""
    found_count = len(starts) - 1
    partner = np.full(found_count, -1, np.int64)
    owner = np.full(label_count, -1, np.int64)
    reached_from = np.empty(label_count, np.int64)
    visited = np.zeros(label_count, np.bool_)
    queue = np.empty(found_count, np.int64)
    for root in range(found_count):
        queue[0] = root
        head, tail, free = 0, 1, -1
        while head < tail and free < 0:
            detection = queue[head]
            head += 1
            for label in labels[starts[detection] : starts[detection + 1]]:
                if visited[label]:
                    continue
                reached_from[label] = detection
                if owner[label] < 0:
                    free = label
                    break
                visited[label] = True
                queue[tail] = owner[label]
                tail += 1
        # Labels visited by a failed search can never lead to a free one. They stay marked, so all the failed
        # searches together take linear time.
        if free < 0:
            continue
        for position in range(1, tail):
            visited[partner[queue[position]]] = False
        while free >= 0:
            detection = reached_from[free]
            owner[free] = detection
            partner[detection], free = free, partner[detection]
    return partner
