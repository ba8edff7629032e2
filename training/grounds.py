"""Empty ground of many kinds, each as a canvas."""

import numpy as np
from numpy.random import Generator

from training import clutter
from training.drawing import (
    SIDE,
    Sun,
    at,
    blur,
    bodies,
    choose,
    colour,
    field,
    fractal,
    log_uniform,
    paint,
    shadows,
    varied,
)

_EARTH = {"grey": 4, "sand": 3, "brown": 2, "pink": 1.5, "slate": 1, "straw": 0.7}


def _coloured(rng: Generator, texture: np.ndarray, base: np.ndarray, stains: float = 0.04) -> np.ndarray:
    """Ground whose hue follows its tone a little, and is stained in patches."""
    follows = rng.normal(0, 0.07, 4).astype(np.float32)
    stain = fractal(rng, log_uniform(rng, 0.8, 6), 0.6)[..., None] * rng.normal(0, stains, 4).astype(
        np.float32
    )
    return (
        base
        * texture[..., None].astype(np.float32)
        * np.exp(stain + (texture[..., None] - 1) * follows, dtype="f4")
    )


def _slope(height: np.ndarray, sun: Sun) -> np.ndarray:
    down, right = np.gradient(height)
    slope = float(np.cos(sun.angle)) * right + float(np.sin(sun.angle)) * down
    return slope / slope.std()


def plain(rng: Generator, sun: Sun) -> np.ndarray:
    """Sand, mud, snow or short turf."""
    texture = fractal(rng, log_uniform(rng, 0.5, 4), rng.uniform(-0.4, 1.2))
    base = colour(rng, log_uniform(rng, 0.15, 0.85), **_EARTH, leaf=2)
    return _coloured(rng, np.exp(log_uniform(rng, 0.005, 0.16) * texture), base, 0.015)


def featureless(rng: Generator) -> np.ndarray:
    """Calm water, snow or a dark frame, with nothing to see but the lens's fall-off and enlarged noise."""
    light = 1 + log_uniform(rng, 0.002, 0.2) * field(rng, log_uniform(rng, 15, 90))
    noise = field(rng, log_uniform(rng, 0.6, 2.6), log_uniform(rng, 1, 1.3))
    texture = light + log_uniform(rng, 0.003, 0.15) * noise
    canvas = _coloured(rng, texture, colour(rng, log_uniform(rng, 0.05, 0.7), grey=4, sea=1, sand=1), 0.002)
    if rng.random() < 0.5:  # Each band has its own noise.
        scale = log_uniform(rng, 0.4, 1.8)
        canvas *= 1 + log_uniform(rng, 0.01, 0.2) * np.dstack([field(rng, scale) for _ in range(4)])
    return canvas


def mottled(rng: Generator, sun: Sun) -> np.ndarray:
    """Soil, lichen, guano or gravel, whose roughness varies from place to place."""
    texture = fractal(rng, log_uniform(rng, 0.45, 2.4), rng.uniform(-0.8, 0.5), log_uniform(rng, 1, 1.8))
    texture *= np.exp(rng.uniform(0, 0.5) * field(rng, log_uniform(rng, 5, 25)))
    texture = np.clip(texture + rng.uniform(-0.15, 0.15) * texture**2, -4, 4)
    base = colour(rng, log_uniform(rng, 0.15, 0.65), **_EARTH, leaf=1)
    return _coloured(rng, np.exp(log_uniform(rng, 0.04, 0.28) * texture), base)


def dimpled(rng: Generator, sun: Sun) -> np.ndarray:
    """Trodden or rippled sand, pitted snow or clods: bumps of one size, lit from the side."""
    height = field(rng, log_uniform(rng, 0.7, 3.2), log_uniform(rng, 1, 3))
    height += rng.uniform(-0.3, 0.3) * height**2
    light = _slope(height, sun) + rng.uniform(-0.5, 0.5) * height
    light *= np.exp(rng.uniform(0, 0.6) * field(rng, 15))
    return plain(rng, sun) * np.exp(log_uniform(rng, 0.015, 0.11) * light)[..., None]


