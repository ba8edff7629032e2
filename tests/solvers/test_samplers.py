import itertools
import math
from functools import cache

import numpy as np
import pytest

import geoppd
from geoppd.base.window import Window
from geoppd.energy.candidates import new_candidates
from geoppd.energy.evidence import Evidence
from geoppd.energy.pairs import Prior, ellipse_overlaps
from geoppd.energy.shapes import discretise
from geoppd.results.matching import accuracy
from geoppd.simulation.scene import Scene
from geoppd.solvers import mbc, mbc_bp, mbd, rjmcmc, sampling
from geoppd.solvers.cut import cut
from geoppd.solvers.space import pack, space_of, total_energy, unpack
from geoppd.tiling.tiles import BLOCK_COLUMNS, BLOCK_ROWS

SAMPLERS = list(sampling.SAMPLERS)
SHAPES = discretise(4, 5, 1.5)
SIZE = ("3px", "8px")


def random_space(seed, side=24, prior=None):
    energies = np.random.default_rng(seed).uniform(-1, 1, (len(SHAPES.major), side, side))
    return space_of(energies, SHAPES, prior or Prior(0.3))


def slow_energy(space, objects):
    shape, y, x = unpack(np.sort(objects))
    major, minor, angle = space.marks[shape].T
    ellipses = new_candidates(len(x), x=x, y=y, major=major, minor=minor, angle=angle)
    first, second = (index.copy() for index in np.triu_indices(len(x), 1))
    prior = Prior(space.max_overlap, space.overlap_cost)
    pairs = prior.priced(first, second, ellipse_overlaps(ellipses, first, second))
    return space.energies[shape, y, x].sum(dtype=float) + pairs.cost.sum()


def subsets(objects):
    return (objects[list(mask)] for mask in itertools.product([False, True], repeat=len(objects)))


@cache
def colony():
    """As dense as 1,500 birds on 382 x 382 pixels, and across the border of two blocks."""
    image, birds = Scene(width=300, height=64, count=170).arrays()
    return image[:3], birds


