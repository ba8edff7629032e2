"""COCO's JSON, in which both labels and other detectors' boxes come."""

from typing import Any

import numpy as np
import pandas as pd

from geoppd.base.errors import InputError


def annotations_of(document: Any) -> list[dict[str, Any]] | None:
    """Those of a data set, or the list that a file of results is. None if the document is neither."""
    rows = document.get("annotations") if isinstance(document, dict) else document
    return rows if isinstance(rows, list) and all(isinstance(row, dict) for row in rows) else None


def bbox_bounds(bboxes: pd.Series, name: str) -> np.ndarray:
    """Left, top, right and bottom, (n, 4), from COCO's left, top, width and height."""
    bounds: np.ndarray = np.fromiter(map(_four_numbers, bboxes), np.dtype((float, 4)), len(bboxes))
    if len(bad := np.flatnonzero(~np.isfinite(bounds).all(axis=1))):
        raise InputError(
            f"{name}, box {bad[0] + 1}: bbox is {str(bboxes.iloc[bad[0]])[:60]}, and should be four "
            "numbers: x, y, width and height."
        )
    bounds[:, 2:] += bounds[:, :2]
    return bounds


def _four_numbers(bbox: Any) -> tuple[float, ...]:
    try:
        x, y, width, height = [] if isinstance(bbox, str) else bbox
        return float(x), float(y), float(width), float(height)
    except TypeError, ValueError, OverflowError:
        return (np.nan,) * 4
