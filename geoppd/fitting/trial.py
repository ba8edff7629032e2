"""How the contrast model's candidates on labelled patches fare, at any threshold and overlap limit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geoppd.energy.candidates import data_energy, join
from geoppd.energy.pairs import Prior, close_pairs, ellipse_overlaps
from geoppd.fitting.patches import FOLDS, Patch
from geoppd.fitting.scoring import heat_of, least_gain, positions
from geoppd.models.measured import MeasuringModel
from geoppd.results.matching import Accuracy, match_points
from geoppd.solvers import auto, greedy
from geoppd.solvers.problem import Solver, pose

OVERLAPS = (0.3, 0.1, 0.2, 0.4, 0.5, 0.7, 0.99)
"""The limits to try. The first is kept unless another is better."""

# What a relative error in the count costs in F1, once patch by patch and once in total.
_MISCOUNT_COST = 0.5
# Patches that are further out than this are not being counted at all, and only F1 shows the way to better.
_MOST_MISCOUNT = 0.3
_SOLVER_ROUNDS = 2
_ALL_FOLDS = np.ones(FOLDS, bool)


class Score(NamedTuple):
    """The accuracy at a threshold, and its merit: F1, less a part of the errors in the count."""

    merit: float
    threshold: float
    max_overlap: float
    accuracy: Accuracy


class Trial:
    """Candidates that a model proposed on each patch, laid side by side with the labels.

    The model's threshold is the lowest that can be tried.
    """

    def __init__(self, patches: Sequence[Patch], found: Sequence[np.ndarray], model: MeasuringModel) -> None:
        found = [
            own.compress(patch.fold_at(positions(own)) >= 0)
            for patch, own in zip(patches, found, strict=True)
        ]
        _, (_, length) = replace(model, size_factors=(1, 1)).working_scale(patches[0].raster.grid)
        self._radius, self._floor = length / 2, model.threshold
        self._weights = np.array([patch.plot.weight for patch in patches])
        shift = np.cumsum([0, *(patch.fold.shape[1] for patch in patches[:-1])])
        indexes = np.arange(len(patches))

        self._label_patch = np.repeat(indexes, [len(patch.points) for patch in patches])
        self._label_fold = np.concatenate([patch.fold_at(patch.points) for patch in patches])
        self._labels = np.concatenate([patch.points for patch in patches])
        self._labels[:, 0] += shift[self._label_patch]

        candidates = join(list(found))
        best_first = np.argsort(candidates["energy"], kind="stable")
        folds = [patch.fold_at(positions(own)) for patch, own in zip(patches, found, strict=True)]
        self._patch = np.repeat(indexes, list(map(len, found)))[best_first]
        self._fold = np.concatenate(folds)[best_first]
        self._candidates = candidates = candidates.take(best_first)
        candidates["x"] += shift[self._patch]
        self._strength = heat_of(candidates, self._floor)
        self._pairs = close_pairs(candidates, math.ceil(2 * candidates["major"].max(initial=1)))
        self._overlap = ellipse_overlaps(candidates, *self._pairs)

    def quick_score(self) -> Score:
        """Like `validate`, but with no folds, and only for the two limits that the greedy solver does best with."""
        choices = {overlap: self._select(self._floor, overlap, greedy.solve) for overlap in OVERLAPS}

        def greedy_merit(overlap: float) -> float:
            threshold = self._unbiased(choices[overlap], _ALL_FOLDS)
            return self._score(choices[overlap] & (self._strength > threshold), threshold, overlap).merit

        scores = []
        for overlap in sorted(OVERLAPS, key=greedy_merit)[-2:]:
            threshold, _ = self._settle(choices[overlap], overlap, 0, math.inf)
            scores.append(self._score(self._select(threshold, overlap, auto.solve), threshold, overlap))
        return self._best(scores)

    def validate(self, low: float = 0, high: float = math.inf) -> Score:
        """The best overlap limit and an unbiased threshold from `low` to `high`, under the default solver.

        The accuracy is cross-validated: each fold is counted at the threshold that the other folds give.
        """
        scores = []
        for overlap in OVERLAPS:
            greedy_choice = self._select(self._floor, overlap, greedy.solve)
            threshold, surplus = self._settle(greedy_choice, overlap, low, high)
            chosen = np.zeros(len(self._strength), bool)
            for fold in range(FOLDS):
                own = min(max(self._unbiased(greedy_choice, np.arange(FOLDS) != fold, surplus), low), high)
                chosen |= self._select(own, overlap, auto.solve, self._fold == fold)
            scores.append(self._score(chosen, threshold, overlap))
        return self._best(scores)

    def _settle(
        self, greedy_choice: np.ndarray, overlap: float, low: float, high: float
    ) -> tuple[float, float]:
        """The unbiased threshold, and the share by which the default solver then outnumbers the greedy one.

        One greedy choice gives the count at every threshold, which the other solver would have to be run for.
        """
        threshold, surplus = min(max(self._unbiased(greedy_choice, _ALL_FOLDS), low), high), 0.0
        for _ in range(_SOLVER_ROUNDS):
            count = self._count(self._select(threshold, overlap, auto.solve))
            surplus = (count + 1) / (self._count(greedy_choice & (self._strength > threshold)) + 1) - 1
            threshold = min(max(self._unbiased(greedy_choice, _ALL_FOLDS, surplus), low), high)
        return threshold, surplus

    def _select(
        self, threshold: float, max_overlap: float, solver: Solver, among: np.ndarray | bool = True
    ) -> np.ndarray:
        viable = (self._strength > threshold) & among
        first, second = self._pairs
        linked, rank = viable[first] & viable[second], np.cumsum(viable) - 1
        pairs = Prior(max_overlap).priced(rank[first[linked]], rank[second[linked]], self._overlap[linked])
        problem, order = pose(data_energy(self._strength[viable], threshold), pairs)
        chosen = np.zeros(len(viable), bool)
        chosen[np.flatnonzero(viable)[order]] = solver(problem).selected
        return chosen

    def _count(self, chosen: np.ndarray) -> float:
        return float(self._weights[self._patch[chosen]].sum())

    def _unbiased(self, chosen: np.ndarray, folds: np.ndarray, surplus: float = 0.0) -> float:
        """The threshold that leaves as many of the `chosen` as there are labels, in some folds."""
        labels = self._weights[self._label_patch[folds[self._label_fold]]].sum()
        chosen = chosen & folds[self._fold]
        kept = int((np.cumsum(self._weights[self._patch[chosen]]) * (1 + surplus) <= labels + 1e-6).sum())
        strength = np.append(self._strength[chosen], self._floor)
        return float(strength[max(kept - 1, 0) : kept + 1].mean()) if kept < chosen.sum() else self._floor

    def _score(self, chosen: np.ndarray, threshold: float, max_overlap: float) -> Score:
        matched, _ = match_points(positions(self._candidates)[chosen], self._labels, self._radius)
        hits, found, labelled = (
            np.bincount(patches, minlength=len(self._weights)) * self._weights
            for patches in (self._patch[chosen][matched], self._patch[chosen], self._label_patch)
        )
        accuracy = Accuracy(*(round(float(part.sum())) for part in (hits, found - hits, labelled - hits)))
        miscount = min(float(np.abs(found - labelled).sum() / labelled.sum()), _MOST_MISCOUNT)
        merit = accuracy.f1 - _MISCOUNT_COST * (miscount + abs(accuracy.count_error))
        return Score(merit, threshold, max_overlap, accuracy)

    def _best(self, scores: Sequence[Score]) -> Score:
        best = max(scores, key=lambda score: score.merit)
        return best if best.merit > scores[0].merit + least_gain(len(self._labels)) else scores[0]
