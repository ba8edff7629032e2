import base64
import json
import shlex
from xml.etree import ElementTree

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import shapely
from affine import Affine
from audited import DEGREES, GROUND, PHOTO, UTM, Colony
from click.testing import CliRunner

import geoppd
from geoppd import GeoppdWarning, InputError, OutputError, SettingError
from geoppd.audit.layer import read_quadrats
from geoppd.audit.subject import Subject
from geoppd_cli.main import main


@pytest.fixture
def colony(tmp_path):
    return Colony(tmp_path)


@pytest.mark.parametrize("place", [UTM, DEGREES, PHOTO])
def test_quadrats_are_square_on_the_ground_and_a_full_count_is_exact(tmp_path, place):
    colony = Colony(tmp_path, place)
    rows = colony.sample(quadrats=10_000, quadrat_size="5m" if place[0] else "100px")
    ground = colony.on_map([GROUND]).geometry[0]
    assert shapely.area(rows.geometry.array).sum() == pytest.approx(ground.area, rel=1e-5)
    flat = rows.to_crs("+proj=aeqd +lon_0=-59 +lat_0=-62") if place is DEGREES else rows
    corners = shapely.get_coordinates(flat.geometry[flat.area.idxmax()])
    assert np.hypot(*np.diff(corners, axis=0).T) == pytest.approx([5 if place[0] else 100] * 4, rel=1e-3)
    found = colony.estimate(rows)
    assert found["total"] == found["low"] == found["high"] == len(colony.truth)
    assert found["more_quadrats"] == 0


def test_the_file_is_ready_to_fill_in_and_hides_the_detections(colony):
    rows = colony.sample(seed=3)
    assert pyogrio.list_layers(colony.quadrats)[:2, 0].tolist() == ["quadrats", "clicks"]
    info = pyogrio.read_info(colony.quadrats, layer="quadrats")
    assert dict(zip(info["fields"], info["dtypes"], strict=True)) == {
        "quadrat": "int32",
        "count": "int32",
        "weight": "float64",
        "design": "object",
    }
    assert geopandas.read_file(colony.quadrats, layer="quadrats")["count"].isna().all()
    style = ElementTree.fromstring(
        pyogrio.read_dataframe(colony.quadrats, layer="layer_styles").styleQML.iloc[-1]
    )
    assert {each.get("name") for each in style.iterfind(".//column[@hidden='1']")} == {
        "fid",
        "weight",
        "design",
    }
    assert rows.equals(colony.sample(seed=3)) and not rows.geometry.equals(colony.sample(seed=4).geometry)


def test_the_qgis_forms_ask_only_for_counts(colony):
    colony.sample()
    stored = pyogrio.read_dataframe(colony.quadrats, layer="layer_styles").set_index("f_table_name").styleQML
    quadrats, clicks = (ElementTree.fromstring(stored[name]) for name in ("quadrats", "clicks"))
    assert [field.get("name") for field in quadrats.iterfind("editable/field[@editable='1']")] == ["count"]
    assert quadrats.find("fieldConfiguration/field[@name='fid']/editWidget").get("type") == "Hidden"
    assert quadrats.findtext("previewExpression") == '"quadrat"'
    assert "LayerConfiguration" in quadrats.get("styleCategories").split("|")
    assert (
        clicks.findtext("featformsuppress") == "1"
        and clicks.find("renderer-v2//symbol").get("type") == "marker"
    )


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
@pytest.mark.parametrize("crs", [4326, 32760])
def test_a_colony_across_180_degrees(tmp_path, crs, suffix):
    corner = geopandas.points_from_xy([179.9998], [-17], crs=4326).to_crs(crs)[0]
    across, down = (4.7e-7, 4.5e-7) if crs == 4326 else (0.05, 0.05)
    place = f"EPSG:{crs}", Affine(across, 0, corner.x, 0, -down, corner.y), [0.05, 0.05]
    colony = Colony(tmp_path, place, name=f"nests{suffix}")
    drawn = geoppd.audit.sample(colony.result, tmp_path / "saved.geojson", quadrats=1000)
    assert drawn["largest_side"] < 20
    rows = colony.sample(quadrats=1000)
    clicks = colony.truth.translate(across * 1e-4, down * 1e-4).to_crs(32760).to_crs(4326)
    for found in (
        colony.estimate(rows.to_crs(32760)),
        colony.estimate(colony.quadrats, clicks=clicks, all_clicked=True),
    ):
        assert found["low"] == found["high"] == len(colony.truth)
    assert colony.estimate(tmp_path / "saved.geojson", clicks=clicks, all_clicked=True)["quadrats"] == len(
        rows
    )


