"""The polygons of a layer as upright boxes."""

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.base.errors import InputError
from geoppd.base.wrapping import near
from geoppd.raster import PixelGrid

_SAMPLE = 1000
_BATCH = 50_000
# How closely edges must agree, from 0 to 1, to be those of boxes drawn on one image.
_AGREEMENT = 0.9


def upright_bounds(outlines: gpd.GeoSeries, name: str) -> np.ndarray:
    """Each polygon's xmin, ymin, xmax and ymax: in metres if there is a CRS, and along the boxes' own axes.

    Reprojection and rotated images turn all boxes alike, and their plain bounds would overlap too much.
    """
    shapes = outlines.to_numpy()
    if len(first := shapely.get_coordinates(shapes[:_SAMPLE])) and np.isfinite(first[0, 0]):
        shapes = near(shapes, outlines.crs, first[0, 0])
    bounds = np.nan_to_num(shapely.bounds(shapes), posinf=0, neginf=0)
    areas = np.flatnonzero(
        (bounds[:, 2:] > bounds[:, :2]).all(axis=1) & (shapely.get_dimensions(shapes) == 2)
    )
    if len(areas) == 0:
        raise InputError(
            f"{name} holds no polygons with an area. Give the detector's boxes, not their centres."
        )
    sample = shapes[areas[:: len(areas) // _SAMPLE + 1]]
    origin = np.median(shapely.get_coordinates(sample), axis=0)
    to_metres = _metres_per_unit(outlines.crs, origin, name)
    turn = _common_direction(sample, to_metres)
    axes = to_metres.T @ np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    upright = np.zeros_like(bounds)
    if turn == 0:
        upright[areas] = (bounds[areas] - np.tile(origin, 2)) * np.tile(np.diag(to_metres), 2)
        return upright
    for batch in np.split(areas, range(_BATCH, len(areas), _BATCH)):
        xy, owner = shapely.get_coordinates(shapes[batch], return_index=True)
        xy, starts = (xy - origin) @ axes, np.searchsorted(owner, np.arange(len(batch)))
        upright[batch] = np.hstack([np.minimum.reduceat(xy, starts), np.maximum.reduceat(xy, starts)])
    return upright


def _metres_per_unit(crs: CRS | None, origin: np.ndarray, name: str) -> np.ndarray:
    """A diagonal matrix for the two axes, measured in the middle of the boxes."""
    if crs is None:
        return np.eye(2)
    step = 1e-5 if crs.is_geographic else 1.0
    size = PixelGrid(1, 1, Affine(step, 0, origin[0], 0, -step, origin[1]), crs).pixel_size
    if size is None:
        if crs.is_geographic:
            raise InputError(
                f"{name} is marked as {crs.name}, but its boxes are not in degrees. Set its true CRS."
            )
        return np.eye(2)
    return np.diag(size) / step


def _common_direction(sample: np.ndarray, to_metres: np.ndarray) -> float:
    """The angle that the edges make with the axes, in radians, or 0 if they do not agree on one."""
    xy, owner = shapely.get_coordinates(sample, return_index=True)
    edges = (np.diff(xy, axis=0)[np.diff(owner) == 0] @ to_metres) @ [1, 1j]
    # Four times the angle is the same for all four sides of a box.
    mean = np.average(np.exp(4j * np.angle(edges)), weights=np.abs(edges))
    turn = float(np.angle(mean)) / 4
    return turn if abs(mean) > _AGREEMENT and abs(turn) > 1e-9 else 0.0
