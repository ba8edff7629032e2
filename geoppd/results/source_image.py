"""The image that a result was made from, found again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS

from geoppd.base.digests import file_digest
from geoppd.base.errors import InputError
from geoppd.base.file_names import base_name
from geoppd.base.presence import is_file
from geoppd.base.units import parse_length
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.raster.gdal import is_remote
from geoppd.vector.record import DetectionRecord


def recorded_grid(record: DetectionRecord | None) -> PixelGrid | None:
    if record is None:
        return None
    image, crs = record.image, CRS.from_wkt(record.image.crs) if record.image.crs else None
    resolution = parse_length(record.resolution, "resolution").value if record.resolution else None
    return PixelGrid(image.width, image.height, Affine(*image.transform), crs, resolution, bend=image.bend)


def open_source_image(
    record: DetectionRecord | None, image: Any, folder: Path, find: bool = True
) -> Raster | None:
    """The image that was given, which must fit the record, or else one that is found and does.

    It is looked for where it was, and then in the result's `folder`.
    """
    grid = recorded_grid(record)
    if image is not None:
        raster = open_raster(image)
        if grid is not None and not _is_same_grid(raster.grid, grid):
            raster.close()
            raise InputError(
                f"{raster.name} does not have the size and place of the image that the result was made from, "
                f"which has {grid.width:,} x {grid.height:,} pixels. Give that image, or an exact copy."
            )
        return raster
    recorded = record.image.path if record and find else None
    if not recorded or grid is None:
        return None
    # A result may come from someone else, so an address in it is never fetched.
    for path in [Path(recorded)] * (not is_remote(recorded)) + [folder / base_name(recorded)]:
        try:
            raster = open_raster(path)
        except InputError:
            continue
        if _is_same_grid(raster.grid, grid):
            return raster
        raster.close()
    return None


def find_model(record: DetectionRecord, folder: Path) -> Path | None:
    """The model's file where it was, or in the result's `folder` or the image's, if it is still the same."""
    if (model := record.summary.model) is None:
        return None
    given = str(record.settings.get("model"))
    folders = folder, folder.parent, Path(record.image.path or "").parent
    paths = [
        Path(given).expanduser(),
        *(each / name for each in folders for name in (given, base_name(given))),
    ]
    return next((path for path in paths if is_file(path) and file_digest(path) == model.sha256), None)


def _is_same_grid(first: PixelGrid, second: PixelGrid) -> bool:
    corners = [0, first.width, 0], [0, 0, first.height]
    there = replace(second, bend=None).to_pixel(*replace(first, bend=None).to_map(*corners))
    return first.window == second.window and np.allclose(there, corners, atol=0.5)
