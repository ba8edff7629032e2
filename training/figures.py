"""Crisp, even figures on even ground, as decoys, drawings and distant birds on a lawn are."""

import numpy as np
from numpy.random import Generator

from training.drawing import SIDE, bodies, brightness, colour, log_uniform, paint, varied
from training.layouts import apart, scatter, truth, typical_size


def _places(rng: Generator, room: float) -> np.ndarray:
    points = scatter(rng, log_uniform(rng, 0.25, 4) * (SIDE / room) ** 2, patchy=0.2)
    return points[apart(points, *3 * [np.full(len(points), room)])]


def _outlines(rng: Generator, points: np.ndarray, size: np.ndarray) -> dict[str, np.ndarray]:
    aspect = np.sqrt(rng.uniform(1, rng.uniform(1.05, 1.6), len(points)))
    sides = {"length": size * aspect, "width": size / aspect}
    return {"x": points[:, 0], "y": points[:, 1], **sides, "angle": rng.uniform(0, 7, len(points))}


def families(rng: Generator, canvas: np.ndarray) -> np.ndarray:
    """Round adults, some or all with a chick that touches them or stands near."""
    adult = rng.uniform(8, 15)
    chick = max(adult * rng.uniform(0.4, 0.7), 4.4)
    points = _places(rng, (adult + chick) * rng.uniform(1.3, 2.4))
    parents = points[rng.random(len(points)) < rng.uniform(0.2, 1.6)]
    turn = rng.uniform(0, 7) + rng.normal(0, rng.choice([0.1, 3]), len(parents))
    reach = (
        (adult + chick) / 2 * (rng.uniform(0.85, 1.1) + rng.exponential(rng.uniform(0, 0.2), len(parents)))
    )
    size = np.repeat([adult, chick], [len(points), len(parents)])
    points = np.vstack([points, parents + (reach * [np.cos(turn), np.sin(turn)]).T])
    outlines = _outlines(rng, points, size * np.exp(rng.normal(0, rng.uniform(0, 0.08), len(size))))
    is_pale = rng.random() < 0.55
    level = brightness(canvas).mean() * (rng.uniform(1.5, 3) if is_pale else rng.uniform(0.15, 0.6))
    tones = varied(rng, colour(rng, level, grey=4, brown=1, pink=1), len(size), rng.uniform(0, 0.1), 0)
    paint(canvas, bodies(tones, **outlines))
    return truth(*outlines.values(), is_pale)


def plants_among_shadows(rng: Generator, canvas: np.ndarray) -> np.ndarray:
    """Green plants, and patches of shade of the same size and shape."""
    diameter = typical_size(rng)
    points = _places(rng, diameter * rng.uniform(1.3, 3))
    outlines = _outlines(rng, points, diameter * np.exp(rng.normal(0, rng.uniform(0, 0.15), len(points))))
    is_plant = rng.random(len(points)) < rng.uniform(0.45, 0.85)
    green = colour(rng, brightness(canvas).mean() * rng.uniform(0.45, 1.1), leaf=1)
    green[3] = max(green[3], canvas[..., 3].mean() * rng.uniform(1.2, 2))
    shade = rng.uniform(0.6, 0.92) ** np.array([1.1, 1, 0.85, rng.uniform(1, 2)])
    paint(canvas, bodies(np.where(is_plant[:, None], green, shade), darkens=~is_plant, **outlines))
    return truth(*outlines.values(), 0.2)[is_plant]
