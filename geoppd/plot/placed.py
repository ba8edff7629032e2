"""A result put back on the pixels of its image, whatever its CRS and however it has been edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import geopandas
import numpy as np
import pandas
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.base.destination import PathLike
from geoppd.base.errors import SettingError
from geoppd.base.parts import in_parts
from geoppd.base.window import Window
from geoppd.labels.classes import class_key
from geoppd.raster import PixelGrid, Raster
from geoppd.results.classes import classes_in
from geoppd.results.source_image import open_source_image, recorded_grid
from geoppd.results.survey import Survey, read_survey
from geoppd.vector.layers import as_names, reproject_xy, split_layer_name
from geoppd.vector.record import DetectionRecord, of_frame
from geoppd.vector.shapes import centres
from geoppd.vector.style import class_colours

type ResultSource = geopandas.GeoDataFrame | PathLike | Placed

_NUMBERS = {"id": "float64"} | dict.fromkeys(
    ("score", "length_m", "width_m", "length_px", "width_px", "angle_px"), "float32"
)
DRAWN_COLUMNS = _NUMBERS | {"class": "str"}
"""What pictures need of a result, in types small enough for millions."""

_USUAL_LENGTH_PX = 8.0
_MOST_IN_A_LEGEND = 14
# A layer that has lost its record is drawn on a made-up grid of this many pixels a side.
_MADE_UP_SIDE = 4000


@dataclass(frozen=True, eq=False)
class Placed:
    """Objects, zones and surveyed ground, all in the pixels of `grid`.

    Attributes
    ----------
    rows
        The `DRAWN_COLUMNS` of the layer, with `x_px` and `y_px` taken from the geometry. Whatever
        an edit left blank is NaN.
    raster
        The image, or None if it was not found. Close it after use.
    footprint
        The surveyed ground, if that is known.
    classes
        Their names, if there are any. `rows` then has a column `class`.
    """

    grid: PixelGrid
    rows: pandas.DataFrame
    raster: Raster | None
    footprint: shapely.Geometry | None = None
    zones: dict[str, shapely.Geometry] = field(default_factory=dict)
    excluded: list[shapely.Geometry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    def only(self, classes: Sequence[str] | str | None) -> Self:
        """Without the objects of other classes. Those that stay keep their colours."""
        return self if classes is None else replace(self, rows=self.rows[self.are_of(classes)])

    def are_of(self, classes: Sequence[str] | str) -> np.ndarray:
        """Which rows have one of these classes."""
        wanted = set(map(class_key, [classes] if isinstance(classes, str) else classes))
        if unknown := wanted - set(map(class_key, self.classes)):
            raise SettingError(
                f"The result has no class {min(unknown)!r}. Its classes are: {', '.join(self.classes) or 'none'}."
            )
        kept = [name for name in self.classes if class_key(name) in wanted]
        return self.rows["class"].isin(kept).to_numpy() if self.classes else np.ones(len(self.rows), bool)

    def are_in(self, window: Window) -> np.ndarray:
        x, y = (self.rows[name].to_numpy() for name in ("x_px", "y_px"))
        return (window.left <= x) & (x <= window.right) & (window.top <= y) & (y <= window.bottom)

    @property
    def colours(self) -> dict[str, str]:
        """Of each class, as in QGIS."""
        return {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in class_colours(self.classes).items()}

    @cached_property
    def commonest(self) -> list[str]:
        """The classes that have objects, up to as many as a legend has room for, in their order."""
        counts = self.rows["class"].value_counts() if self.classes else pandas.Series()
        shown = counts[counts > 0].head(_MOST_IN_A_LEGEND).index
        return [name for name in self.classes if name in shown]

    @cached_property
    def object_length(self) -> float:
        """The usual length of an object, in pixels."""
        lengths = self.rows["length_px"].to_numpy()
        return float(np.median(lengths[lengths > 0])) if (lengths > 0).any() else _USUAL_LENGTH_PX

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
        found = open_source_image(record, image, Path(), find_image)
        xy = centres(result)
        return _place(result[~(result.geometry.isna() | result.is_empty)], xy, result.crs, record, found)
    survey = read_survey(result, columns=DRAWN_COLUMNS)
    return place_survey(survey, split_layer_name(result)[0], image, find_image=find_image)


def place_survey(survey: Survey, path: Path, image: Any = None, *, find_image: bool = True) -> Placed:
    """Place a result that was read from `path`."""
    crs = survey.ground.crs
    raster = open_source_image(survey.detection, image, path.parent, find_image)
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
    grid = recorded_grid(record)
    if raster is not None:
        grid = raster.grid if grid is None else replace(raster.grid, resolution=grid.resolution)
    elif grid is None:
        grid = _made_up_grid(xy, crs)
    rows: dict[str, Any] = {name: _numbers(objects, name, kind) for name, kind in _NUMBERS.items()}
    if "class" in objects and isinstance(objects, geopandas.GeoDataFrame):  # A frame may hold numbers there.
        objects = objects.assign(**{"class": as_names(objects["class"])})
    if (classes := classes_in(objects, record)) is not None:
        rows["class"] = classes
    rows["x_px"], rows["y_px"] = pixels = np.empty((2, len(xy)))
    for part in in_parts(len(xy)):
        pixels[:, part] = _to_pixels(xy[part], crs, grid).T
    names = [] if classes is None else list(classes.categories)
    return Placed(grid, pandas.DataFrame(rows, copy=False), raster, classes=names)


def _numbers(objects: pandas.DataFrame, name: str, kind: str) -> np.ndarray:
    if name not in objects:
        return np.full(len(objects), np.nan, kind)
    column = objects[name]
    numbers = (column if column.dtype == kind else pandas.to_numeric(column, errors="coerce")).to_numpy(kind)
    return np.where(is_infinite, np.nan, numbers) if (is_infinite := np.isinf(numbers)).any() else numbers


def _to_pixels(xy: np.ndarray, crs: CRS | None, grid: PixelGrid) -> np.ndarray:
    return np.column_stack(grid.to_pixel(*reproject_xy(xy, crs, grid.crs).T))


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
