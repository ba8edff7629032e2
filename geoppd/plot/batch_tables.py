"""The tables of a batch, read back. They may have been through a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path

import pandas

from geoppd.base.tables import read_table
from geoppd.survey.dates import read_dates
from geoppd.survey.folder import COUNTS, SUMMARY


def read_counts(path: Path) -> pandas.DataFrame:
    """counts.csv, given that or its folder."""
    path = path / COUNTS if path.is_dir() else path
    return _read(path, ["site", "zone", "date", "image"], ["count", "share_imaged", "area_m2"])


def read_summary(folder: Path) -> pandas.DataFrame:
    texts = ["image", "status", "site", "date", "edited", "output", "error"]
    return _read(folder / SUMMARY, texts, ["count", "area_m2"])


def _read(path: Path, texts: Sequence[str], numbers: Sequence[str]) -> pandas.DataFrame:
    table = read_table(path, needs=[[*texts, *numbers]])
    if "status" in texts:  # A row of totals would otherwise pass for an image.
        table.require(table.text("status").str.lower().isin(["ok", "failed"]), "status", "ok or failed")
    columns = {
        name: read_dates(table, name) if name == "date" else table.text(name).tolist() for name in texts
    }
    values = table.numbers(*numbers, allow_blank=True)
    return pandas.DataFrame(columns, dtype="string").assign(**dict(zip(numbers, values.T, strict=True)))
