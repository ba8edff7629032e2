"""Raw drone photos that overlap are counted one by one, and never added up."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import rasterio
from click.testing import CliRunner
from PIL import ExifTags, Image
from survey.colonies import FLAGS, OPTIONS, colony

import geoppd
from geoppd.survey.places import are_near_another
from geoppd.survey.tables import read_batch
from geoppd.survey.trends import trend_points
from geoppd_cli.main import main

PIXELS = {"size": ("3px", "8px")}
XMP = b'<x:xmpmeta><d drone-dji:RelativeAltitude="+40.0" drone-dji:GimbalPitchDegree="%d"/></x:xmpmeta>'


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    with rasterio.open(colony(tmp_path_factory.mktemp("scene") / "a.tif")) as scene:
        return Image.fromarray(scene.read((1, 2, 3)).transpose(1, 2, 0))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photo(picture, name, north_m=None, pitch=-90):
    """Taken from 40 m, so that it shows about 70 m of ground."""
    path, tags = Path("archive", name), Image.Exif()
    path.parent.mkdir(parents=True, exist_ok=True)
    if north_m is not None:
        tags[ExifTags.IFD.GPSInfo] = {1: "N", 2: (46.0, 50.0, north_m / 30.9), 3: "W", 4: (91.0, 59.0, 0.0)}
        tags[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    picture.save(path, exif=tags, quality=95, **({} if north_m is None else {"xmp": XMP % pitch}))


def run():
    return geoppd.batch("archive", "results", **OPTIONS | PIXELS)


def test_overlapping_frames_enter_no_total_or_trend(picture):
    for year in (2023, 2024):
        for number in range(2):
            photo(picture, f"cape/{year}/DJI_{number}.jpg", 20 * number)
    arguments = ["batch", "archive", "-o", "results", "--size", "3px", "8px", *FLAGS[3:]]
    assert CliRunner().invoke(main, [*arguments, "--dry-run"]).stdout.count("in no total") == 4
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.stdout.startswith("4 raw photos counted one by one;")
    assert "orthomosaic" in outcome.stderr
    totals = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert (totals["count"], totals["frames"]) == (None, 4)
    summary, counts = read_batch(Path("results"))
    assert (summary["count"] > 20).all()
    assert not summary["in_total"].any()
    assert counts.empty
    assert not Path("results/trends.png").exists()


def test_the_running_total_leaves_frames_out(picture):
    for number in range(2):
        photo(picture, f"DJI_{number}.jpg", 20 * number)
    shown = set()
    geoppd.batch("archive", "results", progress=lambda _, count: shown.add(count), **OPTIONS | PIXELS)
    assert shown == {0}


def test_frames_of_distinct_ground_are_added(picture):
    photo(picture, "cape/2023/a.jpg", 0)
    photo(picture, "cape/2024/a.jpg", 0)
    photo(picture, "cape/2024/b.jpg", 400)
    table = run()
    each = table["count"][0]
    assert table.attrs["geoppd"]["count"] == 3 * each
    assert trend_points(pandas.read_csv("results/counts.csv"))["count"].tolist() == [each, 2 * each]
    photo(picture, "cape/2024/b.jpg", 400, pitch=-30)
    table = run()
    assert table.in_total.tolist() == [True, False, False]
    assert table.attrs["geoppd"]["count"] == each


def test_photos_with_no_position_are_never_joined(picture):
    for name in ("2023/a.jpg", "2024/a.jpg", "2024/b.jpg"):
        photo(picture, f"cape/{name}")
    assert len(run()) == 3
    assert trend_points(pandas.read_csv("results/counts.csv"))["partial"].tolist() == [False, True, True]


def test_places_that_touch_against_every_pair():
    random = np.random.default_rng(0)
    places = np.column_stack([random.uniform(0, 100, (200, 3)), random.exponential(3, 200)])
    gaps = np.linalg.norm(places[:, None, :3] - places[:, :3], axis=2) - places[:, 3] - places[:, 3:]
    assert are_near_another(places.tolist()).tolist() == ((gaps < 0).sum(axis=1) > 1).tolist()
