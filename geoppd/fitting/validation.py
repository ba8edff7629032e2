"""How a network fares on labelled ground that it did not learn from, and the threshold at which it counts true."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geoppd.fitting.patches import Patch
from geoppd.fitting.scoring import heat_of, positions, thinned
from geoppd.fitting.views import View
from geoppd.models.proposing import DefaultModel
from geoppd.results.matching import Accuracy, match_points

LEAST_HEAT = 0.05
"""Candidates are sought down to this heat."""
_THRESHOLDS = 0.15, 0.85
# The usual threshold counts for as much as this many labels.
_PRIOR_LABELS = 15
# A stray is this many working pixels from any object with this heat, and about this share of strays are false.
_STRAY_PX, _CLEAR_HEAT, _FALSE_STRAYS = 48, 0.7, 0.5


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
    is_stray
        Whether it is weak and far from any clear object.
    """

    heat: np.ndarray
    is_hit: np.ndarray
    weight: np.ndarray
    labels: float
    checked: int
    kind: np.ndarray
    true_kind: np.ndarray
    is_stray: np.ndarray

    @classmethod
    def of(
        cls, patches: Sequence[Patch], found: Sequence[np.ndarray], folds: Sequence[int], model: DefaultModel
    ) -> Ranking:
        """From each patch's candidates down to `LEAST_HEAT`, on the ground of some folds."""
        parts, labels, checked = [], 0.0, 0
        for patch, candidates in zip(patches, found, strict=True):
            _, (width, length) = model.working_scale(patch.raster.grid)
            objects = thinned(candidates, model)
            points = np.vstack([patch.points, patch.neighbours])
            is_checked = np.isin(patch.fold_at(points), folds)
            matched, label = match_points(positions(objects), points, 0.6 * (width * length) ** 0.5)
            # An object counts where its label lies, so that a border between the two makes no error.
            counts, true_kind = np.isin(patch.fold_at(positions(objects)), folds), np.full(len(objects), -2)
            counts[matched], true_kind[matched] = (
                is_checked[label],
                np.append(patch.kinds, [-1] * len(patch.neighbours))[label],
            )
            heat, weight = heat_of(objects, LEAST_HEAT), np.full(len(objects), patch.plot.weight)
            columns = heat, weight, objects["kind"], true_kind, _are_strays(objects, heat)
            parts.append(np.column_stack(columns)[counts])
            labels, checked = labels + patch.plot.weight * is_checked.sum(), checked + int(is_checked.sum())
        table = np.vstack(parts)
        heat, weight, kind, true_kind, is_stray = table[np.argsort(-table[:, 0], kind="stable")].T
        classes = kind.astype(int), true_kind.clip(-1).astype(int)
        return cls(heat, true_kind > -2, weight, labels, checked, *classes, is_stray > 0)

    def accuracy(self, threshold: float) -> Accuracy:
        kept = self.weight * (self.heat > threshold)
        hits = round(kept @ self.is_hit)
        return Accuracy(hits, round(kept.sum()) - hits, max(round(self.labels) - hits, 0))

    def merit(self) -> float:
        """F1 over the thresholds that give about the right count, which luck moves less than F1 at any one."""
        counts, hits = (np.append(0, np.cumsum(self.weight * each)) for each in (1, self.is_hit))
        about = np.linspace(0.8, 1.2, 9) * self.labels
        return float(
            np.mean(2 * np.interp(about, counts, hits) / (np.minimum(about, counts[-1]) + self.labels))
        )

    def unbiased(self, usual: float) -> float:
        """The threshold that leaves as many objects as there are labels, drawn towards `usual` if these are few."""
        trust = self.checked / (self.checked + _PRIOR_LABELS)
        own = _leaving(self.heat, self.weight, self.labels, usual, 1 / self.checked)
        return float(np.clip(trust * own + (1 - trust) * usual, *_THRESHOLDS))


def for_whole_images(threshold: float, ranking: Ranking, views: Sequence[View], model: DefaultModel) -> float:
    """The threshold, raised for the false alarms of ground that is emptier than the labelled ground.

    People label where the objects are. A weak object far from any clear one is mostly a false alarm, and the images
    may hold a greater share of those than the labelled ground, whose share the threshold already allows for.
    """
    found = [view.objects(replace(model, threshold=threshold)) for view in views]
    heat = np.concatenate([[], *(heat_of(objects, threshold) for objects in found)])
    counted = ranking.weight * (ranking.heat > threshold)
    if not len(heat) or not counted.any():
        return threshold
    strays = np.concatenate([_are_strays(objects, heat_of(objects, threshold)) for objects in found])
    excess = _FALSE_STRAYS * (strays.mean() - np.average(ranking.is_stray, weights=counted))
    return min(float(np.quantile(heat, excess)), _THRESHOLDS[1]) if excess > 0 else threshold


def _are_strays(objects: np.ndarray, heat: np.ndarray) -> np.ndarray:
    gaps, _ = KDTree(positions(objects)[heat > _CLEAR_HEAT]).query(positions(objects))
    return gaps > _STRAY_PX


def _leaving(heat: np.ndarray, weight: np.ndarray, count: float, usual: float, leeway: float) -> float:
    """Of the thresholds that leave `count`, give or take a share, the one nearest to `usual`."""
    places = np.searchsorted(np.cumsum(weight), [count * (1 + leeway), count * (1 - leeway)])
    return float(np.clip(usual, *np.append(heat, LEAST_HEAT)[places]))
