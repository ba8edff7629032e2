"""Whole simulated scenes, lit and photographed."""

import cv2
import numpy as np
from numpy.random import Generator

from training import animals, figures, glows, grounds, plants
from training.drawing import SIDE, Sun, at, blur, brightness, choose, field, fractal, log_uniform
from training.layouts import NO_OBJECTS, X, Y

KINDS = {
    "featureless": 0.06,
    "on stones": 0.07,
    "families": 0.04,
    "plain plants": 0.03,
    "empty": 0.14,
    "land": 0.5,
    "afloat": 0.11,
    "crop": 0.12,
    "wild plants": 0.07,
    "cells": 0.09,
    "thermal": 0.03,
}
_CLEAN = ("cells", "featureless", "families", "plain plants")


def scene(seed: int, real_ground: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, str]:
    """A (SIDE, SIDE, 4) picture in bytes, the truth about its objects, and its kind.

    With `real_ground`, a canvas cut from a photograph, simulated animals stand on that.
    """
    rng = np.random.default_rng(seed)
    sun, kind = Sun.random(rng), "land" if real_ground is not None else choose(rng, KINDS)
    match kind:
        case "featureless":
            canvas, objects = grounds.featureless(rng), NO_OBJECTS
        case "families":
            canvas = grounds.plain(rng, sun)
            objects = figures.families(rng, canvas)
        case "plain plants":
            canvas = grounds.plain(rng, sun)
            objects = figures.plants_among_shadows(rng, canvas)
        case "on stones":
            canvas = grounds.stones(rng, sun)
            objects = animals.animals(rng, canvas, sun, animals.NESTERS)
        case "empty":
            canvas, objects = grounds.natural(rng, sun), NO_OBJECTS
        case "land":
            canvas = grounds.natural(rng, sun) if real_ground is None else real_ground
            objects = animals.animals(rng, canvas, sun)
        case "afloat":
            canvas = grounds.natural(rng, sun, grounds.water)
            objects = animals.animals(rng, canvas, sun, animals.SWIMMERS)
        case "crop":
            angle = rng.uniform(0, 7)
            canvas = grounds.soil(rng, sun, angle) if rng.random() < 0.8 else grounds.plain(rng, sun)
            objects = plants.plants(rng, canvas, sun, angle)
        case "wild plants":
            ground = choose(rng, {grounds.plain: 3, grounds.mottled: 2, grounds.built: 1, grounds.soil: 1})
            canvas = grounds.natural(rng, sun, ground)
            objects = plants.plants(rng, canvas, sun, None)
        case "cells":
            canvas = grounds.plain(rng, sun) ** np.float32(0.5)
            objects = glows.spots(rng, canvas)
        case _:
            canvas = grounds.natural(rng, sun)
            objects = animals.animals(rng, grounds.plain(rng, sun), sun).copy()
            glows.as_thermal(rng, canvas, objects)
    return (
        _photograph(rng, _illuminate(rng, canvas.astype(np.float32)), objects, kind in _CLEAN),
        objects,
        kind,
    )


def _illuminate(rng: Generator, canvas: np.ndarray) -> np.ndarray:
    """Slopes, the shadows of clouds and cliffs, and the seams of a mosaic."""
    light = np.exp(rng.uniform(0, 0.3) * (rng.random() < 0.5) * field(rng, log_uniform(rng, 15, 50)))
    if rng.random() < 0.14:
        light *= 1 - rng.uniform(0.15, 0.7) * np.clip(fractal(rng, 4, 1.4) * log_uniform(rng, 1, 20), 0, 1)
    return canvas * light[..., None]


def _photograph(rng: Generator, canvas: np.ndarray, objects: np.ndarray, is_clean: bool) -> np.ndarray:
    """Blur, tone curve, haze, noise, sharpening and 8-bit storage. Noise stays below the objects' contrast."""
    if rng.random() < 0.65:
        sigma = 0.3 + 1.1 * rng.random() ** 2
        canvas = cv2.GaussianBlur(canvas, (0, 0), sigma, sigmaY=sigma * log_uniform(rng, 0.75, 1.35))
    canvas = np.maximum(canvas, 0) ** np.float32(rng.uniform(0.7, 1.2))
    canvas += np.float32(rng.uniform(0, 0.8) ** 3) * (0.7 - canvas)
    contrast = log_uniform(rng, 0.015, 0.2)
    if len(objects):
        detail = blur(np.abs(canvas - blur(canvas, 6))[..., :3].mean(axis=2), 1.2)
        contrast = float(np.quantile(at(detail, objects[:, X], objects[:, Y]), 0.25))
    if rng.random() < 0.85:
        noise = rng.standard_normal((SIDE, SIDE, 1), np.float32)
        noise = noise + np.float32(rng.uniform(0, 0.8)) * rng.standard_normal(canvas.shape, np.float32)
        if rng.random() < 0.6:
            # Demosaicing, denoising and enlarging all make noise coarser than a pixel.
            noise = blur(noise, rng.uniform(0.4, 1.4))
            noise *= 0.6 / noise.std()
        canvas += np.float32(contrast * log_uniform(rng, 0.015, 0.15 if is_clean else 0.35)) * noise
    if rng.random() < 0.3:
        canvas += np.float32(rng.uniform(0.2, 1.1)) * (canvas - blur(canvas, rng.uniform(0.6, 1.5)))
    gain = (
        255 * rng.uniform(0.8, 1.35) if rng.random() < 0.85 else max(log_uniform(rng, 20, 200), 5 / contrast)
    )
    # The ground must not burn out, or pale objects would vanish with it.
    gain = min(gain, 235 / float(np.quantile(brightness(canvas[::4, ::4]), 0.7)))
    stored = np.clip(canvas * np.float32(gain) + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.3 and not is_clean:
        _, jpeg = cv2.imencode(".jpg", stored[..., :3], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 97))])
        stored[..., :3] = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return stored
