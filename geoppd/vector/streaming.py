"""The centres of a result's objects and a few of its columns, read a part at a time so that millions fit."""

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyogrio
import shapely
from pyproj import CRS

from geoppd.base.destination import PathLike
from geoppd.base.tables import column_key, without_guards
from geoppd.vector.formats import WGS84
from geoppd.vector.gdal_paths import path_to_read
from geoppd.vector.layers import check_shapefile_is_whole, read_layer, reading, real_crs
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import (
    check_holds_objects,
    find_detections,
    footprint_in,
    read_detections,
    result_file,
    single_parts,
    with_class_as_text,
)
from geoppd.vector.seal import matches_seal
from geoppd.vector.shapes import centres

_ROWS_AT_ONCE = 65_536
_STREAMED = (".gpkg", ".shp", ".fgb", ".parquet", ".geojson")
_POINT = b"\x01\x01"
"""How a flat point starts in little-endian WKB."""
_POINT_WKB = np.dtype([("kind", "S5"), ("xy", "<f8", 2)])


class Centres(NamedTuple):
    columns: pandas.DataFrame
    xy: np.ndarray
    crs: CRS | None
    record: DetectionRecord | None
    footprint: shapely.Geometry | None


class _Source(NamedTuple):
    names: list[str]
    crs: Any
    geometry: str


def read_centres(result: PathLike, columns: Collection[str]) -> Centres:
    """As `read_detections`, with only those of `columns` that are there: `class` as text, the others as numbers.

    `columns` may map each name to its dtype.
    """
    path = result_file(result)
    layer, description = find_detections(result)
    # A CSV that someone has saved may be in any dialect.
    is_our_csv = path.suffix.lower() == ".csv" and matches_seal(path, layer, description)
    if path.suffix.lower() not in _STREAMED and not is_our_csv:
        objects, record, footprint = read_detections(result)
        return Centres(_typed(objects, columns), centres(objects), objects.crs, record, footprint)
    stored, area = (None, None) if description is None else (description.record, description.footprint)
    tables = (
        _csv_tables(path, description.columns, description.crs, columns)
        if description and is_our_csv
        else _tables(path, layer, columns)
    )
    del description  # It holds the original objects.
    with reading(path):
        source, empty = next(tables)
    check_holds_objects(result, stored, set() if stored else set(source.names))
    crs = None if source.crs is None else real_crs(CRS.from_user_input(source.crs))
    frames, points = [], []
    with reading(path):
        for _, table in chain([next(tables, (source, empty))], tables):
            frame, xy = _rows(table, source.geometry, crs)
            frames.append(_typed(frame, columns))
            points.append(xy)
    record = stored if isinstance(stored, DetectionRecord) else None
    joined = pandas.concat(frames, ignore_index=True)
    return Centres(joined, np.concatenate(points), crs, record, footprint_in(area, crs, path))


