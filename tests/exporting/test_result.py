"""The archive of one result."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from audited import DEGREES, PHOTO, UTM, Colony
from click.testing import CliRunner
from exporting.archives import SURVEY, exported, read
from pyproj import Geod

import geoppd
from geoppd import GeoppdWarning, SettingError
from geoppd.exporting.locations import read_position
from geoppd.vector.amendment import store_survey
from geoppd.vector.record import SurveyRecord
from geoppd_cli.main import main

ZONES = {
    "west": shapely.box(0, 195, 500, 800),
    "east": shapely.box(500, 195, 1200, 800),
    "bare": shapely.box(0, 0, 1000, 190),
    "away": shapely.box(2000, 0, 2100, 100),
}
SEALS = {"pup": 0.6, "cow": 0.3, "bull": 0.1}
ACROSS_180 = ("EPSG:4326", Affine(5e-7, 0, 179.9998, 0, -4.5e-7, -17), [0.05, 0.05])


def colony(*arguments, **options):
    return Colony(Path(), *arguments, birds=300, **options)


def metres_from(events, points):
    """From each event's position to the furthest of the points."""
    lon, lat = points.to_crs(4326).get_coordinates().to_numpy().T
    centres = events[["decimalLongitude", "decimalLatitude"]].astype(float).to_numpy()
    return np.array(
        [Geod(ellps="WGS84").inv(lon * 0 + x, lat * 0 + y, lon, lat)[2].max() for x, y in centres]
    )


@pytest.mark.filterwarnings("always::geoppd.GeoppdWarning")
def test_the_command_writes_the_count_and_no_single_position():
    made = colony()
    flags = ["--taxon", "Morus bassanus", "--date", "14 June 2024", "--counted", "nests"]
    run = CliRunner().invoke(main, ["export", "nests.gpkg", "-o", "a.zip", *flags])
    assert f"{made.detected} nests, written to a.zip" in run.stdout
    assert "--licence" in run.stderr
    assert "--observer" in run.stderr
    (row,) = read("a.zip").occurrences.to_dict("records")
    assert row["organismQuantity"] == made.detected
    assert (row["scientificName"], row["eventDate"]) == ("Morus bassanus", "2024-06-14")
    assert (row["organismQuantityType"], row["basisOfRecord"]) == ("nests", "MachineObservation")
    assert "individualCount" not in row
    assert "license" not in row
    assert float(row["sampleSizeValue"]) == pytest.approx(geoppd.count("nests.gpkg").area_m2[0], abs=0.1)
    assert "--overwrite" in CliRunner().invoke(main, ["export", "nests.gpkg", "-o", "a.zip", *flags]).stderr


@pytest.mark.parametrize("place", [UTM, DEGREES, ACROSS_180])
def test_the_circle_the_outline_and_the_bounds_hold_the_objects(place):
    made = colony(place)
    archive = exported(made.result)
    (reach,) = metres_from(archive.events, made.truth)
    assert reach < int(archive.events.coordinateUncertaintyInMeters[0]) < 45
    lon, lat = made.truth.to_crs(4326).get_coordinates().to_numpy().T
    outline = shapely.from_wkt(archive.events.footprintWKT[0])
    assert outline.is_valid
    assert shapely.contains_xy(outline.buffer(3e-7), (lon + 180) % 360 - 180, lat).all()
    west, east, north, south = (float(edge.text) for edge in archive.eml.find(".//boundingCoordinates"))
    assert max(abs(west), abs(east)) <= 180
    assert ((lon - west) % 360).max() < (east - west) % 360 < 0.002
    assert south < lat.min() < lat.max() < north


@pytest.mark.parametrize("classes", [None, SEALS])
def test_zones_hold_the_counts_with_absences_only_where_they_were_flown(classes):
    made = colony(zones=ZONES, classes=classes)
    made.edit("DELETE FROM objects WHERE fid % 5 = 0")
    archive, table = exported(made.result), geoppd.count(made.result)
    keys = ["locality", "verbatimIdentification"] if classes else ["locality"]
    assert archive.by(*keys) == table.set_index(["zone", "class"][: len(keys)])["count"].dropna().to_dict()
    assert archive.total == table.attrs["geoppd"]["count"] < made.detected
    assert archive.events.locality.tolist() == ["", "west", "east", "bare"]
    assert set(archive.occurrences.query("occurrenceStatus == 'absent'").locality) == {"bare"}
    assert f"Only {table.share_imaged[table.zone == 'east'].max():.0%} of" in archive.events.eventRemarks[2]


