"""Classes in every format, in the style and in the preview."""

from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from vector.samples import UTM, objects, record_of, write

import geoppd
from geoppd.detection.preview import Preview
from geoppd.raster import open_raster
from geoppd.vector.formats import FORMATS
from geoppd.vector.record import sidecar_path
from geoppd.vector.result import read_result
from geoppd.vector.style import class_colours, class_style
from geoppd.vector.writer import LayerWriter


def with_classes(names, geometry="Point"):
    return objects(len(names), geometry).assign(**{"class": names, "class_conf": 0.75})


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "names",
    [
        ["1", "007", "2.50"],
        ["2024-01-05"],
        ["true", "false"],
        ["NA", "None", "=cow", "[1]", "Kororā <1> & co"],
    ],
)
def test_a_class_stays_the_text_that_it_was(tmp_path, suffix, names):
    found = read_result(write(tmp_path / f"a{suffix}", with_classes(names))).objects
    assert (found["class"].tolist(), set(found["class_conf"])) == (names, {0.75})


def test_also_without_the_record(tmp_path):
    sidecar_path(path := write(tmp_path / "a.csv", with_classes(["01", "1"]))).unlink()
    assert read_result(path).objects["class"].tolist() == ["01", "1"]


def looks(style):
    """The colour and marker of each category."""
    root = ElementTree.fromstring(style)
    assert root.find("renderer-v2").attrib == {"type": "categorizedSymbol", "attr": "class"}
    return {
        category.get("value"): tuple(
            root.find(f".//symbol[@name='{category.get('symbol')}']//Option[@name='{name}']").get("value")
            for name in ("outline_color", "name")
        )
        for category in root.iter("category")
    }


def test_the_style_has_each_class_of_the_model_and_hides_no_other(tmp_path):
    with LayerWriter(tmp_path / "a.gpkg", crs=UTM, geometry_type="Point") as writer:
        writer.write(with_classes(["bull", "pup"]))
        writer.finish(record_of(summary={"classes": {"pup": 1, "cow": 0, "bull": 1}}))
    shown = looks((tmp_path / "a.qml").read_text())
    assert list(shown) == ["pup", "cow", "bull", ""]
    assert shown["bull"][0] == "{},{},{},255".format(*class_colours(shown)["bull"])


def test_many_classes_all_look_different():
    assert len(set(looks(class_style("Point", list("abcdefghijklmnopqrst"))).values())) == 21


def test_the_preview_has_the_colours_of_the_style(tmp_path):
    ellipse = {"y_px": 30.0, "length_px": 16.0, "width_px": 10.0, "angle_px": 0.0}
    preview = Preview(open_raster(np.random.default_rng(0).uniform(0, 50, (60, 120))), 16)
    preview.add(pd.DataFrame({"x_px": [30.0, 90.0], "class": ["bull", "pup"], **ellipse}))
    preview.save(tmp_path / "a.png", ["pup", "cow", "bull"])
    pixels = np.asarray(Image.open(tmp_path / "a.png"))
    width = pixels.shape[1]
    colours = class_colours(["pup", "cow", "bull"])

    def classes_in(part):
        return {name for name, colour in colours.items() if (part == colour).all(axis=-1).any()}

    assert classes_in(pixels[: width // 2, : width // 2]) == {"bull"}
    assert classes_in(pixels[: width // 2, width // 2 :]) == {"pup"}
    assert classes_in(pixels[width // 2 :]) == set(colours)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp"])
def test_select_keeps_classes(tmp_path, suffix):
    boxes = with_classes(["01"], "Polygon")
    pair = gpd.GeoDataFrame(pd.concat([boxes, boxes.assign(**{"class": "1", "score": 0.01})]))
    source, output = write(tmp_path / f"a{suffix}", pair, geometry_type="Polygon"), tmp_path / f"b{suffix}"
    assert geoppd.select(source)["class"].tolist() == ["01"]
    geoppd.select(source, output=output, separate="class")
    assert read_result(output).objects["class"].tolist() == ["01", "1"]
    assert 'attr="class"' in output.with_suffix(".qml").read_text()
