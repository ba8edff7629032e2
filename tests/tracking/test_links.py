from itertools import product

import numpy as np
import pytest
from revisits import colony, distort, lattice, layer, link_f1, revisit
from scipy.spatial import KDTree

import geoppd
from geoppd import GeoppdWarning, InputError
from geoppd.tracking.assignment import choose, probabilities
from geoppd.tracking.pattern import nearest_within, pattern_of, rows_around


def several(rng):
    return np.concatenate(
        [colony(count, rng) + np.array([90 * place, 0]) for place, count in enumerate((300, 120, 60))]
    )


CLOSE = {"noise": 0.02, "shift": 6, "warp": 0.3}
CASES = {
    "all at once": (lambda rng: colony(1500, rng), {}, 0.99),
    "no noise": (lambda rng: colony(500, rng), {"noise": 0}, 0.99),
    "far and turned": (lambda rng: colony(800, rng), {"shift": 9, "turn": 12}, 0.99),
    "strong warp, three seams": (lambda rng: colony(1500, rng), {"warp": 2, "seams": 3}, 0.975),
    "close nests": (lambda rng: colony(800, rng, 0.3), CLOSE | {"seam": 0.36}, 0.99),
    # Four rows fold over four others, and points that then coincide cannot be told apart.
    "close nests, folded": (lambda rng: colony(800, rng, 0.3), CLOSE, 0.97),
    "heavy turnover": (lambda rng: colony(900, rng), {"lost": 0.6, "new": 0.4}, 0.95),
    "most are lost": (lambda rng: colony(900, rng), {"lost": 0.85, "new": 0, "seams": 0}, 0.97),
    "few": (lambda rng: colony(25, rng), {"seams": 0}, 0.97),
    "sparse": (lambda rng: rng.uniform(0, 300, (150, 2)), {}, 0.97),
    "near a lattice": (lambda rng: lattice(25, rng, 0.1), {"noise": 0.04}, 0.98),
    "several colonies": (several, {"turn": 1}, 0.98),
}


@pytest.mark.parametrize(("pattern", "options", "least"), CASES.values(), ids=CASES)
def test_links_are_right(pattern, options, least):
    rng = np.random.default_rng(11)
    first, second, truth = revisit(pattern(rng), rng, **options)
    tracks = geoppd.track([layer(first), layer(second)])
    assert link_f1(tracks, truth) >= least
    assert not tracks.duplicated(["flight", "nest"]).any()


def test_a_colony_that_fills_up_is_linked():
    rng = np.random.default_rng(1)
    late, early, truth = revisit(colony(900, rng), rng, lost=0.85, new=0, seams=0)
    tracks = geoppd.track([layer(early), layer(late)])
    assert link_f1(tracks.assign(flight=3 - tracks["flight"]), truth) >= 0.97


def test_flights_that_share_a_strip_link_only_there():
    rng = np.random.default_rng(2)
    xy = colony(2500, rng)
    west, east = np.flatnonzero(xy[:, 0] < 3), np.flatnonzero(xy[:, 0] > -3)
    second = distort(xy, rng, seams=0)[east] + rng.normal(0, 0.08, (len(east), 2))
    truth = np.where(np.isin(east, west), np.searchsorted(west, east), -1)
    assert link_f1(geoppd.track([layer(xy[west]), layer(second)]), truth) >= 0.98


@pytest.mark.parametrize(("count", "seed"), [(25, 25), (60, 60), (80, 1004), (400, 400)])
def test_another_colony_is_refused(count, seed):
    """With seed 1004, one patch fits by luck."""
    rng = np.random.default_rng(seed)
    with pytest.raises(InputError, match="flight 2 does not match flight 1"):
        geoppd.track([layer(colony(count, rng)), layer(colony(count, rng))])


@pytest.mark.parametrize("count", [3, 200])
def test_other_ground_is_refused(count):
    xy = colony(count, np.random.default_rng(0))
    with pytest.raises(InputError, match="--max-shift"):
        geoppd.track([layer(xy), layer(xy + 5000)])


