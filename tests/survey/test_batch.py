import itertools
import json
import os
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
from click.testing import CliRunner
from PIL import Image
from survey.colonies import FLAGS, OPTIONS, colony, delete_an_object, done, polygons, start, wait_for

import geoppd
from geoppd.base.errors import GeoppdWarning, InputError, OutputError
from geoppd.detection.model_choice import model_for
from geoppd.detection.settings import Settings
from geoppd.models.file import write_model
from geoppd.raster import open_raster
from geoppd.survey.state import locked
from geoppd.vector.result import read_result
from geoppd_cli.main import main


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return [colony(folder / f"{seed}.tif", count=30 + 10 * seed, seed=seed) for seed in range(3)]


@pytest.fixture
def archive(tmp_path, scenes):
    return fill(tmp_path / "archive", scenes, ["cape/2023-01-05/a.tif", "rock/b.tif"])


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def fill(folder, scenes, names):
    for name, scene in zip(names, itertools.cycle(scenes)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scene, folder / name)
    return folder


def run(archive, results, **options):
    return geoppd.batch(archive, results, **OPTIONS | options)


def test_a_mixed_archive(archive, scenes):
    fill(
        archive, scenes, ["rock/B.tiff", "=1+1/c.tif", "rock/._b.tif", "rock/b.tif.ovr", "rock/b_preview.tif"]
    )
    (archive / "bad.tif").write_text("not an image")
    (archive / "notes.txt").touch()
    (archive / "rock/loop").symlink_to(archive.parent)
    with rasterio.open(scenes[0]) as scene:
        profile = {"width": 128, "height": 128, "crs": scene.crs, "transform": scene.transform}
    for name, nodata in (("rock/bDSM.tif", None), ("rock/surface.tif", -9999), ("rock/thermal.tif", None)):
        with rasterio.open(archive / name, "w", count=1, dtype="float32", nodata=nodata, **profile) as image:
            image.write(np.random.default_rng(0).random((1, 128, 128), "float32"))
    results = archive / "results"
    outcome = CliRunner().invoke(main, ["batch", str(archive), "-o", str(results), *FLAGS[:5], "--json"])
    assert outcome.exit_code == 1
    assert "bad.tif is damaged" in outcome.stderr
    assert json.loads(outcome.stdout)["failed"] == 1

    summary = pandas.read_csv(results / "summary.csv").set_index("image")
    assert summary.output.dropna().to_dict() == {
        "'=1+1/c.tif": "'=1+1/c.gpkg",
        "cape/2023-01-05/a.tif": "cape/2023-01-05/a.gpkg",
        "rock/B.tiff": "rock/B.tiff.gpkg",
        "rock/b.tif": "rock/b.tif.gpkg",
        "rock/thermal.tif": "rock/thermal.gpkg",
    }
    assert summary.status["bad.tif"] == "failed"
    row, alone = (
        summary.loc["cape/2023-01-05/a.tif"],
        geoppd.detect(scenes[0], size=OPTIONS["size"], polarity="bright"),
    )
    assert (row.status, row["count"], row.site, row.date) == ("ok", len(alone), "cape", "2023-01-05")
    assert row.threshold == alone.attrs["geoppd"]["summary"]["threshold"]
    assert row.density_per_ha == pytest.approx(len(alone) / 12.8**2 * 1e4, rel=2e-3)
    assert geopandas.read_file(results / row.output).geometry.equals(alone.geometry)

    listed = (results / "passed_over.csv").read_text()
    reasons = pandas.read_csv(results / "passed_over.csv").set_index("file").reason
    assert len(reasons) == 7
    assert set(reasons[["rock/bDSM.tif", "rock/surface.tif"]]) == {"elevation model"}
    assert done(geoppd.batch(archive, results, size=OPTIONS["size"], polarity="bright")) == (0, 5, 1)
    assert (results / "passed_over.csv").read_text() == listed


