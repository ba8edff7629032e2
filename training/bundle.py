"""Round the trained network to bytes, which run a third faster, and bundle it: ``python -m training.bundle``."""

from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from geoppd.energy.normalisation import CHANNELS_PER_PLANE, normalise
from geoppd.fitting.convnet import export, pretrained
from training.scenes import scene

BUNDLED = Path(__file__).parents[1] / "geoppd" / "energy" / "bundled.onnx"
SCENES = 400


class Scenes(CalibrationDataReader):
    """Simulated scenes, from which each layer's range of values is found."""

    def __init__(self) -> None:
        self._inputs = ({"channels": normalise(scene(seed)[0][None])[None]} for seed in range(SCENES))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def main() -> None:
    graph = onnx.load_from_string(export([pretrained(CHANNELS_PER_PLANE)]))
    first, *_, last = (node.name for node in graph.graph.node if node.op_type == "Conv")
    quantize_static(
        graph,
        BUNDLED,
        Scenes(),
        op_types_to_quantize=["Conv", "Add", "Resize", "Relu"],
        # The first layer is slower in bytes, and steps in the last would flatten the peaks.
        nodes_to_exclude=[first, last],
        activation_type=QuantType.QUInt8,
        per_channel=True,
        # Weights of 7 bits cannot overflow on processors that lack VNNI.
        reduce_range=True,
        # The usual scene's range, not the rarest value's, makes the finest steps.
        extra_options={"CalibMovingAverage": True},
    )
    # Calibrated models hold a copy, and `check_graph` refuses any word on where a tensor is stored.
    bundled = onnx.load(BUNDLED)
    bundled.ClearField("metadata_props")
    for tensor in bundled.graph.initializer:
        tensor.ClearField("data_location")
    onnx.save(bundled, BUNDLED)


if __name__ == "__main__":
    main()
