"""What a person changed in a result, in every format."""

import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import CRS
from vector.samples import UTM, record_of, save_edits

from geoppd import InputError
from geoppd.results.edits import edits_of
from geoppd.vector import writer
from geoppd.vector.formats import FORMATS
from geoppd.vector.record import sidecar_path
from geoppd.vector.result import read_result

COUNT = 20
XY = np.random.default_rng(0).uniform(5, 995, (COUNT, 2)).round(3)
IMAGE = {"crs": CRS(UTM).to_wkt(), "transform": [0.1, 0, 500_000, 0, -0.1, 6_000_000]}
RELEASED = Path(__file__).parents[1] / "released/0.1.0/results"

each_format = pytest.mark.parametrize("suffix", FORMATS)


def on_map(xy):
    return shapely.points(np.multiply(xy, (0.1, -0.1)) + np.array([500_000, 6_000_000]))


def detected(path, classes=("pup", "cow"), geometry="Point", count=COUNT, **options):
    shapes = on_map(XY) if geometry == "Point" else shapely.buffer(on_map(XY), 0.3)
    rows = gpd.GeoDataFrame(
        {"id": np.arange(COUNT) + 1, "x_px": XY[:, 0], "y_px": XY[:, 1]}, geometry=shapes, crs=UTM
    )
    rows["score"] = 0.5
    if classes:
        rows["class"] = np.resize(classes, COUNT)
    with writer.LayerWriter(path, crs=UTM, geometry_type=geometry, **options) as layer:
        layer.write(rows[:count])
        layer.finish(record_of(IMAGE, {"count": count}))
    return path


def sizes(edits):
    return tuple(map(len, (edits.added, edits.deleted, edits.moved, edits.reclassified)))


@each_format
@pytest.mark.parametrize(("geometry", "count"), [("Point", COUNT), ("Polygon", COUNT), ("Point", 0)])
def test_a_fresh_result_has_no_edits(tmp_path, suffix, geometry, count):
    edits = edits_of(detected(tmp_path / f"a{suffix}", geometry=geometry, count=count))
    assert (sizes(edits), edits.detected, edits.is_changed) == ((0, 0, 0, 0), count, False)


@each_format
def test_each_kind_of_edit(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(writer, "BUFFER_ROWS", 3)
    path = detected(tmp_path / f"a{suffix}")
    rows = read_result(path).objects.to_crs(UTM)
    rows.loc[4, "geometry"] = on_map(XY[4] + (3, 4))
    rows.loc[6, "class"] = "bull"
    # QGIS copies the attributes of what is pasted. Here the copy even comes before its original.
    pasted = rows.loc[[8]].set_geometry(on_map([(500, 500)]), crs=UTM)
    drawn = gpd.GeoDataFrame({"class": ["cow"]}, geometry=on_map([(10, 20)]), crs=UTM)
    save_edits(path, pd.concat([pasted, rows.drop(index=[1, 19]), drawn]))

    edits = edits_of(path)
    assert (sizes(edits), edits.is_changed) == ((2, 2, 1, 1), True)
    assert edits.added.round(2).to_numpy().tolist() == [[500, 500, "pup"], [10, 20, "cow"]]
    assert edits.added.index.tolist() == [0, 19]
    assert edits.deleted.to_numpy().tolist() == [[2, *XY[1], "cow"], [20, *XY[19], "cow"]]
    moved = edits.moved[["id", "x_px", "y_px", "old_x_px", "old_y_px"]].to_numpy()[0]
    assert moved == pytest.approx([5, *(XY[4] + (3, 4)), *XY[4]], abs=0.01)
    assert edits.reclassified[["id", "class", "old_class"]].to_numpy().tolist() == [[7, "bull", "pup"]]


@each_format
def test_one_attribute_is_a_change(tmp_path, suffix):
    path = detected(tmp_path / f"a{suffix}")
    rows = read_result(path).objects
    rows.loc[3, "score"] = 0.6
    edits = edits_of(save_edits(path, rows))
    assert (sizes(edits), edits.is_changed) == ((0, 0, 0, 0), True)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(id=np.arange(len(rows)) + 1),
        lambda rows: rows.drop(columns=["id", "x_px", "y_px", "class"]),
        lambda rows: rows[::-1].to_crs(3857),
        lambda rows: rows.rename(columns=lambda name: name if name == "geometry" else name.upper()),
    ],
)
def test_objects_are_known_by_their_places_when_ids_fail(tmp_path, change):
    path = detected(tmp_path / "a.fgb")
    change(read_result(path).objects.drop(index=2)).to_file(path)
    edits = edits_of(path)
    assert (sizes(edits), edits.deleted["id"].tolist()) == ((0, 1, 0, 0), [3])


