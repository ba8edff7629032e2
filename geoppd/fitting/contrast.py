"""Fitting the few settings of the papers' contrast to some labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from geoppd.base.errors import InputError
from geoppd.energy.colours import Colours, unit
from geoppd.fitting.fit import pixel_side
from geoppd.fitting.ground import known_ground
from geoppd.fitting.patches import Patch, Plot, choose_plots, read_patches
from geoppd.fitting.scoring import least_gain, propose
from geoppd.fitting.teaching import Progress
from geoppd.fitting.trial import Score, Trial
from geoppd.labels import LabelledImage
from geoppd.models.contrast import ContrastModel as Model
from geoppd.models.model import as_weights
from geoppd.models.proposing import DefaultModel
from geoppd.results.matching import Accuracy

# The search is bounded by work and not by time, so that it repeats. It runs on a sample of small plots.
_SEARCH_PIXELS = 0.8e6
_MOST_TRIALS = 60
# Its best few are compared on more ground, and the winner's threshold is set on more still.
_FINALISTS = 5
_FINAL_PIXELS = 3e6
_THRESHOLD_PIXELS = 8e6
_LEAST_THRESHOLD = 0.001
_OBJECT_PX = 6.0
# The search reads at most this many values at a time, which take four bytes each.
_MOST_VALUES = 40e6

Move = Callable[[Model, int], Model | None]
"""A step up (1) or down (-1) in one setting, or None at the end of its range."""


def fit_contrast(
    images: Sequence[LabelledImage], first: DefaultModel, progress: Progress | None
) -> tuple[Model, int, dict[str, Accuracy]]:
    """The model for the objects and bands of `first`, the number of labels used, and its cross-validated accuracy."""
    images, _ = known_ground(images, first)
    if not images:
        raise InputError(
            "Contrast is fitted on ground where every object is labelled. Give such plots as --patches."
        )
    size = np.median([math.sqrt(math.prod(first.size.in_pixels(pixel_side(image)))) for image in images])
    model = Model(
        **{name: getattr(first, name) for name in ("size", "size_px", "polarity", "bands")},
        weights=as_weights(np.eye(len(first.bands))),
        # A size at which most images need no interpolation.
        object_px=round(float(size) / 2.0 ** max(round(math.log2(size / _OBJECT_PX)), -1), 3),
    )
    labels, trials = sum(len(each.points) for each in images), iter(range(1, 1000))

    def report() -> None:
        if progress is not None:
            progress(min(next(trials) / _MOST_TRIALS, 1), labels)

    search = _Search(
        choose_plots(images, model, 128, min(_SEARCH_PIXELS, _MOST_VALUES / len(model.bands))), model, report
    )
    final_plots, plots = (
        choose_plots(images, model, 256, most) for most in (_FINAL_PIXELS, _THRESHOLD_PIXELS)
    )
    fitted = max(
        search.finalists(model),
        key=lambda each: _score(read_patches(final_plots, each), each, Trial.quick_score).merit,
    )
    ground = read_patches(plots, fitted)
    score = _score(ground, fitted, Trial.validate)
    fitted = replace(fitted, threshold=round(score.threshold, 4), max_overlap=score.max_overlap)
    return fitted, sum(len(patch.points) for patch in ground), {fitted.kind: score.accuracy}


def _score(patches: Sequence[Patch], model: Model, measure: Callable[[Trial], Score]) -> Score:
    """The model at its best threshold. Weak candidates are costly, so they are sought only if they are needed."""
    floor = model.threshold
    while True:
        floor = max(0.4 * floor, _LEAST_THRESHOLD)
        lenient = replace(model, threshold=floor)
        score = measure(Trial(patches, [propose(patch, lenient) for patch in patches], lenient))
        if score.threshold > floor or floor == _LEAST_THRESHOLD or floor < 0.2 * model.threshold:
            return score


class _Search:
    """Climbs one setting at a time. `bands` is a model that shows each band as a plane."""

    def __init__(self, plots: Sequence[Plot], bands: Model, report: Callable[[], None]) -> None:
        self._plots, self._bands, self._report = plots, bands, report
        self._read: tuple[float, list[Patch]] = 0.0, []
        samples = [(patch.planes, patch.points, patch.fold >= 0) for patch in self._patches(bands)]
        if (colours := Colours.of(samples, bands.bands, _object_px(bands))) is None:
            raise InputError("The image is blank around every label. Check that the labels belong to it.")
        self._colours = colours
        self._least_gain = least_gain(sum(len(plot.points) for plot in plots))
        self._tried: dict[Model, tuple[float, Model]] = {}

    def finalists(self, guess: Model) -> list[Model]:
        """The best models met on two climbs: from one round shape of the middle size, and from the whole range."""
        self._tried.clear()
        root = math.sqrt(guess.size.length.value / guess.size.width.value)
        disc = replace(guess, size_factors=(round(root, 3), round(1 / root, 3)), variance_floor=1.0)
        self._climb(disc, 0.6 * _MOST_TRIALS)
        self._climb(guess, _MOST_TRIALS)
        best = sorted(self._tried.values(), key=itemgetter(0))[-_FINALISTS:]
        return [replace(each, polarity=self._colours.polarity(np.array(each.weights[0]))) for _, each in best]

    def _climb(self, guess: Model, most_trials: float) -> None:
        mixes = [as_weights(mix) for mix in self._colours.mixes(guess.polarity)]
        merit, best, before = -math.inf, guess, None
        while best != before and len(self._tried) < most_trials:
            before = best
            # Another mix may come first once the sizes are right.
            for mix in mixes:
                new_merit, mixed = self._try(replace(best, weights=mix))
                if new_merit >= merit + self._least_gain:
                    merit, best = new_merit, mixed
            for move in self._moves(guess):
                for direction in (1, -1):
                    origin = best
                    while len(self._tried) < most_trials and (moved := move(best, direction)):
                        new_merit, moved = self._try(moved)
                        if new_merit < merit + self._least_gain:
                            break
                        merit, best = new_merit, moved
                    if best != origin:
                        break

    def _moves(self, guess: Model) -> Iterator[Move]:
        yield _stepping("variance_floor", (0.3, 1.0, 3.0, 10.0, 30.0, 100.0))
        yield partial(_rescale, guess)
        yield from map(_resizing, ((1, 1), (1, 0), (0, 1)))
        yield _stepping("ring", (1.0, 1.5, 2.0, 3.0, 4.0))
        yield _stepping("flank_share", (0.6, 0.7, 0.8, 0.9, 1.0))
        # Along the ground's own colours, each step in a mix changes it about as much.
        variances, axes = np.linalg.eigh(self._colours.ground)
        for axis in np.argsort(-variances)[: 4 * (len(variances) > 1)]:
            yield self._tinting(
                axes[:, axis] / np.sqrt(abs(variances[axis]) + 1e-3 * variances.max()), guess.polarity
            )

    def _tinting(self, axis: np.ndarray, polarity: str) -> Move:
        def move(model: Model, direction: int) -> Model | None:
            weights = np.array(model.weights[0])
            weights = unit(
                weights + direction * 0.35 * np.sqrt(weights @ self._colours.ground @ weights) * axis
            )
            allowed = polarity in ("auto", self._colours.polarity(weights))
            return replace(model, weights=as_weights(weights)) if allowed else None

        return move

    def _try(self, model: Model) -> tuple[float, Model]:
        """The merit of a model, and the model with the threshold that gave it."""
        key = replace(model, threshold=0)
        if key not in self._tried:
            weights = np.array(model.weights, np.float32)
            mixed = [
                replace(each, planes=np.einsum("pb,byx->pyx", weights, each.planes))
                for each in self._patches(model)
            ]
            score = _score(mixed, model, Trial.quick_score)
            self._tried[key] = score.merit, replace(model, threshold=score.threshold)
            self._report()
        return self._tried[key]

    def _patches(self, model: Model) -> list[Patch]:
        """Every band on the model's working grid."""
        if self._read[0] != _object_px(model):
            bands = replace(self._bands, object_px=_object_px(model))
            self._read = _object_px(model), read_patches(self._plots, bands)
        return self._read[1]