def water(rng: Generator, sun: Sun) -> np.ndarray:
    """Ripples, and sometimes glints on their crests, or surf."""
    waves = fractal(rng, log_uniform(rng, 0.6, 3.5), rng.uniform(-0.7, 0.8), log_uniform(rng, 1.2, 5))
    base = colour(rng, log_uniform(rng, 0.08, 0.55), sea=4, lagoon=3, slate=3, grey=2, sand=2)
    canvas = _coloured(rng, np.exp(log_uniform(rng, 0.008, 0.2) * waves), base, 0.015)
    white = np.zeros((SIDE, SIDE), np.float32)
    if rng.random() < 0.3:
        crests = 0.5 * waves + field(rng, rng.uniform(0.4, 1), rng.uniform(1, 2.5)) + 0.5 * field(rng, 20)
        white += log_uniform(rng, 0.15, 1.2) * np.clip(crests - rng.uniform(1.4, 3.2), 0, 1)
    if rng.random() < 0.2:
        lace = np.abs(fractal(rng, log_uniform(rng, 0.8, 2.5), 0.5, log_uniform(rng, 1, 2.5)))
        white += np.clip(
            0.45 * field(rng, log_uniform(rng, 5, 20), 3) + rng.uniform(-0.1, 0.5) - 0.7 * lace, 0, 1
        )
    return canvas + np.minimum(white, 1)[..., None] * (np.float32(0.95) - canvas)


def relief(rng: Generator, sun: Sun) -> np.ndarray:
    """Lit rock or wind-carved snow, with dark hollows and cracks."""
    stretch = log_uniform(rng, 1, 2.5)
    height = fractal(rng, log_uniform(rng, 0.8, 3), rng.uniform(0.3, 1.1), stretch)
    if rng.random() < 0.6:
        height = np.abs(height) + 0.5 * np.abs(fractal(rng, log_uniform(rng, 1, 3), 0.7, stretch))
    hollow = np.maximum(blur(height, rng.uniform(2, 5)) - height, 0)
    light = rng.random() * _slope(height, sun) - rng.random() * hollow / hollow.std()
    ambient = rng.uniform(0.15, 0.5)
    texture = ambient + 2 * (1 - ambient) / (1 + np.exp(-log_uniform(rng, 0.1, 1.6) * light))
    return _coloured(rng, texture, colour(rng, log_uniform(rng, 0.15, 0.7), **_EARTH))


def stones(rng: Generator, sun: Sun) -> np.ndarray:
    """Stones of every size lying on each other, with shade in the gaps."""
    canvas = mottled(rng, sun)
    base = canvas[::16, ::16].mean(axis=(0, 1)) * rng.uniform(0.9, 1.35)
    if rng.random() < 0.4:
        base = colour(rng, base[:3].mean(), grey=3, slate=1, sand=1)
    smallest = log_uniform(rng, 2.2, 10)
    x, y = rng.uniform(-4, SIDE + 4, (2, int(log_uniform(rng, 0.12, 0.9) * SIDE**2 / smallest**2)))
    kept = at(field(rng, 18), x, y) + rng.normal(0, 0.5, len(x)) > rng.uniform(-2.5, 0.3)
    x, y, count = x[kept], y[kept], kept.sum()
    size = np.minimum(smallest * (1 + rng.pareto(rng.uniform(1.9, 3.4), count)), 36)
    aspect, rim = np.sqrt(rng.uniform(1, 2.4, count)), rng.uniform(0.3, 1.5)
    shift = sun.strength * sun.reach * rng.uniform(0.05, 0.35) * size
    outline = {
        "angle": rng.uniform(0, 7, count),
        "squareness": rng.uniform(0, 1, count) * min(rng.uniform(0, 3), 1),
        "taper": rng.uniform(0, 0.7, count),
        "ragged": rng.uniform(0.03, 0.16),
    }
    gaps = bodies(
        rng.uniform(0.1, 0.4),
        x=x + shift * np.cos(sun.angle) + rng.normal(0, 0.4, count),
        y=y + shift * np.sin(sun.angle) + rng.normal(0, 0.4, count),
        length=size * aspect + rim,
        width=size / aspect + rim,
        opacity=rng.uniform(0.25, 0.8) * rng.uniform(0.3, 1, count),
        softness=1.3,
        darkens=1,
        **outline,
    )
    tops = bodies(
        varied(rng, base, count, rng.uniform(0.05, 0.26), rng.uniform(0.005, 0.04)),
        x=x,
        y=y,
        length=size * aspect,
        width=size / aspect,
        mottle=rng.uniform(0.02, 0.12),
        dome=rng.uniform(0, 0.2),
        **{
            name: side + rng.normal(0, 0.06, count)
            for name, side in sun.lighting(rng.uniform(0, 0.5)).items()
        },
        **outline,
    )
    paint(canvas, gaps, tops, grain=field(rng, rng.uniform(0.8, 1.6)))
    return canvas