def test_the_table_of_overlaps_gives_the_energy_of_the_pair_term():
    space, random = random_space(0, prior=Prior(0.4, 0.7)), np.random.default_rng(0)
    found = []
    for _ in range(200):
        objects = random.choice(space.ground, 6, replace=False) + random.integers(len(SHAPES.major), size=6)
        found.append(total_energy(space, objects))
        assert found[-1] == pytest.approx(slow_energy(space, objects), abs=1e-4)
    assert 0 < np.isinf(found).sum() < len(found)


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_keeps_the_best_subset_of_two_configurations(seed):
    space, random = random_space(seed, side=8), np.random.default_rng(seed)
    old, new = mbc.births(space, random), mbc_bp.births(space, space.birth_map(), random)
    best = min(slow_energy(space, subset) for subset in subsets(np.concatenate([old, new])))
    assert slow_energy(space, cut(space, old, new)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_never_raises_the_energy(seed):
    space, random = random_space(seed, side=48), np.random.default_rng(seed)
    objects = mbc.births(space, random)
    for _ in range(1000):
        new = mbc.births(space, random)
        before = min(total_energy(space, objects), total_energy(space, new))
        objects = cut(space, objects, new)
        assert total_energy(space, objects) <= before + 1e-9 < 0


@pytest.mark.parametrize("seed", range(5))
def test_the_dense_configuration_is_a_forest_with_every_conflict_on_a_link(seed):
    space = random_space(seed, side=20)
    forest, members = mbc_bp.grow_forest(space, space.birth_map(), np.random.default_rng(seed))
    listed = {
        (first, a, second, b)
        for (first, second), forbids in zip(forest.links.tolist(), forest.forbids, strict=True)
        for a, b in np.argwhere(forbids).tolist()
    }
    real = {
        (first, a, second, b)
        for (second, b), (first, a) in itertools.combinations(
            np.argwhere(forest.energies < np.inf).tolist(), 2
        )
        if first != second and total_energy(space, members[[first, second], [a, b]]) == np.inf
    }
    assert listed == real != set()
    tree = np.arange(len(members))
    for first, second in forest.links:
        assert tree[first] != tree[second]
        tree[tree == tree[first]] = tree[second]


def test_death_takes_the_worse_of_two_rivals_and_spares_the_good_when_cold():
    energies = np.ones((len(SHAPES.major), 16, 16))
    energies[0, 4, 4], energies[0, 4, 5], energies[0, 12, 12] = -0.5, -0.6, -0.05
    space, random = space_of(energies, SHAPES, Prior(0.3)), np.random.default_rng(0)
    objects = pack(np.zeros(3, int), np.array([4, 4, 12]), np.array([4, 5, 12]))
    assert mbd.deaths(space, random, objects, 50.0, 20_000.0).tolist() == [objects[1]]
    assert mbd.deaths(space, random, objects, 5000.0, 20_000.0).tolist() == objects[1:].tolist()


@pytest.mark.parametrize("prior", [Prior(0.3), Prior(0.9, 1.0)])
def test_the_chain_visits_configurations_as_often_as_their_energy_says(prior):
    energies = np.full((len(SHAPES.major), 8, 8), np.inf)
    energies[:2, 3, 2:7:2] = [[-0.9, -0.3, -0.6], [-0.5, -1.0, 0.2]]
    energies[0, 3, 3] = -0.7
    space, random, temperature = space_of(energies, SHAPES, prior), np.random.default_rng(0), 0.2
    states = list(subsets(np.sort(pack(*(axis.copy() for axis in np.nonzero(energies < np.inf))))))
    weights = np.array(
        [
            (space.room / space.sweep) ** len(s) * math.exp(-total_energy(space, s) / temperature)
            for s in states
        ]
    )
    visits, objects = dict.fromkeys((tuple(state) for state in states), 0), states[0]
    for _ in range(2000):
        objects = rjmcmc.walk(space, random, objects, np.array([temperature]), 2000)
        visits[tuple(np.sort(objects))] += 1
    assert np.array(list(visits.values())) / 2000 == pytest.approx(weights / weights.sum(), abs=0.04)


@pytest.mark.parametrize("max_overlap", [0.1, None])
@pytest.mark.parametrize("evidence", ["auto", "contrast"])
@pytest.mark.parametrize("solver", SAMPLERS)
def test_a_dense_colony_is_found_within_the_overlap_limit(solver, evidence, max_overlap):
    image, birds = colony()
    found = geoppd.detect(image, size=SIZE, solver=solver, evidence=evidence, max_overlap=max_overlap)
    assert accuracy(found[["x_px", "y_px"]], birds[:, :2], 3).f1 >= 0.95
    assert found.attrs["geoppd"]["summary"]["polarity"] == "bright"
    axes = {"major": found["length_px"] / 2, "minor": found["width_px"] / 2}
    ellipses = new_candidates(
        len(found), x=found["x_px"], y=found["y_px"], angle=np.radians(found["angle_px"]), **axes
    )
    # The columns are rounded.
    limit = max_overlap or found.attrs["geoppd"]["summary"]["max_overlap"]
    assert len(Prior(limit + 0.002).pairs(ellipses, 8).cost) == 0


@pytest.mark.parametrize("solver", SAMPLERS)
def test_a_seed_repeats_whatever_the_tiles_and_workers(solver):
    def run(**options):
        return geoppd.detect(colony()[0][:, :24], size=SIZE, solver=solver, **options).to_wkb()

    assert run(seed=3, workers=1).equals(run(seed=3, tile_size=50, workers=2))
    # A low threshold leaves many near ties, so another seed ends elsewhere.
    tied = {"evidence": "contrast", "threshold": 0.03}
    first = run(seed=3, workers=1, **tied)
    assert first.equals(run(seed=3, tile_size=50, workers=2, **tied))
    assert not first.equals(run(seed=4, workers=1, **tied))


@pytest.mark.parametrize("solver", SAMPLERS)
def test_birds_on_the_borders_of_blocks_are_counted_once(solver):
    birds = np.array([(BLOCK_ROWS + (n % 5 - 2) / 4, BLOCK_ROWS - 12 * n) for n in range(10)])
    birds = np.concatenate([birds, birds[1:, ::-1]])
    birds[:, 0] += BLOCK_COLUMNS - BLOCK_ROWS
    y, x = np.mgrid[: BLOCK_ROWS + 24, : BLOCK_COLUMNS + 24] + 0.5
    image = 80.0 + 100 * sum(np.hypot(x - bird[0], y - bird[1]) < 2.6 for bird in birds)
    image += np.random.default_rng(0).normal(0, 6, image.shape)
    found = geoppd.detect(image, size=("4px", "7px"), solver=solver, polarity="bright")
    assert accuracy(found[["x_px", "y_px"]], birds, 2).f1 == 1


def test_a_bird_that_a_block_puts_just_outside_itself_has_a_stand_in():
    class Ridge(Evidence):
        margin = 0

        def candidates(self, planes, window):
            return new_candidates(1)

        def strengths(self, planes, window):
            return np.repeat(planes, len(SHAPES.major), axis=0)

    sampler, block = sampling.BlockSampler("mbc", Ridge(SHAPES, 0.5), Prior(0.3), 0), Window(0, 0, 16, 16)
    planes = np.zeros((1, *block.padded(sampler.margin).shape), np.float32)
    planes[0, sampler.margin + 5, sampler.margin + 15 : sampler.margin + 17] = 0.89, 0.9
    (stand_in,) = sampler(planes, block)
    assert (math.floor(stand_in["x"]), math.floor(stand_in["y"])) == (15, 5)


@pytest.mark.parametrize("solver", ["mbd", "rjmcmc"])
def test_a_soft_cost_is_honoured(solver):
    def paid(cost):
        *_, objects = sampling.configurations(
            solver, random_space(0, prior=Prior(0.5, cost)), 0, Window(0, 0, 1, 1)
        )
        return total_energy(random_space(0, prior=Prior(0.5, 2.0)), objects)

    assert paid(2.0) < 0 < paid(0.0)


@pytest.mark.parametrize("solver", SAMPLERS)
def test_empty_ground_gives_nothing(solver):
    assert len(geoppd.detect(np.full((40, 40), 90.0), size=SIZE, solver=solver, polarity="bright")) == 0
