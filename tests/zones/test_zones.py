import json

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import shapely
from click.testing import CliRunner
from survey.colonies import FLAGS, OPTIONS, colony, in_box, polygons

import geoppd
from geoppd.base.errors import GeoppdWarning, InputError, OutputError, SettingError
from geoppd.raster.image import Raster
from geoppd.results.survey import read_survey
from geoppd.vector.shapes import centres, points_in
from geoppd.zones.layers import ZoneLayer, read_zones
from geoppd.zones.placement import Zones
from geoppd_cli.main import main

WEST, EAST, HALF_OFF, AWAY = (20, 20, 150, 280), (150, 20, 280, 280), (350, 0, 450, 100), (900, 0, 1000, 100)
ROCK = (100, 100, 200, 200)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return colony(tmp_path_factory.mktemp("zones") / "colony.tif", 400, 300, 700, cover=1)


@pytest.fixture(scope="module")
def everything(image):
    return geoppd.detect(image, **OPTIONS)


@pytest.fixture
def zones(image):
    return polygons(image, [WEST, EAST, HALF_OFF, AWAY], Name=["west", "=east", "édge", "away"])


def test_objects_and_table(image, everything, zones, tmp_path):
    output = tmp_path / "birds.gpkg"
    found = geoppd.detect(
        image, zones=zones.to_crs(4326), exclude=polygons(image, [ROCK]), output=output, **OPTIONS
    )
    inside = [in_box(everything, box) & ~in_box(everything, ROCK) for box in (WEST, EAST, HALF_OFF)]
    expected = everything[np.any(inside, axis=0)].reset_index(drop=True)
    pandas.testing.assert_frame_equal(found.drop(columns=["id", "zone"]), expected.drop(columns="id"))
    assert found.id.tolist() == list(range(1, len(found) + 1))
    assert (found.zone == "west").equals(in_box(found, WEST))

    table = geoppd.count(output)
    assert table.zone.tolist() == ["west", "=east", "édge", "away"]
    assert table["count"].tolist() == [*(int(each.sum()) for each in inside), pandas.NA]
    assert table.share_imaged.tolist() == pytest.approx([1, 1, 0.5, 0], abs=1e-4)
    assert table.area_m2.tolist() == pytest.approx([288, 288, 50, 0], rel=2e-3)
    assert table.density_per_ha[2] == pytest.approx(inside[2].sum() / 50 * 1e4, rel=2e-3)
    summary = found.attrs["geoppd"]["summary"]
    assert summary["area_m2"] == pytest.approx(626, rel=2e-3)
    assert summary["energy"] == pytest.approx(-found.score.sum(), abs=0.01)
    written = pandas.read_csv(tmp_path / "birds.gpkg.zones.csv")
    assert written.zone[1] == "'=east"
    assert written["count"].astype("Int64").equals(table["count"])


@pytest.mark.parametrize("tile_size", [None, 300])
def test_far_tiles_are_not_read_and_change_nothing(tmp_path, monkeypatch, tile_size):
    image = colony(tmp_path / "long.tif", 260, 2600, 9000, cover=1)
    box = (30, 1030, 200, 1270)
    everything = geoppd.detect(image, **OPTIONS)
    windows, read = [], Raster.read
    monkeypatch.setattr(Raster, "read", lambda self, window: windows.append(window) or read(self, window))
    monkeypatch.setattr("geoppd.raster.plane._CHUNK_PIXELS", 1)
    found = geoppd.detect(image, zones=polygons(image, [box]), tile_size=tile_size, **OPTIONS)
    expected = everything[in_box(everything, box)].reset_index(drop=True)
    assert len(expected) > 400
    pandas.testing.assert_frame_equal(found.drop(columns=["id", "zone"]), expected.drop(columns="id"))
    assert max(window.bottom for window in windows) <= 2048


@pytest.mark.parametrize("name", ["birds.shp", "birds.geojson", "birds.csv"])
def test_any_format_is_counted_alike(image, zones, tmp_path, name):
    summary = geoppd.detect_to_file(image, tmp_path / name, zones=zones, geometry="ellipse", **OPTIONS)
    table, expected = geoppd.count(tmp_path / name), pandas.DataFrame(summary["zones"])
    assert table["count"].equals(expected["count"].astype("Int64"))
    assert table.area_m2.tolist() == pytest.approx(expected.area_m2.tolist(), rel=1e-3)


