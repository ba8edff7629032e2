import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from click.testing import CliRunner
from scipy.spatial import KDTree

import geoppd
from geoppd.simulation import Scene
from geoppd_cli.main import main


def test_the_default_scene_is_a_dense_colony_of_flamingos():
    image, birds = Scene(width=600, height=600, count=3700).arrays()
    grey = image[:3].mean(axis=0)
    nearest = KDTree(birds[:, :2]).query(birds[:, :2], 2)[0][:, 1]

    assert len(birds) == 3700
    assert birds[:, 2:4].mean(axis=0) == pytest.approx([3, 2], abs=0.05)
    assert nearest.min() == pytest.approx(5.3, abs=0.02)
    assert (nearest < 6).mean() > 0.25
    assert grey[birds[:, 1].astype(int), birds[:, 0].astype(int)].mean() == pytest.approx(195, abs=2)
    assert np.median(grey) == pytest.approx(83, abs=6)


def test_birds_are_drawn_whole_across_the_borders_of_cells():
    image, birds = Scene(width=520, height=520, count=2500, noise=0).arrays()
    x, y, major, _, angle = birds.T
    for side in (-0.5, 0.5):
        rows, columns = y + side * major * np.sin(angle), x + side * major * np.cos(angle)
        assert image[0, rows.astype(int), columns.astype(int)].min() > 150


def test_the_files_hold_the_truth_and_a_seed_repeats_them(tmp_path):
    def run(name, seed):
        arguments = ["-o", str(tmp_path / name), "--width", "300", "--height", "280", "--count", "150"]
        result = CliRunner().invoke(
            main, ["simulate", *arguments, "--seed", seed, "--polarity", "dark", "--json"]
        )
        made = json.loads(result.stdout)
        with rasterio.open(made["image"]) as dataset:
            assert dataset.crs.is_projected and dataset.res == (0.1, 0.1)
            return dataset.read(), pd.read_csv(made["truth"])

    (image, truth), (same, _), (other, _) = run("a.tif", "1"), run("b.tif", "1"), run("c.tif", "2")

    under_birds = image[:, truth.y.astype(int), truth.x.astype(int)]
    assert len(truth) == 150
    assert (under_birds[0] < 110).all() and (under_birds[3] == 255).all()
    assert 0.05 < (image[3] == 0).mean() < 0.3
    assert (image == same).all() and (image != other).mean() > 0.3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.tif", {"count": 10**6}, "does not fit"),
        ("a.png", {}, "GeoTIFF"),
        ("a.tif", {"cover": 0}, "cover 0"),
    ],
)
def test_an_impossible_scene_leaves_no_file(tmp_path, name, options, message):
    with pytest.raises(geoppd.SettingError, match=message):
        geoppd.simulate(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []
