"""What the detector says of the ground: its objects, how sure it was of each, and its weak candidates."""

from typing import NamedTuple, Self

import numpy as np

DOUBT, WEAK, DETECTED = 0, 1, slice(2, None)
"""The columns of a table of tallies. `DETECTED` has one for each class."""

# Before any counting, this share of the most doubtful objects is taken to be false,
_FALSE = 0.45
# and this share of the best candidates to be real, up to a share of the objects, as most are stones.
_REAL, _MOST_REAL = 0.5, 0.25


class Marks(NamedTuple):
    xy: np.ndarray
    tallies: np.ndarray
    """A row for each: an object's doubt or a candidate's strength, from 0 to 1, and a 1 in an object's class."""

    @classmethod
    def of(
        cls,
        xy: np.ndarray,
        doubt: np.ndarray,
        classes: np.ndarray | None = None,
        weak: np.ndarray | None = None,
    ) -> Self:
        """`classes` is (n, k) flags, and `weak` has a row of x, y and strength for each candidate."""
        classes = np.ones((len(xy), 1)) if classes is None else classes
        weak = np.zeros((0, 3)) if weak is None else weak
        tallies = np.zeros((len(xy) + len(weak), 2 + classes.shape[1]), np.float32)
        tallies[: len(xy), DOUBT], tallies[: len(xy), DETECTED] = doubt, classes
        tallies[len(xy) :, WEAK] = weak[:, 2]
        return cls(np.concatenate([xy, weak[:, :2]]) if len(weak) else xy, tallies)


def doubts(scores: np.ndarray) -> np.ndarray:
    """From 0 for a good score to 1 for the worst. Scores shift with the threshold, so only their ratios count."""
    known = scores[scores > 0]
    if not len(known):
        return np.zeros(len(scores))
    # An object with no score was added by a person. The root is for scores that bunch up near the top.
    shortfall = np.nan_to_num(1 - scores / np.quantile(known, 0.75, overwrite_input=True), copy=False)
    return np.sqrt(shortfall.clip(0, 1, out=shortfall), out=shortfall).astype(np.float32)


def worth(totals: np.ndarray) -> np.ndarray:
    """How many real objects a unit of each tally is taken to stand for, given the `totals` of all the ground."""
    real = min(_REAL, max(_MOST_REAL * totals[DETECTED].sum(), 50) / max(totals[WEAK], 1))
    return np.array([-_FALSE, real, *np.ones(len(totals) - 2)])


def summed(group: np.ndarray, tallies: np.ndarray, groups: int) -> np.ndarray:
    """The tallies added up by group. Those of group -1 are left out."""
    return np.column_stack([np.bincount(group + 1, column, groups + 1)[1:] for column in tallies.T]).astype(
        float
    )
