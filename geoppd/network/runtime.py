"""Running the network in bytes with ONNX Runtime.

The graph is built here from the weights, so a model file holds numbers alone. Sums of whole numbers are exact, so
a cell's features do not depend on the order in which a processor adds them.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np

from geoppd.base.jit import kernel
from geoppd.network import outputs
from geoppd.network.channels import CHANNELS, STEPS, VALID, ZERO
from geoppd.network.layers import CEILING, FEATURES, LAYERS, features

type Weights = dict[str, np.ndarray]
"""A matrix for each layer and for the "head", with the bias as its last row."""

_ACTIVATION_STEP = CEILING / 255
# Weights of 7 bits cannot overflow on processors that lack VNNI.
_LARGEST_WEIGHT = 63
# The outputs that are wanted of every cell. The others are worked out only where there is an object.
_MAPS = [outputs.HEAT, outputs.DENSITY]
_ORDER = (*LAYERS, "head")


class Sight(NamedTuple):
    """Each cell's heat and density, which are 0 where masked, and the features for its other outputs."""

    heat: np.ndarray
    density: np.ndarray
    features: np.ndarray
    head: np.ndarray

    def outputs_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """All the outputs of these cells, as (cells, outputs)."""
        return _read_out(self.features, self.head, rows, columns)


@dataclass(frozen=True)
class Network:
    """A set of weights, held as half-precision numbers in the order of the layers, with the head last."""

    data: bytes = field(repr=False)

    @classmethod
    def of(cls, weights: Weights) -> Self:
        return cls(b"".join(weights[name].astype("<f2").tobytes() for name in _ORDER))

    @cached_property
    def weights(self) -> Weights:
        """Raises ValueError if the data cannot be this network's."""
        rows = [layer.size**2 * layer.inputs + 1 for layer in LAYERS.values()]
        ends = np.cumsum([count * layer.outputs for count, layer in zip(rows, LAYERS.values(), strict=True)])
        parts = np.split(np.frombuffer(self.data, "<f2").astype(np.float32), ends)
        head_outputs, spare = divmod(len(parts[-1]), 4 * (FEATURES + 1))
        if spare or head_outputs < outputs.CLASSES or not all(np.isfinite(part).all() for part in parts):
            raise ValueError("its weights do not fit the network")
        shaped = (part.reshape(count, -1) for part, count in zip(parts, [*rows, FEATURES + 1], strict=True))
        return dict(zip(_ORDER, shaped, strict=True))

    @property
    def classes(self) -> int:
        return self.weights["head"].shape[1] // 4 - outputs.CLASSES

    def look(self, channels: np.ndarray) -> Sight:
        """Run on (CHANNELS, rows, columns) bytes, whose rows and columns are multiples of 8."""
        session, steps, head = _compiled(self)
        sums, squares = session.run(None, {"channels": channels[None]})
        odds = _interleave(sums[0], -steps, -head[:, -1, _MAPS].T.ravel())
        np.exp(odds.clip(max=80, out=odds), out=odds)
        heat, density = (channels[VALID] > ZERO) / (1 + odds)
        return Sight(heat, density, squares[0], head)

    def __getstate__(self) -> dict[str, bytes]:
        return {"data": self.data}


@cache
def bundled_network() -> Network:
    """The network that needs no labels."""
    with files(__package__).joinpath("bundled.npz").open("rb") as file:
        return Network.of(dict(np.load(file)))


def _rounded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole weights, and the step of each output's."""
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-4) / _LARGEST_WEIGHT
    return np.rint(matrix / steps).astype(np.int8), steps.astype(np.float32)


