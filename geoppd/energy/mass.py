"""From a density of centres to objects.

The height of a peak mixes up whether there is an object with how well it can be placed, and stays one peak
where two objects overlap. The mass under it is the number of objects to expect there.
"""

import heapq
import math

import numpy as np

from geoppd.base.jit import kernel


@kernel
def take_units(density: np.ndarray, reach: float, spread: float, least: float) -> np.ndarray:
    """Rows of x, y and mass. Up to one unit of mass is taken from around the highest pixel left, again and again.

    What is within `reach` but more than one unit stays, for a second object or for a neighbour that lacks some.
    The nearest mass goes first, under a bell of this `spread`. No unit starts from a pixel with `least` or less.
    """
    rows, columns = density.shape
    radius = int(reach)
    left = np.zeros((rows + 2 * radius, columns + 2 * radius), np.float32)
    heap = [(np.float32(0), 0, 0)]
    for y in range(rows):
        for x in range(columns):
            left[y + radius, x + radius] = density[y, x]
            if density[y, x] > least:
                heap.append((-density[y, x], y + radius, x + radius))
    heapq.heapify(heap)
    bell = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    for i in range(len(bell)):
        for j in range(len(bell)):
            squared = (i - radius) ** 2 + (j - radius) ** 2
            bell[i, j] = math.exp(-squared / (2 * spread**2)) * (squared <= reach * reach)

    units = [(0.0, 0.0, 0.0)]
    while len(heap) > 1:
        height, y, x = heapq.heappop(heap)
        if left[y, x] == -height:
            mass, dy, dx = _take_unit(left[y - radius :, x - radius :], bell)
            units.append((x - radius + dx + 0.5, y - radius + dy + 0.5, mass))
        if left[y, x] > least:
            heapq.heappush(heap, (-left[y, x], y, x))
    return np.array(units)[1:].T.copy()


@kernel
def _moments(left: np.ndarray, bell: np.ndarray, gain: float) -> tuple[float, float, float]:
    """The mass under ``gain * bell``, and its centre in y and x from the middle of the bell."""
    mass, sum_y, sum_x = 1e-12, 0.0, 0.0
    for i in range(len(bell)):
        for j in range(len(bell)):
            part = min(left[i, j], gain * bell[i, j])
            mass += part
            sum_y += part * (i - len(bell) // 2)
            sum_x += part * (j - len(bell) // 2)
    return mass, sum_y / mass, sum_x / mass


@kernel
def _take_unit(left: np.ndarray, bell: np.ndarray) -> tuple[float, float, float]:
    """Remove the mass under the lowest bell that holds one unit, or all within its reach, and give its moments."""
    low, high = 0.05, 1e4
    if _moments(left, bell, high)[0] > 1:
        for _ in range(10):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if _moments(left, bell, middle)[0] > 1 else (middle, high)
    mass, dy, dx = _moments(left, bell, high)
    for i in range(len(bell)):
        for j in range(len(bell)):
            left[i, j] = max(left[i, j] - high * bell[i, j], 0)
    return min(mass, 1.0), dy, dx
