"""Random fields, colours and lit bodies, from which every scene is drawn. Lengths are in working pixels.

A canvas is (SIDE, SIDE, 4): the red, green, blue and near infrared that the ground reflects, from 0 to about 1.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage

from geoppd.base.jit import kernel

SIDE = 128

_BODY_DEFAULTS = {
    "x": 0.0,
    "y": 0.0,
    "length": 1.0,
    "width": 1.0,
    "angle": 0.0,
    "opacity": 1.0,
    "softness": 1.0,  # Width of the edge.
    "squareness": 0.0,  # 0 is an ellipse, 1 a rectangle, and below 0 the ends are pointed.
    "taper": 0.0,  # The front is wider than the back.
    "bend": 0.0,  # How far the ends curl to one side, as a share of half the length.
    "ragged": 0.0,  # How far the grain moves the outline, as a share of half the width.
    "mottle": 0.0,  # How far the grain changes the tone, as a share of it.
    "dome": 0.0,  # Share of the tone that is lost at the rim.
    "light_x": 0.0,  # Share of the tone that is gained on the sunny side.
    "light_y": 0.0,
    "darkens": 0.0,  # 1 multiplies what is there by the colour, as a shadow does.
}


class Sun(NamedTuple):
    """The direction in which shadows fall, their length over a thing's height, and the light that they take."""

    angle: float
    reach: float
    strength: float

    @classmethod
    def random(cls, rng: Generator) -> Sun:
        is_overcast = rng.random() < 0.42
        strength = rng.uniform(0, 0.2) if is_overcast else rng.uniform(0.3, 0.88)
        return cls(rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.2, 0.5 if is_overcast else 1.9), strength)

    @property
    def shade(self) -> np.ndarray:
        """What is left of each band in a shadow, which the sky lights blue."""
        return (1 - self.strength) ** np.array([1.04, 1, 0.9, 1.1])

    def lighting(self, roundness: float) -> dict[str, float]:
        """The columns of `bodies` that light a rounded thing from the side."""
        side = roundness * self.strength * min(self.reach + 0.3, 1)
        return {"light_x": -side * math.cos(self.angle), "light_y": -side * math.sin(self.angle)}


def log_uniform(rng: Generator, low: float, high: float, size: int | None = None) -> np.ndarray:
    return low * (high / low) ** rng.random(size)


def choose[Kind](rng: Generator, shares: dict[Kind, float]) -> Kind:
    bounds = np.cumsum(list(shares.values()))
    return list(shares)[np.searchsorted(bounds, rng.uniform(0, bounds[-1]))]


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def brightness(colours: np.ndarray) -> np.ndarray:
    return colours @ np.array([1 / 3, 1 / 3, 1 / 3, 0], np.float32)


