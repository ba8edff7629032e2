"""What there is to learn from: the labelled ground, and the first network's word on the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geoppd.fitting.patches import Patch
from geoppd.fitting.scoring import heat_of, positions
from geoppd.fitting.threshold import Outlook
from geoppd.fitting.validation import LEAST_HEAT
from geoppd.fitting.views import View
from geoppd.models.proposing import TaughtModel
from geoppd.network.channels import Hints
from geoppd.network.runtime import Network

# Peaks are kept this many working pixels apart, and further where over a tenth of the objects are nearer than that.
_PARTING, _HEAPED_PARTING = 4.5, 6.0
_FAINT_HEAT, _SURE_HEAT = 0.2, 0.6
# Trust in the first network grows from none to full as its precision, or its recall, goes from one to the other.
_PRECISIONS, _RECALLS = (0.45, 0.75), (0.4, 0.8)
# With this many labels, they have half as much need of it.
_ENOUGH_LABELS = 200
# Objects beside the labels look like them, so there the labels are the better guide.
_BESIDE_LABELS = 0.2
FULL_TRUST = 0.8
"""The weight of a faultless first network beside fifty labels."""


class Trust(NamedTuple):
    """How much the first network's word weighs on ground that nobody looked at, beside 1 for a label.

    Left to fifty labels, a network comes to take whatever is unlike them for ground, and counts far too few.

    Attributes
    ----------
    empty_heat
        Below this heat it sees less than it does on the faint labels.
    empty, unsure, sure
        The weights where its heat is below that, above that, and high.
    """

    empty_heat: float
    empty: float
    unsure: float
    sure: float

    def weights(self, heat: np.ndarray, *, is_beside_labels: bool) -> np.ndarray:
        on_objects = np.where(heat > _SURE_HEAT, self.sure, self.unsure)
        return np.where(
            heat < self.empty_heat, self.empty, on_objects * (_BESIDE_LABELS if is_beside_labels else 1)
        )


class Material(NamedTuple):
    """
    Attributes
    ----------
    patches, hints
        The labelled ground, and what the network is told of each patch.
    candidates
        For each patch, the x and y of whatever the first network finds there.
    first, trust
        The network that teaching starts from, and how far it is believed.
    unlabelled
        Planes of ground that nobody looked at, with their hints.
    parting
        How far apart the peaks of two objects should be, in working pixels.
    """

    patches: Sequence[Patch]
    hints: Sequence[Hints]
    candidates: Sequence[np.ndarray]
    first: Network
    trust: Trust
    unlabelled: Sequence[tuple[np.ndarray, Hints]]
    parting: float


def material_of(
    patches: Sequence[Patch],
    before: Sequence[np.ndarray],
    outlook: Outlook | None,
    unlabelled: Sequence[View],
    start: TaughtModel,
) -> Material:
    """`before` holds the candidates of `start` on each patch, and `outlook` what the complete ones tell of it."""
    heats, gaps = [np.ones(1)], [np.full(1, np.inf)]
    for patch, found in zip(patches, before, strict=True):
        distance, nearest = KDTree(positions(found)).query(patch.points)
        heats.append(np.append(heat_of(found, LEAST_HEAT), 0)[nearest] * (distance < _PARTING))
        gaps.append(KDTree(patch.points).query(patch.points, 2)[0][:, 1])
    return Material(
        patches,
        [start.hints(patch.raster) for patch in patches],
        [positions(found.compress(heat_of(found, LEAST_HEAT) > _FAINT_HEAT)) for found in before],
        start.network,
        _trust(np.concatenate(heats), outlook),
        [(view.planes, start.hints(view.raster)) for view in unlabelled],
        _HEAPED_PARTING if np.mean(np.concatenate(gaps) < _PARTING) > 0.1 else _PARTING,
    )


def _trust(heat_on_labels: np.ndarray, outlook: Outlook | None) -> Trust:
    # Single corrections are its mistakes alone, so they say nothing of how often it is right.
    precise = complete = 1.0
    if outlook is not None:
        precise = float(np.interp(outlook.precision(_SURE_HEAT), _PRECISIONS, (0, 1)))
        complete = float(np.interp(outlook.ranking.accuracy(_FAINT_HEAT).recall, _RECALLS, (0, 1)))
    need = _ENOUGH_LABELS / (_ENOUGH_LABELS + len(heat_on_labels))
    empty_heat = min(float(np.quantile(heat_on_labels, 0.1)) / 2, _FAINT_HEAT)
    return Trust(empty_heat, need, need * min(precise, complete), need * precise)
