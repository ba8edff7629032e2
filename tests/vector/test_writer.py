"""Every format reads back with the right place, CRS, columns and count."""

import csv
import json
import re
import subprocess
import tracemalloc
from itertools import pairwise
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow
import pyogrio
import pytest
import shapely
from pyproj import CRS
from vector.samples import FOOTPRINT, RECORD, TYPED_RECORD, UTM, objects, write

from geoppd import InputError, OutputError, SettingError
from geoppd.vector import writer
from geoppd.vector.formats import FORMATS
from geoppd.vector.result import read_record, read_result

each_format = pytest.mark.parametrize("suffix", FORMATS)
each_geometry = pytest.mark.parametrize("geometry", ["Point", "Polygon"])
each_count = pytest.mark.parametrize("count", [0, 7])
DEGREES_ONLY = (".geojson", ".kml")


def assert_same_objects(actual, expected):
    assert list(actual.columns) == list(expected.columns)
    pd.testing.assert_frame_equal(
        actual.drop(columns="geometry"), expected.drop(columns="geometry"), check_dtype=False
    )
    placed = actual.geometry if actual.crs is None else actual.geometry.to_crs(expected.crs)
    assert (shapely.hausdorff_distance(placed.array, expected.geometry.array) < 1e-3).all()


@each_format
@each_geometry
@each_count
def test_reads_back(tmp_path, suffix, geometry, count):
    expected = objects(count, geometry)
    result = read_result(write(tmp_path / f"nests{suffix}", expected, geometry_type=geometry))
    assert_same_objects(result.objects, expected)
    assert result.objects["id"].dtype.kind == "i"
    assert result.objects.crs == (4326 if suffix in DEGREES_ONLY else UTM)
    assert result.record == RECORD
    assert read_record(tmp_path / f"nests{suffix}") == TYPED_RECORD
    footprint = gpd.GeoSeries([result.footprint], crs=result.objects.crs).to_crs(UTM)[0]
    assert footprint.hausdorff_distance(FOOTPRINT) < 1e-3


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".fgb"])
@each_geometry
@each_count
def test_plain_geopandas_gives_the_objects_without_a_warning(tmp_path, suffix, geometry, count):
    expected = objects(count, geometry)
    path = write(tmp_path / f"nests{suffix}", expected, geometry_type=geometry)
    assert_same_objects(gpd.read_file(path), expected)
    assert pyogrio.read_info(path)["geometry_type"] == geometry


@pytest.mark.needs("ogrinfo")
@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != ".parquet"])
@pytest.mark.parametrize(("count", "geometry"), [(0, "Point"), (7, "Point"), (7, "Polygon")])
def test_ogrinfo_gives_no_warning(tmp_path, suffix, count, geometry):
    # An image of the same name moves a GeoPackage's style inside it.
    inputs = [tmp_path / "nests.tif"] if geometry == "Polygon" else []
    path = write(tmp_path / f"nests{suffix}", objects(count, geometry), geometry_type=geometry, inputs=inputs)
    run = subprocess.run(["ogrinfo", "-ro", "-al", path], capture_output=True, text=True, check=True)
    assert run.stderr == ""
    assert len(re.findall(r"OGRFeature\((?:objects|nests)\)", run.stdout)) == count
    if suffix != ".csv":
        assert f'"EPSG",{4326 if suffix in DEGREES_ONLY else UTM}]]' in run.stdout