def at(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The pixels under the given points, or the nearest ones."""
    return image[np.clip(y, 0, SIDE - 1).astype(int), np.clip(x, 0, SIDE - 1).astype(int)]


_HUES = {
    "grey": (1, 1, 1, 1.05),
    "sand": (1.16, 1.02, 0.8, 1.25),
    "brown": (1.32, 0.98, 0.68, 1.5),
    "pink": (1.18, 0.93, 0.9, 1.25),
    "straw": (1.22, 1.1, 0.66, 1.6),
    "leaf": (0.88, 1.42, 0.66, 3.2),
    "sea": (0.68, 1.04, 1.28, 0.3),
    "lagoon": (0.8, 1.2, 1.0, 0.4),
    "slate": (0.9, 0.98, 1.12, 0.9),
    "red": (1.8, 0.7, 0.55, 1.8),
}


def colour(rng: Generator, level: float, **shares: float) -> np.ndarray:
    """A colour of this brightness, in one of the named hues, more or less saturated."""
    hue = np.array(_HUES[choose(rng, shares)]) ** rng.uniform(0.4, 1.35) * np.exp(rng.normal(0, 0.035, 4))
    return (level * hue / hue[:3].mean()).astype(np.float32)


def varied(rng: Generator, base: np.ndarray, count: int, tone: float, hue: float = 0.02) -> np.ndarray:
    """`count` colours around the base, with these standard deviations of their logarithms."""
    return base * np.exp(tone * rng.normal(size=(count, 1)).clip(-2, 2) + hue * rng.normal(size=(count, 4)))


@cache
def _noise_sheet() -> np.ndarray:
    sheet = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((1024, 1024)), 3, mode="wrap")
    return (sheet / sheet.std()).astype(np.float32)


def field(rng: Generator, scale: float, stretch: float = 1.0, angle: float | None = None) -> np.ndarray:
    """Noise of unit variance, as if blurred by a Gaussian of `scale`, and `stretch` times that one way."""
    if scale > 6:
        coarse = field(rng, scale / 4, stretch, angle)[: SIDE // 4, : SIDE // 4]
        return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    angle = rng.uniform(0, 2 * np.pi) if angle is None else angle
    cos, sin = 3 / scale * np.cos(angle), 3 / scale * np.sin(angle)
    view = np.array(
        [[cos / stretch, sin / stretch, rng.uniform(300, 700)], [-sin, cos, rng.uniform(300, 700)]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(_noise_sheet(), view, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_WRAP)


def fractal(rng: Generator, finest: float, slope: float, stretch: float = 1.0) -> np.ndarray:
    """Noise of unit variance at four scales, whose strength grows as the scale to the power `slope`."""
    scales, angle = finest * 2.6 ** np.arange(4), rng.uniform(0, 2 * np.pi)
    weights = scales**slope / np.linalg.norm(scales**slope)
    layers = [float(w) * field(rng, scale, stretch, angle) for w, scale in zip(weights, scales, strict=True)]
    return layers[0] + layers[1] + layers[2] + layers[3]


def bodies(colours: ArrayLike, **columns: ArrayLike) -> np.ndarray:
    """A table with a row for each `x`: the columns of `_BODY_DEFAULTS`, and then the colour."""
    table = np.empty((np.size(columns["x"]), len(_BODY_DEFAULTS) + 4), np.float32)
    for index, column in enumerate((_BODY_DEFAULTS | columns).values()):
        table[:, index] = column
    table[:, -4:] = colours
    return table


def shadows(
    rng: Generator, sun: Sun, height: ArrayLike, *, lift: float = 0.0, **outline: ArrayLike
) -> np.ndarray:
    """The shadows of bodies with this outline and height, whose undersides are `lift` of it above the ground."""
    x, y, length, width, angle = (outline[name] for name in ("x", "y", "length", "width", "angle"))
    reach = sun.reach * np.asarray(height)
    # A body swept along the light: the ellipses' second moments add.
    moment = (length**2 - width**2) * np.exp(2j * angle) + (reach * (1.3 - lift)) ** 2 * np.exp(
        2j * sun.angle
    )
    total = length**2 + width**2 + (reach * (1.3 - lift)) ** 2
    swept = {
        "x": x + reach * (0.5 + 0.5 * lift) * math.cos(sun.angle),
        "y": y + reach * (0.5 + 0.5 * lift) * math.sin(sun.angle),
        "length": np.sqrt((total + np.abs(moment)) / 2),
        "width": np.sqrt((total - np.abs(moment)) / 2),
        "angle": angle + np.angle(moment * np.exp(-2j * angle)) / 2,
        "softness": rng.uniform(1, 1.6) if sun.strength > 0.25 else 3,
    }
    return bodies(sun.shade, **(outline | swept), darkens=1)


def paint(canvas: np.ndarray, *tables: np.ndarray, grain: np.ndarray | None = None) -> None:
    """Paint the first row of every table, then the second, so that a thing's parts stay together."""
    table = np.stack(tables, axis=1).reshape(-1, tables[0].shape[1])
    _paint(canvas, table, np.zeros((SIDE, SIDE), np.float32) if grain is None else grain)


def cast(canvas: np.ndarray, *tables: np.ndarray, grain: np.ndarray | None = None) -> None:
    """Lay shadows on the canvas. Where two meet it is no darker."""
    light, table = np.ones_like(canvas), np.vstack(tables)
    table[:, list(_BODY_DEFAULTS).index("darkens")] = 0
    paint(light, table, grain=grain)
    canvas *= light


@kernel
def _paint(canvas: np.ndarray, table: np.ndarray, grain: np.ndarray) -> None:
    for row in table:
        x, y, length, width, angle, opacity, softness, squareness = row[:8]
        taper, bend, ragged, mottle, dome, light_x, light_y, darkens = row[8:16]
        if opacity <= 0:
            continue
        a, b, cos, sin = length / 2, width / 2, math.cos(angle), math.sin(angle)
        # A thing thinner than a pixel covers only its share of one.
        opacity *= min(width, 1.0)
        b = max(b, 0.5)
        out = b * (1.15 + 2 * ragged + 0.3 * abs(taper)) + abs(bend) * a + softness / 2
        far = a * 1.05 + 2 * ragged * b + softness / 2
        reach_x, reach_y = abs(far * cos) + abs(out * sin), abs(far * sin) + abs(out * cos)
        for i in range(max(int(y - reach_y), 0), min(int(y + reach_y) + 1, SIDE)):
            for j in range(max(int(x - reach_x), 0), min(int(x + reach_x) + 1, SIDE)):
                dx, dy = j + 0.5 - x, i + 0.5 - y
                forward, aside = dx * cos + dy * sin, dy * cos - dx * sin
                if abs(forward) > far or abs(aside) > out:
                    continue
                along = forward / a
                across = (aside - bend * a * (along * along - 0.3)) / b * max(1 - taper * along, 0.5)
                # How far out the pixel is (1 on the outline), and how fast that changes from pixel to pixel.
                round_out = math.sqrt(along**2 + across**2) + 1e-6
                round_rate = math.sqrt((along / a) ** 2 + (across / b) ** 2) / round_out + 1e-6
                square_inside = min((1 - abs(along)) * a, (1 - abs(across)) * b)
                inside = (1 - squareness) * min((1 - round_out) / round_rate, b) + squareness * square_inside
                cover = (inside + ragged * b * grain[i, j]) / softness + 0.5
                if cover <= 0:
                    continue
                cover = opacity * min(cover, 1)
                slope = along * math.sqrt(b / a)
                lit = light_x * (slope * cos - across * sin) + light_y * (slope * sin + across * cos)
                shade = max(1 - dome * min(round_out, 1) ** 2 + lit + mottle * grain[SIDE - 1 - i, j], 0.12)
                for band in range(4):
                    value = row[16 + band] * (canvas[i, j, band] if darkens else shade)
                    canvas[i, j, band] += cover * (value - canvas[i, j, band])
