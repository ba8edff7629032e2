import json
import sqlite3
import subprocess
import sys
from dataclasses import replace

import geopandas
import numpy as np
import pandas
import pytest
import shapely
from click.testing import CliRunner
from fitting.colonies import SIZE, centres, colony, patches_layer, rewrite, write_image
from PIL import Image

import geoppd
from geoppd import GeoppdWarning, InputError, SettingError
from geoppd.fitting import teaching
from geoppd.fitting.crops import Crop, Crops
from geoppd.fitting.descent import loss_gradient
from geoppd.fitting.fit import first_model
from geoppd.fitting.ground import known_ground
from geoppd.fitting.material import Trust, material_of
from geoppd.fitting.patches import choose_plots, read_patches
from geoppd.fitting.variation import speckled
from geoppd.labels import read_labels
from geoppd.models.file import read_model
from geoppd.network import outputs
from geoppd.network.runtime import bundled_network
from geoppd.results.matching import accuracy
from geoppd.simulation import Scene
from geoppd_cli.main import main

PIXELS, BIRDS = colony(1)
SHAPES = Scene(width=160, height=160, count=90, size=(5, 9)).arrays()[1]
# The narrowest and the longest of most of those birds, in pixels.
TRUE_SIZE = 2 * np.quantile(SHAPES[:, 3], 0.15), 2 * np.quantile(SHAPES[:, 2], 0.85)


def two_species(seed, side=192):
    """Dark birds, of which some are tinted red: the pixels, their centres and their classes."""
    pixels, birds = colony(seed, side, count=side**2 // 350)
    is_red = np.random.default_rng(seed).random(len(birds)) < 0.4
    y, x = np.mgrid[:side, :side] + 0.5
    near_red = np.hypot(x[..., None] - birds[is_red, 0], y[..., None] - birds[is_red, 1]).min(axis=2) < 3.5
    pixels[0, near_red] += 60
    return pixels, birds, np.where(is_red, "skua", "shag")


def labelled(path, pixels, birds, classes):
    pandas.DataFrame({"x": birds[:, 0], "y": birds[:, 1], "class": classes}).to_csv(
        path.with_suffix(".csv"), index=False
    )
    return write_image(path, pixels)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    labelled(folder / "a.tif", *two_species(1))
    arguments = ["train", str(folder), "-o", str(folder / "m"), "--steps", "45", "-q", "--json"]
    return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)


def test_labels_with_classes_and_no_size_give_a_model_that_counts_by_class_in_any_tiles(tmp_path, taught):
    assert taught["classes"] == ["shag", "skua"]
    assert [float(length[:-1]) for length in taught["size"]] == pytest.approx(
        0.05 * np.array(TRUE_SIZE), rel=0.25
    )
    assert min(taught["validation"]["trained"]["f1"], taught["class_accuracy"]) > 0.9
    pixels, birds, classes = two_species(2, side=288)
    image = write_image(tmp_path / "b.tif", pixels)
    objects = geoppd.detect(image, model=taught["output"])
    for name in taught["classes"]:
        assert accuracy(centres(objects[objects["class"] == name]), birds[classes == name], 3).f1 > 0.93
    assert objects["class_conf"].between(0.5, 1).all()
    assert objects.attrs["geoppd"]["summary"]["classes"] == objects["class"].value_counts().to_dict()
    assert geoppd.detect(image, model=taught["output"], tile_size=70).equals(objects)


def test_zones_are_counted_by_class(tmp_path, taught):
    zones = patches_layer((0, 0, 96, 192), (96, 0, 192, 192)).assign(name=["west", "east"])
    objects = geoppd.detect(
        write_image(tmp_path / "b.tif", two_species(2)[0]), model=taught["output"], zones=zones
    )
    table = {(row["zone"], row["class"]): row["count"] for row in objects.attrs["geoppd"]["summary"]["zones"]}
    assert table == objects.value_counts(["zone", "class"]).to_dict()
    assert len(table) == 4
    with pytest.raises(SettingError, match="cannot tell the classes"):
        geoppd.detect(tmp_path / "b.tif", model=taught["output"], solver="mbc")


def test_going_on_from_a_model_can_mark_a_class_as_not_wanted(tmp_path, taught):
    pixels, birds, classes = two_species(2)
    image = labelled(tmp_path / "b.tif", pixels, birds, np.char.upper(classes))
    fit = geoppd.train(image, tmp_path / "m", model=taught["output"], not_wanted=["Skua"], steps=15)
    objects = geoppd.detect(image, model=fit)
    assert list(fit.validation) == ["before", "trained"]
    assert "class" not in objects
    assert accuracy(centres(objects), birds[classes == "shag"], 3).f1 > 0.93
    with pytest.raises(InputError, match="not-wanted gull"):
        geoppd.train(image, tmp_path / "n", size=SIZE, not_wanted=["gull"])


