import numpy as np
import pytest
import shapely

from geoppd.zones.membership import pairs_within

RING = shapely.Point(50, 50).buffer(45).difference(shapely.Point(50, 50).buffer(10))
SHAPES = np.array([RING, shapely.box(0, 0, 50, 100), shapely.Polygon(), shapely.box(20, 20, 20.1, 80), RING])


@pytest.mark.parametrize("spread", [(100, 100), (100, 0), (0, 0), (1e6, 30)])
def test_the_grid_gives_what_testing_each_point_does(spread):
    xy = (30 + np.random.default_rng(0).uniform(-0.4, 0.8, (8000, 2)) * spread).round(1)
    expected = np.argwhere(shapely.intersects_xy(SHAPES[:, None], *xy.T))
    assert sorted(np.column_stack(pairs_within(SHAPES, xy)).tolist()) == expected.tolist()
