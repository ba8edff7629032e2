"""Turned and tinted pieces of the labelled ground, each with what the network should say of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoppd.base.jit import kernel
from geoppd.fitting.patches import Patch
from geoppd.network import outputs
from geoppd.network.channels import Hints, channels
from geoppd.network.layers import OBJECT_PX
from geoppd.network.runtime import Network

SIDE = 64
INHERITED = [outputs.SIZE, outputs.STRETCH_COS, outputs.STRETCH_SIN, outputs.PALE]
"""Clicks say nothing of these outputs, so the word of the network that teaching starts from stands."""
# A crop is standardised with this much more ground around it, as it would be in a whole image.
_RIM = 16
_CELLS = SIDE // outputs.CELL
# The shares of crops that are centred near a label, and near something that the first model takes for an object.
_AT_LABELS, _AT_CANDIDATES = 0.45, 0.3
_PLACES_A_PATCH = 64
_LABEL_PX = 1.15 * OBJECT_PX
_UNLABELLED_SHARE = 0.2
_UNLABELLED_WEIGHT = 0.5


class Crop(NamedTuple):
    """The network's input and, for each cell, its wanted outputs, their weight and its class (or -1)."""

    channels: np.ndarray
    wanted: np.ndarray
    weight: np.ndarray
    kind: np.ndarray


class Material(NamedTuple):
    """What there is to learn from.

    Attributes
    ----------
    patches, hints
        The labelled ground, and what the network is told of each patch.
    candidates
        For each patch, the x and y of whatever the first model finds there.
    first
        The network that teaching starts from.
    empty_heat
        Unlabelled ground is taken to be empty where that network's heat is below this.
    unlabelled
        Planes of ground that nobody looked at, with their hints.
    parting
        How far apart the peaks of two objects should be, in working pixels.
    """

    patches: Sequence[Patch]
    hints: Sequence[Hints]
    candidates: Sequence[np.ndarray]
    first: Network
    empty_heat: float
    unlabelled: Sequence[tuple[np.ndarray, Hints]]
    parting: float


class Crops:
    """Draws crops, on which the ground of fold `left_out` is unknown."""

    def __init__(self, material: Material, left_out: int, rng: np.random.Generator) -> None:
        self._material, self._rng = material, rng
        patches = material.patches
        self._known = [((patch.fold >= 0) & (patch.fold != left_out)) for patch in patches]
        anywhere = [np.argwhere(known[::2, ::2])[:, ::-1] * 2.0 for known in self._known]
        areas = np.array([len(each) for each in anywhere])
        anywhere = [rng.choice(each, _PLACES_A_PATCH) if len(each) else each for each in anywhere]
        kinds = np.concatenate([patch.kinds for patch in patches]) + 1
        # Rare classes come more often, but not so often that they are learned by heart.
        groups = [
            self._places([patch.points for patch in patches], _AT_LABELS, np.bincount(kinds)[kinds] ** -0.5),
            self._places(material.candidates, _AT_CANDIDATES, 1.0),
            self._places(anywhere, 1 - _AT_LABELS - _AT_CANDIDATES, np.repeat(areas, [*map(len, anywhere)])),
        ]
        self._anchors = np.vstack(groups)
        self._bounds = np.cumsum(self._anchors[:, 3])

    def _places(self, points: Sequence[np.ndarray], share: float, weights: np.ndarray | float) -> np.ndarray:
        """Rows of the patch, x, y and chance of those points that lie on known ground."""
        patch = np.repeat(np.arange(len(points)), [len(each) for each in points])
        known = [known[*each.astype(int).T[::-1]] for known, each in zip(self._known, points, strict=True)]
        chances = np.concatenate(known) * weights
        return np.column_stack([patch, np.vstack(points), share * chances / (chances.sum() or 1)])

    def draw(self) -> Crop:
        rng, material = self._rng, self._material
        if material.empty_heat and material.unlabelled and rng.random() < _UNLABELLED_SHARE:
            planes, hints = material.unlabelled[int(rng.integers(len(material.unlabelled)))]
            centre = rng.uniform(0.25, 0.75, 2) * planes.shape[:0:-1]
            return self._crop(
                planes, hints, centre, np.zeros(planes.shape[1:], bool), np.empty((0, 2)), np.empty(0, int)
            )
        index, x, y, _ = self._anchors[np.searchsorted(self._bounds, rng.uniform(0, self._bounds[-1]))]
        patch, known = material.patches[int(index)], self._known[int(index)]
        centre = np.array([x, y]) + rng.uniform(-0.3, 0.3, 2) * SIDE
        points, kinds = (
            np.vstack([patch.points, patch.neighbours]),
            np.append(patch.kinds, [-1] * len(patch.neighbours)),
        )
        return self._crop(patch.planes, material.hints[int(index)], centre, known, points, kinds.astype(int))

    def _crop(
        self,
        planes: np.ndarray,
        hints: Hints,
        centre: np.ndarray,
        known: np.ndarray,
        points: np.ndarray,
        kinds: np.ndarray,
    ) -> Crop:
        view, centre = _view(self._rng), centre.round()
        planes, known = _resampled(planes, known, view, centre)
        rim = _RIM // outputs.CELL
        seen = channels(_tinted(self._rng, planes), hints)[:, rim:-rim, rim:-rim].copy()
        points = (points - centre) @ np.linalg.inv(view).T + SIDE / 2
        near = (np.abs(points - SIDE / 2) < SIDE / 2 + 4).all(axis=1)
        objects = np.zeros((near.sum(), 5))
        objects[:, :2], objects[:, 2:4] = outputs.parted(points[near], self._material.parting), _LABEL_PX
        wanted, owner = outputs.wanted(objects, _CELLS, _CELLS)
        wanted[..., outputs.DENSITY] = outputs.density(outputs.parted(points[near], 3.0), _CELLS, _CELLS)

        sight = self._material.first.look(seen)
        rows, columns = np.nonzero(owner >= 0)
        wanted = np.dstack([wanted, np.zeros_like(sight.heat)])
        wanted[rows[:, None], columns[:, None], INHERITED] = sight.outputs_at(rows, columns)[:, INHERITED]
        weight = known[_RIM:-_RIM:2, _RIM:-_RIM:2].astype(np.float32)
        if self._material.empty_heat:
            is_empty = (ndimage.maximum_filter(sight.heat, 5) < self._material.empty_heat) & (sight.heat > 0)
            weight = np.maximum(weight, _UNLABELLED_WEIGHT * (is_empty & (owner < 0)), dtype=np.float32)
        return Crop(seen, wanted, weight, np.append(kinds[near], -1)[owner])


