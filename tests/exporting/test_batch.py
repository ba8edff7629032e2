"""The archive of a batch, whose totals are the batch's."""

from pathlib import Path

import geopandas
import pandas
import pytest
import rasterio
from affine import Affine
from exporting.archives import exported
from survey.colonies import OPTIONS, colony, delete_an_object, polygons
from survey.test_classes import type_classes

import geoppd
from geoppd.survey.audited import stored_audit


def flight(name, east=0.0, seed=0):
    """The same scene, so many pixels further east. A part of a pixel keeps images from being joined."""
    with rasterio.open(path := colony(Path("in", name), seed=seed), "r+") as image:
        image.transform @= Affine.translation(east, 0)
    return path


def batch(**options):
    return geoppd.batch("in", "out", **OPTIONS | options)


@pytest.mark.filterwarnings("ignore:Zones of .* overlap")
@pytest.mark.parametrize("has_zones", [False, True])
@pytest.mark.parametrize("second", ["cape/2024-01-05/b.tif", "point/2024-01-05/b.tif"])
def test_overlapping_flights_count_once_everywhere(second, has_zones):
    first = flight("cape/2024-01-05/a.tif")
    flight(second, 40.3, seed=1)
    flight("cape/2023-01-05/a.tif")
    boxes = [(0, 0, 200, 128), *((x, 0, x + 20, 100) for x in range(0, 160, 20))]
    summary = batch(zones=(zones := polygons(first, boxes) if has_zones else None))
    totals = summary.attrs["geoppd"]
    layers = [geoppd.detect(f"in/{image}", **OPTIONS).x_px for image in ("cape/2024-01-05/a.tif", second)]
    shared = (layers[0] > 40.3).sum() + (layers[1] < 87.7).sum()
    assert totals["repeats"] == shared // 2 > 15
    assert totals["count"] == summary["count"].sum() - shared // 2 == exported("out", date=None).total

    type_classes("out/cape/2024-01-05/a.gpkg", *["pup", "cow", "Pup"] * 9)
    type_classes(Path("out", second).with_suffix(".gpkg"), *["PUP", "cow"] * 9)
    delete_an_object(Path("out/cape/2023-01-05/a.gpkg"))
    archive, totals = exported("out", date=None), geoppd.count("out").attrs["geoppd"]
    classes = archive.occurrences.verbatimIdentification.replace("", "unclassified").str.lower()
    assert archive.occurrences.groupby(classes).organismQuantity.sum().to_dict() == {
        name.lower(): count for name, count in totals["classes"].items()
    }
    assert archive.total == totals["count"] == batch(zones=zones).attrs["geoppd"]["count"]
    with pytest.raises(geoppd.SettingError, match="listed twice"):
        exported("out", date=None, each_object=True)


def test_a_batch_with_nothing_to_do_reads_no_overlapping_layer_again(monkeypatch):
    flight("cape/2024-01-05/a.tif")
    flight("cape/2024-01-05/b.tif", 40.3, seed=1)
    total, table = batch().attrs["geoppd"]["count"], Path("out/counts.csv").read_text()
    monkeypatch.setattr("geoppd.survey.shared_ground.SharedGround.__init__", None)
    assert (batch().attrs["geoppd"]["count"], Path("out/counts.csv").read_text()) == (total, table)


def test_distinct_ground_has_events_of_its_own_and_a_failure_is_told():
    flight("cape/2024-01-05/a.tif")
    flight("cape/2024-01-05/b.tif", 5000.3, seed=1).with_name("c.tif").write_text("damaged")
    total = batch(counted="nests", taxon="Uria aalge").attrs["geoppd"]["count"]
    for each_object in (True, False):
        with pytest.warns(geoppd.GeoppdWarning, match=r"failed, such as cape/2024-01-05/c\.tif"):
            archive = exported("out", date=None, taxon=None, each_object=each_object)
        assert archive.by("scientificName", "organismQuantityType") == {("Uria aalge", "nests"): total}
    assert archive.events.eventType.tolist() == ["Survey", "Sample", "Sample"]
    assert "could not be counted" in archive.events.eventRemarks[0]


def test_a_layer_has_the_same_ids_alone_as_in_its_batch():
    flight("cape/2024-01-05/a.tif")
    flight("point/2024-01-05/a.tif")
    batch()
    for options in ({}, {"each_object": True}):
        whole, one = (exported(each, date=None, **options) for each in ("out", "out/point/2024-01-05/a.gpkg"))
        assert one.occurrences.occurrenceID.isin(whole.occurrences.occurrenceID).all()
        assert whole.total == 2 * one.total


def test_a_batch_keeps_its_audit_for_trends_and_archives_until_a_count_changes():
    for seed, year in enumerate((2023, 2024)):
        flight(f"cape/{year}-01-05/a.tif", seed=seed)
    batch()
    plain = Path("out/trends.png").read_bytes()
    geoppd.audit.sample("out", "quadrats.gpkg", quadrats=12, quadrat_size="3m", seed=1, second_look=False)
    quadrats = geopandas.read_file("quadrats.gpkg", layer="quadrats").assign(count=3)
    sites = pandas.DataFrame(geoppd.audit.estimate("out", quadrats)["sites"])
    batch(audit=quadrats)
    audited = Path("out/trends.png").read_bytes()
    batch()
    assert plain != audited == Path("out/trends.png").read_bytes()
    rows = exported("out", date=None).measurements.query("measurementType == 'audited total of survey'")
    assert rows.eventDate.tolist() == sites["date"].tolist()
    assert rows.measurementValue.astype(int).tolist() == sites["total"].tolist()
    delete_an_object(Path("out/cape/2023-01-05/a.gpkg"))
    with pytest.warns(geoppd.GeoppdWarning, match="cape 2023-01-05"):
        assert stored_audit(Path("out"))["date"].tolist() == ["2024-01-05"]
