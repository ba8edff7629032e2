"""Layers written down as an ONNX graph that computes in bytes.

The graph is built from the weights, so a model file holds numbers alone. Sums of whole numbers are exact, so a
cell's features do not depend on the order in which a processor adds them.
"""

from typing import Any

import numpy as np

from geoppd.network.channels import CHANNELS, STEPS, ZERO
from geoppd.network.layers import CEILING, Layer

type Weights = dict[str, np.ndarray]
"""A matrix for each layer and for the "head", with the bias as its last row."""

ACTIVATION_STEP = CEILING / 255
# Weights of 7 bits cannot overflow on processors that lack VNNI.
_LARGEST_WEIGHT = 63
_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def session_of(graph: bytes) -> Any:
    """An ONNX Runtime session that runs on the calling thread. Threads may share it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # It would keep a plan for each shape of input.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class Program:
    """A finished graph. `steps` are the worth of a unit in each of its sums."""

    def __init__(self, graph: bytes, steps: np.ndarray) -> None:
        self._session, self.steps = session_of(graph), steps

    def run(self, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The head's sums and the features that it read, each as (rows, columns, depth)."""
        cells = np.ascontiguousarray(channels.transpose(1, 2, 0))
        sums, features = self._session.run(None, {"cells": cells[None]})
        return sums[0], features[0]


class Graph:
    """The arithmetic of `layers.features`, as ONNX nodes. A map is the name of a tensor; the first is `channels`."""

    def __init__(self, layers: dict[str, Layer], weights: Weights) -> None:
        self._layers, self._weights = layers, weights
        self._depths: dict[str, int] = {}
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, np.ndarray] = {}
        # ONNX Runtime works with the channels last, so it cancels every such transposition.
        self.channels = self._add("Transpose", "cells", perm=_CHANNELS_FIRST)

    def convolve(self, name: str, source: str) -> str:
        layer, matrix = self._layers[name], self._weights[name]
        step, zero = (1 / STEPS, ZERO) if source == self.channels else (ACTIVATION_STEP, 0)
        whole, steps = _rounded(matrix[:-1])
        result = self._add(
            "QLinearConv",
            *(source, np.float32(step), np.uint8(zero)),
            whole.reshape(layer.size, layer.size, layer.inputs, -1).transpose(3, 2, 0, 1),
            *(steps, np.zeros(layer.outputs, np.int8), np.float32(ACTIVATION_STEP), np.uint8(0)),
            np.rint(matrix[-1] / (step * steps)).clip(-(2**30), 2**30).astype(np.int32),
            strides=[layer.stride] * 2,
            pads=[layer.size // 2] * 4,
        )
        self._depths[result] = layer.outputs
        return result

    def merge(self, fine: str, coarse: str) -> str:
        # Copies of pixels and then of rows, since ONNX Runtime's Resize takes a byte at a time.
        depth, pixels = self._depths[coarse], self._add("Transpose", coarse, perm=_CHANNELS_LAST)
        rows = self._add("Unsqueeze", self._add("Concat", pixels, pixels, axis=3), np.array([2]))
        flat = self._add("Flatten", self._add("Concat", rows, rows, axis=2), axis=3)
        whole = self._add("Unsqueeze", self._add("Reshape", flat, np.array([0, -1, depth])), np.array([0]))
        doubled = self._add("Transpose", whole, perm=_CHANNELS_FIRST)
        scale = np.float32(ACTIVATION_STEP), np.uint8(0)
        return self._add("QLinearAdd", fine, *scale, doubled, *scale, *scale, domain="com.microsoft")

    def finish(self, features: str, head: np.ndarray) -> Program:
        """End with the product of a map and a matrix of (features, outputs)."""
        from onnx import TensorProto, helper, numpy_helper

        whole, steps = _rounded(head)
        features = self._add("Transpose", features, perm=_CHANNELS_LAST)
        sums = self._add("MatMulInteger", features, whole)
        described = helper.make_tensor_value_info
        body = helper.make_graph(
            [
                helper.make_node(operator, inputs, [name], **more)
                for operator, inputs, name, more in self._nodes
            ],
            "geoppd",
            [described("cells", TensorProto.UINT8, [1, "rows", "columns", CHANNELS])],
            [described(sums, TensorProto.INT32, None), described(features, TensorProto.UINT8, None)],
            [numpy_helper.from_array(value, name) for name, value in self._constants.items()],
        )
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(body, opset_imports=operator_sets, ir_version=9)
        return Program(model.SerializeToString(), steps * np.float32(ACTIVATION_STEP))

    def _add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        names = [each if isinstance(each, str) else f"{name}_{index}" for index, each in enumerate(inputs)]
        self._constants |= {
            key: np.asarray(each) for key, each in zip(names, inputs, strict=True) if key is not each
        }
        self._nodes.append((operator, names, name, attributes))
        return name


def _rounded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole weights, and the step of each output's."""
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-4) / _LARGEST_WEIGHT
    return np.rint(matrix / steps).astype(np.int8), steps.astype(np.float32)
