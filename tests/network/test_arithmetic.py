"""The network's input and its three arithmetics, against plain references and each other."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from geoppd.network import outputs
from geoppd.network.channels import STEPS, VALID, ZERO, Hints, channels
from geoppd.network.colours import plane_weights
from geoppd.network.gradients import Pass, _Map
from geoppd.network.layers import CEILING, LAYERS
from geoppd.network.runtime import Network, bundled_network
from geoppd.simulation import Scene

NETWORK = bundled_network()
PLANES = np.einsum(
    "pb,byx->pyx",
    plane_weights(["red", "green", "blue"]),
    Scene(width=96, height=64, count=20, size=(6, 11)).arrays()[0][:3],
)
CHANNELS = channels(PLANES, Hints(is_light=True))


def plain_score(plane, taps, floor=0.0):
    """Each pixel against the mean and the variance of the squares around it."""
    valid, plane = np.isfinite(plane), np.nan_to_num(plane.astype(float))

    def squares(values):
        return (values * valid).reshape(len(plane) // 8, 8, -1, 8).sum(axis=(1, 3))

    def average(sums):
        total, count = (
            ndimage.convolve(each, np.outer(taps, taps), mode="constant") for each in (sums, squares(1.0))
        )
        return total / (count + 1e-9)

    def pixels(values):
        return np.kron(ndimage.zoom(values, 4, order=1, mode="nearest", grid_mode=True), np.ones((2, 2)))

    mean = average(squares(plane))
    variance = average(squares((plane - np.kron(mean, np.ones((8, 8)))) ** 2))
    score = (plane - pixels(mean)) * pixels((variance + floor + 1e-9) ** -0.5) * valid
    return score / (1 + np.abs(score) / 4), variance


def test_channels_agree_with_a_plain_reference():
    plane = np.random.default_rng(0).gamma(2, 20, (72, 120)).astype(np.float32)
    plane[10:38, 50:82] = np.nan
    got = (channels(plane[None], Hints()).astype(float) - ZERO) / STEPS
    wide, variance = plain_score(plane, 6 - np.abs(np.arange(-5, 6)))
    near, _ = plain_score(plane, [1, 2, 1], 0.002 * variance)
    for cell, (row, column) in enumerate(np.ndindex(2, 2)):
        np.testing.assert_allclose(got[cell], near[row::2, column::2], atol=0.6 / STEPS)
        np.testing.assert_allclose(got[4 + cell], wide[row::2, column::2], atol=0.6 / STEPS)
    np.testing.assert_array_equal(got[VALID], np.isfinite(plane[::2, ::2]))


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (257, 0), (1, -255), (3, 29_000), (1e8, 0)])
def test_gain_and_offset_drop_out_of_a_grey_image_and_gain_out_of_a_colour_one(gain, offset):
    for changed, same in (
        (channels(PLANES[:1] * gain + offset, Hints()), channels(PLANES[:1], Hints())),
        (channels(PLANES * gain, Hints(is_light=True)), CHANNELS),
    ):
        assert np.abs(changed.astype(int) - same).max() <= 1


@pytest.mark.parametrize("name", ["half", "to_quarter", "features"])
def test_a_convolution_agrees_with_scipy(name):
    layer, matrix = LAYERS[name], NETWORK.weights[name]
    source = np.random.default_rng(0).random((1, 6, 8, layer.inputs), np.float32)
    taps = matrix[:-1].reshape(layer.size, layer.size, layer.inputs, -1)
    expected = [
        sum(
            ndimage.correlate(source[0, ..., band], taps[..., band, output], mode="constant")
            for band in range(layer.inputs)
        )
        for output in range(layer.outputs)
    ]
    expected = (np.dstack(expected) + matrix[-1]).clip(0, CEILING)[:: layer.stride, :: layer.stride]
    got = Pass(NETWORK.weights, CHANNELS[None]).convolve(name, _Map(source, np.empty(0))).values[0]
    np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize("name", [*LAYERS, "head"])
def test_a_gradient_foretells_the_change_in_the_loss(name):
    forward = Pass(NETWORK.weights, CHANNELS[None])
    of_said = np.random.default_rng(0).normal(size=forward.said.shape).astype(np.float32)
    gradient = forward.gradients(of_said)[name]
    step = 3e-4 * gradient / np.linalg.norm(gradient)
    up, down = (
        (
            Pass(NETWORK.weights | {name: NETWORK.weights[name] + sign * step}, CHANNELS[None]).said * of_said
        ).sum(dtype=float)
        for sign in (1, -1)
    )
    assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=0.03)


def test_the_network_in_bytes_is_the_network_in_floats():
    exact, sight = Pass(NETWORK.weights, CHANNELS[None]).said[0], NETWORK.look(CHANNELS)
    heat = 1 / (1 + np.exp(-exact[..., outputs.HEAT]))
    cells = np.nonzero(heat > 0.3)
    assert len(cells[0]) > 30
    assert np.abs(sight.heat - heat)[cells].mean() < 0.03
    assert np.abs(sight.outputs_at(*cells) - exact[cells])[:, outputs.SHIFT_X : outputs.PALE].mean() < 0.04


@pytest.mark.needs("torch")
def test_pytorch_trains_the_network_that_geoppd_runs():
    import torch

    from training.model import Model

    model = Model()
    said = model((torch.from_numpy(CHANNELS[None]).float() - ZERO) / STEPS).detach().numpy()
    np.testing.assert_allclose(Pass(model.arrays(), CHANNELS[None]).said, said, atol=1e-4)


@pytest.mark.needs("torch")
def test_every_kind_of_scene_makes_an_example():
    from training import examples, scenes

    drawn = [scenes.scene(seed) for seed in range(120)]
    assert {kind for *_, kind in drawn} == set(scenes.KINDS)
    for scene in drawn:
        example = examples.simulated(np.random.default_rng(0), *scene)
        assert np.isfinite(example.wanted).all()
        assert len(scene[1]) or not example.wanted[..., outputs.HEAT].any()


def test_weights_come_back_from_bytes_and_pickles():
    assert Network.of(NETWORK.weights) == NETWORK == pickle.loads(pickle.dumps(NETWORK))
    for damaged in (NETWORK.data[:-2], b"", NETWORK.data[:-2] + np.float16("nan").tobytes()):
        with pytest.raises(ValueError, match="do not fit"):
            _ = Network(damaged).weights


def test_the_wanted_outputs_lead_back_to_the_object():
    wanted, owner = outputs.wanted(np.array([[13.3, 8.4, 16.0, 4.0, 0.5]]), 10, 12)
    row, column = np.unravel_index(wanted[..., outputs.HEAT].argmax(), owner.shape)
    cell = wanted[row, column]
    assert (owner[row, column], owner[0, 0]) == (0, -1)
    assert 2 * (np.array([column, row]) + 0.5 + cell[outputs.SHIFT_X : outputs.SIZE]) == pytest.approx(
        [13.3, 8.4]
    )
    assert cell[outputs.SIZE :][:3] == pytest.approx(
        [0, np.log(4) * np.cos(1), np.log(4) * np.sin(1)], abs=1e-5
    )


@pytest.mark.parametrize(
    "names", [["red", "green", "blue", "nir", "rededge", "thermal"], [f"band {n}" for n in range(10)]]
)
def test_teaching_can_see_every_band(names):
    weights = plane_weights(names, every_band=True)
    assert weights.any(axis=0).all()
    assert len(weights) == 6
    assert np.linalg.matrix_rank(weights) >= 5
