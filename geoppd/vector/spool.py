"""Rows waiting to be written, kept as Arrow on disk so that memory stays flat."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

GEOMETRY = "geometry"
"""The column of WKB."""


class Spool:
    """Tables whose column types may differ, read back in order under one schema.

    GDAL's Arrow writer pulls its batches and holds the GIL while it works. Spooling lets a layer be written
    in one pass after the detection threads have finished, rather than stalling them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: list[Path | pa.Table] = []
        self._schema = pa.schema([])
        self.rows = 0

    @property
    def schema(self) -> pa.Schema:
        """Plain types that every format takes. A column with no value at all counts as text."""
        return pa.schema([(field.name, _plain(field.type)) for field in self._schema])

    def add(self, table: pa.Table) -> None:
        self._schema = pa.unify_schemas([self._schema, table.schema], promote_options="permissive")
        self.rows += len(table)
        if not self._parts:
            # Most results are one part, and never touch the disk.
            self._parts.append(table)
            return
        part = self._folder / f"part-{len(self._parts)}.arrow"
        with pa.OSFile(str(part), "wb") as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
        self._parts.append(part)

    def tables(self) -> Iterator[pa.Table]:
        """Yield each part. None is deleted, since room that appears on a full disk would hide a failed write."""
        schema = self.schema
        for part in self._parts:
            yield (_load(part) if isinstance(part, Path) else part).select(schema.names).cast(schema)


def _load(part: Path) -> pa.Table:
    with pa.OSFile(str(part)) as file:
        return pa.ipc.open_stream(file).read_all()


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_null(kind) or pa.types.is_large_string(kind):
        return pa.string()
    return kind