def test_only_a_real_change_redoes_an_image(archive, results, scenes, monkeypatch):
    assert done(run(archive, results)) == (2, 0, 0)
    image = archive / "rock/b.tif"
    image.touch()
    moved = archive.rename(archive.with_name("moved"))
    assert done(run(moved, results, size=("0.3m", "800mm"), tile_size=64, workers=1)) == (0, 2, 0)
    moved.rename(archive)

    status = image.stat()
    shutil.copy(scenes[2], image)
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run(archive, results, dry_run=True).reason.tolist() == ["up to date", "the image changed"]
    assert run(archive, results)["count"][1] == len(geoppd.detect(scenes[2], **OPTIONS))
    (results / "rock/b.gpkg").unlink()
    assert done(run(archive, results)) == (1, 1, 0)
    assert set(run(archive, results, threshold=0.7, dry_run=True).reason) == {"the settings changed"}
    assert done(run(archive, results, threshold=0.7)) == (2, 0, 0)
    monkeypatch.setattr("geoppd.detection.fingerprints.__version__", "99")
    assert set(run(archive, results, threshold=0.7, dry_run=True).reason) == {
        "geoppd or its detector changed"
    }


def test_another_default_detector_redoes_what_the_last_one_counted(archive, results, monkeypatch):
    run(archive, results, evidence="auto")
    run(archive, results.with_name("contrast"))
    old = (results / "rock/b.gpkg").read_bytes()
    delete_an_object(results / "cape/2023-01-05/a.gpkg")
    monkeypatch.setattr("geoppd.detection.fingerprints._weights_digest", lambda: "new")
    assert done(run(archive, results.with_name("contrast"))) == (0, 2, 0)
    assert done(run(archive, results, evidence="auto")) == (1, 0, 1)
    assert pandas.read_csv(results / "counts.csv").image.tolist() == ["rock/b.tif"]
    assert [path.read_bytes() for path in results.glob("set-aside/*/rock/b.gpkg")] == [old]
    assert [len(pandas.read_csv(path)) for path in results.glob("set-aside/*/counts.csv")] == [2]


def test_more_images_start_when_workers_join(tmp_path, scenes, results, monkeypatch):
    pool, together = SimpleNamespace(workers=1, is_remote=True), threading.Barrier(5, timeout=60)

    def wait_for_the_others(runner, task, pool):
        pool.workers = 4
        together.wait()
        raise InputError("all five were under way")

    monkeypatch.setattr("geoppd.survey.runner.open_scheduler", lambda *_: nullcontext(pool))
    monkeypatch.setattr("geoppd.survey.runner.Runner._process", wait_for_the_others)
    archive = fill(tmp_path / "archive", scenes, [f"site{n}/a.tif" for n in range(5)])
    assert set(run(archive, results).error) == {"all five were under way"}


def test_one_model_serves_every_image_and_its_content_is_a_setting(archive, results, scenes, tmp_path):
    with open_raster(scenes[0]) as raster:
        model, path = model_for(raster, Settings(**OPTIONS)), tmp_path / "birds.model"
    model = replace(model, bands=("red", "green", "blue"), object_px=4.9)
    write_model(replace(model, threshold=0.61), path, {})
    assert geoppd.batch(archive, results, model=path).threshold.tolist() == [0.61, 0.61]
    assert (
        read_result(results / "rock/b.gpkg").record["model_sha256"] == sha256(path.read_bytes()).hexdigest()
    )
    assert done(geoppd.batch(archive, results, model=shutil.copy(path, tmp_path / "copy.model"))) == (0, 2, 0)
    write_model(replace(model, threshold=0.62), path, {})
    assert geoppd.batch(archive, results, model=path).threshold.tolist() == [0.62, 0.62]
    with pytest.raises(OutputError, match="is an input"):
        geoppd.detect(
            scenes[0], model=shutil.copy(path, tmp_path / "a.png"), preview=tmp_path / "a.png", overwrite=True
        )


