"""Measuring the ellipse around a known centre, by least squares.

The Bhattacharyya distance rewards an even interior, so it favours ellipses that leave out an object's soft rim,
and measures widths a sixth too small. The two-level picture that best explains the pixels has no such bias.
"""

import math

import numpy as np

from geoppd.energy.shapes import Shapes
from geoppd.jit import kernel


def templates(shapes: Shapes) -> np.ndarray:
    """(rows, columns, shapes) weights, of zero sum and unit norm, for an ellipse less its ring."""
    offsets = np.arange(-shapes.radius, shapes.radius + 1)
    covered = (offsets >= shapes.spans[..., :1]) & (offsets < shapes.spans[..., 1:])
    inside, ring = covered[:, 0], covered[:, 1] & ~covered[:, 0]
    weights = inside / inside.sum(axis=(1, 2), keepdims=True) - ring / ring.sum(axis=(1, 2), keepdims=True)
    weights /= np.linalg.norm(weights, axis=(1, 2), keepdims=True)
    return np.ascontiguousarray(weights.transpose(1, 2, 0), np.float32)


@kernel
def prominence(plane: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """How much brighter than its ring a disc 5 pixels across is at each pixel, in the plane's units."""
    contrast = np.empty(len(ys))
    for point in range(len(ys)):
        inside = inside_count = ring = ring_count = 0.0
        for dy in range(-4, 5):
            for dx in range(-4, 5):
                value, squared = plane[ys[point] + dy, xs[point] + dx], dy * dy + dx * dx
                if squared <= 20 and not math.isnan(value):
                    if squared <= 6:
                        inside, inside_count = inside + value, inside_count + 1
                    else:
                        ring, ring_count = ring + value, ring_count + 1
        contrast[point] = inside / inside_count - ring / ring_count if ring_count else 0.0
    return contrast


@kernel
def fits(plane: np.ndarray, templates: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """How well each shape fits at each pixel, as (points, shapes). Vectorised across the shapes.

    A masked pixel counts as the mean of the others, so it speaks for no shape.
    """
    side = len(templates)
    result = np.zeros((len(ys), templates.shape[2]), np.float32)
    for point in range(len(ys)):
        patch, fit = plane[ys[point] - side // 2 :, xs[point] - side // 2 :], result[point]
        count, total = 0, 0.0
        for y in range(side):
            for x in range(side):
                if not math.isnan(patch[y, x]):
                    count, total = count + 1, total + patch[y, x]
        mean = np.float32(total / count)
        for y in range(side):
            for x in range(side):
                value = patch[y, x] - mean
                if not math.isnan(value):
                    for shape in range(len(fit)):
                        fit[shape] += value * templates[y, x, shape]
    return result
