"""Train the bundled network: ``python -m training.train SURVEYS WORK``. Run it again to go on after a stop."""

import argparse
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from geoppd.network import outputs
from geoppd.network.channels import STEPS, ZERO
from training import examples, photographs, pool
from training.drawing import choose
from training.model import Model

BATCH = 16
# Most of a real mosaic is empty, so each batch also has scenes with few objects on which the network lately erred.
HARD_SCENES = 2
_CROWDED_HEAT = 0.02
_CHECKPOINT_STEPS = 500


def loss_of(said: torch.Tensor, batch: list[examples.Example]) -> tuple[torch.Tensor, np.ndarray]:
    """The loss, and how much false heat each example has."""
    wanted, valid, has_shapes, miss_cost = (
        torch.from_numpy(np.stack(each)) for each in list(zip(*batch, strict=True))[1:]
    )
    heat, logits = wanted[..., outputs.HEAT], said[..., outputs.HEAT].contiguous()
    # A packed colony would otherwise outweigh dozens of scenes with a few animals.
    share = (heat.mean(dim=(1, 2)) / _CROWDED_HEAT).clamp(min=1) ** -0.5
    counted, cost = valid * share[:, None, None], miss_cost.float()[:, None, None]
    loss = functional.binary_cross_entropy_with_logits(
        logits, heat, counted, reduction="sum", pos_weight=cost
    )
    density = (each[..., outputs.DENSITY].contiguous() for each in (said, wanted))
    loss = loss + 1.5 * functional.binary_cross_entropy_with_logits(*density, counted, reduction="sum")
    false_heat = ((logits.detach().sigmoid() - 0.15).relu() ** 2 * (valid & (heat == 0))).sum(dim=(1, 2))

    near = torch.nonzero((heat > 0.3) & valid, as_tuple=True)
    said, wanted, weight = said[near], wanted[near], heat[near] * share[near[0]]
    known = weight * has_shapes[near[0]]
    errors = functional.smooth_l1_loss(said, wanted, reduction="none", beta=0.15)
    shift = errors[:, outputs.SHIFT_X : outputs.SIZE].sum(dim=1) @ weight
    shape = (errors[:, outputs.SIZE] + errors[:, outputs.SIZE : outputs.DENSITY].sum(dim=1)) @ known
    pale = functional.binary_cross_entropy_with_logits(
        said[:, outputs.PALE], wanted[:, outputs.PALE], known, reduction="sum"
    )
    return (loss + 0.15 * shift + 0.15 * shape + 0.04 * pale) / valid.numel(), false_heat.numpy()


def train(options: argparse.Namespace) -> Model:
    names = [name for name in photographs.SHARES if name not in options.without]
    surveys = {name: photographs.Survey(options.surveys, name, options.held_out) for name in names}
    scenes = pool.scenes(
        options.work / "scenes", range(options.first_part, options.first_part + options.parts), surveys
    )
    sources = {name: photographs.SHARES[name] for name in names}
    sources["simulated"] = 1 - sum(sources.values())

    model = Model()
    optimisers = model.optimisers(options.rate)
    is_sparse = np.array([len(objects) < 8 for _, objects, _ in scenes])
    errors, start, checkpoint = 0.3 * is_sparse, 0, options.work / f"{options.name}.pt"
    if checkpoint.exists():
        state = torch.load(checkpoint)
        start = state["step"]
        for part, stored in zip([model, *optimisers], state["parts"], strict=True):
            part.load_state_dict(stored)

    rng, total, started = np.random.default_rng(start), 0.0, time.process_time()
    for step in range(start + 1, options.steps + 1):
        hard = np.searchsorted(np.cumsum(errors), rng.uniform(0, errors.sum(), HARD_SCENES))
        drawn = [choose(rng, sources) for _ in range(BATCH - HARD_SCENES)]
        chosen = np.concatenate([hard, rng.integers(len(scenes), size=drawn.count("simulated"))])
        batch = [examples.simulated(rng, *scenes[index]) for index in chosen]
        batch += [examples.photographed(rng, surveys[name], name) for name in drawn if name in surveys]
        channels = torch.from_numpy(np.stack([example.channels for example in batch]))
        channels = (channels.to(torch.bfloat16, memory_format=torch.channels_last) - ZERO) / STEPS
        with torch.autocast("cpu"):
            said = model(channels)
        loss, false_heat = loss_of(said, batch)
        errors[chosen] = is_sparse[chosen] * np.clip(false_heat[: len(chosen)], 0.03, 3)
        model.zero_grad()
        loss.backward()
        share = min(step / 60, 1, (1.01 - step / options.steps) / options.decay)
        for optimiser, rate in zip(optimisers, (options.rate, options.rate / 3), strict=True):
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
        total += loss.item()
        if step % _CHECKPOINT_STEPS == 0 or step == options.steps:
            seconds = time.process_time() - started
            print(f"step {step}: loss {total / _CHECKPOINT_STEPS:.5f}, {seconds:.0f} s", file=sys.stderr)
            total, draft = 0.0, checkpoint.with_suffix(".partial")
            torch.save({"step": step, "parts": [part.state_dict() for part in (model, *optimisers)]}, draft)
            draft.replace(checkpoint)
            np.savez(
                checkpoint.with_suffix(".npz"), **{k: v.astype(np.float16) for k, v in model.arrays().items()}
            )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "surveys", type=Path, help="the folder of labelled sets that benchmarks/accuracy.py reads"
    )
    parser.add_argument("work", type=Path, help="a folder for the scenes, the checkpoint and the weights")
    parser.add_argument("--name", default="bundled", help="of the checkpoint and the weights")
    parser.add_argument("--parts", type=int, default=20, help=f"of {pool.PART} scenes and 130 MB each")
    parser.add_argument("--first-part", type=int, default=0)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--rate", type=float, default=0.008)
    parser.add_argument(
        "--decay", type=float, default=0.7, help="the share of the steps in which the rate falls"
    )
    parser.add_argument(
        "--without", nargs="*", default=[], choices=photographs.SHARES, help="sets to leave out"
    )
    parser.add_argument("--held-out", action="store_true", help="leave out every fourth real image")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    train(parser.parse_args())


if __name__ == "__main__":
    main()