@each_format
def test_batches_of_any_size_keep_their_order(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(writer, "BUFFER_ROWS", 4)
    expected = objects(40)
    expected["zone"] = pd.Series([None] * 20 + ["Península"] * 20, dtype=object)
    edges = [0, 0, 1, 2, 9, 9, 20, 39, 40, 40]
    batches = [expected.iloc[start:stop] for start, stop in pairwise(edges)]
    batches[0] = batches[0].astype({"id": float, "score": object})
    actual = read_result(write(tmp_path / f"nests{suffix}", *batches)).objects
    assert actual["zone"].isna().tolist() == [True] * 20 + [False] * 20
    assert actual["zone"].iloc[-1] == "Península"
    assert_same_objects(actual.drop(columns="zone"), expected.drop(columns="zone"))


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BUFFER_ROWS", 1000)
    batch = objects(1000)

    def held_after(batches):
        with writer.LayerWriter(tmp_path / "nests.gpkg", crs=UTM, geometry_type="Point") as layer:
            tracemalloc.start()
            for _ in range(batches):
                layer.write(batch.copy())
            held = tracemalloc.get_traced_memory()[0] + pyarrow.total_allocated_bytes()
            tracemalloc.stop()
        return held

    assert held_after(40) < held_after(4) + 300_000


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".parquet", ".fgb", ".csv"])
@each_geometry
def test_reprojects(tmp_path, suffix, geometry):
    expected = objects(5, geometry)
    result = read_result(write(tmp_path / f"a{suffix}", expected, geometry_type=geometry, to_crs="EPSG:4326"))
    assert result.objects.crs == 4326
    assert result.objects.total_bounds == pytest.approx([15, 54.148, 15, 54.148], abs=0.01)
    assert result.objects.intersects(result.footprint).all()
    assert_same_objects(result.objects, expected)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".parquet", ".fgb", ".csv"])
def test_plain_photo_has_no_crs(tmp_path, suffix):
    expected = objects(5, crs=None).assign(length_m=np.nan)
    result = read_result(write(tmp_path / f"a{suffix}", expected))
    assert result.objects.crs is None
    assert result.footprint == FOOTPRINT
    assert_same_objects(result.objects, expected)


@pytest.mark.parametrize("suffix", [".gpkg", ".csv"])
def test_local_crs_is_kept(tmp_path, suffix):
    local = CRS('LOCAL_CS["Site grid",UNIT["metre",1]]')
    assert read_result(write(tmp_path / f"a{suffix}", objects(3, crs=local))).objects.crs.name == "Site grid"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.geojson", {"crs": None}, "GeoJSON needs a place on Earth"),
        ("a.kml", {"crs": 'LOCAL_CS["Site",UNIT["metre",1]]'}, "KML needs a place on Earth"),
        ("a.gpkg", {"crs": None, "to_crs": 4326}, "--crs 4326 needs a place on Earth"),
        ("a.geojson", {"crs": UTM, "to_crs": "EPSG:3857"}, "always in longitude and latitude"),
        ("a.gpkg", {"crs": UTM, "to_crs": "EPSG:0"}, "'EPSG:0' is not a known CRS"),
        ("a.gpkg", {"crs": UTM, "to_crs": "EPSG:5703"}, "not a map CRS"),
    ],
)
def test_impossible_crs_is_refused_at_once(tmp_path, name, options, message):
    with pytest.raises(SettingError, match=message):
        writer.LayerWriter(tmp_path / name, geometry_type="Point", **options)


def test_objects_beyond_the_new_crs_are_refused(tmp_path):
    with pytest.raises(SettingError, match="outside the area"):
        write(tmp_path / "a.gpkg", objects(2), to_crs="+proj=ortho +lat_0=-54 +lon_0=-165")
    assert not list(tmp_path.iterdir())


def test_geojson_follows_rfc_7946(tmp_path):
    clockwise = objects(1, "Polygon").pipe(
        lambda frame: frame.set_geometry(frame.orient_polygons(exterior_cw=True))
    )
    content = json.loads(write(tmp_path / "a.geojson", clockwise, geometry_type="Polygon").read_text())
    assert "crs" not in content
    assert shapely.geometry.shape(content["features"][0]["geometry"]).exterior.is_ccw


def test_csv_has_degrees_and_no_formulas(tmp_path):
    names = ["=1+1", "+A1", "-2", "@SUM(A1)", " =1", "007"]
    expected = objects(6).assign(zone=names, score=-1.5).rename(columns={"x_px": "=x"})
    path = write(tmp_path / "a.csv", expected)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["zone"] for row in rows] == ["'=1+1", "'+A1", "'-2", "'@SUM(A1)", "' =1", "007"]
    assert "'=x" in rows[0]
    assert rows[0]["score"] == "-1.5"
    degrees = expected.to_crs(4326).geometry
    assert [float(row["longitude"]) for row in rows] == pytest.approx(degrees.x.tolist(), abs=1e-9)
    assert [float(row["latitude"]) for row in rows] == pytest.approx(degrees.y.tolist(), abs=1e-9)
    restored = read_result(path).objects
    assert restored["zone"].tolist() == names
    assert "=x" in restored


