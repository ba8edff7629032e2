"""Training one network for each fold, none of which learns from its own fold."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch.nn import functional

from geoppd.fitting.augmentation import Augmenter, Crops
from geoppd.fitting.convnet import CentreNet, Descent, pretrained
from geoppd.fitting.patches import FOLDS

BATCH = 16
_RATE = 0.015
# Of a squared error in a square's count, beside the cross-entropy of one pixel. Squares start every 4 pixels.
_COUNT_WEIGHT = 3.0
# That weight fades once such errors stay above this for each label, as they are then mostly the labels' noise.
_NOISY_MISCOUNT = 0.45
_DECAY = 0.05
# The networks share each pool of crops, for this many steps.
_ROUND_STEPS = 25
_POOL = 256


class _Learner:
    def __init__(self, fold: int, channels: int, steps: int, rng: np.random.Generator) -> None:
        self.network = pretrained(channels)
        # It learned peaks of height one, and a peak of unit mass is about e^2 times lower.
        self.network.head.bias.data -= 2
        self._descent = Descent(self.network, steps, rate=_RATE, decay=_DECAY, momentum=0.9, warm_up=20)
        self._fold, self._rng, self._miscount = fold, rng, 1.0
        # Elsewhere bfloat16 is emulated, and slower.
        self._half_precision = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def learn(self, crops: Crops, steps: int) -> None:
        taught = (crops.fold >= 0) & (crops.fold != self._fold)
        useful = np.flatnonzero(taught.any(axis=(1, 2, 3)))
        if len(useful) == 0:
            return
        for chosen in np.resize(self._rng.permutation(useful), (steps, BATCH)):
            axes = [axis for axis in (2, 3) if self._rng.random() < 0.5]
            channels, density, weight = (
                torch.from_numpy(part[chosen]).flip(axes) for part in (crops.channels, crops.density, taught)
            )
            with torch.autocast("cpu", enabled=self._half_precision):
                logits = self.network(channels.contiguous(memory_format=torch.channels_last))
            self._descent.step(
                self._loss(functional.pixel_shuffle(logits.float(), 2), density, weight.float())
            )

    def _loss(self, logits: torch.Tensor, density: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        """Cross-entropy puts the mass in the right place, but is lax about the amount. Small counts see to that."""
        placing = functional.binary_cross_entropy_with_logits(logits, density, weight, reduction="sum")
        excess = functional.avg_pool2d((logits.sigmoid() - density) * weight, 4, divisor_override=1)
        miscount = functional.avg_pool2d(excess, 2, stride=1, divisor_override=1).square().sum()
        self._miscount += 0.05 * (miscount.item() / (float((density * weight).sum()) + 1) - self._miscount)
        trust = 1 / (1 + (self._miscount / _NOISY_MISCOUNT) ** 4)
        return (placing + _COUNT_WEIGHT * trust * miscount) / logits.numel()


def train_ensemble(
    augmenter: Augmenter, steps: int, seed: int, workers: int, progress: Callable[[float], None]
) -> list[CentreNet]:
    """A network for each fold. Each runs on one thread, so the result does not depend on `workers`."""
    rngs = np.random.default_rng(seed).spawn(2 * FOLDS)
    channels = augmenter.crops(1, rngs[0]).channels.shape[1]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        learners = [_Learner(fold, channels, steps, rngs[FOLDS + fold]) for fold in range(FOLDS)]
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(
            min(workers, FOLDS), initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            for done in range(0, steps, _ROUND_STEPS):
                parts = pool.map(augmenter.crops, [_POOL // FOLDS] * FOLDS, rngs[:FOLDS])
                crops = Crops(*map(np.concatenate, zip(*parts, strict=True)))
                count = min(_ROUND_STEPS, steps - done)
                list(pool.map(_Learner.learn, learners, [crops] * FOLDS, [count] * FOLDS))
                progress((done + count) / steps)
    finally:
        torch.set_num_threads(threads)
    return [learner.network for learner in learners]
