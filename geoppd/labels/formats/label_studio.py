"""Label Studio's exports: JSON, JSON-MIN and CSV. Positions are percentages of the image's sides."""

import csv
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.file_names import IMAGE_SUFFIXES
from geoppd.base.tables import column_key, read_table
from geoppd.labels.marks import Marks, Points, from_shapes, size_or_none, turned_box

type Row = dict[str, Any]

_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "points", "rle")
_LONGEST_CELL = 2**28


def recognises(document: Any) -> bool:
    first = next(iter(document), None) if isinstance(document, list) else document
    if not isinstance(first, dict):
        return False
    is_task = "data" in first and bool({"annotations", "completions"} & set(first))
    return is_task or bool({"annotation_id", "annotator"} & set(first) and "image_id" not in first)


def recognises_table(start: bytes) -> bool:
    return bool(
        re.search(rb"(?i)annotation.id", start) and re.search(rb'\[\s*\{\s*""?\w+""?:|(?i:lead.time)', start)
    )


def read(path: Path, document: Any) -> list[Marks]:
    tasks = document if isinstance(document, list) else [document]
    return _from_rows(path, [row for task in tasks for row in (_flatten(task) if "data" in task else [task])])


def read_table_export(path: Path) -> list[Marks]:
    # One cell holds all the labels of an image.
    usual_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        table = read_table(path, needs=[("annotation_id",)])
    finally:
        csv.field_size_limit(usual_limit)
    columns = {
        column_key(title): [
            json.loads(cell) if re.search(r'\[\s*\{\s*"', cell) else cell for cell in table.text(title)
        ]
        for title in table.titles
    }
    return _from_rows(
        path, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def _flatten(task: Row) -> list[Row]:
    """A row for each annotation of a task, as JSON-MIN has them. Predictions are not labels."""
    return [
        task["data"]
        | annotation
        | {"result": [result | result.get("value", {}) for result in annotation["result"]]}
        for annotation in task.get("annotations") or task.get("completions") or ()
    ]


def _from_rows(path: Path, rows: list[Row]) -> list[Marks]:
    """Where several people labelled an image, the ground truth counts, or else the last of them."""
    # A task that nobody has done has no annotator, and is not known to be empty.
    done = [row for row in rows if not _is_set(row.get("was_cancelled")) and _is_annotated(row)]
    latest = {_image_of(row): row for row in sorted(done, key=lambda row: _is_set(row.get("ground_truth")))}
    return [_from_row(path, image, row) for image, row in latest.items()]


def _is_set(value: Any) -> bool:
    return str(value).lower() in ("true", "1")


def _is_annotated(row: Row) -> bool:
    return "result" in row or any(row.get(key) not in (None, "") for key in ("annotation_id", "annotator"))


def _image_of(row: Row) -> str:
    """The path in an upload's address, a bucket's, or that of local storage: /data/local-files/?d=PATH."""
    for key in sorted(row, key=lambda key: key not in ("image", "img")):
        address = urlsplit(row[key].replace("#", "%23") if isinstance(row[key], str) else "")
        name = parse_qs(address.query).get("d", [unquote(address.path)])[0].replace("\\", "/")
        if name.lower().endswith(IMAGE_SUFFIXES) or (name and key in ("image", "img")):
            return name
    raise ValueError("a task names no image")


def _from_row(path: Path, image: str, row: Row) -> Marks:
    regions = [
        region
        for value in row.values()
        if isinstance(value, list)
        for region in value
        if isinstance(region, dict) and {"x", "points", "rle"} & set(region)
    ]
    if any("rle" in region for region in regions):
        raise InputError(
            f"{path} holds brush strokes, which geoppd does not read. Export it as COCO or YOLO."
        )
    first = regions[0] if regions else {}
    size = size_or_none(first.get("original_width"), first.get("original_height"))
    shapes: dict[str, tuple[str, Points]] = {}
    # A region comes again for each control that says something of it. Its labels outrank its choices.
    for region in sorted(regions, key=lambda region: not _class_of(region, "labels")):
        key = str([region.get(name) for name in _GEOMETRY])
        if not shapes.get(key, [""])[0]:
            shapes[key] = _class_of(region, "labels") or _class_of(region, "choices"), _vertices(region, size)
    return from_shapes(path, list(shapes.values()), "fractions", image=image, seen_size=size, is_turned=True)


def _class_of(region: Row, ending: str) -> str:
    return next((str(names[0]) for key, names in region.items() if key.endswith(ending) and names), "")


def _vertices(region: Row, size: tuple[float, float] | None) -> Points:
    def numbers(*keys: str) -> Points:
        return np.array([region[key] for key in keys], float)

    if "points" in region:
        return np.array(region["points"], float) / 100
    # An angle is one in pixels, where a percentage of the width is not one of the height.
    to_pixels, angle = np.array(size or (100, 100)) / 100, np.radians(float(region.get("rotation") or 0))
    place = numbers("x", "y") * to_pixels
    if "radiusX" in region:
        corners = turned_box(place, 2 * to_pixels * numbers("radiusX", "radiusY"), angle)
    elif "height" in region:
        corners = turned_box((0, 0), to_pixels * numbers("width", "height"), angle)
        # It turns about its first corner, which is what x and y give.
        corners += place - corners[0]
    else:
        corners = place[np.newaxis]
    return corners / to_pixels / 100
