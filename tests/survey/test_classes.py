"""Counts by class, of layers whose classes were typed or came from a model."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from survey.colonies import FLAGS, OPTIONS, colony, in_box, polygons

import geoppd
from geoppd.base.errors import SettingError
from geoppd.survey.tables import read_batch, read_counts
from geoppd.survey.trends import plot_trends
from geoppd_cli.main import main

WEST, EAST, AWAY = (0, 0, 64, 128), (64, 0, 128, 128), (500, 0, 600, 9)
DOUBT = "The detector does not seem to see these objects."


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def seals():
    """A result whose model knows pups, cows and bulls, and found no bull."""
    found = geoppd.detect(colony(Path("a.tif")), output="seals.csv", **OPTIONS)
    found["class"] = ["pup" if number % 3 else "cow" for number in found.id]
    pandas.read_csv("seals.csv").assign(**{"class": found["class"]}).to_csv("seals.csv", index=False)
    sidecar = Path("seals.csv.geoppd.json")
    stored = json.loads(sidecar.read_text())
    classes = {name: int((found["class"] == name).sum()) for name in ("pup", "cow", "bull")}
    stored["record"]["summary"] |= {"classes": classes, "doubt": DOUBT}
    sidecar.write_text(json.dumps(stored))
    return found


def type_classes(layer, *names):
    with closing(sqlite3.connect(layer)) as database, database:
        database.execute("ALTER TABLE objects ADD COLUMN Class TEXT")
        # The triggers call functions that only GDAL has.
        for (trigger,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f'DROP TRIGGER "{trigger}"')
        database.executemany(
            "UPDATE objects SET Class = ? WHERE id = ?", zip(names, range(1, 99), strict=False)
        )


def test_every_zone_has_every_class(seals):
    table = geoppd.count("seals.csv", zones=polygons("a.tif", [WEST, EAST, AWAY], name=["w", "e", "away"]))
    assert table[["zone", "class"]].values.tolist() == [
        [zone, name] for zone in ("w", "e", "away") for name in ("pup", "cow", "bull")
    ]
    assert table["count"][:6].tolist() == [
        (in_box(seals, box) & (seals["class"] == name)).sum()
        for box in (WEST, EAST)
        for name in ("pup", "cow", "bull")
    ]
    assert table["count"][6:].isna().all()
    assert table.density_per_ha[:6].tolist() == pytest.approx(
        list((table["count"] / table.area_m2 * 1e4)[:6]), 1e-4
    )
    assert table.attrs["geoppd"]["classes"]["bull"] == 0


def test_classes_are_merged_and_left_out(seals):
    pups = int((seals["class"] == "pup").sum())
    cows = len(seals) - pups
    table = geoppd.count("seals.csv", merge={"adult": ["Cow", "bull"]})
    assert table.attrs["geoppd"]["classes"] == {"pup": pups, "adult": cows}
    assert geoppd.count("seals.csv", merge={"Pup": "cow"})["count"].tolist() == [len(seals), 0]
    shown = CliRunner().invoke(
        main, ["count", "seals.csv", "--merge", "adult=cow, bull", "--leave-out", "pup"]
    )
    assert shown.stdout.startswith(f"{cows} objects (adult {cows}); {pups} left out by class\n  {DOUBT}\n")
    for options, message in [
        ({"leave_out": "calf"}, "no class 'calf'.*pup, cow, bull"),
        ({"leave_out": "cow", "merge": {"adult": ["cow"]}}, "named twice"),
        ({"leave_out": ["pup", "cow", "bull"]}, "leaves no class"),
    ]:
        with pytest.raises(SettingError, match=message):
            geoppd.count("seals.csv", **options)


def test_typed_classes_count_and_a_single_class_keeps_its_columns():
    count = len(geoppd.detect(colony(Path("a.tif")), output="a.gpkg", **OPTIONS))
    table = geoppd.count("a.gpkg")
    assert "class" not in table
    assert table.attrs["geoppd"] == {"count": count, "outside": 0}
    with pytest.raises(SettingError, match="has no classes"):
        geoppd.count("a.gpkg", leave_out="rock")
    type_classes("a.gpkg", "pup", "Pup ", "cow", " ")
    assert geoppd.count("a.gpkg").attrs["geoppd"]["classes"] == {
        "cow": 1,
        "pup": 2,
        "unclassified": count - 3,
    }


@pytest.mark.parametrize("has_zones", [False, True])
def test_a_batch_by_class(has_zones):
    images = [colony(Path(f"archive/cape/{year}/a.tif")) for year in (2022, 2023, 2024)]
    options = OPTIONS | (
        {"zones": polygons(images[0], [(0, 0, 128, 128)], name=["beach"])} if has_zones else {}
    )
    plain = geoppd.batch("archive", "results", **options)
    count = plain["count"][0]
    assert "class" not in pandas.read_csv("results/counts.csv")
    type_classes("results/cape/2023/a.gpkg", "pup", "pup", "cow")
    type_classes("results/cape/2024/a.gpkg", "Pup")
    before_the_rerun = read_batch(Path("results"))

    table = geoppd.batch("archive", "results", **options)
    assert list(table) == [*plain, "count_cow", "count_pup", "count_unclassified"]
    assert table["count_pup"].fillna(-1).tolist() == [-1, 2, 1]
    assert table.attrs["geoppd"]["classes"] == {"cow": 1, "pup": 3, "unclassified": 3 * count - 4}
    for early, late in zip(before_the_rerun, read_batch(Path("results")), strict=True):
        pandas.testing.assert_frame_equal(early[late.columns], late, check_dtype=False)
    ax = plot_trends(read_counts(Path("results")), Figure().add_subplot())
    names = [text.get_text().removeprefix("beach, ") for text in ax.get_legend().get_texts()]
    lines = {name: line.get_ydata().tolist() for name, line in zip(names, ax.lines[::3], strict=True)}
    assert (lines["all classes"], lines["pup"]) == ([count] * 3, [2, 1])


def test_a_doubt_stands_beside_a_batchs_counts(monkeypatch):
    from geoppd.survey.summary import facts_of

    monkeypatch.setattr("geoppd.survey.runner.facts_of", lambda made: facts_of(made) | {"doubt": DOUBT})
    colony(Path("archive/a.tif"))
    assert f"a.tif: {DOUBT}" in CliRunner().invoke(main, ["batch", "archive", "-o", "results", *FLAGS]).stdout
    assert [table["doubt"].tolist() for table in read_batch(Path("results"))] == [[DOUBT], [DOUBT]]