def _object_px(model: Model) -> float:
    return model.object_px or 0.0


def _stepping(name: str, values: Sequence[float]) -> Move:
    def move(model: Model, direction: int) -> Model | None:
        beyond = [value for value in values[::direction] if (value - getattr(model, name)) * direction > 0]
        change: dict[str, Any] = {name: beyond[0]} if beyond else {}
        return replace(model, **change) if change else None

    return move


def _resizing(ends: tuple[int, int]) -> Move:
    """`ends` says whether the narrowest ellipse changes, and whether the longest does."""

    def move(model: Model, direction: int) -> Model | None:
        narrow, long = (np.array(model.size_factors) * 1.2 ** (direction * np.array(ends))).round(3).tolist()
        ordered = narrow * model.size.width.value <= 1.01 * long * model.size.length.value
        in_range = narrow > 0.5 and long < 1.8
        return replace(model, size_factors=(narrow, long)) if ordered and in_range else None

    return move


def _rescale(guess: Model, model: Model, direction: int) -> Model | None:
    """A finer grid has more pixels, and contrast pays for more shapes on each too, so it only gets coarser."""
    object_px = round(_object_px(model) * 2 ** (direction / 2), 3)
    if not 2.5 <= object_px <= _object_px(guess) * 1.01:
        return None
    return replace(model, object_px=object_px)