def test_overlapping_zones_count_an_object_once():
    made = colony(zones={"colony": shapely.box(0, 0, 1000, 800), **ZONES, "copy": ZONES["west"]})
    archive = exported(made.result)
    assert archive.total == made.detected
    assert "copy" in set(archive.events.locality) - set(archive.occurrences.locality)
    areas = archive.events.sampleSizeValue.replace("", "0").astype(float)
    assert areas[1:].sum() == pytest.approx(areas[0], abs=0.5)


@pytest.mark.filterwarnings("always::geoppd.GeoppdWarning")
def test_classes_map_to_taxon_life_stage_and_sex():
    made = colony(classes=SEALS | {"bull": 0.05, "Gull": 0.025, "rock": 0.025})
    flags = ["--taxon", "Mirounga leonina", "--taxon", "gull=Larus dominicanus", "--life-stage", "gull=adult"]
    flags += ["--taxon-id", "Mirounga leonina=231413", "--date", "2024", "--leave-out", "rock", "--json"]
    run = CliRunner().invoke(main, ["export", "nests.gpkg", "-o", "a.zip", *flags])
    assert (
        json.loads(run.stdout)["classes"]
        == geoppd.count(made.result, leave_out="rock").attrs["geoppd"]["classes"]
    )
    rows = read("a.zip").occurrences.set_index("verbatimIdentification")
    assert rows[["scientificName", "lifeStage", "sex"]].T.to_dict("list") == {
        "pup": ["Mirounga leonina", "juvenile", ""],
        "cow": ["Mirounga leonina", "adult", "female"],
        "bull": ["Mirounga leonina", "adult", "male"],
        "Gull": ["Larus dominicanus", "adult", ""],
    }
    assert rows.scientificNameID[["pup", "Gull"]].tolist() == [
        "urn:lsid:marinespecies.org:taxname:231413",
        "",
    ]
    with pytest.warns(GeoppdWarning, match="taxon: Gull, rock"):
        merged = exported(made.result, merge={"adult": ["cow", "bull"]})
    assert merged.by("lifeStage")["adult"] == rows.organismQuantity[["cow", "bull"]].sum()


def test_ids_outlast_edits_and_moves_and_differ_between_surveys():
    made = colony(zones=ZONES, classes=SEALS)
    first = exported(made.result, site="Bass Rock").occurrences.occurrenceID
    made.edit("DELETE FROM objects WHERE fid % 5 = 0")
    moved = made.result.rename("moved.gpkg")
    assert exported(moved, site="Bass Rock", licence="CC0").occurrences.occurrenceID.equals(first)
    for other in ({"site": "Ailsa Craig"}, {"date": "2025-06-14"}, {"taxon": "Uria aalge"}):
        assert not exported(moved, **{"site": "Bass Rock"} | other).occurrences.occurrenceID.isin(first).any()


def test_audited_totals_stand_beside_the_counts():
    made = colony(zones=dict(list(ZONES.items())[:2]), classes=SEALS)
    quadrats = made.sample(quadrats=30, seed=1, second_look=False)
    estimate = made.estimate(quadrats, output="totals.csv")
    for audit in (quadrats, estimate, "totals.csv"):
        archive = exported(made.result, audit=audit)
        assert archive.total == estimate["count"]
        rows = archive.measurements.astype({"measurementValue": int})
        west = rows[rows.locality.eq("west") & rows.measurementRemarks.str.contains("pup")]
        (pup,) = (each for each in estimate["zones"][0]["classes"] if each["class"] == "pup")
        assert west.measurementValue.tolist() == [pup["total"], pup["low"], pup["high"]]
        linked = archive.occurrences.set_index("occurrenceID").loc[west.occurrenceID.iloc[0]]
        assert (linked.locality, linked.verbatimIdentification) == ("west", "pup")
    assert (
        f"{estimate['total']} (95% interval {estimate['low']} to"
        in exported(made.result, audit=estimate).text
    )
    kinds = set(exported(made.result, audit=estimate, leave_out="bull").measurements.measurementType)
    assert all(kind.endswith("one class") for kind in kinds)
    made.edit("DELETE FROM objects WHERE fid % 5 = 0")
    with pytest.raises(geoppd.InputError, match="other counts"):
        exported(made.result, audit="totals.csv")


def test_a_plain_photo_takes_a_position_and_its_uncertainty():
    made = colony(PHOTO, zones=ZONES)
    archive = exported(made.result, position=(56.078, -2.64), uncertainty="0.2km")
    terms = ["decimalLatitude", "decimalLongitude", "coordinateUncertaintyInMeters"]
    assert archive.events[terms].drop_duplicates().to_numpy().tolist() == [["56.078", "-2.64", "200"]]
    assert not {"footprintWKT", "sampleSizeValue"} & set(archive.events)
    assert archive.total == made.detected


