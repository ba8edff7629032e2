"""Maps that repeat from east to west, in degrees or in Mercator, where 179.9 lies beside -179.9."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

# A shape that would be smaller than this share of a turn if it crossed the edge is taken to cross it.
_LARGEST_CROSSING = 1 / 36


def near(places: Any, crs: CRS | None, x: float) -> Any:
    """Move points (n, 2) or shapely geometry by whole turns of the globe, to within half a turn of `x`.

    An area that reaches further is cut there. Nothing moves in a CRS that does not repeat, such as UTM.

    >>> near(np.array([[-179.5, 10.0], [179.5, 10.0]]), CRS(4326), 180).tolist()
    [[180.5, 10.0], [179.5, 10.0]]
    """
    if (turn := _turn(crs)) is None or places is None:
        return places
    if isinstance(places, np.ndarray) and places.dtype != object:
        return _wrapped(places, turn, x)
    shapes = np.array(in_one_piece(places, crs), object, ndmin=1)
    left, _, right, _ = shapely.bounds(shapes).T
    beyond = (left < x - turn / 2) | (right > x + turn / 2)
    is_cut = beyond & (np.round((left - x) / turn) != np.round((right - x) / turn))
    is_cut &= shapely.get_dimensions(shapes) == 2
    shapes[beyond & ~is_cut] = shapely.transform(shapes[beyond & ~is_cut], lambda xy: _wrapped(xy, turn, x))
    for row in np.flatnonzero(is_cut):
        shapes[row] = _cut(shapes[row], turn, x)
    return shapes if np.ndim(places) else shapes[0]


def in_one_piece(geometry: Any, crs: CRS | None) -> Any:
    """Mend shapes that were split at the map's edge, or that run the long way round for having crossed it."""
    if (turn := _turn(crs)) is None:
        return geometry
    shapes = np.array(geometry, object, ndmin=1)
    left, bottom, right, top = shapely.bounds(shapes).T
    for row in np.flatnonzero((right - left > turn / 2) & (top - bottom < turn * _LARGEST_CROSSING)):
        whole = shapely.transform(shapes[row], lambda xy: _wrapped(xy, turn, xy[:, 0].max()))
        if 0 < whole.bounds[2] - whole.bounds[0] < turn * _LARGEST_CROSSING:
            shapes[row] = _valid(whole)
    return shapes if np.ndim(geometry) else shapes[0]


def rounded(x: float, crs: CRS | None) -> float:
    """An x that does as well as this one for `near`, and that neighbours have in common."""
    turn = _turn(crs)
    return 0.0 if turn is None else round(4 * x / turn) * turn / 4


def _wrapped(xy: np.ndarray, turn: float, x: float) -> np.ndarray:
    turns = np.nan_to_num(np.round((xy[:, :1] - x) / turn), posinf=0, neginf=0)
    return xy - turns * (turn, 0)


def _valid(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def _cut(area: shapely.Geometry, turn: float, x: float) -> shapely.Geometry:
    left, bottom, right, top = area.bounds
    middle = round(((left + right) / 2 - x) / turn)
    shifts = [(turns * turn, 0) for turns in (middle - 1, middle, middle + 1)]
    copies = [shapely.transform(_valid(area), lambda xy, shift=shift: xy - shift) for shift in shifts]
    pieces = shapely.intersection(copies, shapely.box(x - turn / 2, bottom, x + turn / 2, top))
    parts = shapely.get_parts(shapely.get_parts(pieces))
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _turn(crs: CRS | None) -> float | None:
    """How far x runs once round the globe, if that is the same at every latitude."""
    return None if crs is None else _turn_of(crs.srs)


@lru_cache(maxsize=32)
def _turn_of(definition: str) -> float | None:
    crs = CRS(definition)
    if crs.geodetic_crs is None or not (crs.is_geographic or crs.is_projected):
        return None
    angle = round(math.tau / crs.geodetic_crs.axis_info[0].unit_conversion_factor, 9)
    if crs.is_geographic:
        return angle
    try:
        project = Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True)
    except ProjError:
        return None
    # The corners of a cell a hundredth of a turn wide. On a cylinder, it is a rectangle.
    x, _ = project.transform(np.array([1, 2, 1, 2]) * angle / 100, np.array([0, 0, 1, 1]) * angle / 10)
    if np.isfinite(x).all() and np.allclose(x[:2], x[2:], rtol=1e-12):
        return abs(x[1] - x[0]) * 100
    return None
