"""Training examples: crops of the labelled ground as another flight might have shown it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoppd.base.jit import kernel
from geoppd.energy.density import SPREAD_PX, TEXTURE_PLANES, input_channels
from geoppd.fitting.patches import Patch

SIDE = 64
# Seen around a crop while it is normalised, so that its statistics are like those of a whole block.
_SURROUND = 16
# The share of crops that are centred near a label. The rest fall anywhere on the labelled ground.
_NEAR_LABELS = 0.5
# Standard deviations, in the most altered crops, of the logarithms of the scale, the stretch along one axis,
# each band's gain and the saturation, and of the exponent of the tone curve. Each crop is altered by a random
# share of these, so that most stay close to the real thing, whose fine detail tells one object from two.
_ZOOM, _STRETCH, _TINT, _SATURATION, _GAMMA = 0.18, 0.05, 0.08, 0.2, 0.35
# The mean loudness of added noise, over the mean step between neighbouring pixels.
_NOISE = 0.3


class Crops(NamedTuple):
    """(crops, channels or 1, SIDE, SIDE) each: the input, the density of centres, and the fold or -1."""

    channels: np.ndarray
    density: np.ndarray
    fold: np.ndarray


class Augmenter:
    """Draws crops from patches whose planes are the bands mixed by `weights`."""

    def __init__(self, patches: Sequence[Patch], weights: np.ndarray) -> None:
        self._patches = [patch for patch in patches if (patch.fold >= 0).any()]
        self._weights, self._to_bands = weights, np.linalg.pinv(weights, rcond=1e-6)
        self._ground = [
            np.argwhere(patch.fold[::2, ::2] >= 0).astype(np.int16)[:, ::-1] * 2 for patch in self._patches
        ]
        areas = np.array([len(ground) for ground in self._ground])
        # The root keeps one crowded patch from standing for all.
        crowds = np.sqrt([len(patch.points) for patch in self._patches])
        self._chances = areas / areas.sum(), crowds / crowds.sum()

    def crops(self, count: int, rng: np.random.Generator) -> Crops:
        noise = rng.standard_normal((len(self._weights), 256, 256), np.float32)
        crops = [self._crop(rng, noise) for _ in range(count)]
        return Crops(*map(np.stack, zip(*crops, strict=True)))

    def _crop(self, rng: np.random.Generator, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        near_label = int(rng.random() < _NEAR_LABELS)
        index = rng.choice(len(self._patches), p=self._chances[near_label])
        patch, side = self._patches[index], SIDE + 2 * _SURROUND
        places = patch.points if near_label else self._ground[index]
        centre = places[rng.integers(len(places))] + rng.uniform(-1, 1, 2) * SIDE / 4

        strength = rng.random()
        turn, between_pixels = _random_turn(rng, strength)
        origin = centre - turn @ (side / 2, side / 2)
        if not between_pixels:
            origin = np.round(origin)
        planes, fold = _warp(patch.planes, patch.fold, turn, origin, side)
        points = (np.concatenate([patch.points, patch.neighbours]) - origin) @ np.linalg.inv(turn).T
        density = _density(points, ~np.isnan(planes[0]))
        inner = np.s_[_SURROUND:-_SURROUND, _SURROUND:-_SURROUND]
        channels = input_channels(self._relit(planes, rng, strength, noise))
        return channels[:, *inner], density[None, *inner], fold[None, *inner]

    def _relit(
        self, planes: np.ndarray, rng: np.random.Generator, strength: float, noise: np.ndarray
    ) -> np.ndarray:
        """With another white balance, tone curve, sharpness and noise."""
        if len(planes) > 1:
            gains = np.exp(rng.normal(0, strength * _TINT, self._weights.shape[1]))
            tint = (self._weights * gains) @ self._to_bands
            tint[TEXTURE_PLANES:] *= math.exp(rng.normal(0, strength * _SATURATION))
            planes = np.einsum("ab,byx->ayx", tint.astype(np.float32), planes)
        level = np.abs(planes[:TEXTURE_PLANES][-1])
        brightest = np.fmax.reduce(level, axis=None) + np.float32(1e-20)
        exponent = np.float32(max(rng.normal(0, strength * _GAMMA), -0.6))
        planes *= (level / brightest + np.float32(0.1)) ** exponent
        top, left = rng.integers(noise.shape[1] - planes.shape[1], size=2)
        softness = strength * rng.uniform(-0.15, 0.25) * rng.integers(2)
        loudness = strength * rng.exponential(_NOISE) * rng.integers(2)
        return _degrade(planes, softness, noise[:, top:, left:], loudness)


def _random_turn(rng: np.random.Generator, strength: float) -> tuple[np.ndarray, bool]:
    """A matrix from a crop's pixels to a patch's, and whether it falls between pixels."""
    mirror = np.diag([rng.choice([-1.0, 1.0]), 1])
    # Some crops keep their pixels as they are, as interpolation smooths the finest texture.
    between = bool(rng.random() < 0.75)
    angle = rng.uniform(0, 2 * math.pi) if between else rng.integers(4) * math.pi / 2
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ mirror
    if between:
        turn *= np.exp(strength * (rng.normal(0, _ZOOM) + rng.normal(0, _STRETCH, 2)))
    return turn, between


@kernel
def _warp(
    planes: np.ndarray, fold: np.ndarray, turn: np.ndarray, origin: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample at ``origin + turn @ (x, y)``: linearly, but from the nearest pixel beside masked ground."""
    warped = np.full((len(planes), side, side), np.nan, np.float32)
    warped_fold = np.full((side, side), -1, np.int8)
    for y in range(side):
        for x in range(side):
            u = origin[0] + turn[0, 0] * (x + 0.5) + turn[0, 1] * (y + 0.5) - 0.5
            v = origin[1] + turn[1, 0] * (x + 0.5) + turn[1, 1] * (y + 0.5) - 0.5
            if 0 <= u < planes.shape[2] - 1 and 0 <= v < planes.shape[1] - 1:
                j, i, right, lower = np.uint32(u), np.uint32(v), np.uint32(u + 1), np.uint32(v + 1)
                across, down = np.float32(u - j), np.float32(v - i)
                near_j, near_i = np.uint32(u + 0.5), np.uint32(v + 0.5)
                warped_fold[y, x] = fold[near_i, near_j]
                for p in range(len(planes)):
                    above = planes[p, i, j] + across * (planes[p, i, right] - planes[p, i, j])
                    below = planes[p, lower, j] + across * (planes[p, lower, right] - planes[p, lower, j])
                    value = above + down * (below - above)
                    warped[p, y, x] = planes[p, near_i, near_j] if math.isnan(value) else value
    return warped, warped_fold


