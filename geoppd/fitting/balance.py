"""Shifting a taught model's classes so that each is named as often as it was labelled.

A rare class loses every close call to a common one, and the mean of several networks leans as none of them did.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from geoppd.fitting.patches import Patch
from geoppd.fitting.scoring import match_reach, positions, propose, thinned
from geoppd.models.proposing import TaughtModel
from geoppd.network import outputs
from geoppd.network.channels import channels
from geoppd.network.runtime import Network
from geoppd.results.matching import match_points

# Objects take their likeliest class, so chances are sharpened towards that before they are summed.
_SOFTNESS = 0.4
_ROUNDS, _MOST_SHIFT = 200, 3.0


def with_balanced_classes(model: TaughtModel, patches: Sequence[Patch]) -> TaughtModel:
    """`patches` are complete ground, since single corrections are the model's mistakes alone."""
    if len(model.learned_classes) < 2 or not patches:
        return model
    logits, kinds = map(
        np.concatenate, zip(*(_said_of_labels(model, patch) for patch in patches), strict=True)
    )
    head = model.network.weights["head"].copy()
    head[-1].reshape(4, -1)[:, outputs.CLASSES :] += balancing_shifts(logits, kinds)
    return replace(model, numbers=Network.of(model.network.weights | {"head": head}).data)


def balancing_shifts(logits: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """What to add to each column of the logits, for the classes' counts to be those of `kinds`."""
    shifts, labelled = np.zeros(logits.shape[1]), np.bincount(kinds, minlength=logits.shape[1])
    for _ in range(_ROUNDS):
        named = softmax((logits + shifts) / _SOFTNESS, axis=1).sum(axis=0)
        # A class with no label here may have been learned elsewhere.
        shifts += _SOFTNESS * np.log((labelled + 1) / (named + 1)) * (labelled > 0)
    return shifts.clip(-_MOST_SHIFT, _MOST_SHIFT)


def _said_of_labels(model: TaughtModel, patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """The logits of the objects that match a label with a class, and those classes."""
    points, kinds = patch.points[patch.kinds >= 0], patch.kinds[patch.kinds >= 0]
    if not len(kinds):
        return np.empty((0, len(model.learned_classes))), kinds
    found = positions(thinned(propose(patch, model), model))
    matched, label = match_points(found, points, match_reach(model, patch))
    columns, rows = (found[matched] // outputs.CELL).astype(int).T
    sight = model.network.look(channels(patch.planes, model.hints(patch.raster)))
    return sight.outputs_at(rows, columns)[:, outputs.CLASSES :], kinds[label]
