from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from geoppd.base.memo import Memo
from geoppd.base.window import Window
from geoppd.raster import open_raster
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.sample import spread_windows

WEIGHTS = np.array([[0.5, -1, 0], [0, 0.25, 2]])


def image(height, width):
    return np.random.default_rng(0).integers(1, 255, (3, height, width), np.uint8)


def test_whole_steps_average_bins_of_the_mixed_bands():
    pixels = image(48, 64)
    grid = WorkingGrid(open_raster(pixels), WEIGHTS, (4, 2))
    expected = np.tensordot(WEIGHTS, pixels, 1).reshape(2, 24, 2, 16, 4).mean(axis=(2, 4))
    np.testing.assert_allclose(grid.read(grid.window), expected, atol=1e-4)


def test_other_steps_average_the_area_under_each_pixel():
    pixels = image(30, 42)
    grid = WorkingGrid(open_raster(pixels), WEIGHTS, (1.75, 1.25))
    fine = np.tensordot(WEIGHTS, pixels, 1).repeat(4, axis=1).repeat(4, axis=2)
    np.testing.assert_allclose(
        grid.read(grid.window), fine.reshape(2, 24, 5, 24, 7).mean(axis=(2, 4)), atol=1e-3
    )


@pytest.mark.parametrize("step", [(1, 1), (2, 2), (0.7, 0.7), (2.6, 1.3), (5.5, 9)])
def test_a_pixel_does_not_depend_on_the_window_and_stays_in_its_place(step):
    y, x = np.mgrid[:701, :1503] + 0.5
    pixels = np.stack([x, y, np.random.default_rng(0).random(x.shape)]).astype(np.float32)
    pixels[:, 300:310, 500:520] = np.nan
    grid = WorkingGrid(open_raster(pixels), np.eye(3), step)
    padded = grid.window.padded(40)
    whole = grid.read(padded)

    for window in grid.window.padded(3).cells(37, 211):
        window = window.intersection(padded)
        np.testing.assert_array_equal(grid.read(window), whole[:, *window.slices_in(padded)])
    inside = whole[:, 42:-42, 42:-42]
    rows, columns = np.indices(inside.shape[1:]) + 2.5
    # Beside the hole a pixel is the mean of its valid part.
    slack = np.where(ndimage.binary_dilation(np.isnan(inside[0]), np.ones((5, 5))), 0.5, 0.1)
    assert not (np.abs(inside[0] / step[0] - columns) > slack).any()
    assert not (np.abs(inside[1] / step[1] - rows) > slack).any()
    assert np.isnan(whole[0, 40 + int(305 / step[1]), 40 + int(510 / step[0])])
    assert np.isnan(inside[0]).mean() < 0.002
    assert np.isnan(whole[:, :40]).all()


def test_the_sample_covers_the_image_once_and_starts_well_spread():
    area = Window(0, 0, 5000, 9001)
    windows = list(spread_windows(area))
    assert sorted(windows) == [cell.intersection(area) for cell in area.cells(256, 256)]
    assert {(w.top * 3 // 5000, w.left * 3 // 9001) for w in windows[:9]} == set(np.ndindex(3, 3))


def test_threads_compute_each_remembered_value_once():
    memo, calls = Memo(100), []

    def square(key):
        calls.append(key)
        return np.square(np.full(100_000, key))[0]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: memo.values(range(50), square), range(8)))
    assert results == [[key**2 for key in range(50)]] * 8
    assert sorted(calls) == list(range(50))
