"""The data term of a trained model: a network gives the density of centres, and its mass gives the objects.

The height of a peak mixes up whether there is an object with how well it can be placed, and stays one peak
where two objects overlap. The mass under it is the number of objects to expect there.
"""

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from geoppd.base.jit import kernel
from geoppd.base.window import Window
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.evidence import NetworkEvidence
from geoppd.energy.network import Network
from geoppd.energy.normalisation import normalise

TEXTURE_PLANES = 2
"""The first plane shows the objects best, and the second is brightness. Any others are colours."""
SPREAD_PX = 1.0
"""The standard deviation of the Gaussian that stands for one centre."""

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
        centres = take_units(density, _REACH * self.network.object_px)
        centres[:2] -= _BORDER
        x, y, mass = centres
        centres = centres[
            :, (mass > threshold) & (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height)
        ]
        x, y = centres[:2].astype(int) + self.margin
        return centres[:, ~np.isnan(planes[0, y, x])]


@kernel
def take_units(density: np.ndarray, reach: float) -> np.ndarray:
    """Rows of x, y and mass. Up to one unit of mass is taken from around the highest pixel left, again and again.

    What is within `reach` but more than one unit stays, for a second object or for a neighbour that lacks some.
    """
    rows, columns = density.shape
    radius = int(reach)
    left = np.zeros((rows + 2 * radius, columns + 2 * radius), np.float32)
    heap = [(np.float32(0), 0, 0)]
    for y in range(rows):
        for x in range(columns):
            left[y + radius, x + radius] = density[y, x]
            if density[y, x] > _LEAST_DENSITY:
                heap.append((-density[y, x], y + radius, x + radius))
    heapq.heapify(heap)
    bell = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    for i in range(len(bell)):
        for j in range(len(bell)):
            squared = (i - radius) ** 2 + (j - radius) ** 2
            bell[i, j] = math.exp(-squared / (2 * _UNIT_PX**2)) * (squared <= reach * reach)

    units = [(0.0, 0.0, 0.0)]
    while len(heap) > 1:
        height, y, x = heapq.heappop(heap)
        if left[y, x] == -height:
            mass, dy, dx = _take_unit(left[y - radius :, x - radius :], bell)
            units.append((x - radius + dx + 0.5, y - radius + dy + 0.5, mass))
        if left[y, x] > _LEAST_DENSITY:
            heapq.heappush(heap, (-left[y, x], y, x))
    return np.array(units)[1:].T.copy()


@kernel
def _moments(left: np.ndarray, bell: np.ndarray, gain: float) -> tuple[float, float, float]:
    """The mass under ``gain * bell``, and its centre in y and x from the middle of the bell."""
    mass, sum_y, sum_x = 1e-12, 0.0, 0.0
    for i in range(len(bell)):
        for j in range(len(bell)):
            part = min(left[i, j], gain * bell[i, j])
            mass += part
            sum_y += part * (i - len(bell) // 2)
            sum_x += part * (j - len(bell) // 2)
    return mass, sum_y / mass, sum_x / mass


@kernel
def _take_unit(left: np.ndarray, bell: np.ndarray) -> tuple[float, float, float]:
    """Remove the mass under the lowest bell that holds one unit, or all within its reach, and give its moments."""
    low, high = 0.05, 1e4
    if _moments(left, bell, high)[0] > 1:
        for _ in range(10):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if _moments(left, bell, middle)[0] > 1 else (middle, high)
    mass, dy, dx = _moments(left, bell, high)
    for i in range(len(bell)):
        for j in range(len(bell)):
            left[i, j] = max(left[i, j] - high * bell[i, j], 0)
    return min(mass, 1.0), dy, dx
