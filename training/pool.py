"""Simulated scenes kept on disk, since drawing one takes longer than learning from it."""

from pathlib import Path

import numpy as np

from training import photographs
from training.drawing import choose
from training.layouts import NO_OBJECTS
from training.scenes import scene

PART = 2000
# These shares of the scenes are real ground with simulated animals, and real ground alone.
_ON_REAL_GROUND, _REAL_GROUND_ALONE = 0.1, 0.03

type Scene = tuple[np.ndarray, np.ndarray, str]


def scenes(folder: Path, parts: range, surveys: dict[str, photographs.Survey]) -> list[Scene]:
    """The scenes of these parts. Those that the folder lacks are drawn and put there."""
    folder.mkdir(parents=True, exist_ok=True)
    pool: list[Scene] = []
    for part in parts:
        path = folder / f"scenes-{part}.npz"
        if not path.exists():
            pixels, objects, kinds = zip(
                *(_draw(part * PART + index, surveys) for index in range(PART)), strict=True
            )
            draft, ends = path.with_suffix(".partial.npz"), np.cumsum([len(each) for each in objects])
            np.savez(draft, pixels=pixels, objects=np.vstack(objects), ends=ends, kinds=kinds)
            draft.rename(path)
        with np.load(path) as stored:
            objects = np.split(stored["objects"], stored["ends"][:-1])
            pool += zip(stored["pixels"], objects, stored["kinds"].tolist(), strict=True)
    return pool


def _draw(seed: int, surveys: dict[str, photographs.Survey]) -> Scene:
    rng = np.random.default_rng([seed, 1])
    lot, grounds = (
        rng.random(),
        {name: share for name, share in photographs.GROUNDS.items() if name in surveys},
    )
    if lot > _ON_REAL_GROUND + _REAL_GROUND_ALONE or not grounds:
        return scene(seed)
    ground = surveys[choose(rng, grounds)].empty_ground(rng)
    if lot < _ON_REAL_GROUND:
        return scene(seed, ground)
    return (255 * ground).clip(0, 255).astype(np.uint8), NO_OBJECTS, "empty"