def test_going_on_from_a_model_is_judged_only_on_ground_that_it_has_not_learned(tmp_path):
    image, top = write_image(tmp_path / "a.tif", PIXELS, BIRDS), patches_layer((0, 0, 160, 80))
    fit = geoppd.train(image, tmp_path / "m", size=SIZE, patches=top, steps=1)
    assert geoppd.train(image, tmp_path / "n", model=fit, patches=top, steps=1).validation == {}
    further = geoppd.train(image, tmp_path / "o", model=fit, patches="all", steps=1)
    assert further.validation["trained"].labelled == pytest.approx((BIRDS[:, 1] > 80).sum(), abs=2)
    assert further.labels == len(BIRDS)


def test_teaching_drops_the_look_alikes_that_the_default_counts(tmp_path):
    image = labelled(tmp_path / "a.tif", *two_species(1))
    model = geoppd.train(image, tmp_path / "m", size=SIZE, classes=["skua"], steps=50)
    assert model.validation["default"].f1 < 0.7 < 0.9 < model.validation["trained"].f1
    pixels, birds, classes = two_species(2)
    objects = geoppd.detect(write_image(tmp_path / "b.tiff", pixels), model=model)
    assert accuracy(centres(objects), birds[classes == "skua"], 3).f1 > 0.9
    assert "class" not in objects


def test_a_network_that_learning_spoils_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(
        teaching, "descend", lambda start, *_: {name: -9 * each for name, each in start.items()}
    )
    fit = geoppd.train(write_image(tmp_path / "a.tif", PIXELS, BIRDS), tmp_path / "m", size=SIZE, steps=1)
    assert (fit.learned_share, fit.model.network) == (0, bundled_network())
    assert accuracy(centres(geoppd.detect(tmp_path / "a.tif", model=fit, solver="mbc")), BIRDS, 3).f1 > 0.95


def test_a_class_that_was_not_learned_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "descend", lambda start, *_: start)
    with pytest.warns(GeoppdWarning, match="poor at the class skua: it named 0 of"):
        geoppd.train(labelled(tmp_path / "a.tif", *two_species(1)), tmp_path / "m", size=SIZE)


def test_with_many_labels_the_mean_of_the_copies_goes_on_to_learn_from_all(tmp_path, monkeypatch):
    runs, shares, descend = [], [], teaching.descend

    def watched(start, crops, *more):
        runs.append((start, sum(known.sum() for known in crops._known), descend(start, crops, *more)))
        return runs[-1][2]

    monkeypatch.setattr(teaching, "descend", watched)
    monkeypatch.setattr(teaching, "_MANY_LABELS", 50)
    labelled(tmp_path / "a.tif", *two_species(1))
    images = read_labels(tmp_path, patches="all")
    lesson = teaching.teach(
        images, first_model(images, SIZE), steps=10, workers=1, progress=lambda share, _: shares.append(share)
    )
    starts, known, ends = ([run[part] for run in runs] for part in range(3))
    assert max(known[:2]) < known[2] == known[3] and shares[-1] == pytest.approx(0.95)
    np.testing.assert_allclose(starts[2]["half"], (ends[0]["half"] + ends[1]["half"]) / 2, atol=1e-3)
    moved = (ends[2]["half"] + ends[3]["half"]) / 2 - starts[0]["half"]
    np.testing.assert_allclose(
        lesson.model.network.weights["half"], starts[0]["half"] + lesson.learned_share * moved, atol=1e-3
    )


def test_too_few_labels_are_said_when_teaching_and_beside_every_count(tmp_path):
    image = write_image(tmp_path / "a.tif", PIXELS, BIRDS)
    with pytest.warns(GeoppdWarning, match="too few to trust"):
        fit = geoppd.train(image, tmp_path / "m", size=SIZE, patches=patches_layer((0, 0, 75, 75)), steps=2)
    assert "too few" in geoppd.detect(image, model=fit).attrs["geoppd"]["summary"]["doubt"]


@pytest.mark.parametrize(
    "clicked", [np.s_[:80], np.s_[::4]], ids=["a third of the ground", "one bird in four"]
)
def test_unlabelled_birds_are_not_taken_for_empty_ground(tmp_path, clicked):
    pixels, birds = colony(3, side=256, count=240)
    birds = birds[np.argsort(birds[:, 1])]
    image = write_image(tmp_path / "a.tif", pixels, birds[clicked])
    with pytest.warns(GeoppdWarning, match="without a label|single corrections") as said:
        fit = geoppd.train(image, tmp_path / "m", size=SIZE, steps=15)
    assert "--patches all" in str(said[0].message)
    assert abs(accuracy(centres(geoppd.detect(image, model=fit)), birds, 3).count_error) < 0.05


