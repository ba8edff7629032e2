import geopandas
import pandas
import pytest
import shapely
from audited import Colony

import geoppd
from geoppd import GeoppdWarning, InputError, SettingError

SEALS = {"pup": 0.7, "cow": 0.26, "bull": 0.04}
COLUMNS = ["count_bull", "count_cow", "count_pup"]


@pytest.fixture
def seals(tmp_path):
    return Colony(tmp_path, classes=SEALS)


def totals(found):
    return {row["class"]: row["total"] for row in found["classes"]}


def clicks_of(colony):
    return colony.truth.set_geometry(colony.truth.translate(1e-5, 1e-5))


def test_one_sample_serves_every_class(seals):
    rows = seals.sample()
    assert len(rows) == 40
    found, truth = seals.estimate(rows), seals.truth["class"].value_counts()
    assert all(row["low"] <= truth[row["class"]] <= row["high"] for row in found["classes"])
    assert sum(totals(found).values()) == pytest.approx(found["total"], abs=2)
    assert sum(row["detected"] for row in found["classes"]) == found["count"] == seals.detected
    assert totals(seals.estimate(seals.sample(quadrats=1000))) == truth.to_dict()


def test_classes_by_zone_and_as_a_table(tmp_path):
    zones = {"west": shapely.box(0, 0, 433.3, 800), "=east": shapely.box(433.3, 0, 1000, 800)}
    seals = Colony(tmp_path, classes=SEALS, zones=zones)
    found = seals.estimate(seals.sample(quadrats=1000), output=tmp_path / "totals.csv")
    for zone, shape in zip(found["zones"], seals.zones.geometry, strict=True):
        assert totals(zone) == seals.truth["class"][seals.truth.within(shape)].value_counts().to_dict()
    table = pandas.read_csv(tmp_path / "totals.csv")
    assert list(table) == ["zone", "class", "detected", "total", "low", "high", "quadrats"]
    assert table["zone"].unique().tolist() == ["all", "west", "'=east"]


def test_clicks_in_any_spelling_serve_as_counts(seals):
    expected = seals.estimate(seals.sample())
    clicks = clicks_of(seals).replace({"class": {"pup": " Pup"}}).rename(columns={"class": "Species"})
    assert seals.estimate(seals.quadrats, clicks=clicks, all_clicked=True) == expected


@pytest.mark.parametrize("names", [SEALS, {"adult_male": 0.5, "adult_female": 0.3, "chick": 0.2}])
def test_a_shapefile_keeps_the_classes(tmp_path, names):
    colony = Colony(tmp_path, classes=names)
    rows = colony.sample()
    with pytest.warns(Warning):  # Of the names that are cut short, if any, and of the weights' digits.
        rows.assign(long_column_name=1).to_file(tmp_path / "saved.shp")
    assert colony.estimate(tmp_path / "saved.shp") == colony.estimate(rows)


def test_a_blank_class_is_zero_only_if_the_total_says_so(seals):
    rows = seals.sample()
    sparing = rows.assign(**rows[COLUMNS].where(rows[COLUMNS] > 0))
    with pytest.raises(InputError, match="blank for some classes"):
        seals.estimate(sparing)
    assert seals.estimate(sparing.assign(count=rows[COLUMNS].sum(axis=1))) == seals.estimate(rows)
    with pytest.raises(InputError, match="do not add up"):
        seals.estimate(rows.assign(count=rows[COLUMNS].sum(axis=1) + 1))


def test_totals_alone_or_one_class_alone(seals):
    rows = seals.sample()
    found = seals.estimate(rows)
    with pytest.warns(GeoppdWarning, match="no counts by class"):
        whole = seals.estimate(rows.assign(count=rows[COLUMNS].sum(axis=1), **dict.fromkeys(COLUMNS)))
    assert "classes" not in whole and whole["total"] == found["total"]
    pups = seals.estimate(rows.assign(count_cow=None, count_bull=None), classes=["PUP"])
    assert pups["total"] == totals(pups)["pup"] == totals(found)["pup"]


def test_clicks_of_a_class_that_the_result_lacks_need_a_word(seals):
    seals.sample(quadrats=1000)
    clicks = clicks_of(seals).replace({"class": {"bull": "weaner"}})
    with pytest.raises(InputError, match=r"weaner.*--class"):
        seals.estimate(seals.quadrats, clicks=clicks, all_clicked=True)
    found = seals.estimate(seals.quadrats, clicks=clicks, all_clicked=True, classes=["all"])
    assert totals(found) == clicks["class"].value_counts().to_dict() | {"bull": 0}
    with pytest.raises(InputError, match="have no class"):
        seals.estimate(seals.quadrats, clicks=clicks_of(seals).replace({"class": {"bull": None}}))


def test_clicks_of_several_classes_are_not_counted_as_one(tmp_path, seals):
    pups = Colony(tmp_path, name="pups.gpkg")
    pups.sample(quadrats=1000)
    options = {"clicks": clicks_of(seals), "all_clicked": True}
    with pytest.raises(InputError, match="classes bull, cow, pup, and the result has no classes"):
        pups.estimate(pups.quadrats, **options)
    assert pups.estimate(pups.quadrats, classes=["pup"], **options)["total"] == sum(
        seals.truth["class"] == "pup"
    )
    assert pups.estimate(pups.quadrats, classes=["all"], **options)["total"] == len(seals.truth)
    with pytest.raises(SettingError, match="has the class 'pups'"):
        pups.estimate(pups.quadrats, classes=["pups"], **options)


def test_an_extended_sample_keeps_the_counts_and_clicks_by_class(seals, tmp_path):
    rows, more = seals.sample(), tmp_path / "more.gpkg"
    rows.to_file(seals.quadrats, layer="quadrats")
    clicks_of(seals)[:9].to_file(seals.quadrats, layer="clicks")
    seals.edit("UPDATE objects SET class = 'dead' WHERE fid % 7 = 0")
    geoppd.audit.sample(seals.result, more, extend=seals.quadrats, quadrats=1000)
    assert (geopandas.read_file(more, layer="quadrats")[COLUMNS][:40] == rows[COLUMNS]).all(axis=None)
    assert geopandas.read_file(more, layer="clicks")["class"].tolist() == seals.truth["class"][:9].tolist()
    with pytest.warns(GeoppdWarning, match="edited after"):
        assert totals(seals.estimate(seals.filled(more))) == seals.truth["class"].value_counts().to_dict()
