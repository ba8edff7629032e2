"""The contrast of any ellipse in one block of the image."""

import numpy as np
from numpy.typing import ArrayLike

from geoppd.energy.bhattacharyya import best_shapes, contrast_at, contrast_map, row_sums
from geoppd.energy.shapes import Shapes

# Noise-free drawings still need a floor, or flat ground would have infinite contrast.
_LEAST_NOISE_SHARE = 0.01


class BlockContrast:
    """Scores ellipses on a plane in which objects are bright and masked pixels are NaN.

    `variance_floor` is added to both variances, in units of the block's own noise variance, so that it means
    the same in 8-bit, 16-bit and float images. `least_noise` is the noise of rounding to whole pixel values.
    """

    def __init__(self, plane: np.ndarray, shapes: Shapes, variance_floor: float, least_noise: float) -> None:
        self.shapes = shapes
        low, high = float(np.fmin.reduce(plane, axis=None)), float(np.fmax.reduce(plane, axis=None))
        steps = np.abs(np.diff(plane[::4], axis=1))
        steps = steps[~np.isnan(steps)]
        # For Gaussian noise the mean step between neighbours is 1.13 standard deviations.
        noise = float(steps.sum()) / max(steps.size, 1) / 1.13
        noise = max(noise, least_noise, _LEAST_NOISE_SHARE * (high - low), 1e-30)
        self._floor = variance_floor * noise**2
        self._sums = row_sums(plane, low)

    def everywhere(self, shapes: ArrayLike, margin: int) -> np.ndarray:
        """One shape's contrast, or the best of several, at every pixel at least `margin` from the border."""
        return contrast_map(self._sums, self.shapes.spans[np.atleast_1d(shapes)], self._floor, margin)

    def of(self, shape: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        """The contrast of ``shape[i]`` at pixel ``(ys[i], xs[i])``."""
        return contrast_at(self._sums, self.shapes.spans, self._floor, ys, xs, shape)

    def best(self, ys: np.ndarray, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape with the most contrast at each pixel, and that contrast."""
        return best_shapes(self._sums, self.shapes.spans, self._floor, ys, xs)
