"""Put labels on an image's pixels, and say why when they miss it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.base.errors import InputError
from geoppd.base.geodesy import is_on_earth
from geoppd.labels.marks import Marks, Points
from geoppd.labels.tags import NO_TAGS, Tags
from geoppd.raster import PixelGrid
from geoppd.raster.grid import PHOTO_TRANSFORM
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject_xy

EDGE_TOLERANCE_PX = 2
"""A click this far beyond the edge is on an object that the edge cuts."""
MAX_SHARE_OUTSIDE = 0.1
"""Of labels in pixels. A map layer may cover more ground than the image, so there one label inside is enough."""
TURNED = (
    "They were made on the photo turned as its EXIF orientation asks, and geoppd reads the pixels as they are stored. "
    "Save a copy of the photo with the turn applied, and give that."
)


def map_to_pixels(xy: Points, crs: CRS | None, grid: PixelGrid) -> Points:
    """Pixel positions of map points. Points with no CRS are taken to be in the image's."""
    if _is_plain_photo(grid) and _is_all_positive(xy):
        return xy  # Pixels that a script saved as a layer; QGIS would have made y negative.
    return np.column_stack(grid.to_pixel(*reproject_xy(xy, crs, grid.crs, near=grid.transform.c).T))


def marks_to_pixels(marks: Marks, grid: PixelGrid, image: str, tags: Tags = NO_TAGS) -> Marks:
    """All the marks in the image's stored pixels, with their sizes. `space` then tells how they were read."""
    if (from_map := _map_reading(marks, grid)) is not None:
        outlines = marks.outlines
        if marks.sizes is not None:
            outlines = shapely.box(*(marks.xy - marks.sizes / 2).T, *(marks.xy + marks.sizes / 2).T)
        sizes = None if outlines is None else _sides(outlines, from_map)
        return replace(marks, xy=from_map(marks.xy), space="map", sizes=sizes, outlines=None)
    stored = grid.width, grid.height
    shown = stored[::-1] if tags.swaps_sides else stored
    is_turned = marks.is_turned
    if marks.seen_size is not None and _is_copy(marks.seen_size, stored) != _is_copy(marks.seen_size, shown):
        is_turned = _is_copy(marks.seen_size, shown)
    scale = _scale(marks, shown if is_turned else stored, image, tags)
    xy, sizes = (
        marks.xy * scale,
        marks.sizes if marks.outlines is None else _sides(marks.outlines, np.asarray),
    )
    sizes = None if sizes is None else sizes * scale
    if is_turned:
        xy, sizes = (
            tags.to_stored(xy, stored),
            sizes[:, ::-1] if tags.swaps_sides and sizes is not None else sizes,
        )
    return replace(marks, xy=xy, sizes=sizes, outlines=None, is_turned=is_turned)


def _map_reading(marks: Marks, grid: PixelGrid) -> Callable[[Points], Points] | None:
    """The way to pixels, for marks that are on a map."""
    if marks.space == "map":
        return partial(map_to_pixels, crs=marks.crs, grid=grid)
    if marks.space == "fractions" or marks.seen_size is not None or not len(marks.xy):
        return None
    # A table exported from a GIS calls its map coordinates x and y too. Degrees can pass for pixels, but then
    # they all lie within one.
    if on_image(marks.xy, grid).any() and (grid.crs is None or np.ptp(marks.xy, axis=0).max() > 1):
        return None
    readings = (
        partial(map_to_pixels, crs=crs, grid=grid)
        for crs in ([None, WGS84] if is_on_earth(grid.crs) else [None])
    )
    is_same = _is_plain_photo(grid) and _is_all_positive(marks.xy)
    return next(
        (reading for reading in readings if not is_same and on_image(reading(marks.xy), grid).any()), None
    )


def _sides(outlines: NDArray[np.object_], to_pixels: Callable[[Points], Points]) -> Points:
    if not shapely.get_dimensions(outlines).any():
        return np.zeros((len(outlines), 2))
    bounds = shapely.bounds(shapely.transform(outlines, to_pixels))
    return np.nan_to_num(bounds[:, 2:] - bounds[:, :2])


def _is_copy(seen: tuple[float, float], size: tuple[int, int]) -> bool:
    """Whether an image has the same shape at another size, give or take the rounding of its sides."""
    return abs(seen[0] * size[1] - seen[1] * size[0]) <= max(*seen, *size)


