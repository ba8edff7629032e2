"""The network in NumPy, forwards and backwards, so that teaching needs no PyTorch.

Maps are (examples, rows, columns, channels) in single precision. A convolution is one product of matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geoppd.base.jit import kernel
from geoppd.network.channels import STEPS, ZERO
from geoppd.network.layers import CEILING, FEATURES, LAYERS, features
from geoppd.network.runtime import Weights


@dataclass
class _Map:
    values: np.ndarray
    gradient: np.ndarray
    """Empty for the input, which needs none."""


class Pass:
    """One pass over a batch of (examples, CHANNELS, rows, columns) bytes.

    Attributes
    ----------
    said
        The outputs, as (examples, rows, columns, outputs).
    """

    def __init__(self, weights: Weights, channels: np.ndarray) -> None:
        self._weights = weights
        self._steps_back: list[Callable[[], None]] = []
        self._gradients: Weights = {}
        inputs = np.subtract(channels.transpose(0, 2, 3, 1), ZERO, dtype=np.float32, order="C") / STEPS
        self._features = features(self, _Map(inputs, np.empty(0)))
        count, rows, columns, _ = self._features.values.shape
        squares = self._features.values.reshape(-1, FEATURES) @ weights["head"][:-1] + weights["head"][-1]
        self.said = (
            squares.reshape(count, rows, columns, 2, -1)
            .swapaxes(2, 3)
            .reshape(count, 2 * rows, 2 * columns, -1)
        )

    def gradients(self, of_said: np.ndarray) -> Weights:
        """The gradient of a loss for every weight, given its gradient for the outputs."""
        count, rows, columns, _ = self._features.values.shape
        squares = (
            of_said.reshape(count, rows, 2, columns, -1).swapaxes(2, 3).reshape(count * rows * columns, -1)
        )
        self._record("head", self._features.values.reshape(-1, FEATURES), squares)
        self._features.gradient += (squares @ self._weights["head"][:-1].T).reshape(count, rows, columns, -1)
        while self._steps_back:
            self._steps_back.pop()()
        return self._gradients

    def convolve(self, name: str, source: _Map) -> _Map:
        layer, matrix = LAYERS[name], self._weights[name]
        taps = source.values if layer.size == 1 else _gather(source.values, layer.stride)
        shape, taps = (*taps.shape[:3], layer.outputs), taps.reshape(-1, taps.shape[3])
        values = taps @ matrix[:-1]
        _activate(values, matrix[-1])
        gradient = np.zeros_like(values)

        def step_back() -> None:
            _gate(gradient, values)
            self._record(name, taps, gradient)
            if source.gradient.size:
                spread = (gradient @ matrix[:-1].T).reshape(*shape[:3], -1)
                if layer.size == 1:
                    source.gradient += spread
                else:
                    _scatter(spread, layer.stride, source.gradient)

        self._steps_back.append(step_back)
        return _Map(values.reshape(shape), gradient.reshape(shape))

    def merge(self, fine: _Map, coarse: _Map) -> _Map:
        count, rows, columns, depth = coarse.values.shape
        blocks = count, rows, 2, columns, 2, depth
        values = np.minimum(fine.values.reshape(blocks) + coarse.values[:, :, None, :, None], CEILING)
        gradient = np.zeros_like(values)

        def step_back() -> None:
            _gate(gradient.reshape(-1, depth), values.reshape(-1, depth))
            both_rows = gradient[:, :, 0] + gradient[:, :, 1]
            fine.gradient += gradient.reshape(fine.values.shape)
            coarse.gradient += both_rows[:, :, :, 0] + both_rows[:, :, :, 1]

        self._steps_back.append(step_back)
        return _Map(values.reshape(fine.values.shape), gradient.reshape(fine.values.shape))

    def _record(self, name: str, inputs: np.ndarray, gradient: np.ndarray) -> None:
        matrix = self._gradients[name] = np.empty_like(self._weights[name])
        np.matmul(inputs.T, gradient, out=matrix[:-1])
        np.matmul(np.ones(len(gradient), np.float32), gradient, out=matrix[-1])


@kernel
def _activate(values: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(len(bias)):
            values[row, column] = min(
                max(values[row, column] + bias[column], np.float32(0)), np.float32(CEILING)
            )


@kernel
def _gate(gradient: np.ndarray, values: np.ndarray) -> None:
    """Nothing passes back through a clipped value."""
    gradient, values = gradient.ravel(), values.ravel()
    for index in range(len(values)):
        gradient[index] = (
            gradient[index] if (values[index] > 0) & (values[index] < CEILING) else np.float32(0)
        )


@kernel
def _gather(source: np.ndarray, stride: int) -> np.ndarray:
    """The 3 x 3 neighbourhood of every `stride`th pixel, with zeros beyond the edge."""
    count, rows, columns, depth = source.shape
    taps = np.empty((count, rows // stride, columns // stride, 9 * depth), np.float32)
    line = np.zeros((3, (columns + 2) * depth), np.float32)
    for example in range(count):
        flat = source[example].reshape(rows, -1)
        for y in range(taps.shape[1]):
            for tap in range(3):
                row, padded = stride * y + tap - 1, line[tap, depth:]
                for index in range(columns * depth):
                    padded[index] = flat[row, index] if 0 <= row < rows else 0
            for x in range(taps.shape[2]):
                for tap in range(3):
                    target, three = taps[example, y, x, 3 * depth * tap :], line[tap, stride * x * depth :]
                    for index in range(3 * depth):
                        target[index] = three[index]
    return taps


@kernel
def _scatter(taps: np.ndarray, stride: int, target: np.ndarray) -> None:
    """Add each neighbourhood back to where `_gather` took it from."""
    count, rows, columns, depth = target.shape
    for example in range(count):
        flat = target[example].reshape(rows, -1)
        for y in range(taps.shape[1]):
            for x in range(taps.shape[2]):
                first, last = max(stride * x - 1, 0), min(stride * x + 2, columns)
                for row in range(max(stride * y - 1, 0), min(stride * y + 2, rows)):
                    start = (3 * (row - stride * y + 1) + first - stride * x + 1) * depth
                    three, total = taps[example, y, x, start:], flat[row, first * depth :]
                    for index in range((last - first) * depth):
                        total[index] += three[index]
