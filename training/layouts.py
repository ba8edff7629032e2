"""Where objects stand, and the table of the truth about them."""

import numpy as np
from numpy.random import Generator

from geoppd.base.jit import kernel
from geoppd.network.layers import OBJECT_PX
from training.drawing import SIDE, at, field, log_uniform

X, Y, LENGTH, WIDTH, ANGLE, PALE = range(6)
"""The columns of the truth. `PALE` is 1 for an object paler than its ground, 0 for a darker one, or between."""
NO_OBJECTS = np.empty((0, 6))


def truth(*columns: np.ndarray | float) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def typical_size(rng: Generator) -> float:
    """The size of a scene's objects. People measure roughly, so it may be far from the expected one."""
    return OBJECT_PX * float(np.clip(np.exp(rng.normal(-0.04, 0.27)), 0.56, 1.65))


def scatter(rng: Generator, count: float, *, patchy: float = 0.6) -> np.ndarray:
    """Up to `count` points as rows of x and y, often in a colony with a few strays."""
    points = rng.uniform(-3, SIDE + 3, (int(count) + 1, 2))
    if rng.random() < patchy:
        inside = at(field(rng, log_uniform(rng, 10, 40)), *points.T) > rng.uniform(-0.8, 0.8)
        points = points[inside | (rng.random(len(points)) < 3 / count)]
    return points


def rows(rng: Generator, angle: float, gap: float, step: float) -> np.ndarray:
    """Points planted `step` apart in rows `gap` apart, more or less evenly, with some missing."""
    along, across = np.meshgrid(np.arange(-95, 95, step), np.arange(-95 + rng.uniform(0, gap), 95, gap))
    along = along + rng.uniform(0, step, (len(along), 1)) * (rng.random() < 0.7)
    along = along + rng.normal(0, rng.uniform(0.02, 0.25) * step, along.shape)
    points = (along + 1j * (across + rng.normal(0, rng.uniform(0.2, 1), along.shape))).ravel()
    points = points * np.exp(1j * angle) + SIDE / 2 * (1 + 1j)
    points = np.column_stack([points.real, points.imag])
    inside = (np.abs(points - SIDE / 2) < SIDE / 2 + 3).all(axis=1)
    return rng.permutation(points[inside & (rng.random(len(points)) > rng.uniform(0, 0.3))])


@kernel
def apart(points: np.ndarray, length: np.ndarray, width: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Indices of the bodies that touch no earlier one that was kept. Each is taken for three discs in a row."""
    kept, count = np.empty(len(points), np.int64), 0
    spine = (length - width) / 2 * np.exp(1j * angle)
    for new in range(len(points)):
        is_free = True
        for old in kept[:count]:
            dx, dy = points[new, 0] - points[old, 0], points[new, 1] - points[old, 1]
            if dx * dx + dy * dy < ((length[new] + length[old]) / 2) ** 2:
                for one in range(-1, 2):
                    for other in range(-1, 2):
                        gap = abs(complex(dx, dy) + one * spine[new] - other * spine[old])
                        room = width[new] * (1 - 0.25 * abs(one)) + width[old] * (1 - 0.25 * abs(other))
                        is_free &= gap >= room / 2
                if not is_free:
                    break
        if is_free:
            kept[count] = new
            count += 1
    return kept[:count]
