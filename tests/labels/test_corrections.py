"""A checked square is complete, an edit is one fact, and all other ground is unknown."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from labels.scenes import POINTS, UTM, mosaic, on_map, photo, table
from pyproj import CRS
from vector.samples import record_of, save_edits

from geoppd import InputError
from geoppd.labels import read_labels
from geoppd.vector.writer import LayerWriter

FOUND = np.vstack([POINTS, [[40.5, 60.5]]])
WEST, EAST = shapely.box(0, 0, 60, 100), shapely.box(140, 0, 200, 100)


def rows():
    return on_map(FOUND, id=range(1, 6), x_px=FOUND[:, 0], y_px=FOUND[:, 1], score=0.5, **{"class": "pup"})


@pytest.fixture(params=[".gpkg", ".geojson"])
def result(tmp_path, request):
    image = {"path": str(mosaic(tmp_path / "a.tif")), "width": 200, "height": 100, "crs": CRS(UTM).to_wkt()}
    image["transform"] = [0.1, 0, 500_000, 0, -0.1, 6_000_000]
    with LayerWriter(path := tmp_path / f"seals{request.param}", crs=UTM, geometry_type="Point") as writer:
        writer.write(rows())
        writer.finish(record_of(image, {"count": 5}))
    return path


def edited():
    """The first is deleted, the second moved, the third a cow, two are untouched, and one is new."""
    now = pd.concat([rows().iloc[1:], on_map(np.array([[120.5, 50.5]]))])
    now.iloc[0, now.columns.get_loc("geometry")] = on_map(np.array([[155.5, 30.5]])).geometry[0]
    now.iloc[1, now.columns.get_loc("class")] = "cow"
    return now


def listed(xy):
    return xy.round(1).tolist()


def test_only_edits_are_facts(result):
    (image,) = read_labels(save_edits(result, edited()))
    assert (image.regions, len(image.points), image.is_vouched) == ([], 0, False)
    assert listed(image.present) == [[155.5, 30.5], [80.5, 90.5], [120.5, 50.5]]
    assert (image.present_classes.tolist(), listed(image.absent)) == (["pup", "cow", ""], [[10.5, 20.5]])
    assert [80.5, 90.5] in listed(read_labels(result, classes=["pup"])[0].absent)


def test_checked_squares_are_complete_and_edits_elsewhere_stay_facts(result):
    squares = on_map([WEST, EAST], checked=[True, False])
    (image,) = read_labels(save_edits(result, edited()), patches=squares)
    assert (listed(image.points), len(image.present), len(image.absent)) == ([[40.5, 60.5]], 3, 0)
    assert image.is_vouched and [round(region.area) for region in image.regions] == [6000]
    (whole,) = read_labels(result, patches="all")
    assert (len(whole.points), len(whole.present), len(whole.absent), whole.extents) == (5, 0, 0, None)


def test_an_unedited_result_is_no_labels(result, tmp_path):
    for labels in (result, rows()):
        with pytest.raises(InputError, match=r"shows no corrections.*--patches all"):
            read_labels(labels, image=tmp_path / "a.tif")
    assert len(read_labels(result, to_fit=False)[0].points) == 5


def test_a_result_that_lost_its_record_still_shows_what_was_added_and_moved(tmp_path):
    (image,) = read_labels(edited(), image=mosaic(tmp_path / "a.tif"))
    assert listed(image.present) == [[155.5, 30.5], [120.5, 50.5]]


@pytest.mark.parametrize("ticks", [[True, None], [1, 0], ["Yes", ""], ["TRUE", "false"]])
def test_clicks_outside_the_checked_squares_are_facts(tmp_path, ticks):
    mosaic(tmp_path / "a.tif"), table(tmp_path / "a.csv")
    (image,) = read_labels(tmp_path, patches=on_map([WEST, EAST], Checked=ticks))
    assert (listed(image.points), listed(image.present)) == (listed(POINTS[:1]), listed(POINTS[1:]))
    assert len(read_labels(tmp_path, patches=on_map([WEST]))[0].present) == 0
    with pytest.raises(InputError, match=r"None of the squares .* is checked"):
        read_labels(tmp_path, patches=on_map([WEST], checked=[False]), to_fit=False)


def test_squares_and_clicks_on_a_folder_of_photos(tmp_path):
    for name in ("a.png", "b.png", "c.png", "d.png"):
        photo(tmp_path / name)
    clicks = gpd.GeoDataFrame(
        {"image": ["a.png", "B", "a.png", "B"]}, geometry=shapely.points(POINTS * (1, -1))
    )
    squares = gpd.GeoDataFrame(
        {"image": ["A.PNG", "b.png", "c.png", "d.png"], "checked": [True, True, True, False]},
        geometry=shapely.transform([WEST, EAST, WEST, WEST], lambda xy: xy * (1, -1)),
    )
    images = read_labels(clicks, image=tmp_path, patches=squares)
    assert [(image.raster.name[-5:], len(image.points), image.regions[0].bounds[0]) for image in images] == [
        ("b.png", 2, 140),
        ("a.png", 1, 0),
        ("c.png", 0, 0),
    ]


def test_an_empty_label_file_vouches_for_its_image(tmp_path):
    (
        photo(tmp_path / "a.png"),
        table(tmp_path / "a.csv"),
        photo(tmp_path / "b.png"),
        table(tmp_path / "b.csv", POINTS[:0]),
    )
    assert [image.is_vouched for image in read_labels(tmp_path)] == [False, True]


@pytest.mark.parametrize("is_given", [False, True])
def test_only_the_clicked_quadrats_of_an_audit_are_complete(tmp_path, is_given):
    """Clicked; passed over as empty; counted without clicks; clicked; typed as empty; not reached."""
    lefts = np.array([0, 25, 50, 140, 100, 120])
    boxes = list(shapely.box(lefts, 0, lefts + 15, 40))
    quadrats = on_map(boxes, quadrat=range(1, 7), count=[None, None, 3, None, 0, None], design="")
    quadrats.to_file(path := tmp_path / "audit.gpkg", layer="quadrats")
    on_map(POINTS[:2]).to_file(path, layer="clicks")
    (image,) = read_labels(path, image=mosaic(tmp_path / "a.tif"), patches=path if is_given else None)
    assert sorted(round(region.bounds[0]) for region in image.regions) == [0, 25, 100, 140]
    assert len(image.points) == 2
