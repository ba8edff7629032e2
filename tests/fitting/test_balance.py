import numpy as np
import pytest

from geoppd.fitting.balance import balancing_shifts


@pytest.mark.parametrize("seed", range(3))
def test_shifts_give_each_class_its_number_and_keep_what_tells_them_apart(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(3, 2000, p=[0.04, 0.26, 0.7])
    logits = 4.0 * (kinds[:, None] == np.arange(3)) + rng.normal([-2.5, 0.5, 0], 1.5, (2000, 3))
    before, after = (each.argmax(axis=1) for each in (logits, logits + balancing_shifts(logits, kinds)))
    assert (before == 0).sum() < 0.8 * (kinds == 0).sum()
    assert np.bincount(after) == pytest.approx(np.bincount(kinds), rel=0.1)
    assert (after == kinds).mean() > 0.93


def test_classes_that_are_right_or_have_no_label_here_stay_as_they_are():
    kinds = np.arange(60) % 2
    logits = 5.0 * (kinds[:, None] == np.arange(3))
    np.testing.assert_allclose(balancing_shifts(logits, kinds), 0, atol=0.01)
    np.testing.assert_array_equal(balancing_shifts(logits[:0], kinds[:0]), 0)