@kernel
def _degrade(planes: np.ndarray, softness: float, noise: np.ndarray, loudness: float) -> np.ndarray:
    """Move each pixel towards its neighbours, and add noise in units of the mean step between them."""
    degraded = planes.copy()
    for p in range(len(planes)):
        plane, total, count = planes[p], 0.0, 0
        for y in range(0, plane.shape[0], 8):
            for x in range(plane.shape[1] - 1):
                step = abs(plane[y, x + 1] - plane[y, x])
                if not math.isnan(step):
                    total, count = total + step, count + 1
        gain, share = np.float32(loudness * total / max(count, 1)), np.float32(softness)
        for y in range(1, plane.shape[0] - 1):
            above, line, below = plane[y - 1, 1:], plane[y], plane[y + 1, 1:]
            grain, out = noise[p, y], degraded[p, y, 1:]
            for x in range(plane.shape[1] - 2):
                pull = above[x] + below[x] + line[x] + line[x + 2] - np.float32(4) * line[x + 1]
                out[x] += (np.float32(0) if math.isnan(pull) else share * pull) + gain * grain[x]
    return degraded


@kernel
def _density(points: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """A Gaussian for each point, whose mass on valid pixels is one, also at the edge of an image."""
    side, reach = len(valid), math.ceil(3 * SPREAD_PX)
    density, bump = np.zeros((side, side), np.float32), np.empty((2 * reach + 1, 2 * reach + 1))
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        if reach <= x < side - reach and reach <= y < side - reach:
            top, left, total = int(y) - reach, int(x) - reach, 1e-9
            for i in range(len(bump)):
                for j in range(len(bump)):
                    squared = (left + j + 0.5 - x) ** 2 + (top + i + 0.5 - y) ** 2
                    bump[i, j] = math.exp(-squared / (2 * SPREAD_PX**2)) * valid[top + i, left + j]
                    total += bump[i, j]
            for i in range(len(bump)):
                for j in range(len(bump)):
                    density[top + i, left + j] += bump[i, j] / total
    return density
