"""The area that was surveyed, gathered from the tiles."""

import math

import numpy as np
import shapely
from rasterio import features

from geoppd.base.window import Window
from geoppd.raster import PixelGrid

_MAX_CELLS_A_SIDE = 2048
_MIN_CELL = 4


class Footprint:
    """Which cells of a coarse lattice over the working grid have a valid pixel at their centre."""

    def __init__(self, area: Window) -> None:
        cell = max(math.ceil(max(area.shape) / _MAX_CELLS_A_SIDE), _MIN_CELL)
        self._edges = [np.append(np.arange(0, length, cell), length) for length in area.shape]
        self._centres = [(edges[:-1] + edges[1:]) // 2 for edges in self._edges]

    def blank(self, window: Window | None = None) -> np.ndarray:
        """A flag for each cell centred in the window, or for all, set to not surveyed."""
        rows, columns = self._centres if window is None else self.centres(window)
        return np.zeros((len(rows), len(columns)), bool)

    def cells(self, window: Window) -> Window:
        """The cells whose centres lie in a window of the working grid."""
        top, bottom = self._centres[0].searchsorted((window.top, window.bottom)).tolist()
        left, right = self._centres[1].searchsorted((window.left, window.right)).tolist()
        return Window(top, left, bottom, right)

    def centres(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns of those centres."""
        cells = self.cells(window)
        return self._centres[0][cells.top : cells.bottom], self._centres[1][cells.left : cells.right]

    def share(self, valid: np.ndarray) -> float:
        """How much of the image the valid cells cover."""
        heights, widths = (np.diff(edges) for edges in self._edges)
        return float(heights @ np.einsum("yx,x->y", valid, widths) / (heights.sum() * widths.sum()))

    def outline(self, valid: np.ndarray, step: tuple[float, float], grid: PixelGrid) -> shapely.MultiPolygon:
        """The valid cells as polygons on the map."""
        if valid.all():
            parts = [shapely.box(0, 0, valid.shape[1], valid.shape[0])]
        else:
            parts = [shapely.geometry.shape(part) for part, _ in features.shapes(valid.view(np.uint8), valid)]
        rows, columns = self._edges[0] * step[1], self._edges[1] * step[0]
        rows[-1], columns[-1] = grid.height, grid.width

        def to_map(corners: np.ndarray) -> np.ndarray:
            x = np.interp(corners[:, 0], np.arange(len(columns)), columns)
            y = np.interp(corners[:, 1], np.arange(len(rows)), rows)
            return np.column_stack(grid.to_map(x, y))

        # Extra vertices let long edges bend with control points, or later into another CRS.
        outline = shapely.segmentize(shapely.MultiPolygon(parts), max(valid.shape) / 8)
        return shapely.MultiPolygon(
            list(shapely.get_parts(shapely.transform(outline, to_map))) if parts else []
        )
