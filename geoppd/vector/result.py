"""Read a result back, from any format and after any editing."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError, SettingError
from geoppd.base.tables import column_key, read_table
from geoppd.vector import geopackage
from geoppd.vector.formats import CSV_POSITION_COLUMNS, FORMATS, WGS84, shapefile_names
from geoppd.vector.layers import as_names, choose_layer, list_layers, read_layer, reproject, split_layer_name
from geoppd.vector.record import (
    Area,
    AuditRecord,
    Description,
    DetectionRecord,
    EvaluationRecord,
    Record,
    TrackingRecord,
    as_plain,
    parse,
    sidecar_path,
)

# GDAL gives these to every KML layer, and renames a column that clashes with one.
_KML_COLUMNS = (
    *("id", "Name", "description", "timestamp", "begin", "end"),
    *("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"),
)
# What else geoppd writes: by its record and, should that be lost, by its columns.
_OTHER_LAYERS: dict[type, tuple[set[str], str]] = {
    AuditRecord: ({"quadrat", "design"}, "the quadrats and clicks of an audit"),
    EvaluationRecord: ({"outcome", "x_px", "image"}, "the hits, misses and false alarms of an evaluation"),
    TrackingRecord: ({"flight", "nest", "link_m", "fate"}, "the sightings of several flights"),
}
_ALWAYS_DEGREES = [suffix for suffix, kind in FORMATS.items() if kind.only_wgs84]
_NUMERIC = ("int", "uint", "float", "double")


class Result[R](NamedTuple):
    objects: gpd.GeoDataFrame
    """After editing, the geometry is what counts: a moved object keeps its old x_px, and a new one has none."""
    record: R | None
    """Version, settings, image and summary; None if the layer was saved under a new name without them."""
    footprint: shapely.Geometry | None
    """The area that was surveyed, in the CRS of `objects`."""


def read_result(path: PathLike) -> Result[dict[str, Any]]:
    """Read a layer that geoppd wrote. ``file.gpkg:name`` picks a layer.

    Rows whose geometry was deleted are left out, and each point of a multipoint is one object.
    """
    objects, record, footprint = read_any_layer(path)
    return Result(objects, as_plain(record), footprint)


def read_any_layer(path: PathLike) -> Result[Record]:
    objects, _, description = read_described(path)
    if description is None:
        return Result(objects, None, None)
    footprint = footprint_in(description.footprint, objects.crs, result_file(path))
    return Result(objects, description.record, footprint)


def read_described(path: PathLike) -> tuple[gpd.GeoDataFrame, str, Description[Record] | None]:
    """The rows, the name of their layer, and all that is stored with it."""
    path, named = split_layer_name(path)
    suffix = path.suffix.lower()
    layer, description = find_layer(path, named)
    if suffix == ".csv":
        objects = _read_csv(path, description)
    else:
        objects = single_parts(read_layer(f"{path}:{layer}", prefer=layer))
    if description is not None:
        objects = _restore_columns(objects, description.columns, suffix)
    return with_class_as_text(objects), layer, description


def read_detections(path: PathLike) -> Result[DetectionRecord]:
    """`read_result`, refusing the other layers that geoppd writes, whose rows are not detected objects."""
    _refuse_an_audit(path)
    objects, record, footprint = read_any_layer(path)
    check_holds_objects(path, record, set() if record else set(objects.columns))
    return Result(objects, record if isinstance(record, DetectionRecord) else None, footprint)


def find_detections(path: PathLike) -> tuple[str, Description[Record] | None]:
    """The name of the layer that `read_detections` would read, and all that is stored with it."""
    _refuse_an_audit(path)
    return find_layer(*split_layer_name(path))


def _refuse_an_audit(path: PathLike) -> None:
    """Its file has two layers, and would otherwise be refused for that."""
    file = result_file(path)
    if file.suffix.lower() == ".gpkg" and file.is_file() and "objects" not in list_layers(file):
        records = [description.record for description in geopackage.read_descriptions(file).values()]
        if set(map(type, records)) == {AuditRecord} and len(list_layers(file)) == len(records):
            check_holds_objects(path, records[0], set())


def check_holds_objects(path: PathLike, record: Record | None, columns: set[str]) -> None:
    for kind, (own_columns, content) in _OTHER_LAYERS.items():
        if isinstance(record, kind) or own_columns <= columns:
            raise InputError(
                f"{path} holds {content}, and is not a result. Give the layer that geoppd detect wrote."
            )


def result_file(result: PathLike) -> Path:
    """The file of a result. A data frame will not do: it lacks the surveyed ground and the zones."""
    if not isinstance(result, str | os.PathLike):
        raise SettingError(
            f"The result must be a file, which also holds the surveyed ground, and not a {type(result).__name__}. "
            'Run geoppd.detect with output="objects.gpkg", and give that path.'
        )
    return split_layer_name(result)[0]


def read_record(path: PathLike) -> Record | None:
    """The record of a result, without reading its objects."""
    return None if (description := read_description(path)) is None else description.record


def read_description(path: PathLike) -> Description[Record] | None:
    path, named = split_layer_name(path)
    if path.suffix.lower() != ".gpkg":
        return _read_sidecar(path)
    if not path.is_file():
        return find_layer(path, named)[1]
    ours = geopackage.read_descriptions(path)
    return ours.get(_our_layer(path, named, list(ours))) if ours else None


def find_description(path: Path, layer: str) -> Description[Record] | None:
    """What is stored with a layer, unless that is missing, damaged or of a newer format."""
    try:
        return (
            geopackage.read_descriptions(path).get(layer)
            if path.suffix.lower() == ".gpkg"
            else _read_sidecar(path)
        )
    except InputError:
        return None


def find_layer(path: Path, named: str | None) -> tuple[str, Description[Record] | None]:
    """The name of a result's layer, and all that is stored with it."""
    if path.suffix.lower() == ".csv":
        return path.stem, _read_sidecar(path)
    if path.suffix.lower() != ".gpkg" or not path.is_file():
        return choose_layer(path, named, prefer="objects"), _read_sidecar(path)
    ours = geopackage.read_descriptions(path)
    layer = _our_layer(path, named, list(ours))
    return layer, ours.get(layer)


