import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from geoppd import SettingError
from geoppd.results.matching import Accuracy, accuracy, match_points


def most_pairs(found, true, radius):
    near = cdist(found, true) <= radius
    return near[linear_sum_assignment(near, maximize=True)].sum()


@pytest.mark.parametrize("seed", range(25))
def test_every_prefix_has_a_maximum_matching(seed):
    random = np.random.default_rng(seed)
    found, true = (random.uniform(0, 10, (random.integers(1, 70), 2)) for _ in range(2))
    radius = random.uniform(0.5, 2.5)
    found_index, true_index = match_points(found, true, radius)
    assert len(set(found_index)) == len(set(true_index)) == len(found_index)
    assert (np.hypot(*(found[found_index] - true[true_index]).T) <= radius).all()
    for count in range(1, len(found) + 1):
        assert (found_index < count).sum() == most_pairs(found[:count], true, radius)


def test_one_late_detection_can_shift_a_whole_chain():
    true = np.column_stack([np.arange(5000.0), np.zeros(5000)])
    found = np.vstack([true[:-1] + np.array([0.4, 0]), (-0.5, 0)])
    assert accuracy(found, true, 0.7) == Accuracy(5000, 0, 0)


def test_the_nearest_label_is_preferred():
    assert match_points([(0, 0)], [(2, 0), (1, 0), (3, 0)], 5)[1].tolist() == [1]


def test_the_radius_is_inclusive_and_identical_points_match():
    assert accuracy([(0, 0), (50, 50)], [(3, 4), (50, 50)], 5) == Accuracy(2, 0, 0)


def test_nothing_on_either_side():
    assert accuracy([], [(0, 0)], 1) == Accuracy(0, 0, 1)
    assert accuracy([(0, 0)], [], 1).f1 == 0
    assert accuracy([], [], 1).f1 == 1


def test_rates():
    pooled = Accuracy(4, 1, 3) + Accuracy(2, 1, 1)
    assert (pooled.precision, pooled.recall) == (0.75, 0.6)
    assert (pooled.f1, pooled.count_error) == pytest.approx((2 / 3, -0.2))


def test_absurd_radius_is_refused():
    points = np.random.default_rng(0).random((20_000, 2))
    with pytest.raises(SettingError, match="20000 labels around each detection"):
        match_points(points, points, 10)