@pytest.mark.parametrize("version", [1, 2])
def test_objects_outside_the_footprint_can_be_drawn(tmp_path, monkeypatch, version):
    monkeypatch.setattr("geoppd.vector.writer.FORMAT_VERSION", version)
    colony = Colony(tmp_path, ground=GROUND.buffer(-12))
    rows = colony.sample(quadrats=10_000)
    found = colony.estimate(rows)
    assert found["count"] == colony.detected
    assert geopandas.read_file(colony.result).intersects(rows.union_all()).all()
    # The second format's footprint is exact, so only the first's can leave out ground with no detection on it.
    assert (found["low"] == found["high"] == len(colony.truth)) == (version == 1)


def test_two_rounds_make_one_sample(colony, tmp_path):
    first = colony.estimate(colony.sample())
    more = tmp_path / "more.gpkg"
    geoppd.audit.sample(colony.result, more, extend=colony.quadrats, quadrats=30)
    rows = colony.filled(more)
    assert rows.area.sum() == pytest.approx(rows.union_all().area)
    assert set(read_quadrats(rows, Subject(colony.result)).records["series"]) == {1}
    both = colony.estimate(rows)
    assert both["low"] <= len(colony.truth) <= both["high"]
    assert both["high"] - both["low"] < first["high"] - first["low"]
    with pytest.warns(GeoppdWarning, match="first 30 of 60"):
        assert colony.estimate(rows.assign(count=rows["count"][:30]))["total"] == first["total"]


@pytest.mark.parametrize("name", ["saved.shp", "saved.gpkg", "saved.geojson"])
def test_saving_again_changes_nothing(colony, tmp_path, name):
    rows = colony.sample()
    expected = colony.estimate(rows)
    assert expected["low"] < len(colony.truth) < expected["high"]
    saved = pandas.concat([rows, rows[:2].assign(count=None), rows[5:6]]).sample(frac=1, random_state=0)
    saved["count"] = [None if count is None else f" {count}.0" for count in saved["count"]]
    saved.to_crs(4326).rename(columns={"count": "COUNT", "design": "DESIGN"}).to_file(tmp_path / name)
    assert colony.estimate(tmp_path / name) == expected


@pytest.mark.parametrize("suffix", [".parquet", ".fgb"])
def test_quadrats_can_be_written_in_other_formats(colony, tmp_path, suffix):
    geoppd.audit.sample(colony.result, path := tmp_path / f"drawn{suffix}")
    rows = (geopandas.read_parquet if suffix == ".parquet" else geopandas.read_file)(path)
    assert colony.estimate(rows.assign(count=2))["counted"] == 60


def test_clicks_serve_as_counts(colony):
    rows = colony.sample(quadrat_size="2m")
    expected = colony.estimate(rows)
    assert (rows["count"][:-1] == 0).any()
    colony.truth.to_crs(4326).to_file(colony.quadrats, layer="clicks")
    with pytest.raises(InputError, match="A blank is not a zero"):
        colony.estimate(colony.quadrats)
    assert colony.estimate(colony.quadrats, all_clicked=True) == expected
    zeros = rows.assign(count=rows["count"].where(rows["count"] == 0))
    assert colony.estimate(zeros, clicks=pandas.concat([colony.truth] * 2)) == expected
    with pytest.raises(InputError, match="typed count and the clicks disagree"):
        colony.estimate(rows.assign(count=0), clicks=colony.truth)
    with pytest.raises(InputError, match="clicks lies in a quadrat"):
        colony.estimate(rows, clicks=colony.truth.translate(1000))
    with pytest.raises(SettingError, match="needs clicks"):
        colony.estimate(zeros, all_clicked=True)


def test_counting_may_stop_early_in_order(colony):
    rows = colony.sample()
    with pytest.warns(GeoppdWarning, match="first 20 of 30"):
        blank = colony.estimate(rows.assign(count=rows["count"][:20]))
    with pytest.warns(GeoppdWarning, match="first 20 of 30"):
        assert colony.estimate(rows[:20]) == blank
    assert (blank["quadrats"], blank["blank_quadrats"], blank["counted"]) == (
        20,
        10,
        rows["count"][:20].sum(),
    )


