"""The data term of a calibrated network: the peaks of its heat are the objects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.evidence import Evidence, crests, pixels_of
from geoppd.energy.graphs import outlines
from geoppd.energy.graphs.runner import Network

# A network's heat falls this steeply with a shape's misfit, or two thin shapes would outweigh the one that fits.
_MISFIT_COST = 10


@dataclass(frozen=True)
class NetworkEvidence(Evidence):
    """A network says where the centres are, and the ellipse around each is measured from the image."""

    network: Network

    @property
    def margin(self) -> int:
        return self.network.margin

    def candidates(self, planes: np.ndarray, window: Window) -> np.ndarray:
        # One pixel beyond the window, to know its flanks.
        heat = replace(self.network, margin=self.margin - 1).heat(planes)
        ys, xs = crests(heat, self.threshold, self.flank_share)
        shape = self._fits(planes, ys, xs).argmax(axis=1)
        return self.place(window, ys, xs, shape, lambda y, x: heat[y + 1, x + 1])

    def strengths(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """The best shape at a pixel has the network's heat. Above the threshold, others have less as they fit less."""
        heat = self.network.heat(planes)
        table = np.repeat(heat[None], len(self.shapes.major), axis=0)
        ys, xs = pixels_of(heat > self.threshold)
        fit = self._fits(planes, ys, xs)
        best = fit.max(axis=1, keepdims=True)
        table[:, ys, xs] *= np.exp(_MISFIT_COST * (fit - best) / (np.abs(best) + 1e-30)).T
        return table

    @cached_property
    def _templates(self) -> np.ndarray:
        return outlines.templates(self.shapes)

    def _fits(self, planes: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        assert self.shapes.radius <= self.margin
        return outlines.fits(planes[0], self._templates, ys + self.margin, xs + self.margin)
