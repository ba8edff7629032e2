"""The flat map on which flights are compared: metres east and north, where they have a scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pyproj import CRS

from geoppd.base.errors import InputError, SettingError
from geoppd.base.geodesy import is_on_earth
from geoppd.base.units import parse_length
from geoppd.tracking.flights import Flight
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject_xy


@dataclass(frozen=True)
class Plane:
    """`crs` is that of the output. `flat` is a local projection, for flights on Earth.

    `scale` is metres to a unit of `flat`, or of `crs` if there is none. `pixel` is a pixel's side on the plane.
    """

    crs: CRS | None
    flat: CRS | None
    scale: float | None
    pixel: float | None

    @classmethod
    def of(cls, flights: Sequence[Flight]) -> Self:
        placed = [flight for flight in flights if len(flight.xy)] or list(flights)
        first = placed[0]
        for other in placed:
            if (other.crs is None, is_on_earth(other.crs)) != (first.crs is None, is_on_earth(first.crs)):
                raise InputError(
                    f"Only one of {first.name} and {other.name} is on a map. Assign the right CRS to each."
                )
        image = next((flight.record.image for flight in placed if flight.record), None)
        metres = math.sqrt(math.prod(image.pixel_size_m)) if image and image.pixel_size_m else None
        if first.crs is not None:
            scale = first.crs.axis_info[0].unit_conversion_factor
            return cls.around(first.xy, first.crs, scale=scale, pixel=metres)
        if image is None:
            return cls(first.crs, None, None, None)
        a, b, _, d, e, _ = image.transform[:6]
        units = math.sqrt(abs(a * e - b * d))
        return cls(first.crs, None, metres and metres / units, metres or units)

    @classmethod
    def around(
        cls, xy: np.ndarray, crs: CRS | None, *, scale: float | None, pixel: float | None = None
    ) -> Self:
        """The plane at some points. `scale` is for those that are not on Earth."""
        if crs is None or not is_on_earth(crs):
            return cls(crs, None, scale, pixel)
        longitude, latitude = reproject_xy(xy[[len(xy) // 2]], crs, WGS84)[0] if len(xy) else (0, 0)
        if not np.isfinite(longitude + latitude):
            raise InputError(
                f"The points lie outside what their CRS, {crs.name}, can show. Assign the right one."
            )
        flat = CRS(proj="sterea", lon_0=float(longitude), lat_0=float(latitude), datum="WGS84", units="m")
        return cls(crs, flat, 1.0, pixel)

    @property
    def unit(self) -> str:
        return "m" if self.scale else "px" if self.pixel else "units"

    def place(self, xy: np.ndarray, crs: CRS | None) -> np.ndarray:
        return reproject_xy(xy, crs, self.flat) * (self.scale or 1)

    def to_map(self, xy: np.ndarray, crs: CRS | None, near: float | None = None) -> np.ndarray:
        return reproject_xy(xy / (self.scale or 1), self.flat, crs, near=near)

    def length(self, text: Any, name: str) -> float | None:
        """A length that the user typed. Layers that say nothing of their unit are taken to be in that one."""
        if text is None:
            return None
        value, unit = parse_length(text, name)
        if self.unit == "px" and unit == "m":
            raise SettingError(
                f"{name} {text} is on the ground, but the flights have no scale. Give it in px."
            )
        if unit == "px" and self.scale and not self.pixel:
            raise SettingError(
                f"{name} {text} is in pixels, but the flights have no image. Give it in m or cm."
            )
        return value * (self.pixel or 1) if unit == "px" else value
