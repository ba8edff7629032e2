import itertools

import numpy as np
import pandas as pd
import pytest

import geoppd
from geoppd.energy import boxes
from geoppd.energy.boxes import BoxPrior
from geoppd.energy.candidates import new_candidates
from geoppd.selection import choice

CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def random_boxes(seed, count, extent, spread=0.4):
    random = np.random.default_rng(seed)
    corner, size = random.uniform(-extent, extent, (count, 2)), random.lognormal(2.5, spread, (count, 2))
    frame = pd.DataFrame(np.hstack([corner, corner + size]), columns=CORNERS)
    return frame.assign(score=random.uniform(0.1, 1, count))


def slow_costs(frame, prior):
    """Equations 4 and 17 for every two boxes, with the scale term's stated range."""
    low, high = frame[CORNERS[:2]].to_numpy(), frame[CORNERS[2:]].to_numpy()
    area, side, centre = (high - low).prod(axis=1), (high - low).max(axis=1), (low + high) / 2
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(axis=2)
    inconsistency = shared / np.minimum.outer(area, area)
    if prior.sigma:
        distance = np.linalg.norm(centre[:, None] - centre, axis=2)
        mismatch = 1 - np.sqrt(np.minimum.outer(area, area) / np.maximum.outer(area, area))
        in_range = distance < np.minimum(3 * prior.sigma, 2 * np.maximum.outer(side, side))
        inconsistency += in_range * mismatch * np.exp(-distance / prior.sigma)
    return np.triu(np.where(inconsistency > prior.max_overlap, np.inf, prior.overlap_cost * inconsistency), 1)


def as_candidates(frame):
    left, top, right, bottom = frame[CORNERS].to_numpy(float).T
    halves = {"major": (right - left) / 2, "minor": (bottom - top) / 2}
    return new_candidates(len(frame), x=(left + right) / 2, y=(top + bottom) / 2, **halves)


@pytest.mark.parametrize(
    "prior", [BoxPrior(0.5), BoxPrior(0.3, 1), BoxPrior(0.5, 0.3, 8), BoxPrior(0.5, 1, 200)]
)
def test_pairs_match_the_equations(prior):
    frame = random_boxes(0, 400, 200, spread=0.9)
    first, second, cost = prior.pairs(as_candidates(frame), 0)
    costs = np.zeros((400, 400))
    np.add.at(costs, (first, second), cost)
    np.testing.assert_allclose(costs, slow_costs(frame, prior), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_is_the_best_of_all_subsets(seed):
    frame = random_boxes(seed, 10, 12)
    costs = slow_costs(frame, BoxPrior(0.5, 0.5, 30))

    def gain(rows):
        return (frame["score"].to_numpy()[rows] - 0.2).sum() - costs[np.ix_(rows, rows)].sum()

    best = max(gain(np.flatnonzero(mask)) for mask in itertools.product([0, 1], repeat=10))
    chosen = geoppd.select(frame, overlap_cost=0.5, scale_range="30px", min_score=0.2)
    assert gain(chosen.index.to_numpy()) == pytest.approx(best)


@pytest.mark.parametrize("scale_range", [None, "50px"])
def test_cells_keep_the_limit_and_nearly_the_score_of_one_whole_problem(scale_range, monkeypatch):
    frame = random_boxes(1, 3000, 300, spread=0.15)
    frame.loc[0] = -900, -900, 900, 900, 1.0
    frame.loc[1] = 2000, 2000, 2500, 2500, 0.2
    whole = geoppd.select(frame, scale_range=scale_range)
    monkeypatch.setattr(choice, "WHOLE_BOXES", 0)
    monkeypatch.setattr(choice, "_BATCH", 500)
    in_cells = geoppd.select(frame, scale_range=scale_range)
    assert not slow_costs(in_cells, BoxPrior(0.5, 0, 50 if scale_range else 0)).any()
    assert in_cells["score"].sum() == pytest.approx(whole["score"].sum(), rel=0.005)
    assert in_cells.index[0] == 1


@pytest.mark.parametrize("count", [50, 2500])
def test_images_and_separated_classes_never_interact(count):
    frame = random_boxes(2, count, 12 * count**0.5)
    frame.loc[0] = -5000, -5000, 5000, 5000, 0.5
    alone = geoppd.select(frame)
    both = pd.concat([frame.assign(image_path="a.tif"), frame.assign(image_path=None)])
    assert geoppd.select(both).index.tolist() == 2 * alone.index.tolist()
    classes = both.rename(columns={"image_path": "label"})
    assert len(geoppd.select(classes, separate="Label")) == 2 * len(alone) == 2 * len(geoppd.select(classes))


def test_the_scale_term_removes_a_box_of_the_wrong_size():
    frame = pd.DataFrame([(x, 0, x + 20, 20, 0.8) for x in (0, 40, 80)], columns=[*CORNERS, "score"])
    frame.loc[3] = 28, 8, 32, 12, 0.9
    assert len(geoppd.select(frame)) == 4
    assert geoppd.select(frame, scale_range="200px").index.tolist() == [0, 1, 2]


def test_a_deep_pile_gives_its_best_box_without_comparing_all_of_it(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_PAIRS", 1_000_000)
    frame = random_boxes(3, 50_000, 0.5, spread=0.02)
    assert geoppd.select(frame).index.tolist() == [frame["score"].idxmax()]


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_PAIRS", 100)
    with pytest.raises(geoppd.InputError, match=r"too crowded.*--min-score"):
        geoppd.select(random_boxes(4, 100, 5))


def test_an_overlap_of_exactly_the_limit_is_allowed():
    frame = pd.DataFrame([(3, 7, 13, 17, 0.9), (8, 7, 18, 17, 0.8)], columns=[*CORNERS, "score"])
    assert len(geoppd.select(frame)) == 2
    assert len(geoppd.select(frame, max_overlap=0.49)) == 1
