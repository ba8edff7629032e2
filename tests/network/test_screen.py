"""The screen saves the network's work on plain ground, and changes nothing that is found there."""

from dataclasses import replace

import numpy as np
import pytest

from geoppd.base.units import ObjectSize
from geoppd.base.window import Window
from geoppd.models.proposing import DefaultModel
from geoppd.network.layers import SIGHT
from geoppd.network.runtime import Network, bundled_network
from geoppd.raster import open_raster

MODEL = DefaultModel.of_bands(["red", "green", "blue"], size=ObjectSize.parse(("6px", "11px")))
RASTER = open_raster(np.full((3, 8, 8), 100, np.uint8))
BLOCK = Window(0, 0, 256, 512)


def plain_ground(rng, animals):
    """Planes of a block, with animals of any tone, colour, size and shape."""
    y, x = np.mgrid[-16:272, -16:528] + 0.5
    image = rng.uniform(90, 160, (3, 1, 1)) + 0.02 * x + rng.normal(0, 2, (3, *x.shape))
    for place in rng.uniform(0, (512, 256), (animals, 2)):
        offset = (x - place[0] + 1j * (y - place[1])) * np.exp(1j * rng.uniform(0, np.pi))
        width = rng.uniform(4, 8)
        radius = 2 * np.hypot(offset.real / (width * rng.uniform(1, 2.5)), offset.imag / width)
        tone = rng.choice([-1, 1]) * rng.uniform(25, 80) + rng.normal(0, 12, (3, 1, 1))
        image += tone * np.clip((1 - radius) * width / 2 + 0.5, 0, 1)
    return np.einsum("pb,byx->pyx", MODEL.weights, image).astype(np.float32)


@pytest.fixture
def cells_seen(monkeypatch):
    seen, look = [], Network.look
    monkeypatch.setattr(Network, "look", lambda self, cells: seen.append(cells[0].size) or look(self, cells))
    return seen


def test_the_network_does_not_run_on_plain_ground(cells_seen):
    assert not len(MODEL.evidence(RASTER).candidates(plain_ground(np.random.default_rng(0), 0), BLOCK))
    assert not cells_seen


def test_lone_animals_are_found_just_as_without_the_screen(cells_seen):
    rng, evidence, count = np.random.default_rng(1), MODEL.evidence(RASTER), 0
    for animals in [1, 1, 2] * 8:
        planes = plain_ground(rng, animals)
        found, wanted = (
            each.candidates(planes, BLOCK) for each in (evidence, replace(evidence, is_screened=False))
        )
        for name in ("x", "y", "energy", "major", "minor", "angle"):
            np.testing.assert_allclose(found[name], wanted[name], atol=1e-9)
        count += len(found)
    assert count > 25
    assert sum(cells_seen[::2]) < 0.7 * sum(cells_seen[1::2])


def test_nothing_out_of_sight_has_a_say():
    cells = np.random.default_rng(0).integers(90, 166, (16, 128, 128), np.uint8)
    edge = 56 - SIGHT // 2
    whole, part = (bundled_network().look(each) for each in (cells, cells[:, edge:-edge, edge:-edge]))
    np.testing.assert_array_equal(part.features[22:-22, 22:-22], whole.features[26:-26, 26:-26])


def test_it_serves_no_other_network_and_no_lower_threshold():
    other = Network.of({name: 1.01 * matrix for name, matrix in bundled_network().weights.items()})
    models = MODEL, replace(MODEL, threshold=0.3), replace(MODEL, numbers=other.data)
    assert [model.evidence(RASTER).is_screened for model in models] == [True, False, False]
