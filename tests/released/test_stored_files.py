"""What users stored with a release opens, whole, today. `make.py` made the files; never edit or remake them."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas
import pytest
from released.contents import MODELS, result_contents, rows_of

import geoppd

RELEASE = "0.1.0"
STORED = Path(__file__).parent / RELEASE
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))
BATCH = {"model": "models/contrast.model", "zones": "zones.fgb", "format": "parquet"}
BATCH_LAYERS = ["cape/2023-01-25/colony.parquet", "cape/2024-01-27/colony.parquet"]


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "survey"))


@pytest.fixture
def archive():
    for layer in BATCH_LAYERS:
        image = Path("archive", layer).with_suffix(".tif")
        image.parent.mkdir(parents=True)
        shutil.copy("colony.tif", image)


@pytest.fixture
def released_version():
    """Another version number redoes a batch and a run on purpose, which would hide a misread file."""

    def set_version(version):
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "geoppd" and "__version__" in vars(module):
                module.__version__ = version

    today = geoppd.__version__
    set_version(RELEASE)
    yield
    set_version(today)


def assert_holds(found, stored, tolerance=1e-7, where="contents"):
    """Everything that was stored is found. A later release may add keys and columns."""
    match stored:
        case dict():
            for key, value in stored.items():
                assert key in found, f"{where} lacks {key}"
                assert_holds(found[key], value, tolerance, f"{where}.{key}")
        case list():
            assert len(found) == len(stored), where
            for index, value in enumerate(stored):
                assert_holds(found[index], value, tolerance, f"{where}[{index}]")
        case float():
            assert found == pytest.approx(stored, rel=0, abs=tolerance), where
        case _:
            assert found == stored, where


def assert_rows_of_model(objects, kind):
    # Processors round differently, and the angle of a nearly round object magnifies that.
    found, stored = rows_of(objects), dict(EXPECTED["models"][kind])
    for column in ("angle_px", "bearing"):
        turns = [
            (new - old + 90) % 180 - 90 for new, old in zip(found[column], stored.pop(column), strict=True)
        ]
        assert max(map(abs, turns)) < 2, column
    assert_holds(found, stored, tolerance=0.02)


@pytest.mark.parametrize("name", EXPECTED["results"])
def test_a_result_has_its_rows_record_footprint_and_zones(name):
    assert_holds(result_contents(f"results/{name}"), EXPECTED["results"][name])


@pytest.mark.parametrize(("result", "image"), [("results/zoned.gpkg", "colony.tif"), ("batch", None)])
def test_a_result_or_a_batch_can_be_reported(result, image):
    geoppd.report(result, "report.html", image=image)
    assert "colony.tif" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_finds_what_it_found(kind):
    with zipfile.ZipFile(f"models/{kind}.model") as model:
        assert json.loads(model.read("model.json"))["evidence"] == kind
    assert_rows_of_model(geoppd.detect("colony.tif", model=f"models/{kind}.model"), kind)


def test_counted_quadrats_give_the_same_estimate():
    figures = {key: value for key, value in EXPECTED["audit"].items() if key != "method"}
    assert_holds(geoppd.audit.estimate("results/zoned.gpkg", "quadrats.gpkg"), figures)


@pytest.mark.usefixtures("archive", "released_version")
def test_a_batch_redoes_nothing():
    summary = geoppd.batch("archive", "batch", **BATCH)
    assert summary["status"].tolist() == ["ok", "ok"]
    for layer in BATCH_LAYERS:
        # A record holds the time of its run, so it would differ after another.
        for name in (layer, f"{layer}.geoppd.json"):
            assert Path("batch", name).read_bytes() == (STORED / "batch" / name).read_bytes()
    for table in ("summary.csv", "counts.csv"):
        stored = pandas.read_csv(STORED / "batch" / table)
        pandas.testing.assert_frame_equal(pandas.read_csv(Path("batch", table))[stored.columns], stored)


@pytest.mark.usefixtures("archive")
def test_a_batch_knows_its_own_results_from_an_edited_one():
    edited = Path("batch", BATCH_LAYERS[0])
    shutil.copy("results/birds.parquet", edited)
    summary = geoppd.batch("archive", "batch", threshold=0.9, **BATCH)
    assert summary["status"].tolist() == ["failed", "ok"]
    assert "edited" in summary["error"][0]
    assert edited.read_bytes() == Path("results/birds.parquet").read_bytes()


@pytest.mark.usefixtures("archive")
def test_a_batch_that_is_redone_keeps_the_earlier_layers_and_tables(caplog):
    assert geoppd.batch("archive", "batch", threshold=0.9, **BATCH).attrs["geoppd"]["run"] == 2
    (aside,) = Path("batch/set-aside").iterdir()
    assert "set-aside" in caplog.text
    records = [f"{layer}.geoppd.json" for layer in BATCH_LAYERS]
    for name in (*BATCH_LAYERS, *records, "summary.csv", "counts.csv", "trends.png"):
        assert (aside / name).read_bytes() == (STORED / "batch" / name).read_bytes()


@pytest.mark.usefixtures("released_version")
def test_an_interrupted_run_goes_on(monkeypatch):
    # A checkpoint knows its image by the file's times, of which no copy can keep one.
    stat = os.stat

    def stat_as_it_was(path, **options):
        status = stat(path, **options)
        if not str(path).endswith("colony.tif"):
            return status
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | EXPECTED["checkpoint"]["image_times"])

    monkeypatch.setattr(os, "stat", stat_as_it_was)
    objects = geoppd.detect("colony.tif", output="interrupted/birds.fgb", model=BATCH["model"], tile_size=48)
    assert objects.attrs["geoppd"]["summary"]["resumed_tiles"] == EXPECTED["checkpoint"]["resumed_tiles"] > 0
    assert_rows_of_model(objects, "contrast")
