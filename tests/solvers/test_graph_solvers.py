import numpy as np
import pytest
from ellipses import REACH, random_ellipses
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components

from geoppd.energy.pairs import Pairs, Prior
from geoppd.solvers import auto, exact, greedy, lsa_tr
from geoppd.solvers.problem import pose

PRIORS = [Prior(0.1), Prior(0.5, overlap_cost=1.0)]


def random_problem(seed, prior, count, side):
    ellipses = random_ellipses(np.random.default_rng(seed), count, side)
    unary, pairs = ellipses["energy"].copy(), prior.pairs(ellipses, REACH)
    return unary, pairs, *pose(unary, pairs)


def integer_program_optimum(unary, pairs):
    """A variable for each object, and one for each pair that is at least x_i + x_j - 1."""
    count, hard = len(pairs.cost), np.isinf(pairs.cost)
    columns = np.concatenate([pairs.first, pairs.second, len(unary) + np.arange(count)])
    matrix = sparse.coo_array((np.repeat([1, 1, -1], count), (np.tile(np.arange(count), 3), columns)))
    return optimize.milp(
        np.concatenate([unary, np.where(hard, 0, pairs.cost)]),
        constraints=optimize.LinearConstraint(matrix, ub=1),
        integrality=np.concatenate([np.ones(len(unary)), np.zeros(count)]),
        bounds=optimize.Bounds(0, np.concatenate([np.ones(len(unary)), ~hard])),
        options={"mip_rel_gap": 0},
    ).fun


def energy(unary, pairs, order, selected):
    chosen = np.isin(np.arange(len(unary)), order[selected])
    return unary[chosen].sum() + pairs.cost[chosen[pairs.first] & chosen[pairs.second]].sum()


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("seed", range(15))
def test_exact_solutions_match_an_integer_program(seed, prior):
    unary, pairs, problem, order = random_problem(seed, prior, count=10 + seed, side=14)
    selected, optimal = exact.solve(problem)
    assert optimal.all()
    assert energy(unary, pairs, order, selected) == pytest.approx(integer_program_optimum(unary, pairs))


def test_exact_solves_a_component_of_the_largest_size_and_claims_nothing_of_a_larger():
    for count in (exact.MAX_NODES, exact.MAX_NODES + 1):
        first, second = np.triu_indices(count, 1)
        problem, order = pose(-np.linspace(0.1, 1, count), Pairs(first, second, np.full(len(first), np.inf)))
        selected, optimal = exact.solve(problem)
        assert (order[selected].tolist(), optimal.any()) == (
            ([count - 1], True) if count == 62 else ([], False)
        )


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("seed", range(8))
def test_auto_is_never_worse_than_greedy_or_lsa_tr(seed, prior):
    unary, pairs, problem, order = random_problem(seed, prior, count=1500, side=80 + 20 * seed)
    best, *others = (problem.energies(method.solve(problem).selected) for method in (auto, greedy, lsa_tr))
    assert np.isfinite(others).all()
    assert (best <= np.min(others, axis=0) + 1e-9).all()
    assert best.sum() < np.sum(others, axis=1).min()
    assert best.sum() == pytest.approx(energy(unary, pairs, order, auto.solve(problem).selected))


def test_auto_is_within_a_percent_of_the_optimum_on_a_large_component():
    unary, pairs, problem, order = random_problem(0, Prior(0.1), count=250, side=45)
    selected, optimal = auto.solve(problem)
    assert optimal.mean() < 0.2
    assert energy(unary, pairs, order, selected) <= 0.99 * integer_program_optimum(unary, pairs)


def test_greedy_is_non_maximum_suppression():
    unary, pairs, problem, order = random_problem(0, Prior(0.3), count=300, side=60)
    conflicts, kept = set(zip(pairs.first, pairs.second, strict=True)), []
    for node in np.argsort(unary):
        if not any((min(node, other), max(node, other)) in conflicts for other in kept):
            kept.append(node)
    assert sorted(order[greedy.solve(problem).selected]) == sorted(kept)


@pytest.mark.parametrize("method", [auto, greedy, lsa_tr])
def test_one_of_several_tied_rivals_is_kept(method):
    first, second = np.triu_indices(4, 1)
    problem, _ = pose(np.full(4, -1.0), Pairs(first, second, np.full(6, np.inf)))
    assert method.solve(problem).selected.sum() == 1


@pytest.mark.parametrize("links", [0, 300, 3000])
def test_nodes_are_ordered_by_component_then_energy_then_position(links):
    rng = np.random.default_rng(links)
    unary, (first, second) = -rng.random(600).round(1), np.sort(rng.integers(600, size=(2, links)), axis=0)
    _, component = connected_components(sparse.coo_array((np.ones(links), (first, second)), shape=(600, 600)))
    _, order = pose(unary, Pairs(first, second, np.ones(links)))
    assert order.tolist() == np.lexsort((unary, component)).tolist()
