import numpy as np
import pytest
from ellipses import REACH, polygon, polygon_overlaps, random_ellipses

from geoppd.energy.candidates import in_reading_order, new_candidates
from geoppd.energy.pairs import Prior, close_pairs, ellipse_overlaps


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_match_shapely(seed):
    ellipses = random_ellipses(np.random.default_rng(seed), 250, 60)
    ellipses["x"] -= 30
    ellipses["y"] -= 30
    expected = polygon_overlaps([polygon(ellipse) for ellipse in ellipses])

    first, second = close_pairs(ellipses, REACH)
    found = dict(zip(zip(first, second, strict=True), ellipse_overlaps(ellipses, first, second), strict=True))

    assert len(found) == len(first)
    assert len(expected) > 300
    assert expected.keys() <= found.keys()
    assert max(abs(overlap - expected.get(pair, 0)) for pair, overlap in found.items()) < 0.003


def test_reading_order_is_by_y_then_x_then_tag():
    random = np.random.default_rng(0)
    y = np.concatenate([random.integers(0, 9, 500), random.uniform(0, 9, 500)])
    ordered = in_reading_order(
        new_candidates(1000, y=y, x=random.integers(0, 5, 1000), tag=random.permutation(1000))
    )
    keys = ordered[["y", "x", "tag"]].tolist()
    assert keys == sorted(set(keys))


def test_overlap_is_forbidden_above_the_limit_and_priced_below():
    # Unit discs half a radius apart share 0.685 of their area, and one radius apart 0.391.
    discs = new_candidates(6, x=np.array([0, 0.5, 10, 11, 20, 22.5]), major=1, minor=1)

    assert [part.tolist() for part in Prior(0.5).pairs(discs, 2)] == [[0], [1], [np.inf]]
    assert Prior(0.5, overlap_cost=2).pairs(discs, 2).cost == pytest.approx([np.inf, 0.782], abs=0.003)
    assert Prior(0).pairs(discs, 2).cost.tolist() == [np.inf, np.inf]
