"""How much of what the copies learned to keep, judged on the ground that each left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from geoppd.energy.candidates import join
from geoppd.fitting.patches import Patch
from geoppd.fitting.scoring import least_gain, positions, propose
from geoppd.fitting.validation import Ranking
from geoppd.models.proposing import TaughtModel
from geoppd.network.runtime import Network, Weights

BLENDS = np.array([0, 0.3, 0.6, 1])
# Left-out labels lie near those that were learned, so they flatter the larger blends, the more so
# if little held the learning to the first network. These are the penalties with no trust in that, and with full trust.
_CAUTIONS = 4.5, 0.75
_OVERLAPS = 0.3, 0.45, 0.6, 0.75, 0.99


def likeliest_blend(rankings: Sequence[Ranking], trust: float) -> float:
    """The mean of the blends, each weighted by its chance of being the best. With few labels that is hard to tell."""
    merits = np.array([ranking.merit() for ranking in rankings])
    luck = 1.5 * min(ranking.flaws() for ranking in rankings) * least_gain(rankings[0].checked)
    return round(float(softmax(merits / luck - np.interp(trust, (0, 1), _CAUTIONS) * BLENDS) @ BLENDS), 2)


def blended(start: TaughtModel, members: Sequence[Weights], share: float) -> TaughtModel:
    weights = {
        name: first + share * (np.mean([member[name] for member in members], axis=0) - first)
        for name, first in start.network.weights.items()
    }
    # An output that starts from nothing has nothing to be blended with.
    is_new = ~start.network.weights["head"].any(axis=0)
    weights["head"][:, is_new] = np.mean([member["head"][:, is_new] for member in members], axis=0)
    return replace(start, numbers=Network.of(weights).data)


def propose_unseen(patch: Patch, by_fold: Sequence[TaughtModel]) -> np.ndarray:
    """On each fold and the ground beside it, the candidates of the network that did not learn from it."""
    parts = []
    for number, model in enumerate(by_fold):
        if (patch.fold == number).any():
            candidates = propose(patch, model)
            parts.append(candidates.compress(patch.fold_near(positions(candidates)) == number))
    return join(parts)


def with_best_overlap(
    model: TaughtModel, checked: Sequence[Patch], found: Sequence[np.ndarray], folds: Sequence[int]
) -> tuple[TaughtModel, Ranking]:
    """The model's own limit stands unless another is better by more than luck."""
    tried = [replace(model, max_overlap=overlap) for overlap in (model.max_overlap, *_OVERLAPS)]
    rankings = [Ranking.of(checked, found, folds, each) for each in tried]
    merits = np.array([ranking.merit() for ranking in rankings])
    merits[0] += least_gain(rankings[0].checked)
    return tried[merits.argmax()], rankings[merits.argmax()]
