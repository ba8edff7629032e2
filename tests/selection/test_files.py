import json

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import geoppd
from geoppd_cli.main import main

# The second is a duplicate of the first, and the third overlaps it by 45%.
BOUNDS = [(0, 0, 10, 10), (1, 0, 10, 10), (5.5, 0, 15.5, 10), (40, 40, 50, 50)]
SCORES = [0.9, 0.6, 0.7, 0.5]
TABLE = """xmin,ymin,xmax,ymax,label,score,image_path,plot,slope
0,0,10,10,=Tree,0.9,a.tif,007,-3
1,0,10,10,Tree,0.6,a.tif,008,2
5.5,0,15.5,10,Tree,0.7,a.tif,009,
1,0,10,10,Tree,0.5,b.tif,010,4
"""


def layer(crs="EPSG:3031"):
    shapes = gpd.GeoSeries([shapely.box(*bounds) for bounds in BOUNDS], crs=crs).translate(-1.5e6, 1.4e6)
    return gpd.GeoDataFrame({"Confidence": SCORES, "image_path": list("abcd")}, geometry=shapes)


def coco():
    return [
        {
            "image_id": 1,
            "category_id": 3,
            "bbox": [x, y, right - x, bottom - y],
            "score": score,
            "more": {"k": [1]},
        }
        for (x, y, right, bottom), score in zip(BOUNDS, SCORES, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [TABLE, "Predictions\n\n" + TABLE.replace(",", ";").replace("0.", "0,").replace("5.5", "5,5") + ";;;\n"],
)
def test_a_table_keeps_its_columns(text, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    result = CliRunner().invoke(main, ["select", f"{tmp_path}/in.csv", "-o", f"{tmp_path}/out.csv", "--json"])
    assert json.loads(result.stdout)["count"] == 3
    assert (tmp_path / "out.csv").read_text().replace('"', "").splitlines() == [
        TABLE.splitlines()[0],
        "0,0,10,10,'=Tree,0.9,a.tif,007,-3",
        "5.5,0,15.5,10,Tree,0.7,a.tif,009,",
        "1,0,10,10,Tree,0.5,b.tif,010,4",
    ]


@pytest.mark.parametrize("crs", ["EPSG:3031", "EPSG:4326", "EPSG:32721"])
def test_a_layer_gives_the_same_boxes_in_any_crs_and_across_its_tiles(crs, tmp_path):
    layer().to_crs(crs).to_file(tmp_path / "in.gpkg")
    chosen = geoppd.select(tmp_path / "in.gpkg", output=tmp_path / "out.gpkg", max_overlap=0.46)
    written = gpd.read_file(tmp_path / "out.gpkg")
    assert chosen["image_path"].tolist() == written["image_path"].tolist() == ["a", "c", "d"]
    assert written.crs == crs and written.geom_equals_exact(chosen.reset_index().geometry, 0).all()
    assert len(geoppd.select(tmp_path / "in.gpkg", max_overlap=0.44)) == 2


def test_the_scale_range_is_in_metres_on_a_layer_in_degrees():
    shapes = gpd.GeoSeries([shapely.box(0, 0, 10, 10), shapely.box(14, 4, 16, 6)], crs="EPSG:32633")
    frame = gpd.GeoDataFrame({"score": [0.9, 0.8]}, geometry=shapes.translate(5e5, 7e6)).to_crs("EPSG:4326")
    # 0.8 * exp(-10 / sigma) passes 0.5 at 21.3 m.
    assert [len(geoppd.select(frame, scale_range=sigma)) for sigma in ("20m", "23m")] == [2, 1]
    with pytest.raises(geoppd.SettingError, match="20m"):
        geoppd.select(frame, scale_range="200px")


@pytest.mark.parametrize("wrap", [list, lambda results: {"images": [{"id": 1}], "annotations": results}])
def test_coco_results_come_back_as_they_were(wrap, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(wrap(coco())))
    for suffix in ("json", "csv", "gpkg"):
        geoppd.select(tmp_path / "in.json", output=tmp_path / f"out.{suffix}")
    assert json.loads((tmp_path / "out.json").read_text()) == wrap([coco()[row] for row in (0, 2, 3)])
    assert pd.read_csv(tmp_path / "out.csv")["xmax"].tolist() == [10, 15.5, 50]
    written = gpd.read_file(tmp_path / "out.gpkg")
    assert written.total_bounds.tolist() == [0, -50, 50, 0]
    assert json.loads(written["more"][0]) == {"k": [1]}


@pytest.mark.parametrize(("name", "text"), [("in.json", "[]"), ("in.csv", TABLE.splitlines()[0])])
def test_no_boxes_give_an_empty_file(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    for output in ("out" + name[2:], "out.gpkg"):
        assert len(geoppd.select(tmp_path / name, output=tmp_path / output)) == 0
        assert (tmp_path / output).exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("in.csv", TABLE.replace("score", "p"), "no column 'score'.*--score-column"),
        ("in.csv", TABLE.replace("0.6", ""), "line 3: score is blank"),
        ("in.csv", TABLE.replace("15.5", "1e300"), "stray value"),
        ("in.json", '[{"bbox": [1, 2, 3], "score": 1}]', "box 1: bbox"),
        ("in.json", '[{"bbox": [1, 2, 3, 4], "score": "high"}]', "box 1: score is high"),
        ("in.json", '[{"bbox": [1, 2', "not valid JSON"),
        ("in.json", "[1]", "not COCO results"),
    ],
)
def test_bad_input_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(geoppd.InputError, match=message):
        geoppd.select(tmp_path / name, output=tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_points_are_refused():
    with pytest.raises(geoppd.InputError, match="no polygons"):
        geoppd.select(layer().set_geometry(layer().centroid))


def test_boxes_left_out_unseen_are_reported():
    frame = pd.DataFrame(BOUNDS, columns=["X1", "Y1", "X2", "Y2"]).assign(logit=[2, 1, -1, -2])
    with pytest.warns(geoppd.GeoppdWarning, match="2 boxes with scores below 0"):
        assert len(geoppd.select(frame, score_column="logit")) == 1
    with pytest.warns(geoppd.GeoppdWarning, match="1 boxes that have no area"):
        assert len(geoppd.select(frame.assign(Y2=[10, 10, 10, 40]), score_column="logit", min_score=-5)) == 2


def test_nothing_is_replaced_unasked(tmp_path):
    for name in ("in.csv", "out.csv"):
        (tmp_path / name).write_text(TABLE)
    with pytest.raises(geoppd.OutputError, match="--overwrite"):
        geoppd.select(tmp_path / "in.csv", output=tmp_path / "out.csv")
    with pytest.raises(geoppd.OutputError, match="is an input"):
        geoppd.select(tmp_path / "in.csv", output=tmp_path / "in.csv", overwrite=True)


def test_a_column_is_not_mistaken_for_one_with_a_like_name(tmp_path):
    rows = "\n0,0,10,10,0.9,1\n1,0,10,10,0.6,2\n"
    (tmp_path / "in.csv").write_text("XMIN,YMIN,XMAX,YMAX,SCORE,SCORE (RAW)" + rows)
    assert geoppd.select(tmp_path / "in.csv").to_numpy().tolist() == [[0, 0, 10, 10, 0.9, 1]]
    (tmp_path / "in.csv").write_text("xmin,ymin,xmax,ymax,score (a),score (b)" + rows)
    with pytest.raises(geoppd.InputError, match="could both be score"):
        geoppd.select(tmp_path / "in.csv")
