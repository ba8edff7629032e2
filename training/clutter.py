"""Things on the ground that are not to be counted."""

import numpy as np
from numpy.random import Generator

from training.drawing import (
    SIDE,
    Sun,
    at,
    bodies,
    brightness,
    colour,
    field,
    fractal,
    log_uniform,
    paint,
    shadows,
    varied,
)


def add_lines(
    rng: Generator,
    canvas: np.ndarray,
    count: int,
    longest: float,
    tone: np.ndarray | None = None,
    angle: float | None = None,
) -> None:
    """Sticks, straw, cracks, streaks of guano, fences and tracks."""
    x, y = rng.uniform(0, SIDE, (2, count))
    length = rng.uniform(longest / 4, longest, count)
    tone = at(canvas, x, y) * np.exp(rng.uniform(-0.7, 0.7)) if tone is None else tone
    lines = bodies(
        varied(rng, tone, count, 0.2),
        x=x,
        y=y,
        length=length,
        width=np.minimum(0.5 + rng.exponential(0.7, count), 0.3 + length / 8),
        angle=(rng.uniform(0, 7) if angle is None else angle)
        + rng.normal(0, log_uniform(rng, 0.1, 3), count),
        squareness=1,
        bend=rng.normal(0, 0.08, count),
        ragged=rng.uniform(0, 0.4),
    )
    paint(canvas, lines, grain=field(rng, 1.2))


def add_stubble(rng: Generator, canvas: np.ndarray, sun: Sun) -> None:
    """Last year's stalks, lying every way and far brighter than the soil."""
    level, count = brightness(canvas[::8, ::8]).mean(), int(log_uniform(rng, 150, 800))
    canvas *= np.exp(rng.uniform(0.05, 0.22) * fractal(rng, 0.9, 0.1))[..., None]
    x, y = rng.uniform(0, SIDE, (2, count))
    width = np.minimum(0.7 + rng.exponential(rng.uniform(0.4, 1.2), count), 5)
    length = width + rng.exponential(rng.uniform(4, 11), count)
    outline = {
        "x": x,
        "y": y,
        "length": length,
        "width": width,
        "angle": rng.uniform(0, 7, count),
        "squareness": 0.7,
    }
    straw = varied(rng, colour(rng, level * rng.uniform(1.3, 2.1), sand=3, pink=1, grey=1), count, 0.2)
    shade = shadows(rng, sun, rng.exponential(0.9, count), lift=0.8, opacity=rng.random(count), **outline)
    paint(canvas, shade, bodies(straw, mottle=0.08, **outline), grain=field(rng, 1))


def _add_lumps(
    rng: Generator,
    canvas: np.ndarray,
    sun: Sun,
    x: np.ndarray,
    y: np.ndarray,
    size: np.ndarray,
    tones: np.ndarray,
) -> None:
    """Ragged, angular things that may stand high enough for a shadow."""
    count = len(x)
    aspect = np.sqrt(rng.uniform(1, 2.6, count))
    outline = {
        "x": x,
        "y": y,
        "length": size * aspect,
        "width": size / aspect,
        "angle": rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.4, 3), count),
        "squareness": rng.random(count),
        "taper": rng.uniform(0, 0.7, count),
        "ragged": rng.uniform(0.1, 0.5),
    }
    stands = rng.random() < 0.4
    shade = shadows(rng, sun, size * rng.uniform(0.1, 0.5), opacity=stands, **outline)
    tops = bodies(tones, mottle=rng.uniform(0.03, 0.22), **outline, **sun.lighting(0.4 * stands))
    paint(canvas, shade, tops, grain=field(rng, rng.uniform(0.9, 2)))


def add_misfits(rng: Generator, canvas: np.ndarray, sun: Sun, size: np.ndarray) -> None:
    """Things with an object's contrast that are too small or too large to be one."""
    x, y = rng.uniform(0, SIDE, (2, len(size)))
    contrast = log_uniform(rng, 0.3, 1) * rng.normal(rng.uniform(-1, 1), 0.5, (len(size), 1))
    hue = colour(rng, 1, grey=3, sand=1, leaf=1)
    _add_lumps(rng, canvas, sun, x, y, size, at(canvas, x, y) * hue * np.exp(contrast))


def add_outcrops(rng: Generator, canvas: np.ndarray, sun: Sun) -> None:
    """Rock through snow, weed on sand or ice on water: unlike animals, of every size and outline, and heaped."""
    x, y = rng.uniform(0, SIDE, (2, int(log_uniform(rng, 300, 1500))))
    kept = at(fractal(rng, 3, 0.8), x, y) + rng.normal(0, 0.25, len(x)) > rng.uniform(0.1, 1.4)
    count = kept.sum()
    size = np.minimum(rng.uniform(1.3, 3.2) * (1 + rng.pareto(rng.uniform(1.5, 2.5), count)), 30)
    ratio = rng.uniform(0.15, 0.6) if rng.random() < 0.7 else rng.uniform(1.4, 3)
    level = min(ratio * brightness(canvas[::8, ::8]).mean(), 0.95)
    tones = varied(rng, colour(rng, level, grey=4, brown=2, leaf=1, straw=1), count, 0.14)
    _add_lumps(rng, canvas, sun, x[kept], y[kept], size, tones)


def add_lesser_things(
    rng: Generator, canvas: np.ndarray, diameter: float, tone: np.ndarray, most: int
) -> None:
    """Pebbles, holes and stains among objects of this size and tone, each clearly smaller or clearly fainter."""
    count = int(rng.integers(most // 4, most))
    x, y = rng.uniform(0, SIDE, (2, count))
    faint = rng.random(count) < rng.uniform(0.1, 0.8)
    small = np.minimum(diameter * rng.uniform(0.25, 0.52, count), 4.0)
    size = np.where(faint, diameter * rng.uniform(0.5, 1.1, count), small)
    things = bodies(
        tone,
        x=x,
        y=y,
        length=1.15 * size,
        width=size / 1.15,
        angle=rng.uniform(0, 7, count),
        opacity=np.where(faint, rng.uniform(0.1, 0.36, count), rng.uniform(0.5, 1, count)),
        softness=np.where(faint, rng.uniform(1, 3), 1),
        ragged=rng.uniform(0.05, 0.35, count),
    )
    paint(canvas, things, grain=field(rng, 1.1))