def _scale(marks: Marks, size: tuple[int, int], image: str, tags: Tags) -> Points:
    """The pixels in a unit of the marks, along x and y, on an image of this size."""
    if marks.seen_size is not None and len(marks.xy) and not _is_copy(marks.seen_size, size):
        raise InputError(
            f"The labels in {marks.origin} were made on an image of {marks.seen_size[0]:g} x "
            f"{marks.seen_size[1]:g} px, and {image} is {size[0]} x {size[1]} px. That is another image, or a cropped, "
            "stretched or rotated copy: give the one that was labelled."
        )
    if marks.space == "fractions":
        return np.array(size, float)
    # ImageJ measures in pixels all the same once the scale is removed, or if the photo was converted later.
    if marks.space == "imagej" and (marks.xy * tags.pixels_a_unit <= np.add(size, EDGE_TOLERANCE_PX)).all():
        return np.array(tags.pixels_a_unit, float)
    return np.divide(size, marks.seen_size or size)


def check_on_image(
    marks: Marks, placed: Marks, grid: PixelGrid, image: str, tags: Tags = NO_TAGS, what: str = "labels"
) -> None:
    """Refuse marks of which too few lie on the image once they are `placed`."""
    points, inside = placed.xy, on_image(placed.xy, grid)
    outside, in_pixels = len(points) - int(inside.sum()), placed.space != "map"
    # One stray click is not a sign that the rest are misplaced.
    allowed = max(1, MAX_SHARE_OUTSIDE * len(points)) if in_pixels else len(points)
    if outside and (outside > allowed or not inside.any()):
        raise InputError(
            f"{outside} of the {len(points)} {what} in {marks.origin} lie outside {image}. "
            + _likely_cause(marks, points, grid, tags)
        )
    if in_pixels and len(points) > 2 and points.max() <= 1:
        raise InputError(
            f"All the labels in {marks.origin} lie in the first pixel of {image}. They seem to be fractions "
            "of the width and height: multiply them by those."
        )


def _is_plain_photo(grid: PixelGrid) -> bool:
    return grid.crs is None and grid.transform == PHOTO_TRANSFORM


def _is_all_positive(xy: Points) -> bool:
    return bool(len(xy) and xy[:, 1].min() >= -EDGE_TOLERANCE_PX and xy[:, 1].max() > EDGE_TOLERANCE_PX)


def on_image(points: Points, grid: PixelGrid) -> NDArray[np.bool_]:
    far_corner = np.add((grid.width, grid.height), EDGE_TOLERANCE_PX)
    return np.all((points >= -EDGE_TOLERANCE_PX) & (points <= far_corner), axis=1)


def _likely_cause(marks: Marks, points: Points, grid: PixelGrid, tags: Tags) -> str:
    def fit(candidate: Points) -> bool:
        return bool(on_image(candidate, grid).mean() >= 1 - MAX_SHARE_OUTSIDE)

    xy, in_pixels = marks.xy, marks.space != "map"
    if in_pixels and tags.swaps_sides and fit(xy[:, ::-1]):
        return TURNED
    if fit(xy[:, ::-1] if in_pixels else map_to_pixels(xy[:, ::-1], marks.crs, grid)):
        return "They would fit with x and y swapped: x runs right or east, and comes first."
    if not in_pixels and grid.crs is None:
        return (
            "They are on a map, and the image has no CRS. Use the georeferenced image that they were made on."
        )
    if grid.crs is not None:
        if marks.crs is not None and fit(map_to_pixels(xy, None, grid)):
            return (
                f"The layer says that its CRS is {marks.crs.name}, but the numbers fit {grid.crs.name}. "
                "Assign that CRS to it."
            )
        if marks.crs is None and is_on_earth(grid.crs) and fit(map_to_pixels(xy, WGS84, grid)):
            return "They look like degrees. Assign EPSG:4326 to the layer."
        if not in_pixels and (fit(xy) or fit(xy * (1, -1))):
            return "They look like pixels, made on a copy without georeferencing. Give them as a CSV of x,y."
    if not in_pixels and marks.crs is None:
        return "The layer has no CRS, and is not in the image's. Assign its CRS, or restore its .prj file."
    if not in_pixels:
        gap = np.hypot(*(points - np.clip(points, 0, (grid.width, grid.height))).T).min()
        distance = f"{gap * grid.pixel_size[0]:,.0f} m" if grid.pixel_size and np.isfinite(gap) else "far"
        return f"The nearest is {distance} away. They belong to another image, or their CRS is wrong."
    if fit(xy * (1, -1)):
        return "Their y is negative. It should run down from 0 at the top of the image."
    (left, top), (right, bottom) = xy.min(axis=0), xy.max(axis=0)
    return (
        f"They span x {left:.0f} to {right:.0f} and y {top:.0f} to {bottom:.0f}, and the image is "
        f"{grid.width} x {grid.height} px. They were probably made on another image, on this one at another "
        "size (a scaled copy), or in other units than pixels."
    )
