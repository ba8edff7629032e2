"""How a network fares on labelled ground that it did not learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from geoppd.fitting.patches import FOLDS, Patch
from geoppd.fitting.scoring import heat_of, match_reach, positions, thinned
from geoppd.models.proposing import DefaultModel
from geoppd.results.matching import Accuracy, match_points

LEAST_HEAT = 0.05
"""Candidates are sought down to this heat."""
_COMPANY_PX = 32


class Tally(NamedTuple):
    """The objects whose centres lie on the checked ground, to set their number against the labels'.

    Going by matches would bias that: an object beyond the border can match a label within, but not the other way round.

    Attributes
    ----------
    signs, is_hit
        Each one's `signs_of`, and whether it matches a label.
    weight, part
        How much ground it stands for, and the part of the checked ground that it lies in.
    labels
        The weighted labels in each part.
    """

    signs: np.ndarray
    is_hit: np.ndarray
    weight: np.ndarray
    part: np.ndarray
    labels: np.ndarray


class Ranking(NamedTuple):
    """A model's objects on the checked ground, strongest first.

    Attributes
    ----------
    heat, is_hit, weight
        Each one's evidence, whether it matches a label, and how much ground its patch stands for.
    labels, checked
        The labels there, so weighted, and their plain number.
    kind, true_kind
        Its class, and that of its label or -1.
    """

    heat: np.ndarray
    is_hit: np.ndarray
    weight: np.ndarray
    labels: float
    checked: int
    kind: np.ndarray
    true_kind: np.ndarray
    tally: Tally

    @classmethod
    def of(
        cls, patches: Sequence[Patch], found: Sequence[np.ndarray], folds: Sequence[int], model: DefaultModel
    ) -> Ranking:
        """From each patch's candidates down to `LEAST_HEAT`, on the ground of some folds."""
        ranked, tallied, labels, checked = [], [], np.zeros((len(patches), FOLDS)), 0
        for number, (patch, candidates) in enumerate(zip(patches, found, strict=True)):
            objects = thinned(candidates, model)
            points = np.vstack([patch.points, patch.neighbours])
            is_checked, fold = np.isin(patch.fold_at(points), folds), patch.fold_at(positions(objects))
            matched, label = match_points(positions(objects), points, match_reach(model, patch))
            # An object counts where its label lies, so that a border between the two makes no error.
            counts, true_kind = np.isin(fold, folds), np.full(len(objects), -2)
            counts[matched] = is_checked[label]
            true_kind[matched] = np.append(patch.kinds, [-1] * len(patch.neighbours))[label]
            heat, weight = heat_of(objects, LEAST_HEAT), np.full(len(objects), patch.plot.weight)
            ranked.append(np.column_stack([heat, weight, objects["kind"], true_kind])[counts])
            columns = true_kind > -2, weight, FOLDS * number + fold.astype(int), signs_of(objects, heat)
            tallied.append(np.column_stack(columns)[np.isin(fold, folds)])
            np.add.at(labels[number], patch.fold_at(points)[is_checked], patch.plot.weight)
            checked += int(is_checked.sum())
        rows, table = np.vstack(tallied), np.vstack(ranked)
        tally = Tally(rows[:, 3:], rows[:, 0] > 0, rows[:, 1], rows[:, 2].astype(int), labels.ravel())
        heat, weight, kind, true_kind = table[np.argsort(-table[:, 0], kind="stable")].T
        classes = kind.astype(int), true_kind.clip(-1).astype(int)
        return cls(heat, true_kind > -2, weight, float(labels.sum()), checked, *classes, tally)

    def accuracy(self, threshold: float) -> Accuracy:
        kept = self.weight * (self.heat > threshold)
        hits = round(kept @ self.is_hit)
        return Accuracy(hits, round(kept.sum()) - hits, max(round(self.labels) - hits, 0))

    def merit(self) -> float:
        """F1 over the thresholds that give about the right count, which luck moves less than F1 at any one.

        An object with the wrong class is half a hit.
        """
        credit = self.is_hit - 0.5 * ((self.true_kind >= 0) & (self.kind != self.true_kind))
        counts, hits = (np.append(0, np.cumsum(self.weight * each)) for each in (1, credit))
        about = np.linspace(0.8, 1.2, 9) * self.labels
        return float(
            np.mean(2 * np.interp(about, counts, hits) / (np.minimum(about, counts[-1]) + self.labels))
        )

    def flaws(self) -> float:
        """What its merit lacks, and a little more, since no sample shows that a network is perfect."""
        return 1.05 - self.merit()


def signs_of(objects: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """What tells whether each object is real: a row of 1, the logit of its heat, and how much company it has."""
    one, other = KDTree(positions(objects)).query_pairs(_COMPANY_PX, output_type="ndarray").T
    clear = heat**3
    company = np.bincount(one, clear[other], len(heat)) + np.bincount(other, clear[one], len(heat))
    return np.column_stack([np.ones(len(heat)), logit(heat.clip(0.02, 0.95)), np.log(company + 0.3) - 1])
