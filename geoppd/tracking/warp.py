"""A displacement that is known at some places, and carried from there to any other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from geoppd.tracking.pattern import nearest_rows, tree_of

_LOCAL = 4.0
"""How many spacings a local gradient holds for. Beyond that, only the turn of the whole flight does."""


@dataclass(frozen=True, eq=False)
class Warp:
    """Places (n, 2), and the motion (n, 2, 3) at each: see `geoppd.tracking.patches`."""

    places: np.ndarray
    motions: np.ndarray

    @cached_property
    def _tree(self) -> KDTree:
        return tree_of(self.places)

    @cached_property
    def _trend(self) -> np.ndarray:
        return np.median(self.motions[:: len(self.motions) // 10_000 + 1, :, 1:], axis=0)

    def at(self, xy: np.ndarray) -> np.ndarray:
        """The motions of the nearest places, so that a seam stays sharp."""
        nearest = nearest_rows(self._tree, xy, 1)[:, 0]
        motions, offsets = self.motions[nearest], xy - self.places[nearest]
        near = offsets * (_LOCAL / np.maximum(np.hypot(*offsets.T), _LOCAL))[:, None]
        motions[:, :, 0] += (
            np.einsum("nij,nj->ni", motions[:, :, 1:], near) + (offsets - near) @ self._trend.T
        )
        return motions

    def inverse(self) -> Warp:
        shifts = self.motions[:, :, :1]
        gradients = np.linalg.inv(np.eye(2) + self.motions[:, :, 1:]) - np.eye(2)
        return Warp(self.places + shifts[:, :, 0], np.concatenate([-shifts, gradients], axis=2))