def test_a_new_world_file_is_a_change_and_a_new_twin_is_not(tmp_path, results, scenes):
    with rasterio.open(scenes[0]) as scene:
        photo = Image.fromarray(scene.read((1, 2, 3)).transpose(1, 2, 0))
    photo.save(tmp_path / "a.png")
    run(tmp_path, results, size=("3px", "8px"))
    (tmp_path / "a.pgw").write_text("0.1\n0\n0\n-0.1\n500\n800\n")
    assert done(run(tmp_path, results, size=("3px", "8px"))) == (1, 0, 0)
    photo.save(tmp_path / "a.bmp")
    table = run(tmp_path, results, size=("3px", "8px"))
    assert done(table) == (1, 1, 0)
    assert table.output.tolist() == ["a.bmp.gpkg", "a.gpkg"]


@pytest.mark.parametrize("kind", ["gpkg", "shp"])
def test_an_edited_result_is_counted_and_never_lost(archive, results, kind):
    before = run(archive, results, format=kind)["count"]
    layer = results / f"rock/b.{kind}"
    delete_an_object(layer)
    edited = layer.read_bytes()
    table = run(archive, results, format=kind)
    assert (table["count"] - before).tolist() == [0, -1]
    assert table.edited.tolist() == [False, True]

    table = run(archive, results, format=kind, threshold=0.7)
    assert done(table) == (1, 0, 1)
    assert "has been edited" in table.error[1]
    assert layer.read_bytes() == edited
    with pytest.warns(GeoppdWarning, match="was moved"):
        assert done(run(archive, results, format=kind, threshold=0.7, overwrite=True)) == (1, 1, 0)
    (kept,) = results.glob(f"set-aside/*/rock/b.{kind}")
    assert kept.read_bytes() == edited
    assert len(read_result(kept).objects) == before[1] - 1


def test_files_of_others_are_kept(archive, results):
    (results / "rock").mkdir(parents=True)
    polygons(archive / "rock/b.tif", [(0, 0, 99, 99)]).to_file(results / "rock/b.gpkg")
    (results / "summary.csv").write_text("my notes")
    with pytest.warns(GeoppdWarning, match="summary.csv"):
        assert "not from this batch" in run(archive, results).error[1]
    assert [path.read_text() for path in results.glob("set-aside/*/summary.csv")] == ["my notes"]
    assert "is an input" in run(archive, results, zones=results / "rock/b.gpkg", overwrite=True).error[1]


def test_zones_across_sites_and_dates(tmp_path, results, scenes):
    archive = fill(tmp_path / "archive", scenes, ["cape/2022/a.tif", "cape/2023/a.tif"])
    zones = polygons(scenes[0], [(0, 0, 64, 128), (64, 0, 192, 128), (500, 0, 600, 9)], name=["a", "b", "c"])
    zones.to_file(tmp_path / "zones.gpkg")
    summary = run(archive, results, zones=tmp_path / "zones.gpkg")
    counts = pandas.read_csv(results / "counts.csv")
    assert counts[["site", "zone", "date"]].values.tolist() == [
        ["cape", z, y] for z in "abc" for y in (2022, 2023)
    ]
    assert counts.groupby("date")["count"].sum().tolist() == summary["count"].tolist()
    assert counts.share_imaged.tolist() == [1, 1, 0.5, 0.5, 0, 0]
    assert counts["count"].isna().tolist() == [False] * 4 + [True] * 2
    shutil.copy(results / "trends.png", archive)

    zones.to_file(tmp_path / "zones.gpkg")
    assert done(run(archive, results, zones=tmp_path / "zones.gpkg")) == (0, 2, 0)
    zones[:2].to_file(tmp_path / "zones.gpkg")
    assert done(run(archive, results, zones=tmp_path / "zones.gpkg")) == (2, 0, 0)


def test_a_dry_run_writes_nothing(archive, results):
    outcome = CliRunner().invoke(main, ["batch", str(archive), "-o", str(results), *FLAGS, "--dry-run"])
    assert "rock/b.tif -> rock/b.gpkg: new" in outcome.stdout
    assert not results.exists()