def _tables(path: Path, layer: str, columns: Collection[str]) -> Iterator[tuple[_Source, pa.Table]]:
    """The rows in parts, after one that is empty."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        yield from _parquet_tables(path, columns)
        return
    if suffix == ".shp":
        check_shapefile_is_whole(path)
    options = {"DATE_AS_STRING": "YES"} if suffix == ".geojson" else {}
    with path_to_read(path) as literal:
        info = pyogrio.read_info(literal, layer, **options)
        wanted = _wanted(info["fields"], columns)
        with pyogrio.open_arrow(
            literal, layer, columns=wanted, batch_size=_ROWS_AT_ONCE, use_pyarrow=True, **options
        ) as (meta, batches):
            source = _Source(list(info["fields"]), meta["crs"], meta["geometry_name"] or "wkb_geometry")
            yield source, pa.Table.from_batches([], batches.schema)
            rows = 0
            for batch in batches:
                rows += len(batch)
                yield source, pa.Table.from_batches([batch])
    if suffix == ".fgb" and rows < info["features"]:
        raise OSError("it is cut short")


def _parquet_tables(path: Path, columns: Collection[str]) -> Iterator[tuple[_Source, pa.Table]]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        schema = file.schema_arrow
        if b"geo" not in (schema.metadata or {}):
            raise ValueError("it has no geometry")
        geo = json.loads(schema.metadata[b"geo"])
        geometry = geo["primary_column"]
        source = _Source(schema.names, geo["columns"][geometry].get("crs", WGS84), geometry)
        if geo["columns"][geometry]["encoding"] != "WKB":
            yield source, pa.table(geopandas.read_parquet(path).to_arrow(index=False))
            return
        wanted = [*_wanted(schema.names, columns), geometry]
        yield source, pa.Table.from_batches([], schema).select(wanted)
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=wanted):
            yield source, pa.Table.from_batches([batch])


def _csv_tables(
    path: Path, names: Collection[str], crs: str | None, columns: Collection[str]
) -> Iterator[tuple[_Source, pa.Table]]:
    """Of a table as geoppd wrote it, in which x_map and y_map are each object's centre."""
    source = _Source(list(names), crs, "geometry")
    types = {name: pa.string() if name == "class" else pa.float64() for name in _wanted(names, columns)}
    types |= {"x_map": pa.float64(), "y_map": pa.float64()}
    chosen = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    with pyarrow.csv.open_csv(
        path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), chosen
    ) as batches:
        for batch in chain([pa.RecordBatch.from_pylist([], batches.schema)], batches):
            rows = {name: without_guards(batch[name]) for name in types}
            points = np.empty(len(batch), _POINT_WKB)
            points["kind"], points["xy"] = _POINT, np.column_stack([rows.pop("x_map"), rows.pop("y_map")])
            wkb = pa.Array.from_buffers(pa.binary(points.itemsize), len(points), [None, pa.py_buffer(points)])
            yield source, pa.table(rows | {source.geometry: wkb})


def _wanted(names: Collection[str], columns: Collection[str]) -> list[str]:
    return [name for name in names if column_key(name) in columns]


def _rows(table: pa.Table, geometry: str, crs: CRS | None) -> tuple[pandas.DataFrame, np.ndarray]:
    column = table[geometry].combine_chunks()
    wkb = getattr(column, "storage", column).cast(pa.binary())
    others = table.drop_columns(geometry).to_pandas(ignore_metadata=True).reindex(range(len(table)))
    if (xy := _plain_points(wkb)) is not None:
        return others, xy
    shapes = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False))
    objects = single_parts(read_layer(geopandas.GeoDataFrame(others, geometry=shapes, crs=crs), prefer=""))
    return objects, centres(objects)


def _plain_points(wkb: pa.Array) -> np.ndarray | None:
    """Straight from the bytes, if each row is one flat point. That is ten times quicker than making shapes."""
    size = _POINT_WKB.itemsize
    if wkb.null_count or not pc.all(pc.equal(pc.binary_length(wkb), size)).as_py():
        return None
    _, offsets, data = wkb.buffers()
    points = np.frombuffer(data, _POINT_WKB, len(wkb), np.frombuffer(offsets, np.int32)[wkb.offset])
    is_plain = (points["kind"] == _POINT).all() and np.isfinite(points["xy"]).all()
    return points["xy"].copy() if is_plain else None


def _typed(frame: pandas.DataFrame, columns: Collection[str]) -> pandas.DataFrame:
    frame = with_class_as_text(frame)
    titles = {column_key(str(name)): name for name in frame} | {name: name for name in frame}
    typed = {
        name: frame[name] if name == "class" else pandas.to_numeric(frame[titles[name]], errors="coerce")
        for name in columns
        if name in titles
    }
    frame = pandas.DataFrame(typed, index=frame.index)
    return frame.astype({name: columns[name] for name in typed}) if isinstance(columns, Mapping) else frame
