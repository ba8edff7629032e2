"""A sample of the ground of some images, read on a model's working grid."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from geoppd.base.window import Window
from geoppd.fitting.patches import CONTEXT
from geoppd.fitting.scoring import candidates_in, thinned
from geoppd.models.proposing import DefaultModel
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid

VIEW_SIDE = 128


class View(NamedTuple):
    """A square of an image's working grid, with `CONTEXT` around it, and how many such squares it stands for."""

    raster: Raster
    window: Window
    step: tuple[float, float]
    planes: np.ndarray
    weight: float

    @property
    def box(self) -> shapely.Polygon:
        """The part of the image that it shows, in the image's pixels."""
        window, grid = self.window, self.raster.grid
        corners = np.multiply([window.left, window.top, window.right, window.bottom], 2 * self.step)
        return shapely.box(*np.minimum(corners, 2 * [grid.width, grid.height]))

    def objects(self, model: DefaultModel) -> np.ndarray:
        """Candidates that exclude each other no longer, strongest first, in the working grid's pixels."""
        return thinned(candidates_in(self.planes, self.window, model, self.raster), model)


def views_of(rasters: Sequence[Raster], model: DefaultModel, most: int, seed: int = 0) -> Iterator[View]:
    """Up to `most` squares, spread evenly over the images. Those that are wholly masked are passed over."""
    steps = [model.working_scale(raster.grid)[0] for raster in rasters]
    areas = [
        Window(0, 0, round(r.grid.height / step[1]), round(r.grid.width / step[0]))
        for r, step in zip(rasters, steps, strict=True)
    ]
    shapes = np.array([[math.ceil(side / VIEW_SIDE) for side in area.shape] for area in areas]).clip(1)
    ends = np.cumsum(shapes.prod(axis=1))
    # One from each run of squares in reading order, so that a file in strips is still read from the top down.
    bounds = np.linspace(0, ends[-1], min(most, ends[-1]) + 1).astype(int)
    chosen = np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])
    image_of = np.searchsorted(ends, chosen, side="right")
    for index in np.unique(image_of):
        with rasters[index] as raster:
            grid = WorkingGrid(raster, model.for_bands(raster).weights, steps[index])
            for square in chosen[image_of == index] - ends[index] + shapes[index].prod():
                top, left = (VIEW_SIDE * int(each) for each in divmod(square, shapes[index, 1]))
                window = Window(top, left, top + VIEW_SIDE, left + VIEW_SIDE)
                planes = grid.read(window.padded(CONTEXT))
                if not np.isnan(planes[0, CONTEXT:-CONTEXT, CONTEXT:-CONTEXT]).all():
                    yield View(raster, window, steps[index], planes, ends[-1] / len(chosen))
