"""Objects painted on the ground.

Each painter returns rows of x, y, how vaguely the centre is defined (a standard deviation in working pixels), and
what a miss costs beside a false alarm. Crowded and shapeless objects get less heat than lone, crisp ones, so
their misses cost more, which lets one threshold serve for all.
"""

import numpy as np
from numpy.random import Generator

from geoppd.base.jit import kernel
from training.drawing import SIDE, at, blur, field, log_uniform, paint, shapes


def scatter(rng: Generator, spacing: float, count: float, *, patchy: float = 0.6) -> np.ndarray:
    """x and y of up to `count` points at least `spacing` apart, often in a colony with a few strays."""
    points = rng.uniform(-2, SIDE + 2, (int(count) + 1, 2))
    if rng.random() < patchy:
        inside = at(field(rng, log_uniform(rng, 8, 30)), *points.T) > rng.uniform(-0.8, 0.8)
        points = points[inside | (rng.random(len(points)) < 4 / count)]
    return points[_spaced(points, np.full(len(points), spacing / 2))].T


@kernel
def _spaced(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Indices of the discs that touch no earlier disc that was kept."""
    kept, count = np.empty(len(points), np.int64), 0
    for new in range(len(points)):
        for old in kept[:count]:
            squared = (points[new, 0] - points[old, 0]) ** 2 + (points[new, 1] - points[old, 1]) ** 2
            if squared < (radii[new] + radii[old]) ** 2:
                break
        else:
            kept[count] = new
            count += 1
    return kept[:count]


def _truth(x: np.ndarray, y: np.ndarray, vagueness: np.ndarray | float, *, miss_cost: float) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(x, y, vagueness, miss_cost))


def _level_and_roughness(ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ground's local brightness, and the spread of its own blobs of an object's size."""
    level = blur(ground, 3)
    return level, np.sqrt(blur((blur(ground, 1) - level) ** 2, 4))


def animals(
    rng: Generator, image: np.ndarray, sun: float, bright: bool, *, marked: bool = True
) -> np.ndarray:
    """Birds or seals of one species: nesting at pecking distance, packed in a flock, or scattered."""
    diameter = float(np.clip(4.8 * np.exp(rng.normal(0, 0.18)), 3.1, 7.5))
    layout = rng.random()
    if layout < 0.65:
        spacing = diameter * log_uniform(rng, 1.2, 3.5)
        x, y = scatter(rng, spacing, log_uniform(rng, 0.8, 8) * (SIDE / spacing) ** 2)
    elif layout < 0.79:
        spacing = diameter * rng.uniform(0.85, 1.25)
        x, y = scatter(rng, spacing, log_uniform(rng, 0.15, 4) * (SIDE / spacing) ** 2)
    else:
        spacing = np.inf
        x, y = scatter(rng, diameter, log_uniform(rng, 2, 60), patchy=0.2)

    spaced_out = spacing > 2.05 * diameter or len(x) < 20
    if spaced_out:
        # Only in a crowd can the very smallest be told from pebbles.
        diameter = max(diameter, rng.uniform(3.6, 4.3))
    level, roughness = _level_and_roughness(image)
    ratio = log_uniform(rng, 1.4, 4) if bright else rng.uniform(0.1, 0.7)
    follows = min(rng.uniform(0, 1.5), 1)
    tone = ratio * at(level, x, y) ** follows * float(np.median(level[::8, ::8])) ** (1 - follows)
    contrast = (tone - at(level, x, y)) * np.exp(rng.normal(0, rng.uniform(0.03, 0.2), len(x)))
    tone = np.maximum(at(level, x, y) + contrast, 0.03)
    # An animal that nobody could see would only teach the network to guess.
    faintest = np.maximum((5 if spaced_out else 3) * at(roughness, x, y), 0.2 * at(level, x, y))
    visible = (contrast if bright else -contrast) > faintest
    x, y, tone, count = x[visible], y[visible], tone[visible], visible.sum()

    size = diameter * np.exp(rng.normal(0, rng.uniform(0.03, 0.12), count))
    aspect = np.sqrt(np.maximum(rng.uniform(1, 2.2) * np.exp(rng.normal(0, 0.13, count)), 1))
    angle = rng.uniform(0, 7) + rng.normal(0, rng.choice([0.3, 3, 3]), count)
    light = rng.uniform(0, 0.25)
    body = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=angle,
        tone=tone,
        squareness=rng.uniform(-0.3, 0.1),
        taper=rng.uniform(0, 0.35),
        ragged=rng.uniform(0, 0.14),
        mottle=rng.uniform(0, 0.15),
        dome=rng.uniform(0, 0.25),
        light_x=-light * np.cos(sun),
        light_y=-light * np.sin(sun),
    )
    if rng.random() < (0.55 if bright else 0.2):
        _cast_shadows(rng, image, x, y, size, sun, longest=1.6 if bright else 0.9)
    # A pale breast on a dark bird, or a dark cap or back on a pale one.
    share = rng.uniform(0.05, 0.8) if marked and rng.random() < (0.4 if bright else 0.65) else 0
    side = rng.uniform(0, 7) + rng.normal(0, rng.choice([0.5, 3]), count)
    offset, extent = (
        size * rng.uniform(0.25, 0.55, count),
        size * rng.uniform(0.25, 0.5 if spaced_out else 0.65, count),
    )
    mark = shapes(
        x=x + offset * np.cos(side),
        y=y + offset * np.sin(side),
        length=1.3 * extent,
        width=extent,
        angle=side + np.pi / 2,
        tone=at(level, x, y) * (rng.uniform(0.2, 1) if bright else log_uniform(rng, 1.3, 4.5)),
        opacity=(rng.random(count) < share) * rng.uniform(0.5, 1, count),
    )
    if count and spaced_out and rng.random() < 0.75:
        _add_lesser_things(rng, image, diameter, float(np.median(tone)), count + 6)
    paint(image, body, mark, grain=field(rng, 0.9))
    return _truth(x, y, 1.1, miss_cost=0.5 if spaced_out else 2.5)


