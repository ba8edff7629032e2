"""The output formats, chosen by suffix, and how each is written."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer

from geoppd.base.errors import OutputError
from geoppd.base.geodesy import is_on_earth
from geoppd.base.tables import write_csv
from geoppd.base.wrapping import near
from geoppd.vector.gdal_paths import path_to_read, path_to_write
from geoppd.vector.layers import check_shapefile_is_whole
from geoppd.vector.spool import GEOMETRY

WGS84 = CRS.from_epsg(4326)
SHAPEFILE_NAME_BYTES = 10
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
"""Edits show in these and the .shp. Other sidecars are indexes that a GIS adds, or follow from these."""
CSV_POSITION_COLUMNS = ("x_map", "y_map", "longitude", "latitude", "WKT")


@dataclass(frozen=True)
class Layer:
    """Rows ready to be written: one or more tables, with WKB in the column `GEOMETRY`."""

    name: str
    geometry_type: str
    crs: CRS | None
    schema: pa.Schema
    tables: Iterator[pa.Table]
    rows: int


@dataclass(frozen=True)
class Format:
    name: str
    write: Callable[[Path, Layer], None]
    only_wgs84: bool = False
    takes_style: bool = True
    sidecar_suffixes: tuple[str, ...] = ()
    """Files that are part of the layer, or indexes that a GIS makes and that go stale with it."""


def format_of(path: Path) -> Format:
    try:
        return FORMATS[path.suffix.lower()]
    except KeyError:
        raise OutputError(
            f"Cannot tell the format of {path} from its suffix {path.suffix!r}. Use one of "
            f"{', '.join(FORMATS)}."
        ) from None


def _write_with_gdal(path: Path, layer: Layer, driver: str, **options: Any) -> None:
    failures: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        # An exception that crosses the Arrow C stream loses its type, and Ctrl-C must stay Ctrl-C.
        try:
            for table in layer.tables:
                yield from table.to_batches(max_chunksize=8192)
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)
            raise

    try:
        with warnings.catch_warnings(), path_to_write(path) as literal:
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(layer.schema, batches()),
                literal,
                layer=layer.name,
                driver=driver,
                geometry_name=GEOMETRY,
                geometry_type=layer.geometry_type,
                crs=None if layer.crs is None else layer.crs.to_wkt(),
                **options,
            )
    except (DataSourceError, DataLayerError, RuntimeError) as error:
        if failures:
            raise failures[0] from None
        raise OSError(str(error)) from error


def _check_ending(path: Path, ending: bytes) -> None:
    """GDAL's text drivers do not report every failed write."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        if not b"".join(file.read().split()).endswith(ending):
            raise OSError("the file was cut short")


def _check_last_row(path: Path, layer: Layer) -> None:
    """Nor do the drivers of Shapefile and FlatGeobuf, but what is missing is always the end."""
    try:
        with path_to_read(path) as literal:
            meta, _, shapes, _ = pyogrio.raw.read(literal, skip_features=max(layer.rows - 1, 0))
    except (DataSourceError, DataLayerError) as error:
        raise OSError("the file was cut short") from error
    lacks_crs = layer.crs is not None and meta["crs"] is None
    if len(shapes) != min(layer.rows, 1) or len(meta["fields"]) < len(layer.schema) - 1 or lacks_crs:
        raise OSError("the file was cut short")


def _unused_name(name: str, taken: list[str]) -> str:
    while name.lower() in map(str.lower, taken):
        name += "_"
    return name


def _write_geopackage(path: Path, layer: Layer) -> None:
    # A user's column called fid would otherwise become the primary key.
    reserved = {"FID": "fid", "GEOMETRY_NAME": "geom"}
    names = {key: _unused_name(name, layer.schema.names) for key, name in reserved.items()}
    _write_with_gdal(
        path,
        layer,
        "GPKG",
        # GDAL before 3.7, as in many a QGIS, warns about the default of 1.4.
        dataset_options={"VERSION": "1.2"},
        # SQLite takes Objects for objects, which pyogrio would not remove.
        layer_options=names | {"OVERWRITE": "YES"},
        # This makes the tables that the record goes into.
        layer_metadata={"GENERATOR": "geoppd"},
    )


