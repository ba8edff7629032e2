"""Mixes of bands in which objects are bright, found from where some objects are."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoppd.network.colours import plane_weights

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
    def of(
        cls,
        samples: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
        bands: Sequence[str],
        object_px: float,
    ) -> Colours | None:
        """From each sample's bands, its objects' x and y, and the pixels to use. None if the objects are blank."""
        objects, ground = [], []
        for planes, points, used in samples:
            spots = _spots(planes, object_px)
            own = spots[:, *_GROUND][:, used[_GROUND]].astype(float)
            if own.any():
                # Each sample counts alike, however it was exposed.
                spread = np.sqrt((own**2).mean())
                objects.append(spots[:, *points.astype(int).T[::-1]] / spread)
                ground.append(own / spread)
        if not any(part.any() for part in objects):
            return None
        all_spots = np.concatenate(ground, axis=1)
        mean = np.concatenate(objects, axis=1).mean(axis=1)
        return cls(brightness_of(bands), mean, all_spots @ all_spots.T / all_spots.shape[1])

    def distinctness(self, weights: np.ndarray) -> float:
        """How bright the objects are in a mix, in standard deviations of all spots."""
        return float(weights @ self.objects / np.sqrt(weights @ self.ground @ weights + 1e-12))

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


def brightness_of(bands: Sequence[str]) -> np.ndarray:
    return plane_weights(bands)[0]


def unit(weights: np.ndarray) -> np.ndarray:
    return weights / (np.abs(weights).sum() or 1)


def _spots(planes: np.ndarray, object_px: float) -> np.ndarray:
    valid = ~np.isnan(planes[0])
    layers = np.concatenate([valid[None], np.where(valid, planes, 0)])
    inner, outer = (
        ndimage.gaussian_filter(layers, share * object_px, axes=(1, 2), truncate=2.5) for share in (0.25, 0.7)
    )
    return inner[1:] / (inner[0] + 1e-9) - outer[1:] / (outer[0] + 1e-9)