def _add_lesser_things(rng: Generator, image: np.ndarray, diameter: float, tone: float, count: int) -> None:
    """Pebbles, holes and stains among the animals, each clearly smaller or clearly fainter than they are."""
    count = int(rng.integers(count // 4, count))
    x, y = rng.uniform(0, SIDE, (2, count))
    faint = rng.random(count) < 0.4
    small = np.minimum(diameter * rng.uniform(0.45, 0.78, count), 3.8)
    size = np.where(faint, diameter * rng.uniform(0.6, 1.05, count), small)
    things = shapes(
        x=x,
        y=y,
        length=1.15 * size,
        width=size / 1.15,
        angle=rng.uniform(0, 7, count),
        tone=tone,
        opacity=np.where(faint, rng.uniform(0.2, 0.5, count), rng.uniform(0.6, 1, count)),
        ragged=rng.uniform(0.05, 0.3, count),
    )
    side, ground = rng.uniform(0, 7, count), at(image, x, y)
    reverse_sides = shapes(
        x=x + 0.5 * size * np.cos(side),
        y=y + 0.5 * size * np.sin(side),
        length=0.7 * size,
        width=0.7 * size,
        tone=ground * (ground / tone) ** rng.uniform(0.1, 0.4, count),
        opacity=rng.random(count) < 0.25,
    )
    paint(image, things, reverse_sides, grain=field(rng, 0.8))


def patterned(rng: Generator, image: np.ndarray, sun: float, bright: bool) -> np.ndarray:
    """Mixed waterfowl and the like on calm ground: long bodies of many sizes, with pale and dark parts."""
    diameter = log_uniform(rng, 4.2, 11.5)
    x, y = scatter(rng, diameter * rng.uniform(1.2, 2), log_uniform(rng, 4, 120), patchy=0.3)
    level, roughness = _level_and_roughness(image)
    strength, count = log_uniform(rng, 0.25, 1), len(x)
    visible = strength * at(level, x, y) > 10 * at(roughness, x, y)
    x, y, count = x[visible], y[visible], visible.sum()
    size = diameter * np.exp(rng.normal(0, rng.uniform(0.05, 0.2), count))
    aspect, angle = np.sqrt(rng.uniform(1.3, 2.5, count)), rng.uniform(0, 7, count)
    length, width, ground = size * aspect, size / aspect, at(level, x, y)
    strength = strength * (1 if bright else -1) * rng.uniform(0.45, 1.2, count)
    if rng.random() < 0.4:
        _cast_shadows(rng, image, x, y, size, sun, longest=1.8 if bright else 0.8)
    tone = ground * np.exp(strength)
    parts = [shapes(x=x, y=y, length=length, width=width, angle=angle, tone=tone, taper=0.25, mottle=0.12)]
    for along, extent in (0, 0.6), (0.36, 0.3), (-0.36, 0.3):
        shift = length * (along + rng.normal(0, 0.06, count))
        part = shapes(
            x=x + shift * np.cos(angle),
            y=y + shift * np.sin(angle),
            length=length * extent * rng.uniform(0.6, 1.3, count),
            width=width * rng.uniform(0.25, 0.65, count),
            angle=angle,
            tone=ground * np.exp(strength * rng.uniform(-1.1, 1.6, count)),
            opacity=rng.random(count) < 0.7,
        )
        parts.append(part)
    paint(image, *parts, grain=field(rng, 0.8))
    return _truth(x, y, np.clip(0.2 * size, 1.2, 1.8), miss_cost=3.5)


def glowing(rng: Generator, image: np.ndarray, sun: float, bright: bool) -> np.ndarray:
    """Stained cells or warm bodies: round, some out of focus, and free to overlap."""
    diameter = rng.uniform(4, 8.3)
    count = log_uniform(rng, 0.05, 0.45) * (SIDE / diameter) ** 2
    points = scatter(rng, 1, count, patchy=0.3).T
    # Some gather in clumps, beside an earlier one.
    for index in np.flatnonzero(rng.random(len(points)) < rng.uniform(0, 0.5))[1:]:
        points[index] = points[rng.integers(index)] + rng.normal(0, 0.6 * diameter, 2)
    points = points[_spaced(points, np.full(len(points), max(diameter * rng.uniform(0.12, 0.3), 0.9)))]
    x, y = points.T
    count = len(x)
    size = diameter * np.exp(rng.normal(0, rng.uniform(0.02, 0.1), count))
    aspect = np.sqrt(1 + rng.uniform(0, 0.3) * rng.random(count))
    spots = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=rng.uniform(0, 7, count),
        tone=np.exp(rng.normal(0, rng.uniform(0.02, 0.2), count)),
        ragged=rng.uniform(0, 0.08),
        mottle=rng.uniform(0, 0.12),
        dome=rng.uniform(0, 0.4),
    )
    # Layers lie at different depths, each with its own focus, and let some light through.
    glow, grain = np.zeros_like(image), field(rng, 0.8)
    defocus, hiding = diameter * rng.uniform(0.05, 0.33), min(rng.uniform(0, 2), 1)
    for depth in range(4):
        layer = np.zeros_like(image)
        paint(layer, spots[depth * count // 4 : (depth + 1) * count // 4], grain=grain)
        layer = blur(layer, 0.2 + defocus * (3 - depth) / 3)
        glow += layer - hiding * np.minimum(layer, 1) * glow
    glow += rng.uniform(0, 1) * blur(glow, 2 * diameter)
    strength = max(log_uniform(rng, 0.4, 8), 8 * float(image.std()))
    image[:] = image + strength * glow if bright else image * np.exp(-min(strength, 1.5) * glow)
    x, y = _parted(points, 4.5).T
    return _truth(x, y, 0.8, miss_cost=5.5)


def _parted(points: np.ndarray, distance: float) -> np.ndarray:
    """Push close centres apart, so that two objects that overlap are asked to give two peaks."""
    for _ in range(3):
        away = points[:, None] - points
        gap = np.hypot(away[..., 0], away[..., 1])[..., None] + 1e-6
        points = points + 0.35 * (away / gap * np.maximum(distance - gap, 0)).sum(axis=1)
    return points


def crowns(rng: Generator, image: np.ndarray, sun: float, bright: bool) -> np.ndarray:
    """Trees and shrubs of very unequal size, alone or in a closed canopy. Vegetation indices show them bright."""
    diameter, count = log_uniform(rng, 4.5, 9), int(log_uniform(rng, 30, 600))
    points = scatter(rng, 2, count, patchy=0.8).T
    size = np.clip(diameter * np.exp(rng.normal(0, rng.uniform(0.15, 0.4), len(points))), 2.8, 15)
    kept = _spaced(points, size * rng.uniform(0.3, 0.48))
    (x, y), size, count = points[kept].T, size[kept], len(kept)
    spread = max(log_uniform(rng, 0.5, 1.2), 1.5 * float(np.log(image).std()))
    tone = float(image.mean()) * np.exp((spread if bright else -spread) + rng.normal(0, 0.07, count))
    if count and rng.random() < 0.7:
        _add_gardens(rng, image, float(tone.mean()))
    if rng.random() < 0.6:
        _cast_shadows(rng, image, x, y, size, sun, longest=0.8)
    aspect, light = np.sqrt(rng.uniform(1, 1.35, count)), rng.uniform(0, 0.35)
    foliage = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=rng.uniform(0, 7, count),
        tone=tone,
        ragged=rng.uniform(0.05, 0.35),
        mottle=rng.uniform(0.02, 0.2),
        dome=rng.uniform(0, 0.4) if bright else 0,
        softness=rng.uniform(1, 2),
        light_x=-light * np.cos(sun),
        light_y=-light * np.sin(sun),
    )
    paint(image, foliage, grain=field(rng, rng.uniform(0.6, 1.2)))
    if bright and count and rng.random() < 0.6:
        # An index saturates, so crowns merge with each other and with lawns.
        image[:] = np.tanh(image / (float(tone.mean()) * rng.uniform(0.6, 1.2)))
    return _truth(x, y, np.clip(0.2 * size, 1.2, 1.8), miss_cost=5.0)


def _add_gardens(rng: Generator, image: np.ndarray, tone: float) -> None:
    """Lawns, hedges and low shrubs, nearly as green as the trees."""
    count = int(log_uniform(rng, 20, 250))
    x, y = rng.uniform(0, SIDE, (2, count))
    width = np.minimum(rng.uniform(0.7, 1.3) * (1 + rng.pareto(1.5, count)), 12)
    plots = shapes(
        x=x,
        y=y,
        length=width + rng.exponential(rng.uniform(1, 5), count),
        width=width,
        angle=rng.uniform(0, 7) + np.pi / 2 * rng.integers(2, size=count),
        squareness=1,
        tone=tone,
        opacity=rng.uniform(0.3, 1, count),
        ragged=rng.uniform(0, 0.2),
        mottle=0.04,
    )
    paint(image, plots, grain=field(rng, 1.0))


def _cast_shadows(
    rng: Generator,
    image: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    size: np.ndarray,
    sun: float,
    longest: float,
) -> None:
    reach = size * rng.uniform(0.2, longest) * rng.uniform(0.7, 1.1, len(x))
    shadows = shapes(
        x=x + 0.6 * reach * np.cos(sun),
        y=y + 0.6 * reach * np.sin(sun),
        length=0.85 * size + 0.7 * reach,
        width=size * rng.uniform(0.55, 0.95),
        angle=sun,
        softness=rng.uniform(1, 2.5),
    )
    light = np.ones_like(image)
    paint(light, shadows)
    image *= 1 - rng.uniform(0.2, 0.8) * (1 - light)
