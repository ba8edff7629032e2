import json
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from labels.scenes import POINTS, mosaic, on_map, photo, table
from PIL import Image
from survey.colonies import FLAGS, OPTIONS, colony, polygons
from vector.samples import record_of

import geoppd
from geoppd import InputError, OutputError, SettingError
from geoppd.vector.formats import FORMATS
from geoppd.vector.writer import LayerWriter
from geoppd.zones.layers import read_exclusions, read_zones
from geoppd_cli.main import main

# Against POINTS: three hits, the last 2.5 px off; a double; a false alarm; and one label missed.
FOUND = np.array([[10.5, 20.5], [11.5, 20.5], [150.5, 31.5], [40.5, 60.5], [83.0, 90.5]])
SCORES = [0.9, 0.5, 0.8, 0.7, 0.2]
COUNTS = (3, 2, 1)


def counts(evaluation):
    return evaluation.hits, evaluation.false_alarms, evaluation.misses


def detections(xy=FOUND):
    return on_map(xy, id=range(1, len(xy) + 1), x_px=xy[:, 0], y_px=xy[:, 1], score=SCORES[: len(xy)])


def save(path, frame, image, **record):
    with LayerWriter(path, crs=frame.crs, geometry_type="Point") as writer:
        writer.write(frame)
        writer.finish(
            record_of({"path": image, "width": 200, "height": 100}, {"size": ["0.3m", "0.6m"]}, **record)
        )
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", "--quiet", *map(str, arguments)])


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labelled").mkdir()
    mosaic(tmp_path / "labelled" / "a.tif")
    return table(tmp_path / "labelled" / "a.csv")


