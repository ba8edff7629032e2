"""COCO: a data set, or a bare list of annotations."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geoppd.base.errors import InputError
from geoppd.labels.marks import Marks, from_shapes, size_or_none
from geoppd.vector.coco import annotations_of, bbox_bounds
from geoppd.vector.layers import as_name


def recognises(document: Any) -> bool:
    rows = annotations_of(document)
    return rows is not None and (isinstance(document, dict) or bool(rows and "image_id" in rows[0]))


def read(path: Path, document: Any) -> list[Marks]:
    rows = annotations_of(document) or []
    _refuse_crowds(path, rows)
    if isinstance(document, list):
        document = {
            "images": [{"id": name} for name in dict.fromkeys(as_name(row["image_id"]) for row in rows)]
        }
    # Scripts write one id as a number here and as text there.
    names = {as_name(kind["id"]): kind["name"] for kind in document.get("categories", ())}
    bounds = bbox_bounds(pd.Series([_bbox(row) for row in rows], dtype=object), str(path))
    shapes = [
        (names.get(as_name(row.get("category_id")), row.get("category_id")), box)
        for row, box in zip(rows, bounds, strict=True)
    ]
    by_image = defaultdict(list)
    for place, row in enumerate(rows):
        by_image[as_name(row["image_id"])].append(place)
    if strays := set(by_image) - {as_name(image["id"]) for image in document["images"]}:
        raise ValueError(f"it has annotations for the image {min(strays)}, which it does not list")
    return [
        from_shapes(
            path,
            [shapes[place] for place in by_image[as_name(image["id"])]],
            "pixels",
            ids=np.array(
                [rows[place].get("id", place + 1) for place in by_image[as_name(image["id"])]], object
            ),
            image=str(image.get("file_name", image["id"])),
            seen_size=size_or_none(image.get("width"), image.get("height")),
        )
        for image in document["images"]
    ]


def _refuse_crowds(path: Path, rows: list[dict[str, Any]]) -> None:
    """Some programs flag every mask as a crowd, so the flag counts only where it sets some apart."""
    is_crowd = [row.get("iscrowd") in (1, "1") for row in rows]
    if any(is_crowd) and not all(is_crowd):
        raise InputError(
            f"{path}: annotation {is_crowd.index(True) + 1} is a crowd (iscrowd), which stands for an unknown "
            "number of objects. Label each of them, or set iscrowd to 0 if it is one."
        )


def _bbox(row: dict[str, Any]) -> Any:
    """Without a box, that around the outline or the keypoints that are marked."""
    if row.get("bbox") and any(row["bbox"]):
        return row["bbox"]
    if isinstance(row.get("segmentation"), list) and row["segmentation"]:
        points = np.hstack(row["segmentation"]).astype(float).reshape(-1, 2)
    else:
        keypoints = np.array(row.get("keypoints", ()), float).reshape(-1, 3)
        points = keypoints[keypoints[:, 2] > 0, :2]
    return np.r_[points.min(axis=0), np.ptp(points, axis=0)].tolist() if len(points) else None