def test_an_edited_result_teaches_its_edits_and_checked_squares_alone(tmp_path):
    image, result = write_image(tmp_path / "a.tif", PIXELS), tmp_path / "birds.gpkg"
    objects = geoppd.detect(image, size=SIZE, output=result)
    gone = objects[objects["y_px"] > 100].head(3)
    with sqlite3.connect(result) as database:
        database.execute(f"delete from objects where id in {tuple(gone['id'])}")
    database.close()
    squares = patches_layer((0, 0, 80, 80), (80, 0, 160, 80)).assign(checked=[True, False])
    images = read_labels(result, patches=squares)
    (complete,), (facts,) = known_ground(images, first_model(images, SIZE))
    assert len(complete.points) == (centres(objects) < 80).all(axis=1).sum()
    assert len(facts.points) == 0
    assert facts.contains(centres(objects)).sum() == facts.contains(centres(gone)).sum() == 3


def test_squares_that_were_checked_in_an_earlier_result_do_not_vouch_for_a_new_one(tmp_path):
    image, result = write_image(tmp_path / "a.tif", PIXELS), tmp_path / "birds.gpkg"
    geoppd.detect(image, size=SIZE, output=result)
    squares = patches_layer((0, 0, 160, 90), (0, 100, 80, 160)).assign(checked=[True, False])
    fit = geoppd.train(result, tmp_path / "m", patches=squares, steps=1)
    assert fit.model.size == first_model(read_labels(result, patches="all"), SIZE).size
    geoppd.detect(image, model=fit, output=result, overwrite=True)
    with pytest.raises(InputError, match="Train from the layer that you corrected"):
        read_labels(result, patches=squares)
    with pytest.warns(GeoppdWarning, match="Those are left out"):
        (labelled,) = read_labels(result, patches=squares.assign(checked=True))
    assert [region.area for region in labelled.regions] == pytest.approx([80 * 60])

    with sqlite3.connect(result) as database:
        database.execute("delete from objects where id = 1")
    database.close()
    (labelled,) = read_labels(result, patches=squares)
    assert [region.area for region in labelled.regions] == pytest.approx([160 * 90])


def test_crops_keep_labels_on_their_objects_and_hide_the_fold_that_is_left_out(tmp_path):
    images = read_labels(write_image(tmp_path / "a.tif", PIXELS, BIRDS))
    model = first_model(images, SIZE)
    (patch,) = read_patches(choose_plots(images, model, 256, 1e6), model)
    material = material_of([patch], [teaching.propose(patch, model)], None, [], model)
    material = material._replace(trust=Trust(0, 0, 0, 0))
    crops = Crops(material, 0, np.random.default_rng(0))
    batch = Crop(*map(np.stack, zip(*(crops.draw() for _ in range(40)), strict=True)))
    light, heat = batch.channels[:, 4:8].mean(axis=1), batch.wanted[..., outputs.HEAT]
    shifts = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
    assert min(shifts, key=lambda shift: (np.roll(light, shift, axis=(1, 2)) * heat).sum()) == (0, 0)

    all_in_one = material._replace(patches=[replace(patch, fold=patch.fold.clip(max=0))])
    assert Crops(all_in_one, 1, np.random.default_rng(0)).draw().weight.any()
    assert not Crops(all_in_one, 0, np.random.default_rng(0)).draw().weight.any()


@pytest.mark.parametrize("bands", [1, 3])
def test_made_up_gravel_has_the_colour_of_the_ground_and_no_holes(bands):
    like = np.random.default_rng(0).normal(100, 9, (bands, 50, 70)).astype(np.float32)
    like[:, :, 1:] = like[:, 1::2] = np.nan if bands == 1 else 80
    planes = speckled(np.random.default_rng(1), like, 96)
    assert (planes.shape, planes.dtype) == ((bands, 96, 96), np.float32)
    np.testing.assert_allclose(planes.mean(axis=(1, 2)), np.nanmean(like, axis=(1, 2)), rtol=1e-4)
    assert 0.2 < planes[0].std() / np.nanstd(like[0]) < 5


def test_unknown_ground_pulls_on_nothing():
    rng = np.random.default_rng(0)
    weight = (rng.random((2, 8, 8)) < 0.5).astype(np.float32)
    batch = Crop(None, rng.random((2, 8, 8, outputs.CLASSES)), weight, rng.integers(-1, 2, (2, 8, 8)))
    gradient = loss_gradient(rng.normal(size=(2, 8, 8, outputs.CLASSES + 2)), batch)
    np.testing.assert_array_equal(gradient.any(axis=3), weight > 0)


