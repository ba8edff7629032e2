"""Overwriting never erases what a person made."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
from survey.colonies import OPTIONS, colony
from vector.samples import objects, save_edits, snapshot, write

import geoppd
from geoppd import GeoppdWarning, OutputError
from geoppd.base.tables import write_table
from geoppd.vector import writer
from geoppd.vector.formats import FORMATS
from geoppd.vector.result import read_result

RELEASED = Path(__file__).parents[1] / "released/0.1.0/results"

each_format = pytest.mark.parametrize("suffix", FORMATS)


def set_aside_by(work, path):
    """Do the work, and give where it says that `path` went."""
    with pytest.warns(GeoppdWarning, match="was moved to") as said:
        work()
    [kept] = path.parent.glob(f"set-aside/*/{path.name}")
    assert [str(kept) in str(warning.message) for warning in said] == [True]
    return kept


def overwrite(path):
    kept = set_aside_by(lambda: write(path, objects(9), overwrite=True), path)
    assert len(read_result(path).objects) == 9
    return kept


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        # The spatial index's triggers call these.
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
            database.create_function(f"ST_{name}", 1, lambda _: 0)
        database.execute(statement)


@each_format
@pytest.mark.parametrize("geometry", ["Point", "Polygon"])
@pytest.mark.parametrize("count", [0, 9000])
def test_an_untouched_result_is_simply_replaced_even_in_a_copy(tmp_path, suffix, geometry, count):
    rows = objects(count if suffix == ".gpkg" else min(count, 5), geometry)
    rows = rows.assign(
        zone=pd.Series(["Île", "", None] * len(rows), dtype="str"), gap=float("nan"), zero=-0.0, seen=True
    )
    (tmp_path / "old").mkdir()
    write(tmp_path / f"old/a{suffix}", rows, geometry_type=geometry)
    copy = shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    write(copy / f"a{suffix}", objects(2), overwrite=True)
    assert not (copy / "set-aside").exists()


@each_format
def test_one_changed_attribute_is_kept_with_its_record(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", objects(3))
    rows = read_result(path).objects
    rows.loc[1, "score"] = 0.125
    kept = read_result(overwrite(save_edits(path, rows)))
    assert (kept.objects["score"][1], len(kept.objects)) == (0.125, 3)
    assert kept.record is not None and kept.footprint is not None


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE objects SET score = score + 1e-12 WHERE id = 2",
        "UPDATE objects SET score = NULL WHERE id = 2",
        "UPDATE objects SET note = 'b' WHERE id = 3",
        "UPDATE objects SET geom = (SELECT geom FROM objects WHERE id = 1) WHERE id = 2",
        "DELETE FROM objects WHERE id = 3",
        "DELETE FROM objects",
        "ALTER TABLE objects ADD COLUMN species TEXT",
        "ALTER TABLE objects RENAME COLUMN note TO remark",
    ],
)
def test_every_kind_of_edit_to_a_geopackage(tmp_path, statement):
    execute(path := write(tmp_path / "a.gpkg", objects(3).assign(note="a")), statement)
    edited = path.read_bytes()
    assert overwrite(path).read_bytes() == edited


def test_a_geopackage_that_was_only_opened_or_added_to_is_not_set_aside(tmp_path):
    execute(path := write(tmp_path / "a.gpkg", objects(3)), "PRAGMA journal_mode = WAL")
    objects(4).to_file(path, layer="mine")
    write(path, objects(2), overwrite=True)
    assert not (tmp_path / "set-aside").exists()
    assert len(gpd.read_file(path, layer="mine")) == 4


@pytest.mark.parametrize("name", ["objects", "Objects"])
def test_a_layer_of_the_users_own_by_our_name(tmp_path, name):
    objects(4).to_file(path := tmp_path / "a.gpkg", layer=name)
    objects(5).to_file(path, layer="mine")
    assert len(gpd.read_file(overwrite(path), layer=name)) == 4
    assert pyogrio.list_layers(path)[:2, 0].tolist() == ["objects", "mine"]


@each_format
def test_what_cannot_be_proved_untouched_is_kept(tmp_path, suffix):
    path = shutil.copytree(RELEASED, tmp_path / "results") / f"birds{suffix}"
    assert read_result(overwrite(path)).record["version"] == "0.1.0"
    (path := tmp_path / f"notes{suffix}").write_text("mine")
    assert overwrite(path).read_text() == "mine"


def test_two_edits_in_one_second_are_both_kept(tmp_path):
    for text in ("first", "second"):
        (tmp_path / "a.csv").write_text(text)
        with pytest.warns(GeoppdWarning):
            write(tmp_path / "a.csv", objects(1), overwrite=True)
    assert {path.read_text() for path in tmp_path.glob("set-aside/*/a.csv")} == {"first", "second"}


def test_after_a_failure_the_edited_result_is_where_it_was(tmp_path, monkeypatch):
    path = save_edits(write(tmp_path / "a.shp", objects(3)), objects(2))
    before = snapshot(tmp_path)

    def fail(*_, **__):
        raise OSError("no room")

    monkeypatch.setattr(writer, "publish", fail)
    with pytest.raises(OutputError):
        write(path, objects(5), overwrite=True)
    assert snapshot(tmp_path) == before


def test_detect_keeps_notes_in_the_table_of_zones(tmp_path):
    image, output = colony(tmp_path / "a.tif"), tmp_path / "birds.gpkg"
    area = geoppd.detect(image, **OPTIONS).union_all().envelope

    def detect(**options):
        geoppd.detect_to_file(image, output, overwrite=True, **OPTIONS, **options)

    for zones in (area, area, None, area):
        detect(zones=zones)
        assert (tmp_path / "birds.gpkg.zones.csv").exists() == (zones is not None)
    with (table := tmp_path / "birds.gpkg.zones.csv").open("a") as file:
        file.write("fog on the ridge\n")
    assert "fog" in set_aside_by(detect, output).with_name(table.name).read_text()


@pytest.mark.parametrize("suffix", [".csv", ".json", ".gpkg"])
def test_select_keeps_edits(tmp_path, suffix):
    (source := tmp_path / "boxes.json").write_text('[{"image_id": 1, "bbox": [0, 0, 9, 9], "score": 0.75}]')
    output = tmp_path / f"chosen{suffix}"
    for _ in range(2):
        geoppd.select(source, output=output, overwrite=True)
    if suffix == ".gpkg":
        execute(output, "UPDATE objects SET score = 0.25")
    else:
        output.write_text(output.read_text().replace("0.75", "0.25"))
    edited = output.read_bytes()
    assert (
        set_aside_by(lambda: geoppd.select(source, output=output, overwrite=True), output).read_bytes()
        == edited
    )


def test_a_table_that_someone_has_worked_on_is_kept(tmp_path):
    path = tmp_path / "counts.csv"
    for count in (1, 2):
        write_table(path, pd.DataFrame({"count": [count]}))
    pd.read_csv(path).assign(note="fog").to_csv(path)
    assert "fog" in set_aside_by(lambda: write_table(path, pd.DataFrame({"count": [3]})), path).read_text()
