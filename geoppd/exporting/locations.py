"""Where an event is said to lie: exactly, at a typed position, or coarsely."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import Geod

from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.tables import fold
from geoppd.base.units import parse_length
from geoppd.base.wrapping import near
from geoppd.exporting.events import Event
from geoppd.exporting.taxa import OTHERS
from geoppd.vector.formats import WGS84
from geoppd.vector.shapes import polygons_of

DECIMALS = 7
MAP_ERROR_M = 10.0
"""How far an orthophoto without ground control is taken to be from its true place."""

_LEAST_COARSE_M, _MOST_COARSE_M = 100, 1_000_000
_METRES_A_DEGREE = 110_574
# With more, the outline would not fit a spreadsheet's cell.
_MOST_VERTICES = 1000
_ELLIPSOID = Geod(ellps="WGS84")
_NUMBER = r"\d+(?:[.,]\d+)?"
_ANGLE = rf"""([-+]?{_NUMBER})\s*(?:[°º]\s*(?:({_NUMBER})\s*'\s*(?:({_NUMBER})\s*(?:"|'')\s*)?)?)?([NSEW]?)"""
_POSITION = re.compile(rf"\(?{_ANGLE}(?:\s*[;,]\s*|\s+|(?<=[NSEW])){_ANGLE}\)?")


class Location(NamedTuple):
    """A circle that holds the event, and any outline. `bounds` may run past 180 degrees."""

    latitude: float
    longitude: float
    radius_m: float
    bounds: tuple[float, float, float, float]
    wkt: str = ""


def read_position(given: Any) -> tuple[float, float]:
    """Latitude and longitude, from a pair of them or from text.

    >>> read_position("-62.5, -58,25"), read_position("58°15'W 62°30'S")
    ((-62.5, -58.25), (-62.5, -58.25))
    """
    parts = given if isinstance(given, list | tuple | np.ndarray) else [given]
    text = "; ".join(f"{each:.{DECIMALS}f}" if isinstance(each, float) else str(each) for each in parts)
    plain = text.strip().upper().translate(str.maketrans("\N{MINUS SIGN}\N{PRIME}\N{DOUBLE PRIME}", "-'\""))
    # In 56,2 and 56,2,6 nothing tells which comma is a decimal mark.
    if (match := _POSITION.fullmatch(plain)) and not re.fullmatch(r"[-+]?\d+(,\d+){1,2}", plain):
        first, second = match.groups()[:4], match.groups()[4:]
        if first[3] in ("E", "W"):
            first, second = second, first
        latitude, longitude = _degrees(*first), _degrees(*second)
        if first[3] in "NS" and second[3] in "EW" and abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    raise SettingError(
        f'The position {text!r} is not a latitude and a longitude. Write it as in "-62.21, -58.93" or "62.21S 58.93W".'
    )


def _degrees(whole: str, minutes: str | None, seconds: str | None, side: str) -> float:
    parts = [abs(float((part or "0").replace(",", "."))) for part in (whole, minutes, seconds)]
    if max(parts[1:]) >= 60 or (whole.startswith("-") and side in ("N", "E")):
        return math.nan
    return (-1 if whole.startswith("-") or side in ("S", "W") else 1) * float(
        np.dot(parts, (1, 1 / 60, 1 / 3600))
    )


def read_metres(text: str | None, name: str) -> float | None:
    if text is None:
        return None
    if (length := parse_length(text, name)).unit != "m":
        raise SettingError(f"{name} {text!r} must be on the ground, as in 50m or 10km.")
    return length.value


class Locator:
    """`positions` are for plain photos, by the name of their site."""

    def __init__(self, positions: Mapping[str, Any], uncertainty: str | None, coarsen: str | None) -> None:
        self._positions = {fold(site): read_position(given) for site, given in positions.items()}
        self._error, self.coarse_m = read_metres(uncertainty, "uncertainty"), read_metres(coarsen, "coarsen")
        if self._positions and self._error is None:
            raise SettingError(
                "Say how far the objects may lie from that position, as in --uncertainty 200m."
            )
        if self.coarse_m is not None and not _LEAST_COARSE_M <= self.coarse_m <= _MOST_COARSE_M:
            raise SettingError(f"coarsen {coarsen!r} must be from 100m to 1000km.")
        self._used: dict[str, set[str]] = {}

    @property
    def map_error_m(self) -> float:
        """An uncertainty that comes with a position is that position's."""
        return MAP_ERROR_M if self._positions or self._error is None else self._error

    def locate(self, surveys: Sequence[Event]) -> dict[Event, Location]:
        if self.coarse_m is None:
            found = {event: self._exact([event]) for survey in surveys for event in (survey, *survey.parts)}
        else:
            # One cell for all of a site: zones or years in two cells would show that it lies on their border.
            sites, found = defaultdict(list), {}
            for survey in surveys:
                sites[survey.survey.site].append(survey)
            for of_site in sites.values():
                cell = _coarsened(self._exact(of_site), self.coarse_m)
                found |= {event: cell for survey in of_site for event in (survey, *survey.parts)}
        if len(sharing := self._used.get(OTHERS, ())) > 1:
            warnings.warn(
                f"The photos of {len(sharing):,} sites are given one position. For each its own, repeat --position "
                '"SITE=LAT,LON".',
                GeoppdWarning,
                stacklevel=3,
            )
        if unused := sorted(self._positions.keys() - self._used.keys()):
            which = "" if unused[0] == OTHERS else f" of the site {unused[0]!r}"
            raise SettingError(f"--position is for plain photos, and there are none{which}. Leave it out.")
        return found

    def _exact(self, events: Sequence[Event]) -> Location:
        points, error = [shapely.get_coordinates(event.shape) for event in events], self.map_error_m
        photos = [patch.source for event in events for patch in event.patches if patch.shape is None]
        if photos:
            points.append(np.array([self._typed(photos[0].survey.site or "")[::-1]]))
            error = max(self._error or 0, error * any(map(len, points[:-1])))
        xy = np.concatenate(points)
        xy[:, 0] -= 360 * np.round((xy[:, 0] - xy[0, 0]) / 360)
        (west, south), (east, north) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
        longitude, latitude = round((west + east) / 2, DECIMALS), round((south + north) / 2, DECIMALS)
        reach = _ELLIPSOID.inv(np.full(len(xy), longitude), np.full(len(xy), latitude), *xy.T)[2].max()
        if photos or not reach:
            return _circle(latitude, longitude, reach + error)
        outline = _outline(events[0].shape)
        return Location(
            latitude, wrapped(longitude), math.ceil(reach + error), (west, south, east, north), outline
        )

    def _typed(self, site: str) -> tuple[float, float]:
        name = fold(site) if fold(site) in self._positions else OTHERS
        if name not in self._positions:
            which = f' For the site {site!r} alone, add --position "{site}=LAT,LON".' * bool(site)
            raise SettingError(
                "A plain photo, or an image on a local grid, has no place on Earth. Give its latitude and "
                f'longitude, as in --position "-62.21,-58.93" --uncertainty 200m.{which}'
            )
        self._used.setdefault(name, set()).add(site)
        return self._positions[name]


def wrapped(longitude: float) -> float:
    return longitude if abs(longitude) <= 180 else round((longitude + 180) % 360 - 180, DECIMALS)


def _circle(latitude: float, longitude: float, radius_m: float) -> Location:
    height = radius_m / _METRES_A_DEGREE
    south, north = max(latitude - height, -90), min(latitude + height, 90)
    width = min(height / math.cos(math.radians(max(-south, north))), 180)
    bounds = longitude - width, south, longitude + width, north
    return Location(latitude, wrapped(longitude), math.ceil(round(radius_m, 3)), bounds)


def _coarsened(exact: Location, side_m: float) -> Location:
    """The middle of a cell of a fixed grid. Nothing in it depends on where in that cell the place lies."""
    height = _round_step(side_m / _METRES_A_DEGREE)
    latitude = (math.floor(min(exact.latitude, 90 - height / 2) / height) + 0.5) * height
    width = min(_round_step(side_m / _METRES_A_DEGREE / math.cos(math.radians(latitude))), 90)
    longitude = (math.floor(exact.longitude / width) + 0.5) * width
    corner = max(_ELLIPSOID.inv(0, latitude, width / 2, latitude + side * height / 2)[2] for side in (-1, 1))
    step = side_m / 10
    radius = step * (math.ceil(corner / step) + math.ceil(exact.radius_m / step))
    return _circle(round(latitude, DECIMALS), round(longitude, DECIMALS), radius)


def _round_step(least: float) -> float:
    """The next of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def _outline(shape: shapely.Geometry) -> str:
    if not shape.area:
        return ""
    if shape.geom_type == "GeometryCollection":
        shape = polygons_of(shape)
    for tolerance in 10.0**-DECIMALS * 4.0 ** np.arange(7):
        if shapely.get_num_coordinates(simple := shape.simplify(tolerance)) <= _MOST_VERTICES:
            break
    else:
        simple = shape.convex_hull.simplify(tolerance)
    if max(-simple.bounds[0], simple.bounds[2]) > 180:
        simple = near(simple, WGS84, 0)
    simple = shapely.set_precision(simple, 10.0**-DECIMALS)
    return "" if simple.is_empty else shapely.to_wkt(shapely.orient_polygons(simple), DECIMALS)
