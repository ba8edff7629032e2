import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pandas
import pytest
from reporting.pages import SIZE, Page, colony, strips

import geoppd
from geoppd.reporting.wording import without_folders

pytestmark = pytest.mark.usefixtures("quick")

ZONES = ["<script>", r"$\frac{$"]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    root = tmp_path_factory.mktemp("private folder")
    site = root / "flights" / "cape"
    site.mkdir(parents=True)
    for year, count in ((2024, 100), (2025, 200)):
        image = colony(site / f"{year}-01-05.tif", count, seed=year)
    (site / "2026-01-05.tif").write_bytes(image.read_bytes()[:3000])
    zones = strips(image, ZONES, root / "zones.gpkg")
    summary = geoppd.batch(
        root / "flights", root / "results", size=SIZE, polarity="bright", zones=zones, workers=1
    )
    return SimpleNamespace(results=root / "results", summary=summary.set_index("date"))


def page_of(results, folder):
    geoppd.report(results, folder / "page.html", overwrite=True)
    return Page(folder / "page.html")


def test_a_batch_with_a_failure(batch, tmp_path):
    page, counts = page_of(batch.results, tmp_path), batch.summary["count"]
    assert f"Detections in 2 images {counts.sum()} Uncorrected" in page.text
    assert page.row("cape", "2024-01-05", "2025-01-05")[-1] == str(counts["2025-01-05"])
    assert page.row("2026-01-05.tif")[-1].startswith("2026-01-05.tif ")
    assert "most detections is 2025-01-05.tif" in page.text
    assert page.showing("Close-up")
    assert "private folder" not in page.source
    assert "script" not in page.tags
    (trend,) = page.showing("across dates")
    assert b">&lt;script&gt;<" in trend
    assert rb">$\frac{$<" in trend


def test_a_result_edited_after_the_batch_is_counted_again(batch, tmp_path):
    results = shutil.copytree(batch.results, tmp_path / "results")
    row = batch.summary.loc["2024-01-05"]
    with closing(sqlite3.connect(results / row["output"])) as package, package:
        package.execute("DELETE FROM objects WHERE id <= 7")
    page = page_of(results, tmp_path)
    assert page.row("2024-01-05.tif (edited)")[3] == str(row["count"] - 7)
    assert sum(int(page.row("2024-01-05.tif", zone)[4]) for zone in ZONES) == row["count"] - 7


def test_the_tables_are_enough_and_may_have_been_through_a_spreadsheet(batch, tmp_path):
    for name in ("summary.csv", "counts.csv"):
        table = pandas.read_csv(batch.results / name, parse_dates=["date"]).rename(columns=str.upper)
        table.to_csv(tmp_path / name, sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    page = page_of(tmp_path, tmp_path)
    assert f"Detections in 2 images {batch.summary['count'].sum()} " in page.text
    assert "First survey 2024-01-05" in page.text
    assert page.showing("across dates")


def test_a_row_of_totals_is_not_an_image(batch, tmp_path):
    shutil.copy(batch.results / "counts.csv", tmp_path)
    (tmp_path / "summary.csv").write_bytes((batch.results / "summary.csv").read_bytes() + b"Total,,300\n")
    with pytest.raises(geoppd.InputError, match="line 5: status is blank"):
        page_of(tmp_path, tmp_path)


def test_a_batch_in_which_everything_failed(tmp_path):
    (tmp_path / "flights").mkdir()
    (tmp_path / "flights" / "a.tif").write_text("not an image")
    geoppd.batch(tmp_path / "flights", tmp_path / "results", size=SIZE, workers=1)
    page = page_of(tmp_path / "results", tmp_path)
    assert "1 image could not be counted" in page.text
    assert "a.tif is damaged" in page.text


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/home/ann/a.tif is damaged.", "a.tif is damaged."),
        ("/home/ann/old a.tif copies/a.tif is damaged.", "a.tif is damaged."),
        (r"\\server\ann's data\a.tif needs a file (C:\Users\ann\b.tif).", "a.tif needs a file (b.tif)."),
        ("https://example.org/ann/a.tif cannot be fetched.", "a.tif cannot be fetched."),
        ("/home/ann/list.csv, line 3: size is wrong.", "list.csv, line 3: size is wrong."),
        ("models/ann/m.geoppd does not exist.", "m.geoppd does not exist."),
        ("Give the size in px.", "Give the size in px."),
    ],
)
def test_reasons_lose_their_folders(message, shown):
    assert without_folders(message, "site/a.tif") == shown
