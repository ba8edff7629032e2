import json
import shutil

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import rasterio.shutil
import shapely
from click.testing import CliRunner
from PIL import Image
from rasterio.vrt import WarpedVRT
from reporting.pages import AWKWARD_NAMES, SIZE, Page, colony, strips, yellow_share

import geoppd
from geoppd.plot.placed import place
from geoppd_cli.main import main

pytestmark = pytest.mark.usefixtures("quick")


def detected(image, result, **options):
    return geoppd.detect(image, output=result, **{"size": SIZE, "polarity": "bright"} | options)


def page_of(result, **options):
    output = result.with_suffix(".html")
    geoppd.report(result, output, overwrite=True, **options)
    return Page(output)


def test_the_page_gives_the_audits_figures(audited):
    page, estimate = audited.page, geoppd.audit.estimate(audited.result, audited.quadrats)
    interval = {name: estimate[name] for name in ("total", "low", "high")}
    assert audited.written == {"output": str(audited.output), "count": len(audited.objects), **interval}
    assert "audit {total} 95% confidence interval {low} to {high}".format(**interval) in page.text
    assert estimate["method"] in page.text
    assert "This count is uncorrected" not in page.text
    for zone in estimate["zones"]:
        assert page.row(zone["zone"])[2:4] == [str(zone["count"]), str(zone["total"])]


def test_the_page_has_every_picture(audited):
    kinds = ("surveyed ground", "density", "low score", "lengths", "Histogram of scores")
    assert [len(audited.page.showing(kind)) for kind in kinds] == [1, 1, 18, 1, 1]
    closeups = audited.page.showing("Close-up")
    assert closeups
    assert all(yellow_share(picture) > 0.001 for picture in closeups)
    lowest = audited.objects.nsmallest(1, "score").iloc[0]
    assert f"{lowest['score']:.3f} id {lowest['id']}" in audited.page.text


def test_text_stays_text_and_folders_stay_private(audited):
    assert "script" not in audited.page.tags
    assert all(
        name in audited.page.text for name in [*AWKWARD_NAMES, audited.title, "cape.tif", "sections.gpkg"]
    )
    assert "private folder" not in audited.page.source
    assert not any(b"private folder" in content for _, content in audited.page.pictures)


def test_the_density_map_holds_each_object_where_it_lies(audited):
    with rasterio.open(audited.density) as dataset:
        density, counts = dataset.read()
        rows, columns = rasterio.transform.rowcol(
            dataset.transform, *audited.objects.get_coordinates().T.values
        )
        assert dataset.crs == audited.objects.crs
        hectares = abs(dataset.transform.determinant) / 10_000
    expected = np.zeros(counts.shape)
    np.add.at(expected, (rows, columns), 1)
    assert np.array_equal(np.nan_to_num(counts), expected)
    ratio = density[expected > 0] * hectares / expected[expected > 0]
    assert ratio.min() == pytest.approx(1, rel=0.01)
    assert 1.1 < ratio.max() < 4.01, "cells on the collar are only partly surveyed"


def test_no_objects(tmp_path):
    image = colony(tmp_path / "bare.tif", 0, clutter=False)
    assert detected(image, tmp_path / "none.gpkg", threshold=0.99).empty
    page = page_of(tmp_path / "none.gpkg", density=tmp_path / "density.tif")
    assert "Objects detected 0 Uncorrected" in page.text
    assert "geoppd audit sample" in page.text
    assert len(page.pictures) == 1
    with rasterio.open(tmp_path / "density.tif") as dataset:
        assert np.nanmax(dataset.read(1)) == 0


def test_zones_that_miss_the_image_are_not_a_zero(audited, tmp_path):
    zones = geopandas.read_file(audited.zones)
    with pytest.warns(geoppd.GeoppdWarning, match="No zone"):
        detected(audited.image, tmp_path / "a.gpkg", zones=zones.set_geometry(zones.translate(5000)))
    page = page_of(tmp_path / "a.gpkg")
    assert "This is not a count of zero" in page.text
    assert page.text.count("not flown") == len(zones)


