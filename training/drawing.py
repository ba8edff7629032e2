"""Random fields and soft-edged shapes, from which every scene is drawn. Lengths are in working pixels."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage

from geoppd.base.jit import kernel

SIDE = 128

SHAPE_DEFAULTS = {
    "x": 0.0,
    "y": 0.0,
    "length": 1.0,
    "width": 1.0,
    "angle": 0.0,
    "tone": 0.0,  # the value painted
    "opacity": 1.0,
    "softness": 1.0,  # width of the edge
    "squareness": 0.0,  # 0 is an ellipse, 1 a rectangle, and below 0 the ends are pointed
    "taper": 0.0,  # one end is wider than the other
    "ragged": 0.0,  # how far the grain moves the outline, as a share of the radius
    "mottle": 0.0,  # how far the grain changes the tone, as a share of it
    "dome": 0.0,  # share of the tone that is lost at the rim
    "light_x": 0.0,  # share of the tone that is gained on the sunny side
    "light_y": 0.0,
}


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def at(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The pixels under the given points, or the nearest ones."""
    return image[np.clip(y, 0, SIDE - 1).astype(int), np.clip(x, 0, SIDE - 1).astype(int)]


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


def shapes(**columns: ArrayLike) -> np.ndarray:
    """A table with a row for each `x` and the columns of `SHAPE_DEFAULTS`."""
    table = np.empty((np.size(columns["x"]), len(SHAPE_DEFAULTS)), np.float32)
    for index, column in enumerate((SHAPE_DEFAULTS | columns).values()):
        table[:, index] = column
    return table


def paint(canvas: np.ndarray, *tables: np.ndarray, grain: np.ndarray | None = None) -> None:
    """Paint the first row of every table, then the second, so that a thing's parts stay together."""
    table = np.stack(tables, axis=1).reshape(-1, len(SHAPE_DEFAULTS))
    _paint(canvas, table, np.zeros_like(canvas) if grain is None else grain)


@kernel
def _paint(canvas: np.ndarray, table: np.ndarray, grain: np.ndarray) -> None:
    for row in table:
        x, y, length, width, angle, tone, opacity, softness = row[:8]
        squareness, taper, ragged, mottle, dome, light_x, light_y = row[8:]
        if opacity <= 0:
            continue
        a, b, cos, sin = length / 2, width / 2, np.cos(angle), np.sin(angle)
        swell, radius = 1.1 + 1.5 * ragged, np.sqrt(a * b)
        reach_x = (abs(a * cos) + abs(b * sin)) * swell + softness / 2
        reach_y = (abs(a * sin) + abs(b * cos)) * swell + softness / 2
        for i in range(max(int(y - reach_y), 0), min(int(y + reach_y) + 1, SIDE)):
            for j in range(max(int(x - reach_x), 0), min(int(x + reach_x) + 1, SIDE)):
                dx, dy = j + 0.5 - x, i + 0.5 - y
                along, across = (dx * cos + dy * sin) / a, (dy * cos - dx * sin) / b
                along, across = abs(along), abs(across) * max(1 + taper * along, 0.5)
                # How far out the pixel is (1 on the outline), and how fast that changes from pixel to pixel.
                round_out = np.sqrt(along**2 + across**2) + 1e-6
                round_rate = np.sqrt((along / a) ** 2 + (across / b) ** 2) / round_out + 1e-6
                square_inside = min((1 - along) * a, (1 - across) * b)
                inside = (1 - squareness) * min((1 - round_out) / round_rate, b) + squareness * square_inside
                cover = (inside + ragged * b * grain[i, j]) / softness + 0.5
                if cover <= 0:
                    continue
                if cover < 1 and softness > 1.5:
                    cover = cover**2 * (3 - 2 * cover)
                shade = 1 - dome * min(round_out, 1) ** 2 + (light_x * dx + light_y * dy) / radius
                value = tone * max(shade + mottle * grain[SIDE - 1 - i, j], 0.1)
                canvas[i, j] += opacity * min(cover, 1) * (value - canvas[i, j])