def shapefile_names(names: list[str]) -> list[str]:
    """Distinct column names of at most ten bytes. Those that fit are kept.

    >>> shapefile_names(["confidence_a", "confidence_b", "confidence"])
    ['confiden_1', 'confiden_2', 'confidence']
    """
    taken = {name.lower() for name in names}
    short_names = []
    for name in names:
        short, number = name, 0
        while len(name.encode()) > SHAPEFILE_NAME_BYTES and short.lower() in taken:
            tag = f"_{number}" if number else ""
            short = name.encode()[: SHAPEFILE_NAME_BYTES - len(tag)].decode(errors="ignore") + tag
            number += 1
        taken.add(short.lower())
        short_names.append(short)
    return short_names


def _write_shapefile(path: Path, layer: Layer) -> None:
    names = shapefile_names(layer.schema.names)
    schema = pa.schema(zip(names, layer.schema.types, strict=True))
    tables = (table.rename_columns(names) for table in layer.tables)
    renamed = Layer(layer.name, layer.geometry_type, layer.crs, schema, tables, layer.rows)
    # GDAL writes lower-case suffixes whatever it is given.
    written = path.with_suffix(".shp")
    _write_with_gdal(written, renamed, "ESRI Shapefile", encoding="UTF-8", layer_options={"2GB_LIMIT": "YES"})
    _check_last_row(written, layer)
    check_shapefile_is_whole(written)
    written.replace(path)


def _write_flatgeobuf(path: Path, layer: Layer) -> None:
    # An index would reorder the rows, and is built in memory.
    _write_with_gdal(path, layer, "FlatGeobuf", layer_options={"SPATIAL_INDEX": "NO"})
    _check_last_row(path, layer)


def _write_geojson(path: Path, layer: Layer) -> None:
    # Nine decimals are 0.1 mm. The default of seven would bend the outline of a small object.
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9", "AUTODETECT_JSON_STRINGS": "NO"}
    _write_with_gdal(path, layer, "GeoJSON", layer_options=options)
    _check_ending(path, b"]}")


def _write_kml(path: Path, layer: Layer) -> None:
    _write_with_gdal(path, layer, "KML")
    _check_ending(path, b"</kml>")


def _write_geoparquet(path: Path, layer: Layer) -> None:
    import pyarrow.parquet

    column = {
        "encoding": "WKB",
        "geometry_types": [] if layer.geometry_type == "Unknown" else [layer.geometry_type],
        # A missing key would mean longitude and latitude; null means unknown.
        "crs": None if layer.crs is None else layer.crs.to_json_dict(),
    }
    geo = {"version": "1.1.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}}
    schema = layer.schema.with_metadata({"geo": json.dumps(geo)})
    with pyarrow.parquet.ParquetWriter(os.fspath(path), schema) as writer:
        for table in layer.tables:
            writer.write_table(table)


def _write_csv(path: Path, layer: Layer) -> None:
    to_degrees = Transformer.from_crs(layer.crs, WGS84, always_xy=True) if is_on_earth(layer.crs) else None

    def with_positions(table: pa.Table) -> pa.Table:
        shapes = shapely.from_wkb(table[GEOMETRY].to_numpy())
        centres = shapes if layer.geometry_type == "Point" else shapely.centroid(shapes)
        x, y = shapely.bounds(centres)[:, :2].T
        degrees = to_degrees.transform(x, y) if to_degrees else np.full((2, len(x)), np.nan)
        degrees = near(np.transpose(degrees), WGS84, 0).T
        positions = [pa.array(values, from_pandas=True) for values in (x, y, *degrees)]
        if layer.geometry_type != "Point":
            positions.append(pa.array(shapely.to_wkt(shapes, rounding_precision=-1), pa.string()))
        table = table.select(
            [name for name in table.column_names if name not in (GEOMETRY, *CSV_POSITION_COLUMNS)]
        )
        for name, values in zip(CSV_POSITION_COLUMNS, positions, strict=False):
            table = table.append_column(name, values)
        return table

    write_csv(path, map(with_positions, layer.tables))


GEOPACKAGE = Format("GeoPackage", _write_geopackage)
SHAPEFILE = Format(
    "Shapefile",
    _write_shapefile,
    sidecar_suffixes=(*SHAPEFILE_PARTS, ".qpj", ".qix", ".sbn", ".sbx", ".idm", ".ind"),
)
FORMATS = {
    ".gpkg": GEOPACKAGE,
    ".shp": SHAPEFILE,
    ".parquet": Format("GeoParquet", _write_geoparquet),
    ".fgb": Format("FlatGeobuf", _write_flatgeobuf),
    ".geojson": Format("GeoJSON", _write_geojson, only_wgs84=True),
    ".kml": Format("KML", _write_kml, only_wgs84=True, takes_style=False),
    ".csv": Format("CSV", _write_csv, takes_style=False),
}
