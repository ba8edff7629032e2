"""From a bare image to an audited count, and what the other commands make of the files."""

import shlex
import shutil
import zipfile

import numpy as np
import pandas
import pytest
import shapely
from click.testing import CliRunner
from reviewing import SAMPLES, TRUTH, RefusedError, reviewing, stub_page, within

import geoppd
from geoppd.base.digests import file_digest
from geoppd.labels import read_labels
from geoppd.results.edits import edits_of
from geoppd.results.matching import accuracy, match_points
from geoppd.review.facts import shape_of
from geoppd.vector.result import read_record
from geoppd_cli.main import main

BARE = [6.0, 6.0]


def put_right(client, state):
    square = state["squares"]["current"]
    shown, true = client.shown(square["box"], preview=1), within(TRUTH, square["box"])
    found, matched = match_points(shown[["x", "y"]], true, 3)
    if len(wrong := shown["id"].drop(found)):
        client.edit("delete", ids=wrong.tolist())
    if len(missed := np.delete(true, matched, axis=0)):
        client.edit("add", image=0, points=missed.tolist(), preview=True)
    return client.edit("square", id=square["id"], verdict="confirm", model=state["model"]["number"])


def count_quadrats(client):
    for quadrat in client.get("audit")["quadrats"]:
        inside = TRUTH[shapely.contains_xy(shape_of(quadrat["polygons"]), TRUTH)].tolist()
        client.edit(
            "quadrat", number=quadrat["number"], clicks=[{"x": x, "y": y} for x, y in inside], done=True
        )


def test_from_three_marks_to_an_audited_count(tmp_path, monkeypatch):
    image = shutil.copy(SAMPLES / "colony.tif", tmp_path)
    with reviewing(image, stub_page(tmp_path)) as client:
        first = TRUTH[np.argsort(np.hypot(*(TRUTH - np.median(TRUTH, axis=0)).T))[:3]]
        assert client.edit("add", image=0, points=first.tolist())["marks"] == 3
        state = client.wait(lambda state: state["squares"]["waiting"])
        assert 0.2 < state["size"]["width"] <= state["size"]["length"] < 1.0
        assert len(within(first, state["squares"]["current"]["box"])) == 3
        assert accuracy(client.shown()[["x", "y"]], TRUTH, 3).f1 > 0.9

        client.post("count")
        client.wait(lambda state: state["count"])
        victim = client.shown().query("status == 0").iloc[500]
        client.edit("delete", ids=[int(victim["id"])])
        client.edit("add", image=0, points=[BARE])
        while state["marks"] < 16:
            state = put_right(client, client.get("state"))
        state = client.wait(lambda state: state["model"]["kind"] == "taught" and not state["jobs"])
        assert state["count"]["stale"] and state["model"]["accuracy"]["checked"] > 0
        squares = [each["box"] for each in client.get("images/0/shapes")["squares"] if each["checked"]]
        checked = [client.places(box=box) for box in squares]

        client.post("count")
        state = client.wait(lambda state: not state["count"]["stale"])
        shown = client.shown()[["x", "y"]].to_numpy()
        assert state["totals"]["total"] == len(shown) == pytest.approx(len(TRUTH), rel=0.1)
        assert BARE in shown.tolist() and np.hypot(*(shown - victim[["x", "y"]].to_numpy()).T).min() > 1
        assert [client.places(box=box) for box in squares] == checked

        client.edit("threshold", value=0.45)
        client.post("audit", quadrats=12)
        client.wait(lambda state: state["audit"])
        with pytest.raises(RefusedError, match="Count quadrat 1 first"):
            client.get("audit/estimate")
        count_quadrats(client)
        client.post("audit", quadrats=3, more=True)
        assert client.wait()["audit"] == {"quadrats": 15, "done": 12, "next": 13, "stale": False}
        count_quadrats(client)
        estimate = client.get("audit/estimate")
        assert estimate["low"] <= len(TRUTH) <= estimate["high"] and not estimate.pop("warnings")

        total, handover = client.get("state")["totals"]["total"], client.get("handover")
        files = {each["id"]: client.download(each["id"]) for each in handover["downloads"]}
        assert [warnings for _, warnings in files.values() if warnings] == []
        files = {name: path for name, (path, _) in files.items()}
        form = {"taxon": "Phoenicopterus roseus", "date": "1/6/2024x", "observer": "A", "licence": "CC0"}
        with pytest.raises(RefusedError, match="1/6/2024x"):
            client.download("archive", **form)
        archive, warnings = client.download("archive", **form | {"date": "2024-06-01"})
        with zipfile.ZipFile(archive) as parts:
            occurrences = pandas.read_csv(parts.open("occurrence.csv"))
            measurements = pandas.read_csv(parts.open("extendedmeasurementorfact.csv"))
        assert len(warnings) == 1 and "too few to trust" in warnings[0]
        assert occurrences["organismQuantity"].tolist() == [total]
        assert estimate["total"] in measurements["measurementValue"].tolist()
        assert client.get("handover")["archive"]["fields"][0]["value"] == form["taxon"]
        assert client.edit("threshold", value=None)["audit"]["stale"]
        assert not client.post("undo")["audit"]["stale"]
        folder = client.folder

    result = folder / "colony.gpkg"
    assert geoppd.audit.estimate(result, files["quadrats"]) == estimate
    assert pandas.read_csv(files["estimate"])["total"][0] == estimate["total"]
    report = files["report"].read_text(encoding="utf-8")
    assert f"{estimate['total']:,}" in report and f"--model {files['model'].name} " in report
    assert read_record(result).summary.model.sha256 == file_digest(files["model"])
    assert pandas.read_csv(files["table"])["count"].sum() == total
    for layer in (result, files["gpkg"], files["csv"], files["geojson"], files["parquet"]):
        assert geoppd.count(layer)["count"].sum() == total
    assert {"colony.shp", "colony.prj"} <= set(zipfile.ZipFile(files["shp"]).namelist())
    edits = edits_of(result)
    assert BARE in edits.added[["x_px", "y_px"]].round(2).to_numpy().tolist() and len(edits.deleted)
    for labels in (result, folder / "labels.gpkg"):
        (labelled,) = read_labels(labels, image=image, patches=folder / "squares.gpkg")
        assert len(labelled.points) == sum(map(len, checked)) and len(labelled.present)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "ARCHIVE").mkdir()
    shutil.copy(image, "ARCHIVE")
    assert CliRunner().invoke(main, shlex.split(handover["command"])[1:]).exit_code == 0
    assert pandas.read_csv("results/summary.csv")["count"][0] == pytest.approx(edits.detected, abs=1)