def test_a_plain_photo_is_measured_in_pixels(audited, tmp_path):
    with Image.open(audited.image) as image:
        image.convert("L").save(tmp_path / "photo.png")
    objects = detected(tmp_path / "photo.png", tmp_path / "photo.csv", size=("3px", "8px"))
    page = page_of(tmp_path / "photo.csv", density=tmp_path / "density.tif")
    assert f"Objects detected {len(objects)} " in page.text
    assert " px long" in page.text
    assert "per ha" not in page.text
    assert "No object was edited" in page.text and "has been edited" not in page.text
    with rasterio.open(tmp_path / "density.tif") as dataset:
        assert np.nansum(dataset.read(2)) == len(objects)
        assert dataset.bounds.top == 0 > dataset.bounds.bottom


def test_an_image_in_degrees_with_a_reprojected_result(audited, tmp_path):
    with rasterio.open(audited.image) as source, WarpedVRT(source, crs="EPSG:4326") as warped:
        rasterio.shutil.copy(warped, tmp_path / "degrees.tif", driver="GTiff")
    objects = detected(tmp_path / "degrees.tif", tmp_path / "a.shp", crs="EPSG:3857", geometry="ellipse")
    page = page_of(tmp_path / "a.shp")
    assert f"Surveyed ground {objects.attrs['geoppd']['summary']['area_m2']:.0f} m²" in page.text
    assert "No object was edited" in page.text and "has been edited" not in page.text
    assert yellow_share(page.showing("Close-up")[0]) > 0.001


def test_edits_are_counted_and_owned_up_to(audited, tmp_path):
    result = tmp_path / "edited.shp"
    objects = detected(audited.image, result)
    rows = objects.iloc[5:].copy()
    rows.loc[[50, 51], "geometry"] = rows.geometry[[50, 51]].translate(1)
    added = geopandas.GeoDataFrame(geometry=rows.geometry[[60, 61, 62]].translate(0.5))
    pandas.concat([rows, added]).to_file(result)
    page = page_of(result)
    assert f"Objects in the layer {len(objects) - 2} " in page.text
    assert "5 were removed and 2 moved, and 3 were added" in page.text


def test_a_layer_that_lost_its_record(audited, tmp_path):
    audited.objects[["geometry"]].to_crs(4326).to_file(tmp_path / "export.geojson")
    with pytest.warns(geoppd.GeoppdWarning, match="--image"):
        assert "No record of a detection" in page_of(tmp_path / "export.geojson").text
    page = page_of(tmp_path / "export.geojson", image=audited.image)
    assert f" {len(audited.objects)} Uncorrected" in page.text
    assert yellow_share(page.showing("Close-up")[0]) > 0.001


def test_an_image_that_has_moved(tmp_path):
    (tmp_path / "sent").mkdir()
    image, result = colony(tmp_path / "cape.tif"), tmp_path / "sent" / "nests.gpkg"
    detected(image, result)
    moved = image.rename(tmp_path / "moved.tif")
    colony(image, width=300, overwrite=True)
    with pytest.warns(geoppd.GeoppdWarning, match="not found"):
        page = page_of(result)
    assert "The image (cape.tif) was not found" in page.text
    assert not page.showing("Close-up")
    with pytest.raises(geoppd.InputError, match="256 x 192"):
        page_of(result, image=image)
    assert page_of(result, image=moved).showing("Close-up")
    shutil.copy(moved, result.with_name("cape.tif"))
    assert page_of(result).showing("Close-up")


