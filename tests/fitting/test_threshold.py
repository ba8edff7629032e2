"""Labels from the colony alone must not vouch for the specks on all the other ground."""

from types import SimpleNamespace

import numpy as np
import pytest

from geoppd.fitting import threshold
from geoppd.fitting.threshold import Outlook, thresholds
from geoppd.fitting.validation import Tally


@pytest.mark.parametrize(("faintest_label", "expected"), [(0.6, 0.5), (0.3, 0.3)])
def test_the_threshold_falls_only_as_far_as_the_labelled_ground_asks(monkeypatch, faintest_label, expected):
    labelled = SimpleNamespace(heat=np.linspace(0.9, faintest_label, 200), checked=200, flaws=lambda: 0.1)
    birds_and_stones = np.append(np.linspace(0.9, 0.6, 1000), np.linspace(0.55, 0.05, 50_000))
    monkeypatch.setattr(threshold, "_sampled", lambda *_: (birds_and_stones, None))
    outlook = Outlook(labelled, birds_and_stones, None, real=45_000, variance=0.01)
    assert thresholds(None, outlook, outlook, 1, [], 0.5) == pytest.approx((expected, expected), abs=0.01)


@pytest.mark.parametrize("lone_ones_are_real", [False, True])
def test_being_alone_never_speaks_for_an_object(lone_ones_are_real):
    company = np.linspace(-2, 2, 400)
    signs = np.column_stack([np.ones(400), np.zeros(400), company])
    tally = Tally(
        signs, (company < 0) == lone_ones_are_real, np.ones(400), np.zeros(400, int), np.full(1, 200)
    )
    weight = threshold._fitted(tally)[-1]
    assert weight == 0 if lone_ones_are_real else weight > 1
