"""The classes of detections against those of their labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geoppd.base.errors import InputError
from geoppd.evaluation.comparison import Comparison
from geoppd.labels.classes import Classes, Merge, class_key
from geoppd.results.classes import UNCLASSIFIED
from geoppd.results.matching import Accuracy


def with_classes(
    comparisons: list[Comparison], keep: Sequence[str] | None, merge: Merge | None
) -> tuple[list[Comparison], list[str]]:
    """Merge and choose the classes of both sides. The names are those to report by: none, or two or more."""
    labelled, found = ([_names(getattr(each, side)) for each in comparisons] for side in ("labels", "found"))
    if keep and any(len(names) and not any(names) for names in labelled):
        raise InputError("The labels have no column of classes. Name one with --class-column.")
    naming = Classes.of(labelled + found, keep, merge)
    own, theirs = (
        {naming.names[name] for name in np.unique(np.concatenate(side))} - {""} for side in (labelled, found)
    )

    comparisons = [
        replace(
            each,
            labels=_chosen(each.labels, naming),
            found=_chosen(each.found, naming) if theirs else each.found,
        )
        for each in comparisons
    ]
    # One name that the other side does not use, such as DeepForest's "Tree", stands for any object.
    if not (own & theirs or min(len(own), len(theirs)) > 1):
        return comparisons, []
    names = {
        name for each in comparisons for rows in (each.labels, each.found) for name in rows["class"].unique()
    }
    return comparisons, sorted(names, key=class_key) if len(names) > 1 else []


def _names(rows: pd.DataFrame) -> np.ndarray:
    return rows["class"].to_numpy(str)


def _chosen(rows: pd.DataFrame, naming: Classes) -> pd.DataFrame:
    names = naming.rename(_names(rows))
    return rows.assign(**{"class": np.where(names == "", UNCLASSIFIED, names)})[
        naming.is_wanted(_names(rows))
    ]


def confusion_of(outcomes: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Rows for the labelled classes and the false alarms; columns for the detected classes and the misses."""
    counts = np.zeros((len(names) + 1,) * 2, int)
    # The place of a blank is -1, which is the last row or column.
    np.add.at(counts, tuple(pd.Index(names).get_indexer(outcomes[side]) for side in ("labelled", "class")), 1)
    return pd.DataFrame(
        counts, pd.Index([*names, "false"], name="labelled"), pd.Index([*names, "missed"], name="detected")
    )


def accuracy_by_class(confusion: pd.DataFrame) -> dict[str, Accuracy]:
    counts = confusion.to_numpy()
    hits, found, labelled = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
    return {
        name: Accuracy(int(hits[place]), int(found[place] - hits[place]), int(labelled[place] - hits[place]))
        for place, name in enumerate(confusion.index[:-1])
    }
