"""The label file formats. Each is read into marks, which know nothing of an image's pixels yet."""

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.base.column_names import CORNER_COLUMNS, IMAGE_COLUMNS
from geoppd.base.errors import InputError, SettingError
from geoppd.base.file_names import LAYER_SUFFIXES
from geoppd.base.presence import exists
from geoppd.base.tables import Table, column_key, fold, read_table
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import (
    LayerSource,
    choose_layer,
    list_layers,
    read_layer,
    source_name,
    split_layer_name,
)
from geoppd.vector.record import DetectionRecord, Record
from geoppd.vector.result import Result, read_any_layer
from geoppd.vector.shapes import centres

_PIXEL_COLUMNS = (*CORNER_COLUMNS, ("x", "y"), ("x_px", "y_px"))
_DEGREE_COLUMNS = (("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
_LAYOUTS = (*_PIXEL_COLUMNS, *_DEGREE_COLUMNS, ("easting", "northing"))
_CLASS_COLUMNS = ("label", "labels", "class", "classname", "class_name", "species", "category", "type")


@dataclass(frozen=True)
class Marks:
    """The labels of one image, as a file gives them."""

    origin: str
    """The file, for messages."""
    xy: NDArray[np.float64]
    space: Literal["pixels", "map"]
    crs: CRS | None = None
    classes: NDArray[np.str_] | None = None
    image: str | None = None
    """The image, if the file names it."""
    patches: LayerSource | None = None
    """The labelled ground, if the file tells."""
    is_result: bool = False
    """Whether they began as detections, which cover all of an image."""


def read_marks(source: LayerSource, *, class_column: str | None = None) -> list[Marks]:
    """Read any label file, or a data frame: one entry for each image that it labels."""
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        result = Result[Record](read_layer(source, prefer="labels"), None, None)
        return [_from_layer(result, source_name(source), class_column)]
    if isinstance(source, pd.DataFrame | np.ndarray):
        return _from_table(_as_table(source), class_column)
    path, layer = split_layer_name(source)
    if not exists(path):
        raise InputError(f"There is no file or folder {path}. Check the name.")
    if path.suffix.lower() in LAYER_SUFFIXES:
        return [_read_gis_file(path, layer, class_column)]
    try:
        with path.open("rb") as file:
            start = file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()
        if not start:
            raise ValueError("it is empty")
        if start.startswith((b"{", b"<")):
            return (_read_dotdotgoose if start.startswith(b"{") else _read_cell_counter)(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a whole file of labels ({type(error).__name__}: {error}). Save it again in the "
            "program that made it."
        ) from error
    table = read_table(path, needs=_LAYOUTS)
    if table.has("x_map", "y_map"):
        return [_from_layer(read_any_layer(path), str(path), class_column)]
    return _from_table(table, class_column)


def keep_classes(all_marks: Sequence[Marks], classes: Sequence[str] | str | None) -> list[Marks]:
    """Drop the labels of other classes. Names are compared without regard to case."""
    if not classes:
        return list(all_marks)
    names = [classes] if isinstance(classes, str) else classes
    wanted = {fold(str(name)) for name in names}
    kept, seen = [], set()
    for marks in all_marks:
        if marks.classes is None and len(marks.xy):
            raise InputError(f"{marks.origin} has no column of classes. Name one with --class-column.")
        own = np.array([], str) if marks.classes is None else marks.classes
        seen.update(np.unique(own).tolist())
        chosen = np.isin(own, [name for name in seen if fold(name) in wanted])
        kept.append(replace(marks, xy=marks.xy[chosen], classes=own[chosen]))
    if unknown := wanted - set(map(fold, seen)):
        raise SettingError(
            f"No label has the class {min(unknown)!r}. The classes are: "
            f"{', '.join(sorted(seen)[:20]) or 'none'}."
        )
    return kept


def recorded_image(record: Record | None) -> str | None:
    """The path of the image that a result was made from."""
    return record.image.path if isinstance(record, DetectionRecord) else None


def _read_gis_file(path: Path, layer: str | None, class_column: str | None) -> Marks:
    layers = list(list_layers(path))
    patches = next((name for name in layers if name.lower() == "patches"), None)
    others = [name for name in layers if name != patches]
    if layer is None and len(others) == 1:
        layer = others[0]
    layer = choose_layer(path, layer, prefer="labels" if "labels" in layers else "objects", kind="Point")
    marks = _from_layer(read_any_layer(f"{path}:{layer}"), str(path), class_column)
    return marks if patches in (None, layer) else replace(marks, patches=f"{path}:{patches}")


def _from_layer(result: Result[Record], origin: str, class_column: str | None) -> Marks:
    objects, record, footprint = result
    if (objects.geom_type == "MultiPoint").any():
        objects = objects.explode(ignore_index=True)
    column = _class_column([str(name) for name in objects.columns], class_column, origin)
    return Marks(
        origin,
        centres(objects),
        "map",
        objects.crs,
        classes=None if column is None else _class_names(objects[column]),
        image=recorded_image(record),
        # A corrected result covers all the ground that was searched.
        patches=None if footprint is None else gpd.GeoSeries([footprint], crs=objects.crs),
        is_result={"x_px", "y_px", "score"} <= set(objects.columns) and "zone" not in objects,
    )


def _as_table(source: pd.DataFrame | np.ndarray) -> Table:
    if isinstance(source, np.ndarray):
        is_pairs = source.shape[1:] == (2,) and pd.notna(source).all()
        source = pd.DataFrame(source, columns=["x", "y"]) if is_pairs else pd.DataFrame()
    cells = source.convert_dtypes().astype("string[pyarrow]").fillna("").set_axis(range(1, len(source) + 1))
    titles = list(map(str, cells.columns))
    table = Table(Path(source_name(source)), titles, cells.set_axis(range(len(titles)), axis=1), ",")
    if not any(table.has(*names) for names in _LAYOUTS):
        raise SettingError("Give labels as numbers of shape (n, 2), or a data frame with columns x and y.")
    return table


def _class_column(titles: list[str], named: str | None, origin: str) -> str | None:
    by_key = {column_key(title): title for title in titles}
    if named is None:
        return next((by_key[key] for key in _CLASS_COLUMNS if key in by_key), None)
    if column_key(named) not in by_key:
        raise SettingError(f"{origin} has no column {named!r}. Its columns are: {', '.join(titles)}.")
    return by_key[column_key(named)]


def _class_names(column: pd.Series) -> NDArray[np.str_]:
    # One blank cell turns a column of integer classes into floats.
    return column.convert_dtypes().astype("string").fillna("").str.strip().to_numpy(str)


def _from_table(table: Table, class_column: str | None) -> list[Marks]:
    path, columns = table.path, next(names for names in _LAYOUTS if table.has(*names))
    image_column = table.first_of(IMAGE_COLUMNS)
    xy = _table_positions(table, columns, allow_blank=image_column is not None)
    column = _class_column(table.titles, class_column, str(path))
    classes = None if column is None else _class_names(table.text(column))
    crs = WGS84 if columns in _DEGREE_COLUMNS else None
    marks = Marks(str(path), xy, "pixels" if columns in _PIXEL_COLUMNS else "map", crs, classes)
    is_label = ~np.isnan(xy[:, 0])

    def subset(rows: NDArray[np.intp], image: str | None) -> Marks:
        rows = rows[is_label[rows]]
        return replace(marks, xy=xy[rows], classes=None if classes is None else classes[rows], image=image)

    if image_column is None or len(table) == 0:
        return [subset(np.arange(len(table)), None)]
    images = table.text(image_column).str.replace("\\", "/", regex=False)
    table.require(images != "", image_column, "the name of an image")
    return [subset(rows, str(image)) for image, rows in images.groupby(images.to_numpy()).indices.items()]


def _table_positions(table: Table, columns: tuple[str, ...], *, allow_blank: bool) -> NDArray[np.float64]:
    """NaN for a row that only says that its image holds nothing: blank or, in DeepForest, a box of zeros."""
    values = table.numbers(*columns, allow_blank=allow_blank)
    blank = np.isnan(values)
    for name, gaps in zip(columns, blank.T, strict=True):
        table.require(~gaps | blank.all(axis=1), name, "a number")
    if len(columns) == 2:
        return values
    values[(values == 0).all(axis=1)] = np.nan
    return (values[:, :2] + values[:, 2:]) / 2


def _from_clicks(path: Path, clicks: list[tuple[str, Any, Any]], image: str | None, offset: float) -> Marks:
    xy = np.array([(float(x), float(y)) for _, x, y in clicks]).reshape(-1, 2) + offset
    if not np.isfinite(xy).all():
        raise ValueError("a position is not a number")
    classes = np.array([name.strip() for name, _, _ in clicks], str)
    return Marks(str(path), xy, "pixels", classes=classes, image=image)


def _read_dotdotgoose(path: Path) -> list[Marks]:
    clicks = {
        image: [(name, point["x"], point["y"]) for name, points in by_class.items() for point in points]
        for image, by_class in json.loads(path.read_bytes())["points"].items()
    }
    if not any(clicks.values()):
        raise ValueError("it holds no points")
    # Merely opening an image gives it an entry, so one without points is not known to be empty.
    return [_from_clicks(path, points, image, 0) for image, points in clicks.items() if points]


def _read_cell_counter(path: Path) -> list[Marks]:
    # The plugin does not escape the ampersands in names.
    text = re.sub(rb"&(?!(?:amp|lt|gt|quot|apos|#\w+);)", b"&amp;", path.read_bytes())
    root = ElementTree.fromstring(text.lstrip())
    if root.tag != "CellCounter_Marker_File":
        raise ValueError(f"it starts with <{root.tag}>")
    clicks = [
        (
            kind.findtext("Name") or f"Type {kind.findtext('Type', '').strip()}",
            marker.findtext("MarkerX", ""),
            marker.findtext("MarkerY", ""),
        )
        for kind in root.iter("Marker_Type")
        for marker in kind.iter("Marker")
    ]
    # Positions are the indexes of pixels.
    return [_from_clicks(path, clicks, root.findtext(".//Image_Filename", "").strip() or None, 0.5)]