def test_hundreds_of_zones_and_an_exclusion(audited, tmp_path):
    zones = strips(audited.image, [f"plot {n}" for n in range(300)], tmp_path / "zones.gpkg")
    rocks = geopandas.GeoSeries([shapely.buffer(audited.objects.geometry[100], 3)], crs=audited.objects.crs)
    objects = detected(audited.image, tmp_path / "a.gpkg", zones=zones, exclude=rocks.to_frame("geometry"))
    page = page_of(tmp_path / "a.gpkg")
    counts = [row[1] for row in page.rows if row[0].startswith("plot ")]
    assert len(counts) == 300
    assert sum(int(count) for count in counts if count != "not flown") == len(objects)
    assert "Dashed lines" in page.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{result}", "-o", "{tmp}/a.pdf"], "end its name in .html"),
        (["{result}", "-o", "{output}"], "already exists"),
        (["{result}", "-o", "{tmp}/a.html", "--density", "{tmp}/d.png"], "end its name in .tif"),
        (["{result}", "-o", "{tmp}/a.html", "--density", "{image}", "--overwrite"], "is an input"),
        (["{result}", "-o", "{tmp}/a.html", "--image", "{tmp}/gone.tif"], "does not exist"),
        (["{result}", "-o", "{tmp}/a.html", "--all-clicked"], "--audit"),
        (["{tmp}/gone.gpkg", "-o", "{tmp}/a.html"], "gone.gpkg"),
        (["{tmp}", "-o", "{tmp}/a.html"], "geoppd batch"),
        (["{tmp}", "-o", "{tmp}/a.html", "--image", "{quadrats}"], "belongs to one result"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(audited, tmp_path, arguments, message):
    run = CliRunner().invoke(
        main, ["report", *(each.format(**vars(audited), tmp=tmp_path) for each in arguments)]
    )
    assert run.exit_code == 1
    assert message in run.stderr
    assert not list(tmp_path.iterdir())


def test_the_command_prints_json(audited, tmp_path):
    run = CliRunner().invoke(main, ["report", str(audited.result), "-o", str(tmp_path / "a.html"), "--json"])
    assert json.loads(run.stdout) == {"output": str(tmp_path / "a.html"), "count": len(audited.objects)}
    assert "This count is uncorrected" in Page(tmp_path / "a.html").text


def test_a_scan_of_the_ground_reaches_the_audit(audited, tmp_path):
    arguments = ["report", str(audited.result), "-o", str(tmp_path / "a.html"), "--scanned", "--json"]
    assert "--audit" in CliRunner().invoke(main, arguments).stderr
    written = json.loads(CliRunner().invoke(main, [*arguments, "--audit", str(audited.quadrats)]).stdout)
    estimate = geoppd.audit.estimate(audited.result, audited.quadrats, scanned=True)
    assert written["high"] == estimate["high"]
    assert estimate["method"] in Page(tmp_path / "a.html").text


def test_a_batch_passes_over_previews_and_density_maps(audited, tmp_path):
    shutil.copy(audited.image, tmp_path / "photo.tif")
    shutil.copy(audited.density, tmp_path / "a.tif")
    for name in ("b.png", "c.jpg"):
        detected(audited.image, None, preview=tmp_path / name)
    plan = geoppd.batch(tmp_path, tmp_path / "results", size=SIZE, dry_run=True)
    assert plan.image[plan.action == "run"].tolist() == ["photo.tif"]
    assert plan.reason[plan.action != "run"].tolist() == ["a picture or plot of results"] * 3


def test_the_boxes_that_select_chose(audited, tmp_path):
    boxes = audited.objects[["score"]].set_geometry(audited.objects.buffer(0.2).envelope)
    chosen = geoppd.select(boxes, output=tmp_path / "chosen.gpkg")
    assert geoppd.count(tmp_path / "chosen.gpkg")["count"].tolist() == [len(chosen)]
    assert f" {len(chosen)} Uncorrected" in page_of(tmp_path / "chosen.gpkg", image=audited.image).text
    assert len(place(chosen).rows) == len(chosen)
    with pytest.raises(geoppd.InputError, match="no record"):
        geoppd.audit.sample(tmp_path / "chosen.gpkg", tmp_path / "quadrats.gpkg")
