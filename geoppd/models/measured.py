"""What the kinds share that measure their ellipses on a plane in which objects are bright."""

from dataclasses import dataclass
from typing import Annotated

from geoppd.base.checks import check_choice, check_number
from geoppd.energy.evidence import FLANK_SHARE
from geoppd.energy.shapes import Shapes, discretise
from geoppd.models.model import Model, within
from geoppd.raster import Raster

type ObjectPixels = Annotated[float, within(2, 20)]
"""The geometric mean of an object's width and length in working pixels."""


@dataclass(frozen=True, kw_only=True)
class MeasuringModel(Model):
    """A model whose ellipses are a finite set, each with a ring.

    Attributes
    ----------
    ring
        Width of the ring around an ellipse, in working pixels.
    flank_share
        A pixel is a candidate only if it has this share of the evidence of each neighbour.
    size_factors
        The narrowest and the longest ellipse tried, over the width and the length in `size`.
    """

    ring: Annotated[float, within(1, 6)] = 2.0
    flank_share: Annotated[float, within(0, 1)] = FLANK_SHARE
    size_factors: tuple[float, float] = (1.0, 1.0)

    def shapes(self, raster: Raster) -> Shapes:
        return discretise(*self.working_scale(raster.grid)[1], self.ring)

    def check(self) -> None:
        super().check()
        check_choice("polarity", self.polarity, ("bright", "dark"))
        width, length = (each.value for each in self.size)
        for ellipse in self._ellipses(width, length):
            check_number("ellipse size", ellipse, width / 4, 2 * length)

    def _ellipses(self, width: float, length: float) -> list[float]:
        return sorted((width * self.size_factors[0], length * self.size_factors[1]))
