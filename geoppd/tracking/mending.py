"""Align groups that are too small for a patch: the sliver that a seam cuts off, or a few outlying nests."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from geoppd.tracking.patches import Expectation, carried, search
from geoppd.tracking.pattern import Pattern

_NEAR, _GROUP, _MOST_MEMBERS = 5.0, 6, 12
_REACH = 5.0
_SUSPICIOUS = 0.1
_LEAST_SCORE = 4.0


def mend(
    xy: np.ndarray,
    neighbours: np.ndarray,
    motions: np.ndarray,
    is_linked: np.ndarray,
    spare: Pattern,
    scatter: float,
) -> Iterator[tuple[int, np.ndarray]]:
    """A new motion for each point of a group with oddly few links, if the group fits the `spare` points."""
    share, alone = is_linked.mean(), np.flatnonzero(~is_linked)
    around = neighbours[alone, :_MOST_MEMBERS]
    is_near = np.linalg.norm(xy[around] - xy[alone, None], axis=2) < _NEAR
    links = (is_linked[around] & is_near)[:, :_GROUP].sum(axis=1)
    luck = bdtr(links, is_near[:, :_GROUP].sum(axis=1), share)
    is_member, is_done = is_near & ~is_linked[around], np.zeros(len(xy), bool)
    suspects = np.flatnonzero((luck < _SUSPICIOUS) & (is_member.sum(axis=1) >= 3))
    for place in suspects[np.argsort(luck[suspects], kind="stable")][: 300 + len(xy) // 400]:
        centre, members = alone[place], around[place, is_member[place]]
        if is_done[centre]:
            continue
        offsets = xy[members] - xy[centre]
        motion, score = search(offsets, xy[centre], motions[centre], spare, Expectation(scatter, 0.7), _REACH)
        if score > _LEAST_SCORE + 6 * (1 - share):  # The more points are spare, the more groups fit by luck.
            is_done[members] = True
            for point in around[place, is_near[place]]:
                yield point, carried(motion, *(xy[point] - xy[centre]))
