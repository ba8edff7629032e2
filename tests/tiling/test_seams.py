import numpy as np
import pytest
from ellipses import REACH, random_ellipses, total_energy
from hypothesis import given, settings
from hypothesis import strategies as st

from geoppd.base.window import Window
from geoppd.energy.candidates import in_reading_order, join, new_candidates
from geoppd.energy.pairs import Prior
from geoppd.solvers import auto, greedy, lsa_tr
from geoppd.solvers.problem import pose
from geoppd.tiling import seams
from geoppd.tiling.seams import Chooser, SeamPass

SIDE = 520
CHOOSER = Chooser(Prior(0.1), auto.solve, REACH)


def choose(candidates, chooser, height, width, mapper=map):
    seam_pass, batches = SeamPass(chooser, mapper), []
    x, y = candidates["x"], candidates["y"]
    for tile in Window(0, 0, SIDE + 1, SIDE + 1).cells(height, width):
        own = candidates[(x >= tile.left) & (x < tile.right) & (y >= tile.top) & (y < tile.bottom)]
        seam_pass.add(chooser.choose_in_tile(own, tile.padded(-chooser.reach)))
        if tile.right > SIDE:
            batches.append(seam_pass.advance(tile.bottom))
    return join([*batches, seam_pass.advance()])


def awkward_candidates(random, count, height, width):
    """A random field, knots on the corners of tiles and of the lattice, and a chain that crosses the image."""
    field, chain = random_ellipses(random, count, SIDE), random_ellipses(random, 900, SIDE)
    chain["x"] = np.linspace(0, SIDE, 900)
    chain["y"] = SIDE / 2 + 0.45 * SIDE * np.sin(chain["x"] / 130)
    chain["minor"] = chain["major"] = 3
    knots = random_ellipses(random, 200, SIDE)
    knots["energy"] = -0.5
    for axis, step in (("x", width), ("y", height)):
        steps = np.repeat([step, CHOOSER.cell], 100)
        corners = np.repeat(random.integers(1, 4, 40), 5) * steps
        knots[axis] = (corners + random.integers(-2, 3, 200)).clip(0, SIDE)
    candidates = join([field, chain, knots])
    candidates["tag"] = np.arange(len(candidates))
    return candidates


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    count=st.sampled_from([0, 4000, 20_000]),
    height=st.integers(30, 400),
    width=st.integers(30, 400),
    prior=st.sampled_from([Prior(0.1), Prior(0.4, overlap_cost=0.8)]),
    solver=st.sampled_from([auto, greedy, lsa_tr]),
)
def test_tiles_never_change_the_result(seed, count, height, width, prior, solver):
    candidates = awkward_candidates(np.random.default_rng(seed), count, height, width)
    chooser = Chooser(prior, solver.solve, REACH)

    whole = choose(candidates, chooser, 10_000, 10_000)

    assert whole["cut"].any()
    np.testing.assert_array_equal(choose(candidates, chooser, height, width), whole)
    np.testing.assert_array_equal(whole, in_reading_order(whole))
    assert len(set(whole["tag"])) == len(whole)
    assert (whole["energy"] + whole["pair_energy"]).sum() == pytest.approx(total_energy(whole, prior))
    assert np.isfinite(total_energy(whole, prior))


def test_small_components_get_their_true_optimum_across_seams():
    candidates = in_reading_order(random_ellipses(np.random.default_rng(0), 4000, SIDE))
    problem, order = pose(candidates["energy"].copy(), CHOOSER.prior.pairs(candidates, REACH))
    selected, optimal = auto.solve(problem)

    chosen = choose(candidates, CHOOSER, 50, 70)

    assert optimal.all() and chosen["optimal"].all()
    assert sorted(chosen["tag"]) == sorted(candidates["tag"][order[selected]])


def test_a_colony_that_fills_the_image_is_solved_in_small_jobs_at_little_cost(monkeypatch):
    candidates = in_reading_order(random_ellipses(np.random.default_rng(0), 40_000, SIDE))
    problem, order = pose(candidates["energy"].copy(), CHOOSER.prior.pairs(candidates, REACH))
    colony = candidates["tag"][order[problem.component == np.diff(problem.bounds).argmax()]]
    assert len(colony) > 39_000
    usual, sizes = choose(candidates, CHOOSER, 200, 200), []

    def recording_map(function, views):
        sizes.extend(len(view.candidates) for view in views)
        return map(function, views)

    monkeypatch.setattr(seams, "CANDIDATES_PER_JOB", 1)
    chosen = choose(candidates, CHOOSER, 200, 200, recording_map)

    np.testing.assert_array_equal(chosen, usual)
    assert len(sizes) > 10 and max(sizes) < 7500
    assert not np.isin(chosen["tag"][chosen["optimal"]], colony).any()
    assert total_energy(chosen, CHOOSER.prior) < 0.997 * problem.energies(auto.solve(problem).selected).sum()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_beyond_the_stated_influence_matters(seed):
    chooser = Chooser(Prior(0.0), greedy.solve, REACH)
    candidates = random_ellipses(np.random.default_rng(seed), 25_000, 1300, 200)
    edge = 128 * (1 + seed) - 1

    def left_part(some):
        seam_pass = SeamPass(chooser)
        seam_pass.add(seams.Outcome(new_candidates(), some))
        chosen = seam_pass.advance()
        return chosen[chosen["x"] < edge]

    near = candidates[candidates["x"] < edge + chooser.influence[1]]
    np.testing.assert_array_equal(left_part(near), left_part(candidates))
