"""The tables of a batch, read back. They may have been through a spreadsheet, and their layers through a GIS."""

from collections.abc import Sequence
from pathlib import Path

import pandas

from geoppd.base.dates import read_dates
from geoppd.base.errors import InputError
from geoppd.base.presence import is_file
from geoppd.base.tables import Table, read_table
from geoppd.survey.folder import COUNTS, SUMMARY, ResultFolder
from geoppd.survey.overlaps import Overlaps
from geoppd.survey.shared_ground import ONCE, Layer, with_ground_once
from geoppd.survey.state import Journal
from geoppd.survey.summary import (
    CLASS_PREFIX,
    DESCRIPTIONS,
    class_columns,
    count_rows,
    counts_frame,
    recounted,
)
from geoppd.zones.table import table_rows


def read_batch(root: Path) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """The summary and the long table, up to date with any layers that were edited since the batch wrote them."""
    if not is_file(root / SUMMARY) or not is_file(root / COUNTS):
        raise InputError(
            f"{root} does not hold a batch's {SUMMARY} and {COUNTS}. Give the folder that `geoppd batch` wrote, "
            "once it has finished, or give one result."
        )
    summary, counts = read_summary(root), read_counts(root)
    folder = ResultFolder(root, Journal(root))
    records = folder.journal.records
    facts = [records[output].facts if output in records else {} for output in summary["output"]]
    edited = [
        row
        for row, output in enumerate(summary["output"])
        if facts[row] and folder.stamps(output) != records[output].stamps and folder.others_work(output)
    ]
    if not edited:
        return summary, counts
    zones = counts.groupby("image")["zone"].unique()
    rows = table_rows(counts[~counts["image"].isin(summary["image"][edited])])
    labels = [name for name in ("site", "date", "image", *DESCRIPTIONS) if name in summary]
    for row in edited:
        facts[row] = recounted(facts[row], root / summary["output"][row])
        summary.loc[row, ["count", "edited"]] = facts[row]["count"], True
        if (image := summary.loc[row, labels].to_dict())["image"] in zones:
            rows += count_rows(image, facts[row], zones[image["image"]] if facts[row]["zones"] else None)
    columns = [name for name in summary if not name.startswith(CLASS_PREFIX)]
    summary = pandas.concat([summary[columns], class_columns(facts).astype(float)], axis="columns")
    layers = {image: Layer(root, []) for image in zones.index} | {
        image: Layer(root / output, each.get("place", []))
        for image, output, each in zip(summary["image"], summary["output"], facts, strict=True)
    }
    failed = summary[(summary["status"] == "failed") & summary["in_total"]]
    incomplete = set(zip(failed["site"], failed["date"], strict=True))
    counts = counts_frame(rows).astype({"count": float})
    return summary, with_ground_once(counts, layers, incomplete, Overlaps(root))


def read_counts(path: Path) -> pandas.DataFrame:
    """counts.csv, given that or its folder."""
    texts, numbers = ["site", "zone", "date", "image"], ["count", "share_imaged", "area_m2"]
    table = read_table(path / COUNTS if path.is_dir() else path, needs=[[*texts, *numbers]])
    texts += filter(table.has, ["class", "doubt", *DESCRIPTIONS])
    return _frame(table, texts, [*numbers, *filter(table.has, ["density_per_ha", *ONCE])])


def read_summary(folder: Path) -> pandas.DataFrame:
    """summary.csv, with `in_total` and `doubt` even where the batch had no need of them."""
    texts = ["image", "status", "site", "date", "edited", "output", "error"]
    table = read_table(folder / SUMMARY, needs=[[*texts, "count", "area_m2"]])
    # A row of totals would otherwise pass for an image.
    table.require(table.text("status").str.lower().isin(["ok", "failed"]), "status", "ok or failed")
    classes = [title for title in table.titles if title.startswith(CLASS_PREFIX)]
    summary = _frame(
        table,
        [*texts, *filter(table.has, ["doubt", *DESCRIPTIONS])],
        ["count", "area_m2", *filter(table.has, ["files"]), *classes],
    )
    usual = {"in_total": True, "doubt": "", "files": 1}
    summary = summary.assign(**{name: value for name, value in usual.items() if name not in summary})
    flags = {name: table.flags(name) for name in filter(table.has, ["edited", "in_total"])}
    return summary.assign(status=summary["status"].str.lower(), **flags)


def _frame(table: Table, texts: Sequence[str], numbers: Sequence[str]) -> pandas.DataFrame:
    columns = {
        name: read_dates(table, name) if name == "date" else table.text(name).tolist() for name in texts
    }
    values = table.numbers(*numbers, allow_blank=True)
    return pandas.DataFrame(columns, dtype="string").assign(**dict(zip(numbers, values.T, strict=True)))