def with_cell(column, value):
    return lambda rows: rows.assign(**{column: rows[column].astype(object).mask(rows.quadrat == 4, value)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(count=None), "Every count .* is blank"),
        (lambda rows: rows.assign(count=rows["count"][:5]), "Only 5 quadrats"),
        (with_cell("count", None), "blank count in quadrat 4"),
        (with_cell("count", -2), "quadrat 4 .* '-2'"),
        (with_cell("count", 2.5), "quadrat 4 .* '2.5'"),
        (with_cell("count", "about 7"), "quadrat 4 .* 'about 7'"),
        (with_cell("count", "1.000"), "quadrat 4 .* '1.000'"),
        (with_cell("design", None), "Row 4 .* damaged"),
        (with_cell("design", "2:" + base64.b64encode(b"short").decode()), "Row 4 .* damaged"),
        (with_cell("design", "3:AAAA"), "Upgrade geoppd"),
        (lambda rows: rows.drop(3), "lost quadrat 4"),
        (lambda rows: rows[:0], "holds no quadrats"),
        (lambda rows: rows.drop(columns="design"), "needs one column 'design'"),
        (lambda rows: pandas.concat([rows, rows[3:4].assign(count=99)]), "quadrat 4 more than once"),
        (lambda rows: rows.set_geometry(rows.translate(0.5)), "moved or changed shape"),
        (lambda rows: rows.set_geometry(rows.scale(1.3, 1.3)), "moved or changed shape"),
        (lambda rows: rows.set_crs(4326, allow_override=True), "check the layer's CRS"),
    ],
)
def test_a_spoilt_sample_is_refused_with_the_cause(colony, change, message):
    with pytest.raises(InputError, match=message):
        colony.estimate(change(colony.sample()))


def test_other_results_and_samples_are_refused(colony, tmp_path):
    rows = colony.sample()
    with pytest.raises(InputError, match="another result"):
        Colony(tmp_path, birds=800, name="other.gpkg").estimate(rows)
    with pytest.raises(InputError, match="separate samples"):
        colony.estimate(pandas.concat([rows[:15], colony.sample(seed=1)[15:]]))
    with pytest.raises(InputError, match="quadrats and clicks of an audit"):
        geoppd.audit.estimate(f"{colony.quadrats}:quadrats", colony.result)


def test_bad_settings_lose_nothing(colony):
    colony.sample()
    before = colony.quadrats.read_bytes(), colony.result.read_bytes()
    for error, output, options in [
        (OutputError, colony.quadrats, {}),
        (OutputError, colony.result, {"overwrite": True}),
        (OutputError, colony.quadrats, {"overwrite": True, "extend": colony.quadrats}),
        (OutputError, colony.quadrats.with_suffix(".csv"), {}),
        (SettingError, colony.quadrats, {"overwrite": True, "quadrats": 3}),
        (SettingError, colony.quadrats, {"overwrite": True, "quadrat_size": "1cm"}),
        (SettingError, colony.quadrats, {"overwrite": True, "quadrat_size": "5"}),
    ]:
        with pytest.raises(error):
            geoppd.audit.sample(colony.result, output, **options)
    assert before == (colony.quadrats.read_bytes(), colony.result.read_bytes())


def test_an_extended_sample_keeps_the_work_and_ends_in_a_full_count(colony, tmp_path):
    rows = colony.sample().assign(notes="mine")
    rows.to_crs(4326).to_file(colony.quadrats, layer="quadrats")
    colony.truth[:50].to_file(colony.quadrats, layer="clicks")
    colony.edit("DELETE FROM objects WHERE fid % 9 = 0")
    more = tmp_path / "more.gpkg"
    geoppd.audit.sample(colony.result, more, extend=colony.quadrats, quadrats=10_000)
    written = geopandas.read_file(more, layer="quadrats")
    assert written["count"][:30].tolist() == rows["count"].tolist() and written["count"][30:].isna().all()
    assert written.notes.count() == 30 and len(geopandas.read_file(more, layer="clicks")) == 50
    with pytest.warns(GeoppdWarning, match="edited after"):
        found = colony.estimate(colony.filled(more))
    assert found["total"] == found["low"] == found["high"] == len(colony.truth)
    with pytest.raises(InputError, match="No surveyed ground is left"):
        geoppd.audit.sample(colony.result, tmp_path / "yet.gpkg", extend=more)


ZONES = {
    "west": shapely.box(0, 0, 433.3, 800),
    "east": shapely.box(433.3, 0, 1000, 800),
    "within both": shapely.Point(440, 700).buffer(33.3),
    "not flown": shapely.box(2000, 0, 2100, 100),
}


@pytest.mark.filterwarnings("ignore:Zones of .* overlap")
def test_zones_get_totals_and_intervals_only_where_quadrats_allow(tmp_path):
    colony = Colony(tmp_path, zones=ZONES)
    truths = [int(colony.truth.within(zone).sum()) for zone in colony.zones.geometry[:3]]
    found = colony.estimate(colony.sample())
    west, east, small, unflown = found["zones"]
    assert west["low"] < truths[0] < west["high"] and east["low"] < truths[1] < east["high"]
    assert west["total"] + east["total"] == pytest.approx(found["total"], abs=1)
    assert small["low"] is small["high"] is unflown["total"] is None
    full = colony.estimate(colony.sample(quadrats=10_000))["zones"][:3]
    assert [(zone["low"], zone["total"], zone["high"]) for zone in full] == [(n, n, n) for n in truths]


