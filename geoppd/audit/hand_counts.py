"""The counts behind an estimate, quadrat by quadrat, for a reader to check."""

from typing import NamedTuple

import numpy as np
import pandas

from geoppd.audit.counts import Counts
from geoppd.audit.layer import Quadrats
from geoppd.audit.marks import DETECTED
from geoppd.audit.subject import Subject


class HandCounts(NamedTuple):
    """Places are on the map of each quadrat's image.

    Attributes
    ----------
    quadrats
        Those that were counted: `number`, the path of its `result`, `shape`, `counted`, `detected` when drawn, and
        the `length_px` of the longest object that was looked for.
    clicks
        `quadrat` (its row), `class`, `x` and `y`.
    classes
        Those that were counted, if the counts are by class.
    """

    quadrats: pandas.DataFrame
    clicks: pandas.DataFrame
    classes: list[str]


def hand_counts(subject: Subject, sample: Quadrats, counts: Counts, clicks: pandas.DataFrame) -> HandCounts:
    size = len(counts.values)
    sites, records = [subject.sites[number] for number in sample.site[:size]], sample.records[:size]
    is_counted = np.isin(sample.classes, counts.classes) if counts.classes else slice(None)
    quadrats = {
        "number": records["number"],
        "result": [site.path for site in sites],
        "shape": [site.to_map(shape) for site, shape in zip(sites, sample.shapes, strict=False)],
        "length_px": [site.object_length / site.pixel for site in sites],
        "counted": counts.values.sum(axis=1).astype(int),
        "detected": records["own"]["tallies"][:, DETECTED][:, is_counted].sum(axis=1).astype(int),
    }
    clicks = clicks[counts.is_click_counted & (clicks["quadrat"] < size)].reset_index(drop=True)
    return HandCounts(pandas.DataFrame(quadrats), clicks, counts.classes)
