"""A south-up image turned north-up, so that the same ground gives the same objects whichever way it is stored."""

from dataclasses import replace

import numpy as np
from affine import Affine

from geoppd.base.window import Window
from geoppd.raster import Pixels, Raster


class Flipped(Raster):
    """The same open image, from its last row to its first."""

    def __init__(self, raster: Raster) -> None:
        vars(self).update(vars(raster))
        a, b, c, d, e, f = raster.grid.transform[:6]
        self.grid = replace(raster.grid, transform=Affine(a, b, c, d, -e, f + e * raster.grid.height))

    def read(self, window: Window) -> Pixels:
        height = self.grid.height
        values, valid = super().read(window._replace(top=height - window.bottom, bottom=height - window.top))
        return Pixels(np.flip(values, 1).copy(), None if valid is None else np.flip(valid, 0).copy())


def upright(raster: Raster) -> Raster:
    """The raster itself, unless its rows run from south to north."""
    transform = raster.grid.transform
    is_south_up = transform.e > 0 and transform.b == transform.d == 0 and raster.grid.bend is None
    return Flipped(raster) if is_south_up else raster
