"""Results that people have edited, saved again or damaged."""

import subprocess

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import shapely
from vector.samples import RECORD, UTM, objects, write

from geoppd import InputError
from geoppd.vector.formats import FORMATS
from geoppd.vector.layers import read_layer, read_polygons
from geoppd.vector.record import sidecar_path
from geoppd.vector.result import read_result

needs_gdal = pytest.mark.needs("ogr2ogr")


def gdal(*arguments):
    subprocess.run(arguments, check=True, capture_output=True)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_added_points_have_no_id(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", objects(3))
    added = gpd.GeoDataFrame(geometry=[shapely.Point(500_001, 6_000_001), None], crs=UTM)
    pyogrio.write_dataframe(added, path, layer=pyogrio.list_layers(path)[0, 0], append=True)
    result = read_result(path)
    assert result.objects["id"].isna().tolist() == [False, False, False, True]
    assert result.record == RECORD


@needs_gdal
def test_record_survives_editing_in_place(tmp_path):
    path = write(tmp_path / "a.gpkg", objects(3))
    for statement in (
        "DELETE FROM objects WHERE id = 2",
        "ALTER TABLE objects ADD COLUMN status TEXT",
        "ALTER TABLE objects RENAME TO nests",
    ):
        gdal("ogrinfo", path, "-sql", statement)
    objects(1).to_file(path, layer="mine")
    result = read_result(path)
    assert result.objects["id"].tolist() == [1, 3]
    assert "status" in result.objects
    assert result.record == RECORD


@needs_gdal
@pytest.mark.parametrize("geometry", ["Point", "Polygon"])
def test_copy_in_another_crs_keeps_its_footprint(tmp_path, geometry):
    path = write(tmp_path / "a.gpkg", objects(3, geometry), geometry_type=geometry)
    options = ["-t_srs", "EPSG:3857", "-nlt", f"MULTI{geometry}", "-dim", "XYZ"]
    gdal("ogr2ogr", *options, tmp_path / "copy.gpkg", path)
    result = read_result(tmp_path / "copy.gpkg")
    assert result.objects.geom_type.tolist() == [geometry] * 3
    assert not result.objects.has_z.any()
    assert result.objects.within(result.footprint).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
def test_layer_saved_under_a_new_name_has_no_record(tmp_path, suffix):
    objects(3).to_file(tmp_path / f"copy{suffix}")
    result = read_result(tmp_path / f"copy{suffix}")
    assert (len(result.objects), result.record, result.footprint) == (3, None, None)


def test_csv_saved_by_a_european_spreadsheet(tmp_path):
    path = write(tmp_path / "a.csv", objects(3))
    pd.read_csv(path).to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    restored = read_result(path).objects
    assert restored["score"].tolist() == pytest.approx(objects(3)["score"].tolist())
    assert restored.distance(objects(3)).max() < 1e-6


def test_csv_without_its_sidecar_is_placed_by_degrees(tmp_path):
    path = write(tmp_path / "a.csv", objects(3))
    sidecar_path(path).unlink()
    restored = read_result(path).objects
    assert restored["id"].tolist() == [1, 2, 3]
    assert restored.to_crs(UTM).distance(objects(3)).max() < 1e-6


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_truncated_file_is_an_error_not_a_lower_count(tmp_path, suffix, share):
    path = write(tmp_path / f"a{suffix}", objects(300))
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(InputError, match=f"a{suffix}"):
        read_result(path)


def test_truncated_attributes_are_an_error(tmp_path):
    path = write(tmp_path / "a.shp", objects(300))
    (tmp_path / "a.dbf").write_bytes((tmp_path / "a.dbf").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"a\.shp"):
        read_result(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_missing_file(tmp_path, suffix):
    with pytest.raises(InputError, match=r"(?i)no (such )?file"):
        read_result(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1}', '{"format_version": "x"}'])
def test_damaged_record(tmp_path, text):
    path = write(tmp_path / "a.shp", objects(1))
    sidecar_path(path).write_text(text)
    with pytest.raises(InputError, match="damaged"):
        read_result(path)


def test_choosing_among_layers(tmp_path):
    path = tmp_path / "survey.gpkg"
    objects(1).to_file(path, layer="adults")
    objects(2).to_file(path, layer="chicks")
    objects(3, "Polygon").to_file(path, layer="plots")
    assert len(read_polygons(path, prefer="patches")) == 3
    assert len(read_layer(f"{path}:Chicks", prefer="labels")) == 2
    with pytest.raises(InputError, match=r"several layers. Name one of adults, chicks, plots"):
        read_layer(path, prefer="labels", kind="Point")
    with pytest.raises(InputError, match="no layer 'eggs'"):
        read_layer(f"{path}:eggs", prefer="adults")
    with pytest.raises(InputError, match="holds a Point, but patches must be polygons"):
        read_polygons(f"{path}:adults", prefer="patches")


def test_crossed_outline_is_mended():
    bow_tie = gpd.GeoSeries([shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])])
    assert read_polygons(bow_tie, prefer="patches").area.item() == 2
