"""The kernels behind the networks of format 1. Whole models are tested in tests/released."""

import numpy as np
from scipy import ndimage

from geoppd.energy.graphs.density import input_channels
from geoppd.energy.graphs.normalisation import normalise
from geoppd.energy.mass import take_units


def reference_channels(plane):
    valid, plane = np.isfinite(plane), np.nan_to_num(plane.astype(float))

    def cells(values):
        return (values * valid).reshape(len(plane) // 4, 4, -1, 4).sum(axis=(1, 3))

    def average(values, taps):
        values, weights = (
            ndimage.convolve(v, np.outer(taps, taps), mode="constant") for v in (values, cells(1.0))
        )
        return values / (weights + 1e-9)

    def pixels(values):
        return ndimage.zoom(values, 4, order=1, mode="nearest", grid_mode=True)

    near, wide = [1, 3, 4, 3, 1], 11 - np.abs(np.arange(-10, 11))
    near_mean, wide_mean = average(cells(plane), near), average(cells(plane), wide)
    deviation = cells(np.abs(plane - pixels(near_mean)))
    squares = (deviation**2 + (cells(plane) - cells(1.0) * wide_mean) ** 2) / np.maximum(cells(1.0), 1)
    wide_spread = np.sqrt(average(squares, wide)) + 2e-5 * np.abs(wide_mean)
    near_spread = average(deviation, near) + 0.02 * wide_spread
    scores = (plane - np.stack([pixels(near_mean), pixels(wide_mean)])) * valid
    scores *= np.stack([pixels(0.7 / near_spread), pixels(1 / wide_spread)])
    return scores / (1 + np.abs(scores) / 4)


def test_normalisation_agrees_with_a_plain_reference():
    planes = np.random.default_rng(0).gamma(2, 20, (2, 72, 120)).astype(np.float32)
    planes[:, 10:37, 50:81] = np.nan
    expected = np.concatenate([reference_channels(plane) for plane in planes])
    np.testing.assert_allclose(normalise(planes), expected, atol=1e-3)


def density_of(*points):
    y, x = np.mgrid[:30, :40] + 0.5
    bells = [mass * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 2) / (2 * np.pi) for u, v, mass in points]
    return np.sum(bells, axis=0, dtype=np.float32)


def test_each_unit_of_mass_is_one_candidate():
    # The first two make a single peak.
    points = [(10, 10, 1), (11.5, 10, 1), (30.3, 20.8, 0.6)]
    units = take_units(density_of(*points), 4.0, 1.2, 0.005).T
    np.testing.assert_allclose(units[units[:, 2] > 0.1][:, 2], [1, 1, 0.6], atol=0.06)
    np.testing.assert_allclose(units[units[:, 0] > 20][0, :2], points[2][:2], atol=0.05)
    assert take_units(np.zeros((8, 8), np.float32), 4.0, 1.2, 0.005).shape == (3, 0)


def test_the_channels_do_not_depend_on_gain():
    planes = np.random.default_rng(0).uniform(50, 200, (4, 32, 32)).astype(np.float32)
    planes[:, :5] = np.nan
    channels = input_channels(planes)
    np.testing.assert_allclose(input_channels(planes * 256), channels, atol=1e-4)
    assert not channels[:, :5].any()
