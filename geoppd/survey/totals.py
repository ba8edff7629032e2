"""The total of a batch, in which ground that several flights of one date show counts once."""

import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from geoppd.base.errors import GeoppdError, GeoppdWarning
from geoppd.base.tables import fold
from geoppd.results.survey import read_survey
from geoppd.survey.overlaps import Overlaps
from geoppd.survey.places import Place, place_of_image
from geoppd.survey.shared_ground import SUBJECT, Layer, SharedGround, every_class, to_whole
from geoppd.survey.state import Journal
from geoppd.survey.summary import CLASS_PREFIX
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record


def batch_totals(summary: pandas.DataFrame, root: Path, overlaps: Overlaps | None = None) -> dict[str, Any]:
    """The `count`, which is None if there are only overlapping raw photos; and any `classes` and `repeats`."""
    added = in_total(summary)
    repeats = _repeats(added, root, overlaps or Overlaps(root))
    has_total = len(added) or summary.get("in_total", pandas.Series(True)).all()
    totals: dict[str, Any] = {"count": int(added["count"].sum()) - repeats.total() if has_total else None}
    classes = {
        name.removeprefix(CLASS_PREFIX): added[name] for name in added if name.startswith(CLASS_PREFIX)
    }
    if classes := {name: column for name, column in classes.items() if column.count()}:
        totals["classes"] = {
            name: int(column.sum()) - repeats[fold(name)] for name, column in classes.items()
        }
    return totals | ({"repeats": repeats.total()} if repeats.total() else {})


def in_total(summary: pandas.DataFrame) -> pandas.DataFrame:
    """The rows of a summary that have a result, and are not overlapping raw photos."""
    return summary[(summary["status"] == "ok") & summary.get("in_total", True)]


def layers_of(rows: pandas.DataFrame, root: Path) -> list[Layer]:
    """For some rows of a summary."""
    records = Journal(root).records
    layers = []
    for output, site, date in rows[["output", "site", "date"]].to_numpy():
        place = records[output].facts.get("place") if output in records else None
        visit = (site, date) if date else (output,)
        layers.append(Layer(root / output, _place(root / output) if place is None else place, visit))
    return layers


def _place(layer: Path) -> Place:
    with suppress(GeoppdError):
        if isinstance(record := read_record(layer), DetectionRecord):
            return place_of_image(record.image)
    return []


def _repeats(added: pandas.DataFrame, root: Path, overlaps: Overlaps) -> Counter[str]:
    """By class, how far the sum of the images' counts is too high. A folder's name is no proof of other ground."""
    days = added.reindex(columns=["date", *SUBJECT]).astype("string").fillna("")
    days = days[days["date"].ne("") & days.duplicated(keep=False)]
    layers = defaultdict(list)
    for day, layer in zip(days.to_numpy(), layers_of(added.loc[days.index], root), strict=True):
        layers[tuple(day)].append(layer)
    repeats: Counter[str] = Counter()
    for of_day in layers.values():
        paths, _, visits = zip(*of_day, strict=True)
        try:
            repeats.update(overlaps.recall(["repeats", visits], paths, partial(_repeats_of_day, of_day)))
        except GeoppdError as error:
            warnings.warn(f"The total may count some ground twice. {error}", GeoppdWarning, stacklevel=3)
    return repeats


def _repeats_of_day(layers: list[Layer]) -> dict[str, int]:
    shared, excess = SharedGround(layers), defaultdict[str, float](float)
    for index in shared.others:
        survey = read_survey(layers[index].path, columns=["class"])
        classes, weights = every_class(survey), np.asarray(shared.weights(index, survey.xy))
        for code, name in enumerate(classes.categories):
            excess[fold(name)] += (1 - weights[classes.codes == code]).sum()
    return {name: -int(to_whole(-count)) for name, count in excess.items()}
