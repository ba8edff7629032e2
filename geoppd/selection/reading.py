"""Scored boxes as detectors write them: layers, DeepForest-style tables and COCO results."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geoppd.base.column_names import CORNER_COLUMNS, IMAGE_COLUMNS
from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError
from geoppd.base.file_names import LAYER_SUFFIXES
from geoppd.base.tables import Table, column_key, read_table
from geoppd.selection.outlines import upright_bounds
from geoppd.vector.coco import annotations_of, bbox_bounds
from geoppd.vector.layers import read_layer, source_name, split_layer_name

CORNERS = CORNER_COLUMNS[0]
_SCORE_COLUMNS = ("score", "scores", "confidence", "conf", "probability", "prob")
# Codes such as 007, and numbers too long for a float, stay text.
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][+-][0-9]+)?|"


@dataclass(frozen=True)
class Boxes:
    """A source's rows, and what the choice needs to know of each.

    `bounds` is (rows, 4) in `unit`, "px" or "m". `document` is the whole of a COCO file.
    """

    name: str
    path: Path | None
    frame: pd.DataFrame
    bounds: np.ndarray
    unit: str
    scores: np.ndarray
    groups: np.ndarray
    document: Any = None


def read_boxes(source: PathLike | pd.DataFrame, score_column: str | None, separate: Sequence[str]) -> Boxes:
    """Read a file or a data frame. Boxes are in one group if they share an image and the columns `separate`."""
    name, path, document = source_name(source), None, None
    score_names = _SCORE_COLUMNS if score_column is None else (score_column,)
    if isinstance(source, pd.DataFrame):
        frame = source
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"Cannot read boxes from a {type(source).__name__}. Give a path or a data frame.")
    elif (path := split_layer_name(source)[0]).suffix.lower() == ".json":
        frame, document = _read_json(path)
    elif path.suffix.lower() in LAYER_SUFFIXES:
        frame = read_layer(source, prefer="objects", kind="Polygon")
    else:
        frame = _typed(read_table(path, needs=CORNER_COLUMNS), score_names)

    score = _column(frame, score_names)
    if score is None and len(frame):
        raise InputError(
            f"{name} has no column {score_names[0]!r}. Name the one with the scores, out of {_listed(frame)}, "
            "with --score-column."
        )
    scores = np.zeros(0) if score is None else _numbers(frame[score], name)
    # Boxes on a map lie on the same ground, whichever tile they were found in.
    on_map = isinstance(frame, gpd.GeoDataFrame) and frame.crs is not None
    keys = [] if on_map or (image := _column(frame, IMAGE_COLUMNS)) is None else [image]
    for wanted in separate if len(frame) else ():
        if (key := _column(frame, [wanted])) is None:
            raise InputError(f"{name} has no column {wanted!r} to separate by. It has {_listed(frame)}.")
        keys.append(key)
    unit = "m" if on_map else "px"
    return Boxes(name, path, frame, _bounds(frame, name), unit, scores, _groups(frame, keys), document)


def _column(frame: pd.DataFrame, names: Iterable[str]) -> Any:
    """The title of the first of `names` that is a column, in any letter case."""
    for name in names:
        alike = [title for title in frame.columns if column_key(str(title)) == column_key(name)]
        same = [title for title in alike if str(title).casefold() == name.casefold()]
        titles = [title for title in same if title == name] or same or alike
        if len(titles) > 1:
            raise InputError(f"The columns {titles[0]!r} and {titles[1]!r} could both be {name}. Rename one.")
        if titles:
            return titles[0]
    return None


def _listed(frame: pd.DataFrame) -> str:
    return ", ".join(map(str, frame.columns[:30]))


def _groups(frame: pd.DataFrame, keys: list[Any]) -> np.ndarray:
    if not keys:
        return np.zeros(len(frame), np.int64)
    values = pd.DataFrame({place: frame[key].astype("string").array for place, key in enumerate(keys)})
    return values.groupby(list(values.columns), dropna=False).ngroup().to_numpy()


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"{name}, box {bad[0] + 1}: {column.name} is {str(column.iloc[bad[0]])[:40]}, and should be a number. "
            "Mend or delete that box."
        )
    return values


def _bounds(frame: pd.DataFrame, name: str) -> np.ndarray:
    if len(frame) == 0:
        return np.zeros((0, 4))
    if isinstance(frame, gpd.GeoDataFrame):
        return upright_bounds(frame.geometry, name)
    for names in CORNER_COLUMNS:
        if None not in (titles := [_column(frame, [corner]) for corner in names]):
            corners = np.column_stack([_numbers(frame[title], name) for title in titles])
            return np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    if "bbox" not in frame:
        raise InputError(
            f"{name} has neither the columns {', '.join(CORNERS)} nor bbox. It has {_listed(frame)}."
        )
    return bbox_bounds(frame["bbox"], name)


def _typed(table: Table, score_names: Sequence[str]) -> pd.DataFrame:
    """The table's columns, as numbers wherever all of a column is."""
    frame = pd.DataFrame({title: table.text(title).array for title in table.titles})
    corners = next(names for names in CORNER_COLUMNS if table.has(*names))
    measures = [_column(frame, [name]) for name in (*corners, table.first_of(score_names)) if name]
    numbers = dict(zip(measures, table.numbers(*measures).T, strict=True))
    for title in table.titles:
        text, values = frame[title], numbers.get(title)
        if values is None and text.str.fullmatch(_PLAIN_NUMBER).all():
            with suppress(InputError):
                values = table.numbers(title, allow_blank=True)[:, 0]
        if values is None or np.isnan(values).all():
            continue
        if text.str.fullmatch("-?[0-9]{0,15}").all():
            frame[title] = pd.array(values, "Int64") if np.isnan(values).any() else values.astype(np.int64)
        else:
            frame[title] = values
    return frame


def _read_json(path: Path) -> tuple[pd.DataFrame, Any]:
    """COCO results, on their own or as the annotations of a data set; or GeoJSON under this suffix."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Check that it is whole.") from error
    if isinstance(document, dict) and "features" in document:
        return read_layer(path, prefer="objects"), None
    if (results := annotations_of(document)) is None:
        raise InputError(
            f"{path} is not COCO results, which are a list of objects with image_id, bbox and score."
        )
    return pd.DataFrame(results), document
