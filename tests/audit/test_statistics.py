import runpy
from pathlib import Path

import numpy as np
import pytest
import shapely

from geoppd.audit.design import Design, doubts
from geoppd.audit.frame import Sizes, build_frame
from geoppd.audit.interval import estimate_total, more_quadrats
from geoppd.audit.layer import count_within

simulated = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/audit.py"))["simulated"]


def all_shapes(frame):
    return frame.shapes(np.arange(len(frame.area)))


@pytest.mark.parametrize("seed", range(3))
def test_the_frame_tiles_ragged_regions_exactly(seed):
    random = np.random.default_rng(seed)
    blobs = shapely.buffer(shapely.points(random.uniform(0, 300, (12, 2))), random.uniform(10, 70, 12))
    ground = shapely.difference(shapely.union_all(blobs[:9]), shapely.union_all(blobs[9:]))
    regions = shapely.intersection(ground, shapely.box([-99, 140], -99, [140, 399], 399))
    xy = random.normal(150, 50, (900, 2))
    frame = build_frame(regions, xy, np.zeros(len(xy)), Sizes(9, 80, 4))
    shapes = all_shapes(frame)
    assert len(set(frame.side)) > 2
    assert frame.area == pytest.approx(shapely.area(shapes))
    assert frame.area.sum() == pytest.approx(ground.area, rel=1e-5)
    assert shapely.union_all(shapes).symmetric_difference(ground).area < 1e-5 * ground.area
    assert frame.detected.tolist() == [shapely.contains_xy(shape, xy).sum() for shape in shapes]


def test_neighbours_in_the_frame_touch():
    square = np.array([shapely.box(0, 0, 16, 16)])
    frame = build_frame(square, np.zeros((0, 2)), np.zeros(0), Sizes(1, 1, 0))
    assert np.abs(np.diff(frame.corner, axis=0)).sum(axis=1).tolist() == [1] * 255


def test_a_vast_footprint_has_a_small_frame():
    ground, xy = shapely.box(0, 0, 1e5, 1e5), np.random.default_rng(0).normal(5e4, 300, (5000, 2))
    frame = build_frame(np.array([ground]), xy, np.zeros(len(xy)), Sizes.choose(xy, ground.area, 16))
    assert len(frame.area) < 12_000
    assert (frame.area.sum(), frame.detected.sum()) == (pytest.approx(1e10), 5000)


def test_each_quadrat_is_drawn_as_often_as_its_weight_says():
    design = Design(simulated("", 300, 0.3, 0).tiled[0], 40)
    random, times = np.random.default_rng(0), np.zeros(len(design.chance))
    for _ in range(4000):
        cells, records = design.draw(random, 0)
        assert len(set(cells)) == 40
        times[cells] += records["weight"]
    assert 0 < design.chance.min() < design.chance.max() == 1
    assert (np.abs(times / 4000 - 1) <= 4.5 * np.sqrt((1 / design.chance - 1) / 4000)).all()


@pytest.mark.parametrize(
    "faults",
    [{"missed": 0.4, "false": 0.15}, {"lost": 0.1, "false": 0.15}, {"strays": 0.05}, {"noise": 0.005}],
)
def test_the_interval_covers_and_the_total_is_unbiased(faults):
    found = simulated("", 2000, 0.3, 7, **faults).audit(30, 1000)
    assert found["coverage"] >= 0.93
    assert abs(found["bias"]) < 0.01
    assert found["half_width"] < 0.25


def test_stopping_early_and_taking_a_zone_stay_honest():
    case = simulated("", 2000, 0.3, 3, missed=0.4, false=0.15)
    frame, counts = case.tiled
    west = frame.corner[:, 0] < np.median(case.truth[:, 0])
    design, random, early, zone = Design(frame, 40), np.random.default_rng(0), [], []
    for _ in range(600):
        cells, records = design.draw(random, len(case.found))
        early.append(estimate_total(records[:20], counts[cells[:20]]))
        zone.append(estimate_total(records, counts[cells], (west[cells], frame.detected[west].sum())))
    for estimates, truth in ((early, counts.sum()), (zone, counts[west].sum())):
        low, high = np.array([estimate.interval() for estimate in estimates]).T
        assert np.mean((low <= truth) & (truth <= high)) >= 0.93
        assert np.mean([estimate.total for estimate in estimates]) == pytest.approx(truth, rel=0.01)


def test_the_advised_second_round_reaches_five_percent():
    case = simulated("", 2000, 0.3, 4, missed=0.4, false=0.15)
    frame, counts = case.tiled
    design, random, rows = Design(frame, 30), np.random.default_rng(0), []
    for _ in range(60):
        cells, first = design.draw(random, len(case.found))
        more = more_quadrats(estimate_total(first, counts[cells]), first)
        rest = build_frame(
            np.array([case.ground]), case.found, doubts(case.scores), case.sizes, frame.shapes(cells)
        )
        assert len(rest.area) == len(frame.area) - 30
        others, second = Design(rest, more).draw(random, len(case.found), 31)
        both = np.append(counts[cells], count_within(rest.shapes(others), case.truth))
        estimate = estimate_total(np.append(first, second), both)
        rows.append((estimate.total, *estimate.interval()))
    total, low, high = np.array(rows).T / len(case.truth)
    assert 0.03 < np.mean(high - low) / 2 < 0.055
    assert np.mean((low <= 1) & (high >= 1)) >= 0.9
    assert total.mean() == pytest.approx(1, abs=0.01)


def test_a_perfect_sample_has_width_until_it_is_a_full_count():
    frame, _ = simulated("", 2000, 0.9, 0).tiled
    detected, widths = frame.detected.sum(), []
    for size in (30, 100, len(frame.area)):
        _, records = Design(frame, size).draw(np.random.default_rng(0), detected)
        estimate = estimate_total(records, records["detected"].astype(float), scanned=True)
        assert estimate.total == detected
        widths.append(np.abs(np.array(estimate.interval()) / detected - 1))
    assert (widths[0] > 0.03).all() and (widths[1] < widths[0] / 2).all() and (widths[2] < 1e-9).all()
