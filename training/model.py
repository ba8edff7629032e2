"""The network in PyTorch, which trains it several times as fast as NumPy where the processor has bfloat16."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from geoppd.network import outputs
from geoppd.network.layers import CEILING, LAYERS, Layer, features


class Convolutions(nn.Module):
    """Layers and a head. Weights are matrices of (outputs, taps * inputs), as the Muon optimiser needs."""

    def __init__(self, layers: dict[str, Layer], head_outputs: int) -> None:
        super().__init__()
        self.layers, self.matrices, self.biases = layers, nn.ParameterDict(), nn.ParameterDict()
        for name, layer in layers.items():
            fan_in = layer.size**2 * layer.inputs
            self.matrices[f"{name}_"] = torch.randn(layer.outputs, fan_in) * (1.5 / fan_in) ** 0.5
            self.biases[f"{name}_"] = torch.zeros(layer.outputs)
        self.head = nn.Linear(layer.outputs, head_outputs)

    def convolve(self, name: str, source: torch.Tensor) -> torch.Tensor:
        layer = self.layers[name]
        weight = self.matrices[f"{name}_"].view(layer.outputs, layer.size, layer.size, -1).permute(0, 3, 1, 2)
        summed = functional.conv2d(source, weight, self.biases[f"{name}_"], layer.stride, layer.size // 2)
        return functional.hardtanh(summed, 0, CEILING)

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.Muon(self.matrices.values(), lr=rate, weight_decay=0.025),
            torch.optim.AdamW([*self.biases.values(), *self.head.parameters()], rate / 3, weight_decay=0),
        ]

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights as geoppd stores them: for each layer its matrix, with the bias as a last row."""
        pairs = {name: (self.matrices[f"{name}_"], self.biases[f"{name}_"]) for name in self.layers}
        pairs["head"] = self.head.weight, self.head.bias
        return {
            name: torch.vstack([matrix.T, bias]).detach().numpy() for name, (matrix, bias) in pairs.items()
        }


class Model(Convolutions):
    def __init__(self) -> None:
        super().__init__(LAYERS, 4 * outputs.CLASSES)
        with torch.no_grad():
            self.head.weight *= 0.3
            # The context starts quiet and switched on. Loud at first, it would be switched off for good.
            self.matrices["from_eighth_"] *= 0.1
            self.biases["from_eighth_"] += 0.7
            self.head.bias.view(4, -1)[:, [outputs.HEAT, outputs.DENSITY]] = -3.5

    def merge(self, fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return functional.hardtanh(fine + functional.interpolate(coarse, scale_factor=2.0), -1, CEILING)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        """(examples, rows, columns, outputs) for channels of (examples, channels, rows, columns)."""
        squares = self.head(features(self, channels).permute(0, 2, 3, 1)).float()
        count, rows, columns, _ = squares.shape
        return (
            squares.view(count, rows, columns, 2, -1)
            .transpose(2, 3)
            .reshape(count, 2 * rows, 2 * columns, -1)
        )
