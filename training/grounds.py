"""Empty ground of many kinds, as positive brightness near 1. `sun` is the direction in which shadows fall."""

import numpy as np
from numpy.random import Generator

from training.drawing import SIDE, at, blur, field, fractal, log_uniform, paint, shapes


def plain(rng: Generator, sun: float) -> np.ndarray:
    """Sand, mud, snow or a microscope slide."""
    texture = fractal(rng, log_uniform(rng, 0.5, 3), rng.uniform(-0.3, 1.3))
    return np.exp(log_uniform(rng, 0.005, 0.2) * texture)


def mottled(rng: Generator, sun: float) -> np.ndarray:
    """Soil, lichen or gravel, whose roughness varies from place to place."""
    texture = fractal(rng, log_uniform(rng, 0.5, 1.6), rng.uniform(-0.8, 0.5), log_uniform(rng, 1, 1.8))
    texture *= np.exp(rng.uniform(0, 0.5) * field(rng, log_uniform(rng, 4, 20)))
    skew = rng.uniform(-0.15, 0.15)
    return np.exp(log_uniform(rng, 0.05, 0.3) * np.clip(texture + skew * texture**2, -4, 4))


def dimpled(rng: Generator, sun: float) -> np.ndarray:
    """Trodden sand or pitted snow: bumps of one size, lit from the side."""
    height = field(rng, log_uniform(rng, 0.6, 2.2), log_uniform(rng, 1, 1.6))
    height += rng.uniform(-0.3, 0.3) * height**2
    down, right = np.gradient(height)
    light = float(np.cos(sun)) * right + float(np.sin(sun)) * down + rng.uniform(-0.6, 0.6) * height
    return plain(rng, sun) ** 0.3 * np.exp(log_uniform(rng, 0.02, 0.1) * light / light.std())


def water(rng: Generator, sun: float) -> np.ndarray:
    """Ripples, and sometimes glints or foam on their crests."""
    waves = fractal(rng, log_uniform(rng, 0.5, 2), rng.uniform(-0.7, 0.8), log_uniform(rng, 1.2, 5))
    image = np.exp(log_uniform(rng, 0.02, 0.2) * waves)
    if rng.random() < 0.35:
        crests = 0.5 * waves + field(rng, rng.uniform(0.4, 0.8), rng.uniform(1, 2)) + 0.5 * field(rng, 15)
        image += log_uniform(rng, 0.2, 2) * np.clip(crests - rng.uniform(1.5, 3.2), 0, 1)
    return image


def relief(rng: Generator, sun: float) -> np.ndarray:
    """Lit rock or wind-carved snow, with dark hollows and cracks."""
    stretch = log_uniform(rng, 1, 2.5)
    height = fractal(rng, log_uniform(rng, 0.7, 2), rng.uniform(0.3, 1.1), stretch)
    if rng.random() < 0.6:
        height = np.abs(height) + 0.5 * np.abs(fractal(rng, log_uniform(rng, 0.8, 2), 0.7, stretch))
    down, right = np.gradient(height)
    slope = float(np.cos(sun)) * right + float(np.sin(sun)) * down
    hollow = np.maximum(blur(height, rng.uniform(1.5, 4)) - height, 0)
    light = rng.random() * slope / slope.std() - rng.random() * hollow / hollow.std()
    ambient = rng.uniform(0.15, 0.5)
    return ambient + 2 * (1 - ambient) / (1 + np.exp(-log_uniform(rng, 0.1, 1.8) * light))


