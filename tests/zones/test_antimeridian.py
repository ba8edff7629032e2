"""A reef across 180 degrees is counted as any other, whatever the CRS of its image, its zones and its result."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Transformer

import geoppd
from geoppd.base.wrapping import in_one_piece, near
from geoppd.results.edits import edits_of
from geoppd.vector.result import read_result

WGS84, UTM, MERCATOR = CRS(4326), CRS(32760), CRS(3857)
EAST, NORTH = Transformer.from_crs(WGS84, UTM, always_xy=True).transform(180, -16.8)
OPTIONS = {"size": ("5px", "9px"), "evidence": "contrast", "polarity": "bright"}
# 120 by 60 pixels of 10 cm, with 180 degrees down the middle, and through the middle column of birds.
PLACES = {
    "UTM": (UTM, Affine(0.1, 0, EAST - 6, 0, -0.1, NORTH)),
    "degrees past 180": (WGS84, Affine(0.1 / 106_600, 0, 180 - 6 / 106_600, 0, -0.1 / 110_670, -16.8)),
    "degrees before -180": (WGS84, Affine(0.1 / 106_600, 0, -180 - 6 / 106_600, 0, -0.1 / 110_670, -16.8)),
    "Mercator": (MERCATOR, Affine(0.10443, 0, 20_037_508.343 - 6.266, 0, -0.10508, -1_897_555.78)),
}
BIRDS, AREA_M2 = 15, 72


@pytest.fixture(scope="module", params=PLACES)
def reef(request, tmp_path_factory):
    crs, transform = PLACES[request.param]
    y, x = np.mgrid[:60, :120] + 0.5
    is_bird = (np.hypot((x + 10) % 20 - 10, y % 20 - 10) < 3.3) & (np.abs(x - 60) < 50)
    pixels = (70 + 120 * is_bird + np.random.default_rng(0).normal(0, 3, x.shape)).astype("uint8")
    path = tmp_path_factory.mktemp("reef") / "reef.tif"
    with rasterio.open(path, "w", "GTiff", 120, 60, 1, crs, transform, "uint8") as image:
        image.write(pixels, 1)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.geojson", {}),
        ("a.geojson", {"geometry": "ellipse"}),
        ("a.kml", {"geometry": "ellipse"}),
        ("a.csv", {"geometry": "ellipse", "crs": 4326}),
        ("a.gpkg", {}),
        ("a.shp", {"geometry": "ellipse", "crs": 3857}),
    ],
)
def test_a_result_has_its_count_and_area(reef, tmp_path, name, options):
    geoppd.detect_to_file(reef, path := tmp_path / name, **OPTIONS, **options)
    table = geoppd.count(path)
    assert (table["count"].item(), table["area_m2"].item()) == (BIRDS, pytest.approx(AREA_M2, rel=0.005))
    assert not edits_of(path).is_changed
    objects, _, footprint = read_result(path)
    assert objects.to_crs(UTM).area.max() < 1
    if "geometry" not in options:
        assert objects.intersects(footprint.buffer(1e-9)).all()
    if path.suffix == ".csv":
        assert np.abs(pd.read_csv(path)["longitude"].abs() - 179.9999).max() <= 0.0001 + 1e-9
    if path.suffix == ".geojson":
        shapes = [shapely.geometry.shape(row["geometry"]) for row in json.loads(path.read_text())["features"]]
        assert np.abs(shapely.get_coordinates(shapes)[:, 0]).max() <= 180


def drawn(kind):
    """The reef but for its western column of birds."""
    zone = gpd.GeoSeries([shapely.box(EAST - 3, NORTH - 20, EAST + 20, NORTH + 20)], crs=UTM)
    west, south, east, north = 180 - 3 / 106_600, -16.81, 180.001, -16.79
    shapes = {
        "past 180": shapely.box(west, south, east, north),
        "before -180": shapely.box(west - 360, south, east - 360, north),
        "split": shapely.multipolygons(shapely.box([west, -180], south, [180, east - 360], north)),
    }
    return gpd.GeoSeries([shapes[kind]], crs=WGS84) if kind in shapes else zone.to_crs(kind)


@pytest.mark.parametrize("kind", [32760, 4326, 3857, "past 180", "before -180", "split"])
def test_zones_and_exclusions(reef, tmp_path, kind):
    summary = geoppd.detect_to_file(reef, tmp_path / "a.geojson", zones=drawn(kind), **OPTIONS)
    assert (summary["count"], summary["area_m2"]) == (12, pytest.approx(54, rel=0.02))
    table = geoppd.count(tmp_path / "a.geojson")
    assert (table["count"].item(), table["area_m2"].item()) == (12, pytest.approx(54, rel=0.02))
    assert len(geoppd.detect(reef, exclude=drawn(kind), **OPTIONS)) == 3


def test_boxes_on_both_sides_compete():
    boxes = shapely.box(EAST + np.array([-2, -0.9, 5]), NORTH, EAST + np.array([1, 2.1, 8]), NORTH + 3)
    layer = gpd.GeoDataFrame({"score": [0.9, 0.8, 0.7]}, geometry=boxes, crs=UTM)
    assert geoppd.select(layer.to_crs(WGS84))["score"].tolist() == [0.9, 0.7]


def test_wide_and_distant_shapes_keep_their_ground():
    world, band, greenwich = shapes = shapely.box([-180, -170, -1], [-90, 0, 50], [180, 170, 1], [90, 1, 52])
    assert in_one_piece(shapes, WGS84).tolist() == shapes.tolist()
    assert shapely.area(near(shapes, WGS84, 180)).tolist() == shapely.area(shapes).tolist()
    assert near(world, WGS84, 180).contains(shapely.box(179, 0, 181, 1))
    assert not near(band, WGS84, 180).intersects(shapely.Point(180, 0.5))
    assert not near(greenwich, WGS84, 180).intersects(shapely.Point(180, 51))


@pytest.mark.parametrize("crs", [UTM, CRS(3031), CRS("ESRI:54008"), CRS(2193), None])
def test_other_maps_do_not_repeat(crs):
    assert near(xy := np.array([[9e7, 0.0]]), crs, 0) is xy
