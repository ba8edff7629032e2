"""One-to-one links from the odds of candidate pairs."""

import numpy as np

_ROUNDS = 25


def probabilities(first: np.ndarray, second: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The probability of each pair, given that a point has one partner or none.

    `odds` compare a pair with both of its points left alone. This is belief propagation (Williams and Lau 2014),
    which is exact where the pairs form no loop.
    """
    chances = odds / (1 + odds)
    contested = (np.bincount(first)[first] > 1) | (np.bincount(second)[second] > 1)
    first, second = (np.unique(rows[contested], return_inverse=True)[1] for rows in (first, second))
    odds = odds[contested]
    free = np.ones(len(odds))
    for _ in range(_ROUNDS):
        claim = odds / (1 + others(first, odds * free))
        free = 1 / (1 + others(second, claim))
    chances[contested] = claim * free / (1 + claim * free)
    return chances


def others(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each pair, the sum over the other pairs of the same point."""
    return np.maximum(np.bincount(rows, values)[rows] - values, 0)


def choose(first: np.ndarray, second: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The pairs to link, likeliest first, among points that more likely than not have some partner."""
    has_partner = np.maximum(np.bincount(first, chances)[first], np.bincount(second, chances)[second]) > 0.5
    left = np.flatnonzero(has_partner & (chances > 0.1))
    left, is_chosen = left[np.argsort(-chances[left], kind="stable")], np.zeros(len(chances), bool)
    while len(left):
        best = left[_is_first(first[left]) & _is_first(second[left])]
        is_chosen[best] = True
        is_taken = np.isin(first[left], first[best], kind="table") | np.isin(
            second[left], second[best], kind="table"
        )
        left = left[~is_taken]
    return np.flatnonzero(is_chosen)


def _is_first(rows: np.ndarray) -> np.ndarray:
    places, earliest = np.arange(len(rows)), np.full(rows.max() + 1, len(rows))
    np.minimum.at(earliest, rows, places)
    return earliest[rows] == places
