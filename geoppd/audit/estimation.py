"""`geoppd.audit.estimate`: the corrected total, from quadrats that a person has counted."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from geoppd.audit import first_format, interval, layer
from geoppd.audit.counts import Counts, count_quadrats, place_clicks, read_clicks
from geoppd.audit.hand_counts import HandCounts, hand_counts
from geoppd.audit.interval import Part
from geoppd.audit.marks import DETECTED
from geoppd.audit.parts import parts_of
from geoppd.audit.subject import Subject
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.tables import write_table
from geoppd.vector.layers import LayerSource, files_of, source_name

LEAST_IN_A_PART = 5
_METHOD = (
    "a spatially balanced probability sample of the surveyed area weighted toward the likely errors{weak}. The "
    "total is a generalised regression estimate, with the detections and their scores{weak_too} as covariates"
)


def estimate(
    result: PathLike,
    quadrats: LayerSource,
    *,
    clicks: LayerSource | None = None,
    all_clicked: bool = False,
    scanned: bool = False,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Correct a count from counted quadrats, with a 95% interval, overall and by class and zone or site.

    Parameters
    ----------
    result
        The layer, or the folder of a batch's results, that the quadrats were drawn for.
    quadrats
        From `sample`, with the counts filled in. A blank is not a zero. Counting may stop early if it went in the
        order of the quadrats' numbers.
    clicks
        A point on each object, in place of typed counts. By default, the layer `clicks` beside the quadrats.
    all_clicked
        Every quadrat was searched, so one with neither a count nor a click holds nothing.
    scanned
        A person has looked over all the ground, and the detector missed no group of objects whole. Otherwise the
        upper limit allows for one where no quadrat fell.
    classes, class_column
        Count only these classes, or ["all"]; and the clicks' column of classes, if it has an unusual name.
    output, overwrite
        Also write the figures as a CSV table, and whether that may replace a file.

    Returns
    -------
    dict
        `total`, `low`, `high`, `high_if_scanned` and `standard_error`; `count`, the detections at sampling;
        `quadrats`, how many were counted, and `blank_quadrats`; `counted`, the objects in them; `more_quadrats` to
        count for +/-5%; `method`, for a paper; and `zones`, a list of `zone`, `count`, `total`, `low`, `high`
        and `quadrats`, with None for what the sample cannot tell. A result without zones has an empty list.
        With classes, the whole and each zone have `classes`, a list of `class`, `detected`, `total`, `low` and
        `high`. A batch has `sites`, a list of those with `site`, `date` and `quadrats`.
    """
    subject = Subject(result)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise SettingError(f"The table {output} is a CSV file: end its name in .csv.")
        inputs = [*(site.path for site in subject.sites), *files_of([quadrats, clicks])]
        check_destination(output, overwrite=overwrite, inputs=inputs)
    found, _ = estimate_with_counts(
        subject,
        quadrats,
        clicks=clicks,
        all_clicked=all_clicked,
        scanned=scanned,
        classes=classes,
        class_column=class_column,
    )
    if output is not None:
        whole = {"zone": "all"} if found["zones"] else {}
        table = found.get("sites") or _long_rows(
            [whole | {key: found.get(key) for key in _FIGURES}, *found["zones"]]
        )
        write_table(output, pandas.DataFrame(table).convert_dtypes())
    return found


def estimate_with_counts(
    subject: Subject,
    quadrats: LayerSource,
    *,
    clicks: LayerSource | None,
    all_clicked: bool,
    scanned: bool,
    classes: Sequence[str] | None,
    class_column: str | None,
) -> tuple[dict[str, Any], HandCounts]:
    """What `estimate` returns, and the counts that it rests on."""
    sample, name = layer.read_quadrats(quadrats, subject), source_name(quadrats)
    placed = place_clicks(read_clicks(quadrats, clicks), sample, subject, class_column, name)
    audit = _Audit(sample, count_quadrats(sample, placed, classes, all_clicked, name), scanned)
    parts, is_edited = parts_of(subject, sample, audit.size)
    found: dict[str, Any] = audit.overall() | {"zones": []}
    if is_edited:
        warnings.warn(
            f"{subject.name} was edited after the quadrats were drawn. The total corrects the {found['count']:,} "
            "objects that it had then, so that no error is corrected twice."
            + " What each zone had then is unknown, so the zones get no totals."
            * any(part is None and count is not None for part, count in parts),
            GeoppdWarning,
            stacklevel=3,
        )
    rows = [label | audit.of_part(*each) for label, each in zip(subject.parts, parts, strict=True)]
    if subject.is_batch:
        found["sites"] = _long_rows(rows)
        if audit.counts.classes:
            found["site_totals"] = _long_rows([row | {"classes": None} for row in rows])
    else:
        found["zones"] = rows
    return found, hand_counts(subject, sample, audit.counts, placed)


_FIGURES = ("count", "total", "low", "high", "quadrats", "classes")


