"""A result laid flat: its ground, zones and objects on a plane where a square is square on the ground."""

import math
import zlib
from functools import cached_property
from pathlib import PurePath

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from shapely.affinity import affine_transform

from geoppd.base.destination import PathLike
from geoppd.base.digests import digest
from geoppd.base.errors import InputError, SettingError
from geoppd.base.geodesy import metres_per_unit
from geoppd.base.units import Length, parse_length
from geoppd.results.classes import classes_of
from geoppd.results.survey import read_survey
from geoppd.vector.layers import reproject_xy
from geoppd.vector.result import read_description, result_file
from geoppd.zones.table import Ground, table_rows

_NUDGE_PX = 0.00037
_COARSE_FORMAT = 1
"""The footprint of a result in this format leaves out some valid ground."""


def points_inside(shapes: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.point_on_surface(shapes))


class Site:
    """The plane is in metres, or in pixels where their size is unknown, as `unit` says.

    Attributes
    ----------
    xy, scores, classes
        Of the objects, on the plane. Nothing else is kept of them, since they may be millions.
    map_zones, map_footprint, zone_counts
        The zones and the surveyed ground on the map, and the objects in each zone, or None if it was not flown.
    checksum
        Changes when an object is added, moved or deleted.
    """

    def __init__(self, result: PathLike) -> None:
        survey = read_survey(result, columns=["class", "score"])
        self._source = result
        if survey.detection is None or survey.footprint is None:
            raise InputError(
                f"{result} has no record of the ground that was surveyed, which an audit samples. Give the layer "
                "that geoppd detect wrote, edited in place if need be, and not an export of it."
            )
        self.record, self.crs, self.path = survey.detection, survey.ground.crs, result_file(result)
        self.map_zones, self.map_footprint = survey.zones, survey.footprint
        image = self.record.image
        self._origin = np.array(Affine(*image.transform) @ (image.width / 2, image.height / 2))
        self.unit = "px" if image.pixel_size_m is None else "m"
        self._matrix = self._ground_matrix(survey.ground)
        self.pixel = math.sqrt(survey.ground.pixel_area * np.linalg.det(self._matrix))
        self.footprint: shapely.Geometry = self.to_plane(survey.footprint)
        self.checksum = zlib.crc32(np.ascontiguousarray(survey.xy).data)
        self.classes = classes_of(survey)
        self.scores = np.asarray(survey.objects.get("score", np.full(len(survey.xy), math.nan)), float)
        self.zone_counts = [row["count"] for row in table_rows(survey.table)] if survey.zones.names else []
        xy = survey.xy
        del survey
        self.xy = self.points_to_plane(xy)

    def _ground_matrix(self, ground: Ground) -> np.ndarray:
        """Takes steps on the map to steps on the plane, whose x axis is the map's."""
        if ground.fixed_scale is not None:
            return np.eye(2) * math.sqrt(1 / ground.pixel_area if self.unit == "px" else ground.fixed_scale)
        along_x, along_y = np.array([1, 1j]) @ metres_per_unit(self.crs, self._origin[None])[0]
        angle = np.angle(along_y / along_x)
        # Rounded, so that in a conformal CRS the quadrats run exactly along the map's axes.
        shear, height = round(math.cos(angle), 3), abs(math.sin(angle))
        return np.array([[1, shear], [0, height]]) * np.abs([along_x, along_y])

    def from_crs(self, xy: np.ndarray, crs: CRS | None) -> np.ndarray:
        """Points (n, 2) of a layer, on the image's map and on its side of 180 degrees."""
        return reproject_xy(xy, crs, self.crs, near=self._origin[0])

    def points_to_plane(self, xy: np.ndarray) -> np.ndarray:
        """Nudged, so that a point on a line is in the quadrat above or to the right whatever the rounding."""
        return self._flatten(xy) + _NUDGE_PX * self.pixel

    def _flatten(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self._origin) @ self._matrix.T

    def to_plane(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.make_valid(
            shapely.transform(shapes, self._flatten), method="structure", keep_collapsed=False
        )

    def to_map(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(shapes, lambda xy: xy @ np.linalg.inv(self._matrix).T + self._origin)

    def length(self, length: Length) -> float:
        """In the plane's unit."""
        if length.unit == "m" and self.unit == "px":
            raise SettingError(
                f"{length} is on the ground, but the image's pixel size is unknown. Give it in px."
            )
        return length.value * (self.pixel if length.unit == "px" else 1)

    @property
    def object_length(self) -> float:
        return self.length(parse_length(self.record.summary.size[1], "size"))

    @cached_property
    def zones(self) -> np.ndarray:
        return self.to_plane(self.map_zones.shapes)

    def ground(self, exact: shapely.Geometry | None) -> shapely.Geometry:
        """All the ground that may hold an object. `exact` is the valid ground on the map, if it was seen again."""
        ground = self.footprint
        if (description := read_description(self._source)) and description.format_version == _COARSE_FORMAT:
            if exact is None:
                image = self.record.image
                outline = affine_transform(
                    shapely.box(0, 0, image.width, image.height), Affine(*image.transform).to_shapely()
                )
                exact = self.map_zones.clip(outline.union(self.map_footprint))
            ground = self.to_plane(exact)
        shapely.prepare(ground)
        if not len(astray := self.xy[~shapely.intersects_xy(ground, self.xy)]):
            return ground
        around = shapely.buffer(shapely.points(astray), self.object_length, cap_style="square")
        return ground.union(self.to_plane(self.map_zones.clip(self.to_map(shapely.union_all(around)))))

    def regions(self, ground: shapely.Geometry) -> np.ndarray:
        """The ground, cut along the zones' outlines, so that no quadrat lies partly in a zone."""
        if len(self.zones) < 2:
            return np.array([ground])
        outlines = shapely.union_all(shapely.boundary([*self.zones, ground]))
        faces = shapely.get_parts(shapely.polygonize([outlines]))
        return faces[shapely.contains_xy(ground, points_inside(faces))]

    @cached_property
    def identity(self) -> bytes:
        """Eight bytes that tell this detection from any other, and stay the same when it is edited or moved."""
        image, summary = self.record.image, self.record.summary
        facts: list[object] = [PurePath(image.name).name, image.width, image.height, image.transform]
        facts += [summary.count, summary.energy]
        facts += [layer and layer.wkb for layer in (self.record.zones, self.record.exclude)]
        return digest(facts)[:8].encode()
