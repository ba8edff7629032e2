"""The network that gives evidence, in PyTorch: its layers, its optimiser and its export to ONNX."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

PRETRAINED = Path(__file__).with_name("pretrained.npz")
"""The weights of the bundled network, before they are rounded to bytes."""


class Convolution(nn.Module):
    """A convolution whose weights are held as a matrix, which the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.shape, self.stride, self.dilation = (outputs, size, size, inputs), stride, dilation
        self.padding = dilation * ((size - stride + 1) // 2)
        self.weight = nn.Parameter(torch.randn(outputs, size * size * inputs) / (size * inputs**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weight = self.weight.view(self.shape).permute(0, 3, 1, 2)
        return functional.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation)


class CentreNet(nn.Module):
    """A U-Net at 1/2, 1/4 and 1/8 of the resolution that gives the logits of each 2 x 2 cell's pixels.

    Widths are multiples of 16, the block in which ONNX Runtime computes channels with AVX-512.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.to_half = Convolution(channels, 16, 4, stride=2)
        self.to_quarter = Convolution(16, 32, 3, stride=2)
        self.quarter = Convolution(32, 16, 3)
        self.to_eighth = Convolution(16, 32, 3, stride=2)
        self.eighth = Convolution(32, 32, 3)
        self.surroundings = Convolution(32, 32, 3, dilation=3)
        self.from_eighth = Convolution(32, 16, 1)
        self.merge_quarter = Convolution(16, 32, 3)
        self.from_quarter = Convolution(32, 16, 1)
        self.merge_half = Convolution(16, 16, 3)
        self.head = Convolution(16, 4, 1)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        half = self.to_half(channels).relu()
        wide = self.to_quarter(half).relu()
        quarter = self.quarter(wide).relu()
        eighth = self.eighth(self.to_eighth(quarter).relu()).relu()
        context = self.from_eighth((self.surroundings(eighth) + eighth).relu())
        quarter = (self.merge_quarter(quarter + _double(context)) + wide).relu()
        half = (half + _double(self.from_quarter(quarter))).relu()
        return self.head(self.merge_half(half).relu())


def _double(x: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def pretrained(channels: int) -> CentreNet:
    """The network that learned from simulated scenes. It starts out paying little heed to any further channels."""
    network = CentreNet(channels)
    with np.load(PRETRAINED) as stored:
        weights = {name: torch.from_numpy(values) for name, values in stored.items()}
    first = 0.1 * network.to_half.weight.detach().view(network.to_half.shape)
    known = weights["to_half.weight"].view(*first.shape[:3], -1)
    first[..., : known.shape[-1]] = known
    network.load_state_dict(weights | {"to_half.weight": first.flatten(1)})
    return network


class Descent:
    """Muon for a network's inner weights and Adam for the rest, at a rate that falls to nothing in `steps`."""

    def __init__(
        self, network: CentreNet, steps: int, *, rate: float, decay: float, momentum: float, warm_up: int
    ) -> None:
        self._network = network
        matrices = [p for p in network.parameters() if p.ndim == 2 and p is not network.head.weight]
        others = [p for p in network.parameters() if p.ndim == 1 or p is network.head.weight]
        optimisers = [
            torch.optim.Muon(matrices, lr=rate, weight_decay=decay, momentum=momentum),
            torch.optim.AdamW(others, lr=rate / 2, weight_decay=0, fused=True),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(
                optimiser, lambda step: min((step + 1) / warm_up, 1 - step / steps)
            )
            for optimiser in optimisers
        ]

    def step(self, loss: torch.Tensor) -> None:
        self._network.zero_grad()
        loss.backward()
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.step()


class _MeanHeat(nn.Module):
    def __init__(self, networks: list[CentreNet]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        # Reshaped so that ONNX Runtime cannot fuse a sigmoid with its head, and run it on 12 padding channels.
        first, *others = (network(channels).unsqueeze(0).sigmoid() for network in self.networks)
        return (sum(others, first) * (1 / len(self.networks))).squeeze(0)


def export(networks: list[CentreNet]) -> bytes:
    """The graph that `geoppd.energy.network.Network` runs: the mean heat of the networks."""
    # It warns of each torchvision operator that it does without.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    program = torch.onnx.export(
        _MeanHeat(networks).eval(),
        (torch.zeros(1, networks[0].to_half.shape[-1], 32, 32),),
        input_names=["channels"],
        output_names=["heat"],
        dynamic_shapes=[{2: 8 * torch.export.Dim("rows"), 3: 8 * torch.export.Dim("columns")}],
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold this machine's paths, and `check_graph` refuses them.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    return model.SerializeToString()
