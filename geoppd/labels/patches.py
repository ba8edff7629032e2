"""The ground on which every object is labelled: patches, checked squares, or the counted quadrats of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geoppd.base.errors import InputError
from geoppd.base.tables import column_key
from geoppd.labels.classes import as_names
from geoppd.labels.folders import is_same_image
from geoppd.labels.formats.layers import image_names
from geoppd.labels.marks import Points
from geoppd.labels.placement import map_to_pixels
from geoppd.raster import PixelGrid
from geoppd.vector.layers import LayerSource, read_polygons, reproject, source_name
from geoppd.vector.shapes import points_in, polygons_of

WHOLE_IMAGE = "all"
"""As `patches`, says that every object in the image is labelled."""

_YES = ("true", "t", "yes", "y", "1", "x", "checked", "done", "ok")
_NO = ("false", "f", "no", "n", "0", "")


@dataclass(frozen=True)
class Patches:
    """Polygons in any CRS, for one image or for many."""

    name: str
    rows: gpd.GeoDataFrame
    images: pd.Series | None
    is_checked: NDArray[np.bool_] | None
    """For squares that a person was asked to check, and ticks off."""

    @classmethod
    def read(cls, source: LayerSource | None) -> Patches | None:
        """None for the whole image."""
        if source is None or (isinstance(source, str) and source.lower() == WHOLE_IMAGE):
            return None
        rows, name = read_polygons(source, prefer="patches"), source_name(source)
        rows = rows.rename(
            columns=lambda title: title if title == rows.geometry.name else column_key(str(title))
        )
        return cls(
            name, rows, image_names(rows), _ticks(rows["checked"], name) if "checked" in rows else None
        )

    def checked_images(self) -> list[str]:
        if self.images is None or self.is_checked is None:
            return []
        return sorted(set(self.images[self.is_checked]) - {""})

    def regions(
        self, grid: PixelGrid, image: str, labels: Points, *, is_alone: bool
    ) -> list[shapely.Polygon]:
        """The ground of one image that is complete, in pixels."""
        is_own = np.ones(len(self.rows), bool) if self.is_checked is None else self.is_checked.copy()
        if self.images is not None:
            names = [name for name in self.images.unique() if is_same_image(name, image)]
            # Names change, so polygons that name only other images hold if they are on a map, or for one image.
            is_renamed = not names and is_alone and (grid.crs is not None or self.images.nunique() == 1)
            is_for_any = self.is_checked is None and grid.crs is not None
            if not (is_renamed or is_for_any):
                is_own &= self.images.isin([*names, ""]).to_numpy()
        shapes = to_pixels(self.rows[is_own], grid)
        if {"quadrat", "count", "design"} <= set(self.rows.columns):
            shapes = shapes[_is_clicked(self.rows[is_own], shapes, labels)]
        return regions_on_image(shapes, grid)


def _ticks(column: pd.Series, name: str) -> NDArray[np.bool_]:
    ticks = np.strings.lower(as_names(column))
    if len(odd := ticks[~np.isin(ticks, _YES + _NO)]):
        raise InputError(f"{name} has {str(odd[0])[:40]!r} in its column `checked`. Make that true or false.")
    return np.isin(ticks, _YES)


def _is_clicked(quadrats: pd.DataFrame, shapes: NDArray[np.object_], labels: Points) -> NDArray[np.bool_]:
    """Quadrats are counted in order, so a blank one before the last that was counted is empty.

    One with a typed count and no clicks holds objects whose places are not known.
    """
    typed, numbers = (
        pd.to_numeric(quadrats[name], errors="coerce").to_numpy(float, na_value=np.nan)
        for name in ("count", "quadrat")
    )
    has_clicks = np.isin(np.arange(len(shapes)), points_in(shapes, labels)[0])
    last_clicked = np.nanmax(numbers[has_clicks], initial=0)
    return has_clicks | (typed == 0) | (np.isnan(typed) & (numbers < last_clicked))


def to_pixels(polygons: gpd.GeoDataFrame | gpd.GeoSeries, grid: PixelGrid) -> NDArray[np.object_]:
    shapes = reproject(np.asarray(polygons.geometry.array), polygons.crs, grid.crs, near=grid.transform.c)
    shapes = shapely.transform(shapes, lambda xy: map_to_pixels(xy, None, grid))
    # A patch of another site can lie beyond what the image's CRS can show.
    return shapely.make_valid(np.where(np.isfinite(shapely.area(shapes)), shapes, shapely.Polygon()))


def regions_on_image(shapes: NDArray[np.object_] | None, grid: PixelGrid) -> list[shapely.Polygon]:
    """The separate polygons that `shapes` cover of the image, from the top. None stands for all of it."""
    whole = shapely.box(0, 0, grid.width, grid.height)
    parts = polygons_of(whole if shapes is None else shapely.union_all(shapes).intersection(whole)).geoms
    return sorted((part for part in parts if part.area >= 1), key=lambda part: part.bounds[1::-1])


def within(regions: Sequence[shapely.Polygon], points: Any) -> NDArray[np.bool_]:
    """Which points lie in any of the regions, edges included."""
    area = shapely.MultiPolygon(regions)
    shapely.prepare(area)
    return shapely.intersects_xy(area, np.asarray(points, float).reshape(-1, 2))
