"""The threshold at which a taught model counts whole images true.

Labelled ground is no fair sample: people choose the colony, and `suggest` the hard places. So it only tells the chance
that an object is real, given its heat and its company, and those chances are summed over a sample of the whole images.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from geoppd.fitting.scoring import heat_of, least_gain
from geoppd.fitting.validation import LEAST_HEAT, Ranking, Tally, signs_of
from geoppd.fitting.views import View
from geoppd.models.proposing import DefaultModel

_THRESHOLDS = 0.15, 0.85
# At its usual threshold a network's count is wrong by about this share.
_USUAL_ERROR = 0.12
# The weights of the signs before any label is seen, and how firmly they are held.
_PRIOR, _FIRMNESS = np.array([0, 1, 0.3]), np.diag([2.0, 20, 6])
_ALL_BUT_COMPANY = np.array([1, 1, 0])
# A few patches show less scatter than there is.
_SCATTER_LEEWAY = 1.5
# A sample with this many objects has as much say as the labelled ground.
_FEW_OBJECTS = 10


class Outlook(NamedTuple):
    """What to expect of a network on the whole images, from a sample of them and its record on the labels.

    Attributes
    ----------
    heat, chance
        For each of its objects in the sample, the evidence and the chance that it is real.
    real, variance
        The real objects in the sample, and the variance of that number's logarithm.
    """

    ranking: Ranking
    heat: np.ndarray
    chance: np.ndarray
    real: float
    variance: float

    @classmethod
    def of(cls, models: Sequence[DefaultModel], ranking: Ranking, views: Sequence[View]) -> Outlook:
        """The models take turns on the views."""
        tally, (heat, signs) = ranking.tally, _sampled(models, views)
        weights = _fitted(tally)
        expected = np.bincount(tally.part, tally.weight * expit(tally.signs @ weights), len(tally.labels))
        # This also allows for the objects that give no candidate at all.
        ratio, chance = (ranking.labels + 0.5) / (expected.sum() + 0.5), expit(signs @ weights)
        # Mistakes come in patches, so parts of the ground often scatter more than independent ones would.
        scatter = _SCATTER_LEEWAY * np.sum((ratio * expected - tally.labels) ** 2) / ranking.labels**2
        variance = max(scatter, ranking.flaws() / ranking.checked, least_gain(ranking.checked) ** 2)
        return cls(ranking, heat, chance, ratio * chance.sum(), variance)

    def precision(self, threshold: float) -> float:
        chances = self.chance[self.heat > threshold]
        return float((chances.sum() + 1) / (len(chances) + 2))


def thresholds(
    model: DefaultModel, copies: Outlook, first: Outlook, say: float, views: Sequence[View], usual: float
) -> tuple[float, float]:
    """For `model`, and for the copies that it is the mean of. The first network has `say`, beside their 1."""
    told, variance, as_usual = np.average(
        [(each.real + 0.5, each.variance, (each.heat > usual).sum() + 0.5) for each in (copies, first)],
        axis=0,
        weights=[1 / copies.ranking.flaws() ** 2, say / first.ranking.flaws() ** 2],
    )
    excess = math.log(as_usual / told)
    # An error of over three standard deviations shows that the usual threshold is no guide.
    expected = max(_USUAL_ERROR**2, excess**2 - 9 * variance)
    count = told * math.exp(excess * variance / (variance + expected))

    on_labels = _leaving(copies.ranking.heat, copies.ranking.checked, usual)
    # Faint specks on ground unlike any that was labelled add up to many chances, and none of them was ever checked.
    # So the threshold falls below the usual one only as far as the labelled ground itself asks.
    count = min(count, int((copies.heat > min(on_labels, usual)).sum()))
    own, of_copies = (
        float(np.average([_leaving(heat, count, usual), on_labels], weights=[count, _FEW_OBJECTS]))
        for heat in (_sampled([model], views)[0], copies.heat)
    )
    return own, of_copies


def _fitted(tally: Tally) -> np.ndarray:
    """The signs' weights, of which that of company is not negative.

    Ground that was chosen for its objects holds no lone speck but a real one. Taken at its word, it would vouch for
    every stone on the empty ground elsewhere.
    """
    weights = _regressed(tally, tally.signs)
    return (
        weights if weights[-1] >= 0 else _regressed(tally, tally.signs * _ALL_BUT_COMPANY) * _ALL_BUT_COMPANY
    )


def _regressed(tally: Tally, signs: np.ndarray) -> np.ndarray:
    """A logistic regression, by Newton's method with short steps."""
    weights = _PRIOR
    counted = tally.weight * len(signs) / (tally.weight.sum() or 1)
    for _ in range(20):
        chance = expit(signs @ weights)
        slope = signs.T @ (counted * (tally.is_hit - chance)) - _FIRMNESS @ (weights - _PRIOR)
        curvature = (signs.T * counted * chance * (1 - chance)) @ signs + _FIRMNESS
        weights = weights + np.linalg.solve(curvature, slope).clip(-0.5, 0.5)
    return weights


def _sampled(models: Sequence[DefaultModel], views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """The heat and the signs of each object in the views."""
    keen = [replace(model, threshold=LEAST_HEAT) for model in models]
    heats, signs = [np.empty(0)], [np.empty((0, len(_PRIOR)))]
    for turn, view in enumerate(views):
        objects = view.objects(keen[turn % len(keen)])
        heats.append(heat_of(objects, LEAST_HEAT))
        signs.append(signs_of(objects, heats[-1]))
    return np.concatenate(heats), np.vstack(signs)


def _leaving(heat: np.ndarray, count: float, usual: float) -> float:
    """Of the thresholds that leave `count` of these heats, give or take one, the one nearest to `usual`."""
    falling = np.concatenate([[1], np.sort(heat)[::-1], [LEAST_HEAT]])
    low, high = falling.take([round(count) + 2, round(count) - 1], mode="clip")
    return float(np.clip(np.clip(usual, low, high), *_THRESHOLDS))
