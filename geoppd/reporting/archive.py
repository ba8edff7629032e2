"""What the page says of a batch."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.presence import is_file
from geoppd.plot.placed import place_survey
from geoppd.raster.mosaic import FRAMES_ADVICE
from geoppd.reporting.figures import trend_figure
from geoppd.reporting.methods import describe_methods
from geoppd.reporting.single import MOST_ROWS, describe_result
from geoppd.reporting.wording import without_folders
from geoppd.results.survey import read_survey
from geoppd.survey.folder import COUNTS, SUMMARY
from geoppd.survey.summary import CLASS_PREFIX
from geoppd.survey.tables import read_batch
from geoppd.survey.trends import MOST_PANELS, has_trend
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record
from geoppd.zones.table import WHOLE_IMAGE, table_rows

_MOST_CLASS_COLUMNS = 6


def describe_batch(root: Path, estimate: dict[str, Any] | None = None) -> dict[str, Any]:
    if not is_file(root / SUMMARY) or not is_file(root / COUNTS):
        raise InputError(
            f"{root} does not hold a batch's {SUMMARY} and {COUNTS}. Give the folder that `geoppd batch` wrote, "
            "once it has finished, or give one result."
        )
    summary, counts = read_batch(root)
    is_done = summary["status"].str.lower() == "ok"
    done, failed = summary[is_done], summary[~is_done]
    added = done[done["in_total"]]
    classes = {name.removeprefix(CLASS_PREFIX): name for name in summary if name.startswith(CLASS_PREFIX)}
    dates = sorted(set(done["date"]) - {""})
    zoned = counts[(counts["zone"] != WHOLE_IMAGE) & counts["count"].notna()]
    reasons = map(without_folders, failed["error"], failed["image"], strict=True)
    return {
        "count": int(added["count"].sum()) if len(added) or not len(done) else None,
        "added": len(added),
        "frames": {"count": len(done) - len(added), "advice": FRAMES_ADVICE},
        "doubts": _doubts(done),
        "classes": {name: added[column].sum() for name, column in classes.items()},
        "class_columns": dict(list(classes.items())[:_MOST_CLASS_COLUMNS]),
        "estimate": estimate,
        "audited": _table(pandas.DataFrame(estimate["sites"])) if estimate else None,
        "images": _table(done.sort_values(["site", "date"], kind="stable")),
        "failures": _table(failed.assign(error=list(reasons))),
        "edited": int(done["edited"].sum()),
        "dates": dates,
        "sites": _table(_sites(added, counts, list(classes.values()))),
        "zones": _table(zoned),
        **_trends(counts),
        "example": _example(root, done),
        "methods": describe_methods(_records(root, done)),
    }


def _table(frame: pandas.DataFrame) -> dict[str, Any]:
    return {"rows": table_rows(frame.head(MOST_ROWS)), "total": len(frame)}


def _doubts(done: pandas.DataFrame) -> dict[str, Any] | None:
    doubted = done[done["doubt"] != ""]
    return {"count": len(doubted), "commonest": doubted["doubt"].mode().iloc[0]} if len(doubted) else None


def _sites(added: pandas.DataFrame, counts: pandas.DataFrame, classes: list[str]) -> pandas.DataFrame:
    """Each site with its latest date, and the images of that date. Ground that they share counts once."""
    sums = counts.reindex(columns=["count", "count_once"]).groupby(counts["image"]).sum(min_count=1)
    shares = added["image"].map(sums["count_once"] / sums["count"]).astype(float).fillna(1)
    added = added.assign(
        doubt=added["doubt"] != "", **{name: added[name] * shares for name in ("count", *classes)}
    )
    by_site = added.groupby("site")
    latest = added[added["date"] == by_site["date"].transform("max")].groupby("site")
    return pandas.DataFrame(
        {
            "images": by_site.size(),
            "first": added[added["date"] != ""].groupby("site")["date"].min(),
            "last": latest["date"].first(),
            "last_images": latest.size(),
            "doubt": latest["doubt"].any(),
            **{name: latest[name].sum(min_count=1) for name in ("count", *classes)},
        }
    ).reset_index(names="site")


def _trends(counts: pandas.DataFrame) -> dict[str, Any]:
    """A chart for each site that was counted on two dates, or for the largest of them."""
    sites = {site: rows for site, rows in counts.groupby("site") if has_trend(rows)}
    largest = sorted(sites, key=lambda site: -sites[site]["count"].max())[:MOST_PANELS]
    return {
        "trends": [{"site": site, "src": trend_figure(sites[site])} for site in sorted(largest)],
        "trend_sites": len(sites),
    }


def _example(root: Path, done: pandas.DataFrame) -> dict[str, Any] | None:
    """The image with the most objects, in detail. The others are not opened."""
    present = done[[is_file(root / output) for output in done["output"]]] if len(done) else done
    if not (present["count"] > 0).any():
        return None
    row = present.loc[present["count"].idxmax()]
    survey = read_survey(root / row["output"])
    with place_survey(survey, root / row["output"]) as placed, warnings.catch_warnings():
        warnings.simplefilter("ignore", GeoppdWarning)  # The batch gave these when it ran.
        return describe_result(survey, placed) | {"site": row["site"], "date": row["date"]}


def _records(root: Path, done: pandas.DataFrame) -> Iterator[DetectionRecord]:
    for output in done["output"]:
        with suppress(InputError):  # The tables still stand for a result that has been taken away.
            if isinstance(record := read_record(root / output), DetectionRecord):
                yield record
