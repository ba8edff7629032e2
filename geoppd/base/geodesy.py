"""What a step on a map is on the ground."""

import math
from functools import lru_cache

import numpy as np
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError


def is_on_earth(crs: CRS | None) -> bool:
    """False for a plain photo, and for a local grid."""
    return crs is not None and crs.geodetic_crs is not None


def geodesic_steps(crs: CRS | None, map_x: np.ndarray, map_y: np.ndarray) -> np.ndarray | None:
    """From the points of row 0 to those of rows 1 and 2, in metres. None unless the CRS is on Earth.

    The coordinates are (3, n), and the result is (n, 2, 2): a column of east and north for each of the two steps.
    """
    globe = None if crs is None else _globe(crs.srs)
    if globe is None:
        return None
    to_angles, degrees_per_unit, ellipsoid = globe
    lon, lat = np.multiply(to_angles.transform(map_x, map_y), degrees_per_unit)
    azimuth, _, distance = ellipsoid.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
    azimuth = np.radians(azimuth)
    return np.stack([distance * np.sin(azimuth), distance * np.cos(azimuth)]).transpose(2, 0, 1)


def metres_per_unit(crs: CRS | None, xy: np.ndarray) -> np.ndarray:
    """At each point (n, 2), the matrix from a small step on the map to east and north. NaN where unknown."""
    step = 1e-5 if crs is not None and crs.is_geographic else 1.0
    x, y = xy.T
    steps = geodesic_steps(crs, np.array([x, x + step, x]), np.array([y, y, y + step]))
    return np.full((len(xy), 2, 2), math.nan) if steps is None else steps / step


@lru_cache(maxsize=32)
def _globe(definition: str) -> tuple[Transformer, float, Geod] | None:
    crs = CRS(definition)
    geodetic, ellipsoid = crs.geodetic_crs, crs.get_geod()
    if geodetic is None or ellipsoid is None:
        return None
    try:
        to_angles = Transformer.from_crs(crs, geodetic, always_xy=True)
    except ProjError:
        return None
    return to_angles, math.degrees(geodetic.axis_info[0].unit_conversion_factor), ellipsoid
