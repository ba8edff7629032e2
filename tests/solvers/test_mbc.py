"""The two exact steps of multiple birth and cut, against brute force."""

import itertools

import numpy as np
import pytest

from geoppd.solvers.cut import minimum_cut
from geoppd.solvers.mbc_bp import Forest, propagate


@pytest.mark.parametrize("tied", [False, True])
def test_the_minimum_cut_matches_brute_force(tied):
    random = np.random.default_rng(0)
    for _ in range(400):
        old, new = (random.uniform(0.1, 1, random.integers(9)) for _ in range(2))
        if tied:
            old, new = np.ceil(3 * old), np.ceil(3 * new)
        forbids = random.random((len(new), len(old))) < random.uniform(0.1, 0.6)
        starts = np.concatenate([[0], forbids.sum(axis=1).cumsum()])
        keep_old, keep_new = minimum_cut(old, new, starts, np.nonzero(forbids)[1].copy())

        choices = np.array(list(itertools.product([0, 1], repeat=len(new))))
        best = (choices @ new + (choices @ forbids == 0) @ old).max()
        assert not forbids[keep_new][:, keep_old].any()
        assert old[keep_old].sum() + new[keep_new].sum() == pytest.approx(best)


def energy(forest, kept):
    for (first, second), forbids in zip(forest.links, forest.forbids, strict=True):
        if min(kept[first], kept[second]) >= 0 and forbids[kept[first], kept[second]]:
            return np.inf
    return sum(forest.energies[group, member] for group, member in enumerate(kept) if member >= 0)


def test_belief_propagation_matches_brute_force():
    random, members = np.random.default_rng(0), 3
    for _ in range(150):
        groups = random.integers(1, 7)
        energies = random.uniform(-1, 0.2, (groups, members))
        energies[random.random(energies.shape) < 0.2] = np.inf
        names = random.permutation(groups)
        links = [
            random.permutation(names[[group, random.integers(group)]])
            for group in range(1, groups)
            if random.random() < 0.85
        ]
        forbids = random.random((len(links), members, members)) < 0.7
        forest = Forest(energies, np.array(links, np.int64).reshape(-1, 2), forbids)
        best = min(energy(forest, kept) for kept in itertools.product(range(-1, members), repeat=groups))
        assert energy(forest, propagate(forest)) == pytest.approx(best)
