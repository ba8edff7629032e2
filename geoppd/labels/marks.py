"""Labels as a file gives them, before anything is known of their image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS

from geoppd.base.errors import InputError
from geoppd.vector.layers import LayerSource

type Points = NDArray[np.float64]

_PER_LABEL = ("xy", "classes", "sizes", "outlines", "ids", "rows")


class NotLabelsError(InputError):
    """A file is in no format of labels, so a search of its folder passes over it."""


class Detections(NamedTuple):
    """The result that some marks are the objects of."""

    source: LayerSource
    written: Points
    """The x_px and y_px of each of its rows, which stay as they were when the geometry is edited."""
    footprint: gpd.GeoSeries | None
    """The ground that was searched."""


@dataclass(frozen=True)
class Marks:
    """The labels of one image."""

    origin: str
    """The file, for messages."""
    xy: Points
    space: Literal["pixels", "fractions", "imagej", "map"]
    """Fractions are of the image's width and height. ImageJ measures in the unit that the image is calibrated in."""
    crs: CRS | None = None
    classes: NDArray[np.str_] | None = None
    sizes: Points | None = None
    """The width and height of each box, with the sign that the file gives them, or zeros for a point."""
    may_be_corner: bool = False
    """Whether the file leaves it open which point of a box its x and y are."""
    outlines: NDArray[np.object_] | None = None
    """The shapes of a layer, which give the sizes once they are on the image's pixels."""
    ids: NDArray[Any] | None = None
    rows: NDArray[np.intp] | None = None
    """The row of each label in its layer."""
    image: str | None = None
    """The image, if the file names it."""
    seen_size: tuple[float, float] | None = None
    """The width and height of the image that was labelled, if the file tells."""
    is_turned: bool = False
    """Whether the program shows a photo turned as its EXIF orientation asks."""
    patches: LayerSource | None = None
    """The labelled ground, if the file tells."""
    result: Detections | None = None

    def subset(self, rows: Any) -> Marks:
        columns = {name: values[rows] for name in _PER_LABEL if (values := getattr(self, name)) is not None}
        return replace(self, **columns)

    def joined(self, other: Marks) -> Marks:
        """With the labels of another part of the same file."""
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in _PER_LABEL}
        columns: dict[str, Any] = {
            name: None if first is None or second is None else np.concatenate([first, second])
            for name, (first, second) in pairs.items()
        }
        return replace(self, **columns)


def from_shapes(origin: Any, shapes: Sequence[tuple[Any, ArrayLike]], space: Any, **facts: Any) -> Marks:
    """Marks from the class and the vertices of each label: a point, two corners of a box, or an outline."""
    xy, sizes = np.zeros((2, len(shapes), 2))
    for row, (_, vertices) in enumerate(shapes):
        points = np.array(vertices, float).reshape(-1, 2)
        if not len(points) or not np.isfinite(points).all():
            raise ValueError(f"the position of label {row + 1} is not a number")
        if len(points) > 2 and (outline := shapely.Polygon(points)).is_valid:
            xy[row] = outline.centroid.coords[0]
        else:
            xy[row] = (points.min(axis=0) + points.max(axis=0)) / 2
        sizes[row] = points[1] - points[0] if len(points) == 2 else np.ptp(points, axis=0)
    classes = np.array(["" if name is None else str(name).strip() for name, _ in shapes], str)
    return Marks(str(origin), xy, space, classes=classes, sizes=sizes, **facts)


def turned_box(centre: ArrayLike, size: ArrayLike, radians: float) -> Points:
    """The corners of a box that is turned clockwise, as seen on an image, about its centre."""
    cos, sin = np.cos(radians), np.sin(radians)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * np.array(size, float) / 2
    return corners @ [[cos, sin], [-sin, cos]] + np.array(centre, float)


def size_or_none(width: Any, height: Any) -> tuple[float, float] | None:
    """An image's size. Programs that do not know it write zeros or nothing."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 0 and max(size) < np.inf else None