@each_format
def test_users_own_columns_survive(tmp_path, suffix):
    expected = objects(2).assign(
        fid=[5, 5],
        geom=["a", "b"],
        confidence_first=[0.5, 0.25],
        confidence_second=[0.75, 1.0],
        label=pd.Categorical(["<b>&adult", 'a,"b"']),
        mixed=[1, "two"],
    )
    actual = read_result(write(tmp_path / f"a{suffix}", expected)).objects
    for name in ("fid", "geom", "confidence_first", "confidence_second", "label"):
        assert actual[name].tolist() == expected[name].tolist()
    assert actual["mixed"].tolist() == ["1", "two"]


@each_format
def test_dates_and_flags_are_written(tmp_path, suffix):
    frame = objects(2).assign(seen=pd.to_datetime(["2024-01-02", "2024-03-04"]), checked=[True, False])
    actual = read_result(write(tmp_path / f"a{suffix}", frame)).objects
    assert pd.to_datetime(actual["seen"]).dt.month.tolist() == [1, 3]
    assert actual["checked"].nunique() == 2


@each_format
def test_names_in_capitals_and_with_odd_characters(tmp_path, suffix):
    path = write(tmp_path / f"Île 100% #2.v1{suffix.upper()}", objects(3))
    assert len(read_result(path).objects) == 3
    assert read_record(path) == TYPED_RECORD


@each_geometry
def test_shapefile_limit_is_met_while_writing(tmp_path, monkeypatch, geometry):
    frame = objects(100, geometry)
    write(tmp_path / "whole.shp", frame, geometry_type=geometry)
    largest = max(path.stat().st_size for path in tmp_path.iterdir())
    monkeypatch.setattr(writer, "BUFFER_ROWS", 10)
    monkeypatch.setattr(writer, "SHAPEFILE_MAX_BYTES", largest * 1.03)
    write(tmp_path / "fits.shp", frame, geometry_type=geometry)
    monkeypatch.setattr(writer, "SHAPEFILE_MAX_BYTES", largest * 0.97)
    layer = writer.LayerWriter(tmp_path / "a.shp", crs=UTM, geometry_type=geometry)
    with layer, pytest.raises(OutputError, match="100 objects pass the 2 GB limit"):
        layer.write(frame)


def test_shapefile_does_not_cut_text(tmp_path):
    with pytest.raises(OutputError, match="'note' has text of 300 bytes"):
        write(tmp_path / "a.shp", objects(1).assign(note="é" * 150))


@each_geometry
def test_style_is_an_outline(tmp_path, geometry):
    write(tmp_path / "nests.gpkg", objects(1, geometry), geometry_type=geometry)
    style = ElementTree.parse(tmp_path / "nests.qml")
    assert style.find(".//symbol").get("type") == {"Point": "marker", "Polygon": "fill"}[geometry]
    assert style.find(".//Option[@name='color']").get("value") == "0,0,0,0"


def test_style_does_not_reach_an_image_of_the_same_name(tmp_path):
    path = write(tmp_path / "site.gpkg", objects(2), inputs=[tmp_path / "site.tif"])
    assert list(tmp_path.iterdir()) == [path]
    # The filter with which QGIS looks for a style.
    where = "f_table_schema='' AND f_table_name='objects' AND f_geometry_column='geom' AND useAsDefault"
    assert "SimpleMarker" in gpd.read_file(path, layer="layer_styles", where=where)["styleQML"].item()
    assert len(gpd.read_file(path, layer=0)) == 2


def test_users_style_is_left_alone(tmp_path):
    (tmp_path / "nests.qml").write_text("<qgis/>")
    write(tmp_path / "nests.shp", objects(1), overwrite=True)
    assert (tmp_path / "nests.qml").read_text() == "<qgis/>"


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_newer_format_is_refused(tmp_path, suffix, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("geoppd.vector.writer.FORMAT_VERSION", 3)
        path = write(tmp_path / f"a{suffix}", objects(1))
    with pytest.raises(InputError, match=r"result format 3.*Upgrade"):
        read_result(path)