def _our_layer(path: Path, named: str | None, described: list[str]) -> str:
    # A layer that the user has renamed is still known by its record.
    return choose_layer(path, named, prefer=described[0] if len(described) == 1 else "objects")


def _read_sidecar(path: Path) -> Description[Record] | None:
    sidecar = sidecar_path(path)
    try:
        text = sidecar.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {sidecar}: {error.strerror}.") from error
    return parse(text, sidecar)


def _read_csv(path: Path, description: Description | None) -> gpd.GeoDataFrame:
    table = read_table(path, needs=[("x_map", "y_map"), ("longitude", "latitude")])
    crs = None if description is None else _crs(description.crs, path)
    if description is None and table.has("longitude", "latitude") and table.text("longitude").ne("").any():
        # Without the sidecar, nothing says which CRS x_map and y_map are in.
        shapes, crs = shapely.points(table.numbers("longitude", "latitude")), WGS84
    elif table.has("wkt"):
        shapes = shapely.from_wkt(table.text("wkt").to_numpy(object), on_invalid="ignore")
        table.require(~shapely.is_missing(shapes), "wkt", "a whole shape")
    elif table.has("x_map", "y_map"):
        shapes = shapely.points(table.numbers("x_map", "y_map"))
    else:
        shapes, crs = shapely.points(table.numbers("longitude", "latitude")), WGS84
    declared = {} if description is None else description.columns
    columns: dict[str, Any] = {}
    for name in table.titles:
        if name in CSV_POSITION_COLUMNS:
            continue
        if declared.get(name, "").startswith(_NUMERIC):
            columns[name] = table.numbers(name, allow_blank=True)[:, 0]
        else:
            text = table.text(name).replace("", None)
            numbers = pd.to_numeric(text, errors="coerce")
            columns[name] = (
                text
                if name in declared or column_key(name) == "class" or numbers.count() < text.count()
                else numbers
            ).to_numpy()
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=crs)


