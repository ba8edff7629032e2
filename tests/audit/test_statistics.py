import numpy as np
import pytest
import shapely
from audit_cases import simulated

from geoppd.audit.design import Design
from geoppd.audit.frame import Sheet, build_frame
from geoppd.audit.interval import MOST_TRACELESS, Part, estimate_total, more_quadrats
from geoppd.audit.marks import DETECTED, Marks


def frame_of(regions, xy, length, side=None, classes=None):
    marks = Marks.of(xy, np.zeros(len(xy)), classes)
    return build_frame([Sheet(np.array(regions), np.arange(len(regions)), marks, length, side)])


def all_shapes(frame):
    return frame.shapes(np.arange(len(frame.area)))


def covers(estimate, truth):
    low, high = estimate.interval(MOST_TRACELESS * estimate.total)
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("seed", range(3))
def test_the_frame_tiles_ragged_regions_exactly(seed):
    random = np.random.default_rng(seed)
    blobs = shapely.buffer(shapely.points(random.uniform(0, 300, (12, 2))), random.uniform(10, 70, 12))
    ground = shapely.difference(shapely.union_all(blobs[:9]), shapely.union_all(blobs[9:]))
    regions = shapely.intersection(ground, shapely.box([-99, 140], -99, [140, 399], 399))
    xy = random.normal(150, 50, (900, 2))
    frame = frame_of(regions, xy, 2)
    shapes = all_shapes(frame)
    assert frame.is_crowded.any() and (frame.whole > 4 * frame.whole.min()).any()
    assert 4 * frame.area == pytest.approx(shapely.area(shapes))
    assert shapely.area(shapes).sum() == pytest.approx(ground.area, rel=1e-5)
    assert shapely.union_all(shapes).symmetric_difference(ground).area < 1e-5 * ground.area
    assert shapely.covers(shapely.buffer(regions, 1e-6)[frame.stratum], shapes).all()
    assert frame.tallies[:, 2].tolist() == [shapely.contains_xy(shape, xy).sum() for shape in shapes]


def test_neighbours_in_the_frame_touch():
    corners = shapely.bounds(all_shapes(frame_of([shapely.box(0, 0, 16, 16)], np.zeros((0, 2)), 1, side=1)))
    assert np.abs(np.diff(corners[:, :2], axis=0)).sum(axis=1).tolist() == [1] * 255


def test_a_block_is_in_one_piece_and_quick_to_search():
    frame = simulated("", 5000, 0.03, 0, false=0.15).tiled[0]
    assert (shapely.get_num_geometries(all_shapes(frame)) == 1).all()
    assert frame.area.max() <= 256**2 and 5 < (~frame.is_crowded).sum() < 30


def test_a_vast_footprint_has_a_small_frame():
    xy = np.random.default_rng(0).normal(5e4, 300, (5000, 2))
    frame = frame_of([shapely.box(0, 0, 1e5, 1e5)], xy, 16)
    assert len(frame.area) < 3000
    assert (256 * frame.area.sum(), frame.tallies[:, 2].sum()) == (pytest.approx(1e10), 5000)


def test_each_quadrat_is_drawn_as_often_as_its_chance_says():
    design = Design(simulated("", 300, 0.3, 0).tiled[0], 40)
    cells, _ = design.draw(np.random.default_rng(0), repeats=4000)
    assert (np.diff(np.sort(cells)) > 0).all() and cells.shape[1] == 40
    assert 0 < design.chance.min() < design.chance.max() == 1
    times = np.bincount(cells.ravel(), minlength=len(design.chance)) / 4000
    assert (np.abs(times - design.chance) <= 4.5 * np.sqrt(design.chance * (1 - design.chance) / 4000)).all()


@pytest.mark.parametrize(
    "faults",
    [{"missed": 0.4, "false": 0.15}, {"lost": 0.1, "false": 0.15}, {"strays": 0.05}, {"noise": 0.005}],
)
def test_the_interval_covers_and_the_total_is_unbiased(faults):
    case = simulated("", 2000, 0.3, 7, **faults)
    for found in case.audit(30, 1000), case.without_image().audit(30, 1000):
        assert found["coverage"] >= 0.93
        assert abs(found["bias"]) < 0.01
        assert found["half_width"] < 0.12


@pytest.mark.parametrize("cover", [0.3, 0.03, 0.01])
@pytest.mark.parametrize("seed", range(2))
def test_a_sub_colony_that_left_no_trace_is_covered(cover, seed):
    assert simulated("", 3000, cover, seed, lost=0.15, false=0.15).audit(30, 1000)["coverage"] >= 0.93


