import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from fitting.colonies import SIZE, centres, colony, write_image

import geoppd
from geoppd.energy.density import input_channels, take_units
from geoppd.fitting import training
from geoppd.fitting.augmentation import Augmenter
from geoppd.fitting.fit import start
from geoppd.fitting.patches import choose_plots, read_patches
from geoppd.results.matching import accuracy
from geoppd_cli.main import main

PIXELS, BIRDS = colony(1)


def density_of(*points):
    y, x = np.mgrid[:30, :40] + 0.5
    bells = [mass * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 2) / (2 * np.pi) for u, v, mass in points]
    return np.sum(bells, axis=0, dtype=np.float32)


def test_each_unit_of_mass_is_one_candidate():
    # The first two make a single peak.
    points = [(10, 10, 1), (11.5, 10, 1), (30.3, 20.8, 0.6)]
    units = take_units(density_of(*points), 4.0).T
    np.testing.assert_allclose(units[units[:, 2] > 0.1][:, 2], [1, 1, 0.6], atol=0.06)
    np.testing.assert_allclose(units[units[:, 0] > 20][0, :2], points[2][:2], atol=0.05)
    assert take_units(np.zeros((8, 8), np.float32), 4.0).shape == (3, 0)


def test_the_channels_do_not_depend_on_gain():
    planes = np.random.default_rng(0).uniform(50, 200, (4, 32, 32)).astype(np.float32)
    planes[:, :5] = np.nan
    channels = input_channels(planes)
    np.testing.assert_allclose(input_channels(planes * 256), channels, atol=1e-4)
    assert not channels[:, :5].any()


def test_augmented_labels_stay_on_their_objects(tmp_path):
    images, model = start(
        write_image(tmp_path / "a.tif", PIXELS[:1], BIRDS), tmp_path / "m", SIZE, None, False
    )
    patches = read_patches(choose_plots(images, model, 256, 1e6), model)
    crops = Augmenter(patches, np.eye(1)).crops(40, np.random.default_rng(0))
    darkness = {
        shift: -(np.roll(crops.channels[:, :1], shift, axis=(2, 3)) * crops.density).sum()
        for shift in [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
    }
    assert max(darkness, key=darkness.get) == (0, 0)


def test_without_torch_the_remedy_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    with pytest.raises(geoppd.GeoppdError, match="pip install torch onnx"):
        geoppd.train(tmp_path, tmp_path / "m", size=SIZE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_image(folder / "a.tif", PIXELS, BIRDS)
    arguments = [
        "train",
        str(folder),
        "-o",
        str(folder / "m"),
        "--size",
        *SIZE,
        "--steps",
        "60",
        "-q",
        "--json",
    ]
    return json.loads(CliRunner().invoke(main, arguments).stdout)


@pytest.mark.needs("torch")
def test_a_trained_model_counts_another_colony_in_any_tiles(tmp_path, trained):
    assert trained["validation"]["trained"]["f1"] > 0.9
    pixels, birds = colony(2, side=300, count=320)
    image = write_image(tmp_path / "b.tif", pixels)
    objects = geoppd.detect(image, model=trained["output"])
    assert accuracy(centres(objects), birds, 3).f1 > 0.93
    assert geoppd.detect(image, model=trained["output"], tile_size=70).equals(objects)


@pytest.mark.needs("torch")
def test_a_sampler_can_use_a_trained_model(tmp_path, trained):
    objects = geoppd.detect(write_image(tmp_path / "a.tif", PIXELS), model=trained["output"], solver="mbc")
    assert accuracy(centres(objects), BIRDS, 3).f1 > 0.9


@pytest.mark.needs("torch")
def test_detecting_needs_no_torch(tmp_path, trained):
    code = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; import geoppd; "
    code += "print(len(geoppd.detect(sys.argv[1], model=sys.argv[2])))"
    arguments = [sys.executable, "-c", code, write_image(tmp_path / "a.tif", PIXELS), trained["output"]]
    assert int(subprocess.check_output(arguments)) == pytest.approx(len(BIRDS), rel=0.1)


@pytest.mark.parametrize("bands", [1, 10])
@pytest.mark.needs("torch")
def test_training_repeats_on_any_number_of_bands_and_workers(tmp_path, bands):
    image = write_image(tmp_path / "a.tif", np.tile(PIXELS, (4, 1, 1))[:bands].astype("uint16") * 9, BIRDS)
    fits = [geoppd.train(image, tmp_path / f"m{n}", size=SIZE, steps=2, workers=n) for n in (1, 2)]
    assert fits[0].path.read_bytes() == fits[1].path.read_bytes()
    assert geoppd.detect(image, model=fits[0]).attrs["geoppd"]["summary"]["evidence"] == "trained"
