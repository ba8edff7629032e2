"""What the network says of each cell of 2 x 2 working pixels, and what it should say given the true objects."""

import math

import numpy as np

from geoppd.base.jit import kernel
from geoppd.network.layers import OBJECT_PX

CELL = 2
HEAT, SHIFT_X, SHIFT_Y, SIZE, STRETCH_COS, STRETCH_SIN, DENSITY, PALE, CLASSES = range(9)
"""The outputs: the logit of a centre; the way to that centre, in cells, which only guides training; the logarithms of
the object's size over `OBJECT_PX` and of its length over its width, the latter as a vector at twice its angle; the
logit of the number of objects in the cell; that of the object's being paler than the ground; and those of its classes.
"""

# The bump of heat on an object has this share of its width and length as standard deviations, within these limits.
_SPREAD, _LEAST_SPREAD, _MOST_SPREAD = 0.17, 1.25, 2.6


@kernel
def wanted(objects: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The outputs up to `PALE` that are right for these objects, and which object each cell speaks of (or -1).

    Parameters
    ----------
    objects
        Rows that start with x, y, length, width and angle, in working pixels and radians.
    rows, columns
        The number of cells.
    """
    outputs, owner = np.zeros((rows, columns, PALE), np.float32), np.full((rows, columns), -1, np.int32)
    for index in range(len(objects)):
        x, y, length, width, angle = objects[index, :5]
        cos, sin = math.cos(angle), math.sin(angle)
        along = min(max(_SPREAD * length, _LEAST_SPREAD), _MOST_SPREAD)
        across = min(max(_SPREAD * width, _LEAST_SPREAD), _MOST_SPREAD)
        stretch = math.log(length / width)
        for row in range(max(int(y / CELL) - 4, 0), min(int(y / CELL) + 5, rows)):
            for column in range(max(int(x / CELL) - 4, 0), min(int(x / CELL) + 5, columns)):
                dx, dy = x - CELL * (column + 0.5), y - CELL * (row + 0.5)
                # A flat top, so that the peak is as high wherever the centre lies in its cell.
                distance = math.hypot(dx, dy) + 1e-9
                near = max(1 - 0.6 / distance, 0.0) ** 2
                spread = ((dx * cos + dy * sin) / along) ** 2 + ((dy * cos - dx * sin) / across) ** 2
                heat, cell = math.exp(-0.5 * near * spread), outputs[row, column]
                if heat > max(cell[HEAT], 0.02):
                    owner[row, column] = index
                    cell[HEAT], cell[SHIFT_X], cell[SHIFT_Y] = heat, dx / CELL, dy / CELL
                    cell[SIZE] = 0.5 * math.log(length * width / OBJECT_PX**2)
                    cell[STRETCH_COS] = stretch * (cos * cos - sin * sin)
                    cell[STRETCH_SIN] = stretch * 2 * sin * cos
    return outputs, owner


@kernel
def density(centres: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The number of objects in each cell, with each object spread a little around its x and y."""
    counts = np.zeros((rows, columns), np.float32)
    for x, y in centres:
        for row in range(max(int(y / CELL) - 2, 0), min(int(y / CELL) + 3, rows)):
            for column in range(max(int(x / CELL) - 2, 0), min(int(x / CELL) + 3, columns)):
                squared = (x - CELL * (column + 0.5)) ** 2 + (y - CELL * (row + 0.5)) ** 2
                counts[row, column] += CELL**2 * math.exp(-squared / (2 * _LEAST_SPREAD**2))
    return np.minimum(counts / np.float32(2 * math.pi * _LEAST_SPREAD**2), np.float32(1))


@kernel
def parted(centres: np.ndarray, distance: float) -> np.ndarray:
    """Centres pushed towards `distance` apart, so that objects that overlap are asked to give a peak each."""
    centres = centres.copy()
    for _ in range(3):
        push = np.zeros_like(centres)
        for one in range(len(centres)):
            for other in range(one):
                dx, dy = centres[one, 0] - centres[other, 0] + 1e-3, centres[one, 1] - centres[other, 1]
                if abs(dx) < distance and abs(dy) < distance:
                    gap = math.hypot(dx, dy)
                    share = 0.35 * max(distance - gap, 0.0) / gap
                    for axis, away in enumerate((dx, dy)):
                        push[one, axis] += share * away
                        push[other, axis] -= share * away
        centres += push
    return centres
