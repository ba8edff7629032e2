"""`geoppd.select`: scored boxes in, the best set of them out."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd

from geoppd.base.checks import check_choice, check_number
from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.units import parse_length
from geoppd.energy.boxes import BoxPrior
from geoppd.selection.choice import choose
from geoppd.selection.reading import Boxes, read_boxes
from geoppd.selection.writing import open_output
from geoppd.solvers.methods import GRAPH_SOLVERS
from geoppd.vector.record import SelectionRecord, as_plain


def select(
    source: PathLike | pd.DataFrame,
    *,
    output: PathLike | None = None,
    score_column: str | None = None,
    min_score: float = 0.0,
    max_overlap: float = 0.5,
    overlap_cost: float = 0.0,
    scale_range: str | None = None,
    separate: str | Sequence[str] = (),
    solver: str = "auto",
    overwrite: bool = False,
    progress: Callable[[float, int], None] | None = None,
) -> pd.DataFrame:
    """Choose the boxes with the best total score, in place of non-maximum suppression.

    Parameters
    ----------
    source
        A vector layer, a table with xmin, ymin, xmax and ymax, a JSON file of COCO results, or a data frame or
        GeoDataFrame with such columns. Boxes in the pixels of different images never interact.
    output, overwrite
        Also write the chosen boxes, in the format of the suffix, and whether that may replace a file.
    score_column
        The column of scores, if it is not called score, confidence or the like.
    min_score
        A box gains its score less this, so one at or below it is never chosen.
    max_overlap
        The most that two boxes may share, as a part of the smaller one's area.
    overlap_cost
        Score paid for each unit of overlap below that limit.
    scale_range
        Count a difference in size between nearby boxes as overlap, fading over this distance: "200px" for boxes
        in pixels, or "20m" for boxes on a map.
    separate
        Columns, such as the class, in which boxes must agree to interact.
    solver
        "auto", "lsa-tr", or "greedy", which takes the boxes from the best down as suppression does.
    progress
        Called now and then with the share of the work done and the count so far.

    Returns
    -------
    pandas.DataFrame
        The chosen rows in their order, with all their columns; a GeoDataFrame for a layer. ``attrs["geoppd"]``
        holds the settings and a summary.

    Examples
    --------
    Suppression would keep the box in the middle, and lose both objects to it.

    >>> import pandas, geoppd
    >>> boxes = pandas.DataFrame({"xmin": [0, 4, 10], "xmax": [10, 16, 20], "score": [0.8, 0.9, 0.7]})
    >>> geoppd.select(boxes.assign(ymin=0, ymax=10))["score"].tolist()
    [0.8, 0.7]
    """
    check_choice("solver", solver, list(GRAPH_SOLVERS))
    check_number("min_score", min_score, -1e9, 1e9)
    check_number("max_overlap", max_overlap, 0, 0.99)
    check_number("overlap_cost", overlap_cost, 0, 1000)
    separate = [separate] if isinstance(separate, str) else list(separate)
    boxes = read_boxes(source, score_column, separate)
    prior = BoxPrior(max_overlap, overlap_cost, _sigma(scale_range, boxes))
    with ExitStack() as stack:
        write = None if output is None else stack.enter_context(open_output(output, boxes, overwrite))
        _warn_of_unusable(boxes, min_score)
        rows = choose(
            boxes.bounds, boxes.scores - min_score, boxes.groups, prior, GRAPH_SOLVERS[solver], progress
        )
        record = SelectionRecord(
            source=boxes.name,
            settings={
                "min_score": min_score,
                "max_overlap": max_overlap,
                "overlap_cost": overlap_cost,
                "scale_range": scale_range,
                "separate": separate,
                "solver": solver,
            },
            summary={
                "count": len(rows),
                "boxes": len(boxes.scores),
                "score": float(boxes.scores[rows].sum()),
            },
        )
        if write is not None:
            write(rows, record)
    chosen = boxes.frame.take(rows)
    chosen.attrs["geoppd"] = as_plain(record)
    return chosen


def _sigma(scale_range: str | None, boxes: Boxes) -> float:
    if scale_range is None:
        return 0.0
    length = parse_length(scale_range, "scale_range")
    if length.unit != boxes.unit:
        place, example = ("on a map", "20m") if boxes.unit == "m" else ("in pixels", "200px")
        raise SettingError(
            f"scale_range {scale_range} does not suit {boxes.name}, whose boxes are {place}. "
            f"Give it as in {example}."
        )
    return length.value


def _warn_of_unusable(boxes: Boxes, min_score: float) -> None:
    if flat := np.count_nonzero((boxes.bounds[:, 2:] <= boxes.bounds[:, :2]).any(axis=1)):
        warnings.warn(
            f"{boxes.name}: left out {flat:,} boxes that have no area.", GeoppdWarning, stacklevel=3
        )
    if min_score == 0 and (negative := np.count_nonzero(boxes.scores < 0)):
        warnings.warn(
            f"{boxes.name}: left out {negative:,} boxes with scores below 0. Lower --min-score to consider them.",
            GeoppdWarning,
            stacklevel=3,
        )
