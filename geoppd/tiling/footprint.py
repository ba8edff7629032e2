"""The area that was surveyed: polygons that hold every valid pixel, gathered from the tiles.

Each part is outlined within a patch that is fixed to the image, so the whole does not depend on the tiles.
"""

import math
from functools import cached_property

import numpy as np
import shapely
from rasterio import features

from geoppd.base.window import Window
from geoppd.raster import PixelGrid
from geoppd.raster.gdal import warnings_lock
from geoppd.raster.plane import WorkingGrid

_PATCH_SIDE = 512
# Corners in a whole image. Up to the first number they follow the pixels exactly; above it stairs are
# straightened; and above the second, gaps are closed from the narrowest up.
_EXACT_CORNERS, _MAX_CORNERS = 40_000, 2_000_000
_MIN_PATCH_CORNERS, _MAX_PATCH_CORNERS = 64, 4096
_STAIR_PX = 1.42
# A straight edge across a patch has this many.
_STAIR_CORNERS = 2 * _PATCH_SIDE
_MERGE_EVERY = 256


class Footprint:
    """The union of the ground that tiles report, in image pixels."""

    def __init__(self, grid: PixelGrid) -> None:
        self._grid = grid
        self._merged: list[shapely.Geometry] = []
        self._pending: list[shapely.Geometry] = []

    def add(self, ground: shapely.Geometry) -> None:
        self._pending.append(ground)
        if len(self._pending) >= _MERGE_EVERY:
            self._merged.append(union(self._pending))
            self._pending = []

    @cached_property
    def _whole(self) -> shapely.Geometry:
        return union(self._merged + self._pending)

    def share(self) -> float:
        """How much of the image it covers."""
        return self._whole.area / (self._grid.width * self._grid.height)

    def outline(self) -> shapely.MultiPolygon:
        """The same on the map."""
        # Extra vertices let long edges bend with control points, or later into another CRS.
        outline = shapely.segmentize(self._whole, max(self._grid.window.shape) / 8)
        outline = shapely.transform(outline, lambda xy: np.column_stack(self._grid.to_map(*xy.T)))
        return shapely.MultiPolygon(list(shapely.get_parts(outline)))


def valid_ground(grid: WorkingGrid, block: Window) -> shapely.Geometry:
    """Polygons, in image pixels, around the valid pixels under a window of the working grid."""
    area = grid.image_window(block)
    if area.is_empty:
        return shapely.MultiPolygon()
    patches = math.prod(math.ceil(side / _PATCH_SIDE) for side in grid.raster.grid.window.shape)
    exact, most = np.clip(
        (_EXACT_CORNERS / patches, _MAX_CORNERS / patches), _MIN_PATCH_CORNERS, _MAX_PATCH_CORNERS
    )
    parts = []
    for cell in area.cells(_PATCH_SIDE, _PATCH_SIDE):
        patch = cell.intersection(area)
        frame, valid = shapely.box(patch.left, patch.top, patch.right, patch.bottom), grid.valid(patch)
        if valid.all():
            parts.append(frame)
        elif valid.any():
            parts.append(
                _simplified(_traced(valid, patch, max(0.75 * most, _STAIR_CORNERS)), frame, exact, most)
            )
    return union(parts)


def union(parts: list[shapely.Geometry]) -> shapely.Geometry:
    """In one spelling, with no vertex left where the parts met."""
    return shapely.normalize(shapely.simplify(shapely.normalize(_areas(shapely.union_all(parts))), 0))


def _traced(valid: np.ndarray, patch: Window, most: float) -> shapely.Geometry:
    """The outline of the pixels. If they are speckled, that of the smallest cells that make it simple enough."""
    side = 1
    while _count_corners(valid) > most:
        even = np.pad(valid, [(0, length % 2) for length in valid.shape])
        valid, side = even[::2, ::2] | even[1::2, ::2] | even[::2, 1::2] | even[1::2, 1::2], 2 * side
    valid = np.ascontiguousarray(valid)
    with warnings_lock:  # rasterio silences a warning of its own here, with `catch_warnings`.
        traced = list(features.shapes(valid.view(np.uint8), valid))
    parts = [shapely.geometry.shape(part) for part, _ in traced]
    return shapely.transform(
        shapely.MultiPolygon(parts),
        lambda xy: np.minimum(xy * side + (patch.left, patch.top), (patch.right, patch.bottom)),
    )


def _count_corners(valid: np.ndarray) -> int:
    steps = np.diff(np.pad(valid, 1).view(np.int8), axis=0)
    return int(np.abs(np.diff(steps, axis=1)).sum())


def _simplified(
    outline: shapely.Geometry, frame: shapely.Polygon, exact: float, most: float
) -> shapely.Geometry:
    """An outline with fewer corners that holds this one, if it has too many."""
    corners, tolerance = shapely.count_coordinates(outline), _STAIR_PX
    if corners <= exact:
        return outline
    while True:
        wider = shapely.buffer(
            shapely.simplify(outline, tolerance), tolerance, join_style="mitre", mitre_limit=2
        )
        wider = _areas(shapely.intersection(wider, frame))
        left = shapely.count_coordinates(wider)
        if corners <= most and left > corners / 2:
            return outline  # Straight edges have nothing to gain.
        if left <= most:
            return wider
        tolerance *= 2


def _areas(shape: shapely.Geometry) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([part for part in shapely.get_parts(shape) if part.area > 0])
