"""Part of a raster as a picture for people."""

import math
from contextlib import suppress
from itertools import islice

import numpy as np
from PIL import Image

from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.raster import Raster, gdal
from geoppd.raster.files import FileSource
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.sample import sample

MASKED_GREY = 225
_PERCENTILES, _SAMPLED_WINDOWS = (0.1, 99.9), 25
_COLOURS = ("red", "green", "blue")


def picture(
    raster: Raster,
    window: Window,
    shape: tuple[int, int],
    masked: int = MASKED_GREY,
    stretch: tuple[float, float] | None = None,
) -> np.ndarray:
    """The window at `shape` (rows, columns), as 8-bit (rows, columns, 3) in natural colour where there is one.

    Bytes are shown as they are, and other pixel types are stretched, over the window's own values unless
    `stretch` gives those of black and white. Masked ground has the grey `masked`.
    The pixels come from the file's overviews if it has any, and are otherwise averaged as they are decoded,
    so memory follows `shape` and not the window.
    """
    shrink = max(window.height / shape[0], window.width / shape[1], 1)
    overview = _overview(raster, shrink)
    if overview is None:
        return _reduce(raster, np.array(window, float), shape, shrink, masked, stretch)
    with overview:
        scale = np.divide(overview.grid.window.shape, raster.grid.window.shape)
        return _reduce(overview, np.tile(scale, 2) * window, shape, shrink * scale.max(), masked, stretch)


def stretch_of(raster: Raster) -> tuple[float, float] | None:
    """Black and white from a sample of the whole image, so that its pictures match. None if they always do."""
    if raster.dtype == np.uint8:
        return None
    windows = islice(sample(_shown(raster, 1)), _SAMPLED_WINDOWS)
    values = np.concatenate([[], *(planes[~np.isnan(planes)] for planes in windows)])
    return tuple(np.percentile(values, _PERCENTILES).tolist()) if len(values) else None


def overview_factors(raster: Raster) -> list[int]:
    """How many times smaller each of the file's overviews is."""
    if (address := raster.header.address) is not None:
        with suppress(InputError), gdal.reading(raster.name), gdal.open_dataset(address) as dataset:
            return dataset.overviews(1) if dataset.shape == raster.grid.window.shape else []
    return []


def _overview(raster: Raster, shrink: float) -> Raster | None:
    """The coarsest of the file's overviews that is fine enough. One that cannot be opened is not needed."""
    if (address := raster.header.address) is None or shrink < 2:
        return None
    factors = overview_factors(raster)
    with suppress(InputError):
        if usable := [factor for factor in factors if factor <= shrink]:
            overview = Raster(FileSource(address, raster.name, overview_level=factors.index(max(usable))))
            if overview.bands == raster.bands:
                return overview
            overview.close()
    return None


def _shown(raster: Raster, step: int) -> WorkingGrid:
    names = [band.name for band in raster.bands]
    shown = [names.index(colour) for colour in _COLOURS] if set(_COLOURS) <= set(names) else [0]
    return WorkingGrid(raster, np.eye(len(names))[shown], (step, step), rows_kept=0)


def _reduce(
    raster: Raster,
    edges: np.ndarray,
    shape: tuple[int, int],
    shrink: float,
    masked: int,
    stretch: tuple[float, float] | None,
) -> np.ndarray:
    """`edges` are those of a `Window`, and need not be whole."""
    step = 2 ** max(math.floor(math.log2(shrink)), 0)
    top, left, bottom, right = (edges / step).tolist()
    binned = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    values = _shown(raster, step).read(binned)
    is_masked = np.isnan(values)
    if raster.dtype != np.uint8 and not is_masked.all():
        low, high = stretch or np.percentile(values[~is_masked], _PERCENTILES)
        values -= low
        values *= 255 / (high - low or 1)
    values[is_masked] = masked
    planes = values.clip(0, 255, out=values).astype(np.uint8)
    colour = np.broadcast_to(planes, (3, *binned.shape)).transpose(1, 2, 0)
    box = (left - binned.left, top - binned.top, right - binned.left, bottom - binned.top)
    return np.asarray(Image.fromarray(colour).resize(shape[::-1], Image.Resampling.BICUBIC, box))
