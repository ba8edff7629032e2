"""Part of a raster as a picture for people."""

import numpy as np
from PIL import Image

from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.window import Window

_MASKED_GREY = 225


def picture(raster: Raster, window: Window, shape: tuple[int, int]) -> np.ndarray:
    """The window at `shape` (rows, columns), as 8-bit (rows, columns, 3) in natural colour where there is one.

    Bytes are shown as they are, and other pixel types are stretched. Masked ground is pale grey.
    """
    names = [band.name for band in raster.bands]
    colours = ("red", "green", "blue")
    shown = [names.index(colour) for colour in colours] if set(colours) <= set(names) else [0, 0, 0]
    step = 1 << max(int(np.log2(max(window.height / shape[0], 1))), 0)
    grid = WorkingGrid(raster, np.eye(len(names))[shown], (step, step), rows_kept=0)
    binned = Window(
        window.top // step, window.left // step, -(-window.bottom // step), -(-window.right // step)
    )
    values = grid.read(binned)
    masked = np.isnan(values)
    if raster.dtype != np.uint8 and not masked.all():
        low, high = np.percentile(values[~masked], (0.1, 99.9))
        values = (values - low) * (255 / (high - low or 1))
    colour = np.where(masked, _MASKED_GREY, values.clip(0, 255)).astype(np.uint8).transpose(1, 2, 0)
    left, top = window.left / step - binned.left, window.top / step - binned.top
    box = (left, top, left + window.width / step, top + window.height / step)
    return np.asarray(Image.fromarray(colour).resize(shape[::-1], Image.Resampling.BICUBIC, box))