def stones(rng: Generator, sun: float) -> np.ndarray:
    """Stones of every size lying on each other, with shade in the gaps."""
    image = mottled(rng, sun) * rng.uniform(0.6, 1)
    smallest = log_uniform(rng, 1.6, 6)
    count = int(log_uniform(rng, 0.1, 0.8) * SIDE**2 / smallest**2)
    x, y = rng.uniform(-4, SIDE + 4, (2, count))
    kept = at(field(rng, 14), x, y) + rng.normal(0, 0.5, count) > rng.uniform(-2.5, 0.3)
    x, y, count = x[kept], y[kept], kept.sum()
    size = np.minimum(smallest * (1 + rng.pareto(rng.uniform(1.8, 3.2), count)), 30)
    aspect, light = np.sqrt(rng.uniform(1, 2.3, count)), rng.uniform(0, 0.3)
    angle, squareness = rng.uniform(0, 7, count), rng.uniform(0, 1, count)
    taper, rim, shift = rng.uniform(0, 0.6, count), rng.uniform(0.3, 1.3), rng.uniform(0, 0.3) * size
    shade = shapes(
        x=x + shift * np.cos(sun) + rng.normal(0, 0.3, count),
        y=y + shift * np.sin(sun) + rng.normal(0, 0.3, count),
        length=size * aspect + rim,
        width=size / aspect + rim,
        angle=angle,
        squareness=squareness,
        taper=taper,
        tone=rng.uniform(0.1, 0.3),
        opacity=rng.uniform(0.2, 0.9) * rng.uniform(0.4, 1, count),
        softness=1.4,
    )
    body = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=angle,
        squareness=squareness,
        taper=taper,
        tone=np.exp(rng.uniform(0.06, 0.28) * rng.normal(0, 1, count).clip(-2, 2)),
        ragged=0.12,
        mottle=rng.uniform(0.02, 0.12),
        light_x=-light * np.cos(sun) + rng.normal(0, 0.06, count),
        light_y=-light * np.sin(sun) + rng.normal(0, 0.06, count),
    )
    paint(image, shade, body, grain=field(rng, 1.0))
    return image


def vegetation(rng: Generator, sun: float) -> np.ndarray:
    """Tufts, reeds and fallen branches."""
    clumps = fractal(rng, 1.5, rng.uniform(0, 0.8))
    blades = field(rng, rng.uniform(0.4, 0.8), log_uniform(rng, 1, 5))
    image = np.exp(rng.uniform(0.1, 0.4) * clumps + rng.uniform(0.05, 0.3) * blades)
    add_lines(rng, image, int(log_uniform(rng, 3, 150)), 25)
    return image


def built(rng: Generator, sun: float) -> np.ndarray:
    """Roofs with their shadows, lawns, roads and paths on a street grid."""
    image = plain(rng, sun)
    count, contrast = rng.integers(10, 70), rng.uniform(0.1, 0.5)
    x, y = rng.uniform(0, SIDE, (2, count))
    width = np.exp(rng.uniform(np.log(1.2), np.log(20), count))
    length = np.maximum(width * np.exp(rng.uniform(0, 1.3, count)), rng.uniform(11, 35, count))
    angle = rng.uniform(0, 7) + np.pi / 2 * rng.integers(2, size=count)
    shift = rng.uniform(0, 3) * (rng.random(count) < 0.5)
    shade = shapes(
        x=x + shift * np.cos(sun),
        y=y + shift * np.sin(sun),
        length=length,
        width=width,
        angle=angle,
        squareness=1,
        tone=np.exp(-2.5 * contrast),
        opacity=0.9 * (shift > 0),
    )
    tone = np.exp(contrast * rng.normal(0, 1, count).clip(-2, 2))
    roof = shapes(x=x, y=y, length=length, width=width, angle=angle, squareness=1, tone=tone, mottle=0.03)
    paint(image, shade, roof, grain=field(rng, 0.8))
    return image


def add_lines(rng: Generator, image: np.ndarray, count: int, longest: float) -> None:
    """Sticks, cracks, fences and tracks."""
    x, y = rng.uniform(0, SIDE, (2, count))
    lines = shapes(
        x=x,
        y=y,
        length=rng.uniform(11, longest, count),
        width=np.minimum(0.5 + rng.exponential(0.6, count), longest / 12),
        angle=rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.1, 3), count),
        squareness=1,
        tone=at(image, x, y) * np.exp(rng.normal(rng.uniform(-0.6, 0.6), 0.3, count)),
        ragged=rng.uniform(0, 0.4),
    )
    paint(image, lines, grain=field(rng, 1.2))


