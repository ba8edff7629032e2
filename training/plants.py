"""Young crops, palms and the crowns of trees."""

import numpy as np
from numpy.random import Generator

from training import clutter
from training.drawing import (
    SIDE,
    Sun,
    at,
    blur,
    bodies,
    brightness,
    cast,
    colour,
    field,
    log_uniform,
    paint,
    shadows,
    varied,
)
from training.layouts import NO_OBJECTS, apart, rows, scatter, truth, typical_size


def plants(rng: Generator, canvas: np.ndarray, sun: Sun, row_angle: float | None) -> np.ndarray:
    """Paint plants, in rows if these have an angle, and give the truth about them."""
    diameter, is_leafy = typical_size(rng), rng.random() < (0.3 if row_angle is None else 0.7)
    if row_angle is None:
        points = scatter(rng, log_uniform(rng, 0.05, 1.5) * (SIDE / diameter) ** 2)
    else:
        diameter = max(diameter * rng.uniform(0.55, 0.95), 4.2)
        step = max(diameter * log_uniform(rng, 0.8, 2.8), 4.6)
        points = rows(rng, row_angle, max(step, diameter * log_uniform(rng, 2, 11)), step)
    count = len(points)
    spread = rng.uniform(0.06, 0.35 if row_angle is None else 0.22)
    size = np.clip(diameter * np.exp(rng.normal(0, spread, count)), 3.4, 20)
    room = np.maximum(size * rng.uniform(0.6, 0.9), 4)
    kept = apart(points, room, room, np.zeros(count))
    (x, y), size = points[kept].T, size[kept]
    level = blur(canvas, 4)
    ground = at(level, x, y)
    ratio = log_uniform(rng, 0.55, 1.6) if is_leafy else log_uniform(rng, 0.35, 1.15)
    green = colour(rng, ratio * brightness(level[::8, ::8]).mean(), leaf=1)
    green[3] = max(green[3], 2 * green[0])
    if row_angle is not None:  # Thin young leaves let the soil show through.
        green += rng.uniform(0, 0.6) * (level[::8, ::8].mean(axis=(0, 1)) - green)
    tone = varied(rng, green, len(x), rng.uniform(0.03, 0.18), rng.uniform(0.01, 0.06))
    # Plants show by their colour, however much the ground's tone varies.
    greenness = np.array([-0.5, 1, -0.5, 0], np.float32)
    visible = (tone - ground) @ greenness > max(
        3 * ((blur(canvas, 1.2) - level) @ greenness).std(), 0.06 * green[1]
    )
    x, y, size, tone, ground, count = (
        x[visible],
        y[visible],
        size[visible],
        tone[visible],
        ground[visible],
        visible.sum(),
    )
    if not count:
        return NO_OBJECTS
    if rng.random() < 0.3 and row_angle is None:
        clutter.add_lesser_things(rng, canvas, 0.8 * diameter, green, 60)
    if rng.random() < 0.6:
        _add_lifeless_things(rng, canvas, diameter, min(count, 60))
    aspect = np.sqrt(rng.uniform(1, rng.uniform(1.1, 1.9 if is_leafy else 1.4), count))
    outline = {
        "x": x,
        "y": y,
        "length": size * aspect,
        "width": size / aspect,
        "angle": rng.uniform(0, 7, count),
    }
    (_add_rosettes if is_leafy else _add_crowns)(rng, canvas, sun, tone, outline)
    return truth(
        *outline.values(), 1 / (1 + np.exp(-5 * np.log(brightness(tone) / brightness(ground) / 1.15)))
    )


def _add_crowns(rng: Generator, canvas: np.ndarray, sun: Sun, tone: np.ndarray, outline: dict) -> None:
    outline = outline | {"ragged": rng.uniform(0.03, 0.3)}
    grain = field(rng, rng.uniform(0.7, 1.6))
    cast(canvas, shadows(rng, sun, outline["width"] * rng.uniform(0.3, 1), lift=0.3, **outline), grain=grain)
    texture = {"mottle": rng.uniform(0.02, 0.22), "dome": rng.uniform(0, 0.45), "softness": rng.uniform(1, 2)}
    paint(canvas, bodies(tone, **outline, **texture, **sun.lighting(rng.uniform(0.2, 0.8))), grain=grain)


def _add_rosettes(rng: Generator, canvas: np.ndarray, sun: Sun, tone: np.ndarray, outline: dict) -> None:
    """Leaves from one stem: a few long ones as maize has, broad ones as beet has, or many fronds."""
    count, leaves, shade = len(tone), [], []
    number = int(log_uniform(rng, 2, 12))
    breadth, height = rng.uniform(0.22, 0.65) * min(6 / number, 1), rng.uniform(0.1, 0.9)
    for index in range(number):
        turn = index * 2 * np.pi / number + rng.normal(0, 0.3, count)
        reach = np.hypot(outline["length"] * np.cos(turn), outline["width"] * np.sin(turn))
        reach *= rng.uniform(0.42, 0.68, count)
        angle = outline["angle"] + turn
        leaf = {
            "x": outline["x"] + 0.42 * reach * np.cos(angle),
            "y": outline["y"] + 0.42 * reach * np.sin(angle),
            "length": 1.1 * reach,
            "width": np.minimum(breadth * outline["width"] * rng.uniform(0.8, 1.2, count), reach),
            "angle": angle,
            "bend": rng.normal(0, 0.2, count),
            "opacity": (rng.random(count) < 0.88) | (index < 2),
        }
        leaves.append(bodies(varied(rng, tone, count, 0.1), mottle=0.05, **leaf))
        shade.append(shadows(rng, sun, height * outline["width"], lift=0.7, **leaf))
    cast(canvas, *shade)
    paint(canvas, *leaves, grain=field(rng, 1))


def _add_lifeless_things(rng: Generator, canvas: np.ndarray, diameter: float, most: int) -> None:
    """Clods, stones and patches of shade as large as the plants, which only their colour tells apart."""
    count = int(rng.integers(most)) + 1
    x, y = rng.uniform(0, SIDE, (2, count))
    size = diameter * rng.uniform(rng.uniform(0.5, 1.1), 1.15, count)
    things = bodies(
        np.exp(rng.normal(rng.uniform(-0.45, 0.25), 0.1, (count, 1))),
        x=x,
        y=y,
        length=1.15 * size,
        width=size / 1.15,
        angle=rng.uniform(0, 7, count),
        ragged=0.3 * rng.random() ** 2,
        darkens=1,
    )
    paint(canvas, things, grain=field(rng, 1.3))