@pytest.fixture
def result(tmp_path, labels):
    return save(tmp_path / "nests.gpkg", detections(), labels.with_suffix(".tif"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_with_the_radius_from_the_record(tmp_path, labels, suffix):
    evaluation = geoppd.evaluate(
        save(tmp_path / f"r{suffix}", detections(), labels.with_suffix(".tif")), labels
    )
    assert counts(evaluation) == COUNTS
    assert str(evaluation.radius) == "0.3m"
    assert (evaluation.precision, evaluation.recall, evaluation.count_error) == (0.6, 0.75, 0.25)


@pytest.mark.parametrize(("radius", "hits"), [("2.4px", 2), ("2.6px", 3), ("24cm", 2), ("26cm", 3)])
@pytest.mark.parametrize("has_image", [True, False])
def test_radius_in_either_unit(labels, radius, hits, has_image):
    truth = labels if has_image else on_map(POINTS).to_crs(3857)
    assert geoppd.evaluate(detections().to_crs(4326), truth, radius=radius).hits == hits


@pytest.mark.parametrize("crs", [4326, 3857, 32633])
def test_two_bare_layers_are_compared_on_the_ground(crs):
    found, truth = on_map(FOUND).to_crs(crs), on_map(POINTS)
    assert [geoppd.evaluate(found, truth, radius=radius).hits for radius in ("24cm", "26cm")] == [2, 3]
    with pytest.raises(SettingError, match="radius 3px is in pixels"):
        geoppd.evaluate(found, truth, radius="3px")
    with pytest.raises(SettingError, match="Give --radius"):
        geoppd.evaluate(found, truth)
    with pytest.raises(InputError, match="nowhere near"):
        geoppd.evaluate(found, on_map(POINTS + 50_000), radius="1m")


def test_pixel_labels_when_the_image_is_gone(labels, result):
    labels.with_suffix(".tif").unlink()
    assert counts(geoppd.evaluate(result, labels)) == COUNTS
    moved = detections().assign(x_px=[10.5, 11.5, 150.5, 90, 83])
    with pytest.raises(InputError, match="Give it with --image"):
        geoppd.evaluate(moved, labels, radius="3px")


def test_labelled_corner_is_refused_without_the_image_too():
    everywhere = np.random.default_rng(0).uniform(0, 5000, (2000, 2))
    corner = everywhere[(everywhere < 1000).all(axis=1)]
    with pytest.raises(InputError, match="--patches"):
        geoppd.evaluate(on_map(everywhere), on_map(corner), radius="30cm")
    patch = on_map([shapely.box(0, 0, 1000, 1000)])
    assert geoppd.evaluate(on_map(everywhere), on_map(corner), radius="30cm", patches=patch).f1 == 1


def test_labels_that_stop_partway_across_a_mosaic_are_refused(tmp_path):
    everywhere = np.random.default_rng(0).uniform(0, 1500, (300, 2))
    north = everywhere[everywhere[:, 1] < 500]
    mosaic(tmp_path / "a.tif", 1500, 1500), table(labels := tmp_path / "a.csv", north)
    with pytest.raises(InputError, match=r"lie within 3\d% .* detections lie beyond .* --patches all"):
        geoppd.evaluate(on_map(everywhere), labels, radius="3px")
    assert geoppd.evaluate(on_map(everywhere), labels, radius="3px", patches="all").hits == len(north)
    assert geoppd.evaluate(on_map(north), labels, radius="3px").f1 == 1


def test_a_mosaic_in_many_files_is_one_labelled_image(tmp_path):
    (tiles := tmp_path / "tiles").mkdir()
    mosaic(tiles / "west.tif", 100, 100), mosaic(tiles / "east.tif", 100, 100)
    with rasterio.open(tiles / "east.tif", "r+") as file:
        file.transform @= rasterio.Affine.translation(100, 0)
    labels = table(tmp_path / "clicks.csv")
    for image in (tiles, sorted(tiles.iterdir())):
        assert counts(geoppd.evaluate(detections(), labels, image=image, radius="3px")) == COUNTS
    for number, recorded in enumerate((tiles, f"{tiles / 'east.tif'}|west.tif")):
        result = save(tmp_path / f"{number}.gpkg", detections().assign(x_px=0), recorded)
        assert counts(geoppd.evaluate(result, labels, radius="3px")) == COUNTS


def test_geometry_outranks_stale_columns(labels):
    edited = detections()
    edited.loc[3, "geometry"] = on_map(POINTS).geometry[3]
    edited.loc[3, ["id", "score"]] = np.nan
    evaluation = geoppd.evaluate(edited.set_geometry(edited.buffer(0.2)), labels, radius="3px")
    assert counts(evaluation) == (4, 1, 0)
    assert evaluation.curve["recall"].iloc[0] == 0.25


def test_layer_of_labels_takes_the_image_from_the_result(result):
    patch = on_map([shapely.box(0, 0, 60, 100)]).to_crs(4326)
    assert counts(geoppd.evaluate(result, on_map(POINTS), patches=patch)) == (1, 2, 0)


def test_curve_is_what_each_threshold_would_give(labels):
    curve = geoppd.evaluate(detections(), labels, radius="3px").curve
    assert curve["score"].tolist() == sorted(SCORES, reverse=True)
    for row in curve.itertuples():
        alone = geoppd.evaluate(detections().query(f"score >= {row.score}"), labels, radius="3px")
        expected = alone.precision, alone.recall, alone.f1, alone.count_error
        assert (row.precision, row.recall, row.f1, row.count_error) == pytest.approx(expected)


def test_folders_pool_their_images(tmp_path, labels):
    folder, results = labels.parent, tmp_path / "results" / "2024"
    results.mkdir(parents=True)
    save(results / "a.gpkg", detections(), folder / "a.tif")
    mosaic(folder / "b.tif"), table(folder / "b.csv", POINTS[:2])
    with pytest.raises(InputError, match=r"no result \(b\.gpkg\) for b\.tif"):
        geoppd.evaluate(results.parent, folder)
    save(results / "b.shp", detections(FOUND[:0]), folder / "b.tif")
    summary = geoppd.evaluate(results.parent, folder).summary()
    assert [(each["image"], each["misses"]) for each in summary["images"]] == [("a.tif", 1), ("b.tif", 2)]
    assert (summary["f1"], summary["mean_absolute_count_error"]) == (6 / 11, 1.5)
    assert counts(geoppd.evaluate(results / "a.gpkg", folder)) == COUNTS
    with pytest.raises(SettingError, match="labels 2 images"):
        geoppd.evaluate(detections(), folder, radius="3px")


def test_result_of_another_image_is_refused(tmp_path, labels):
    with pytest.raises(InputError, match=r"5 of the 5 objects .* lie outside"):
        geoppd.evaluate(detections(FOUND + 9000), labels, radius="3px")
    image = {"path": str(photo(tmp_path / "half.png", 100, 50)), "width": 100, "height": 50}
    plain = gpd.GeoDataFrame(geometry=shapely.points(POINTS * (0.5, -0.5)))
    with LayerWriter(path := tmp_path / "half.gpkg", crs=None, geometry_type="Point") as writer:
        writer.write(plain)
        writer.finish(record_of(image))
    photo(tmp_path / "full.png")
    with pytest.raises(InputError, match="100 x 50 px"):
        geoppd.evaluate(path, table(tmp_path / "full.csv"), radius="3px")


def test_command_writes_json_a_layer_and_a_plot(tmp_path, result, labels):
    done = run(result, labels, "--json", "-o", tmp_path / "checked.gpkg", "--plot", tmp_path / "curve.png")
    assert done.exit_code == 0, done.output
    summary = json.loads(done.stdout)
    assert (summary["count"], summary["f1"], summary["radius"]) == (5, pytest.approx(2 / 3), "0.3m")
    layer = gpd.read_file(tmp_path / "checked.gpkg")
    assert layer.groupby("outcome")["id"].agg(lambda ids: set(ids.dropna())).to_dict() == {
        "hit": {1, 3, 5},
        "false alarm": {2, 4},
        "miss": set(),
    }
    assert layer.query("outcome == 'miss'").distance(on_map(POINTS).geometry[3]).item() < 1e-6
    styled = {
        category.get("value") for category in ElementTree.parse(tmp_path / "checked.qml").iter("category")
    }
    assert styled == set(layer["outcome"])
    with Image.open(tmp_path / "curve.png") as picture:
        assert picture.size == (825, 825)
    assert "3 hits, 2 false alarms, 1 miss\n" in run(result, labels).stdout


@pytest.mark.parametrize(("found", "labelled"), [(0, 0), (0, 4), (5, 0)])
def test_nothing_found_or_nothing_labelled(tmp_path, labels, found, labelled):
    table(labels, POINTS[:labelled])
    result = save(tmp_path / "r.gpkg", detections(FOUND[:found]), labels.with_suffix(".tif"))
    done = run(result, labels, "--json", "-o", tmp_path / "out.shp", "--plot", tmp_path / "curve.svg")
    summary = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (summary["false_alarms"], summary["misses"]) == (found, labelled)
    assert len(gpd.read_file(tmp_path / "out.shp")) == found + labelled


def test_inputs_are_never_replaced(result, labels):
    for path in (result, labels):
        with pytest.raises(OutputError, match="is an input"):
            geoppd.evaluate(result, labels, output=path, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--radius", "8"], "not a number with a unit"),
        (["--polarity", "dark"], "--polarity is for running the detection"),
        (["--plot", "curve.jpeg2"], "Use .png, .pdf, .svg"),
        (["--class", "seal"], "no column of classes"),
    ],
)
def test_command_explains_bad_requests(result, labels, options, message):
    done = run(result, labels, *options)
    assert done.exit_code == 1
    assert message in done.stderr


def test_detection_on_the_spot(tmp_path):
    y, x = np.mgrid[:100, :200] + 0.5
    discs = sum(np.hypot(x - centre_x, y - centre_y) < 3.2 for centre_x, centre_y in POINTS)
    noise = np.random.default_rng(0).normal(80, 3, x.shape)
    Image.fromarray((noise + 120 * discs).astype(np.uint8)).save(tmp_path / "a.png")
    table(tmp_path / "a.csv", POINTS[:3])
    assert "labels with --size" in run(tmp_path).stderr
    options = {"size": ("5cm", "8cm"), "resolution": "1cm", "polarity": "bright", "evidence": "contrast"}
    assert counts(geoppd.evaluate(tmp_path, **options)) == (3, 1, 0)
    patch = gpd.GeoSeries([shapely.box(140, 0, 200, -100)])
    assert counts(geoppd.evaluate(tmp_path, **options, patches=patch)) == (1, 1, 0)
    assert counts(geoppd.evaluate(tmp_path, **options, threshold=900)) == (0, 0, 3)
    assert counts(geoppd.evaluate(geoppd.detect(tmp_path / "a.png", **options), tmp_path)) == (3, 1, 0)


def test_labels_on_ground_that_was_not_surveyed_are_no_misses(tmp_path, labels):
    zones = read_zones(on_map([shapely.box(0, 0, 170, 100)])).record
    exclude = read_exclusions(on_map([shapely.box(70, 80, 90, 100)])).record
    result = save(tmp_path / "r.gpkg", detections(), labels.with_suffix(".tif"), zones=zones, exclude=exclude)
    evaluation = geoppd.evaluate(result, labels)
    assert (counts(evaluation), evaluation.labels_left_out) == ((2, 2, 0), 2)
    assert "left out 2 labels" in run(result, labels).stdout
    labels.with_suffix(".tif").unlink()
    assert counts(geoppd.evaluate(result, on_map(POINTS))) == (2, 2, 0)


def test_detecting_on_the_spot_within_zones(tmp_path):
    image = colony(tmp_path / "a.tif")
    found = geoppd.detect(image, **OPTIONS)
    table(tmp_path / "a.csv", found[["x_px", "y_px"]].to_numpy())
    polygons(image, [(0, 0, 64, 128)]).to_file(zones := tmp_path / "west.gpkg")
    summary = json.loads(run(image, "--zones", zones, "--json", *FLAGS).stdout)
    west = int((found.x_px < 64).sum())
    assert 0 < west < len(found)
    assert (summary["hits"], summary["misses"], summary["labels_left_out"]) == (west, 0, len(found) - west)
    with pytest.raises(SettingError, match="a data frame does not hold"):
        geoppd.evaluate(geoppd.detect(image, zones=zones, **OPTIONS), image)


def test_labels_as_a_data_frame_or_an_array(result):
    assert counts(geoppd.evaluate(result, POINTS)) == COUNTS
    assert counts(geoppd.evaluate(result, pd.DataFrame(POINTS[:, ::-1], columns=["Y", "X"]))) == COUNTS
    for wrong in (POINTS.T, POINTS.ravel(), pd.DataFrame(POINTS), POINTS * np.nan):
        with pytest.raises(SettingError, match="columns x and y"):
            geoppd.evaluate(result, wrong)


def test_outcomes_are_not_a_result(tmp_path, result, labels):
    geoppd.evaluate(result, labels, output=tmp_path / "checked.gpkg")
    gpd.read_file(tmp_path / "checked.gpkg").to_file(tmp_path / "exported.shp")
    for name in ("checked.gpkg", "exported.shp"):
        with pytest.raises(InputError, match="of an evaluation"):
            geoppd.count(tmp_path / name)
        with pytest.raises(InputError, match="of an evaluation"):
            geoppd.evaluate(tmp_path / name, labels)