def _long_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each class of each, with the class "all" where there are none."""
    has_images, long = any(row.get("image") for row in rows), []
    for row in rows:
        label = {
            key: value for key, value in row.items() if key not in _FIGURES and (key != "image" or has_images)
        }
        whole = {"class": "all", "detected": row["count"]} | {
            key: row[key] for key in ("total", "low", "high")
        }
        long += [label | each | {"quadrats": row["quadrats"]} for each in row.get("classes") or [whole]]
    return long


class _Audit:
    """The estimates that one counted sample gives."""

    def __init__(self, sample: layer.Quadrats, counts: Counts, scanned: bool) -> None:
        self.sample, self.counts, self.scanned, self.size = sample, counts, scanned, len(counts.values)
        self.records = sample.records[: self.size]
        self._first = sample.first["quadrat"][: self.size] if self.size <= len(sample.first) else None
        # The result's own classes that each column of counts stands for.
        own = np.arange(max(len(sample.classes), 1))
        self._kinds = [own[np.equal(sample.classes, name)] for name in counts.classes] or [own]
        self._looked = bool(sample.stored["looked"][: self.size].all())
        self._totals = [self._estimate([column]).total for column in range(len(self._kinds))]
        self._every = list(range(len(self._kinds)))

    def _estimate(self, columns: list[int], part: Part | None = None) -> interval.Estimate:
        counts = self.counts.values[:, columns].sum(axis=1)
        return interval.estimate_total(
            self.records, counts, np.concatenate([self._kinds[n] for n in columns]), part
        )

    def _detected(self, columns: list[int], part: Part | None = None) -> int:
        sums = self.records["all"] if part is None else part.sums
        return int(
            sums["tallies"][0, DETECTED][np.concatenate([self._kinds[n] for n in columns])].sum(dtype=float)
        )

    def _most_hidden(self, columns: list[int], scanned: bool) -> float:
        share = 0 if scanned else interval.MOST_TRACELESS if self._looked else interval.MOST_HIDDEN
        return share * sum(self._totals[column] for column in columns)

    def _figures(self, columns: list[int], part: Part | None, scanned: bool) -> dict[str, Any]:
        if self._first is not None:
            zone = None if part is None else (part.inside, self._detected(columns, part))
            old = first_format.estimate_total(self._first, self.counts.values[:, 0], zone, scanned)
            total, (low, high) = old.total, old.interval()
        else:
            found = self._estimate(columns, part)
            # A class can hide only its share of a group.
            share = sum(self._totals[column] for column in columns) / max(sum(self._totals), 1)
            found = found._replace(gap=share * found.gap, between=share * found.between)
            total, (low, high) = found.total, found.interval(self._most_hidden(columns, scanned))
        return {"total": round(total), "low": math.floor(round(low, 3)), "high": math.ceil(round(high, 3))}

    def overall(self) -> dict[str, Any]:
        counted = int(self.counts.values.sum())
        if self._first is not None:
            old = first_format.estimate_total(self._first, self.counts.values[:, 0], scanned=self.scanned)
            error, more, method = old.error, first_format.more_quadrats(old, self._first), first_format.METHOD
        else:
            new = self._estimate(self._every)
            error = float(new.error)
            more = interval.more_quadrats(new, self.records, self._most_hidden(self._every, self.scanned))
            has_weak = bool((self.records["all"]["tallies"][:, 1] > 0).any())
            method = _METHOD.format(
                weak=", as judged from a second detection at a lower threshold" * has_weak,
                weak_too=", and the candidates below the threshold," * has_weak,
            )
        return {
            **self._figures(self._every, None, self.scanned),
            "high_if_scanned": self._figures(self._every, None, True)["high"],
            "standard_error": round(error, 1),
            "count": self._detected(self._every),
            "quadrats": self.size,
            "blank_quadrats": self.sample.drawn - self.size,
            "counted": counted,
            "more_quadrats": more,
            "method": (
                f"The automatic count was corrected by counting {counted:,} objects by eye in {self.size} quadrats, "
                f"{method}; its 95% interval uses a successive-difference variance, widened for skew and for patches "
                "of error that the sample could have missed"
                f"{', after a search of the whole image for undetected groups' * self.scanned}."
            ),
            **self._by_class(None),
        }

    def of_part(self, part: Part | None, count: int | None) -> dict[str, Any]:
        """`count` is its detections now, for a part that the sample can say nothing of."""
        if part is None:
            return {"count": count, "total": None, "low": None, "high": None, "quadrats": 0}
        figures = {"count": self._detected(self._every, part), **self._sure_figures(self._every, part)}
        return figures | {"quadrats": int(part.inside.sum())} | self._by_class(part)

    def _by_class(self, part: Part | None) -> dict[str, Any]:
        rows = [
            {"class": name, "detected": self._detected([column], part), **self._sure_figures([column], part)}
            for column, name in enumerate(self.counts.classes)
        ]
        return {"classes": rows} if rows else {}

    def _sure_figures(self, columns: list[int], part: Part | None) -> dict[str, Any]:
        """Few quadrats give no interval, unless they are all of the part, and none leave it uncorrected."""
        if part is not None and not part.inside.any():
            return {"total": self._detected(columns, part), "low": None, "high": None}
        figures = self._figures(columns, part, self.scanned)
        if part is None or part.inside.sum() >= LEAST_IN_A_PART:
            return figures
        is_full = self.size == self.records["cells"][-1] + self.records["series"][-1] - 1
        is_full |= np.isclose(
            self.records["own"]["area"][part.inside].sum(), part.sums["area"][-1], rtol=1e-5
        )
        return figures if is_full else figures | {"low": None, "high": None}
