"""Pictures of what the detector got right and wrong, as labels, an audit or edits tell. The image must be at hand."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.audit.hand_counts import HandCounts
from geoppd.labels.classes import class_key
from geoppd.plot.axes import pixel_aspect
from geoppd.plot.maps import square_around
from geoppd.plot.placed import Placed
from geoppd.reporting.crops import YELLOW, crop
from geoppd.reporting.figures import quadrat_figure
from geoppd.results.edits import Edits
from geoppd.vector.layers import reproject_xy

_XY = ["x_px", "y_px"]
_EXAMPLES, _QUADRATS_OF_A_KIND = 6, 2
# In object lengths. In a picture of a larger quadrat, nobody could check the count.
_LARGEST_QUADRAT = 45
_BLUE, _ORANGE, _PINK = "#56b4e9", "#ff5a00", "#cc79a7"
# Those of `geoppd evaluate`, in its colours.
_OUTCOMES = {
    "hit": ("Hits", _BLUE),
    "miss": ("Misses", YELLOW),
    "false alarm": ("False alarms", _ORANGE),
    "wrong class": ("Wrong class", _PINK),
}
_EDITED = {
    "kept": ("Left as detected", _BLUE),
    "added": ("Missed, and added", YELLOW),
    "deleted": ("Removed", _ORANGE),
    "reclassified": ("Given another class", _PINK),
}


def label_examples(placed: Placed, outcomes: geopandas.GeoDataFrame) -> dict[str, Any]:
    """By their places on the map, since the labels may lie on another copy of the image."""
    xy = reproject_xy(shapely.get_coordinates(outcomes.geometry), outcomes.crs, placed.grid.crs)
    x, y = placed.grid.to_pixel(*xy.T)
    rows = pandas.DataFrame(outcomes).assign(x_px=x, y_px=y).rename(columns={"labelled": "truth"})
    return {"labels": _crops(placed, rows, _OUTCOMES)}


def audit_examples(placed: Placed, counts: HandCounts, result: Path) -> dict[str, Any]:
    quadrats = counts.quadrats[counts.quadrats["result"] == result]
    quadrats = quadrats.assign(
        shape=shapely.transform(quadrats["shape"], placed.grid.to_pixel, interleaved=False)
    )
    examples = {"quadrats": _quadrat_pictures(placed, quadrats, counts.classes)}
    if len(clicks := counts.clicks[counts.clicks["quadrat"].isin(quadrats.index)]):
        examples["clicks"] = _crops(
            placed, _click_outcomes(placed, quadrats, clicks, counts.classes), _OUTCOMES
        )
    return examples


def edit_examples(placed: Placed, edits: Edits) -> dict[str, Any]:
    some = placed.rows.sample(min(len(placed.rows), 100 * _EXAMPLES), random_state=np.random.default_rng(0))
    touched = pandas.concat([edits.added, edits.moved, edits.reclassified])
    is_touched = (
        (some["x_px"] + 1j * some["y_px"]).round(2).isin((touched["x_px"] + 1j * touched["y_px"]).round(2))
    )
    kinds = {
        "kept": some[~is_touched].astype({"class": "str"} if placed.classes else {}),
        "added": edits.added,
        "deleted": edits.deleted,
        "reclassified": edits.reclassified.rename(columns={"class": "truth", "old_class": "class"}),
    }
    outcomes = pandas.concat([rows.assign(outcome=kind) for kind, rows in kinds.items()], ignore_index=True)
    return {"edits": _crops(placed, outcomes, _EDITED)}


def _crops(
    placed: Placed, outcomes: pandas.DataFrame, kinds: dict[str, tuple[str, str]]
) -> list[dict[str, Any]]:
    """A random few of each `outcome`, with any `class`, and the `truth` where that was wrong."""
    is_on_image = replace(placed, rows=outcomes).are_in(placed.grid.window)
    outcomes = outcomes[is_on_image].reindex(columns=["outcome", *_XY, "class", "truth"])
    rows = []
    for kind, (title, colour) in kinds.items():
        if len(own := outcomes[outcomes["outcome"] == kind]):
            shown = own.sample(min(len(own), _EXAMPLES), random_state=0)
            crops = [
                {
                    "src": crop(placed, x, y, colour),
                    "classes": list(dict.fromkeys(name for name in names if isinstance(name, str) and name)),
                }
                for _, x, y, *names in shown.itertuples(index=False)
            ]
            rows.append({"title": title, "total": None if kind == "kept" else len(own), "crops": crops})
    return rows


def _of_classes(placed: Placed, classes: Sequence[str]) -> np.ndarray:
    """Which objects the audit counted. It may also have counted a class that the result lacks."""
    known = [name for name in classes if class_key(name) in map(class_key, placed.classes)]
    return placed.are_of(known) if classes else np.ones(len(placed.rows), bool)


def _click_outcomes(
    placed: Placed, quadrats: pandas.DataFrame, clicks: pandas.DataFrame, classes: Sequence[str]
) -> pandas.DataFrame:
    """Clicks paired with detections. A quadrat whose count was typed does not tell which objects are which."""
    from geoppd.results.matching import match_points  # numba is slow to import.

    is_clicked = clicks["quadrat"].value_counts().reindex(quadrats.index, fill_value=0) == quadrats["counted"]
    ground, radius = shapely.union_all(quadrats["shape"][is_clicked]), quadrats["length_px"].iloc[0] / 2
    marks = clicks[is_clicked[clicks["quadrat"]].to_numpy()].rename(columns={"class": "truth"})
    marks["x_px"], marks["y_px"] = placed.grid.to_pixel(marks["x"], marks["y"])
    near = _lie_in(ground.buffer(radius), placed.rows) & _of_classes(placed, classes)
    found = placed.rows[near].reindex(columns=[*_XY, "class"]).astype({"class": object})
    # An unpaired detection at the edge may be of an object whose centre is outside, which nobody clicked.
    found = found.assign(is_inner=_lie_in(ground.buffer(-radius / 2), found))
    found = found.sort_values("is_inner", ascending=False, kind="stable", ignore_index=True)
    detection, click = match_points(found[_XY], marks[_XY], radius)
    pairs = found.iloc[detection].assign(truth=marks["truth"].to_numpy()[click], outcome="hit")
    if classes:
        pairs.loc[pairs["class"].map(class_key) != pairs["truth"].map(class_key), "outcome"] = "wrong class"
    false_alarms = found.drop(index=detection).query("is_inner").assign(outcome="false alarm")
    misses = marks.drop(index=marks.index[click]).assign(outcome="miss")
    return pandas.concat([pairs, false_alarms, misses], ignore_index=True)


def _lie_in(ground: shapely.Geometry, rows: pandas.DataFrame) -> np.ndarray:
    shapely.prepare(ground)
    return shapely.contains_xy(ground, rows["x_px"].to_numpy(), rows["y_px"].to_numpy())


def _quadrat_pictures(
    placed: Placed, quadrats: pandas.DataFrame, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """The worst undercounts, the first exact counts and the worst overcounts."""
    left, top, right, bottom = shapely.bounds(quadrats["shape"].to_numpy()).T
    quadrats = quadrats.assign(
        x=(left + right) / 2,
        y=(top + bottom) / 2,
        side=np.maximum(right - left, (bottom - top) * pixel_aspect(placed.grid)),
        error=quadrats["detected"] - quadrats["counted"],
    )
    small = quadrats[quadrats["side"] <= _LARGEST_QUADRAT * placed.object_length]
    chosen = [
        small.query("error < 0").nsmallest(_QUADRATS_OF_A_KIND, "error"),
        small.query("error == 0 < counted").head(_QUADRATS_OF_A_KIND),
        small.query("error > 0").nlargest(_QUADRATS_OF_A_KIND, "error"),
    ]
    pictures, is_counted = [], _of_classes(placed, classes)
    for row in pandas.concat(chosen).itertuples():
        window = square_around(placed.grid, row.x, row.y, row.side + 2 * placed.object_length)
        rows = placed.rows[is_counted & placed.are_in(window)]
        own = replace(placed, rows=rows[_lie_in(row.shape, rows)])
        facts = {"number": row.number, "counted": row.counted, "detected": row.detected}
        pictures.append(facts | {"src": quadrat_figure(own, window, row.shape)})
    return pictures