def vegetation(rng: Generator, sun: Sun) -> np.ndarray:
    """Tussocks, reeds, scrub or floating weed: green and dry in patches, with shade between."""
    clumps = fractal(rng, log_uniform(rng, 0.8, 2.5), rng.uniform(-0.2, 0.8))
    blades = field(rng, rng.uniform(0.4, 0.9), log_uniform(rng, 1, 4))
    light = rng.uniform(0.04, 0.3) * clumps + rng.uniform(0.03, 0.25) * blades
    light += rng.uniform(0, 0.25) * sun.strength * _slope(clumps, sun)
    level = log_uniform(rng, 0.12, 0.45)
    green, dry = (
        colour(rng, level, leaf=4, straw=1, brown=1),
        colour(rng, 1.3 * level, straw=2, brown=1, leaf=1),
    )
    share = np.clip(0.5 + rng.uniform(0.1, 0.6) * fractal(rng, 1.5, 0.7), 0, 1)[..., None]
    canvas = (green + share * (dry - green)) * np.exp(light, dtype="f4")[..., None]
    if rng.random() < 0.6:
        clutter.add_lines(rng, canvas, int(log_uniform(rng, 5, 300)), 25)
    return canvas


def soil(rng: Generator, sun: Sun, angle: float | None = None) -> np.ndarray:
    """A tilled field with furrows and stubble."""
    angle = rng.uniform(0, 7) if angle is None else angle
    texture = rng.uniform(0.02, 0.13) * fractal(rng, log_uniform(rng, 0.5, 2), rng.uniform(-0.5, 0.5))
    texture += rng.uniform(0, 0.13) * field(rng, log_uniform(rng, 1, 4), 12, angle)
    base = colour(rng, log_uniform(rng, 0.2, 0.6), brown=3, sand=3, grey=2, pink=1)
    canvas = _coloured(rng, np.exp(texture), base, 0.015)
    if rng.random() < 0.75:
        clutter.add_stubble(rng, canvas, sun)
    if rng.random() < 0.65:
        straw = colour(rng, base[:3].mean() * rng.uniform(1.2, 2), sand=2, straw=1, grey=1)
        clutter.add_lines(rng, canvas, int(log_uniform(rng, 20, 500)), rng.uniform(8, 25), straw, angle)
    return canvas


def built(rng: Generator, sun: Sun) -> np.ndarray:
    """Roofs with their shadows, lawns, roads and paths on a street grid."""
    canvas, count = plain(rng, sun), rng.integers(6, 45)
    x, y = rng.uniform(0, SIDE, (2, count))
    width = log_uniform(rng, 1.5, 28, count)
    length = np.maximum(width * np.exp(rng.uniform(0, 1.3, count)), rng.uniform(22, 60, count))
    angle = rng.uniform(0, 7) + np.pi / 2 * rng.integers(2, size=count)
    outline = {"x": x, "y": y, "length": length, "width": width, "angle": angle, "squareness": 1}
    tones = [colour(rng, log_uniform(rng, 0.2, 0.8), **_EARTH, leaf=2) for _ in range(6)]
    shade = shadows(rng, sun, rng.uniform(0, 4, count), opacity=rng.random(count) < 0.5, **outline)
    paint(canvas, shade, bodies(rng.choice(tones, count), mottle=0.03, **outline), grain=field(rng, 0.8))
    return canvas


_KINDS = {
    plain: 0.16,
    mottled: 0.14,
    dimpled: 0.08,
    water: 0.12,
    relief: 0.12,
    stones: 0.2,
    vegetation: 0.13,
    soil: 0.025,
    built: 0.025,
}


def natural(rng: Generator, sun: Sun, kind=None) -> np.ndarray:
    """One kind of ground, or a patchwork of two such as rock and snow, with things lying about."""
    kind = kind or choose(rng, _KINDS)
    canvas = kind(rng, sun)
    if rng.random() < 0.35:
        other = (plain if rng.random() < 0.35 else choose(rng, _KINDS))(rng, sun)
        pattern = fractal(rng, log_uniform(rng, 0.8, 3), rng.uniform(0.5, 1.3), log_uniform(rng, 1, 2))
        share = np.clip((pattern + rng.uniform(-1.3, 0.6)) * log_uniform(rng, 0.6, 12) + 0.5, 0, 1)
        canvas += share[..., None] * (other - canvas)
    is_smooth = kind in (plain, water, dimpled)
    if rng.random() < (0.17 if is_smooth else 0.04):
        clutter.add_outcrops(rng, canvas, sun)
    if rng.random() < 0.15:
        clutter.add_lines(rng, canvas, int(rng.integers(1, 8)), 110)
    if rng.random() < (0.35 if is_smooth else 0.2):
        clutter.add_misfits(
            rng, canvas, sun, rng.uniform(0.8, rng.uniform(1.5, 3), int(log_uniform(rng, 5, 200)))
        )
    if rng.random() < 0.12:
        clutter.add_misfits(rng, canvas, sun, rng.uniform(24, 48, rng.integers(1, 4)))
    return canvas.astype(np.float32)
