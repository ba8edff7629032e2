"""Whole scenes as the network meets them: lit, photographed, masked and signed so that objects are bright."""

import cv2
import numpy as np
from numpy.random import Generator

from training import grounds, objects
from training.drawing import SIDE, at, blur, field, fractal, log_uniform

NO_OBJECTS = np.empty((0, 4))


def scene(seed: int, *, empty: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A (SIDE, SIDE) float32 plane with NaN where masked, and its objects as `objects` gives them."""
    rng = np.random.default_rng(seed)
    sun, bright, kind = rng.uniform(0, 2 * np.pi), rng.random() < 0.4, rng.random()
    if empty or kind < 0.25:
        image = grounds.natural(rng, sun) if rng.random() < 0.75 else _featureless(rng)
        truth = NO_OBJECTS
    elif kind < 0.29:
        # The wrong polarity, in which neither shadows nor the gaps of a colony are objects.
        image, truth = grounds.natural(rng, sun), NO_OBJECTS
        objects.animals(rng, image, sun, not bright, marked=False)
    elif kind < 0.69:
        image = grounds.natural(rng, sun)
        truth = objects.animals(rng, image, sun, bright)
    elif kind < 0.78:
        bright = rng.random() < 0.75
        image = (grounds.water, grounds.water, grounds.plain, grounds.dimpled)[rng.integers(4)](rng, sun)
        if rng.random() < 0.4:
            grounds.add_outcrops(rng, image)
        truth = objects.patterned(rng, image, sun, bright)
    elif kind < 0.89:
        bright = rng.random() < 0.85
        image = grounds.plain(rng, sun)
        truth = objects.glowing(rng, image, sun, bright)
    else:
        bright = rng.random() < 0.8
        image = (grounds.built if rng.random() < 0.75 else grounds.plain)(rng, sun)
        truth = objects.crowns(rng, image, sun, bright)

    plane = _photograph(rng, _illuminate(rng, image), truth)
    visible = _mask(rng, plane)
    x, y = truth[:, 0], truth[:, 1]
    return (plane if bright else -plane), truth[at(visible, x, y)]


def _featureless(rng: Generator) -> np.ndarray:
    """Calm water or snow, on which the camera's noise, grey levels and JPEG blocks are all there is to see."""
    return 1 + log_uniform(rng, 0.001, 0.02) * field(rng, log_uniform(rng, 5, 40))


def _illuminate(rng: Generator, image: np.ndarray) -> np.ndarray:
    if rng.random() < 0.5:
        image = image * np.exp(rng.uniform(0, 0.35) * field(rng, log_uniform(rng, 10, 40)))
    if rng.random() < 0.2:
        shade = np.clip(fractal(rng, 3, 1.3) * log_uniform(rng, 1, 10), 0, 1)
        image = image * (1 - rng.uniform(0.3, 0.75) * shade)
    return image


def _photograph(rng: Generator, image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Blur, tone curve, noise, sharpening and 8-bit storage. Noise stays below the objects' contrast."""
    if rng.random() < 0.75:
        image = blur(image, rng.uniform(0.3, 0.9))
    image = np.maximum(image / image.mean(), 0) ** rng.uniform(0.6, 1.4)
    contrast = log_uniform(rng, 0.03, 0.5)
    if len(truth):
        contrast = float(
            np.quantile(np.abs(at(blur(image, 0.7) - blur(image, 4), truth[:, 0], truth[:, 1])), 0.25)
        )
    if rng.random() < 0.85:
        noise = rng.standard_normal(image.shape, np.float32)
        if rng.random() < 0.6:
            # Demosaicing, denoising and enlarging all make noise coarser than a pixel.
            noise = blur(noise, rng.uniform(0.4, 1.3))
            noise -= rng.uniform(0, 0.9) * blur(noise, 2)
            noise *= 0.6 / noise.std()
        image += contrast * log_uniform(rng, 0.015, 0.4) * noise
    if rng.random() < 0.3:
        image += rng.uniform(0.2, 1.2) * (image - blur(image, rng.uniform(0.6, 1.3)))
    if rng.random() < 0.4:
        return image
    gain = log_uniform(rng, min(max(25, 8 / (contrast + 1e-6)), 120), 150)
    if len(truth):
        # The ground under an object must not burn out, or the object would vanish with it.
        gain = min(gain, 230 / float(at(blur(image, 3), truth[:, 0], truth[:, 1]).max()))
    stored = np.clip(image * gain + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.35:
        _, jpeg = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
        stored = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return stored.astype(np.float32)


def _mask(rng: Generator, plane: np.ndarray) -> np.ndarray:
    """Cut off part of some planes, as an image's edge, a mask or an undeclared collar does. Return the rest."""
    kind = rng.random()
    if kind > 0.25:
        return np.ones(plane.shape, bool)
    if kind < 0.05:
        hidden = fractal(rng, log_uniform(rng, 1, 4), 1.0) > rng.uniform(0.5, 2)
    else:
        angle = np.pi / 2 * rng.integers(4) if kind < 0.17 else rng.uniform(0, 2 * np.pi)
        offsets = np.arange(SIDE) - SIDE / 2
        hidden = offsets * np.cos(angle) + offsets[:, None] * np.sin(angle) > rng.uniform(10, 58)
    plane[hidden] = np.nan if kind < 0.21 else rng.choice([0, 1.3 * plane.max()])
    return ~hidden
