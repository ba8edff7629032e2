"""Centres, areas and membership, for up to millions of shapes."""

from collections.abc import Iterator

import geopandas
import numpy as np
import shapely

# A point in GEOS takes about ten times the memory of its coordinates, so only so many are made at once.
_POINTS_AT_ONCE = 30_000


def centres(objects: geopandas.GeoDataFrame) -> np.ndarray:
    """The centre of each point, box or outline, as (n, 2) in the layer's CRS. A blank geometry has none."""
    shapes = np.asarray(objects.geometry.array)
    if (shapely.get_type_id(shapes) == shapely.GeometryType.POINT).all():
        return shapely.get_coordinates(shapes)
    return np.concatenate([shapely.get_coordinates(shapely.centroid(part)) for _, part in _parts(shapes)])


def points_in(shapes: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indexes of the shape and of the point, for each pair in which one holds the other, edges included."""
    pairs = [np.empty((2, 0), int)]
    for start, part in _parts(xy) if len(shapes) else ():
        shape, point = shapely.STRtree(shapely.points(part)).query(shapes, "intersects")
        pairs.append(np.array([shape, start + point]))
    shape, point = np.concatenate(pairs, axis=1)
    return shape, point


def polygons_of(shape: shapely.Geometry) -> shapely.MultiPolygon:
    """Without the lines and points that an overlay leaves where shapes only touch."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _parts(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(values), _POINTS_AT_ONCE):
        yield start, values[start : start + _POINTS_AT_ONCE]
