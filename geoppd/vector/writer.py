"""Write a result in batches, whole or not at all."""

import json
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from msgspec import structs
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from geoppd.base.destination import (
    STAGING_PREFIX,
    PathLike,
    check_destination,
    check_writable,
    is_taken,
    publish,
    reporting_failure,
    setting_aside,
    staging_folder,
)
from geoppd.base.errors import OutputError, SettingError
from geoppd.base.geodesy import is_on_earth
from geoppd.base.tables import write_table
from geoppd.base.wrapping import in_one_piece, near
from geoppd.vector import geopackage
from geoppd.vector.formats import GEOPACKAGE, SHAPEFILE, WGS84, Format, Layer, format_of
from geoppd.vector.gdal_paths import check_reachable
from geoppd.vector.originals import pack
from geoppd.vector.record import (
    FORMAT_VERSION,
    Area,
    Description,
    DetectionRecord,
    PackedRows,
    Record,
    as_plain,
    sidecar_path,
    table_path,
)
from geoppd.vector.result import find_description
from geoppd.vector.seal import RowSeal, file_seal, is_untouched, layer_files
from geoppd.vector.spool import GEOMETRY, Spool
from geoppd.vector.style import MOST_CLASSES, class_style, is_users_style

BUFFER_ROWS = 32_768
SHAPEFILE_MAX_BYTES = 2**31 - 1
"""ArcGIS opens no larger .shp or .dbf."""
SHAPEFILE_MAX_TEXT_BYTES = 254

_POINT_WKB = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


