"""Zones and exclusions from a file that the page sends."""

import shutil
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import BinaryIO

from msgspec.structs import replace

from geoppd.base.destination import reporting_failure, staging_folder
from geoppd.base.errors import GeoppdError, SettingError
from geoppd.review.facts import Zone
from geoppd.review.journal import Entry
from geoppd.review.session import Session

_LAYERS = (".gpkg", ".geojson", ".json", ".kml", ".kmz", ".fgb", ".parquet", ".zip", ".shp")
_PARTS = (".shx", ".dbf", ".prj", ".cpg")


def load_zones(session: Session, image: int, kind: str, files: Sequence[tuple[str, BinaryIO]]) -> None:
    """Of a file's name only a known suffix is used."""
    by_suffix = [(PurePosixPath(name).suffix.lower(), name, file) for name, file in files]
    layers = [(suffix, name) for suffix, name, _ in by_suffix if suffix in _LAYERS]
    if len(layers) != 1:
        raise SettingError(
            "Choose one layer of polygons: a GeoPackage, GeoJSON, KML, FlatGeobuf or GeoParquet file, or all the "
            "parts of a Shapefile."
        )
    (main, name), sheet, own = layers[0], session.sheet(image), session.work.own
    with reporting_failure(own), staging_folder(own / "upload") as folder:
        for suffix, _, file in by_suffix:
            if suffix in (main, *_PARTS):
                with (folder / f"layer{suffix}").open("wb") as copy:
                    shutil.copyfileobj(file, copy)
        path = folder / f"layer{main}"
        arguments = "zones:read", session.work.now, path, kind, sheet.image.id
        try:
            zones, warnings = session.wait_for(
                session.quick, "Reading zones", lambda job: job.call(*arguments)
            )
        except GeoppdError as error:
            raise type(error)(str(error).replace(str(path), name).replace(path.name, name)) from error
    with session.lock:
        numbered = [replace(zone, id=session.work.facts.new_id(Zone)) for zone in zones]
        session.commit(Entry(f"Load {kind}s", [*numbered]))
        session.tell("warning", [text.replace(str(path), name) for text in warnings])
