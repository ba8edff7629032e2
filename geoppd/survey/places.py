"""Roughly where each image lies, to tell cheaply which may show the same ground."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS

from geoppd.base.errors import GeoppdError
from geoppd.base.geodesy import is_on_earth
from geoppd.raster import gdal
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject_xy
from geoppd.vector.record import ImageRecord
from geoppd.zones.table import Ground

type Place = Sequence[float]
"""A ball around an image: x, y and z from the Earth's centre, and a radius. Empty if the position is unknown."""

_EARTH_RADIUS_M = 6_371_000
_HALF_DIAGONAL_35MM = 21.63
# How far a photo is taken to see if it looks sideways, or does not state its height and lens.
_UNKNOWN_REACH_M = 500.0
# The height is above the take-off point, which may be on a cliff, and the position is a few metres off.
_REACH_MARGIN = 2
_DOWNWARD_PITCH = -80


def place_of_image(image: ImageRecord) -> Place:
    if Ground.of_image(image, None).is_photo:
        return []
    columns, rows = np.array([[0.5, 0, 0, 1, 1], [0.5, 0, 1, 0, 1]]) * [[image.width], [image.height]]
    xy = np.column_stack(Affine(*image.transform) @ (columns, rows))
    points = np.pad(xy, ((0, 0), (0, 1)))
    if is_on_earth(crs := CRS.from_wkt(image.crs) if image.crs else None):
        with suppress(GeoppdError):
            points = _on_globe(*reproject_xy(xy, crs, WGS84).T)
    place = [*points[0].tolist(), float(np.linalg.norm(points - points[0], axis=1).max())]
    return place if all(map(math.isfinite, place)) else []


def place_of_frame(path: Path) -> Place:
    """From the camera's position, height and lens."""
    try:
        with gdal.reading(path.name), gdal.open_dataset(str(path)) as dataset:
            tags, xmp = (
                dataset.tags() | dataset.tags(ns="EXIF"),
                " ".join(dataset.tags(ns="xml:XMP").values()),
            )
    except GeoppdError:
        return []
    longitude, latitude = (_degrees(tags, f"EXIF_GPS{name}") for name in ("Longitude", "Latitude"))
    if not (longitude and latitude):  # A camera with no fix writes zeros.
        return []
    height, pitch = (_number(xmp, rf"{name}\W+?") for name in ("RelativeAltitude", "GimbalPitchDegree"))
    focal_length = _number(tags.get("EXIF_FocalLengthIn35mmFilm", ""))
    is_known = height > 0 and focal_length > 0 and pitch <= _DOWNWARD_PITCH
    reach = _REACH_MARGIN * height * _HALF_DIAGONAL_35MM / focal_length if is_known else _UNKNOWN_REACH_M
    return [*_on_globe(longitude, latitude)[0].tolist(), reach]


def _degrees(tags: dict[str, str], name: str) -> float:
    parts = re.findall(r"\d+(?:\.\d+)?", tags.get(name, ""))
    sign = -1 if tags.get(f"{name}Ref", "").upper().startswith(("S", "W")) else 1
    return sign * sum(float(part) / 60**place for place, part in enumerate(parts[:3]))


def _number(text: str, after: str = "") -> float:
    match = re.search(after + r"([-+]?\d+(?:\.\d+)?)", text)
    return float(match[1]) if match else 0.0


def _on_globe(longitude: np.ndarray | float, latitude: np.ndarray | float) -> np.ndarray:
    east, north = np.radians(longitude), np.radians(latitude)
    ring = np.cos(north)
    return _EARTH_RADIUS_M * np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])


def near_pairs(places: Sequence[Place]) -> np.ndarray:
    """The indexes (n, 2) of the known places that touch, both ways round."""
    if len(places) < 2:
        return np.empty((0, 2), int)
    from scipy.spatial import KDTree

    balls = np.array(places)
    centres, radii = balls[:, :3], balls[:, 3]
    # The larger of two that touch finds the other within twice its radius.
    found = KDTree(centres).query_ball_point(centres, 2 * radii)
    a, b = np.repeat(np.arange(len(balls)), list(map(len, found))), np.concatenate(found).astype(int)
    touch = (a != b) & (np.linalg.norm(centres[a] - centres[b], axis=1) < radii[a] + radii[b])
    codes = np.union1d((a * len(balls) + b)[touch], (b * len(balls) + a)[touch])
    return np.column_stack(np.divmod(codes, len(balls)))


def are_near_another(places: Sequence[Place]) -> np.ndarray:
    """Whether each of these known places touches any other."""
    if len(places) < 2:
        return np.zeros(len(places), bool)
    from scipy.spatial import KDTree

    balls = np.array(places)
    centres, radii = balls[:, :3], balls[:, 3]
    tree = KDTree(centres)
    # The nearest settles most. The first found is the place itself, or another on the very same spot.
    distances, nearest = tree.query(centres, 2)
    is_near = distances[:, 1] < radii + radii[nearest[:, 1]]
    for index in np.flatnonzero(~is_near):
        others = tree.query_ball_point(centres[index], radii[index] + radii.max())
        gaps = np.linalg.norm(centres[others] - centres[index], axis=1) - radii[others] - radii[index]
        is_near[index] = (gaps < 0).sum() > 1
    return is_near
