"""Audits of real detections: the second look, batches, and what 0.1.0 stored."""

import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from PIL import Image
from reporting.pages import SIZE, Page, colony

import geoppd
from geoppd import InputError
from geoppd.audit.second_look import look_again
from geoppd.audit.site import Site
from geoppd_cli.main import main

CONTRAST = {"size": SIZE, "polarity": "bright", "evidence": "contrast"}
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def truth_of(image):
    labels = pandas.read_csv(image.with_suffix(".csv"))
    with rasterio.open(image) as dataset:
        points = geopandas.points_from_xy(*dataset.transform @ (labels.x, labels.y))
        return geopandas.GeoDataFrame(geometry=points, crs=dataset.crs)


def test_a_second_look_finds_a_group_that_was_too_faint(tmp_path):
    y, x = np.mgrid[:200, :400] + 0.5
    is_bird = (np.hypot(x % 20 - 10, y % 20 - 10) < 4) & ((x < 100) | (x > 340))
    pixels = np.random.default_rng(0).normal(80, 6, x.shape) + is_bird * np.where(x < 100, 100, 28)
    image, result = tmp_path / "photo.png", tmp_path / "birds.gpkg"
    Image.fromarray(pixels.astype(np.uint8)).save(image)
    found = geoppd.detect(image, output=result, **CONTRAST | {"size": ("7px", "10px"), "threshold": 0.6})
    assert len(found) == 50
    weak = look_again(Site(result)).weak
    assert 25 <= (weak[:, 0] > 140).sum() <= 30 and not (weak[:, 0] < -100).any()
    assert geoppd.audit.sample(result, tmp_path / "a.gpkg")["second_look"]
    moved = image.rename(tmp_path / "moved.png")
    assert not geoppd.audit.sample(result, tmp_path / "b.gpkg")["second_look"]
    assert geoppd.audit.sample(result, tmp_path / "c.gpkg", image=moved)["second_look"]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Two dates of one place, and two places of another site, one of them in another CRS."""
    root, clicks = tmp_path_factory.mktemp("batch"), []
    for seed, name in enumerate(
        ["cape/2024-01-05/a.tif", "cape/2025-01-05/a.tif", "isle/e.tif", "isle/w.tif"]
    ):
        (root / "flights" / name).parent.mkdir(parents=True, exist_ok=True)
        image = colony(root / "flights" / name, 100 + 20 * seed, seed)
        if seed == 3:
            with rasterio.open(image, "r+") as dataset:
                dataset.crs = "EPSG:32632"
        # The person sees only nine in ten, which stands in for false alarms.
        seen = truth_of(image).sample(frac=0.9, random_state=0)
        clicks.append(seen.to_crs(4326).assign(image=name, survey=name.rpartition("/")[0]))
    geoppd.batch(root / "flights", root / "results", workers=1, **CONTRAST)
    return root / "results", pandas.concat(clicks, ignore_index=True)


def test_one_sample_serves_a_batch(batch, tmp_path):
    (results, clicks), quadrats = batch, tmp_path / "quadrats.gpkg"
    assert geoppd.audit.sample(results, quadrats)["quadrats"] == 45
    clicks.to_file(quadrats, layer="clicks")
    sites = geoppd.audit.estimate(results, quadrats, all_clicked=True)["sites"]
    assert [(row["site"], row["date"]) for row in sites] == [
        ("cape", "2024-01-05"),
        ("cape", "2025-01-05"),
        ("isle", ""),
    ]
    for row, truth in zip(sites, clicks.groupby("survey").size(), strict=True):
        assert row["low"] <= truth <= row["high"] and row["quadrats"] >= 10
    table = tmp_path / "totals.csv"
    words = ["audit", "estimate", str(results), str(quadrats), "--all-clicked", "-o", str(table)]
    assert "summed over 3 surveys" in CliRunner().invoke(main, words).stdout
    assert list(pandas.read_csv(table)) == [
        "site",
        "date",
        "class",
        "detected",
        "total",
        "low",
        "high",
        "quadrats",
    ]
    geoppd.report(results, tmp_path / "page.html", audit=quadrats, all_clicked=True)
    assert Page(tmp_path / "page.html").row("isle", "{low} to {high}".format(**sites[2]))
    with pytest.raises(InputError, match="more than one image"):
        geoppd.audit.estimate(results, quadrats, clicks=clicks.drop(columns="image"), all_clicked=True)


def test_a_full_count_of_a_batch_is_exact(batch, tmp_path):
    results, clicks = batch
    geoppd.audit.sample(results, tmp_path / "first.gpkg", second_look=False)
    geoppd.audit.sample(results, tmp_path / "all.gpkg", extend=tmp_path / "first.gpkg", quadrats=2000)
    sites = geoppd.audit.estimate(results, tmp_path / "all.gpkg", clicks=clicks, all_clicked=True)["sites"]
    assert [(row["low"], row["high"]) for row in sites] == [(n, n) for n in clicks.groupby("survey").size()]


def test_flights_of_one_day_over_the_same_ground_are_not_added(tmp_path):
    (tmp_path / "flights").mkdir()
    for seed in (0, 1):
        colony(tmp_path / "flights" / f"{'ab'[seed]}.tif", 60, seed)
    geoppd.batch(tmp_path / "flights", tmp_path / "results", workers=1, **CONTRAST)
    geoppd.audit.sample(tmp_path / "results", tmp_path / "quadrats.gpkg", second_look=False)
    rows = geopandas.read_file(tmp_path / "quadrats.gpkg", layer="quadrats").assign(count=1)
    assert [row["image"] for row in geoppd.audit.estimate(tmp_path / "results", rows)["sites"]] == [
        "a.tif",
        "b.tif",
    ]


@pytest.mark.parametrize("has_image", [True, False])
def test_a_sample_of_the_first_release_can_be_extended_to_a_full_count(tmp_path, has_image):
    result = shutil.copy(RELEASED / "results/zoned.gpkg", tmp_path)
    earlier = geopandas.read_file(RELEASED / "quadrats.gpkg", layer="quadrats")
    before = geoppd.audit.estimate(result, earlier)
    image = RELEASED / "colony.tif" if has_image else None
    truth = truth_of(RELEASED / "colony.tif").get_coordinates().to_numpy()
    for quadrats in (10, 1000):
        more = tmp_path / f"{quadrats}.gpkg"
        geoppd.audit.sample(result, more, extend=earlier, quadrats=quadrats, image=image)
        rows = geopandas.read_file(more, layer="quadrats")
        with pytest.warns(geoppd.GeoppdWarning, match="first 12 of"):
            assert geoppd.audit.estimate(result, rows) | {"blank_quadrats": 0} == before
        rows["count"] = [shapely.contains_xy(shape, truth).sum() for shape in rows.geometry]
        found = geoppd.audit.estimate(result, rows)
        assert found["low"] <= before["count"] <= found["high"]
    assert [(zone["low"], zone["high"]) for zone in found["zones"]] == [(22, 22), (25, 25)]
