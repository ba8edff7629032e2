"""Tables of labels: points, boxes or WKT, in pixels or on a map."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from geoppd.base.column_names import CORNER_COLUMNS, IMAGE_COLUMNS
from geoppd.base.errors import InputError, SettingError
from geoppd.base.file_names import IMAGE_SUFFIXES
from geoppd.base.tables import Table, column_key, read_table
from geoppd.labels import classes
from geoppd.labels.formats import dotdotgoose, imagej, layers
from geoppd.labels.marks import Marks, NotLabelsError, Points
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import source_name

_POINTS = (
    *(("x", "y"), ("x_px", "y_px"), ("cx", "cy"), ("xm", "ym")),
    *((f"x_{word}", f"y_{word}") for word in ("center", "centre")),
    *((f"{word}_x", f"{word}_y") for word in ("center", "centre", "centroid", "point")),
)
_CORNER_AND_SIZE = (
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
    *(
        (*corner, "width", "height")
        for corner in (("left", "top"), ("xmin", "ymin"), ("x_min", "y_min"), ("bx", "by"))
    ),
)
_DEGREES = (("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
_MAP = (*_DEGREES, ("easting", "northing"))
_WKT = tuple((name,) for name in ("wkt", "geometry", "geom", "wkt_geom", "the_geom", "geometry_wkt"))
LAYOUTS = (*CORNER_COLUMNS, *_POINTS, *_CORNER_AND_SIZE, *_MAP, *_WKT)
USUAL_LAYOUTS = "x,y or xmin,ymin,xmax,ymax or longitude,latitude or easting,northing or wkt"

# ImageJ adds the name of a selection or a slice after a colon.
_IMAGE_NAME = rf"(?i)^(.*\.(?:{'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)}))(?::.*)?$"


def read(path: Path, class_column: str | None) -> list[Marks]:
    try:
        table = read_table(path, needs=LAYOUTS)
    except InputError as error:
        every_layout = " or ".join(map(",".join, LAYOUTS))
        if every_layout not in str(error) and not isinstance(error.__cause__, UnicodeError):
            raise
        raise NotLabelsError(str(error).replace(every_layout, USUAL_LAYOUTS)) from error
    if table.has("x_map", "y_map"):
        return layers.read_result_table(path, class_column)
    return from_table(table, class_column)


def from_frame(source: pd.DataFrame | np.ndarray, class_column: str | None) -> list[Marks]:
    if isinstance(source, np.ndarray):
        is_pairs = source.shape[1:] == (2,) and pd.notna(source).all()
        source = pd.DataFrame(source, columns=["x", "y"]) if is_pairs else pd.DataFrame()
    cells = source.convert_dtypes().astype("string[pyarrow]").fillna("").set_axis(range(1, len(source) + 1))
    titles = list(map(str, cells.columns))
    table = Table(Path(source_name(source)), titles, cells.set_axis(range(len(titles)), axis=1), ",")
    if not any(table.has(*names) for names in LAYOUTS):
        raise SettingError("Give labels as numbers of shape (n, 2), or a data frame with columns x and y.")
    return from_table(table, class_column)


def from_table(table: Table, named: str | None) -> list[Marks]:
    image_column = _image_column(table)
    exported = dotdotgoose.class_title(table, image_column)
    titles = [title for title in table.titles if title != image_column]
    if imagej.is_results(table):
        titles = [title for title in titles if named or title != "Label"]
    column = classes.class_column(titles, named, str(table.path)) or exported
    ids = pd.Series(range(1, len(table) + 1)) if not table.has("id") else table.text("id")
    marks = replace(
        _positions(table, allow_blank=image_column is not None),
        classes=None if column is None else classes.as_names(table.text(column)),
        ids=ids.to_numpy(object),
    )
    if image_column is None or len(table) == 0:
        return [layers.one_for_each_point(marks.subset(~np.isnan(marks.xy[:, 0])))]
    images = (
        table.text(image_column)
        .str.replace("\\", "/", regex=False)
        .str.replace(_IMAGE_NAME, r"\1", regex=True)
    )
    table.require(images != "", image_column, "the name of an image")
    is_label = ~np.isnan(marks.xy[:, 0])
    return [
        layers.one_for_each_point(replace(marks.subset(rows[is_label[rows]]), image=str(image)))
        for image, rows in images.groupby(images.to_numpy()).indices.items()
    ]


def _image_column(table: Table) -> str | None:
    """The column with a usual title or, in any language, the one that holds names of images."""
    keys = list(map(column_key, table.titles))
    if usual := table.first_of(IMAGE_COLUMNS):
        return table.titles[keys.index(usual)]
    shares = [
        column.head(100).str.match(_IMAGE_NAME).mean() for _, column in table.cells.items() if len(table)
    ]
    return next((title for title, share in zip(table.titles, shares, strict=False) if share > 0.5), None)


def _positions(table: Table, *, allow_blank: bool) -> Marks:
    """NaN for a row that only says that its image holds nothing: blank or, in DeepForest, a box of zeros."""
    origin, layout = str(table.path), next(names for names in LAYOUTS if table.has(*names))
    if layout in _WKT:
        return _from_wkt(table, layout[0], allow_blank)
    titles = [_plainest_title(table, name) for name in layout]
    values = table.numbers(*titles, allow_blank=allow_blank)
    blank = np.isnan(values)
    for title, gaps in zip(titles, blank.T, strict=True):
        table.require(~gaps | blank.all(axis=1), title, "a number")
    if layout in _MAP:
        return Marks(origin, values, "map", WGS84 if layout in _DEGREES else None)
    if imagej.is_marker_table(table):
        return Marks(origin, values + imagej.PIXEL_CENTRE, "pixels")
    if layout in _POINTS:
        xy, sizes = values, _sizes(table)
    else:
        values[(values == 0).all(axis=1)] = np.nan
        sizes = values[:, 2:] - values[:, :2] if layout in CORNER_COLUMNS else values[:, 2:]
        xy = values[:, :2] + sizes / 2
    if imagej.is_results(table):
        return Marks(origin, xy, "imagej", sizes=sizes)
    return Marks(origin, xy, "pixels", sizes=sizes, may_be_corner=layout == ("x", "y"))


def _plainest_title(table: Table, name: str) -> str:
    """Of X, X (px) and X (µm), the first or the second. Where two are as good, `Table` refuses the name."""
    alike = [title for title in table.titles if column_key(title) == name]
    for ending in ("", "px", "pixel", "pixels"):
        if (
            len(
                plain := [
                    title for title in alike if "".join(filter(str.isalnum, title.lower())) == name + ending
                ]
            )
            == 1
        ):
            return plain[0]
    return name


def _sizes(table: Table) -> Points | None:
    """The box around each point. Columns of these names may also be notes, which are no reason to refuse a file."""
    for names in (("width", "height"), ("w", "h")):
        if table.has(*names):
            with suppress(InputError):
                return np.nan_to_num(table.numbers(*names, allow_blank=True))
    return None


def _from_wkt(table: Table, column: str, allow_blank: bool) -> Marks:
    """Like x and y, shapes are in pixels unless they only fit as map coordinates, or have PostGIS's SRID."""
    cells = table.text(column).str.replace("\N{NO-BREAK SPACE}", " ")
    codes = cells.str.extract(r"(?i)^SRID=([0-9]+);")[0].dropna().unique()
    shapes = shapely.from_wkt(
        cells.str.replace(r"(?i)^SRID=[0-9]+;", "", regex=True).to_numpy(object), on_invalid="fix"
    )
    table.require(~shapely.is_missing(shapes) | (allow_blank & (cells == "")), column, "a shape in WKT")
    try:
        (code,) = set(map(int, codes)) or {0}
        crs = CRS.from_epsg(code) if code else None
    except CRSError, ValueError:
        raise InputError(f"{table.path} needs one known SRID, and has {', '.join(codes[:5])}.") from None
    xy = np.full((len(shapes), 2), np.nan)
    centres, rows = shapely.get_coordinates(shapely.centroid(shapes), return_index=True)
    xy[rows] = centres
    return Marks(str(table.path), xy, "pixels" if crs is None else "map", crs, outlines=shapes)
