"""Scenes and photographs as the network meets them: through any camera, with masks, hints and wanted outputs."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from geoppd.network import outputs
from geoppd.network.channels import Hints, channels
from geoppd.network.colours import plane_weights
from geoppd.network.layers import OBJECT_PX
from training.drawing import SIDE, fractal, log_uniform
from training.layouts import ANGLE, LENGTH, PALE, WIDTH, X, Y, truth
from training.photographs import Survey

CROP = 112
_PLANES = plane_weights(["red", "green", "blue", "nir"])
_PLANTS = ("crop", "plain plants", "wild plants", "trees")
# How the objects of each real set look, as the truth's `PALE`.
_TONES = {"penguins": 0.0, "seals": 0.5, "trees": 0.1, "terns": 1.0}
# What a miss costs beside a false alarm. Vague objects get less heat, and one threshold must serve for all.
_MISS_COSTS = {"cells": 4.0, "crop": 4.0, "trees": 3.0, "families": 3.0, "penguins": 3.5}


class Example(NamedTuple):
    """The network's input, the wanted outputs up to `outputs.PALE`, and where each kind of output is known."""

    channels: np.ndarray
    wanted: np.ndarray
    valid: np.ndarray
    has_shapes: bool
    miss_cost: float


def simulated(rng: Generator, pixels: np.ndarray, objects: np.ndarray, kind: str) -> Example:
    elongation = log_uniform(rng, 1.3, 5.5)
    if len(objects) and rng.random() < 0.88:
        widths, lengths = np.sort(objects[:, WIDTH]), np.sort(objects[:, LENGTH])
        tail = len(objects) // 8
        elongation = max(lengths[-1 - tail] / widths[tail] * np.exp(rng.normal(0.05, 0.2)), 1)
    has_infrared = rng.random() < (0.4 if kind in (*_PLANTS, "featureless") else 0.1)
    pixels, valid = _masked(rng, pixels)
    return _example(rng, pixels, valid, objects.copy(), kind, elongation, has_infrared)


def photographed(rng: Generator, survey: Survey, kind: str) -> Example:
    pixels, valid, points = survey.piece(rng)
    size = OBJECT_PX * (1.3 if kind in ("seals", "trees") else 1)  # Their centres are vaguer.
    objects = truth(*points.T, size, size, 0, _TONES[kind])
    elongation = survey.elongation * np.exp(rng.normal(-0.05, 0.22))
    has_infrared = survey.has_infrared and rng.random() < 0.7
    return _example(rng, pixels, valid, objects, kind, max(elongation, 1), has_infrared)._replace(
        has_shapes=False
    )


def _example(
    rng: Generator,
    pixels: np.ndarray,
    valid: np.ndarray,
    objects: np.ndarray,
    kind: str,
    elongation: float,
    has_infrared: bool,
) -> Example:
    is_grey = kind == "thermal" or rng.random() < (
        0.03 if kind in _PLANTS else 0.5 if kind == "featureless" else 0.12
    )
    weights = (_PLANES @ _camera(rng, kind))[: 1 if is_grey else 4 if has_infrared else 3].astype(np.float32)
    planes = (weights @ pixels.reshape(-1, 4).astype(np.float32).T).reshape(-1, SIDE, SIDE)
    if rng.random() < {"thermal": 0.25, "penguins": 0.12}.get(kind, 0):
        planes[0] = 1.1 * planes[0].max() + planes[0].mean() - planes[0]
        objects[:, PALE] = 1 - objects[:, PALE]
    if not valid.all():
        planes[:, ~valid] = np.nan

    is_light = not is_grey and rng.random() < 0.9
    hints = Hints(elongation, is_light, grey_level=float(rng.random() < 0.8))

    # Turned, mirrored and shifted against the network's lattice.
    if rng.random() < 0.5:
        planes = planes.transpose(0, 2, 1)
        objects[:, [X, Y]], objects[:, ANGLE] = objects[:, [Y, X]], np.pi / 2 - objects[:, ANGLE]
    for axis, column in ((2, X), (1, Y)):
        if rng.random() < 0.5:
            planes = np.flip(planes, axis)
            objects[:, column], objects[:, ANGLE] = SIDE - objects[:, column], -objects[:, ANGLE]
    left, top = rng.integers(SIDE - CROP + 1, size=2)
    planes = planes[:, top : top + CROP, left : left + CROP]
    objects[:, [X, Y]] -= left, top

    density = outputs.density(outputs.parted(objects[:, :2], 3.0), CROP // 2, CROP // 2)
    objects[:, :2] = outputs.parted(objects[:, :2], 6.3 if kind == "cells" else 4.5)
    wanted, owner = outputs.wanted(objects, CROP // 2, CROP // 2)
    wanted[..., outputs.DENSITY] = density
    pale = np.append(objects[:, PALE], 0.5).astype(np.float32)[owner]
    return Example(
        channels(planes, hints),
        np.dstack([wanted, pale]),
        np.isfinite(planes[0, ::2, ::2]),
        True,
        _MISS_COSTS.get(kind, 2.0),
    )


def _camera(rng: Generator, kind: str) -> np.ndarray:
    """A matrix from true bands to recorded ones: another white balance and saturation, and at times other hues."""
    matrix = np.diag(np.exp(rng.normal(0, 0.07, 4)))
    saturation = np.exp(rng.normal(0, 0.3))
    matrix[:3] = (saturation * np.eye(3) + (1 - saturation) / 3) @ matrix[:3]
    if kind not in _PLANTS and rng.random() < (0.6 if kind in ("penguins", "terns") else 0.12):
        matrix[:3] = matrix[rng.permutation(3)]
    return matrix


def _masked(rng: Generator, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut off part of some scenes, as an image's edge, a gap or a mask does."""
    kind, offsets = rng.random(), np.arange(SIDE) - SIDE / 2
    if kind > 0.25:
        return pixels, np.ones((SIDE, SIDE), bool)
    if kind < 0.03:
        return pixels, fractal(rng, log_uniform(rng, 1, 5), 1.0) < rng.uniform(0.5, 2)
    angle = np.pi / 2 * rng.integers(4) if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    along, across = (
        offsets * np.cos(turn) + offsets[:, None] * np.sin(turn) for turn in (angle, angle + np.pi / 2)
    )
    if kind < 0.1:
        return pixels, (np.abs(along - rng.uniform(-40, 40)) > 2.5) & (
            np.abs(across - rng.uniform(-50, 50)) > 2.5
        )
    return pixels, (along < rng.uniform(5, 55)) & (across < rng.uniform(10, 120))