def test_count_follows_edits(image, zones, tmp_path):
    output = tmp_path / "birds.shp"
    geoppd.detect_to_file(image, output, zones=zones, **OPTIONS)
    before = geoppd.count(output)["count"]
    objects = geopandas.read_file(output)
    first, second = objects.index[objects.zone == "west"][:2]
    objects.loc[first, "geometry"] = zones.centroid[1]
    added = geopandas.GeoDataFrame(geometry=polygons(image, [(360, 10, 362, 12), (0, 0, 2, 2)]).centroid)
    pandas.concat([objects.drop(second), added]).to_file(output)
    table = geoppd.count(output)
    assert (table["count"] - before)[:3].tolist() == [-2, 1, 1]
    assert table.attrs["geoppd"] == {"count": before.sum(), "outside": 1}
    assert read_survey(output).objects.zone.value_counts()["=east"] == table["count"][1]


def test_zones_given_afterwards_and_a_true_zero(image, everything, zones, tmp_path):
    output = tmp_path / "birds.gpkg"
    geoppd.detect_to_file(image, output, **OPTIONS)
    assert geoppd.count(output)[["zone", "count"]].values.tolist() == [["all", len(everything)]]
    polygons(image, [WEST, (0, 0, 2, 2), AWAY]).to_file(tmp_path / "zones.gpkg")
    arguments = ["count", str(output), "--zones", str(tmp_path / "zones.gpkg")]
    rows = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["zones"]
    assert [(row["zone"], row["count"]) for row in rows] == [
        ("1", in_box(everything, WEST).sum()),
        ("2", 0),
        ("3", None),
    ]
    assert "not flown" in CliRunner().invoke(main, arguments).stdout


def test_overlapping_zones_each_count_what_they_hold(image, everything):
    zones = polygons(image, [(0, 0, 400, 300), ROCK], zone=["island", "rock"])
    with pytest.warns(GeoppdWarning, match="overlap"):
        found = geoppd.detect(image, zones=zones, **OPTIONS)
    counts = [row["count"] for row in found.attrs["geoppd"]["summary"]["zones"]]
    assert counts == [len(everything), in_box(everything, ROCK).sum()]
    assert (found.zone == "rock").equals(in_box(everything, ROCK))


def test_a_point_on_a_shared_edge_is_in_one_zone():
    shapes = np.array([shapely.box(x, y, x + 1, y + 1) for x in (-1, 0) for y in (-1, 0)])
    zones = Zones(ZoneLayer(list("abcd"), shapes, None, "test"), None, None)
    _, point, _ = zones.members(np.array([[0, 0], [0, 0.5], [-0.5, 0]]))
    assert point.tolist() == [0, 1, 2]


def test_areas_on_a_long_outline_match_a_plain_overlay():
    rng = np.random.default_rng(0)
    shapes = shapely.buffer(shapely.points(rng.uniform(0, 100, (60, 2))), 6)
    area = shapely.union_all(shapely.buffer(shapely.points(rng.uniform(0, 100, (400, 2))), 4))
    zones = Zones(ZoneLayer(list(map(str, range(60))), shapes, None, "test"), None, None)
    assert zones.areas_within(area) == pytest.approx(shapely.area(shapely.intersection(shapes, area)))


