"""Things that shine: stained cells under a microscope, and warm bodies in a thermal image."""

import math

import numpy as np
from numpy.random import Generator

from training.drawing import SIDE, blur, bodies, brightness, field, log_uniform, paint
from training.layouts import apart, scatter, truth, typical_size


def spots(rng: Generator, canvas: np.ndarray) -> np.ndarray:
    """Round spots, some out of focus, that are free to overlap."""
    diameter = 1.15 * typical_size(rng)
    points = scatter(rng, log_uniform(rng, 0.1, 0.45) * (SIDE / diameter) ** 2, patchy=0.25)
    # Some gather in clumps, beside an earlier one.
    for index in np.flatnonzero(rng.random(len(points)) < rng.uniform(0.1, 0.55))[1:]:
        points[index] = points[rng.integers(index)] + rng.normal(0, 0.55 * diameter, 2)
    room = np.full(len(points), diameter * rng.uniform(0.12, 0.4))
    points = points[apart(points, room, room, room)]
    (x, y), count = points.T, len(points)
    size = diameter * np.exp(rng.normal(0, rng.uniform(0.02, 0.09), count))
    aspect, angle = np.sqrt(1 + rng.uniform(0, 0.3) * rng.random(count)), rng.uniform(0, 7, count)
    discs = bodies(
        np.exp(rng.normal(0, rng.uniform(0.02, 0.2), (count, 1))),
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=angle,
        ragged=rng.uniform(0, 0.08),
        mottle=rng.uniform(0, 0.12),
        dome=rng.uniform(0, 0.35),
    )
    # Layers lie at different depths, each with its own focus, and let some light through.
    glow, grain = np.zeros((SIDE, SIDE), np.float32), field(rng, 0.9)
    defocus, hiding = diameter * rng.uniform(0.05, 0.33), min(rng.uniform(0, 3), 1)
    softness = diameter * rng.uniform(0.02, 0.14)
    for depth in range(4):
        layer = np.zeros_like(canvas)
        paint(layer, discs[depth * count // 4 : (depth + 1) * count // 4], grain=grain)
        layer = blur(layer[..., 0].copy(), math.hypot(softness, defocus * (3 - depth) / 3))
        glow += layer - hiding * np.minimum(layer, 1) * glow
    glow += rng.uniform(0, 1) * blur(glow, 1.5 * diameter)
    stain = rng.random(4).astype(np.float32) ** rng.choice([0, 1, 6, 40]) + np.float32(1e-30)
    stain /= stain[:3].max()
    is_bright = rng.random() < 0.85
    if is_bright:
        canvas *= stain * log_uniform(rng, 0.05, 0.35) / brightness(canvas).mean()
        canvas += (
            stain * max(rng.uniform(0.3, 0.7), 8 * float(canvas.std(axis=(0, 1)).max())) * glow[..., None]
        )
    else:
        canvas *= np.exp(-(0.5 + stain) * rng.uniform(0.6, 1.2) * glow[..., None])
    return truth(x, y, 0.85 * size * aspect, 0.85 * size / aspect, angle, is_bright)


def as_thermal(rng: Generator, canvas: np.ndarray, objects: np.ndarray) -> None:
    """Make the ground grey and dull, and the bodies in the table of truth warm and soft."""
    ground = brightness(canvas)
    ground = blur((ground - ground.mean()) / (ground.std() + 1e-6), rng.uniform(0.5, 1.5))
    warmth = np.zeros_like(canvas)
    x, y, length, width, angle, _ = objects.T
    tones = np.exp(rng.normal(0, rng.uniform(0.05, 0.3), (len(x), 1)))
    paint(
        warmth, bodies(tones, x=x, y=y, length=length, width=width, angle=angle, dome=rng.uniform(0.2, 0.7))
    )
    warmth = blur(warmth[..., 0].copy(), rng.uniform(0.5, 1.6))
    canvas[:] = np.maximum(0.3 + log_uniform(rng, 0.01, 0.08) * ground + 0.55 * warmth, 0.01)[..., None]
    objects[:, -1] = 1
