"""Kernels for the contrast between an ellipse and its ring.

With running sums along each row, the moments of an ellipse cost one subtraction a row.
"""

import math

import numpy as np

from geoppd.base.jit import kernel


@kernel
def row_sums(plane: np.ndarray, offset: float) -> np.ndarray:
    """Running count, sum and sum of squares of ``plane - offset`` along rows, passing over NaN."""
    rows, columns = plane.shape
    sums = np.empty((3, rows, columns + 1))
    for y in range(rows):
        count = total = squares = 0.0
        sums[0, y, 0] = sums[1, y, 0] = sums[2, y, 0] = 0.0
        for x in range(columns):
            value = plane[y, x] - offset
            if not math.isnan(value):
                count += 1.0
                total += value
                squares += value * value
            sums[0, y, x + 1] = count
            sums[1, y, x + 1] = total
            sums[2, y, x + 1] = squares
    return sums


@kernel
def _log(value: np.float32) -> np.float32:
    """ln(value) for value >= 1, from square roots and a series, because a call to libm stops vectorisation."""
    root = np.sqrt(np.sqrt(np.sqrt(value)))
    z = (root - np.float32(1)) / (root + np.float32(1))
    z2 = z * z
    return z * (
        np.float32(16) + z2 * (np.float32(16 / 3) + z2 * (np.float32(16 / 5) + z2 * np.float32(16 / 7)))
    )


@kernel
def _distance(
    count: float,
    total: float,
    squares: float,
    all_count: float,
    all_total: float,
    all_squares: float,
    floor: float,
) -> np.float32:
    """The Bhattacharyya distance between two Gaussians, or 0 unless the ellipse is brighter than its ring."""
    ring_count = all_count - count
    # In units of the floor, so that single precision is enough whatever the range of the pixels.
    per_pixel, per_ring_pixel, per_floor = 1.0 / count, 1.0 / ring_count, 1.0 / floor
    mean, ring_mean = total * per_pixel, (all_total - total) * per_ring_pixel
    variance = np.float32((squares * per_pixel - mean * mean) * per_floor + 1.0)
    ring_variance = np.float32(
        ((all_squares - squares) * per_ring_pixel - ring_mean * ring_mean) * per_floor + 1.0
    )
    both = variance + ring_variance
    means_term = np.float32((mean - ring_mean) * (mean - ring_mean) * per_floor) / both
    variances_term = _log(both * both / (np.float32(4) * variance * ring_variance))
    distance = np.float32(0.25) * (means_term + variances_term)
    return distance if (mean > ring_mean) & (count > 0) & (ring_count > 1) else np.float32(0)


@kernel
def contrast_map(sums: np.ndarray, spans: np.ndarray, floor: float, margin: int) -> np.ndarray:
    """One shape's contrast at every pixel that is at least `margin` from the border. Vectorised along x."""
    radius = spans.shape[1] // 2
    rows, columns = sums.shape[1] - 2 * margin, sums.shape[2] - 1 - 2 * margin
    contrast = np.empty((rows, columns), np.float32)
    moments = np.empty((6, columns))
    for y in range(rows):
        for index in range(6):
            region, power = index // 3, index % 3
            moment = moments[index]
            for x in range(columns):
                moment[x] = 0.0
            for row in range(2 * radius + 1):
                start, stop = spans[region, row, 0], spans[region, row, 1]
                if stop > start:
                    line = sums[power, y + margin - radius + row]
                    before, through = line[margin + start :], line[margin + stop :]
                    for x in range(columns):
                        moment[x] += through[x] - before[x]
        out = contrast[y]
        for x in range(columns):
            out[x] = _distance(
                moments[0, x],
                moments[1, x],
                moments[2, x],
                moments[3, x],
                moments[4, x],
                moments[5, x],
                floor,
            )
    return contrast


@kernel
def _moments(
    sums: np.ndarray, spans: np.ndarray, shape: int, region: np.int64, y: int, x: int
) -> tuple[float, ...]:
    radius = spans.shape[2] // 2
    count = total = squares = 0.0
    for row in range(2 * radius + 1):
        # Unsigned indices spare numba its test for negative ones.
        start, stop = np.uint64(x + spans[shape, region, row, 0]), np.uint64(x + spans[shape, region, row, 1])
        line = np.uint64(y - radius + row)
        if stop > start:
            count += sums[0, line, stop] - sums[0, line, start]
            total += sums[1, line, stop] - sums[1, line, start]
            squares += sums[2, line, stop] - sums[2, line, start]
    return count, total, squares


@kernel
def contrast_at(
    sums: np.ndarray, spans: np.ndarray, floor: float, ys: np.ndarray, xs: np.ndarray, shapes: np.ndarray
) -> np.ndarray:
    """The contrast of each of ``shapes[point]`` at each point, as (points, shapes)."""
    contrast = np.empty(shapes.shape, np.float32)
    for point in range(len(ys)):
        for choice in range(shapes.shape[1]):
            shape, y, x = shapes[point, choice], ys[point], xs[point]
            count, total, squares = _moments(sums, spans, shape, np.int64(0), y, x)
            all_count, all_total, all_squares = _moments(sums, spans, shape, np.int64(1), y, x)
            contrast[point, choice] = _distance(
                count, total, squares, all_count, all_total, all_squares, floor
            )
    return contrast