def test_weak_candidates_narrow_the_interval():
    case = simulated("", 5000, 0.5, 1, missed=0.8, false=0.15)
    assert case.audit(30, 300)["half_width"] < 0.9 * case.without_image().audit(30, 300)["half_width"]


def test_many_repeats_at_once_give_what_each_does_alone():
    frame, counts = simulated("", 1000, 0.3, 0, missed=0.4).tiled
    cells, records = Design(frame, 30).draw(np.random.default_rng(0), repeats=3)
    alone = [estimate_total(each, counts[drawn]) for each, drawn in zip(records, cells, strict=True)]
    assert pytest.approx(np.array(alone)) == np.array(estimate_total(records, counts[cells])).T


def test_stopping_early_and_taking_a_zone_stay_honest():
    case = simulated("", 2000, 0.3, 3, missed=0.4, false=0.15)
    frame, counts = case.tiled
    is_west = shapely.bounds(all_shapes(frame))[:, 0] < np.median(case.truth[:, 0])
    cells, records = Design(frame._replace(stratum=1 * is_west), 40).draw(
        np.random.default_rng(0), repeats=1000
    )
    west = np.broadcast_to(records["stratum"][is_west[cells]][0], cells.shape)
    early = estimate_total(records[:, :20], counts[cells[:, :20]])
    zone = estimate_total(records, counts[cells], part=Part(is_west[cells], west))
    for estimate, truth in ((early, counts.sum()), (zone, counts[is_west].sum())):
        assert covers(estimate, truth) >= 0.93
        assert estimate.total.mean() == pytest.approx(truth, rel=0.01)


def test_a_rare_class_gets_more_quadrats_and_an_honest_interval():
    case, random = simulated("", 4000, 0.3, 5), np.random.default_rng(0)
    is_rare = random.random(len(case.truth)) < 0.01
    is_called_rare = np.where(is_rare, random.random(len(is_rare)) < 0.7, random.random(len(is_rare)) < 0.002)
    frame = frame_of(
        [case.ground], case.truth, 16, classes=np.column_stack([~is_called_rare, is_called_rare])
    )
    plain = frame_of([case.ground], case.truth, 16)
    design = Design(frame, 40)
    assert design.chance @ frame.tallies[:, 3] > 1.5 * Design(plain, 40).chance @ frame.tallies[:, 3]
    counts = np.array([shapely.contains_xy(shape, case.truth[is_rare]).sum() for shape in all_shapes(frame)])
    cells, records = design.draw(random, repeats=1000)
    estimate = estimate_total(records, counts[cells], [1])
    assert covers(estimate, is_rare.sum()) >= 0.93
    assert estimate.total.mean() == pytest.approx(is_rare.sum(), rel=0.05)


def test_the_advised_second_round_reaches_five_percent():
    frame, counts = simulated("", 2000, 0.3, 4, missed=0.4, false=0.15).tiled
    random, rows = np.random.default_rng(0), []
    for cells, first in zip(*Design(frame, 30).draw(random, repeats=150), strict=True):
        estimate = estimate_total(first, counts[cells])
        more = max(more_quadrats(estimate, first, MOST_TRACELESS * estimate.total), 1)
        (others,), (second,) = Design(frame, more, first["position"]).draw(random, 31)
        assert not set(others) & set(cells)
        second["series"] = 1
        estimate = estimate_total(np.append(first, second), counts[np.append(cells, others)])
        rows.append((estimate.total, *estimate.interval(MOST_TRACELESS * estimate.total)))
    total, low, high = np.array(rows).T / counts.sum()
    assert 0.03 < np.mean(high - low) / 2 < 0.055
    assert np.mean((low <= 1) & (high >= 1)) >= 0.92
    assert total.mean() == pytest.approx(1, abs=0.01)


def test_a_perfect_sample_has_width_until_it_is_a_full_count():
    frame, _ = simulated("", 2000, 0.9, 0).tiled
    detected, widths = frame.tallies[:, DETECTED].sum(axis=1), []
    for size in (30, 100, len(frame.area)):
        (cells,), (records,) = Design(frame, size).draw(np.random.default_rng(0))
        estimate = estimate_total(records, detected[cells])
        assert estimate.total == detected.sum()
        widths.append(np.abs(np.array(estimate.interval()) / detected.sum() - 1))
    assert (widths[0] > 0.03).all() and (widths[1] < widths[0] / 2).all() and (widths[2] < 1e-9).all()
