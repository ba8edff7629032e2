"""What the page says of a batch."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas
from msgspec import structs

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.file_names import base_name
from geoppd.base.presence import is_file
from geoppd.plot.placed import DRAWN_COLUMNS, Placed, place_survey
from geoppd.raster.mosaic import FRAMES_ADVICE
from geoppd.reporting.checks import EDITS, Checks, describe_edits
from geoppd.reporting.examples import audit_examples, edit_examples, label_examples
from geoppd.reporting.figures import trend_figure
from geoppd.reporting.methods import describe_methods
from geoppd.reporting.reproduction import batch_commands
from geoppd.reporting.single import MOST_ROWS, describe_result
from geoppd.reporting.wording import without_folders
from geoppd.results.edits import Edits, edits_of
from geoppd.results.survey import Survey, read_survey
from geoppd.survey.audited import read_audit, stored_audit
from geoppd.survey.summary import CLASS_PREFIX, DESCRIPTIONS
from geoppd.survey.tables import read_batch
from geoppd.survey.totals import batch_totals
from geoppd.survey.trends import MOST_PANELS, has_trend
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record
from geoppd.zones.table import WHOLE_IMAGE, table_rows

_MOST_CLASS_COLUMNS = _MOST_LISTED = 6


def describe_batch(root: Path, checks: Checks) -> dict[str, Any]:
    summary, counts = read_batch(root)
    is_done = summary["status"].str.lower() == "ok"
    done, failed = summary[is_done], summary[~is_done]
    added = done[done["in_total"]]
    classes = {name.removeprefix(CLASS_PREFIX): name for name in summary if name.startswith(CLASS_PREFIX)}
    dates = sorted(set(done["date"]) - {""})
    zoned = counts[(counts["zone"] != WHOLE_IMAGE) & counts["count"].notna()]
    records, estimate = dict(_records(root, done)), checks.estimate
    edited = done[done["edited"] & done["output"].isin(records)]
    edits = {
        row.output: each
        for row in edited.itertuples()
        if (each := edits_of(root / row.output, attributes=False))
    }
    totals, audited = (
        batch_totals(summary, root),
        read_audit(root, estimate) if estimate else stored_audit(root),
    )
    reasons = map(without_folders, failed["error"], failed["image"], strict=True)
    return {
        "count": totals["count"],
        "repeats": totals.get("repeats"),
        "added": len(added),
        "frames": {"count": len(done) - len(added), "advice": FRAMES_ADVICE},
        "doubts": _doubts(done),
        "classes": totals.get("classes", {}),
        "class_columns": dict(list(classes.items())[:_MOST_CLASS_COLUMNS]),
        "audited": _table(pandas.DataFrame(estimate["sites"])) if estimate else None,
        "images": _table(done.sort_values(["site", "date"], kind="stable")),
        "failures": _table(failed.assign(error=list(reasons))),
        "edited": int(done["edited"].sum()),
        "dates": dates,
        "sites": _table(_sites(added, counts, list(classes.values()))),
        "zones": _table(zoned),
        **_trends(counts, audited),
        "example": _example(root, done),
        "methods": describe_methods(list(records.values())),
        "commands": batch_commands(records),
        "survey": {
            name: _listed(done[name]) for name in DESCRIPTIONS if name in done and (done[name] != "").any()
        },
        "edits": [
            row | facts
            for row in table_rows(edited.head(MOST_ROWS))
            if (facts := describe_edits(edits.get(row["output"])))
        ],
        "examples": _examples(root, done[done["output"].isin(records)], checks, edits),
    }


def _table(frame: pandas.DataFrame) -> dict[str, Any]:
    return {"rows": table_rows(frame.head(MOST_ROWS)), "total": len(frame)}


def _listed(column: pandas.Series) -> str:
    values = column[column != ""].value_counts().index
    return "; ".join(
        [*values[:_MOST_LISTED], *[f"and {len(values) - _MOST_LISTED:,} more"] * (len(values) > _MOST_LISTED)]
    )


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


def _trends(counts: pandas.DataFrame, audited: pandas.DataFrame | None) -> dict[str, Any]:
    """A chart for each site that was counted on two dates, or for the largest of them."""
    sites = {site: rows for site, rows in counts.groupby("site") if has_trend(rows)}
    largest = sorted(sites, key=lambda site: -sites[site]["count"].max())[:MOST_PANELS]
    return {
        "trends": [{"site": site, "src": trend_figure(sites[site], audited)} for site in sorted(largest)],
        "has_audited_trend": audited is not None and bool(audited["site"].isin(largest).any()),
        "trend_sites": len(sites),
    }


def _example(root: Path, done: pandas.DataFrame) -> dict[str, Any] | None:
    """The image with the most objects, in detail."""
    present = done[[is_file(root / output) for output in done["output"]]] if len(done) else done
    if not (present["count"] > 0).any():
        return None
    row = present.loc[present["count"].idxmax()]
    with _opened(root / row["output"]) as (survey, placed):
        return describe_result(survey, placed) | {"site": row["site"], "date": row["date"]}


def _examples(root: Path, done: pandas.DataFrame, checks: Checks, edits: dict[str, Edits]) -> dict[str, Any]:
    """Of each kind, from the one image that has the most."""
    done, names = done.set_index("output"), pandas.Index(map(base_name, done["image"]))
    sources: list[tuple[str, Callable[[Placed], dict[str, Any]]]] = []
    if checks.evaluation is not None:
        # An outcome knows only its image's name.
        outcomes = checks.evaluation.outcomes
        outcomes = outcomes[outcomes["image"].isin(names.drop_duplicates(keep=False))]
        for name in outcomes["image"].value_counts().index[:1]:
            own = outcomes[outcomes["image"] == name]
            sources.append((done.index[names.get_loc(name)], partial(label_examples, outcomes=own)))
    if (counts := checks.hand_counts) is not None:
        path = counts.quadrats.groupby("result", sort=False)["counted"].sum().idxmax()
        sources.append(
            (path.relative_to(root).as_posix(), partial(audit_examples, counts=counts, result=path))
        )
    if edits:
        output = max(edits, key=lambda output: sum(len(getattr(edits[output], kind)) for kind in EDITS))
        sources += [(output, partial(edit_examples, edits=edits[output]))] * edits[output].is_changed
    examples: dict[str, Any] = {}
    for output, of in sources:
        site, date, image = done.loc[output, ["site", "date", "image"]]
        where = ", ".join(filter(None, (base_name(image), site, date)))
        with _opened(root / output) as (_, placed):
            found = {} if placed.raster is None else of(placed)
        examples |= {kind: {"rows": rows, "image": where} for kind, rows in found.items() if rows}
    return examples


@contextmanager
def _opened(result: Path) -> Iterator[tuple[Survey, Placed]]:
    survey = read_survey(result, columns=DRAWN_COLUMNS)
    with place_survey(survey, result) as placed, warnings.catch_warnings():
        warnings.simplefilter("ignore", GeoppdWarning)  # The batch gave these when it ran.
        yield survey, placed


def _records(root: Path, done: pandas.DataFrame) -> Iterator[tuple[str, DetectionRecord]]:
    for output in done["output"]:
        with suppress(InputError):  # The tables still stand for a result that has been taken away.
            if isinstance(record := read_record(root / output), DetectionRecord):
                yield output, structs.replace(record, zones=None, exclude=None)