class LayerWriter:
    """Takes batches of objects, and publishes them as one layer in `finish`.

    Making one checks everything that can be checked before the long work. Leaving the ``with`` block without
    `finish` leaves nothing behind, and an earlier file as it was.

    Parameters
    ----------
    path
        The output, whose suffix chooses the format.
    crs
        The CRS of the batches, or None for a plain photo.
    geometry_type
        "Point", "Polygon", or another of GDAL's names.
    to_crs
        Reproject to this CRS.
    layer
        The layer's name, in formats that have one.
    overwrite
        Replace an existing file. In a GeoPackage, only `layer` is replaced. Unless the old layer is provably as
        geoppd wrote it, its file is set aside, with a warning that says where.
    inputs
        Files that must never be replaced.
    style
        The QML that QGIS opens the layer with; by default, outlines, coloured by any column `class`.
    with_table
        Whether `finish` will be given a table of zones.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        crs: Any,
        geometry_type: str,
        to_crs: Any = None,
        layer: str = "objects",
        overwrite: bool = False,
        inputs: Iterable[PathLike] = (),
        style: str | None = None,
        with_table: bool = False,
    ) -> None:
        self.path = Path(path)
        self._format = format_of(self.path)
        self._geometry_type, self._layer = geometry_type, layer
        self._style, self._with_table = style, with_table
        self._overwrite, self._inputs = overwrite, [Path(source) for source in inputs]
        self._source_crs = None if crs is None else CRS.from_user_input(crs)
        self._crs = choose_crs(self._format, self._source_crs, to_crs)
        self._transformer = _transformer(self._source_crs, self._crs)
        self._check_destination()
        self._pending: list[gpd.GeoDataFrame] = []
        self._pending_rows = 0
        self._geometry_bytes = 0
        self._seen_classes: set[str] = set()
        self._originals: list[PackedRows | None] = []
        self._is_edited = False

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        with reporting_failure(self.path):
            self._temporary = self._stack.enter_context(staging_folder(self.path)) / self.path.name
        self._spool = Spool(self._temporary.parent)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def write(self, frame: gpd.GeoDataFrame) -> None:
        """Add rows. Every batch has the same columns; an empty one still declares them."""
        # An empty batch often has other dtypes than a full one, so it is kept only until one comes.
        if len(frame) == 0 and (self._pending or self._spool.rows):
            return
        if self._pending_rows == 0:
            self._pending.clear()
        self._pending.append(frame.copy(deep=False))
        self._pending_rows += len(frame)
        if self._pending_rows >= BUFFER_ROWS:
            self._flush()

    def set_originals(self, rows: pd.DataFrame) -> None:
        """Say that the rows are a person's edit of these detections, so that the layer is never erased as unedited."""
        self._flush()
        parts = (rows.iloc[start : start + BUFFER_ROWS] for start in range(0, len(rows), BUFFER_ROWS))
        self._originals = [pack(pa.Table.from_pandas(part)) for part in parts]
        self._is_edited = True

    def finish(
        self, record: Record, footprint: shapely.Geometry | None = None, table: pd.DataFrame | None = None
    ) -> None:
        """Write the layer and put it in place, with `record`, the surveyed area (in `crs`) and the zones' table."""
        self._flush()
        schema = self._spool.schema
        area = None if footprint is None else Area(_wkt(self._source_crs), shapely.to_wkt(footprint, -1))
        columns = {field.name: str(field.type) for field in schema if field.name != GEOMETRY}
        description = Description(FORMAT_VERSION, record, _wkt(self._crs), columns, area)
        packed = list(filter(None, self._originals))
        if isinstance(record, DetectionRecord) and len(packed) == len(self._originals):
            description = structs.replace(description, originals=packed)
        layer = Layer(
            self._layer, self._geometry_type, self._crs, schema, self._spool.tables(), self._spool.rows
        )
        style = self._style or class_style(self._geometry_type, self._classes(record))
        # Hours may have passed since the first check.
        self._check_destination()
        with reporting_failure(self.path):
            if table is not None:
                write_table(table_path(self._temporary), table)
                description = structs.replace(description, table_seal=file_seal(table_path(self._temporary)))
            if self._format is GEOPACKAGE:
                self._finish_geopackage(layer, description, style)
                return
            self._format.write(self._temporary, layer)
            description = self._sealed(description, file_seal(*layer_files(self._temporary)))
            with sidecar_path(self._temporary).open("w", encoding="utf-8") as file:
                json.dump(as_plain(description), file, indent=1)
            self._publish(self._sidecars(), style if self._can_style_beside() else None)

    def _sealed(self, description: Description, seal: str) -> Description:
        return structs.replace(description, seal="edited" if self._is_edited else seal)

    def _classes(self, record: Record) -> list[str]:
        """Those of the model first, so that each has the same colour in every result."""
        known = record.summary.classes or {} if isinstance(record, DetectionRecord) else {}
        return list(dict.fromkeys([*known, *sorted(self._seen_classes)]))

    def _finish_geopackage(self, layer: Layer, description: Description, style: str) -> None:
        kept, seal = geopackage.other_tables(self.path, layer.name), RowSeal()
        if kept:
            geopackage.copy(self.path, self._temporary)
        self._format.write(self._temporary, replace(layer, tables=map(seal.add, layer.tables)))
        description = self._sealed(description, seal.value(layer.schema.names))
        # A style inside is a second layer, about which geopandas warns, so it goes there only where there are
        # other layers anyway, or where it cannot lie beside the file.
        inside = style if kept or self._input_that_shares(".qml") else None
        geopackage.complete(
            self._temporary, layer.name, description, rows=layer.rows, kept=kept, style=inside
        )
        # SQLite would apply a dead file's journal to the new one.
        journals = list(filter(is_taken, geopackage.journals(self.path)))
        self._publish(
            journals + self._sidecars(), style if inside is None and self._can_style_beside() else None
        )

    def _can_style_beside(self) -> bool:
        # QGIS would also apply mosaic.qml to mosaic.tif.
        taken = self._input_that_shares(".qml") or is_users_style(self.path.with_suffix(".qml"))
        return self._format.takes_style and not taken

    def _publish(self, sidecars: list[Path], style: str | None) -> None:
        qml = self._temporary.with_suffix(".qml")
        if style is not None:
            qml.write_text(style, encoding="utf-8", newline="\n")
        with setting_aside([self.path, *sidecars] if self._would_lose_work() else []):
            publish(self._temporary, self.path, sidecars=[sidecar.name for sidecar in sidecars])
            # The layer is whole without its style, so a GeoPackage is still replaced in one atomic step.
            if style is not None:
                with suppress(PermissionError):  # An older style of ours is held open.
                    qml.replace(self.path.with_suffix(".qml"))

    def _would_lose_work(self) -> bool:
        if self.path.parent.name.startswith(STAGING_PREFIX):  # A draft, whose maker minds the original.
            return False
        if (table := table_path(self.path)) in self._sidecars() and table.is_file():
            earlier = find_description(self.path, self._layer)
            # Without its layer, nothing proves the table unedited.
            if earlier is None or earlier.table_seal != file_seal(table):
                return True
        return not is_untouched(self.path, self._layer)

    def _sidecars(self) -> list[Path]:
        """The files that come with the layer, or that go stale when it is replaced."""
        table = table_path(self.path)
        is_stale = self._overwrite and self._layer == "objects" and is_taken(table)
        files = [table] if self._with_table or is_stale else []
        if self._format is not GEOPACKAGE:
            files += [sidecar_path(self.path), *map(self.path.with_suffix, self._format.sidecar_suffixes)]
        return files

    def _check_destination(self) -> None:
        check_destination(self.path, overwrite=self._overwrite, inputs=self._inputs)
        with reporting_failure(self.path):
            check_reachable(self.path)
            check_writable(sidecar_path(self.path))  # The longest name that is needed.
            if self._format is SHAPEFILE:
                self._protect_image_projection()
            if self._format is GEOPACKAGE:
                geopackage.other_tables(self.path, self._layer)
            for sidecar in filter(is_taken, self._sidecars()):
                # Our record is of no use once the user has deleted its layer.
                overwrite = self._overwrite or sidecar == sidecar_path(self.path)
                check_destination(sidecar, overwrite=overwrite, inputs=self._inputs)

    def _protect_image_projection(self) -> None:
        """photo.shp would take the photo.prj that places photo.jpg on the map."""
        projection = self.path.with_suffix(".prj")
        if not projection.exists() or self.path.exists():
            return
        if source := self._input_that_shares(".prj"):
            raise OutputError(
                f"{self.path} would replace {projection}, which belongs to the input {source}. "
                "Choose another name."
            )

    def _input_that_shares(self, suffix: str) -> Path | None:
        """An input whose sidecar with this suffix is the same file as the output's."""
        sidecar = self.path.with_suffix(suffix).resolve()
        for source in self._inputs:
            if source.name and source.with_suffix(suffix).resolve() == sidecar:
                return source
        return None

    def _flush(self) -> None:
        if not self._pending:
            return
        frame = pd.concat(self._pending, ignore_index=True) if len(self._pending) > 1 else self._pending[0]
        self._pending, self._pending_rows = [], 0
        for start in range(0, max(len(frame), 1), 2 * BUFFER_ROWS):
            table = self._to_arrow(frame.iloc[start : start + 2 * BUFFER_ROWS])
            with reporting_failure(self.path):
                self._spool.add(table)
            if len(table):
                self._originals.append(pack(table))
            if "class" in table.column_names and len(self._seen_classes) <= MOST_CLASSES:
                self._seen_classes.update(pc.unique(table["class"].drop_null()).cast(pa.string()).to_pylist())
            if self._format is SHAPEFILE:
                self._check_shapefile_limits(table)

    def _to_arrow(self, frame: gpd.GeoDataFrame) -> pa.Table:
        columns = {}
        for name, values in frame.items():
            if name == frame.geometry.name:
                continue
            try:
                columns[str(name)] = pa.array(values, from_pandas=True)
            except pa.ArrowInvalid, pa.ArrowTypeError:  # Numbers and text in one column.
                columns[str(name)] = pa.array(values.astype("string"), from_pandas=True)
        return pa.table(columns | {GEOMETRY: self._to_wkb(np.asarray(frame.geometry.array))})

    def _to_wkb(self, shapes: np.ndarray) -> pa.Array:
        if self._geometry_type == "Point" and len(xy := shapely.get_coordinates(shapes)) == len(shapes):
            # This spares making a bytes object for each point, with the GIL held.
            points = np.empty(len(xy), _POINT_WKB)
            points["little_endian"], points["type"], points["xy"] = 1, 1, self._on_the_map(self._project(xy))
            fixed = pa.Array.from_buffers(pa.binary(points.itemsize), len(xy), [None, pa.py_buffer(points)])
            return fixed.cast(pa.binary())
        if self._transformer is not None:
            shapes = in_one_piece(shapely.transform(shapes, self._project), self._crs)
        return pa.array(shapely.to_wkb(self._on_the_map(shapes), output_dimension=2), pa.binary())

    def _on_the_map(self, places: np.ndarray) -> np.ndarray:
        """GeoJSON and KML allow no longitude past 180, so an outline across it is cut in two."""
        return near(places, self._crs, 0) if self._format.only_wgs84 else places

    def _project(self, xy: np.ndarray) -> np.ndarray:
        if self._transformer is None:
            return xy
        projected = np.column_stack(self._transformer.transform(xy[:, 0], xy[:, 1]))
        if not np.isfinite(projected).all():
            raise SettingError(
                f"The objects lie outside the area that {self._transformer.target_crs} can show. "
                "Choose another --crs."
            )
        return projected

    def _check_shapefile_limits(self, table: pa.Table) -> None:
        """Fail as soon as the rows cannot fit, rather than after the rest of the work."""
        self._geometry_bytes += table[GEOMETRY].nbytes
        row_bytes = 1
        for field in self._spool.schema:
            if pa.types.is_string(field.type):
                longest = pc.max(pc.binary_length(table[field.name].cast(pa.string()))).as_py() or 0
                if longest > SHAPEFILE_MAX_TEXT_BYTES:
                    raise OutputError(
                        f"Cannot write {self.path}: column {field.name!r} has text of {longest} bytes, and a "
                        f"Shapefile holds {SHAPEFILE_MAX_TEXT_BYTES}. Write a .gpkg instead."
                    )
                row_bytes += max(80, longest)
            elif field.name != GEOMETRY:
                row_bytes += 24 if pa.types.is_floating(field.type) else 18
        # A record in the .shp adds a header to its WKB and, unless it is a point, a bounding box.
        shape_bytes = self._geometry_bytes + self._spool.rows * (3 if self._geometry_type == "Point" else 39)
        if max(shape_bytes, row_bytes * self._spool.rows) > SHAPEFILE_MAX_BYTES:
            raise OutputError(
                f"Cannot write {self.path}: {self._spool.rows:,} objects pass the 2 GB limit of a Shapefile. "
                "Write a .gpkg or .parquet instead."
            )