def single_parts(objects: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """QGIS promotes geometry to its multi-part type when it saves a layer again."""
    shapes = np.asarray(objects.geometry.array)
    kinds = shapely.get_type_id(shapes)
    lone = (kinds == shapely.GeometryType.MULTIPOLYGON) & (shapely.get_num_geometries(shapes) == 1)
    if lone.any():
        objects.loc[lone, objects.geometry.name] = shapely.get_geometry(shapes[lone], 0)
    if (kinds == shapely.GeometryType.MULTIPOINT).any():
        return objects.explode(ignore_index=True)
    return objects


def _restore_columns(objects: gpd.GeoDataFrame, columns: dict[str, str], suffix: str) -> gpd.GeoDataFrame:
    """Undo what a format does to the names and types of columns."""
    if suffix == ".shp":
        objects = objects.rename(columns=dict(zip(shapefile_names(list(columns)), columns, strict=True)))
    if suffix == ".kml":
        ours = {name.lower(): name for name in columns}
        renames = {"id2": "id"} | {
            name: ours[name.lower()] for name in ("Name", "description") if name.lower() in ours
        }
        objects = objects.drop(
            columns=[name for name in _KML_COLUMNS if name not in renames], errors="ignore"
        )
        objects = objects.rename(columns=renames)
    # Some programs save every name in capitals.
    lost = {name.lower(): name for name in columns if name not in objects}
    objects = objects.rename(columns=lambda name: name if name in columns else lost.pop(name.lower(), name))
    for name, kind in columns.items():
        # GeoJSON and KML declare no columns, so they lose any that has no value.
        if name not in objects and suffix in (".geojson", ".kml"):
            objects[name] = None
        if name in objects and kind.startswith(_NUMERIC):
            objects[name] = _as_numbers(objects[name], kind)
    known = [name for name in columns if name in objects]
    return objects[known + [name for name in objects.columns if name not in columns]]


def with_class_as_text[Frame: pd.DataFrame](objects: Frame) -> Frame:
    """People add the column themselves, as `Class` or as numbers, and type stray spaces."""
    names = sorted((name for name in objects.columns if column_key(str(name)) == "class"), key="class".__ne__)
    if not names:
        return objects
    return objects.rename(columns={names[0]: "class"}).assign(**{"class": as_names(objects[names[0]])})


def _as_numbers(column: pd.Series, kind: str) -> pd.Series:
    """KML holds large integers as text. A column of integers stays float once an edit has left a gap in it."""
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.count() < column.count():
        return column
    return numbers.astype(np.int64 if "int" in kind and (numbers % 1 == 0).all() else float)


def footprint_in(stored: Area | None, crs: CRS | None, path: Path) -> shapely.Geometry | None:
    """The surveyed area in the CRS of the layer at `path`."""
    if stored is None:
        return None
    try:
        area, source = shapely.from_wkt(stored.wkt), _crs(stored.crs, path)
    except shapely.errors.ShapelyError as error:
        raise InputError(
            f"The surveyed area stored with {path} is damaged. Run the detection again."
        ) from error
    # Across 180 degrees, a layer in its image's CRS runs on past the map's edge, and any other goes round.
    goes_round = (
        crs is not None and crs.is_geographic and (crs != source or path.suffix.lower() in _ALWAYS_DEGREES)
    )
    return reproject(area, source, crs, near=0 if goes_round else None)


def _crs(wkt: str | None, path: Path) -> CRS | None:
    try:
        return None if wkt is None else CRS.from_wkt(wkt)
    except CRSError as error:
        raise InputError(f"The CRS stored with {path} is damaged. Run the detection again.") from error