def _view(rng: np.random.Generator) -> np.ndarray:
    """From steps in a crop to steps in its patch. Half are whole turns and mirrors, which do not blur."""
    is_exact = rng.random() < 0.5
    turn = math.pi / 2 * rng.integers(4) if is_exact else rng.uniform(0, 2 * math.pi)
    view = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]) * [
        1,
        rng.choice([-1, 1]),
    ]
    return view.round() if is_exact else view * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 2))


def _tinted(rng: np.random.Generator, planes: np.ndarray) -> np.ndarray:
    """As through a camera with another white balance and saturation."""
    mixing = np.eye(len(planes)) * np.exp(rng.normal(0, 0.15))
    mixing[0] = rng.normal(0, 0.1, len(planes))
    mixing[:, 0] = rng.normal(0, 0.03, len(planes))
    mixing[0, 0] = 1
    return np.einsum("qp,pyx->qyx", mixing.astype(np.float32), planes)


@kernel
def _resampled(
    planes: np.ndarray, known: np.ndarray, view: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The planes, interpolated, and the known ground, on a square around `centre`."""
    side = SIDE + 2 * _RIM
    values, is_known = (
        np.full((len(planes), side, side), np.nan, np.float32),
        np.zeros((side, side), np.bool_),
    )
    for row in range(side):
        for column in range(side):
            right, down = column + 0.5 - side / 2, row + 0.5 - side / 2
            x = centre[0] + view[0, 0] * right + view[0, 1] * down - 0.5
            y = centre[1] + view[1, 0] * right + view[1, 1] * down - 0.5
            if 0 <= x <= planes.shape[2] - 1 and 0 <= y <= planes.shape[1] - 1:
                left, top, far, bottom = int(x), int(y), math.ceil(x), math.ceil(y)
                across, along = np.float32(x - left), np.float32(y - top)
                for plane in range(len(planes)):
                    upper = planes[plane, top, left] + across * (
                        planes[plane, top, far] - planes[plane, top, left]
                    )
                    lower = planes[plane, bottom, left] + across * (
                        planes[plane, bottom, far] - planes[plane, bottom, left]
                    )
                    values[plane, row, column] = upper + along * (lower - upper)
                is_known[row, column] = known[int(y + 0.5), int(x + 0.5)] and not np.isnan(
                    values[0, row, column]
                )
    return values, is_known
