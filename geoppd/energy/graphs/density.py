"""The data term of a trained model: a network gives the density of centres, and its mass gives the objects."""

from dataclasses import dataclass, replace

import numpy as np

from geoppd.base.jit import kernel
from geoppd.base.window import Window
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.graphs.heat import NetworkEvidence
from geoppd.energy.graphs.normalisation import normalise
from geoppd.energy.graphs.runner import Network
from geoppd.energy.mass import take_units

TEXTURE_PLANES = 2
"""The first plane shows the objects best, and the second is brightness. Any others are colours."""

# Peaks are gathered this far beyond a window, so that neighbouring windows share out the mass alike.
_BORDER = 12
# An object's mass is gathered within this share of its size, and the nearest first: under a bell of this spread.
_REACH, _UNIT_PX = 0.7, 1.2
_LEAST_DENSITY = 0.005


def input_channels(planes: np.ndarray) -> np.ndarray:
    """What a trained network reads: the texture planes against their surroundings, and colour over brightness.

    None of it changes with the gain or the bit depth of the image.
    """
    textures = normalise(planes[:TEXTURE_PLANES])
    channels = np.empty((len(textures) + len(planes[TEXTURE_PLANES:]), *planes.shape[1:]), np.float32)
    channels[: len(textures)] = textures
    for colour, channel in zip(planes[TEXTURE_PLANES:], channels[len(textures) :], strict=True):
        _saturation(colour, planes[1], channel)
    return channels


@kernel
def _saturation(colour: np.ndarray, brightness: np.ndarray, out: np.ndarray) -> None:
    """colour / brightness, softly limited to 4, and 0 where masked or black."""
    for y in range(colour.shape[0]):
        for x in range(colour.shape[1]):
            ratio = colour[y, x] / (abs(brightness[y, x]) + np.float32(0.25) * abs(colour[y, x]))
            out[y, x] = ratio if abs(ratio) < np.float32(5) else np.float32(0)


@dataclass(frozen=True)
class DensityNetwork(Network):
    """A network that reads `input_channels`, and whose heat is the number of centres to expect in a pixel."""

    def channels(self, planes: np.ndarray) -> np.ndarray:
        return input_channels(np.ascontiguousarray(planes))


class DensityEvidence(NetworkEvidence):
    """Each unit of mass under a peak is a candidate, and its ellipse is measured from the image."""

    def candidates(self, planes: np.ndarray, window: Window) -> np.ndarray:
        x, y, strength = self._centres(planes, window, self.threshold)
        if len(x) == 0:
            return new_candidates()
        shape = self._fits(planes, y.astype(int), x.astype(int)).argmax(axis=1)
        return new_candidates(
            len(x),
            x=window.left + x,
            y=window.top + y,
            major=self.shapes.major[shape],
            minor=self.shapes.minor[shape],
            angle=self.shapes.angle[shape],
            energy=data_energy(strength, self.threshold),
            tag=shape,
        )

    def strengths(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """Each candidate's evidence at its own pixel and shape, and none elsewhere, as its mass is used up."""
        x, y, strength = self._centres(planes, window, 0.0)
        ys, xs = y.astype(int), x.astype(int)
        shape = self._fits(planes, ys, xs).argmax(axis=1)
        table = np.zeros((len(self.shapes.major), *window.shape), np.float32)
        np.maximum.at(table, (shape, ys, xs), strength)
        return table

    def _centres(self, planes: np.ndarray, window: Window, threshold: float) -> np.ndarray:
        """Rows of x and y within the window, and of the evidence."""
        density = replace(self.network, margin=self.margin - _BORDER).heat(planes)
        centres = take_units(density, _REACH * self.network.object_px, _UNIT_PX, _LEAST_DENSITY)
        centres[:2] -= _BORDER
        x, y, mass = centres
        centres = centres[
            :, (mass > threshold) & (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height)
        ]
        x, y = centres[:2].astype(int) + self.margin
        return centres[:, ~np.isnan(planes[0, y, x])]
