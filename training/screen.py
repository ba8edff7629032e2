"""Train the screen to foretell the bundled network: ``python -m training.screen SURVEYS WORK``."""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from geoppd.energy.proposals import units_in
from geoppd.network.channels import CHANNELS, STEPS, ZERO
from geoppd.network.layers import SCREEN_LAYERS, SCREEN_SQUARE
from geoppd.network.runtime import bundled_network
from training import examples, photographs, pool
from training.model import Convolutions

BATCH = 32
_SQUARES = examples.CROP // SCREEN_SQUARE
# Photographs for each simulated scene.
_PHOTOGRAPHS = 0.4
# An object counts in every square this near its centre, in pixels.
_LEEWAY = 1.5
# The wanted output rises from 0 to 1 between these strengths, around the default's threshold.
_FAINT, _CLEAR = 0.2, 0.6
_MISS_COST = 4.0
# Scenes come less often the more of their squares hold objects, beyond this share. In a colony, an object that is
# missed is looked at for its neighbours' sake.
_CROWDED = 0.02


class Screen(Convolutions):
    def __init__(self) -> None:
        super().__init__(SCREEN_LAYERS, head_outputs=1)
        with torch.no_grad():
            self.head.bias[:] = -2

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        for name in SCREEN_LAYERS:
            channels = self.convolve(name, channels)
        return self.head(channels.permute(0, 2, 3, 1)).float()[..., 0]


def wanted_of(channels: np.ndarray) -> np.ndarray:
    x, y, strength = units_in(bundled_network().look(channels))
    wanted = np.zeros((_SQUARES, _SQUARES), np.float32)
    shifts = np.array([-_LEEWAY, _LEEWAY])[:, None]
    rows, columns = (((at + shifts) // SCREEN_SQUARE).astype(int).clip(0, _SQUARES - 1) for at in (y, x))
    np.maximum.at(wanted, (rows[:, None], columns), (strength - _FAINT) / (_CLEAR - _FAINT))
    return wanted.clip(max=1)


def lessons(options: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Channels as (examples, rows, columns, channels), and what the screen should say of them."""
    surveys = {name: photographs.Survey(options.surveys, name) for name in photographs.SHARES}
    count = options.parts * (pool.PART + (photographed := int(_PHOTOGRAPHS * pool.PART)))
    channels = np.empty((count, examples.CROP // 2, examples.CROP // 2, CHANNELS), np.uint8)
    wanted, rng = [], np.random.default_rng(0)
    for part in range(options.first_part, options.first_part + options.parts):
        scenes = pool.scenes(options.work / "scenes", range(part, part + 1), surveys)
        names = rng.choice(list(surveys), photographed, p=_shares())
        drawn = [examples.simulated(rng, *scene).channels for scene in scenes]
        for each in drawn + [examples.photographed(rng, surveys[name], name).channels for name in names]:
            channels[len(wanted)] = each.transpose(1, 2, 0)
            wanted.append(wanted_of(each))
    return channels[: len(wanted)], np.array(wanted)


def _shares() -> np.ndarray:
    shares = np.array(list(photographs.SHARES.values()))
    return shares / shares.sum()


def train(screen: Screen, channels: np.ndarray, wanted: np.ndarray, steps: int, rate: float = 0.012) -> None:
    rng, total = np.random.default_rng(0), 0.0
    optimisers = screen.optimisers(rate)
    chances = np.cumsum(np.maximum(wanted.mean(axis=(1, 2)) / _CROWDED, 1) ** -0.7)
    for step in range(1, steps + 1):
        chosen = np.searchsorted(chances, rng.uniform(0, chances[-1], BATCH))
        batch = torch.from_numpy(channels[chosen]).permute(0, 3, 1, 2).to(torch.bfloat16)
        with torch.autocast("cpu"):
            said = screen(batch.sub_(ZERO).div_(STEPS))
        loss = functional.binary_cross_entropy_with_logits(
            said, torch.from_numpy(wanted[chosen]), pos_weight=torch.tensor(_MISS_COST)
        )
        screen.zero_grad()
        loss.backward()
        share = min(step / 60, 1, (1.01 - step / steps) / 0.7)
        for optimiser, full_rate in zip(optimisers, (rate, rate / 3), strict=True):
            optimiser.param_groups[0]["lr"] = full_rate * share
            optimiser.step()
        total += loss.item()
        if step % 1000 == 0:
            print(f"step {step}: loss {total / 1000:.5f}", file=sys.stderr)
            total = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", type=Path, help="as for training.train")
    parser.add_argument("work", type=Path, help="a folder for the scenes and for screen.npz")
    parser.add_argument("--parts", type=int, default=15, help=f"of {pool.PART} scenes")
    parser.add_argument("--first-part", type=int, default=0)
    parser.add_argument("--steps", type=int, default=14_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    train(screen := Screen(), *lessons(options), options.steps)
    arrays = screen.arrays()
    np.savez(options.work / "screen.npz", **{name: each.astype(np.float16) for name, each in arrays.items()})


if __name__ == "__main__":
    main()
