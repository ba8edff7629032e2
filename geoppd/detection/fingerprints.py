"""Telling whether an image or the settings have changed."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoppd._version import __version__
from geoppd.base.digests import digest, file_digest, stamp
from geoppd.base.units import ObjectSize
from geoppd.detection.inputs import with_zones_read
from geoppd.detection.settings import OPTIONS, Settings

if TYPE_CHECKING:
    from geoppd.raster import Raster


# A GIS adds these when it shows an image. What they can change is in the header.
_DERIVED = (".aux.xml", ".ovr")
_WEIGHTS = (".onnx", ".model", ".npz")


def image_digest(raster: Raster, *, by_content: bool = True) -> str | None:
    """Changes with an image's pixels or georeferencing. None where nothing would tell of a change."""
    files = [file for file in raster.files if not file.name.lower().endswith(_DERIVED)]
    versions = [file_digest(file) if by_content and file.is_file() else stamp(file) for file in files]
    if not files:
        versions = [None if raster.header.address is None else stamp(raster.header.address)]
    if None in versions:
        return None
    header, grid = raster.header, raster.header.grid
    crs = None if grid.crs is None else grid.crs.srs
    return digest([versions, grid.transform[:6], grid.bend, crs, header.labels, header.nodata])


def model_digest(model: Any) -> str | None:
    return file_digest(Path(model).expanduser()) if isinstance(model, str | os.PathLike) else None


def maker_digest() -> str:
    """Changes with the version of geoppd, and with the weights that it comes with."""
    return digest([__version__, _weights_digest()])


@cache
def _weights_digest() -> str:
    # Read as bytes, so that a batch with nothing to do loads no network.
    files = Path(__file__).parents[1].rglob("*")
    return digest(sorted(file_digest(file) for file in files if file.suffix in _WEIGHTS))


def settings_digest(settings: Settings) -> str:
    """Changes with the settings, the content of the files that they name or imply, and the version."""
    settings = with_zones_read(settings)
    numbers = [name for name, option in OPTIONS.items() if option.kind is float]
    values: dict[str, Any] = settings.options | {
        "version": __version__,
        "size": settings.size and str(ObjectSize.parse(settings.size)),
        "polarity": settings.polarity or (None if settings.model else "auto"),
        "model": model_digest(settings.model),
        "zones": settings.zones and settings.zones.digest,
        "exclude": settings.exclude and settings.exclude.digest,
        "zone_column": None,
    }
    if settings.model is None and settings.evidence != "contrast":
        values["model"] = _weights_digest()
    return digest(values | {name: float(values[name]) for name in numbers if values[name] is not None})