def add_misfits(rng: Generator, image: np.ndarray, size: np.ndarray) -> None:
    """Things with an object's contrast that are too small or too large to be one."""
    count = len(size)
    x, y = rng.uniform(0, SIDE, (2, count))
    aspect = np.sqrt(rng.uniform(1, 1.8, count))
    misfits = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=rng.uniform(0, 7, count),
        squareness=rng.random(count),
        tone=at(image, x, y) * np.exp(log_uniform(rng, 0.3, 1) * rng.normal(rng.uniform(-1, 1), 0.5, count)),
        ragged=rng.uniform(0, 0.25),
        mottle=rng.uniform(0, 0.15),
    )
    paint(image, misfits, grain=field(rng, 1.5))


def add_outcrops(rng: Generator, image: np.ndarray) -> None:
    """Fragments of rock through snow, or weed on sand: unlike animals, of every size and outline, and heaped."""
    x, y = rng.uniform(0, SIDE, (2, int(log_uniform(rng, 150, 1500))))
    density = at(fractal(rng, 2, 0.8), x, y) + rng.normal(0, 0.35, len(x))
    kept = density > rng.uniform(0, 1.3)
    x, y, count = x[kept], y[kept], kept.sum()
    size = np.minimum(rng.uniform(1.2, 2.8) * (1 + rng.pareto(rng.uniform(1.5, 2.5), count)), 22)
    aspect = np.sqrt(rng.uniform(1, 2.6, count))
    ratio = rng.uniform(0.1, 0.5) if rng.random() < 0.75 else rng.uniform(1.5, 3)
    fragments = shapes(
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        angle=rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.4, 3), count),
        squareness=rng.random(count),
        taper=rng.uniform(0, 0.7, count),
        tone=ratio * float(image.mean()) * np.exp(rng.normal(0, 0.12, count)),
        ragged=rng.uniform(0.2, 0.45),
        mottle=rng.uniform(0.03, 0.2),
    )
    paint(image, fragments, grain=field(rng, rng.uniform(0.8, 1.5)))


KINDS = {
    plain: 0.19,
    mottled: 0.17,
    dimpled: 0.08,
    water: 0.09,
    relief: 0.15,
    stones: 0.22,
    vegetation: 0.06,
    built: 0.04,
}


def natural(rng: Generator, sun: float) -> np.ndarray:
    """One kind of ground, or a patchwork of two such as rock and snow, with things lying about."""
    first, second = rng.choice(len(KINDS), 2, p=list(KINDS.values()))
    image = list(KINDS)[first](rng, sun)
    if rng.random() < 0.45:
        other = (plain if rng.random() < 0.5 else list(KINDS)[second])(rng, sun)
        level = log_uniform(rng, 1.2, 6) ** (1 if rng.random() < 0.7 else -1)
        pattern = fractal(rng, log_uniform(rng, 0.6, 2), rng.uniform(0.25, 1.1), log_uniform(rng, 1, 2))
        share = np.clip((pattern + rng.uniform(-1, 1.5)) * log_uniform(rng, 0.6, 12) + 0.5, 0, 1)
        image += share * (level * other - image)
    if rng.random() < (0.35 if first == 0 else 0.06):
        add_outcrops(rng, image)
    if rng.random() < 0.15:
        add_lines(rng, image, int(rng.integers(1, 8)), 90)
    if rng.random() < (0.5 if first == 0 else 0.25):
        add_misfits(rng, image, rng.uniform(0.8, 2.5, int(log_uniform(rng, 5, 300))))
    if rng.random() < 0.12:
        add_misfits(rng, image, rng.uniform(13, 30, rng.integers(1, 6)))
    return image
