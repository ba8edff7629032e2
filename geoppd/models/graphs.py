"""The kinds in format 1 that hold an ONNX graph of their own. They are read and run, and no longer made."""

import math
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from geoppd.energy.graphs.density import DensityEvidence, DensityNetwork
from geoppd.energy.graphs.heat import NetworkEvidence
from geoppd.energy.graphs.runner import Network
from geoppd.models.measured import MeasuringModel, ObjectPixels
from geoppd.models.model import step_for
from geoppd.raster import Raster

# A small block and the largest, as (rows, columns).
_TRIAL_BLOCKS = (32, 40), (416, 672)


@dataclass(frozen=True, kw_only=True)
class HeatModel(MeasuringModel):
    """A network whose peaks are objects. `margin` is the context that it needs, in working pixels."""

    kind, wording = "network", "bundled network"
    parts: ClassVar = {"onnx": "network.onnx"}
    _network: ClassVar[type[Network]] = Network
    _evidence: ClassVar[type[NetworkEvidence]] = NetworkEvidence

    onnx: bytes = field(repr=False)
    margin: Annotated[int, Meta(ge=16, le=64, multiple_of=4)] = 16
    object_px: ObjectPixels = 5.2

    def step(self, width_px: float, length_px: float) -> float:
        return step_for(width_px, length_px, self.object_px)

    def evidence(self, raster: Raster) -> NetworkEvidence:
        shapes = self.shapes(raster)
        # Long ellipses are measured further out than the network looks.
        network = self._network(self.onnx, max(self.margin, math.ceil(shapes.radius / 4) * 4), self.object_px)
        return self._evidence(shapes, self.threshold, network, flank_share=self.flank_share)

    def check(self) -> None:
        """A graph that does not fit its settings must fail here, and not in the middle of a run."""
        from geoppd.energy.graphs.vetting import check_graph  # onnx takes a while to import.

        super().check()
        network = self._network(self.onnx, self.margin)
        trials = [np.ones((len(self.weights), *block), np.float32) for block in _TRIAL_BLOCKS]
        check_graph(self.onnx, [(1, *network.channels(planes).shape) for planes in trials])
        for planes, (rows, columns) in zip(trials, _TRIAL_BLOCKS, strict=True):
            try:
                heat = network.run(planes)
            except Exception as error:  # ONNX Runtime's errors share no other base.
                raise ValueError(f"its network does not run ({error})") from error
            fits = heat.shape == (1, 4, rows // 2, columns // 2) and heat.dtype == np.float32
            if not fits or not ((heat >= 0) & (heat <= 1.001)).all():
                raise ValueError("its network does not give a heat map")


class DensityModel(HeatModel):
    """A network that gives the density of centres."""

    kind, wording = "trained", "trained network"
    _network, _evidence = DensityNetwork, DensityEvidence
