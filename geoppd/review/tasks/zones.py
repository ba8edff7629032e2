"""Zones and exclusions from a GIS layer, in the pixels of the images that they lie on."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoppd.base.errors import InputError
from geoppd.raster.grid import PHOTO_TRANSFORM
from geoppd.review.facts import Zone, coordinates_of
from geoppd.review.layer import NO_ID
from geoppd.review.sheet import Sheet
from geoppd.review.work import Moment, Work
from geoppd.vector.shapes import polygons_of
from geoppd.zones.layers import ZoneLayer, read_exclusions, read_zones
from geoppd.zones.placement import Zones

MOST_ZONES, MOST_VERTICES = 5000, 500_000


def read(moment: Moment, path: Path, kind: str, image: int) -> list[Zone]:
    """A layer with a CRS goes on every image that it meets, and any other on this `image`."""
    work = Work(moment, counts=False)
    layer = read_zones(path) if kind == "zone" else read_exclusions(path)
    if len(layer.shapes) > MOST_ZONES or shapely.get_num_coordinates(layer.shapes).sum() > MOST_VERTICES:
        raise InputError(
            f"A review takes {MOST_ZONES:,} polygons with {MOST_VERTICES:,} corners. Simplify {path}."
        )
    mapped = [sheet for sheet in work.sheets if sheet.image.crs_name and layer.crs is not None]
    sheets = mapped or [work.sheets[image]]
    if not any(zones_on(sheet, layer, kind, keep_all=False) for sheet in sheets):
        raise InputError(f"Nothing in {path} lies on the image. Check that it is of this site, and its CRS.")
    if kind == "zone" and len(sheets) * len(layer.shapes) > 10 * MOST_ZONES:
        raise InputError(f"{path} has too many zones for {len(sheets):,} images. Give them to geoppd batch.")
    # An image with no zones would count all its ground, so each gets them all.
    return [zone for sheet in sheets for zone in zones_on(sheet, layer, kind, keep_all=kind == "zone")]


def zones_on(sheet: Sheet, layer: ZoneLayer, kind: Any, *, keep_all: bool) -> list[Zone]:
    """Those that meet the image or, if `keep_all`, all that its map can show."""
    grid = sheet.grid
    is_photo = grid.crs is None and grid.transform == PHOTO_TRANSFORM
    shapes = Zones(layer, None, grid.crs, is_photo, near=grid.transform.c).shapes
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(grid.to_pixel(*xy.T)))
    shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    names = layer.names or [f"exclusion {number + 1}" for number in range(len(shapes))]
    whole = shapely.box(0, 0, grid.width, grid.height)
    return [
        Zone(NO_ID, sheet.image.id, name, kind, coordinates_of(polygons_of(shape)))
        for name, shape in zip(names, shapes, strict=True)
        if shape.area > 0 and (keep_all or shape.intersects(whole))
    ]
