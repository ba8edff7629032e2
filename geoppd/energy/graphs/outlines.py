"""Measuring the ellipse around a known centre, by least squares.

The Bhattacharyya distance rewards an even interior, so it favours ellipses that leave out an object's soft rim,
and measures widths a sixth too small. The two-level picture that best explains the pixels has no such bias.
"""

import math

import numpy as np

from geoppd.base.jit import kernel
from geoppd.energy.shapes import Shapes

_BATCH = 128


def templates(shapes: Shapes) -> np.ndarray:
    """(rows, columns, shapes) weights, of zero sum and unit norm, for an ellipse less its ring."""
    offsets = np.arange(-shapes.radius, shapes.radius + 1)
    covered = (offsets >= shapes.spans[..., :1]) & (offsets < shapes.spans[..., 1:])
    inside, ring = covered[:, 0], covered[:, 1] & ~covered[:, 0]
    weights = inside / inside.sum(axis=(1, 2), keepdims=True) - ring / ring.sum(axis=(1, 2), keepdims=True)
    weights /= np.linalg.norm(weights, axis=(1, 2), keepdims=True)
    return np.ascontiguousarray(weights.transpose(1, 2, 0), np.float32)


def fits(plane: np.ndarray, templates: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """How well each shape fits at each pixel, as (points, shapes).

    A masked pixel counts as the mean of the others, so it speaks for no shape.
    """
    side = len(templates)
    # An ellipse is symmetric about its centre, so each pixel is taken together with its opposite.
    half = templates.reshape(side * side, -1)[: side * side // 2 + 1].copy()
    half[-1] /= 2
    used = np.flatnonzero(half.any(axis=1))
    offsets = (used // side - side // 2) * plane.shape[1] + used % side - side // 2
    return _weighted_sums(plane.ravel(), ys * plane.shape[1] + xs, offsets, half[used].T.copy()).T


@kernel
def _weighted_sums(
    pixels: np.ndarray, centres: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(shapes, centres): the pixels at plus and minus each offset, weighted. Vectorised across a batch of centres."""
    sums = np.zeros((len(weights), len(centres)), np.float32)
    pairs = np.empty((len(offsets), _BATCH), np.float32)
    for start in range(0, len(centres), _BATCH):
        size = min(_BATCH, len(centres) - start)
        for point in range(size):
            _gather(pixels, centres[start + point], offsets, pairs, point)
        for shape in range(len(weights)):
            total = sums[shape, start:]
            for index in range(len(offsets)):
                weight, pair = weights[shape, index], pairs[index]
                if weight != 0:
                    for point in range(size):
                        total[point] += weight * pair[point]
    return sums


@kernel
def _gather(pixels: np.ndarray, centre: int, offsets: np.ndarray, pairs: np.ndarray, column: int) -> None:
    """Fill a column of `pairs`. Levels are measured from the centre's, which keeps single precision enough."""
    level, masked = pixels[centre], False
    for index in range(len(offsets)):
        # Unsigned indices spare numba its test for negative ones.
        pair = (pixels[np.uint64(centre + offsets[index])] - level) + (
            pixels[np.uint64(centre - offsets[index])] - level
        )
        pairs[index, column] = pair
        masked |= math.isnan(pair)
    if masked:
        count, total = 0, 0.0
        for offset in offsets:
            for value in (pixels[centre + offset], pixels[centre - offset]):
                if not math.isnan(value):
                    count, total = count + 1, total + value
        for index in range(len(offsets)):
            pairs[index, column] = 0
            for value in (pixels[centre + offsets[index]], pixels[centre - offsets[index]]):
                if not math.isnan(value):
                    pairs[index, column] += value - total / count