def test_a_copy_pasted_on_the_spot_is_added(tmp_path):
    path = detected(tmp_path / "a.gpkg", to_crs=4326)
    rows = read_result(path).objects
    edits = edits_of(save_edits(path, pd.concat([rows, rows[:1]])))
    assert (sizes(edits), edits.added.index.tolist()) == ((1, 0, 0, 0), [COUNT])


def test_classes_typed_into_a_result_that_had_none(tmp_path):
    path = detected(tmp_path / "a.shp", classes=None)
    typed = [" kiwi\N{COMBINING MACRON} ", "", *[None] * (COUNT - 2)]
    edits = edits_of(save_edits(path, read_result(path).objects.assign(Class=typed)))
    assert edits.reclassified["class"].tolist() == ["kiwī"]
    assert edits.reclassified["old_class"].isna().all()


def test_an_image_bent_by_control_points(tmp_path):
    shapes = on_map(XY + np.array([7, 0]))
    rows = gpd.GeoDataFrame(
        {"id": np.arange(COUNT) + 1, "x_px": XY[:, 0], "y_px": XY[:, 1]}, geometry=shapes, crs=UTM
    )
    with writer.LayerWriter(path := tmp_path / "a.gpkg", crs=UTM, geometry_type="Point") as layer:
        layer.write(rows)
        layer.finish(record_of(IMAGE | {"bend": [[[7.0]], [[0.0]]]}))
    assert not edits_of(path).is_changed


@each_format
def test_a_result_of_format_1_tells_what_it_can(tmp_path, suffix):
    path = shutil.copytree(RELEASED, tmp_path / "results") / f"birds{suffix}"
    assert not edits_of(path).is_changed
    rows = read_result(path).objects.to_crs(32631)
    last = len(rows) - 1
    assert edits_of(save_edits(path, rows.assign(note="seen"))).is_changed
    rows.loc[4, "geometry"] = shapely.affinity.translate(rows.geometry[4], 0.3)
    drawn = gpd.GeoDataFrame(geometry=[shapely.Point(630_008, 4_809_995)], crs=32631)
    edits = edits_of(save_edits(path, pd.concat([rows.drop(index=[1, last]), rows[:1], drawn])))
    assert (sizes(edits), edits.deleted["id"].tolist()) == ((2, 2, 1, 0), [2, last + 1])
    assert edits.deleted["x_px"].isna().all()
    assert (edits.moved["x_px"] - edits.moved["old_x_px"]).item() == pytest.approx(3, abs=0.01)


def test_a_layer_without_a_record_has_no_edits_to_tell(tmp_path):
    sidecar_path(path := detected(tmp_path / "a.shp")).unlink()
    assert edits_of(path) is None


@pytest.mark.parametrize("damage", [{"data": "AAAA"}, {"rows": 7}, {"rows": 21}, {"classes": []}])
def test_damaged_originals_do_not_stop_a_count(tmp_path, damage):
    sidecar = sidecar_path(path := detected(tmp_path / "a.shp"))
    stored = json.loads(sidecar.read_text())
    stored["originals"][0] |= damage
    sidecar.write_text(json.dumps(stored))
    assert len(read_result(path).objects) == COUNT
    with pytest.raises(InputError, match="damaged"):
        edits_of(path)
