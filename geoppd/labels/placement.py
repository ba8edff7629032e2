"""Put labels and patches on an image's pixels, and say why when they miss it."""

import warnings
from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.geodesy import is_on_earth
from geoppd.labels.marks import Marks
from geoppd.raster import PixelGrid
from geoppd.raster.grid import PHOTO_TRANSFORM
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject, reproject_xy
from geoppd.vector.shapes import polygons_of

Points = NDArray[np.float64]

EDGE_TOLERANCE_PX = 2
"""A click this far beyond the edge is on an object that the edge cuts."""
MAX_SHARE_OUTSIDE = 0.1
"""Of labels in pixels. A map layer may cover more ground than the image, so there one label inside is enough."""
MIN_COVERAGE = 0.25
SPREAD_COVERAGE = 0.7
"""Labels are spread over an image if they cover this much of what scattered ones would."""
_FEWEST_TO_JUDGE = 18
# Images above these sizes are seldom labelled throughout. People click through whole photos and tiles, but in a
# GIS they pick patches.
WHOLE_PHOTO_PIXELS = 50_000_000
WHOLE_MOSAIC_PIXELS = 5_000_000
WHOLE_IN_GIS_PIXELS = 1_100_000


def map_to_pixels(xy: Points, crs: CRS | None, grid: PixelGrid) -> Points:
    """Pixel positions of map points. Points with no CRS are taken to be in the image's."""
    if _is_plain_photo(grid) and _is_all_positive(xy):
        return xy  # Pixels that a script saved as a layer; QGIS would have made y negative.
    return np.column_stack(grid.to_pixel(*reproject_xy(xy, crs, grid.crs).T))


def marks_to_pixels(marks: Marks, grid: PixelGrid) -> Points:
    if marks.space == "map":
        return map_to_pixels(marks.xy, marks.crs, grid)
    # A table exported from a GIS calls its map coordinates x and y too. Degrees can pass for pixels, but then
    # they all lie within one.
    if _on_image(marks.xy, grid).any() and (grid.crs is None or np.ptp(marks.xy, axis=0).max() > 1):
        return marks.xy
    readings = (
        map_to_pixels(marks.xy, crs, grid) for crs in ([None, WGS84] if is_on_earth(grid.crs) else [None])
    )
    return next((points for points in readings if _on_image(points, grid).any()), marks.xy)


def place_marks(
    marks: Marks, grid: PixelGrid, image: str, *, may_miss: bool = False, what: str = "labels"
) -> Points:
    """The labels that lie on the image, in pixels. Unless `may_miss`, it is an error if too few do."""
    points = marks_to_pixels(marks, grid)
    inside = _on_image(points, grid)
    outside = len(points) - int(inside.sum())
    # One stray click is not a sign that the rest are misplaced.
    allowed = max(1, MAX_SHARE_OUTSIDE * len(points)) if points is marks.xy else len(points)
    if outside and not may_miss and (outside > allowed or not inside.any()):
        raise InputError(
            f"{outside} of the {len(points)} {what} in {marks.origin} lie outside {image}. "
            + _likely_cause(marks, points, grid)
        )
    if points is marks.xy and len(points) > 2 and points.max() <= 1:
        raise InputError(
            f"All the labels in {marks.origin} lie in the first pixel of {image}. They seem to be fractions "
            "of the width and height: multiply them by those."
        )
    return np.clip(points[inside], 0, (grid.width, grid.height))


def _is_plain_photo(grid: PixelGrid) -> bool:
    return grid.crs is None and grid.transform == PHOTO_TRANSFORM


def _is_all_positive(xy: Points) -> bool:
    return bool(len(xy) and xy[:, 1].min() >= -EDGE_TOLERANCE_PX and xy[:, 1].max() > EDGE_TOLERANCE_PX)


def _on_image(points: Points, grid: PixelGrid) -> NDArray[np.bool_]:
    far_corner = np.add((grid.width, grid.height), EDGE_TOLERANCE_PX)
    return np.all((points >= -EDGE_TOLERANCE_PX) & (points <= far_corner), axis=1)


