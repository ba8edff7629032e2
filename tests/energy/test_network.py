import io
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from geoppd.energy.network import BUNDLED_THRESHOLD, bundled_network
from geoppd.energy.normalisation import normalise
from geoppd.models.model import step_for
from geoppd.simulation.scene import Scene

NETWORK = bundled_network()
GAINS_AND_OFFSETS = [(1e-4, 0), (257, 0), (1, -255), (3, 29_000), (1e8, 0)]


@cache
def unrounded_network():
    from geoppd.fitting.convnet import export, pretrained

    return replace(NETWORK, onnx=export([pretrained(2)]))


def heat_of(plane, network=NETWORK):
    return network.heat(np.pad(plane.astype(np.float32), NETWORK.margin, constant_values=np.nan)[None])


def objects_in(plane):
    heat = heat_of(plane)
    return np.argwhere((heat > BUNDLED_THRESHOLD) & (heat == ndimage.maximum_filter(heat, 5)))[:, ::-1] + 0.5


def colony(count=500, **options):
    image, birds = Scene(width=256, height=256, count=count, **options).arrays()
    return image[:3].mean(axis=0), birds[:, :2]


def assert_found(found, truth, share=0.99):
    assert (KDTree(found).query(truth)[0] < 2).mean() >= share
    assert len(found) == pytest.approx(len(truth), rel=1 - share)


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


@pytest.mark.parametrize("count", [12, 500, 1100])
def test_finds_scattered_and_touching_birds(count):
    plane, birds = colony(count)
    assert_found(objects_in(plane), birds)


def test_finds_dark_birds_with_shadows_among_clutter():
    plane, birds = colony(polarity="dark", shadows=True, clutter=True)
    assert_found(objects_in(-plane), birds, 0.98)


def test_finds_a_noise_free_drawing_of_discs():
    centres = np.array([(20.5, 30.5), (64, 64), (100.2, 21.7), (70, 64), (2.5, 100.5)])
    ys, xs = np.mgrid[:128, :128] + 0.5
    assert_found(objects_in(KDTree(centres).query(np.dstack([xs, ys]))[0] < 2.7), centres, 1)


@pytest.mark.parametrize(("gain", "offset"), GAINS_AND_OFFSETS)
@pytest.mark.needs("torch")
def test_gain_and_offset_leave_the_unrounded_heat_alone(gain, offset):
    (plane, _), network = colony(), unrounded_network()
    np.testing.assert_allclose(heat_of(plane * gain + offset, network), heat_of(plane, network), atol=0.02)


@pytest.mark.parametrize(("gain", "offset"), GAINS_AND_OFFSETS)
def test_gain_and_offset_do_not_matter(gain, offset):
    plane, birds = colony()
    changed = plane * gain + offset
    # The heat itself moves in steps, as the network computes in bytes.
    np.testing.assert_allclose(normalise(changed[None]), normalise(plane[None]), atol=0.02)
    assert_found(objects_in(changed), birds, 0.99)


def as_jpeg(plane):
    stored = io.BytesIO()
    Image.fromarray(plane.round().astype(np.uint8)).save(stored, "JPEG", quality=75)
    return np.asarray(Image.open(stored))


def empty_grounds():
    noise = np.random.default_rng(1).normal(size=(256, 256))
    swell = ndimage.gaussian_filter(noise, 25)
    swell = 120 + 3 * swell / swell.std()
    return {
        "zero": np.zeros((256, 256)),
        "flat": np.full((256, 256), 1234.567),
        "noise": noise,
        "coarse noise": ndimage.gaussian_filter(noise, 1),
        "grey levels": swell.round(),
        "jpeg": as_jpeg(swell + noise),
        "mottled": colony(0, clutter=True)[0],
    }


@pytest.mark.parametrize("name", empty_grounds())
@pytest.mark.parametrize("sign", [1, -1])
def test_empty_ground_holds_next_to_nothing_even_along_a_mask(name, sign):
    plane = sign * empty_grounds()[name].astype(np.float32)
    # With no scale to go by, an islet of one grey level can be a perfect drawing of a disc.
    allowed = 1 if name in ("grey levels", "jpeg") else 0
    assert len(objects_in(plane)) <= allowed
    ys, xs = np.mgrid[:256, :256]
    plane[(xs + 0.6 * ys < 90) | (np.hypot(xs - 150, ys - 140) < 30) | ((xs % 50 < 4) & (ys % 50 < 4))] = (
        np.nan
    )
    assert len(objects_in(plane)) <= allowed


def test_masked_pixels_have_no_heat_and_the_rest_keep_their_birds():
    plane, birds = colony()
    plane[:, :101] = np.nan
    assert not heat_of(plane)[:, :101].any()
    found = objects_in(plane)
    assert_found(found[found[:, 0] > 104], birds[birds[:, 0] > 104], 0.98)
    assert not heat_of(np.full((32, 48), np.nan)).any()


def test_extreme_values_spoil_only_their_own_pixels():
    plane, birds = colony()
    plane[0, :3] = np.inf, -np.inf, np.finfo(np.float32).min
    assert np.isfinite(heat_of(plane)).all()
    assert_found(objects_in(plane), birds)


@pytest.mark.needs("torch")
def test_the_bundled_network_is_the_pretrained_one_in_bytes():
    planes = colony()[0][None]
    exact = unrounded_network().run(planes)
    assert np.abs(NETWORK.run(planes) - exact)[exact > 0.3].mean() < 0.03


def test_a_pickled_network_gives_the_same_heat():
    planes = colony()[0][None, :96, :128].astype(np.float32)
    heat = NETWORK.heat(planes)
    assert heat.shape == (96 - 2 * NETWORK.margin, 128 - 2 * NETWORK.margin)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(NETWORK)).heat(planes), heat)


@pytest.mark.parametrize(
    ("size", "step"), [((4, 7), 1), ((8, 14), 2), ((39, 39), 7.5), ((1, 2), 0.5), ((3, 24), 1.15)]
)
def test_step_brings_objects_to_the_size_that_the_network_knows(size, step):
    assert step_for(*size, NETWORK.object_px) == pytest.approx(step, rel=0.07)
