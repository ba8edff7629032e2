"""What a result says about itself: settings, summary and the area that was surveyed."""

import json
from pathlib import Path
from typing import Any

import shapely
from pyproj import CRS

from geoppd.base.errors import InputError

FORMAT_VERSION = 1
SIDECAR_SUFFIX = ".geoppd.json"


def sidecar_path(path: Path) -> Path:
    """Named after the whole file name, so that nests.shp and nests.csv each have their own."""
    return path.with_name(path.name + SIDECAR_SUFFIX)


def describe(
    record: dict[str, Any],
    footprint: shapely.Geometry | None,
    *,
    source_crs: CRS | None,
    layer_crs: CRS | None,
    columns: dict[str, str],
) -> dict[str, Any]:
    """The JSON object that is stored with a layer. `columns` maps each column's name to its Arrow type."""
    area = None
    if footprint is not None:
        area = {"crs": _wkt(source_crs), "wkt": shapely.to_wkt(footprint, rounding_precision=-1)}
    return {
        "format_version": FORMAT_VERSION,
        "record": record,
        "crs": _wkt(layer_crs),
        "columns": columns,
        "footprint": area,
    }


def of_detection(record: dict[str, Any] | None) -> dict[str, Any] | None:
    """The record if it places an image, which those of `select`, `evaluate` and an audit do not."""
    return record if record and "transform" in record.get("image", ()) else None


def _wkt(crs: CRS | None) -> str | None:
    return None if crs is None else crs.to_wkt()


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON that takes NumPy values as numbers, and paths and the like as text."""
    return json.dumps(value, indent=indent, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def parse(text: str | bytes, path: Path) -> dict[str, Any]:
    """Read what `describe` made, refusing a newer format. `path` is named in messages."""
    try:
        description = json.loads(text)
        version = description["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is in result format {version}, and this geoppd reads up to {FORMAT_VERSION}. "
                "Upgrade geoppd."
            )
        return (
            {"footprint": None}
            | description
            | {key: description[key] for key in ("record", "crs", "columns")}
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The record in {path} is damaged ({error!r}). Run the detection again.") from error