@pytest.mark.parametrize(
    "typed",
    [
        "-62.5,-58.25",
        "-62.5 -58.25",
        "-62,5; -58,25",
        "62.5S 58.25W",
        "62°30'0\"S, 58°15'W",
        "(-62.5, -58.25)",
    ],
)
def test_positions_as_people_type_them(typed):
    assert read_position(typed) == (-62.5, -58.25)


@pytest.mark.parametrize(
    "typed", ["120, 45", "56,2,6", "56.1", "56,1", "56N 2N", "-56N 2E", "500000 7000000"]
)
def test_a_doubtful_position_is_refused(typed):
    with pytest.raises(SettingError, match="latitude"):
        read_position(typed)


def test_a_coarse_archive_is_the_same_wherever_in_its_cell_the_colony_lies():
    texts = []
    for number, (east, name) in enumerate([(500_100, "Bass Rock"), (501_234.5, "Fidra")]):
        place = (UTM[0], Affine.translation(east - 500_000, -321 * number) @ UTM[1], UTM[2])
        zones = {f"{name} {zone}": shape for zone, shape in ZONES.items()}
        made = colony(place, zones=zones, classes=SEALS, name=f"{name}.gpkg")
        archive = exported(made.result, site=name, coarsen="10km")
        radius = archive.events.coordinateUncertaintyInMeters.astype(int)
        assert (metres_from(archive.events, made.truth) < radius).all()
        assert radius.between(7000, 15_000).all()
        assert archive.total == made.detected
        texts.append(archive.text)
    assert texts[0] == texts[1]


def test_each_object_takes_the_place_of_the_counts():
    made = colony(zones=ZONES, classes=SEALS)
    archive = exported(made.result, each_object=True, leave_out="bull")
    assert archive.by("locality", "sex") == exported(made.result, leave_out="bull").by("locality", "sex")
    present = archive.occurrences.query("organismQuantity > 0")
    assert set(present.organismQuantity) == {1}
    points = geopandas.read_file(made.result).query("`class` != 'bull'").to_crs(4326)
    assert sorted(present.decimalLatitude.astype(float)) == pytest.approx(sorted(points.geometry.y), abs=1e-7)


def test_a_layer_that_lost_its_record_has_no_absences():
    made = colony(classes=SEALS)
    geopandas.read_file(made.result).to_file("copy.geojson")
    archive = exported("copy.geojson", zones=made.on_map(list(ZONES.values())))
    assert archive.total == made.detected
    assert set(archive.occurrences.occurrenceStatus) == {"present"}


def test_stored_metadata_is_used_and_stays_text():
    made = colony()
    odd = {"site": '=A1 <b> & "Ō", x', "observer": "Ana | Bo", "counted": "chicks"}
    store_survey(made.result, SurveyRecord(**SURVEY | odd))
    geoppd.export(made.result, "a.zip", email="team@example.org")
    archive = read("a.zip")
    row = archive.occurrences.iloc[0]
    assert (row.locality, row.recordedBy, row.lifeStage) == ("'" + odd["site"], "Ana | Bo", "juvenile")
    assert int(row.individualCount) == made.detected
    about = archive.eml.find("dataset")
    assert odd["site"] in about.findtext("title")
    assert about.find("intellectualRights/para/ulink").get("url") == row.license
    assert [child.tag for child in about] == [
        *("title", "creator", "creator", "metadataProvider", "pubDate", "language", "abstract", "keywordSet"),
        *("intellectualRights", "coverage", "contact", "methods"),
    ]


@pytest.mark.parametrize(
    ("place", "options", "message"),
    [
        (UTM, {"taxon": None}, "--taxon"),
        (UTM, {"date": None}, "--date"),
        (UTM, {"sex": {"cwo": "female"}}, "no class 'cwo'"),
        (UTM, {"leave_out": ["rock"]}, "no class 'rock'"),
        (UTM, {"coarsen": "10km", "each_object": True}, "hides"),
        (UTM, {"coarsen": "10"}, "unit"),
        (UTM, {"position": "1.5,2.5", "uncertainty": "5m"}, "plain photos"),
        (PHOTO, {}, "--position"),
        (PHOTO, {"position": "1.5,2.5"}, "--uncertainty"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(place, options, message):
    with pytest.raises(SettingError, match=message):
        exported(colony(place).result, **options)
    assert not Path("archive.zip").exists()
