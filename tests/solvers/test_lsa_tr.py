import itertools

import numpy as np
import pytest

from geoppd.energy.pairs import Pairs
from geoppd.solvers import lsa_tr
from geoppd.solvers.problem import pose


def random_problem(random, size, density):
    first, second = np.nonzero(np.triu(random.random((size, size)) < density, 1))
    cost = np.where(random.random(len(first)) < 0.6, np.inf, random.uniform(0, 0.5, len(first)))
    return pose(random.uniform(-1, 0.3, size), Pairs(first.copy(), second.copy(), cost))[0]


def all_energies(problem):
    choices = np.array(list(itertools.product([False, True], repeat=len(problem.unary))))
    both = choices[:, problem.owners] & choices[:, problem.neighbours]
    return choices @ problem.unary + np.where(both, problem.costs / 2, 0).sum(axis=1)


def test_proposition_1_adaptive_costs_keep_the_optimum():
    random = np.random.default_rng(0)
    for _ in range(300):
        problem = random_problem(random, random.integers(2, 10), random.uniform(0.2, 0.9))
        hard, adaptive = all_energies(problem), all_energies(lsa_tr.with_adaptive_costs(problem))
        assert np.isfinite(adaptive).all()
        assert adaptive.argmin() == hard.argmin()
        assert adaptive.min() == pytest.approx(hard.min())


@pytest.mark.parametrize("max_iterations", [1, lsa_tr.MAX_ITERATIONS, 10**6])
def test_it_ends_with_no_forbidden_pair_and_no_flip_that_helps(max_iterations):
    random = np.random.default_rng(1)
    for _ in range(20):
        problem = random_problem(random, 60, 0.1)
        selected, _ = lsa_tr.descend(lsa_tr.with_adaptive_costs(problem), max_iterations)
        energy = problem.energies(selected).sum()
        assert energy < 0
        assert all(
            problem.energies(selected ^ flip).sum() >= energy - 1e-9 for flip in np.eye(60, dtype=bool)
        )


def test_tied_rivals_are_parted():
    problem, _ = pose(np.full(3, -0.5), Pairs(np.array([0, 0, 1]), np.array([1, 2, 2]), np.full(3, np.inf)))
    assert lsa_tr.solve(problem).selected.sum() == 1
