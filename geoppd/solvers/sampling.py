"""Running a sampler on one block of the image, so that the seam pass can join the blocks."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from geoppd.base.window import Window
from geoppd.energy.candidates import data_energy, in_reading_order, join, new_candidates
from geoppd.energy.evidence import STRIDE, Evidence
from geoppd.energy.pairs import Prior
from geoppd.solvers import mbc, mbc_bp, mbd, rjmcmc
from geoppd.solvers.space import Space, space_of, unpack

SAMPLERS: dict[str, Callable[[Space, np.random.Generator], Iterator[np.ndarray]]] = {
    "mbc": mbc.search,
    "mbc-bp": mbc_bp.search,
    "mbd": mbd.search,
    "rjmcmc": rjmcmc.search,
}


def configurations(name: str, space: Space, seed: int, window: Window) -> Iterator[np.ndarray]:
    """A sampler's run on a window, from no objects to its result."""
    yield np.zeros(0, np.int64)
    if len(space.ground):
        yield from SAMPLERS[name](space, np.random.default_rng([seed, window.top, window.left]))


@dataclass(frozen=True)
class BlockSampler:
    """Samples a block with a rim of its neighbours' ground, and proposes the objects centred in the block."""

    name: str
    evidence: Evidence
    prior: Prior
    seed: int

    @property
    def rim(self) -> int:
        """About an object's length, on a network's lattice."""
        return STRIDE * max(round(2 * float(self.evidence.shapes.major.max()) / STRIDE), 1)

    @property
    def margin(self) -> int:
        return self.evidence.margin + self.rim

    def __call__(self, planes: np.ndarray, block: Window) -> np.ndarray:
        window = block.padded(self.rim)
        # On empty ground this costs a fraction of scoring every shape.
        if len(candidates := self.evidence.candidates(planes, window)) == 0:
            return new_candidates()
        strengths = self.evidence.strengths(planes, window)
        space = space_of(data_energy(strengths, self.evidence.threshold), self.evidence.shapes, self.prior)
        (result,) = deque(configurations(self.name, space, self.seed, block), maxlen=1)
        objects = self._place(strengths, window, *unpack(np.sort(result)))
        objects = self._keep_limit(objects.compress(objects["energy"] < 0), space.reach)
        x, y = objects["x"], objects["y"]
        inside = (x >= block.left) & (x < block.right) & (y >= block.top) & (y < block.bottom)
        stand_ins = self._stand_ins(objects.compress(~inside), strengths, block, space.reach)
        objects = join([objects.compress(inside), stand_ins])
        # A sampler knows of places and shapes alone, so an object is as pale as the candidate under it.
        known, placed = (np.column_stack([each["x"], each["y"]]) for each in (candidates, objects))
        objects["pale"] = candidates["pale"][KDTree(known).query(placed)[1]]
        return objects

    def _place(
        self, strengths: np.ndarray, window: Window, shape: np.ndarray, ys: np.ndarray, xs: np.ndarray
    ) -> np.ndarray:
        def strength_at(y: np.ndarray, x: np.ndarray) -> np.ndarray:
            return strengths[shape, y.clip(0, window.height - 1), x.clip(0, window.width - 1)]

        return self.evidence.place(window, ys, xs, shape, strength_at)

    def _keep_limit(self, objects: np.ndarray, reach: int) -> np.ndarray:
        """Put objects back in the middle of their pixels wherever finer centres break the overlap limit."""
        while True:
            first, second, cost = self.prior.pairs(objects, reach)
            crowded = np.union1d(first[np.isinf(cost)], second[np.isinf(cost)])
            x, y = (np.floor(objects[axis][crowded]) + 0.5 for axis in "xy")
            if np.array_equal(x, objects["x"][crowded]) and np.array_equal(y, objects["y"][crowded]):
                return objects
            objects["x"][crowded], objects["y"][crowded] = x, y

    def _stand_ins(self, outside: np.ndarray, strengths: np.ndarray, block: Window, reach: int) -> np.ndarray:
        """For objects just over the border, the best shape on the nearest pixel of the block.

        Two blocks may each put an object on the other's side, and so both leave it out. A stand-in is one that
        the object forbids, so the seam pass keeps only the better of the two.
        """
        window = block.padded(self.rim)
        ys = np.floor(outside["y"]).astype(np.int64).clip(block.top, block.bottom - 1) - window.top
        xs = np.floor(outside["x"]).astype(np.int64).clip(block.left, block.right - 1) - window.left
        stand_ins = self._place(strengths, window, strengths[:, ys, xs].argmax(axis=0), ys, xs)
        first, second, cost = self.prior.pairs(join([outside, stand_ins]), reach)
        stand_ins = stand_ins.take(first[(second == first + len(outside)) & np.isinf(cost)])
        return in_reading_order(stand_ins.compress(stand_ins["energy"] < 0))
