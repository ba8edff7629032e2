"""Where pixels lie on the map, and how large they are on the ground."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyproj
from affine import Affine
from numpy.polynomial.chebyshev import chebval2d
from numpy.typing import ArrayLike

from geoppd.base.geodesy import geodesic_steps
from geoppd.base.window import Window
from geoppd.base.wrapping import near

PHOTO_TRANSFORM = Affine(1, 0, 0, 0, -1, 0)
"""Where QGIS draws an image that has no georeferencing: one unit a pixel, downwards from the origin."""

_MAX_CELLS_A_SIDE = 64
_MIN_CELL_PX = 256
_INVERSION_ROUNDS = 30


@dataclass(frozen=True)
class PixelGrid:
    """The pixels of an image, without their values. The first pixel's centre is at x, y = 0.5, 0.5.

    Attributes
    ----------
    width, height
        In pixels.
    transform
        From pixels to the map. With control points or RPCs it is the best affine fit; `to_map` is exact.
    crs
        The horizontal system of the map, if known.
    resolution
        The side of a pixel on the ground, in metres. When given, it overrides what `crs` implies.
    bend
        Chebyshev coefficients, (2, n, n) as nested lists, of the shift in pixels that precedes `transform`.
    """

    width: int
    height: int
    transform: Affine = PHOTO_TRANSFORM
    crs: pyproj.CRS | None = None
    resolution: float | None = None
    bend: list[list[list[float]]] | None = field(default=None, hash=False, repr=False)

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @cached_property
    def pixel_size(self) -> tuple[float, float] | None:
        """Metres on the ground of one step along x and along y, at the centre. None if unknown."""
        steps = self._measure_steps(np.array([self.width / 2]), np.array([self.height / 2]))
        if steps is None:
            return None
        # Rounding drops the noise of the geodesic, so that a shifted copy of an image has the same size.
        along_x, along_y = (float(f"{length:.6g}") for length in np.hypot(*steps[0]))
        return (along_x, along_y) if along_x > 0 and along_y > 0 else None

    def to_map(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Map coordinates of pixel positions."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        if self.bend is not None:
            shift_x, shift_y = self._shift(x, y)
            x, y = x + shift_x, y + shift_y
        return _apply(self.transform, x, y)

    def to_pixel(self, map_x: ArrayLike, map_y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Pixel positions of map coordinates. A longitude is taken in the turn of the globe nearest the image."""
        places = np.stack(np.broadcast_arrays(map_x, map_y), axis=-1, dtype=float)
        centre, _ = self.transform @ (self.width / 2, self.height / 2)
        places = near(places.reshape(-1, 2), self.crs, centre).reshape(places.shape)
        x, y = bent_x, bent_y = _apply(~self.transform, places[..., 0], places[..., 1])
        if self.bend is not None:
            for _ in range(_INVERSION_ROUNDS):
                shift_x, shift_y = self._shift(x, y)
                x, y = bent_x - shift_x, bent_y - shift_y
        return x, y

    def ground_steps(self, x: ArrayLike, y: ArrayLike) -> np.ndarray | None:
        """Metres on the ground for a step of one pixel, near each point.

        Returns
        -------
        (n, 2, 2), or None if the pixel size is unknown. ``steps[i] @ (dx, dy)`` is (east, north), by true
        north where there is a CRS. The value is that of the fixed cell of the image that holds the point.
        """
        steps = self._cell_steps
        if steps is None:
            return None
        rows, columns = steps.shape[:2]
        row = np.clip(np.ravel(y) * (rows / self.height), 0, rows - 1).astype(np.intp)
        column = np.clip(np.ravel(x) * (columns / self.width), 0, columns - 1).astype(np.intp)
        return steps.reshape(-1, 2, 2).take(row * columns + column, axis=0)

    @cached_property
    def _cell_steps(self) -> np.ndarray | None:
        if self.pixel_size is None:
            return None
        x, y = np.meshgrid(_cell_centres(self.width), _cell_centres(self.height))
        steps = self._measure_steps(x.ravel(), y.ravel())
        return None if steps is None else steps.reshape(*x.shape, 2, 2)

    def _shift(self, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        # A polynomial means nothing outside the image, so the shift stays as it is at the border.
        u, v = np.broadcast_arrays(
            np.clip(2 * x / self.width - 1, -1, 1), np.clip(2 * y / self.height - 1, -1, 1)
        )
        return [chebval2d(u, v, coefficients) for coefficients in np.asarray(self.bend)]

    def _measure_steps(self, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
        map_x, map_y = self.to_map([x, x + 1, x], [y, y, y + 1])
        map_steps = np.stack([map_x[1:] - map_x[0], map_y[1:] - map_y[0]]).transpose(2, 0, 1)
        steps = None
        if self.crs is not None:
            steps = geodesic_steps(self.crs, map_x, map_y)
            if not self.crs.is_geographic:
                # Local systems, and places outside a projection's domain, have only their unit to go by.
                steps = _finite_or(steps, map_steps * self.crs.axis_info[0].unit_conversion_factor)
        if self.resolution is None:
            return steps
        steps = _finite_or(steps, map_steps)
        return steps * (self.resolution / np.linalg.norm(steps, axis=1, keepdims=True))


def _finite_or(steps: np.ndarray | None, otherwise: np.ndarray) -> np.ndarray:
    return otherwise if steps is None else np.where(np.isfinite(steps), steps, otherwise)


def _apply(transform: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return transform.a * x + transform.b * y + transform.c, transform.d * x + transform.e * y + transform.f


def _cell_centres(length: int) -> np.ndarray:
    count = min(math.ceil(length / _MIN_CELL_PX), _MAX_CELLS_A_SIDE)
    return (np.arange(count) + 0.5) * (length / count)
