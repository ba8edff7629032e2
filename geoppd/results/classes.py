"""The classes of a result's objects, as the model gave them or a person edited them, and counts by class."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas

from geoppd.base.errors import SettingError
from geoppd.base.tables import fold
from geoppd.results.survey import Survey
from geoppd.vector.record import DetectionRecord
from geoppd.zones.table import split_by_class

UNCLASSIFIED = "unclassified"
"""The class of an object that has none, among others that do."""


def classes_of(survey: Survey) -> pandas.Categorical | None:
    return classes_in(survey.objects, survey.detection)


def classes_in(objects: pandas.DataFrame, record: DetectionRecord | None) -> pandas.Categorical | None:
    """The class of each object, or None if there are no classes.

    The categories are the model's, in its order and even if no object has them, and then any that were typed.
    Letter case makes no new class.
    """
    declared = list((record and record.summary.classes) or ())
    if "class" in objects:
        codes, values = pandas.factorize(objects["class"].fillna(""))
        typed = list(values)
    else:
        codes, typed = np.zeros(len(objects), np.int8), [""] * (len(objects) > 0)
    if not declared and not any(typed):
        return None
    spellings: dict[str, str] = {}
    for name in (*declared, *sorted(filter(None, typed), key=fold), *[UNCLASSIFIED] * ("" in typed)):
        spellings.setdefault(fold(name), name)
    # A model may itself have classes that differ only in case.
    names = list(dict.fromkeys([*declared, *spellings.values()]))
    places = {name: place for place, name in enumerate(names)}
    found = [places[name if name in declared else spellings[fold(name or UNCLASSIFIED)]] for name in typed]
    return pandas.Categorical.from_codes(np.array(found, int)[codes], names)


def regrouped(
    classes: pandas.Categorical, merge: Mapping[str, Sequence[str]], leave_out: Sequence[str]
) -> pandas.Categorical:
    """With the classes of each entry of `merge` under its name, and no class for those to leave out."""
    targets: dict[str, str | None] = {}
    for target, names in (*merge.items(), (None, leave_out)):
        for name in (_find(each, classes.categories) for each in as_list(names)):
            if targets.setdefault(name, target) != target:
                raise SettingError(f"The class {name!r} is named twice in --merge and --leave-out. Keep one.")
    spellings = {fold(name): name for name in (*merge, *classes.categories) if name not in targets}
    renamed = [
        name if name not in targets else (new := targets[name]) and spellings.get(fold(new), new)
        for name in classes.categories
    ]
    codes, kept = pandas.factorize(pandas.Series(renamed, dtype=object))
    if not len(kept):
        raise SettingError("--leave-out leaves no class to count. Keep at least one.")
    return pandas.Categorical.from_codes(codes[classes.codes], list(kept))


def as_list(names: Sequence[str]) -> list[str]:
    """One name may stand for a list of it."""
    return [names] if isinstance(names, str) else list(map(str, names))


def _find(name: str, known: Sequence[str]) -> str:
    alike = [each for each in known if each == name] or [each for each in known if fold(each) == fold(name)]
    if not alike:
        raise SettingError(f"The result has no class {name!r}. Its classes are: {', '.join(known)}.")
    return alike[0]


def tally(survey: Survey, classes: pandas.Categorical, weights: np.ndarray | None = None) -> np.ndarray:
    """The objects, or the sum of their weights, as (zones, classes). Without zones there is one row."""
    point, zone = (slice(None), 0) if survey.zones.layer is None else survey.members
    # The code of an object that is left out is -1, which goes to a spare column.
    rows, width = max(len(survey.zones.names), 1), len(classes.categories) + 1
    cells = classes.codes[point].astype(int) + 1 + zone * width
    counts = np.bincount(cells, None if weights is None else weights[point], rows * width)
    return counts.reshape(rows, width)[:, 1:]


def table_by_class(survey: Survey, classes: pandas.Categorical | None = None) -> pandas.DataFrame:
    """The survey's table with a row for each zone and class, or as it is if there are no classes."""
    classes = classes_of(survey) if classes is None else classes
    if classes is None:
        return survey.table
    table = split_by_class(survey.table, tally(survey, classes), list(classes.categories))
    totals = {name: int(count) for name, count in classes.value_counts().items()}
    table.attrs["geoppd"] = survey.table.attrs["geoppd"] | {"count": sum(totals.values()), "classes": totals}
    return table
