"""The data term of a trained model: a network gives the density of centres, and its mass gives the objects.

The height of a peak mixes up whether there is an object with how well it can be placed, and stays one peak
where two objects overlap. The mass under it is the number of objects to expect there.
"""

from dataclasses import dataclass, replace

import numpy as np

from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.evidence import NetworkEvidence
from geoppd.energy.network import Network, _interleave, _occupied, _session
from geoppd.energy.normalisation import normalise
from geoppd.jit import kernel
from geoppd.window import Window

TEXTURE_PLANES = 2
"""The first plane shows the objects best, and the second is brightness. Any others are colours."""
SPREAD_PX = 1.0
"""The standard deviation of the Gaussian that stands for one centre."""

# Peaks are gathered this far beyond a window, so that neighbouring windows share out the mass alike.
_BORDER = 8
_LEAST_DENSITY = 5e-4
_MOST_IN_A_PEAK = 6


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

    def heat(self, planes: np.ndarray) -> np.ndarray:
        margin = self.margin
        heat = np.zeros(planes.shape[1:], np.float32)
        valid = np.isfinite(planes[0])
        block = np.s_[margin : heat.shape[0] - margin, margin : heat.shape[1] - margin]
        if valid[block].any():
            rows, columns = _occupied(valid.any(axis=1)), _occupied(valid.any(axis=0))
            channels = input_channels(np.ascontiguousarray(planes[:, rows, columns]))
            session = _session(self.onnx)
            (cells,) = session.run(None, {session.get_inputs()[0].name: channels[None]})
            _interleave(cells[0], rows.start, columns.start, valid, heat)
        return np.ascontiguousarray(heat[block])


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
        centres = split_peaks(peak_moments(density, 0.6 * self.network.object_px), threshold)
        centres[:2] -= _BORDER
        x, y, _ = centres
        centres = centres[:, (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height)]
        x, y = centres[:2].astype(int) + self.margin
        return centres[:, ~np.isnan(planes[0, y, x])]


@kernel
def peak_moments(density: np.ndarray, reach: float) -> np.ndarray:
    """For each peak, sums of 1, x, y, xx, xy and yy over the density that climbs to it from within `reach`."""
    rows, columns = density.shape
    uphill = np.full(rows * columns, -1, np.int64)
    number = np.empty(rows * columns, np.int64)
    peaks = 0
    for y in range(rows):
        for x in range(columns):
            if density[y, x] > _LEAST_DENSITY:
                best, highest = 0, np.float32(0)
                for i in range(max(y - 1, 0), min(y + 2, rows)):
                    for j in range(max(x - 1, 0), min(x + 2, columns)):
                        if density[i, j] > highest:
                            best, highest = i * columns + j, density[i, j]
                uphill[y * columns + x] = best
                if best == y * columns + x:
                    number[best] = peaks
                    peaks += 1
    moments = np.zeros((peaks, 6))
    for pixel in range(rows * columns):
        top = uphill[pixel]
        if top >= 0:
            while uphill[top] != top:
                top = uphill[top]
            y, x = pixel // columns, pixel % columns
            if (y - top // columns) ** 2 + (x - top % columns) ** 2 <= reach * reach:
                u, v = x + 0.5, y + 0.5
                for index, term in enumerate((1.0, u, v, u * u, u * v, v * v)):
                    moments[number[top], index] += density[y, x] * term
    return moments


def split_peaks(moments: np.ndarray, threshold: float) -> np.ndarray:
    """Rows of x, y and evidence: a peak's first unit of mass, its second and so on, while above `threshold`.

    The objects of one peak are spaced evenly along its long axis.
    """
    moments = moments[moments[:, 0] > threshold]
    mass = moments[:, 0]
    x, y, xx, xy, yy = moments[:, 1:].T / mass
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    angle = np.arctan2(2 * xy, xx - yy) / 2
    # The variance along the axis, less that across it, is what the spacing must explain.
    excess = np.maximum(np.hypot(xx - yy, 2 * xy), 0.25)
    counts = np.minimum(np.ceil(mass - threshold), _MOST_IN_A_PEAK).astype(int)
    peak = np.repeat(np.arange(len(mass)), counts)
    rank = np.arange(len(peak)) - (np.cumsum(counts) - counts)[peak]
    spacing = np.sqrt(12 * excess / np.maximum(counts**2 - 1, 1))
    offset = (rank - (counts[peak] - 1) / 2) * spacing[peak]
    return np.stack(
        [
            x[peak] + offset * np.cos(angle[peak]),
            y[peak] + offset * np.sin(angle[peak]),
            np.minimum(mass[peak] - rank, 1),
        ]
    )
