"""Drawing and placing: the pieces that a scene is made of. All are functions of position and seed alone."""

import math

import numpy as np

from geoppd.base.jit import kernel


def smooth_noise(ys: np.ndarray, xs: np.ndarray, wavelength: float, seed: int) -> np.ndarray:
    """A smooth random field from -1 to 1 on the lattice of rows `ys` and columns `xs`."""
    (rows, row_weights), (columns, column_weights) = _knots(ys / wavelength), _knots(xs / wavelength)
    # The mixing function of SplitMix64 gives each knot its own value without storing any.
    state = (rows[:, None] << 32) + columns + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> shift)) * np.uint64(factor)
    values = (state >> 40).astype(np.float32) / 2**23 - 1
    return row_weights @ values @ column_weights.T


def _knots(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    knots = np.arange(math.floor(positions[0]), math.floor(positions[-1]) + 2)
    nearness = (1 - np.abs(positions[:, None] - knots)).clip(0).astype(np.float32)
    return knots.astype(np.uint64), nearness**2 * (3 - 2 * nearness)


@kernel
def keep_apart(darts: np.ndarray, settled: np.ndarray, spacing: float, wanted: int) -> np.ndarray:
    """The first `wanted` of the (x, y) darts that land at least `spacing` from all earlier and settled ones."""
    points = np.empty((len(settled) + wanted, 2))
    points[: len(settled)] = settled
    count = len(settled)
    for dart in range(len(darts)):
        if count == len(points):
            break
        x, y, crowded = darts[dart, 0], darts[dart, 1], 0
        for other in range(count):
            crowded += (points[other, 0] - x) ** 2 + (points[other, 1] - y) ** 2 < spacing * spacing
        if crowded == 0:
            points[count, 0], points[count, 1] = x, y
            count += 1
    return points[len(settled) : count]


@kernel
def paint_ellipses(image: np.ndarray, ellipses: np.ndarray, colours: np.ndarray, opacity: float) -> None:
    """Lay ellipses (x, y, major, minor, angle) with soft edges over (bands, rows, columns)."""
    for index in range(len(ellipses)):
        x, y, major, minor, angle = ellipses[index]
        cos, sin = math.cos(angle), math.sin(angle)
        for row in range(max(int(y - major - 1), 0), min(int(y + major + 2), image.shape[1])):
            for column in range(max(int(x - major - 1), 0), min(int(x + major + 2), image.shape[2])):
                dx, dy = column + 0.5 - x, row + 0.5 - y
                along, across = (dx * cos + dy * sin) / major, (dy * cos - dx * sin) / minor
                radius = math.sqrt(along * along + across * across)
                slope = math.sqrt((along / major) ** 2 + (across / minor) ** 2) + 1e-9
                pixels_inside = (1 - radius) * (radius + 1e-6) / slope
                cover = opacity * min(max(0.5 + pixels_inside, 0.0), 1.0)
                for band in range(len(image)):
                    image[band, row, column] += cover * (colours[index, band] - image[band, row, column])