def choose_crs(output_format: Format, source: CRS | None, requested: Any) -> CRS | None:
    if requested is None and not output_format.only_wgs84:
        return source
    try:
        target = WGS84 if requested is None else CRS.from_user_input(requested)
    except CRSError:
        raise SettingError(
            f"--crs {requested!r} is not a known CRS. Give a code such as EPSG:4326."
        ) from None
    if not (target.is_geographic or target.is_projected):
        raise SettingError(f"--crs {requested} is not a map CRS. Give a code such as EPSG:4326.")
    if output_format.only_wgs84 and not target.equals(WGS84, ignore_axis_order=True):
        raise SettingError(
            f"{output_format.name} is always in longitude and latitude, not {requested}. "
            "Leave out --crs, or write a .gpkg."
        )
    if not is_on_earth(source):
        need, remedy = (
            (output_format.name, "Write a .gpkg, .shp or .csv instead.")
            if output_format.only_wgs84
            else (f"--crs {requested}", "Leave out --crs.")
        )
        raise SettingError(
            f"{need} needs a place on Earth, and the image has no CRS that gives one. {remedy}"
        )
    return WGS84 if output_format.only_wgs84 else target


def _wkt(crs: CRS | None) -> str | None:
    return None if crs is None else crs.to_wkt()


def _transformer(source: CRS | None, target: CRS | None) -> Transformer | None:
    if source is None or target is None or source is target or source == target:
        return None
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise SettingError(
            f"There is no way from {source.name} to {target.name}. Choose another --crs."
        ) from None
