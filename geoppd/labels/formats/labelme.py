"""labelme, and the programs that share its JSON, such as AnyLabeling."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoppd.labels.marks import Marks, Points, from_shapes, size_or_none


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(path: Path, document: Any) -> list[Marks]:
    objects: dict[Any, tuple[Any, Points]] = {}
    for place, shape in enumerate(document["shapes"]):
        name, kind = shape.get("label"), shape.get("shape_type") or "polygon"
        points = np.array(shape["points"], float).reshape(-1, 2)
        if kind == "points":
            objects |= {(place, *point): (name, point) for point in points}
        elif kind == "circle":
            radius = np.hypot(*(points[1] - points[0]))
            objects[place] = name, points[0] + [[-radius], [radius]]
        elif kind == "polygon" and shape.get("group_id") is not None:
            # The parts of one object that something hides in the middle.
            if (key := (name, shape["group_id"])) in objects:
                points = shapely.get_coordinates(shapely.MultiPoint([*objects[key][1], *points]).convex_hull)
            objects[key] = name, points
        else:
            # A rectangle may have been dragged from any corner.
            objects[place] = name, np.sort(points, axis=0) if len(points) == 2 else points
    size = size_or_none(document.get("imageWidth"), document.get("imageHeight"))
    image = str(document.get("imagePath") or "").replace("\\", "/") or None
    return [from_shapes(path, list(objects.values()), "pixels", image=image, seen_size=size, is_turned=True)]