def test_a_second_run_and_a_newer_state_are_refused(archive, results):
    with locked(results), pytest.raises(OutputError, match="Another batch"):
        run(archive, results)
    (results / ".geoppd/state.jsonl").write_text('{"format_version": 3}\n')
    with pytest.raises(InputError, match="Upgrade geoppd"):
        run(archive, results)


@pytest.mark.parametrize("kind", ["gpkg", "shp"])
def test_a_stop_at_any_move_into_place(tmp_path, scenes, results, monkeypatch, kind):
    """The old result is being replaced, and the journal is left with half a line."""
    archive, move = fill(tmp_path / "archive", scenes, ["a.tif"]), Path.replace
    run(archive, results, format=kind)
    for stop in itertools.count():
        moves, options = itertools.count(), {"format": kind, "threshold": 0.6 + stop / 100}

        def move_or_stop(source, target, stop=stop, moves=moves):
            if target.parent == results and target.name.startswith("a.") and next(moves) == stop:
                raise KeyboardInterrupt
            return move(source, target)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", move_or_stop)
                run(archive, results, **options)
            break
        except KeyboardInterrupt:
            with (results / ".geoppd/state.jsonl").open("a") as journal:
                journal.write('{"output": "a.')
        assert done(run(archive, results, **options)) == (0, 1, 0)
        objects, record, _ = read_result(results / f"a.{kind}")
        assert (record["settings"]["threshold"], record["summary"]["count"]) == (
            options["threshold"],
            len(objects),
        )
    assert stop >= 2


def test_a_move_that_a_power_cut_undid(archive, results):
    run(archive, results)
    old = (results / "rock/b.gpkg").read_bytes()
    run(archive, results, threshold=0.7)
    (results / "rock/b.gpkg").write_bytes(old)
    assert done(run(archive, results, threshold=0.7)) == (1, 1, 0)


def test_sigkill_at_random_moments(tmp_path, scenes, results):
    archive = fill(tmp_path / "archive", scenes, [f"site{n % 4}/{n}.tif" for n in range(36)])
    unbroken = run(archive, tmp_path / "unbroken")
    finished, chance = {}, random.Random(0)
    for _ in range(3):
        with start("batch", archive, "-o", results, *FLAGS, "--workers", 2) as process:
            goal = len(finished) + chance.randint(1, 4)
            wait_for(lambda goal=goal: len(list(results.glob("site*/*.gpkg"))) >= goal, process)
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
        finished = {path: path.stat().st_mtime_ns for path in results.glob("site*/*.gpkg")} | finished
    assert len(finished) < len(unbroken)

    resumed = run(archive, results)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    pandas.testing.assert_frame_equal(resumed.drop(columns="seconds"), unbroken.drop(columns="seconds"))
    for output in unbroken.output:
        assert read_result(results / output).objects.equals(
            read_result(tmp_path / "unbroken" / output).objects
        )
    visible = [
        sorted(path.relative_to(root) for path in root.glob("[!.]*/*"))
        for root in (results, tmp_path / "unbroken")
    ]
    assert visible[0] == visible[1]

    check = "import atexit, sys; atexit.register(lambda: print('numba' in sys.modules))"
    with start("batch", archive, "-o", results, *FLAGS, prelude=check) as process:
        assert process.communicate()[0].endswith("0 run, 36 up to date, 0 failed\nFalse\n")


def test_edits_in_another_format_are_not_passed_over_in_silence(tmp_path):
    colony(tmp_path / "in" / "a.tif")
    geoppd.batch(tmp_path / "in", tmp_path / "out", **OPTIONS)
    geoppd.batch(tmp_path / "in", tmp_path / "out", format="fgb", **OPTIONS)
    with closing(sqlite3.connect(tmp_path / "out" / "a.gpkg")) as database, database:
        database.execute("DELETE FROM objects WHERE id < 4")
    with pytest.warns(GeoppdWarning, match=r"a\.gpkg has been edited.*--format gpkg"):
        geoppd.batch(tmp_path / "in", tmp_path / "out", format="shp", **OPTIONS)