def test_names(image):
    boxes = [WEST, EAST, ROCK]
    merged = read_zones(polygons(image, boxes, drawn_by=["me"] * 3, Secteur=["a ", "a", None]))
    assert merged.names == ["a", "unnamed 3"]
    assert merged.shapes[0].area == pytest.approx(676)
    assert read_zones(polygons(image, boxes, id=[7, None, 9])).names == ["7", "unnamed 2", "9"]
    assert read_zones(polygons(image, boxes, name=list("abc"), Code=list("xyz")), "code").names == list("xyz")
    with pytest.raises(SettingError, match="Its columns are: name"):
        read_zones(polygons(image, boxes, name=list("abc")), "code")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_plain_photo_and_an_outline_that_crosses_itself(sign):
    y, x = np.mgrid[:40, :60] + 0.5
    photo = 80.0 + 100 * (np.hypot(x - 8, y - 20) < 3) + 100 * (np.hypot(x - 30, y - 6) < 3)
    bow_tie = shapely.Polygon(np.array([(0, 0), (60, 40), (60, 0), (0, 40)]) * (1, sign))
    found = geoppd.detect(photo, size=("5px", "8px"), zones=geopandas.GeoSeries([bow_tie], crs=4326))
    assert found.x_px.round().tolist() == [8]
    (row,) = found.attrs["geoppd"]["summary"]["zones"]
    assert (row["share_imaged"], row["area_m2"]) == (1, None)


def test_exclusion_alone(image, everything):
    found = geoppd.detect(image, exclude=polygons(image, [ROCK]).to_crs(3857), **OPTIONS)
    assert len(found) == (~in_box(everything, ROCK)).sum()
    assert "zone" not in found
    assert found.attrs["geoppd"]["summary"]["area_m2"] == pytest.approx(1100, rel=2e-3)


def test_zones_elsewhere_or_in_the_wrong_crs(image, zones, tmp_path):
    world = geopandas.GeoSeries([shapely.box(x, -1, x + 1, 1) for x in range(-180, 180, 10)], crs=4326)
    with pytest.warns(GeoppdWarning, match="No zone"):
        summary = geoppd.detect_to_file(image, tmp_path / "none.gpkg", zones=world, **OPTIONS)
    assert {row["count"] for row in summary["zones"]} == {None}
    assert geoppd.count(tmp_path / "none.gpkg")["count"].isna().all()
    with pytest.raises(InputError, match="not degrees"):
        geoppd.detect(image, zones=zones.set_crs(4326, allow_override=True), **OPTIONS)


def test_zone_files_are_never_replaced(image, zones, tmp_path):
    path = tmp_path / "zones.gpkg"
    zones.to_file(path)
    with pytest.raises(OutputError, match="is an input"):
        geoppd.detect_to_file(image, path, zones=path, overwrite=True, **OPTIONS)
    arguments = ["detect", str(image), "-o", str(tmp_path / "birds.gpkg"), *FLAGS, "--zones", str(path)]
    assert "not flown" in CliRunner().invoke(main, arguments).stdout


def test_a_geopackage_shows_its_record_without_the_polygons(image, everything, tmp_path):
    zones = geopandas.GeoSeries([everything.union_all().envelope])
    geoppd.detect_to_file(image, tmp_path / "a.gpkg", zones=zones, **OPTIONS)
    shown = pyogrio.read_info(tmp_path / "a.gpkg")["layer_metadata"]["GEOPPD_RECORD"]
    assert "summary" in shown
    assert read_survey(tmp_path / "a.gpkg").record["zones"]["wkb"] not in shown


def test_points_are_placed_alike_in_parts_of_any_size(monkeypatch):
    monkeypatch.setattr("geoppd.vector.shapes._POINTS_AT_ONCE", 7)
    xy = np.random.default_rng(0).random((100, 2))
    discs = shapely.buffer(shapely.points(xy[:20]), 0.2)
    expected = np.argwhere(shapely.intersects_xy(discs[:, None], *xy.T))
    assert sorted(np.column_stack(points_in(discs, xy)).tolist()) == expected.tolist()
    assert centres(geopandas.GeoDataFrame(geometry=discs)) == pytest.approx(xy[:20])


def test_a_file_in_degrees_that_lost_its_crs_is_refused(image, tmp_path):
    geopandas.GeoSeries([shapely.box(4.6, 43.4, 4.61, 43.41)], crs=4326).to_file(tmp_path / "roost.shp")
    (tmp_path / "roost.prj").unlink()
    with pytest.raises(geoppd.InputError, match="coordinates look like degrees"):
        geoppd.detect(image, size=("30cm", "80cm"), exclude=tmp_path / "roost.shp")
