"""Mixes of bands, found from labelled patches that hold every band as a plane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoppd.base.errors import InputError
from geoppd.fitting.patches import Patch

MOST_TINTS = 6

# The shares of each band's variance that Fisher's discriminant is told to take for noise.
_CAUTIONS = (0.01, 0.1, 1.0)
_GROUND = np.s_[::3, ::3]


class Colours(NamedTuple):
    """What the spots of an object's size look like. A spot's colour is its mean less that of its surroundings.

    Attributes
    ----------
    brightness
        Equal weights for the visible bands, or for all if none is known to be visible.
    objects
        The mean colour of the labelled spots.
    ground
        The covariance of the colours of all spots.
    """

    brightness: np.ndarray
    objects: np.ndarray
    ground: np.ndarray

    @classmethod
    def of(cls, patches: Sequence[Patch], bands: Sequence[str], object_px: float) -> Colours:
        objects, ground = [], []
        for patch in patches:
            spots = _spots(patch.planes, object_px)
            own = spots[:, *_GROUND][:, patch.fold[_GROUND] >= 0].astype(float)
            if own.any():
                # Each patch counts alike, however it was exposed.
                spread = np.sqrt((own**2).mean())
                objects.append(spots[:, *patch.points.astype(int).T[::-1]] / spread)
                ground.append(own / spread)
        if not any(part.any() for part in objects):
            raise InputError("The image is blank around every label. Check that the labels belong to it.")
        visible = np.array([name in ("red", "green", "blue", "grey") for name in bands], float)
        samples = np.concatenate(ground, axis=1)
        return cls(
            unit(visible if visible.any() else visible + 1),
            np.concatenate(objects, axis=1).mean(axis=1),
            samples @ samples.T / samples.shape[1],
        )

    def polarity(self, weights: np.ndarray) -> str:
        """How what is bright in a mix looks to the eye."""
        return "bright" if weights @ self.ground @ self.brightness >= 0 else "dark"

    def mixes(self, polarity: str) -> list[np.ndarray]:
        """Weights in which objects of this polarity, or of either if "auto", may be bright; the likeliest first."""
        variance = self.ground.diagonal()
        mixes = [
            unit(
                np.linalg.solve(
                    self.ground + np.diag(caution * variance + 1e-6 * variance.sum()), self.objects
                )
            )
            for caution in _CAUTIONS
        ]
        mixes += [self.brightness, -self.brightness]
        distinct = {tuple(mix.round(6).tolist()): mix for mix in mixes}
        return [mix for mix in distinct.values() if polarity in ("auto", self.polarity(mix))] or mixes[:1]

    def tints(self, patches: Sequence[Patch]) -> np.ndarray:
        """Weights for the main ways in which the bands depart from brightness, scaled to be about as large."""
        pixels = np.concatenate([patch.planes[:, patch.fold >= 0][:, ::7] for patch in patches], axis=1)
        level = np.abs(self.brightness @ pixels)
        departure = np.eye(len(pixels)) - self.brightness
        ratios = departure @ pixels / (level + 0.1 * level.mean() + 1e-30)
        variances, axes = np.linalg.eigh(ratios @ ratios.T / ratios.shape[1])
        kept = np.argsort(-variances)[: min(len(pixels) - 1, MOST_TINTS)]
        # Faint tints are mostly noise and white balance, and must not be magnified without limit.
        return axes[:, kept].T @ departure / np.sqrt(np.abs(variances[kept, None]) + 0.05**2)


def unit(weights: np.ndarray) -> np.ndarray:
    return weights / (np.abs(weights).sum() or 1)


def _spots(planes: np.ndarray, object_px: float) -> np.ndarray:
    valid = ~np.isnan(planes[0])
    layers = np.concatenate([valid[None], np.where(valid, planes, 0)])
    inner, outer = (
        ndimage.gaussian_filter(layers, share * object_px, axes=(1, 2), truncate=2.5) for share in (0.25, 0.7)
    )
    return inner[1:] / (inner[0] + 1e-9) - outer[1:] / (outer[0] + 1e-9)
