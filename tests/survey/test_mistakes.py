"""Things that are given in the wrong place, or in a form that only Python allows."""

import pytest
from click.testing import CliRunner
from survey.colonies import FLAGS, OPTIONS, colony, in_box, polygons

import geoppd
from geoppd import InputError, OutputError, SettingError
from geoppd_cli.main import main

WEST, NORTH = (0, 0, 64, 128), (0, 0, 128, 50)


@pytest.fixture
def image(tmp_path):
    return colony(tmp_path / "a.tif")


def test_polygons_as_a_geometry_or_a_list(tmp_path, image):
    found = geoppd.detect(image, **OPTIONS)
    west, north = polygons(image, [WEST]), polygons(image, [NORTH]).to_crs(4326)
    assert len(geoppd.detect(image, zones=west.geometry[0], **OPTIONS)) == in_box(found, WEST).sum()
    north.to_file(file := tmp_path / "north.gpkg")
    left = geoppd.detect(image, exclude=[west, file], **OPTIONS)
    assert len(left) == (~in_box(found, WEST) & ~in_box(found, NORTH)).sum() > 0
    with pytest.raises(OutputError, match="is an input"):
        geoppd.detect(image, exclude=[west, file], output=file, overwrite=True, **OPTIONS)
    for wrong in (3, [north, west.geometry[0]]):
        with pytest.raises(SettingError):
            geoppd.detect(image, exclude=wrong, **OPTIONS)


def test_a_frame_or_a_list_where_a_file_is_needed(tmp_path, image):
    found = geoppd.detect(image, **OPTIONS)
    for function, *rest in [
        (geoppd.count,),
        (geoppd.report, tmp_path / "page.html"),
        (geoppd.audit_sample, tmp_path / "q.gpkg"),
        (geoppd.audit_estimate, tmp_path / "q.gpkg"),
    ]:
        with pytest.raises(SettingError, match="output="):
            function(found, *rest)
    with pytest.raises(SettingError, match="folder or a manifest"):
        geoppd.batch([image], tmp_path / "out", **OPTIONS)


def test_an_image_for_a_layer_and_a_layer_for_an_image(tmp_path, image):
    for function in (geoppd.count, geoppd.select):
        with pytest.raises(InputError, match="is an image"):
            function(image)
    polygons(image, [WEST]).to_file(tmp_path / "zones.gpkg")
    with pytest.raises(InputError, match="it is a layer"):
        geoppd.info(tmp_path / "zones.gpkg")


def test_no_ground_is_not_a_count_of_zero(tmp_path, image):
    # All but a sliver, as reprojection leaves.
    polygons(image, [(0.001, -9, 200, 200)]).to_file(tmp_path / "all.gpkg")
    arguments = ["detect", image, "-o", tmp_path / "r.gpkg", "--exclude", tmp_path / "all.gpkg", *FLAGS]
    assert "No ground was surveyed" in CliRunner().invoke(main, list(map(str, arguments))).stdout
    geoppd.report(tmp_path / "r.gpkg", tmp_path / "page.html")
    assert "No ground was surveyed" in (tmp_path / "page.html").read_text()
    with pytest.warns(geoppd.GeoppdWarning, match="No ground was surveyed"):
        geoppd.detect(image, size=("4px", "8px"), exclude=tmp_path / "all.gpkg")
