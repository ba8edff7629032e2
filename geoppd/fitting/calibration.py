"""`geoppd.calibrate`: fit the few settings of contrast and of the bundled network to some labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from geoppd.destination import PathLike
from geoppd.energy.network import bundled_network
from geoppd.fitting.colours import Colours, unit
from geoppd.fitting.fit import Fit, Progress, affordable, as_weights, finish, start, whole_step_px
from geoppd.fitting.patches import Patch, Plot, choose_plots, read_patches
from geoppd.fitting.scoring import LEAST_GAIN, Score, Trial, propose
from geoppd.model import Model
from geoppd.settings import EVIDENCES, check_choice
from geoppd.vector.layers import LayerSource

# The search is bounded by work and not by time, so that it repeats. It runs on a sample of small plots.
_SEARCH_PIXELS = 1e6
_MOST_TRIALS = 60
_THRESHOLD_PIXELS = 8e6
_LEAST_THRESHOLD = 0.001
_OBJECT_PX = 6.0

Move = Callable[[Model, int], Model | None]
"""A step up (1) or down (-1) in one setting, or None at the end of its range."""


def calibrate(
    labelled: LayerSource,
    output: PathLike,
    *,
    size: Sequence[str],
    polarity: str | None = None,
    evidence: str = "auto",
    image: Any = None,
    patches: LayerSource | None = None,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    resolution: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Fit:
    """Fit the mix of bands, sizes, overlap and threshold to labelled objects, and write a model for `detect`.

    Parameters
    ----------
    labelled, image, patches, classes, class_column, resolution
        As for `geoppd.labels.read_labels`.
    output, overwrite
        The model file, and whether it may replace one.
    size
        The narrowest width and the longest length of an object, each with a unit: m, cm, mm or px.
    polarity
        Whether objects are "bright" or "dark" against the ground. By default the labels tell.
    evidence
        "auto" fits both the papers' contrast and the bundled network, and keeps the better. "contrast" fits
        only that.
    progress
        Called now and then with the share of the work done and the number of labels.
    """
    check_choice("evidence", evidence, EVIDENCES)
    images, model = start(
        labelled,
        output,
        size,
        polarity,
        overwrite,
        image=image,
        patches=patches,
        classes=classes,
        class_column=class_column,
        resolution=resolution,
    )
    model = replace(model, object_px=whole_step_px(images, model, _OBJECT_PX))
    guesses = [replace(model, variance_floor=4.0)]
    if evidence == "auto":
        network = bundled_network()
        guesses.append(replace(model, object_px=None, network=network, threshold=network.threshold))
    labels, trials = sum(len(each.points) for each in images), iter(range(1, 1000))

    def report() -> None:
        if progress is not None:
            progress(min(next(trials) / (len(guesses) * _MOST_TRIALS), 1), labels)

    search = _Search(choose_plots(images, model, 128, affordable(_SEARCH_PIXELS, model)), model, report)
    plots = choose_plots(images, model, 256, _THRESHOLD_PIXELS)
    results = []
    for guess in guesses:
        fitted = search.improve(guess)
        ground = read_patches(plots, fitted)
        score = _score(ground, fitted, Trial.validate)
        results.append(
            (score, replace(fitted, threshold=round(score.threshold, 4), max_overlap=score.max_overlap))
        )
    _, best = max(results, key=lambda result: result[0].merit)
    return finish(best, output, ground, {fitted.kind: score.accuracy for score, fitted in results})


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
        self._colours = Colours.of(self._patches(bands), bands.bands, _object_px(bands))
        self._tried: dict[Model, tuple[float, Model]] = {}

    def improve(self, guess: Model) -> Model:
        self._tried.clear()
        mixes = self._colours.mixes(guess.polarity)
        merit, best = max(
            (self._try(replace(guess, weights=as_weights(mix))) for mix in mixes), key=lambda t: t[0]
        )
        before = None
        while best != before:
            before = best
            for move in self._moves(guess):
                for direction in (1, -1):
                    origin = best
                    while len(self._tried) < _MOST_TRIALS and (moved := move(best, direction)):
                        new_merit, moved = self._try(moved)
                        if new_merit < merit + LEAST_GAIN:
                            break
                        merit, best = new_merit, moved
                    if best != origin:
                        break
        return replace(best, polarity=self._colours.polarity(np.array(best.weights[0])))

    def _moves(self, guess: Model) -> Iterator[Move]:
        if guess.network is None:
            yield _stepping("variance_floor", (0.25, 1.0, 4.0, 16.0, 64.0))
        yield _rescale
        yield _resizing(0)
        yield _resizing(1)
        if guess.network is None:
            yield _stepping("ring", (1.0, 1.5, 2.5, 4.0))
        yield _stepping("flank_share", (0.4, 0.6, 0.8, 0.9, 1.0))
        # The bands that vary least along with the others are the ones that a discriminant may get wrong.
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
    return (model.object_px or 0.0) if model.network is None else model.network.object_px


def _stepping(name: str, values: Sequence[float]) -> Move:
    def move(model: Model, direction: int) -> Model | None:
        beyond = [value for value in values[::direction] if (value - getattr(model, name)) * direction > 0]
        change: dict[str, Any] = {name: beyond[0]} if beyond else {}
        return replace(model, **change) if change else None

    return move


def _resizing(end: int) -> Move:
    def move(model: Model, direction: int) -> Model | None:
        factors = list(model.size_factors)
        factors[end] = round(factors[end] * 1.2**direction, 3)
        ordered = factors[0] * model.size.width.value <= factors[1] * model.size.length.value
        return (
            replace(model, size_factors=(factors[0], factors[1]))
            if ordered and 0.5 < factors[end] < 1.8
            else None
        )

    return move


def _rescale(model: Model, direction: int) -> Model | None:
    object_px = round(_object_px(model) * 2 ** (direction / (2 if model.network is None else 4)), 3)
    if not 2.5 <= object_px <= 11:
        return None
    if model.network is None:
        return replace(model, object_px=object_px)
    return replace(model, network=replace(model.network, object_px=object_px))
