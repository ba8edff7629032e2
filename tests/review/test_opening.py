"""What a review may be of, and that it leaves that as it was."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from raster.images import UTM, ground, write
from reviewing import SAMPLES, TRUTH, reviewing
from vector.samples import save_edits

import geoppd
from geoppd import GeoppdError, OutputError
from geoppd.labels import read_labels
from geoppd.results.edits import edits_of
from geoppd.review import opening
from geoppd.review.facts import shape_of
from geoppd.review.server import open_review
from geoppd.vector.result import read_description, read_result
from geoppd.vector.seal import is_untouched

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def edit_in_a_gis(path):
    """Delete two objects, move one, add one beside another, and give one a class. Gives their centres."""
    rows = read_result(path).objects
    rows["class"] = "adult"
    rows.loc[20, "class"] = "chick"
    rows.loc[30, "geometry"] = shapely.Point(rows.geometry[30].x + 0.3, rows.geometry[30].y)
    added = rows.loc[[40], ["class", "geometry"]].set_geometry(rows.geometry[[40]].translate(0.1, 0))
    rows = pandas.concat([rows.drop([5, 6]), added], ignore_index=True)
    save_edits(path, rows)
    place = ~Affine(*read_description(path).record.image.transform)
    return np.column_stack(place @ (rows.geometry.x.to_numpy(), rows.geometry.y.to_numpy()))


def assert_shows(client, places):
    shown = client.shown()[["x", "y"]].to_numpy().round(3)
    np.testing.assert_allclose(sorted(shown.tolist()), sorted(places.round(3).tolist()), atol=0.002)


def test_an_edited_result_keeps_its_edits_and_is_never_written(result, page, tmp_path):
    places, before = edit_in_a_gis(result), result.read_bytes()
    with reviewing(result, page) as client:
        assert_shows(client, places)
        state = client.get("state")
        assert [each["name"] for each in state["classes"]] == ["adult", "chick"]
        assert state["totals"]["by_class"] == {"0": len(places) - 1, "1": 1}
        layer, _ = client.download("gpkg")
    edits = edits_of(layer)
    assert [len(each) for each in (edits.added, edits.deleted, edits.moved)] == [1, 2, 1]
    assert result.read_bytes() == before and not is_untouched(layer)


def test_later_edits_of_the_opened_result_join_the_reviews(result, page):
    with reviewing(result, page) as client:
        client.edit("add", image=0, points=[[5, 5]])
    places = edit_in_a_gis(result)
    with reviewing(result, page) as client:
        assert_shows(client, np.vstack([places, [5, 5]]))
        assert "has changed" in client.get("state")["notices"][0]["text"]
    result.unlink()
    with reviewing(client.folder, page) as client:
        assert_shows(client, np.vstack([places, [5, 5]]))


def test_edits_of_the_reviews_own_layer_are_taken_in(result, page):
    with reviewing(result, page) as client:
        client.edit("add", image=0, points=[[5, 5]])
        before = client.places()
        client.review.save(print)
    places = edit_in_a_gis(layer := client.folder / "birds.gpkg")
    theirs = layer.read_bytes()
    with reviewing(layer, page) as client:
        assert_shows(client, places)
        client.post("undo")
        assert client.places() == before
        client.post("redo")
        client.edit("zone", image=0, polygon=[[0, 0], [9, 0], [9, 9]])
        client.download("labels")
        client.post("undo")
        client.review.save(print)
    assert read_result(client.folder / "zones.gpkg").objects.empty
    assert [path.read_bytes() for path in client.folder.glob("set-aside/*/birds.gpkg")] == [theirs]
    assert geoppd.count(layer).attrs["geoppd"]["classes"] == {
        "object": 0,
        "adult": len(places) - 1,
        "chick": 1,
    }


@pytest.mark.parametrize("name", ["zoned.gpkg", "birds.csv", "birds.kml", "ellipses.parquet"])
def test_a_released_result_opens_with_its_count(tmp_path, page, name):
    survey = shutil.copytree(RELEASED, tmp_path / "survey")
    table = geoppd.count(survey / "results" / name)
    with reviewing(survey / "results" / name, page, image=survey / "colony.tif") as client:
        totals = client.get("state")["totals"]
    assert totals["total"] == table.attrs["geoppd"]["count"]
    assert [zone["total"] for zone in totals["zones"]] == table.query("zone != 'all'")["count"].tolist()


def test_the_tiles_of_a_mosaic_are_one_image_and_the_work_moves_with_them(tmp_path, page):
    (tiles := tmp_path / "old" / "tiles").mkdir(parents=True)
    for n in range(2):
        write(
            tiles / f"tile_{n}.tif",
            ground(seed=n),
            transform=UTM["transform"] @ Affine.translation(240 * n, 0),
        )
    with reviewing(tiles, page) as client:
        assert [each["width"] for each in client.edit("add", image=0, points=[[400, 5]])["images"]] == [480]
    (tmp_path / "old").rename(tmp_path / "new")
    with reviewing(tmp_path / "new" / "tiles", page) as client:
        assert client.places() == [[400, 5, 0]] and client.ask("GET", "images/0/tiles/0/0/0").content


def test_separate_photos_are_counted_and_audited_as_a_batch(tmp_path, page):
    (photos := tmp_path / "photos").mkdir()
    with rasterio.open(SAMPLES / "colony.tif") as dataset:
        pixels = dataset.read([1, 2, 3]).transpose(1, 2, 0)
    corners = {"a.png": (100, 100), "b.png": (300, 200)}
    for name, (x, y) in corners.items():
        Image.fromarray(pixels[y : y + 200, x : x + 200]).save(photos / name)
    (photos / "broken.jpg").write_text("?")
    with reviewing(photos, page) as client:
        assert "1 of the images cannot be read" in client.get("state")["notices"][0]["text"]
        client.edit("size", width=3, length=8, unit="px")
        square = client.wait(lambda state: state["squares"]["current"])["squares"]["current"]
        shown = client.shown(square["box"], square["image"], preview=1)
        client.edit("square", id=square["id"], verdict="empty")
        assert len(shown) and client.shown(square["box"], square["image"], preview=1).empty
        client.edit("class", name="chick")
        client.edit("add", image=1, points=[[1, 1]], class_=1)
        client.edit("zone", image=0, polygon=[[0, 0], [150, 0], [150, 200], [0, 200]])
        client.post("count")
        client.wait(lambda state: state["count"] and not state["jobs"])
        client.post("audit", quadrats=10)
        state = client.wait(lambda state: state["audit"])
        for quadrat in client.get("audit")["quadrats"]:
            truth = TRUTH - list(corners.values())[quadrat["image"]]
            inside = truth[shapely.contains_xy(shape_of(quadrat["polygons"]), truth)].tolist()
            clicks = [{"x": x, "y": y} for x, y in inside]
            client.edit("quadrat", number=quadrat["number"], clicks=clicks, done=True)
        estimate = client.get("audit/estimate")
        assert estimate["count"] == state["totals"]["total"]
        assert client.download("report")[1] == client.download("shp")[1] == []
        assert (
            "plain photo" in {d["id"]: d for d in client.get("handover")["downloads"]}["kml"]["unavailable"]
        )
    summary = pandas.read_csv(client.folder / "summary.csv")
    assert summary["count"].tolist() == [each["count"] for each in state["images"]]
    again = geoppd.audit.estimate(client.folder, client.folder / "audit-1/quadrats.gpkg")
    assert [again[key] for key in ("total", "low", "high")] == [
        estimate[key] for key in ("total", "low", "high")
    ]
    labelled = read_labels(
        client.folder / "labels.gpkg", image=photos, patches=client.folder / "squares.gpkg"
    )
    assert sum(len(each.regions) for each in labelled) == 1


def test_a_batch_opens_with_its_counts(tmp_path, page):
    for year in (2023, 2024):
        (tmp_path / f"archive/cape/{year}").mkdir(parents=True)
        shutil.copy(RELEASED / "colony.tif", tmp_path / f"archive/cape/{year}")
    summary = geoppd.batch(tmp_path / "archive", tmp_path / "results", size=("30cm", "80cm"))
    with reviewing(tmp_path / "results", page) as client:
        state = client.get("state")
    assert [(each["name"], each["count"]) for each in state["images"]] == [
        *zip(summary["image"], summary["count"], strict=True)
    ]
    assert "several dates" in state["count"]["doubt"]


def test_the_work_goes_home_if_the_images_folder_is_read_only(image, page, tmp_path, monkeypatch):
    def refuse(path):
        raise OutputError(f"Cannot write {path}")

    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    with monkeypatch.context() as patch:  # Permissions would not stop an administrator.
        patch.setattr(opening, "check_writable", refuse)
        with reviewing(image, page) as client:
            client.edit("class", name="chick")
    with reviewing(image, page) as client:
        assert client.folder == tmp_path / "home/geoppd-reviews/colony-review" and client.get("state")["undo"]


def test_a_folder_with_other_files_is_never_used(image, page, tmp_path):
    (theirs := tmp_path / "colony-review").mkdir()
    (theirs / "colony.gpkg").write_text("mine")
    with pytest.raises(OutputError, match="holds other files"), open_review(image, page=page, output=theirs):
        pass
    with reviewing(image, page) as client:
        assert client.folder.name == "colony-review-2"
    assert [path.name for path in theirs.iterdir()] == ["colony.gpkg"]


def test_another_image_of_the_same_name_does_not_take_over_a_folder(image, page, tmp_path):
    with open_review(image, page=page, output=(work := tmp_path / "work")):
        pass
    with (
        pytest.raises(OutputError, match="something else"),
        open_review(shutil.copy(image, page), page=page, output=work),
    ):
        pass


def test_an_image_that_was_replaced_does_not_get_the_old_marks(image, page):
    with open_review(image, page=page):
        pass
    with rasterio.open(image, "r+") as dataset:
        dataset.write(ground(512, 640), [1, 2, 3])
    with open_review(image, page=page) as review:
        assert "pixels of colony.tif have changed" in next(iter(review.session.notices))
    write(image, ground())
    with pytest.raises(GeoppdError, match="no longer has the size"), open_review(image, page=page):
        pass


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("none.tif", "does not exist"),
        ("none.gpkg", "does not exist"),
        ("page", "holds no images"),
        ("a.csv", "no record"),
    ],
)
def test_what_cannot_be_reviewed_leaves_nothing_behind(tmp_path, page, name, words):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(GeoppdError, match=words), open_review(tmp_path / name, page=page):
        pass
    assert not list(tmp_path.glob("*-review"))
