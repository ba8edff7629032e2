"""A result put back on the pixels of its image, whatever its CRS and however it has been edited."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import geopandas
import numpy as np
import pandas
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError
from geoppd.base.file_names import base_name
from geoppd.base.units import parse_length
from geoppd.base.window import Window
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.raster.gdal import is_remote
from geoppd.results.columns import DECIMALS
from geoppd.results.survey import Survey, read_survey
from geoppd.vector.layers import reproject_xy, split_layer_name
from geoppd.vector.record import DetectionRecord, of_frame
from geoppd.vector.shapes import centres

type ResultSource = geopandas.GeoDataFrame | PathLike | Placed

_USUAL_LENGTH_PX = 8.0
# A layer that has lost its record is drawn on a made-up grid of this many pixels a side.
_MADE_UP_SIDE = 4000


@dataclass(frozen=True, eq=False)
class Placed:
    """Objects, zones and surveyed ground, all in the pixels of `grid`.

    Attributes
    ----------
    rows
        The columns of the layer `objects`, with `x_px` and `y_px` taken from the geometry, and `moved`. Whatever
        an edit left blank is NaN.
    raster
        The image, or None if it was not found. Close it after use.
    footprint
        The surveyed ground, if that is known.
    """

    grid: PixelGrid
    rows: pandas.DataFrame
    raster: Raster | None
    footprint: shapely.Geometry | None = None
    zones: dict[str, shapely.Geometry] = field(default_factory=dict)
    excluded: list[shapely.Geometry] = field(default_factory=list)

    @property
    def object_length(self) -> float:
        """The usual length of an object, in pixels."""
        lengths = self.rows["length_px"]
        return float(lengths[lengths > 0].median()) if (lengths > 0).any() else _USUAL_LENGTH_PX

    @property
    def extent(self) -> Window:
        """The part of the image that was surveyed, with a margin."""
        if self.footprint is None or self.footprint.is_empty:
            return self.grid.window
        left, top, right, bottom = map(round, self.footprint.bounds)
        window = Window(top, left, bottom, right)
        window = window.padded(max(window.shape) // 30 + 8).intersection(self.grid.window)
        return self.grid.window if window.is_empty else window

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.raster is not None:
            self.raster.close()


def place(result: ResultSource, image: Any = None, *, find_image: bool = False) -> Placed:
    """Place a frame or a file. `find_image` looks for the image where the record says, if none is given."""
    if isinstance(result, Placed):
        return result
    if isinstance(result, geopandas.GeoDataFrame):
        record = of_frame(result)
        found = _open_image(record, image, Path(), find_image)
        xy = centres(result)
        return _place(result[~(result.geometry.isna() | result.is_empty)], xy, result.crs, record, found)
    return place_survey(read_survey(result), split_layer_name(result)[0], image, find_image=find_image)


def place_survey(survey: Survey, path: Path, image: Any = None, *, find_image: bool = True) -> Placed:
    """Place a result that was read from `path`."""
    crs = survey.ground.crs
    raster = _open_image(survey.detection, image, path.parent, find_image)
    placed = _place(survey.objects, survey.xy, crs, survey.detection, raster)

    def in_pixels(shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: _to_pixels(xy, crs, placed.grid))

    return replace(
        placed,
        footprint=in_pixels(survey.footprint),
        zones=dict(zip(survey.zones.names, in_pixels(survey.zones.shapes), strict=True)),
        excluded=list(in_pixels(survey.zones.excluded)),
    )


def _place(
    objects: pandas.DataFrame,
    xy: np.ndarray,
    crs: CRS | None,
    record: DetectionRecord | None,
    raster: Raster | None,
) -> Placed:
    grid = _recorded_grid(record)
    if raster is not None:
        grid = raster.grid if grid is None else replace(raster.grid, resolution=grid.resolution)
    elif grid is None:
        grid = _made_up_grid(xy, crs)
    rows = pandas.DataFrame(
        {
            name: pandas.to_numeric(objects[name], errors="coerce").to_numpy(float)
            if name in objects
            else np.nan
            for name in DECIMALS
        },
        index=range(len(objects)),
    ).replace([np.inf, -np.inf], np.nan)
    x, y = _to_pixels(xy, crs, grid).T
    # Only the image knows how control points bend it, so without it a small shift proves nothing.
    moved = (np.hypot(x - rows["x_px"], y - rows["y_px"]) > 0.5) & (raster is not None and record is not None)
    return Placed(grid, rows.assign(x_px=x, y_px=y, moved=moved), raster)


def _to_pixels(xy: np.ndarray, crs: CRS | None, grid: PixelGrid) -> np.ndarray:
    return np.column_stack(grid.to_pixel(*reproject_xy(xy, crs, grid.crs).T))


def _recorded_grid(record: DetectionRecord | None) -> PixelGrid | None:
    if record is None:
        return None
    image, crs = record.image, CRS.from_wkt(record.image.crs) if record.image.crs else None
    resolution = parse_length(record.resolution, "resolution").value if record.resolution else None
    return PixelGrid(image.width, image.height, Affine(*image.transform), crs, resolution)


def _made_up_grid(xy: np.ndarray, crs: CRS | None) -> PixelGrid:
    if not len(xy):
        return PixelGrid(_MADE_UP_SIDE, _MADE_UP_SIDE)
    (left, bottom), (right, top) = xy.min(axis=0), xy.max(axis=0)
    pixel = (max(right - left, top - bottom) or 1e-3) / _MADE_UP_SIDE
    margin = _MADE_UP_SIDE // 20
    width, height = (round(side / pixel) + 2 * margin for side in (right - left, top - bottom))
    return PixelGrid(
        width, height, Affine(pixel, 0, left - margin * pixel, 0, -pixel, top + margin * pixel), crs
    )


def _open_image(record: DetectionRecord | None, image: Any, folder: Path, find: bool) -> Raster | None:
    """The image that was given, which must fit the record, or else one that is found and does."""
    grid = _recorded_grid(record)
    if image is not None:
        raster = open_raster(image)
        if grid is not None and not _is_same_grid(raster.grid, grid):
            raster.close()
            raise InputError(
                f"{raster.name} does not have the size and place of the image that the result was made from, "
                f"which has {grid.width:,} x {grid.height:,} pixels. Give that image, or an exact copy."
            )
        return raster
    recorded = record.image.path if record and find else None
    if not recorded or grid is None:
        return None
    # A result may come from someone else, so an address in it is never fetched.
    for path in [Path(recorded)] * (not is_remote(recorded)) + [folder / base_name(recorded)]:
        try:
            raster = open_raster(path)
        except InputError:
            continue
        if _is_same_grid(raster.grid, grid):
            return raster
        raster.close()
    return None


def _is_same_grid(first: PixelGrid, second: PixelGrid) -> bool:
    corners = [0, first.width, 0], [0, 0, first.height]
    there = second.to_pixel(*replace(first, bend=None).to_map(*corners))
    return first.window == second.window and np.allclose(there, corners, atol=0.5)
