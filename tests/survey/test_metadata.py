import datetime
import json
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner
from survey.colonies import FLAGS, OPTIONS, colony, delete_an_object, done, polygons

import geoppd
from geoppd.detection.fingerprints import settings_digest
from geoppd.detection.metadata import settings_with_survey, survey_of
from geoppd.detection.settings import METADATA
from geoppd.results.edits import edits_of
from geoppd.vector.record import SurveyRecord
from geoppd.vector.result import read_record, read_result
from geoppd_cli.main import main

SURVEY = {
    "taxon": "Morus bassanus",
    "counted": "nests",
    "site": "Bass Rock",
    "date": "2024-06-14",
    "observer": "=Ana | Bo",
    "licence": "CC0",
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_record_has_a_field_for_each_option():
    assert tuple(METADATA) == SurveyRecord.__struct_fields__


def test_metadata_from_a_file_and_flags_reaches_the_record_and_the_tables():
    image = colony(Path("a.tif"))
    polygons(image, [(0, 0, 64, 128)], name=["west"]).to_file("zones.gpkg")
    Path("survey.toml").write_text(
        'taxon = "Morus  bassanus"\ndate = 2024-06-14\nobservers = ["=Ana", "Bo"]\nLicense = "CC0"\nsite = "x"'
    )
    flags = ["--config", "survey.toml", "--site", "Bass Rock", "--counted", "nests", "--zones", "zones.gpkg"]
    assert CliRunner().invoke(main, ["detect", "a.tif", "-o", "a.shp", *FLAGS, *flags]).exit_code == 0
    assert read_result("a.shp").record["survey"] == SURVEY
    printed = json.loads(CliRunner().invoke(main, ["count", "a.shp", "-o", "counts.csv", "--json"]).stdout)
    assert printed["survey"] == SURVEY
    for table in ("counts.csv", "a.shp.zones.csv"):
        assert pandas.read_csv(table).iloc[0, -6:].to_dict() == SURVEY | {"observer": "'=Ana | Bo"}


@pytest.mark.parametrize(
    "typed",
    [
        *("2024-06-14", "14/6/2024", "6/14/24", "14.06.2024", "14 June 2024", "Jun 14, 2024", "20240614"),
        *(20240614, "2024-06-14T10:30:00", datetime.date(2024, 6, 14), pandas.Timestamp("2024-06-14 23:00")),
    ],
)
def test_dates_as_people_type_them(typed):
    assert survey_of({"date": typed}).date == "2024-06-14"


@pytest.mark.parametrize(
    ("typed", "message"),
    [("01/02/2024", "2024-01-02 or 2024-02-01"), ("2024-02-30", "not a day"), ("June", "not a day")],
)
def test_a_doubtful_date_is_refused_before_any_work(typed, message):
    with pytest.raises(geoppd.SettingError, match=message):
        geoppd.detect("absent.tif", date=typed, **OPTIONS)


def test_metadata_is_not_in_the_fingerprint_of_a_checkpoint():
    plain, described = (settings_with_survey(OPTIONS | each) for each in ({}, SURVEY))
    assert settings_digest(plain) == settings_digest(described)


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_new_metadata_reaches_a_batchs_layers_without_detecting_or_hiding_an_edit(suffix):
    for name in "ab":
        colony(Path(f"in/{name}/2024-01-05.tif"))
    options, layers = OPTIONS | {"format": suffix}, [Path(f"out/{name}/2024-01-05.{suffix}") for name in "ab"]
    assert "taxon" not in geoppd.batch("in", "out", **options)
    assert read_record(layers[0]).survey.given == {"site": "a", "date": "2024-01-05"}
    delete_an_object(layers[1])
    for _ in range(2):
        summary = geoppd.batch("in", "out", **options, **SURVEY)
        assert done(summary) == (0, 2, 0)
        assert summary["edited"].tolist() == [False, True]
    assert [read_record(layer).survey.given for layer in layers] == [SURVEY] * 2
    assert [edits_of(layer).is_changed for layer in layers] == [False, True]
    assert set(pandas.read_csv("out/counts.csv")["taxon"]) == {SURVEY["taxon"]}
    assert geoppd.batch("in", "out", **options, threshold=0.5)["status"].tolist() == ["ok", "failed"]


def test_a_manifests_cells_win_over_flags():
    for name in "ab":
        colony(Path(f"{name}.tif"))
    Path("list.csv").write_text(
        "Image;Species;Site;Date;License\na.tif;Uria aalge;May;3.6.2024;CC-BY\nb.tif;;;;\n"
    )
    geoppd.batch("list.csv", "out", **OPTIONS, **SURVEY)
    own = {"taxon": "Uria aalge", "site": "May", "date": "2024-06-03", "licence": "CC-BY"}
    assert [read_record(f"out/{name}.gpkg").survey.given for name in "ab"] == [SURVEY | own, SURVEY]


def test_one_date_does_not_flatten_a_series():
    for name in ("2023-01-05", "2024-01-05", "undated"):
        colony(Path(f"in/{name}/{name}.tif"))
    with pytest.warns(geoppd.GeoppdWarning, match="2 dates"):
        plan = geoppd.batch("in", "out", date="2025-01-05", dry_run=True, **OPTIONS)
    assert plan["date"].tolist() == ["2023-01-05", "2024-01-05", "2025-01-05"]
