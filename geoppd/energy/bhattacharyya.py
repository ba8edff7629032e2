"""Kernels for the contrast between an ellipse and its ring.

With running sums along each row, the moments of an ellipse cost one subtraction a row.
"""

import math

import numpy as np

from geoppd.base.jit import kernel

_RUN, _POINTS = 192, 96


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
def _contrast_along(
    sums: np.ndarray,
    centre: int,
    strides: tuple[int, int],
    spans: np.ndarray,
    floor: float,
    is_whole: bool,
    moments: np.ndarray,
    out: np.ndarray,
) -> None:
    """One shape's contrast at a run of places, vectorised along it.

    `sums` is (3, places). The first of the run is at `centre`, and `strides` lead one row down and one column right.
    `is_whole` says that no pixel is masked, so that none need be counted.
    """
    radius, length = spans.shape[1] // 2, np.uint64(len(out))
    for region in range(2):
        for moment in range(3 * region, 3 * region + 3):
            for x in range(length):
                moments[moment, x] = 0.0
        area = 0
        for row in range(2 * radius + 1):
            start, stop = spans[region, row, 0], spans[region, row, 1]
            if stop <= start:
                continue
            area += stop - start
            line = centre + (row - radius) * strides[0]
            # Unsigned indices spare numba its test for negative ones.
            before, through = np.uint64(line + start * strides[1]), np.uint64(line + stop * strides[1])
            for power in range(int(is_whole), 3):
                moment = 3 * region + power
                for x in range(length):
                    moments[moment, x] += sums[power, through + x] - sums[power, before + x]
        for x in range(length if is_whole else np.uint64(0)):
            moments[3 * region, x] = area
    for x in range(length):
        inside, both = (
            (moments[0, x], moments[1, x], moments[2, x]),
            (moments[3, x], moments[4, x], moments[5, x]),
        )
        out[x] = _distance(*inside, *both, floor)


@kernel
def _is_whole(sums: np.ndarray) -> bool:
    counted = 0.0
    for y in range(sums.shape[1]):
        counted += sums[0, y, -1]
    return counted == sums.shape[1] * (sums.shape[2] - 1)


@kernel
def contrast_map(sums: np.ndarray, spans: np.ndarray, floor: float, margin: int) -> np.ndarray:
    """The best contrast of these shapes at every pixel that is at least `margin` from the border."""
    width, flat, is_whole = sums.shape[2], sums.reshape(3, -1), _is_whole(sums)
    contrast = np.zeros((sums.shape[1] - 2 * margin, width - 1 - 2 * margin), np.float32)
    # In strips whose sums stay in the processor's cache from row to row.
    moments, scores = np.empty((6, _RUN)), np.empty(_RUN, np.float32)
    for left in range(0, contrast.shape[1], _RUN):
        for y in range(len(contrast)):
            best, centre = contrast[y, left : left + _RUN], (y + margin) * width + left + margin
            for shape in range(len(spans)):
                _contrast_along(
                    flat, centre, (width, 1), spans[shape], floor, is_whole, moments, scores[: len(best)]
                )
                for x in range(len(best)):
                    best[x] = max(best[x], scores[x])
    return contrast


@kernel
def best_shapes(
    sums: np.ndarray, spans: np.ndarray, floor: float, ys: np.ndarray, xs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first shape with the most contrast at each point, and that contrast.

    The sums around a few points at a time are copied side by side, so that the search is vectorised across them.
    """
    radius, is_whole = spans.shape[2] // 2, _is_whole(sums)
    around = np.empty((3, 2 * radius + 1, 2 * radius + 2, _POINTS))
    flat, strides = around.reshape(3, -1), (around.shape[2] * _POINTS, _POINTS)
    moments, scores = np.empty((6, _POINTS)), np.empty(_POINTS, np.float32)
    shapes, best = np.zeros(len(ys), np.int64), np.zeros(len(ys), np.float32)
    for first in range(0, len(ys), _POINTS):
        count = min(len(ys) - first, _POINTS)
        for power in range(int(is_whole), 3):
            for row in range(around.shape[1]):
                for point in range(count):
                    y, x = np.uint64(ys[first + point] - radius + row), xs[first + point] - radius
                    for column in range(around.shape[2]):
                        around[power, row, column, point] = sums[power, y, np.uint64(x + column)]
        centre = radius * (strides[0] + strides[1])
        for shape in range(len(spans)):
            _contrast_along(flat, centre, strides, spans[shape], floor, is_whole, moments, scores[:count])
            for point in range(count):
                if scores[point] > best[first + point]:
                    shapes[first + point], best[first + point] = shape, scores[point]
    return shapes, best


@kernel
def _moments(
    sums: np.ndarray, spans: np.ndarray, shape: int, region: np.int64, y: int, x: int
) -> tuple[float, float, float]:
    radius = spans.shape[2] // 2
    count = total = squares = 0.0
    for row in range(2 * radius + 1):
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
    """The contrast of ``shapes[point]`` at each point."""
    contrast = np.empty(len(shapes), np.float32)
    for point in range(len(ys)):
        inside = _moments(sums, spans, shapes[point], np.int64(0), ys[point], xs[point])
        both = _moments(sums, spans, shapes[point], np.int64(1), ys[point], xs[point])
        contrast[point] = _distance(*inside, *both, floor)
    return contrast
