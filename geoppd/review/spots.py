"""Objects as compact arrays, in an image's pixels.

Confidence is a half at a model's own threshold, 0 with no evidence, and nears 1 far above it. So one slider serves
every model.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import ArrayLike

from geoppd.base.destination import staged
from geoppd.base.errors import InputError
from geoppd.energy.candidates import data_energy
from geoppd.review.facts import Mark

if TYPE_CHECKING:
    import pandas

SPOT = np.dtype(
    [
        ("x", "<f8"),
        ("y", "<f8"),
        ("length", "<f4"),
        ("width", "<f4"),
        ("angle", "<f4"),
        ("confidence", "<f4"),
        ("kind_score", "<f4"),
        ("kind", "<i4"),
    ]
)
SUGGESTED = 0.5
LEAST_CONFIDENCE = 0.25
"""Detections are kept down to this, so that the threshold can be lowered without a new run."""

_COLUMNS = {"x": "x_px", "y": "y_px", "length": "length_px", "width": "width_px", "angle": "angle_px"}


def confidence_of(evidence: ArrayLike, threshold: float) -> np.ndarray:
    return (1 - data_energy(np.asarray(evidence, float), threshold)) / 2


def evidence_of(confidence: ArrayLike, threshold: float) -> np.ndarray:
    """The reverse of `confidence_of`.

    >>> evidence_of(confidence_of([0.1, 0.4, 0.9], 0.4), 0.4).round(6).tolist()
    [0.1, 0.4, 0.9]
    """
    doubled = 2 * np.asarray(confidence, float)
    return threshold * np.where(doubled < 1, doubled, 1 - np.log(np.maximum(2 - doubled, 1e-6)))


def spots_of(rows: pandas.DataFrame, kinds: Mapping[str, int], leniency: float = 1.0) -> np.ndarray:
    """From a result's rows, which were detected at this share of the model's threshold."""
    spots = np.zeros(len(rows), SPOT)
    for field, column in _COLUMNS.items():
        spots[field] = rows[column]
    spots["confidence"] = confidence_of(evidence_of((1 + rows["score"]) / 2, leniency), 1).round(4)
    spots["kind_score"] = rows.get("class_conf", np.nan)
    spots["kind"] = rows["class"].map(kinds).fillna(0) if "class" in rows else next(iter(kinds.values()), 0)
    return spots


def marks_as_spots(marks: Sequence[Mark]) -> np.ndarray:
    return np.array([(m.x, m.y, m.length, m.width, m.angle, 1, np.nan, m.kind) for m in marks], SPOT)


def centres_of(spots: np.ndarray) -> np.ndarray:
    return np.column_stack([spots["x"], spots["y"]])


def write_spots(path: Path, spots: np.ndarray, footprint: shapely.Geometry) -> None:
    """With the ground that was searched, on the map."""
    with staged(path) as temporary:
        np.savez(temporary, spots=spots, footprint=np.frombuffer(shapely.to_wkb(footprint), np.uint8))


def read_spots(path: Path) -> tuple[np.ndarray, shapely.Geometry]:
    try:
        with np.load(path) as stored:
            return stored["spots"].astype(SPOT, copy=False), shapely.from_wkb(stored["footprint"].tobytes())
    except Exception as error:  # NumPy, zipfile and GEOS each have errors of their own.
        raise InputError(
            f"The count in {path} is missing or damaged. Count again: your edits are safe."
        ) from error


def most_confidence(most_evidence: float, threshold: float) -> float:
    """The highest threshold that is of use, a little under the confidence of a model's strongest evidence."""
    return round(max(float(confidence_of(0.97 * most_evidence, threshold)) - 0.01, SUGGESTED), 2)
