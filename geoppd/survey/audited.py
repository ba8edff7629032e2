"""An audit's totals as one table, for trends and exports."""

import os
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas

from geoppd.base.dates import read_dates
from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdError, GeoppdWarning, InputError
from geoppd.base.tables import fold, read_table
from geoppd.results.classes import tally
from geoppd.results.survey import read_survey
from geoppd.survey.folder import AUDITED
from geoppd.survey.shared_ground import every_class
from geoppd.survey.summary import CLASS_PREFIX
from geoppd.survey.tables import read_batch
from geoppd.survey.totals import in_total
from geoppd.vector.layers import LayerSource
from geoppd.vector.result import result_file

type AuditSource = LayerSource | Mapping[str, Any]
"""Counted quadrats, or what `audit.estimate` wrote or returned for them."""

ALL = "all"
"""In the column `class`, all that were audited."""
LABELS, FIGURES = ["site", "date", "image", "zone", "class"], ["detected", "total", "low", "high", "quadrats"]


def read_audit(result: PathLike, audit: AuditSource) -> pandas.DataFrame:
    """The `LABELS` and `FIGURES` of each total that some quadrat bears on. A blank label means the whole.

    `detected` is the count as it is now, by which a stored table is known to be still of this result.
    """
    if _is_table(audit):
        figures = _read_figures(Path(str(audit)))
        if not _is_current(figures, result).all():
            raise InputError(
                f"{audit} is of other counts than {result} has now. Give the counted quadrats in its place."
            )
        return figures
    if not isinstance(audit, Mapping):
        from geoppd.audit import estimate  # It loads numba.

        audit = estimate(result, audit)
    figures = _tidied(pandas.DataFrame(_rows_of(audit)))
    return figures.assign(detected=_detected_now(figures, result))


def stored_audit(root: Path) -> pandas.DataFrame | None:
    """The totals that a batch keeps, less those of counts that have changed since."""
    if not (path := root / AUDITED).is_file():
        return None
    try:
        figures = _read_figures(path)
    except GeoppdError as error:
        warnings.warn(f"No audited totals are used. {error}", GeoppdWarning, stacklevel=2)
        return None
    is_current = _is_current(figures, root).groupby([figures["site"], figures["date"]]).transform("all")
    if not is_current.all():
        site, date = figures.loc[~is_current, ["site", "date"]].iloc[0]
        warnings.warn(
            f"{path} is not used where the count has changed since, as for {site} {date}. Give --audit again.",
            GeoppdWarning,
            stacklevel=2,
        )
    return figures[is_current.astype(bool)]


def _is_table(audit: AuditSource) -> bool:
    """Quadrats may have been saved as CSV too."""
    if not isinstance(audit, str | os.PathLike) or Path(audit).suffix.lower() != ".csv":
        return False
    return not read_table(audit, needs=[FIGURES, ["design"]]).has("design")


def _read_figures(path: Path) -> pandas.DataFrame:
    table = read_table(path, needs=[FIGURES])
    labels = {
        name: read_dates(table, name) if name == "date" else table.text(name).tolist()
        for name in filter(table.has, LABELS)
    }
    numbers = dict(zip(FIGURES, table.numbers(*FIGURES, allow_blank=True).T, strict=True))
    rows = pandas.DataFrame(labels | numbers).replace({"zone": {ALL: ""}})
    # A spreadsheet's row of sums has no class.
    return _tidied(rows[rows["class"] != ""] if "class" in rows else rows)


def _rows_of(estimate: Mapping[str, Any]) -> list[dict[str, Any]]:
    if "sites" in estimate:
        return [*estimate["sites"], *estimate.get("site_totals", [])]
    rows = []
    for part in (estimate, *estimate["zones"]):
        whole = {name: part.get(name) for name in ("zone", *FIGURES)}
        rows += [whole | {"class": ALL}, *(whole | each for each in part.get("classes") or [])]
    return rows


def _tidied(rows: pandas.DataFrame) -> pandas.DataFrame:
    rows = rows.reindex(columns=LABELS + FIGURES)
    rows[LABELS] = rows[LABELS].astype("string").fillna("")
    rows[FIGURES] = rows[FIGURES].astype(float).round().astype("Int64")
    rows["class"] = rows["class"].replace("", ALL)
    is_audited = rows["total"].notna() & rows["quadrats"].fillna(0).gt(0)
    return rows[is_audited].drop_duplicates(LABELS, ignore_index=True)


def _is_current(figures: pandas.DataFrame, result: PathLike) -> pandas.Series:
    return figures["detected"].eq(_detected_now(figures, result)).fillna(False)


def _detected_now(figures: pandas.DataFrame, result: PathLike) -> list[int | None]:
    path = result_file(result)
    counts = _batch_counts(path) if path.is_dir() else _layer_counts(result)
    # A class that only the clicks have was detected nowhere.
    return [
        counts[*part, fold(name)] if (*part, ALL) in counts else None
        for *part, name in figures[LABELS].to_numpy()
    ]


def _batch_counts(root: Path) -> Counter[tuple[str, ...]]:
    counts: Counter[tuple[str, ...]] = Counter()
    for row in in_total(read_batch(root)[0]).fillna({"count": 0}).to_dict("records"):
        classes = {
            fold(name.removeprefix(CLASS_PREFIX)): count
            for name, count in row.items()
            if name.startswith(CLASS_PREFIX) and pandas.notna(count)
        }
        for name, count in (classes | {ALL: row["count"]}).items():
            counts.update(
                {(row["site"], row["date"], image, "", name): int(count) for image in ("", row["image"])}
            )
    return counts


def _layer_counts(result: PathLike) -> Counter[tuple[str, ...]]:
    survey = read_survey(result, columns=["class"])
    classes = every_class(survey)
    parts = {"": classes.value_counts().to_numpy()}
    parts |= dict(zip(survey.zones.names, tally(survey, classes), strict=False))
    names = [*map(fold, classes.categories), ALL]
    return Counter(
        {
            ("", "", "", zone, name): int(count)
            for zone, row in parts.items()
            for name, count in zip(names, [*row, row.sum()], strict=True)
        }
    )
