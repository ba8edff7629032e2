"""Zones and exclusions as the user drew them: read from a layer, stored with a result, put on an image's map."""

import base64
import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import geopandas
import numpy as np
import pandas
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from geoppd.base.errors import InputError, SettingError
from geoppd.base.tables import column_key
from geoppd.vector.formats import SHAPEFILE_PARTS
from geoppd.vector.layers import LayerSource, as_name, files_of, read_polygons, reproject, source_name
from geoppd.vector.record import DetectionRecord, ZonesRecord, as_plain

NAME_COLUMNS = ("zone", "zone_name", "name", "section", "subcolony", "colony", "label", "zone_id")
"""Tried in this order. After them come the first column of text that differs between rows, and `id`."""


@dataclass(frozen=True, eq=False)
class ZoneLayer:
    """Valid polygons in their own CRS. Zones have a name each, all different; exclusions have none."""

    names: list[str]
    shapes: np.ndarray
    crs: CRS | None
    source: str
    files: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return self.source

    @cached_property
    def record(self) -> ZonesRecord:
        wkb = base64.b64encode(shapely.to_wkb(shapely.geometrycollections(self.shapes), byte_order=1))
        return ZonesRecord(
            self.source, self.names, None if self.crs is None else self.crs.to_wkt(), wkb.decode()
        )

    @classmethod
    def from_record(cls, record: ZonesRecord) -> Self:
        try:
            shapes = shapely.get_parts(shapely.from_wkb(base64.b64decode(record.wkb)))
            crs = None if record.crs is None else CRS.from_wkt(record.crs)
            return cls(record.names, shapes, crs, record.source)
        except (shapely.errors.ShapelyError, CRSError, ValueError) as error:
            raise InputError(
                "The zones stored with the result are damaged. Give them with --zones, or run the detection again."
            ) from error

    @cached_property
    def digest(self) -> str:
        """Changes with the names, shapes or CRS, and not when the file is merely moved or saved again."""
        return hashlib.sha256(json.dumps(as_plain(self.record) | {"source": None}).encode()).hexdigest()

    def shapes_in(self, crs: CRS | None, *, is_photo: bool) -> np.ndarray:
        """The shapes on an image's map. One that lies beyond what `crs` can show is empty."""
        _, bottom, _, top = shapely.total_bounds(self.shapes)
        if is_photo and top > -bottom:
            # A GIS draws a plain photo below the x axis, and other programs count rows down from it.
            return shapely.transform(self.shapes, lambda xy: xy * (1, -1))
        if self.crs is None and self.files and crs is not None and crs.is_projected and self._is_in_degrees():
            # As an exclusion, it would miss the image and leave nothing out.
            raise InputError(
                f"{self.source} has no CRS. Its coordinates look like degrees, and the image is in {crs.name}. "
                "Assign the right CRS to it, which for a Shapefile is in its .prj."
            )
        if crs is None or self.crs is None or self.crs == crs:
            return self.shapes
        if self.crs.is_geographic and max(top, -bottom) > 100:
            raise InputError(
                f"{self.source} says that its CRS is {self.crs.name}, but its coordinates are not degrees. "
                "Assign the right CRS to it."
            )
        corners = reproject(shapely.extract_unique_points(self.shapes), self.crs, crs)
        coordinates, owner = shapely.get_coordinates(corners, return_index=True)
        shown = np.ones(len(self.shapes), bool)
        shown[owner[np.isnan(coordinates[:, 0])]] = False
        shapes = np.full(len(self.shapes), shapely.Polygon())
        moved = reproject(self.shapes[shown], self.crs, crs)
        shapes[shown] = shapely.make_valid(moved, method="structure", keep_collapsed=False)
        return shapes

    def _is_in_degrees(self) -> bool:
        """In metres, these would be shapes of under a metre, beside the origin of the map."""
        bounds = shapely.bounds(self.shapes)
        return bool(
            (np.abs(bounds) <= (360, 90, 360, 90)).all() and (bounds[:, 2:] - bounds[:, :2] < 1).all()
        )


def read_zones(source: LayerSource | ZoneLayer, column: str | None = None) -> ZoneLayer:
    """Read named polygons. Those that share a name are one zone, and one with no name goes by its row."""
    if isinstance(source, ZoneLayer):
        return source
    frame = read_polygons(source, prefer="zones")
    column = _name_column(frame, column, source)
    given = [""] * len(frame) if column is None else map(as_name, frame[column])
    rows: dict[str, list[shapely.Geometry]] = {}
    for row, (name, shape) in enumerate(zip(given, frame.geometry, strict=True), 1):
        rows.setdefault(name or (str(row) if column is None else f"unnamed {row}"), []).append(shape)
    shapes = [parts[0] if len(parts) == 1 else shapely.union_all(parts) for parts in rows.values()]
    return ZoneLayer(list(rows), np.array(shapes), frame.crs, source_name(source), _files(source))


def read_exclusions(source: LayerSource | ZoneLayer) -> ZoneLayer:
    if isinstance(source, ZoneLayer):
        return source
    frame = read_polygons(source, prefer="exclude")
    return ZoneLayer([], np.asarray(frame.geometry.array), frame.crs, source_name(source), _files(source))


def stored_layers(record: DetectionRecord | None) -> tuple[ZoneLayer | None, ...]:
    """The zones and the exclusions of a result, as far as it has them."""
    stored = (None, None) if record is None else (record.zones, record.exclude)
    return tuple(None if layer is None else ZoneLayer.from_record(layer) for layer in stored)


def _name_column(frame: geopandas.GeoDataFrame, wanted: str | None, source: LayerSource) -> Any:
    columns = [name for name in frame.columns if name != frame.geometry.name]
    if wanted is not None:
        for name in columns:
            if column_key(str(name)) == column_key(wanted):
                return name
        raise SettingError(
            f"{source_name(source)} has no column {wanted!r}. Its columns are: {', '.join(map(str, columns))}."
        )
    filled = {column_key(str(name)): name for name in columns if any(map(as_name, frame[name]))}
    # One text in every row, such as the surveyor's name, would merge all the zones.
    texts = [
        key
        for key, name in filled.items()
        if pandas.api.types.infer_dtype(frame[name]) == "string"
        and frame[name].nunique() >= min(len(frame), 2)
    ]
    return next((filled[key] for key in (*NAME_COLUMNS, *texts, "id") if key in filled), None)


def _files(source: LayerSource) -> tuple[Path, ...]:
    files = files_of(source)
    shapefiles = (path for path in files if path.suffix.lower() == ".shp")
    return *files, *(path.with_suffix(suffix) for path in shapefiles for suffix in SHAPEFILE_PARTS)
