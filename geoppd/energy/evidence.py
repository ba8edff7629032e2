"""Data terms. Each shows two faces: pruned candidates, and the energy of every position and shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from geoppd.base.jit import kernel
from geoppd.base.window import Window
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.contrast import BlockContrast
from geoppd.energy.shapes import Shapes

STRIDE = 8
"""The sides of windows are multiples of this, to suit networks."""
# Shapes are searched only where a disc reaches this share of the threshold, and is not far down a flank.
SCREEN_SHARE, _SCREEN_FLANK_SHARE = 0.25, 0.6
# A pixel with less than this share of a neighbour's evidence is that neighbour's flank. Equation 15 saturates,
# so two flanks of one strong object would otherwise outweigh its middle.
FLANK_SHARE = 0.8


@dataclass(frozen=True)
class Evidence(ABC):
    """A data term over the working grid.

    Its methods take `planes`, (planes, rows, columns) that cover ``window.padded(margin)`` with NaN where
    masked. Ellipses are measured on the first plane, in which objects are bright. Values can differ in their
    last digits from window to window, so callers ask for fixed windows of the image.
    """

    shapes: Shapes
    threshold: float
    flank_share: float = field(default=FLANK_SHARE, kw_only=True)

    @property
    @abstractmethod
    def margin(self) -> int:
        """Pixels of context needed around a window."""

    @abstractmethod
    def candidates(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """The best shape at each promising pixel of the window, centred to a fraction of a pixel."""

    @abstractmethod
    def strengths(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """The evidence for every shape at every pixel of the window, as (shapes, rows, columns)."""

    def energies(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """The data energy of every shape at every pixel of the window, as (shapes, rows, columns)."""
        return data_energy(self.strengths(planes, window), self.threshold)

    def place(
        self,
        window: Window,
        ys: np.ndarray,
        xs: np.ndarray,
        shape: np.ndarray,
        strength_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Candidates at pixels (ys, xs) of the window."""
        strength = strength_at(ys, xs).astype(np.float64)
        return new_candidates(
            len(ys),
            x=window.left + xs + 0.5 + _summit(strength_at(ys, xs - 1), strength, strength_at(ys, xs + 1)),
            y=window.top + ys + 0.5 + _summit(strength_at(ys - 1, xs), strength, strength_at(ys + 1, xs)),
            major=self.shapes.major[shape],
            minor=self.shapes.minor[shape],
            angle=self.shapes.angle[shape],
            energy=data_energy(strength, self.threshold),
            tag=shape,
        )


@dataclass(frozen=True)
class ContrastEvidence(Evidence):
    """The papers' data term: the Bhattacharyya distance between an ellipse and its ring."""

    variance_floor: float
    least_noise: float

    @property
    def margin(self) -> int:
        return self.shapes.radius + 1

    def candidates(self, planes: np.ndarray, window: Window) -> np.ndarray:
        contrast, radius, margin = self._contrast(planes), self.shapes.radius, self.margin
        # One pixel beyond the window, to know its flanks.
        screen = contrast.everywhere(self.shapes.discs, radius)
        screen[np.isnan(_trim(planes[0], radius))] = 0
        ys, xs = crests(
            np.pad(screen, 1), SCREEN_SHARE * self.threshold, _SCREEN_FLANK_SHARE * self.flank_share
        )
        shapes, best = np.zeros(screen.shape, np.int64), np.zeros_like(screen)
        shapes[ys, xs], best[ys, xs] = contrast.best(ys + radius, xs + radius)
        ys, xs = crests(best, self.threshold, self.flank_share)
        shape = shapes[ys + 1, xs + 1]
        return self.place(window, ys, xs, shape, lambda y, x: contrast.of(shape, y + margin, x + margin))

    def strengths(self, planes: np.ndarray, window: Window) -> np.ndarray:
        contrast = self._contrast(planes)
        table = np.stack([contrast.everywhere(shape, self.margin) for shape in range(len(self.shapes.major))])
        table[:, np.isnan(_trim(planes[0], self.margin))] = 0
        return table

    def _contrast(self, planes: np.ndarray) -> BlockContrast:
        return BlockContrast(planes[0], self.shapes, self.variance_floor, self.least_noise)


def _trim(array: np.ndarray, margin: int) -> np.ndarray:
    return array[..., margin : array.shape[-2] - margin, margin : array.shape[-1] - margin]


def pixels_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `np.nonzero`, but many times faster and contiguous."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def crests(strength: np.ndarray, threshold: float, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Pixels above the threshold and above a share of each neighbour, inside a border of one pixel."""
    return pixels_of(_crest_mask(strength, np.float32(threshold), np.float32(share)))


@kernel
def _crest_mask(strength: np.ndarray, threshold: np.float32, share: np.float32) -> np.ndarray:
    mask = np.empty((max(strength.shape[0] - 2, 0), max(strength.shape[1] - 2, 0)), np.bool_)
    for y in range(mask.shape[0]):
        above, here, below, out = strength[y], strength[y + 1], strength[y + 2], mask[y]
        for x in range(len(out)):
            around = max(
                above[x],
                above[x + 1],
                above[x + 2],
                here[x],
                here[x + 2],
                below[x],
                below[x + 1],
                below[x + 2],
            )
            out[x] = (here[x + 1] > threshold) & (here[x + 1] >= share * around)
    return mask


def _summit(before: np.ndarray, middle: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where a parabola through three values peaks, kept inside the middle pixel."""
    curvature = np.maximum(2 * middle - before - after, 1e-9)
    return np.clip(0.5 * (after - before) / curvature, -0.49, 0.49)