class _Graph:
    """The arithmetic of `layers.features`, written down as ONNX nodes. A map is the name of a tensor."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._depths: dict[str, int] = {}
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else f"{name}_{index}" for index, each in enumerate(inputs)]
        self.constants |= {
            key: np.asarray(each) for key, each in zip(names, inputs, strict=True) if key is not each
        }
        self.nodes.append((operator, names, name, attributes))
        return name

    def convolve(self, name: str, source: str) -> str:
        layer, matrix = LAYERS[name], self._weights[name]
        step, zero = (1 / STEPS, ZERO) if source == "channels" else (_ACTIVATION_STEP, 0)
        whole, steps = _rounded(matrix[:-1])
        result = self.add(
            "QLinearConv",
            *(source, np.float32(step), np.uint8(zero)),
            whole.reshape(layer.size, layer.size, layer.inputs, -1).transpose(3, 2, 0, 1),
            *(steps, np.zeros(layer.outputs, np.int8), np.float32(_ACTIVATION_STEP), np.uint8(0)),
            np.rint(matrix[-1] / (step * steps)).clip(-(2**30), 2**30).astype(np.int32),
            strides=[layer.stride] * 2,
            pads=[layer.size // 2] * 4,
        )
        self._depths[result] = layer.outputs
        return result

    def merge(self, fine: str, coarse: str) -> str:
        # Copies of pixels and then of rows, since ONNX Runtime's Resize takes a byte at a time.
        depth, pixels = self._depths[coarse], self.add("Transpose", coarse, perm=[0, 2, 3, 1])
        rows = self.add("Unsqueeze", self.add("Concat", pixels, pixels, axis=3), np.array([2]))
        flat = self.add("Flatten", self.add("Concat", rows, rows, axis=2), axis=3)
        whole = self.add("Unsqueeze", self.add("Reshape", flat, np.array([0, -1, depth])), np.array([0]))
        doubled = self.add("Transpose", whole, perm=[0, 3, 1, 2])
        scale = np.float32(_ACTIVATION_STEP), np.uint8(0)
        return self.add("QLinearAdd", fine, *scale, doubled, *scale, *scale, domain="com.microsoft")


@lru_cache(maxsize=4)
def _compiled(network: Network) -> tuple[Any, np.ndarray, np.ndarray]:
    """A session, the steps of its sums for `_MAPS`, and the head as (4, features + 1, outputs)."""
    from onnx import TensorProto, helper, numpy_helper

    head = network.weights["head"].reshape(FEATURES + 1, 4, -1).transpose(1, 0, 2).copy()
    head[:, :-1] *= _ACTIVATION_STEP
    whole, steps = _rounded(head[:, :-1, _MAPS].transpose(1, 2, 0).reshape(FEATURES, -1) / _ACTIVATION_STEP)
    graph = _Graph(network.weights)
    squares = graph.add("Transpose", features(graph, "channels"), perm=[0, 2, 3, 1])
    sums = graph.add("MatMulInteger", squares, whole)
    described = helper.make_tensor_value_info
    body = helper.make_graph(
        [helper.make_node(operator, inputs, [name], **more) for operator, inputs, name, more in graph.nodes],
        "geoppd",
        [described("channels", TensorProto.UINT8, [1, CHANNELS, "rows", "columns"])],
        [described(sums, TensorProto.INT32, None), described(squares, TensorProto.UINT8, None)],
        [numpy_helper.from_array(value, name) for name, value in graph.constants.items()],
    )
    operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(body, opset_imports=operator_sets, ir_version=9)
    return session_of(model.SerializeToString()), steps * np.float32(_ACTIVATION_STEP), head


def session_of(graph: bytes) -> Any:
    """An ONNX Runtime session that runs on the calling thread. Threads may share it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


@kernel
def _interleave(sums: np.ndarray, steps: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """Lay the four cells of each square out side by side, for each map."""
    logits = np.empty((sums.shape[2] // 4, 2 * sums.shape[0], 2 * sums.shape[1]), np.float32)
    for layer in range(len(logits)):
        for y in range(logits.shape[1]):
            source, target, cell = sums[y // 2], logits[layer, y], 4 * layer + 2 * (y % 2)
            for x in range(len(source)):
                target[2 * x] = np.float32(source[x, cell]) * steps[cell] + biases[cell]
                target[2 * x + 1] = np.float32(source[x, cell + 1]) * steps[cell + 1] + biases[cell + 1]
    return logits


@kernel
def _read_out(squares: np.ndarray, head: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    said = np.empty((len(rows), head.shape[2]), np.float32)
    for index in range(len(rows)):
        square, matrix = (
            squares[rows[index] // 2, columns[index] // 2],
            head[2 * (rows[index] % 2) + columns[index] % 2],
        )
        total = said[index]
        total[:] = matrix[-1]
        for feature in range(len(square)):
            if square[feature]:
                for output in range(len(total)):
                    total[output] += np.float32(square[feature]) * matrix[feature, output]
    return said
