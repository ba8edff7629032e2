"""What a run reads: its image as a record describes it, and the files that its settings name."""

import os
from dataclasses import replace
from pathlib import Path

from geoppd.detection.settings import Settings
from geoppd.raster import Raster
from geoppd.vector.record import ImageRecord
from geoppd.zones.layers import read_exclusions, read_zones


def image_record(raster: Raster) -> ImageRecord:
    grid, bands = raster.grid, [band.name for band in raster.bands]
    crs = None if grid.crs is None else grid.crs.to_wkt()
    pixel = None if grid.pixel_size is None else list(map(float, grid.pixel_size))
    return ImageRecord(
        raster.name, raster.path, grid.width, grid.height, bands, crs, [*grid.transform[:6]], pixel
    )


def with_zones_read(settings: Settings) -> Settings:
    """The settings, with a `ZoneLayer` for any zones and any exclusions."""
    return replace(
        settings,
        zones=None if settings.zones is None else read_zones(settings.zones, settings.zone_column),
        exclude=None if settings.exclude is None else read_exclusions(settings.exclude),
    )


def input_files(settings: Settings) -> list[Path]:
    """The model, zone and exclusion files, which no output may replace."""
    settings = with_zones_read(settings)
    model = [Path(settings.model).expanduser()] if isinstance(settings.model, str | os.PathLike) else []
    return model + [file for layer in (settings.zones, settings.exclude) if layer for file in layer.files]
