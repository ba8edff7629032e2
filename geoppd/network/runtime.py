"""The network's weights, and running them in bytes with ONNX Runtime."""

from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np

from geoppd.base.jit import kernel
from geoppd.network import outputs
from geoppd.network.channels import VALID, ZERO
from geoppd.network.graph import ACTIVATION_STEP, Graph, Program, Weights
from geoppd.network.layers import FEATURES, LAYERS, features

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
        program, head = _compiled(self)
        sums, squares = program.run(channels)
        maps = _interleave(sums, -program.steps, -head[:, -1, _MAPS].T.ravel())
        np.exp(maps, out=maps)
        maps += 1
        heat, density = np.divide((channels[VALID] > ZERO).astype(np.float32), maps, out=maps)
        return Sight(heat, density, squares, head)

    def __getstate__(self) -> dict[str, bytes]:
        return {"data": self.data}


@cache
def bundled_network() -> Network:
    """The network that needs no labels."""
    with files(__package__).joinpath("bundled.npz").open("rb") as file:
        return Network.of(dict(np.load(file)))


@lru_cache(maxsize=4)
def _compiled(network: Network) -> tuple[Program, np.ndarray]:
    """A program whose sums are for `_MAPS`, and the head as (4, features + 1, outputs)."""
    head = network.weights["head"].reshape(FEATURES + 1, 4, -1).transpose(1, 0, 2).copy()
    for_maps = head[:, :-1, _MAPS].transpose(1, 2, 0).reshape(FEATURES, -1)
    head[:, :-1] *= ACTIVATION_STEP
    graph = Graph(LAYERS, network.weights)
    return graph.finish(features(graph, graph.channels), for_maps), head


@kernel
def _interleave(sums: np.ndarray, steps: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """Lay the four cells of each square out side by side, for each map. None is too large for `exp`."""
    logits = np.empty((sums.shape[2] // 4, 2 * sums.shape[0], 2 * sums.shape[1]), np.float32)
    for layer in range(len(logits)):
        for y in range(logits.shape[1]):
            source, target, cell = sums[y // 2], logits[layer, y], 4 * layer + 2 * (y % 2)
            for x in range(len(source)):
                for side in range(2):
                    at = np.uint64(cell + side)
                    logit = np.float32(source[x, at]) * steps[at] + biases[at]
                    target[np.uint64(2 * x + side)] = min(logit, np.float32(80))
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
