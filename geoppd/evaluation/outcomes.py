"""Pair the detections of an image with its labels."""

import numpy as np
import pandas as pd

from geoppd.base.errors import SettingError
from geoppd.base.units import Length
from geoppd.evaluation.comparison import Comparison
from geoppd.results.matching import match_points

HIT, FALSE_ALARM, MISS, WRONG_CLASS = "hit", "false alarm", "miss", "wrong class"
_XY = ["x_px", "y_px"]


def outcomes_of(comparison: Comparison, radius: Length, *, by_class: bool = False) -> pd.DataFrame:
    """A row for each detection, best first, and then for each label that was missed.

    By class, as many as possible are paired within each class, and then what is left over across classes.
    """
    found = comparison.found.reindex(columns=["id", *_XY, "score", *["class"] * by_class])
    found["score"] = pd.to_numeric(found["score"], errors="coerce")
    # A point that someone added by hand has no score, and no threshold removes it.
    found = found.sort_values("score", ascending=False, kind="stable", na_position="first", ignore_index=True)
    labels = comparison.labels[comparison.labels["is_surveyed"]].reset_index(drop=True)
    scale, partner = _pixel_in(radius, comparison), np.full(len(found), -1)

    def pair(detections: pd.DataFrame, marks: pd.DataFrame) -> None:
        first, second = match_points(
            detections[_XY].to_numpy() * scale, marks[_XY].to_numpy() * scale, radius.value
        )
        partner[detections.index[first]] = marks.index[second]

    for name, own in found.groupby("class") if by_class else ():
        pair(own, labels[labels["class"] == name])
    outcome = np.where(partner >= 0, HIT, WRONG_CLASS if by_class else HIT)
    pair(found[partner < 0], labels.drop(index=partner[partner >= 0]))
    missed = labels.drop(index=partner[partner >= 0])

    rows = pd.concat([found, missed[_XY]], ignore_index=True)
    rows.insert(
        0,
        "outcome",
        pd.array([*np.where(partner >= 0, outcome, FALSE_ALARM), *[MISS] * len(missed)], "string"),
    )
    rows["id"] = rows["id"].convert_dtypes()
    their_labels = labels.reindex([*partner, *missed.index]).reset_index(drop=True)
    rows = rows.assign(image=comparison.name, label_id=their_labels["id"])
    # A Shapefile would cut label_class short.
    return (
        rows.assign(labelled=their_labels["class"]).astype({"class": "string", "labelled": "string"})
        if by_class
        else rows
    )


def _pixel_in(radius: Length, comparison: Comparison) -> tuple[float, float]:
    """The sides of a pixel in the unit of `radius`."""
    if radius.unit == "px":
        if not comparison.has_real_pixels:
            raise SettingError(
                f"The radius {radius} is in pixels, and the image of {comparison.name} is not known. Give it "
                "with --image, or --radius on the ground, such as 20cm."
            )
        return 1, 1
    if comparison.grid.pixel_size is None:
        raise SettingError(
            f"The radius {radius} is on the ground, but {comparison.name} does not say how large its pixels "
            "are. Give --radius in px, or the pixel size with --resolution."
        )
    return comparison.grid.pixel_size
