"""Windows to estimate things from, in an order that depends on the image alone."""

from collections.abc import Iterator

import numpy as np

from geoppd.base.window import Window
from geoppd.raster.plane import WorkingGrid

SIDE = 256


def spread_windows(area: Window) -> Iterator[Window]:
    """Every cell of the area once, coarse to fine: a lattice of 3 x 3, then 9 x 9, and so on.

    Each round runs from the top down, so even a file stored in strips is decoded only a few times over.
    """
    rows, columns = -(-area.height // SIDE), -(-area.width // SIDE)
    seen = np.zeros((rows, columns), bool)
    count = 3
    while not seen.all():
        centres = (np.arange(count) + 0.5) / count
        for row in np.unique((centres * rows).astype(int)).tolist():
            for column in np.unique((centres * columns).astype(int)).tolist():
                if not seen[row, column]:
                    seen[row, column] = True
                    yield Window(
                        row * SIDE, column * SIDE, (row + 1) * SIDE, (column + 1) * SIDE
                    ).intersection(area)
        count *= 3


def sample(grid: WorkingGrid) -> Iterator[np.ndarray]:
    """The planes of each window that holds valid pixels, read only when asked for."""
    for window in spread_windows(grid.window):
        planes = grid.read(window)
        if not np.isnan(planes[0]).all():
            yield planes
