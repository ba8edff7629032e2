"""Checksums, stored with a layer, that prove that nobody has changed it since it was written."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from geoppd.base.digests import digest
from geoppd.base.errors import InputError
from geoppd.vector import geopackage
from geoppd.vector.formats import GEOPACKAGE, SHAPEFILE, SHAPEFILE_PARTS, format_of
from geoppd.vector.gdal_paths import path_to_read
from geoppd.vector.record import Description
from geoppd.vector.result import find_description
from geoppd.vector.spool import GEOMETRY


class RowSeal:
    """A checksum of rows, however they are batched. A GeoPackage's bytes change when QGIS merely opens it."""

    def __init__(self) -> None:
        self._sums: dict[str, int] = defaultdict(int)

    def add(self, table: pa.Table) -> pa.Table:
        for name, column in zip(table.column_names, table.columns, strict=True):
            for part, values in enumerate(_as_bytes(column.combine_chunks())):
                key = f"{name} {part}"
                self._sums[key] = zlib.crc32(values, self._sums[key])
        return table

    def value(self, columns: list[str]) -> str:
        return digest([sorted(columns), {key: value for key, value in self._sums.items() if value}])[:32]


def _as_bytes(column: pa.Array) -> list[memoryview]:
    if any(
        is_kind(column.type) for is_kind in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
    ):
        numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        # Adding zero drops the sign of -0.0, as SQLite does.
        return [np.where(np.isnan(numbers), np.nan, numbers + 0.0).data]
    text = column.cast(pa.large_binary() if pa.types.is_binary(column.type) else pa.large_string())
    lengths = pc.binary_length(text).fill_null(-1).to_numpy()
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return [lengths.data]
    start, end = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return [lengths.data, memoryview(data)[start:end]]


def file_seal(*files: Path) -> str:
    """A checksum of the whole of each file that is there."""
    sums = []
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            total = 0
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
            sums.append((file.tell(), total))
    return digest(sums)[:32]


def layer_files(path: Path) -> list[Path]:
    """The files in which an edit shows."""
    return [path, *map(path.with_suffix, SHAPEFILE_PARTS if format_of(path) is SHAPEFILE else ())]


def is_untouched(path: Path, layer: str = "objects") -> bool:
    """Whether replacing a layer would lose nobody's work: it is not there, or is provably as geoppd wrote it."""
    if not any(file.is_file() and file.stat().st_size for file in layer_files(path)):
        return True
    if geopackage.lacks_table(path, layer):
        return True
    return matches_seal(path, layer, find_description(path, layer))


def matches_seal(path: Path, layer: str, description: Description | None) -> bool:
    if description is None or description.seal is None:
        return False
    try:
        found = _row_seal(path, layer) if format_of(path) is GEOPACKAGE else file_seal(*layer_files(path))
    except DataSourceError, DataLayerError, pa.ArrowException, InputError, OSError:
        return False
    return found == description.seal


def _row_seal(path: Path, layer: str) -> str:
    seal = RowSeal()
    with (
        path_to_read(path) as literal,
        pyogrio.open_arrow(literal, layer, use_pyarrow=True) as (meta, batches),
    ):
        names = [GEOMETRY if name == meta["geometry_name"] else name for name in batches.schema.names]
        for batch in batches:
            # GeoPandas registers a type of its own for WKB.
            columns = [getattr(column, "storage", column) for column in batch.columns]
            seal.add(pa.table(columns, names=names))
    return seal.value(names)
