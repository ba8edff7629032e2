"""A result laid flat: its ground, zones and objects on a plane where a square is square on the ground."""

import math
import zlib
from functools import cached_property
from pathlib import PurePath

import numpy as np
import pandas
import shapely
from affine import Affine

from geoppd.base.destination import PathLike
from geoppd.base.digests import digest
from geoppd.base.errors import InputError, SettingError
from geoppd.base.geodesy import metres_per_unit
from geoppd.base.units import Length, parse_length
from geoppd.results.survey import read_survey

_NUDGE_PX = 0.00037


class Site:
    """The plane is in metres, or in pixels where their size is unknown, as `unit` says."""

    def __init__(self, result: PathLike) -> None:
        self.survey = survey = read_survey(result)
        if survey.detection is None or survey.footprint is None:
            raise InputError(
                f"{result} has no record of the ground that was surveyed, which an audit samples. Give the layer "
                "that geoppd detect wrote, edited in place if need be, and not an export of it."
            )
        if survey.footprint.area == 0:
            raise InputError(f"{result} covers no surveyed ground, so there is nothing to audit.")
        self.record, self.crs = survey.detection, survey.ground.crs
        image = self.record.image
        self._origin = np.array(Affine(*image.transform) @ (image.width / 2, image.height / 2))
        self.unit = "px" if image.pixel_size_m is None else "m"
        self._matrix = self._ground_matrix()
        self._pixel = math.sqrt(survey.ground.pixel_area * np.linalg.det(self._matrix))
        self.footprint = self.to_plane(survey.footprint)
        self.xy = self.points_to_plane(survey.xy)

    def _ground_matrix(self) -> np.ndarray:
        """Takes steps on the map to steps on the plane, whose x axis is the map's."""
        ground = self.survey.ground
        if ground.fixed_scale is not None:
            return np.eye(2) * math.sqrt(1 / ground.pixel_area if self.unit == "px" else ground.fixed_scale)
        along_x, along_y = np.array([1, 1j]) @ metres_per_unit(self.crs, self._origin[None])[0]
        angle = np.angle(along_y / along_x)
        # Rounded, so that in a conformal CRS the quadrats run exactly along the map's axes.
        shear, height = round(math.cos(angle), 3), abs(math.sin(angle))
        return np.array([[1, shear], [0, height]]) * np.abs([along_x, along_y])

    def points_to_plane(self, xy: np.ndarray) -> np.ndarray:
        """Nudged, so that a point on a line is in the quadrat above or to the right whatever the rounding."""
        return self._flatten(xy) + _NUDGE_PX * self._pixel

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
        return length.value * (self._pixel if length.unit == "px" else 1)

    @property
    def object_length(self) -> float:
        return self.length(parse_length(self.record.summary.size[1], "size"))

    @property
    def scores(self) -> np.ndarray:
        scores = self.survey.objects.get("score", np.full(len(self.xy), math.nan))
        return np.asarray(pandas.to_numeric(scores, errors="coerce"), float)

    @cached_property
    def zones(self) -> np.ndarray:
        return self.to_plane(self.survey.zones.shapes)

    def regions(self) -> np.ndarray:
        """The surveyed ground, cut along the zones' outlines, so that no quadrat lies partly in a zone."""
        if len(self.zones) < 2:
            return np.array([self.footprint])
        outlines = shapely.union_all(shapely.boundary([*self.zones, self.footprint]))
        faces = shapely.get_parts(shapely.polygonize([outlines]))
        inner = shapely.get_coordinates(shapely.point_on_surface(faces))
        return faces[shapely.contains_xy(self.footprint, inner)]

    @property
    def checksum(self) -> int:
        """Changes when an object is added, moved or deleted."""
        return zlib.crc32(self.survey.xy.tobytes())

    @cached_property
    def identity(self) -> bytes:
        """Eight bytes that tell this detection from any other, and stay the same when it is edited or moved."""
        image, summary = self.record.image, self.record.summary
        facts: list[object] = [PurePath(image.name).name, image.width, image.height, image.transform]
        facts += [summary.count, summary.energy]
        facts += [layer and layer.wkb for layer in (self.record.zones, self.record.exclude)]
        return digest(facts)[:8].encode()
