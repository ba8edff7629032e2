import json

import geopandas as gpd
import numpy as np
import pytest
from click.testing import CliRunner
from labels.scenes import mosaic, on_map

import geoppd
from geoppd import SettingError
from geoppd_cli.main import main

# The first two labels lie together, each nearer to the detection of the other's class. Then a bull taken for a
# cow, a pup that is missed, and a false pup.
LABELS = np.array([[10, 10], [13, 10], [50, 50], [90, 90], [150, 20]])
FOUND = np.array([[12, 10], [11, 10], [50, 51], [120, 70], [150, 20]])


@pytest.fixture
def files(tmp_path):
    mosaic(tmp_path / "clicks.tif")
    on_map(LABELS, id=list("abcde"), species=["pup", "cow", "bull", "Pup", "pup"]).to_file(
        tmp_path / "clicks.gpkg"
    )
    on_map(FOUND, id=range(1, 6), **{"class": ["pup", "cow", "cow", "pup", "pup"]}).to_file(
        tmp_path / "seals.gpkg"
    )
    return tmp_path / "seals.gpkg", tmp_path / "clicks.gpkg"


def run(*words):
    return CliRunner().invoke(main, ["evaluate", "-q", "--radius", "4px", *map(str, words)])


def counts(accuracy):
    return accuracy.hits, accuracy.false_alarms, accuracy.misses


def test_figures_by_class(files):
    evaluation = geoppd.evaluate(*files, radius="4px")
    assert counts(evaluation) == (4, 1, 1)
    by_class = {name: counts(each) for name, each in evaluation.classes.items()}
    assert by_class == {"bull": (0, 0, 1), "cow": (1, 1, 0), "pup": (2, 1, 1)}
    assert (evaluation.confusion.loc["bull", "cow"], evaluation.confusion.loc["pup", "missed"]) == (1, 1)
    assert evaluation.summary()["confusion"] == {
        "classes": ["bull", "cow", "pup"],
        "matrix": [[0, 1, 0], [0, 1, 0], [0, 0, 2]],
        "missed": [0, 0, 1],
        "false": [0, 0, 1],
    }


def test_merging_and_keeping_apply_to_both_sides(files):
    summary = json.loads(run(*files, "--merge", "{adult}=cow, Bull", "--json").stdout)
    assert (summary["classes"]["{adult}"]["f1"], summary["classes"]["pup"]["labels"]) == (1, 3)
    assert "{adult} 2 2 2 1.000 1.000 1.000 +0.0%" in " ".join(
        run(*files, "--merge", "{adult}=cow,bull").stdout.split()
    )
    pups = geoppd.evaluate(*files, radius="4px", classes=["pup"])
    assert (counts(pups), pups.confusion) == ((2, 1, 1), None)
    assert "young=pup,weaner" in run(*files, "--merge", "adult").stderr
    with pytest.raises(SettingError, match="class 'calf'"):
        geoppd.evaluate(*files, radius="4px", merge={"young": ["pup", "calf"]})


def test_one_side_without_classes_gives_the_plain_figures(files):
    result, labels = map(gpd.read_file, files)
    plain = geoppd.evaluate(result.drop(columns="class"), files[1], radius="4px")
    assert counts(plain) == (4, 1, 1) and not {"classes", "confusion"} & set(plain.summary())
    assert counts(geoppd.evaluate(result.drop(columns="class"), files[1], radius="4px", classes=["cow"])) == (
        1,
        4,
        0,
    )
    assert geoppd.evaluate(result, labels.assign(species="Seal"), radius="40cm").confusion is None
    assert counts(geoppd.evaluate(result, labels.assign(species="pup"), radius="40cm").classes["cow"]) == (
        0,
        2,
        0,
    )


def test_the_layer_names_both_of_each_pair(files, tmp_path):
    text = " ".join(run(*files, "-o", tmp_path / "checked.shp").stdout.split())
    assert text.endswith("bull cow pup missed bull 0 1 0 0 cow 0 1 0 0 pup 0 0 2 1 false 0 0 1")
    rows = gpd.read_file(tmp_path / "checked.shp")[["outcome", "id", "label_id", "class", "labelled"]]
    assert rows.astype(object).fillna("").to_numpy().tolist() == [
        ["hit", 1, "a", "pup", "pup"],
        ["hit", 2, "b", "cow", "cow"],
        ["wrong class", 3, "c", "cow", "bull"],
        ["false alarm", 4, "", "pup", ""],
        ["hit", 5, "e", "pup", "pup"],
        ["miss", "", "d", "", "pup"],
    ]
