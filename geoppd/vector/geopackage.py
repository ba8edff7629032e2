"""What GDAL's Python bindings do not do for a GeoPackage: hold the record, and keep a user's other layers."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote
from xml.etree import ElementTree

from geoppd.base.errors import InputError, OutputError
from geoppd.vector.record import Description, Record, as_plain, parse, to_json

# The record is layer metadata, which survives editing and ogr2ogr. The long part has a domain of its own,
# which ogrinfo and QGIS do not print.
_DOMAIN = "GEOPPD"
_POLYGONS = ("zones", "exclude")
_LAYER_METADATA = """
    SELECT m.id, m.metadata, r.table_name FROM gpkg_metadata m
    JOIN gpkg_metadata_reference r ON r.md_file_id = m.id
    WHERE m.md_standard_uri = 'http://gdal.org' AND r.reference_scope = 'table'
"""
_CREATE_STYLES = """
    CREATE TABLE layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT,
        f_table_name TEXT, f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT,
        useAsDefault BOOLEAN, description TEXT, owner TEXT, ui TEXT,
        update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
    )
"""
_SQLITE_HEADER = b"SQLite format 3\0"


def database_uri(path: PurePath) -> str:
    r"""`Path.as_uri` would name the host of a share, which SQLite refuses.

    >>> from pathlib import PureWindowsPath
    >>> database_uri(PureWindowsPath(r"\\server\share\a b.gpkg")), database_uri(PureWindowsPath("C:/a.gpkg"))
    ('file:////server/share/a%20b.gpkg', 'file:///C:/a.gpkg')
    """
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


@contextmanager
def _connect(path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{database_uri(path.absolute())}?mode={mode}"
        with closing(sqlite3.connect(uri, uri=True, timeout=2)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _tables(database: sqlite3.Connection) -> set[str]:
    rows = database.execute("SELECT lower(name) FROM sqlite_master WHERE type IN ('table', 'view')")
    return {name for (name,) in rows}


def journals(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("-wal", "-shm", "-journal")]


def lacks_table(path: Path, name: str) -> bool:
    """Whether `path` is a database without such a table."""
    if not _is_database(path):
        return False
    with _connect(path) as database:
        return name.lower() not in _tables(database)


def other_tables(path: Path, layer: str) -> set[str]:
    """The tables at `path` that replacing `layer` must keep: a user's layers, rasters, styles and projects.

    Raises `OutputError` if another program has the file open, since its pending edits would be lost.
    """
    if not _is_database(path):
        return set()
    with _connect(path) as database:
        names = _tables(database)
    # Closing the last connection folds in and removes any journal that a crash left.
    if path.with_name(path.name + "-wal").exists():
        raise OutputError(
            f"{path} is open in another program, such as QGIS. Close it there, or choose another name."
        )
    return {name for name in names if not name.startswith(("gpkg_", "rtree_", "sqlite_"))} - {layer.lower()}


def copy(source: Path, target: Path) -> None:
    """Copy under SQLite's lock, so that a write by another program cannot be caught half-way."""
    with _connect(source) as original, _connect(target, "rwc") as duplicate:
        original.backup(duplicate, pages=4096, progress=_stop_if_locked)


def _stop_if_locked(status: int, *_: int) -> None:
    if status == sqlite3.SQLITE_BUSY:
        raise OSError("another program is writing to it")


def complete(
    path: Path, layer: str, description: Description, *, rows: int, kept: set[str], style: str | None
) -> None:
    """Store the record and any style with a newly written layer, and check that nothing is missing."""
    with _connect(path) as database:
        # The file is a draft, which publishing syncs.
        database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        if lost := kept - _tables(database):
            raise OutputError(
                f"{path.name} holds {', '.join(sorted(lost))}, which could not be kept. Choose another name."
            )
        counted = database.execute(
            "SELECT feature_count FROM gpkg_ogr_contents WHERE table_name = ?", [layer]
        )
        entries = [row[0] for row in database.execute(_LAYER_METADATA) if row[2] == layer]
        # GDAL writes these last, and does not report a failure while it closes the file.
        indexed = database.execute(
            "SELECT 1 FROM gpkg_extensions WHERE table_name = ? AND extension_name = 'gpkg_rtree_index'",
            [layer],
        )
        if counted.fetchall() != [(rows,)] or not entries or not indexed.fetchall():
            raise OSError("the file was cut short")
        database.execute(
            "UPDATE gpkg_metadata SET metadata = ? WHERE id = ?", [_to_xml(description), entries[0]]
        )
        if kept:
            _list_first(database, layer)
        if style is not None:
            _store_style(database, layer, style)


def store_description(path: Path, layer: str, description: Description) -> None:
    """Replace the description of a finished layer, in one transaction."""
    with _connect(path) as database:
        entries = [row[0] for row in database.execute(_LAYER_METADATA) if row[2] == layer]
        database.execute(
            "UPDATE gpkg_metadata SET metadata = ? WHERE id = ?", [_to_xml(description), entries[0]]
        )


def _to_xml(description: Description) -> str:
    root = ElementTree.Element("GDALMultiDomainMetadata")
    shown = ElementTree.SubElement(root, "Metadata")
    brief = {name: value for name, value in as_plain(description.record).items() if name not in _POLYGONS}
    ElementTree.SubElement(shown, "MDI", key="GEOPPD_RECORD").text = to_json(brief)
    hidden = ElementTree.SubElement(root, "Metadata", domain=_DOMAIN)
    ElementTree.SubElement(hidden, "MDI", key="RESULT").text = to_json(description)
    return ElementTree.tostring(root, encoding="unicode")


def _list_first(database: sqlite3.Connection, layer: str) -> None:
    """Readers that are not told a layer take the first, and a rewritten layer comes last."""
    for table in ("gpkg_contents", "gpkg_geometry_columns"):
        database.execute(
            f"UPDATE {table} SET rowid = (SELECT min(rowid) - 1 FROM {table}) WHERE table_name = ?", [layer]
        )


def _store_style(database: sqlite3.Connection, layer: str, style: str) -> None:
    """Make `style` the layer's default in QGIS, unless the user has saved one of their own."""
    if "layer_styles" not in _tables(database):
        database.execute(_CREATE_STYLES)
        database.execute(
            "INSERT INTO gpkg_contents (table_name, data_type) VALUES ('layer_styles', 'attributes')"
        )
    database.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = 'geoppd'", [layer])
    database.execute(
        """
        INSERT INTO layer_styles
            (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML,
            useAsDefault)
        SELECT '', '', table_name, column_name, 'geoppd', :style, 1 FROM gpkg_geometry_columns
        WHERE table_name = :layer AND NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer)
        """,
        {"layer": layer, "style": style},
    )


def read_descriptions(path: Path) -> dict[str, Description[Record]]:
    """The description stored with each layer that geoppd wrote, by the layer's name."""
    try:
        with _connect(path, "ro") as database:
            stored = (
                database.execute(_LAYER_METADATA).fetchall() if "gpkg_metadata" in _tables(database) else []
            )
        texts = {
            layer: ElementTree.fromstring(xml).findtext(f"Metadata[@domain='{_DOMAIN}']/MDI[@key='RESULT']")
            for _, xml, layer in stored
        }
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {path}: {error}. Check that it is a whole GeoPackage.") from error
    return {layer: parse(text, path) for layer, text in texts.items() if text}
