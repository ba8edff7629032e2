"""Zones less exclusions on one map: which ground they cover, and which objects they hold."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import shapely
from pyproj import CRS

from geoppd.base import wrapping
from geoppd.vector.shapes import polygons_of
from geoppd.zones.layers import ZoneLayer
from geoppd.zones.membership import pairs_within

_VERTICES_A_PIECE = 512
_MOST_CUTS = 24
_POINTS_AT_ONCE = 240_000
_NUDGE = (7, 13)


class Zones:
    """Named polygons and excluded ground, in `crs`. With no `layer`, all that is not excluded counts.

    Attributes
    ----------
    names, shapes
        The zones in the order of their layer, as drawn: they may overlap, and exclusions are not cut out.
    excluded
        The polygons to leave out. Both lie within half a turn of the globe from the x `near`, but the methods
        take places on any turn.
    """

    def __init__(
        self,
        layer: ZoneLayer | None,
        exclusions: ZoneLayer | None,
        crs: CRS | None,
        is_photo: bool = False,
        near: float = 0.0,
    ) -> None:
        self.layer, self.exclusions, self.crs = layer, exclusions, crs
        self._near = near
        self.names = [] if layer is None else layer.names
        self.shapes, self.excluded = (
            np.empty(0, object)
            if drawn is None
            else wrapping.near(drawn.shapes_in(crs, is_photo=is_photo), crs, near)
            for drawn in (layer, exclusions)
        )
        self._areas = shapely.area(self.shapes)

    def members(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of the points (n, 2) count, and the indexes of each pair of such a point and a zone that holds it.

        The pairs are ordered by point, and then from the smallest zone to the largest.
        """
        if self.layer is None and self.exclusions is None:
            return np.ones(len(xy), bool), np.empty(0, int), np.empty(0, int)
        starts = range(0, max(len(xy), 1), _POINTS_AT_ONCE)
        parts = [self._members(xy[start : start + _POINTS_AT_ONCE], start) for start in starts]
        counts, point, zone = map(np.concatenate, zip(*parts, strict=True))
        return counts, point, zone

    def _members(self, xy: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        xy = wrapping.near(xy, self.crs, self._near)
        # A nudge in the last digits puts a point on the line between two zones in just one of them.
        nudged = xy + np.spacing(np.abs(xy) + 1) * _NUDGE
        counts = np.ones(len(xy), bool)
        counts[pairs_within(self.excluded, nudged)[1]] = False
        zone, point = pairs_within(self.shapes, nudged)
        zone, point = zone[counts[point]], point[counts[point]]
        if self.layer is not None:
            counts = np.bincount(point, minlength=len(xy)) > 0
        order = np.lexsort((zone, self._areas[zone], point))
        return counts, start + point[order], zone[order]

    def label(self, point: np.ndarray, zone: np.ndarray) -> np.ndarray:
        """From the pairs of `members`, the name of the smallest zone for each point that counts."""
        return self._names[zone[np.diff(point, prepend=-1) > 0]]

    def touch(self, shapes: np.ndarray) -> np.ndarray:
        """Whether each shape may hold ground that counts."""
        touches = np.full(len(shapes), self.layer is None)
        tree = shapely.STRtree(wrapping.near(shapes, self.crs, self._near))
        touches[tree.query(self.shapes, "intersects")[1]] = True
        touches[tree.query(self._excluded_parts, "contains_properly")[1]] = False
        return touches

    def clip(self, area: shapely.Geometry) -> shapely.MultiPolygon:
        """The part of an area that counts."""
        if area.is_empty:
            return polygons_of(area)
        x = area.bounds[0]
        if self.layer is not None:
            shapes = wrapping.near(self.shapes, self.crs, x)
            meeting = shapely.STRtree(shapes).query(area, "intersects")
            area = polygons_of(area.intersection(shapely.union_all(shapes[np.sort(meeting)])))
        if len(self.excluded):
            area = area.difference(wrapping.near(self._all_excluded, self.crs, x))
        return polygons_of(area)

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of each zone less the exclusions, in map units."""
        return np.maximum(self._areas - self.areas_within(self._all_excluded), 0)

    def areas_within(self, area: shapely.Geometry) -> np.ndarray:
        """How much of each zone lies in `area`, in map units."""
        area = wrapping.near(area, self.crs, self._near)
        pieces = np.array([piece for part in shapely.get_parts(area) for piece in _cut_up(part)], object)
        piece, zone = shapely.STRtree(self.shapes).query(pieces, "intersects")
        shared = shapely.area(shapely.intersection(pieces[piece], self.shapes[zone]))
        return np.bincount(zone, shared, len(self.shapes)).astype(float)

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self.names, object)

    @cached_property
    def _all_excluded(self) -> shapely.Geometry:
        return shapely.union_all(self.excluded)

    @cached_property
    def _excluded_parts(self) -> np.ndarray:
        return shapely.get_parts(self._all_excluded)


def place_zones(
    layer: ZoneLayer | None,
    exclusions: ZoneLayer | None,
    crs: CRS | None,
    is_photo: bool = False,
    *,
    near: float = 0.0,
) -> Zones:
    """`Zones` for an image that has the x `near` on its map, shared by a batch's images where that can be."""
    return _shared_zones(layer, exclusions, crs, is_photo, wrapping.rounded(near, crs))


_shared_zones = lru_cache(maxsize=4)(Zones)


def _cut_up(shape: shapely.Geometry, cuts: int = 0) -> Iterator[shapely.Geometry]:
    """Pieces with few vertices, so that overlaying many zones on one long outline is not quadratic."""
    if shapely.get_num_coordinates(shape) <= _VERTICES_A_PIECE or cuts == _MOST_CUTS:
        yield shape
        return
    left, bottom, right, top = shape.bounds
    x, y = (left + right) / 2, (bottom + top) / 2
    if right - left > top - bottom:
        halves = shapely.box((left, x), bottom, (x, right), top)
    else:
        halves = shapely.box(left, (bottom, y), right, (y, top))
    for half in shapely.intersection(shape, halves):
        yield from _cut_up(polygons_of(half), cuts + 1)
