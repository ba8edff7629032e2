"""The network's layers, stated once for whatever computes them: ONNX Runtime, NumPy or PyTorch.

It is a U-Net whose maps have a value for every 2, 4, 8 and 16 working pixels. Every activation is clipped to the
range from 0 to `CEILING`, so any weights can run in bytes with no calibration.
"""

from typing import NamedTuple, Protocol

from geoppd.network.channels import CHANNELS

OBJECT_PX = 8.0
"""The geometric mean of an object's width and length that the network expects, in working pixels."""
LATTICE = 16
"""Inputs are cut on the lattice of the coarsest map."""
SIGHT = 96
"""No working pixel further from an object than this has a say in the network's outputs around it."""
CEILING = 6.0
FEATURES = 96
"""What the last layer says of each square of 4 x 4 working pixels. The head reads its four cells from that."""


class Layer(NamedTuple):
    """A convolution. Its weights are a matrix of (size * size * inputs, outputs), in reading order of the taps."""

    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1


LAYERS = {
    "half": Layer(CHANNELS, 32),
    "to_quarter": Layer(32, 48, stride=2),
    "quarter": Layer(48, 48),
    "to_eighth": Layer(48, 64, stride=2),
    "eighth": Layer(64, 64),
    "to_sixteenth": Layer(64, 64, stride=2),
    "sixteenth": Layer(64, 64),
    "surroundings": Layer(64, 64),
    "merged_eighth": Layer(64, 64),
    "from_eighth": Layer(64, 48, size=1),
    "merged_quarter": Layer(48, 48),
    "features": Layer(48, FEATURES, size=1),
}


class Arithmetic[Map](Protocol):
    """The two operations that the network is made of. Both clip their result."""

    def convolve(self, name: str, source: Map) -> Map: ...

    def merge(self, fine: Map, coarse: Map) -> Map:
        """The sum of a map and one of half its resolution."""
        ...


def features[Map](arithmetic: Arithmetic[Map], channels: Map) -> Map:
    def through(source: Map, *names: str) -> Map:
        for name in names:
            source = arithmetic.convolve(name, source)
        return source

    quarter = through(channels, "half", "to_quarter", "quarter")
    eighth = through(quarter, "to_eighth", "eighth")
    context = through(eighth, "to_sixteenth", "sixteenth", "surroundings")
    context = through(arithmetic.merge(eighth, context), "merged_eighth", "from_eighth")
    return through(arithmetic.merge(quarter, context), "merged_quarter", "features")


SCREEN_LAYERS = {
    "quarter": Layer(CHANNELS, 32, stride=2),
    "eighth": Layer(32, 32, stride=2),
    "near": Layer(32, 32),
    "further": Layer(32, 32),
}
"""A chain with a tenth of the work. Its head says of each square of 8 x 8 pixels whether the bundled network would
find anything there."""
SCREEN_SQUARE = 8
