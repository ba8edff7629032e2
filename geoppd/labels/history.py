"""The ground that a model has learned from, in a form that its file can hold and that places nothing on a map."""

import hashlib
from collections.abc import Iterable, Mapping

import shapely

from geoppd.raster import Raster

type History = Mapping[str, str]
"""From a digest of an image's name and size to polygons in its pixels, as WKT."""


def ground_in(history: History, raster: Raster) -> shapely.Geometry:
    stored = shapely.from_wkt(history.get(_key(raster)), on_invalid="ignore")
    return shapely.Polygon() if stored is None else shapely.make_valid(stored)


def with_ground(history: History, more: Iterable[tuple[Raster, list[shapely.Polygon]]]) -> dict[str, str]:
    grown = dict(history)
    for raster, regions in more:
        grown[_key(raster)] = shapely.to_wkt(shapely.union_all([ground_in(grown, raster), *regions]), 3)
    return grown


def _key(raster: Raster) -> str:
    return hashlib.sha256(ascii((raster.name, raster.grid.width, raster.grid.height)).encode()).hexdigest()[
        :16
    ]
