"""Telling whether an image, a result or the settings have changed."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import Request, urlopen

from geoppd._version import __version__
from geoppd.destination import PathLike
from geoppd.errors import InputError
from geoppd.settings import Settings
from geoppd.survey.zone_layers import with_zones_read
from geoppd.units import ObjectSize

if TYPE_CHECKING:
    from geoppd.raster import Raster

HASHED_BYTES = 64 << 20
"""A file up to this size is known by its content, and a larger one by its size, time and first megabyte."""

# A GIS adds these when it shows an image. What they can change is in the header.
_DERIVED = (".aux.xml", ".ovr")
_HTTP_TIMEOUT_S = 30


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def stamp(path: PathLike) -> list[Any] | None:
    """What a file system or a web server says of a file's version, without reading it. None if nothing."""
    try:
        if os.fspath(path).lower().startswith(("http://", "https://")):
            with urlopen(Request(os.fspath(path), method="HEAD"), timeout=_HTTP_TIMEOUT_S) as reply:
                size, *versions = map(reply.headers.get, ("Content-Length", "Last-Modified", "ETag"))
            return [size, *versions] if any(versions) else None
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    # The time of the last change of status gives away a program that puts the modification time back.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def file_digest(path: Path) -> str:
    """Stays the same when a file of up to `HASHED_BYTES` is touched or copied."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= HASHED_BYTES:
                return hashlib.file_digest(file, "sha256").hexdigest()
            start = hashlib.sha256(file.read(1 << 20)).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return digest([status.st_size, status.st_mtime_ns, start])


def image_digest(raster: Raster, *, by_content: bool = True) -> str | None:
    """Changes with an image's pixels or georeferencing. None where nothing would tell of a change."""
    files = [file for file in raster.files if not file.name.lower().endswith(_DERIVED)]
    versions = [file_digest(file) if by_content and file.is_file() else stamp(file) for file in files]
    if not files:
        versions = [None if raster.path is None else stamp(raster.path)]
    if None in versions:
        return None
    header, grid = raster.header, raster.header.grid
    crs = None if grid.crs is None else grid.crs.srs
    return digest([versions, grid.transform[:6], grid.bend, crs, header.labels, header.nodata])


def model_digest(model: Any) -> str | None:
    return file_digest(Path(model).expanduser()) if isinstance(model, str | os.PathLike) else None


def settings_digest(settings: Settings) -> str:
    """Changes with the settings, the content of the files that they name, and the version of geoppd."""
    settings = with_zones_read(settings)
    numbers = ("threshold", "max_overlap", "overlap_cost")
    values: dict[str, Any] = vars(settings) | {
        "version": __version__,
        "size": settings.size and str(ObjectSize.parse(settings.size)),
        "polarity": settings.polarity or (None if settings.model else "auto"),
        "model": model_digest(settings.model),
        "zones": settings.zones and settings.zones.digest,
        "exclude": settings.exclude and settings.exclude.digest,
        "zone_column": None,
    }
    return digest(values | {name: float(values[name]) for name in numbers if values[name] is not None})
