import json

import numpy as np
import pytest
from click.testing import CliRunner
from fitting.colonies import COLOURS, SIZE, centres, colony, patches_layer, write_image

import geoppd
from geoppd import InputError, OutputError
from geoppd.fitting.fit import first_model
from geoppd.fitting.patches import FOLDS, choose_plots, read_patches
from geoppd.labels import read_labels
from geoppd.raster import Raster
from geoppd.results.matching import accuracy
from geoppd_cli.main import main

PIXELS, BIRDS = colony(1)


def start(image, **options):
    """The labelled images, and a model that works on their own pixels."""
    images = read_labels(image, **options)
    return images, first_model(images, ("6.4px", "10px"))


def test_the_command_fits_a_model_that_counts_another_colony(tmp_path):
    write_image(tmp_path / "a.tif", PIXELS, BIRDS)
    arguments = [
        "calibrate",
        str(tmp_path),
        "-o",
        str(tmp_path / "m"),
        "--size",
        *SIZE,
        "-q",
        "--evidence",
        "contrast",
    ]
    summary = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert (summary["polarity"], summary["labels"]) == ("dark", len(BIRDS))
    assert summary["size"] == ["0.2501m", "0.4502m"]
    assert set(summary["validation"]) == {"contrast"}

    pixels, birds = colony(2)
    objects = geoppd.detect(write_image(tmp_path / "b.tiff", pixels), model=tmp_path / "m")
    assert accuracy(centres(objects), birds, 3).f1 > 0.95

    (tmp_path / "b.tiff").unlink()
    first = (tmp_path / "m").read_bytes()
    assert "already exists" in CliRunner().invoke(main, arguments).stderr
    assert "contrast precision" in CliRunner().invoke(main, [*arguments, "--overwrite"]).stdout
    assert (tmp_path / "m").read_bytes() == first


def test_contrast_finds_a_mix_that_no_single_band_shows(tmp_path):
    """Blotches of the objects' own size cover both bands, and cancel in their difference."""
    blotches = 3.0 * colony(5, count=200)[0][0]
    image = write_image(
        tmp_path / "a.tif", np.stack([blotches + 0.3 * PIXELS[0], blotches]).astype("float32"), BIRDS
    )
    fit = geoppd.calibrate(image, tmp_path / "m", size=SIZE, evidence="contrast", patches="all")
    assert list(fit.validation) == ["contrast"]
    np.testing.assert_allclose(fit.model.weights[0], [-0.5, 0.5], atol=0.03)
    assert accuracy(centres(geoppd.detect(image, model=fit)), BIRDS, 3).f1 > 0.9


def test_ground_outside_the_patches_is_not_taken_for_empty(tmp_path):
    pixels, birds = colony(3, side=256, count=240)
    image = write_image(tmp_path / "a.tif", pixels, birds[(birds < 128).all(axis=1)])
    fit = geoppd.calibrate(
        image, tmp_path / "m", size=SIZE, patches=patches_layer((0, 0, 128, 128)), steps=15
    )
    assert abs(accuracy(centres(geoppd.detect(image, model=fit)), birds, 3).count_error) < 0.1


def test_only_the_patches_of_a_mosaic_are_read(tmp_path, monkeypatch):
    mosaic = np.tile(PIXELS[:1], (1, 40, 8))
    image = write_image(tmp_path / "a.tif", mosaic, BIRDS)
    read, windows = Raster.read, []
    monkeypatch.setattr(Raster, "read", lambda raster, window: windows.append(window) or read(raster, window))
    images, model = start(image, patches=patches_layer((0, 0, 160, 160)))
    read_patches(choose_plots(images, model, 256, 1e6), model)
    assert 0 < max(window.bottom for window in windows) < mosaic.shape[1] / 5


def test_one_image_is_dealt_into_even_folds_that_hold_each_label_once(tmp_path):
    images, model = start(write_image(tmp_path / "a.tif", PIXELS, BIRDS))
    patches = read_patches(choose_plots(images, model, 64, 1e6), model)
    folds = np.bincount(np.concatenate([patch.fold_at(patch.points) for patch in patches]))
    assert (len(folds), folds.sum()) == (FOLDS, len(BIRDS))
    assert folds.min() > 0.7 * folds.max()
    assert sum((patch.fold >= 0).sum() for patch in patches) == PIXELS[0].size


def test_a_sample_of_much_ground_stands_for_all_of_it(tmp_path):
    pixels = np.tile(PIXELS[:1], (1, 4, 4))
    images, model = start(write_image(tmp_path / "a.tif", pixels, BIRDS))
    plots = choose_plots(images, model, 32, 160_000)
    assert len(plots) < 45
    assert sum(plot.weight for plot in plots) == pytest.approx(20 * 20)
    assert sum(plot.weight * len(plot.points) for plot in plots) == pytest.approx(len(BIRDS), rel=0.15)


def test_what_cannot_be_fitted_is_named(tmp_path):
    def fit(labelled, output="m"):
        geoppd.calibrate(labelled, tmp_path / output, size=SIZE, overwrite=True, evidence="contrast")

    with pytest.raises(InputError, match="Only 3 labels"):
        fit(write_image(tmp_path / "a.tif", PIXELS, BIRDS[:3]))
    with pytest.raises(InputError, match="blank"):
        fit(write_image(tmp_path / "a.tif", np.full_like(PIXELS, 90), BIRDS))
    with pytest.raises(OutputError, match="is an input"):
        fit(write_image(tmp_path / "a.tif", PIXELS, BIRDS), "a.csv")
    write_image(tmp_path / "b.tif", PIXELS[:1], BIRDS)
    with pytest.raises(InputError, match=f"has the bands {', '.join(COLOURS)}, but"):
        fit(tmp_path)
    assert not (tmp_path / "m").exists()