def _likely_cause(marks: Marks, points: Points, grid: PixelGrid) -> str:
    def fit(candidate: Points) -> bool:
        return bool(_on_image(candidate, grid).mean() >= 1 - MAX_SHARE_OUTSIDE)

    xy, in_pixels = marks.xy, marks.space == "pixels"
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
        "size, or on a map."
    )


def patches_to_pixels(patches: gpd.GeoDataFrame, grid: PixelGrid) -> shapely.Geometry:
    """The union of polygons in any CRS, in pixels."""
    shapes = reproject(np.asarray(patches.geometry.array), patches.crs, grid.crs)
    shapes = shapely.transform(shapes, lambda xy: map_to_pixels(xy, None, grid))
    # A patch of another site can lie beyond what the image's CRS can show.
    return shapely.union_all(shapely.make_valid(shapes[np.isfinite(shapely.area(shapes))]))


def regions_on_image(area: shapely.Geometry, grid: PixelGrid) -> list[shapely.Polygon]:
    """The separate polygons of `area` that lie on the image, from the top."""
    parts = polygons_of(area.intersection(shapely.box(0, 0, grid.width, grid.height))).geoms
    return sorted((part for part in parts if part.area >= 1), key=lambda part: part.bounds[1::-1])


def within(regions: Sequence[shapely.Polygon], points: Any) -> NDArray[np.bool_]:
    """Which points lie in any of the regions, edges included."""
    area = shapely.MultiPolygon(regions)
    shapely.prepare(area)
    return shapely.intersects_xy(area, np.asarray(points, float).reshape(-1, 2))


def check_labelled_throughout(
    marks: Marks, points: Points, grid: PixelGrid, image: str, *, is_alone: bool, to_fit: bool
) -> None:
    """Refuse labels that leave much of an image blank, when no patches say what was labelled.

    Nothing tells a colony on empty ground from a few labelled patches, and the wrong guess teaches a model
    that the unlabelled birds are ground. Where no model is `to_fit`, a doubtful case only warns. An image that
    is not `is_alone` is one of a set of tiles or photos, which people label whole.
    """
    limit = WHOLE_PHOTO_PIXELS if grid.crs is None else WHOLE_MOSAIC_PIXELS
    is_large = grid.width * grid.height > (WHOLE_IN_GIS_PIXELS if marks.space == "map" else limit)
    is_from_gis = marks.space == "map" and grid.crs is not None and not marks.is_result
    if not is_large and not (is_from_gis and is_alone and len(points) >= _FEWEST_TO_JUDGE):
        return
    # About two labels a cell if they were spread evenly, so that few labels are not mistaken for bunched
    # ones.
    side = int(np.clip(np.sqrt(len(points) / 2), 2, 16))
    counts = np.histogramdd(points, bins=side, range=[(0, grid.width), (0, grid.height)])[0]
    coverage = (counts > 0).mean()
    # The share of the cells that as many labels would fill, if they were scattered over the whole image.
    scattered = 1 - (1 - side**-2) ** len(points)
    is_bunched = is_large and coverage <= MIN_COVERAGE
    if not is_bunched and (marks.is_result or coverage >= SPREAD_COVERAGE * scattered):
        return
    message = (
        f"The labels in {marks.origin} cover about {coverage:.0%} of {image}, and nothing says whether "
        "the rest is empty or was not looked at. Give the labelled ground as polygons with --patches "
        "FILE or, if every object in the image is labelled, --patches all."
    )
    # On a small image, gaps among labels that reach across it are most often the gaps of the colony.
    is_one_sided = len(points) > 0 and np.ptp(points, axis=0).prod() <= grid.width * grid.height / 2
    if is_bunched or (is_from_gis and to_fit and (is_large or is_one_sided)):
        raise InputError(message)
    warnings.warn(f"{message} For now the rest counts as empty.", GeoppdWarning, stacklevel=2)