def test_mending_the_result_while_counting_does_not_hide_its_errors(tmp_path):
    colony = Colony(tmp_path, zones={name: ZONES[name] for name in ("west", "east")})
    rows = colony.sample()
    before = colony.estimate(rows)
    objects = geopandas.read_file(colony.result, fid_as_index=True)
    seen = objects.index[objects.within(rows.union_all().buffer(-0.01))][:25]
    colony.edit(f"DELETE FROM objects WHERE fid IN {tuple(seen.tolist())}")
    with pytest.warns(GeoppdWarning, match="edited after"):
        after = colony.estimate(rows)
    assert (after["total"], after["count"]) == (before["total"], before["count"])
    assert [zone["total"] for zone in after["zones"]] == [zone["total"] for zone in before["zones"]]
    colony.edit("DELETE FROM objects WHERE fid % 5 = 0")
    with pytest.warns(GeoppdWarning, match="edited after"):
        after = colony.estimate(rows)
    assert after == before


def test_a_result_with_no_objects_can_be_audited(tmp_path):
    colony = Colony(tmp_path, detects=False)
    rows = colony.sample(quadrats=10)
    found, nothing = colony.estimate(rows), colony.estimate(rows.assign(count=0))
    assert found["count"] == 0 and found["low"] < len(colony.truth) < found["high"]
    assert nothing["low"] == nothing["total"] == 0 < nothing["high"]


def test_scanning_the_image_lowers_the_upper_limit(tmp_path):
    colony = Colony(tmp_path, top=600)
    rows = colony.sample(quadrat_size="2m")
    detections = geopandas.read_file(colony.result).translate(1e-5, 1e-5)
    rows["count"] = [detections.within(shape).sum() for shape in rows.geometry]
    plain, scanned = colony.estimate(rows), colony.estimate(rows, scanned=True)
    assert plain["low"] < plain["total"] == colony.detected < scanned["high"] < plain["high"]
    assert scanned["high"] == plain["high_if_scanned"]


def test_the_commands_lead_from_a_detection_to_a_larger_sample(tmp_path, monkeypatch):
    def run(command):
        outcome = CliRunner().invoke(main, shlex.split(command))
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout

    monkeypatch.chdir(tmp_path)
    geoppd.simulate("site.tif", width=256, height=256, count=300, seed=0)
    run("detect site.tif -o nests.gpkg --size 30cm 80cm --polarity bright --evidence contrast")
    assert (
        json.loads(run("audit sample nests.gpkg -o q.gpkg --quadrats 12 --seed 1 --json"))["quadrats"] == 12
    )
    geopandas.read_file("q.gpkg", layer="quadrats").assign(count=3).to_file("q.gpkg", layer="quadrats")
    found = json.loads(run("audit estimate nests.gpkg q.gpkg --json"))
    assert found == geoppd.audit_estimate("nests.gpkg", "q.gpkg")
    advice = run("audit estimate nests.gpkg q.gpkg").splitlines()[-1]
    assert f"{found['more_quadrats']} quadrats" in run(advice.strip().removeprefix("geoppd "))


@pytest.mark.parametrize(("name", "work"), [("q.gpkg", "quadrats"), ("q.gpkg", "clicks"), ("q.shp", None)])
def test_counts_and_clicks_are_set_aside_and_never_lost(colony, tmp_path, name, work):
    path = tmp_path / name
    geoppd.audit.sample(colony.result, path)
    geoppd.audit.sample(colony.result, path, overwrite=True)
    rows = colony.truth if work == "clicks" else geopandas.read_file(path, layer=work).assign(count=0)
    rows.to_file(path, layer=work)
    before = path.read_bytes()
    with pytest.raises(OutputError, match="--overwrite"):
        geoppd.audit.sample(colony.result, path, seed=1)
    assert path.read_bytes() == before
    with pytest.warns(GeoppdWarning, match="set-aside"):
        geoppd.audit.sample(colony.result, path, seed=1, overwrite=True)
    (aside,) = tmp_path.glob(f"set-aside/*/{name}")
    assert aside.read_bytes() == before
    assert len(geopandas.read_file(aside, layer=work)) == len(rows)


def test_quadrats_are_not_a_result(colony, tmp_path):
    colony.sample()
    with pytest.raises(InputError, match="of an audit"):
        geoppd.count(colony.quadrats)
    with pytest.raises(InputError, match="of an audit"):
        geoppd.report(colony.quadrats, tmp_path / "page.html")


def test_the_report_shows_the_count_that_was_corrected(colony, tmp_path):
    colony.sample().to_file(tmp_path / "counted.gpkg")
    colony.edit("DELETE FROM objects WHERE fid < 8")
    with pytest.warns(GeoppdWarning):
        geoppd.report(colony.result, tmp_path / "page.html", audit=tmp_path / "counted.gpkg")
    assert f"Before correction</dt><dd>{colony.detected}<" in (tmp_path / "page.html").read_text()
