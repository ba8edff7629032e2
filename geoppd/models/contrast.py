"""The papers' model: an object is an ellipse that differs from its ring."""

import math
from dataclasses import dataclass
from typing import Annotated

from geoppd.base.checks import OVERLAPS, THRESHOLDS
from geoppd.energy.evidence import ContrastEvidence
from geoppd.models.measured import MeasuringModel, ObjectPixels
from geoppd.models.model import step_for, within
from geoppd.raster import Raster

# Unless it was fitted, the resolution is halved for as long as the narrowest object stays this many pixels wide.
_LEAST_WIDTH_PX = 4


@dataclass(frozen=True, kw_only=True)
class ContrastModel(MeasuringModel):
    """`variance_floor` is added to the variance of an ellipse and of its ring, in units of the noise's."""

    kind = wording = "contrast"
    most_evidence = math.inf

    threshold: Annotated[float, within(*THRESHOLDS)] = 0.3
    max_overlap: Annotated[float, within(*OVERLAPS)] = 0.2
    variance_floor: Annotated[float, within(0.001, 1000)] = 3.0
    object_px: ObjectPixels | None = None

    def step(self, width_px: float, length_px: float) -> float:
        if self.object_px is not None:
            return step_for(width_px, length_px, self.object_px)
        return 2.0 ** max(math.floor(math.log2(width_px * 1.01 / _LEAST_WIDTH_PX)), 0)

    def evidence(self, raster: Raster) -> ContrastEvidence:
        least_noise = 0.5 * max(map(abs, self.weights[0])) if raster.dtype.kind in "iu" else 0.0
        return ContrastEvidence(
            self.shapes(raster),
            self.threshold,
            self.variance_floor,
            least_noise,
            flank_share=self.flank_share,
        )