@pytest.mark.parametrize("bands", [1, 10])
def test_teaching_repeats_on_any_number_of_bands_and_workers(tmp_path, bands):
    image = write_image(tmp_path / "a.tif", np.tile(PIXELS, (4, 1, 1))[:bands].astype("uint16") * 9, BIRDS)
    fits = [geoppd.train(image, tmp_path / f"m{n}", size=SIZE, steps=2, workers=n) for n in (1, 2)]
    assert fits[0].path.read_bytes() == fits[1].path.read_bytes()
    assert geoppd.detect(image, model=fits[0]).attrs["geoppd"]["summary"]["evidence"] == "taught"


def test_teaching_can_be_cancelled_and_needs_no_pytorch(tmp_path):
    def cancel(share, labels):
        raise KeyboardInterrupt

    image = write_image(tmp_path / "a.tif", PIXELS, BIRDS)
    with pytest.raises(KeyboardInterrupt):
        geoppd.train(image, tmp_path / "m", size=SIZE, steps=10**6, progress=cancel)
    assert not (tmp_path / "m").exists()
    code = "import sys; sys.modules['torch'] = None; import geoppd; geoppd.train(*sys.argv[1:], steps=1)"
    subprocess.run([sys.executable, "-c", code, image, tmp_path / "m"], check=True)
    assert read_model(tmp_path / "m").kind == "taught"


@pytest.mark.parametrize(
    "change", [{"learned_classes": ["one"]}, {"polarity": "up"}, {"numbers": b"\0" * 1000}]
)
def test_a_taught_model_whose_parts_do_not_fit_is_refused(tmp_path, taught, change):
    assert read_model(rewrite(taught["output"], tmp_path / "same")).classes == ("shag", "skua")
    with pytest.raises(InputError, match="damaged"):
        read_model(rewrite(taught["output"], tmp_path / "wrong", **change))


def test_boxes_give_the_size(tmp_path):
    boxes = pandas.DataFrame(
        np.hstack([BIRDS - (2.5, 4.5), BIRDS + np.array([2.5, 4.5])]),
        columns=["xmin", "ymin", "xmax", "ymax"],
    )
    boxes.to_csv(tmp_path / "a.csv", index=False)
    assert str(first_model(read_labels(write_image(tmp_path / "a.tif", PIXELS))).size_px) == "5px 9px"


@pytest.mark.parametrize("zoom", [1, 3, 8])
def test_clicks_give_the_size_at_any_scale(tmp_path, zoom):
    image = write_image(tmp_path / "a.tif", PIXELS.repeat(zoom, 1).repeat(zoom, 2), BIRDS * zoom)
    assert [length.value / zoom for length in first_model(read_labels(image)).size_px] == pytest.approx(
        TRUE_SIZE, rel=0.25
    )


def test_suggested_squares_ask_about_doubtful_birds_and_never_twice(tmp_path):
    pixels, _ = colony(4, side=384, count=0)
    faint, _ = colony(5, side=384, count=600)
    pixels[:, :54, :54] = 0.7 * pixels[:, :54, :54] + 0.3 * faint[:, :54, :54]
    image, layer = write_image(tmp_path / "a.tif", pixels), tmp_path / "squares.gpkg"
    arguments = ["suggest", str(image), "-o", str(layer), "--size", *SIZE, "--json"]
    assert json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)["squares"] == 8
    first = geopandas.read_file(layer)
    assert set(first["reason"]) == {"uncertain", "unlike", "random"}
    assert first.geometry[0].contains(patches_layer((20, 20, 30, 30)).geometry[0])
    assert shapely.union_all(first.geometry).area == pytest.approx(first.area.sum())

    second = geoppd.suggest(image, size=SIZE, patches=first.assign(checked=first["id"] <= 3), squares=5)
    earlier, new = (shapely.union_all(second.geometry[second["checked"] == done]) for done in (True, False))
    assert earlier.area == pytest.approx(first.area[:3].sum())
    assert (~second["checked"]).sum() == 5
    assert new.intersection(earlier).area < 1e-6


def test_squares_on_separate_photos_name_them_and_serve_as_patches(tmp_path):
    for seed in (1, 2):
        pixels, birds = colony(seed)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(tmp_path / f"{seed}.png")
        np.savetxt(tmp_path / f"{seed}.csv", birds, "%.2f", ",", header="x,y", comments="")
    squares = geoppd.suggest(tmp_path, size=SIZE, squares=12)
    images = read_labels(tmp_path, patches=squares.assign(checked=True))
    areas = {image.raster.name: sum(region.area for region in image.regions) for image in images}
    assert areas == pytest.approx(squares.area.groupby(squares["image"]).sum().to_dict())
    assert len(areas) == 2
