"""Turned and tinted pieces of the labelled ground, each with what the network should say of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoppd.fitting.material import Material
from geoppd.fitting.variation import degraded, random_view, resampled, speckled, tinted
from geoppd.network import outputs
from geoppd.network.channels import Hints, channels
from geoppd.network.layers import OBJECT_PX

SIDE = 64
INHERITED = [outputs.SIZE, outputs.STRETCH_COS, outputs.STRETCH_SIN, outputs.PALE]
"""Clicks say nothing of these outputs, so the word of the network that teaching starts from stands."""
NEAR_HEAT = 0.3
"""Cells with more heat than this lie on an object, and learn its ellipse and class."""
# A crop is standardised with this much more ground around it, as it would be in a whole image.
_RIM = 16
_CELLS = SIDE // outputs.CELL
# The shares of crops that are centred near a label, and near something that the first model takes for an object.
_AT_LABELS, _AT_CANDIDATES = 0.45, 0.3
_PLACES_A_PATCH = 64
_NO_LABELS = np.empty((0, 2)), np.empty(0, int)
_LABEL_PX = 1.15 * OBJECT_PX
_UNLABELLED_SHARE, _DEGRADED_SHARE = 0.3, 0.7
# A network that learns long from clean ground comes to take any speck for an object. As the first network's hold on
# empty ground loosens, up to this share of the crops are made-up gravel.
_SPECKLED_SHARE = 0.1


class Crop(NamedTuple):
    """The network's input and, for each cell, its wanted outputs, their weight and its class (or -1)."""

    channels: np.ndarray
    wanted: np.ndarray
    weight: np.ndarray
    kind: np.ndarray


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
        if material.unlabelled and rng.random() < _UNLABELLED_SHARE * max(material.trust[1:]):
            planes, hints = material.unlabelled[int(rng.integers(len(material.unlabelled)))]
            centre = rng.uniform(0.25, 0.75, 2) * planes.shape[:0:-1]
            return self._crop(planes, hints, centre, np.zeros(planes.shape[1:], bool), *_NO_LABELS)
        index, x, y, _ = self._anchors[np.searchsorted(self._bounds, rng.uniform(0, self._bounds[-1]))]
        patch, known = material.patches[int(index)], self._known[int(index)]
        if rng.random() < _SPECKLED_SHARE * (1 - material.trust.empty):
            planes = speckled(rng, patch.planes, side := SIDE + 2 * _RIM)
            everywhere = np.ones((side, side), bool)
            return self._crop(
                planes, material.hints[int(index)], np.full(2, side / 2), everywhere, *_NO_LABELS
            )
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
        rng, rim = self._rng, _RIM // outputs.CELL
        view, centre = random_view(rng), centre.round()
        planes, known = resampled(planes, known, view, centre, SIDE + 2 * _RIM)

        def as_input(planes: np.ndarray) -> np.ndarray:
            return channels(planes, hints)[:, rim:-rim, rim:-rim].copy()

        sight = self._material.first.look(as_input(planes))
        seen = as_input(tinted(rng, degraded(rng, planes) if rng.random() < _DEGRADED_SHARE else planes))
        points = (points - centre) @ np.linalg.inv(view).T + SIDE / 2
        near = (np.abs(points - SIDE / 2) < SIDE / 2 + 4).all(axis=1)
        objects = np.zeros((near.sum(), 5))
        objects[:, :2], objects[:, 2:4] = outputs.parted(points[near], self._material.parting), _LABEL_PX
        wanted, owner = outputs.wanted(objects, _CELLS, _CELLS)
        wanted[..., outputs.DENSITY] = outputs.density(outputs.parted(points[near], 3.0), _CELLS, _CELLS)

        weight = known[_RIM:-_RIM:2, _RIM:-_RIM:2].astype(np.float32)
        unknown = (weight == 0) & (sight.heat > 0) & (owner < 0)
        heat_around = ndimage.maximum_filter(sight.heat, 5)[unknown]
        weight[unknown] = self._material.trust.weights(heat_around, is_beside_labels=bool(known.any()))
        wanted = np.dstack([wanted, np.zeros_like(sight.heat)])
        wanted[unknown, outputs.HEAT] = sight.heat[unknown]
        wanted[unknown, outputs.DENSITY] = sight.density[unknown]
        rows, columns = np.nonzero(wanted[..., outputs.HEAT] > NEAR_HEAT)
        wanted[rows[:, None], columns[:, None], INHERITED] = sight.outputs_at(rows, columns)[:, INHERITED]
        return Crop(seen, wanted, weight, np.append(kinds[near], -1)[owner])