def test_max_shift_reaches_further():
    xy = colony(200, np.random.default_rng(0))
    assert geoppd.track([layer(xy), layer(xy + 60)], max_shift="100m")["nest"].nunique() == 200


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_handful_is_linked_with_a_warning(count):
    xy = colony(count, np.random.default_rng(0))
    with pytest.warns(GeoppdWarning, match="too few points"):
        tracks = geoppd.track([layer(xy), layer(xy + 0.1)])
    assert tracks["nest"].tolist() == [*range(1, count + 1)] * 2
    assert tracks["ambiguous"][count:].all()


def test_an_exact_grid_takes_the_nearest_fit_with_a_warning():
    rng = np.random.default_rng(0)
    first, second, truth = revisit(lattice(18, rng, 0), rng, shift=0.2, turn=0, warp=0, seams=0, noise=0.04)
    with pytest.warns(GeoppdWarning, match="so regular"):
        assert link_f1(geoppd.track([layer(first), layer(second)]), truth) >= 0.99


def test_the_figures_measure_what_was_simulated():
    rng = np.random.default_rng(3)
    xy = colony(1200, rng)
    moved = distort(xy, rng)
    tracks = geoppd.track([layer(xy), layer(moved + rng.normal(0, 0.07, xy.shape))])
    figures, second = tracks.attrs["geoppd"]["flights"][1], tracks[tracks["flight"] == 2]
    assert figures["residual"] == pytest.approx(0.07 * np.sqrt(2), rel=0.2)
    density = np.median(6.5 / np.pi / KDTree(xy).query(xy, [7])[0] ** 2)
    assert figures["chance_share"] == pytest.approx(np.pi * figures["radius"] ** 2 * density, rel=0.25)
    assert np.quantile(np.hypot(*(second[["shift_x", "shift_y"]].to_numpy() - (moved - xy)).T), 0.95) < 0.1


def test_radius_decides_and_a_close_call_is_flagged():
    rng = np.random.default_rng(4)
    xy = colony(300, rng, 2)
    second = xy + rng.normal(0, 0.02, xy.shape)
    second[0, 0] += 0.5
    second = np.concatenate([second, [2 * xy[1] - second[1]]])
    for radius, is_linked in (("30cm", False), ("60cm", True)):
        tracks = geoppd.track([layer(xy), layer(second + 3)], radius=radius)
        assert (tracks["nest"][300] == tracks["nest"][0]) == is_linked
        assert tracks.loc[tracks["ambiguous"], "nest"].tolist() == [1] * is_linked + [2]


def test_classes_settle_a_close_call():
    rng = np.random.default_rng(5)
    xy = np.concatenate([colony(300, rng), [(30, 0), (30.06, 0)]])
    names = [*rng.choice(["gull", "tern"], 300), "gull", "tern"]
    second = np.concatenate([xy[:300] + rng.normal(0, 0.06, (300, 2)), xy[:-3:-1]])
    tracks = geoppd.track([layer(each, **{"class": names}) for each in (xy, second)])
    assert tracks["nest"].tolist()[-2:] == [301, 302]


def test_probabilities_equal_those_of_enumeration_without_loops():
    first, second = np.array([0, 0, 1, 2, 2, 3]), np.array([0, 1, 1, 1, 2, 3])
    odds = np.random.default_rng(0).lognormal(1, 1, 6)
    sets = [np.array(on) for on in product([False, True], repeat=6)]
    sets = [on for on in sets if len({*first[on]}) == len({*second[on]}) == on.sum()]
    expected = np.average(sets, axis=0, weights=[odds[on].prod() for on in sets])
    np.testing.assert_allclose(probabilities(first, second, odds), expected)
    chosen = choose(first, second, expected)
    assert len({*first[chosen]}) == len({*second[chosen]}) == len(chosen) >= 3


def test_the_grid_finds_what_a_full_search_does():
    rng = np.random.default_rng(0)
    pattern = pattern_of(rng.uniform(-30, 30, (400, 2)), np.ones(400))
    for place in rng.uniform(-35, 35, (100, 2)):
        gaps = np.hypot(*(pattern.xy - place).T)
        assert nearest_within(pattern, *place, 1.5) == (gaps.argmin() if gaps.min() < 1.5 else -1)
        for radius in (4.0, 25.0):
            assert sorted(rows_around(pattern, *place, radius)) == np.flatnonzero(gaps <= radius).tolist()
