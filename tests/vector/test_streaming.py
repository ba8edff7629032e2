"""Reading a result in parts gives what reading it whole does."""

import geopandas
import numpy as np
import pandas
import pytest
import shapely
from survey.colonies import OPTIONS, colony, polygons

import geoppd
from geoppd.results.survey import read_survey
from geoppd.vector import streaming
from geoppd.vector.formats import FORMATS
from geoppd.vector.record import SelectionRecord
from geoppd.vector.writer import LayerWriter
from geoppd.zones import placement


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return colony(tmp_path_factory.mktemp("colony") / "a.tif")


def assert_same(path, monkeypatch, **options):
    whole = read_survey(path, **options)
    monkeypatch.setattr(streaming, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(placement, "_POINTS_AT_ONCE", 5)
    parts = read_survey(path, columns=["class", "score"], **options)
    assert list(parts.objects) == [name for name in ("class", "score") if name in whole.objects]
    assert parts.objects.equals(whole.objects[list(parts.objects)])
    np.testing.assert_array_equal(parts.xy, whole.xy)
    np.testing.assert_array_equal(parts.members, whole.members)
    assert (parts.footprint, parts.outside, parts.detection) == (
        whole.footprint,
        whole.outside,
        whole.detection,
    )
    return parts


@pytest.mark.parametrize("geometry", ["point", "ellipse"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format(image, tmp_path, monkeypatch, suffix, geometry):
    geoppd.detect_to_file(image, path := tmp_path / f"a{suffix}", geometry=geometry, **OPTIONS)
    zones = polygons(image, [(0, 0, 64, 128), (30, 0, 100, 60)], name=["a", "b"])
    assert assert_same(path, monkeypatch, zones=zones).outside > 0


@pytest.mark.parametrize("classes", [[], ["=1", "NA", None, "007"]])
def test_the_classes_of_a_csv_stay_text(tmp_path, monkeypatch, classes):
    points = shapely.points(np.ones((len(classes), 2)))
    frame = geopandas.GeoDataFrame({"class": pandas.array(classes, "str")}, geometry=points, crs=32620)
    with LayerWriter(path := tmp_path / "a.csv", crs=frame.crs, geometry_type="Point") as writer:
        writer.write(frame)
        writer.finish(SelectionRecord(source="", settings={}, summary={}))
    assert assert_same(path, monkeypatch).objects["class"].equals(frame["class"])


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".geojson"])
def test_a_layer_after_a_gis(tmp_path, monkeypatch, suffix):
    odd = [None, shapely.Point(), shapely.MultiPoint([(1, 2), (3, 4)]), shapely.Point(5, 6, 7)]
    shapes = [*shapely.points(np.arange(20.0).reshape(10, 2)), *odd]
    frame = geopandas.GeoDataFrame({"Class": [1, 2] * 6 + [None, 3]}, geometry=shapes, crs=4326)
    (frame.to_parquet if suffix == ".parquet" else frame.to_file)(path := tmp_path / f"a{suffix}")
    assert len(assert_same(path, monkeypatch).xy) == 13
