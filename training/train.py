"""Train the bundled network on simulated scenes: ``python -m training.train``."""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from geoppd.base.jit import kernel
from geoppd.energy.normalisation import CHANNELS_PER_PLANE, normalise
from geoppd.fitting.convnet import PRETRAINED, CentreNet, Descent
from training.drawing import SIDE
from training.scenes import scene

BATCH = 7
# Most of a real mosaic is empty, so each batch also has empty scenes on which the network has lately erred.
HARD_SCENES = 3
# Examples are stored as bytes: channels in steps of 1/31, and heat in steps of 1/127.
CHANNEL_STEPS, HEAT_STEPS = 31, 127


@kernel
def wanted_heat(truth: np.ndarray) -> np.ndarray:
    """A Gaussian of height 1 on each object."""
    heat = np.zeros((SIDE, SIDE), np.float32)
    for x, y, sigma, _ in truth:
        for i in range(max(int(y) - 6, 0), min(int(y) + 7, SIDE)):
            for j in range(max(int(x) - 6, 0), min(int(x) + 7, SIDE)):
                squared = (j + 0.5 - x) ** 2 + (i + 0.5 - y) ** 2
                heat[i, j] = max(heat[i, j], np.exp(-squared / (2 * sigma**2)))
    return heat


def examples(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The scenes of seeds 0 to `count`, as bytes (two channels and the wanted heat), and their miss costs."""
    miss_costs = np.ones(count, np.float32)
    stored = np.empty((count, CHANNELS_PER_PLANE + 1, SIDE, SIDE), np.int8)
    for seed, example in enumerate(stored):
        plane, truth = scene(seed)
        example[:-1] = np.rint(normalise(plane[None]) * CHANNEL_STEPS)
        example[-1] = np.rint(wanted_heat(truth) * np.isfinite(plane) * HEAT_STEPS)
        miss_costs[seed] = truth[0, 3] if len(truth) else 1
    return stored, miss_costs


def _batch(rng: np.random.Generator, scenes: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """The scenes turned, mirrored and shifted against the network's lattice."""
    top, left = rng.integers(9, size=2)
    chosen = scenes[:, :, top : top + SIDE - 8, left : left + SIDE - 8]
    batch = torch.from_numpy(chosen).flip([axis for axis in (2, 3) if rng.random() < 0.5])
    if rng.random() < 0.5:
        batch = batch.transpose(2, 3)
    channels = batch[:, :-1].to(torch.bfloat16, memory_format=torch.channels_last) / CHANNEL_STEPS
    heat = functional.pixel_unshuffle(batch[:, -1:], 2).float() / HEAT_STEPS
    return channels, heat.contiguous(memory_format=torch.channels_last)


def fit(network: CentreNet, stored: np.ndarray, miss_costs: np.ndarray, steps: int) -> None:
    """Minimise the cross-entropy with the wanted heat."""
    rng = np.random.default_rng(0)
    descent = Descent(network, steps, rate=0.006, decay=0.01, momentum=0.95, warm_up=50)
    empty = np.array([not example[-1].any() for example in stored])
    errors, total = 1.0 * empty, 0.0
    for step in range(1, steps + 1):
        hard = rng.choice(len(stored), HARD_SCENES, p=errors / errors.sum())
        chosen = np.concatenate([rng.integers(len(stored), size=BATCH), hard])
        channels, heat = _batch(rng, stored[chosen])
        with torch.autocast("cpu"):
            logits = network(channels).float()
        false_heat = (logits.detach().sigmoid() ** 2).sum(dim=(1, 2, 3)).numpy()
        errors[chosen] = empty[chosen] * np.clip(false_heat, 0.1, 40)
        miss_cost = torch.from_numpy(miss_costs[chosen]).view(-1, 1, 1, 1)
        loss = functional.binary_cross_entropy_with_logits(logits, heat, pos_weight=miss_cost)
        descent.step(loss)
        total += loss.item()
        if step % 1000 == 0:
            print(f"step {step} of {steps}: loss {total / 1000:.5f}", file=sys.stderr)
            total = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=40_000, help="each takes 48 KiB of memory")
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--output", type=Path, default=PRETRAINED)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    network = CentreNet(CHANNELS_PER_PLANE)
    network.head.bias.data -= 3
    fit(network, *examples(options.scenes), options.steps)
    np.savez_compressed(options.output, **{name: each.numpy() for name, each in network.state_dict().items()})


if __name__ == "__main__":
    main()
