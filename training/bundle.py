"""Round the trained network to bytes, which run faster, and bundle it: ``python -m training.bundle``."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from geoppd.energy.normalisation import CHANNELS_PER_PLANE, normalise
from geoppd.fitting.convnet import export, pretrained
from training.scenes import scene

BUNDLED = Path(__file__).parents[1] / "geoppd" / "energy" / "bundled.onnx"
SCENES = 400
DOUBLED_CHANNELS = 16


class Scenes(CalibrationDataReader):
    """Simulated scenes, from which each layer's range of values is found."""

    def __init__(self) -> None:
        self._inputs = ({"channels": normalise(scene(seed)[0][None])[None]} for seed in range(SCENES))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def double_by_copying(graph: onnx.GraphProto) -> None:
    """Replace each Resize, which takes a byte at a time, with the same result from copies of pixels and rows."""
    graph.initializer.extend(
        numpy_helper.from_array(np.array(values), name)
        for name, values in {"axis_0": [0], "axis_2": [2], "pixels": [0, -1, DOUBLED_CHANNELS]}.items()
    )
    nodes = list(graph.node)
    for resize in [node for node in nodes if node.op_type == "Resize"]:
        (before,) = (node for node in nodes if resize.input[0] in node.output)
        (after,) = (node for node in nodes if resize.output[0] in node.input)
        names = [before.input[0], *(f"{resize.name}/{step}" for step in range(7)), after.output[0]]
        steps = [
            ("Transpose", names[:1], {"perm": [0, 2, 3, 1]}),
            ("Concat", 2 * [names[1]], {"axis": 3}),
            ("Unsqueeze", [names[2], "axis_2"], {}),
            ("Concat", 2 * [names[3]], {"axis": 2}),
            ("Flatten", [names[4]], {"axis": 3}),
            ("Reshape", [names[5], "pixels"], {}),
            ("Unsqueeze", [names[6], "axis_0"], {}),
            ("Transpose", [names[7]], {"perm": [0, 3, 1, 2]}),
        ]
        position = nodes.index(after)
        nodes[position : position + 1] = [
            helper.make_node(kind, inputs, [output], **options)
            for (kind, inputs, options), output in zip(steps, names[1:], strict=True)
        ]
        nodes = [
            node for node in nodes if node not in (before, resize) and resize.input[2] not in node.output
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)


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
    bundled = onnx.load(BUNDLED)
    double_by_copying(bundled.graph)
    # Calibrated models hold a copy, and `check_graph` refuses any word on where a tensor is stored.
    bundled.ClearField("metadata_props")
    for tensor in bundled.graph.initializer:
        tensor.ClearField("data_location")
    onnx.save(bundled, BUNDLED)


if __name__ == "__main__":
    main()
