"""Teaching a network from labelled images, in memory. `train`, `calibrate` and interactive programs all call this.

The labelled ground is dealt into folds. A copy of the network learns from all but one fold and is judged on that one,
and the copies' weights are averaged. That mean is then blended with the first network as far as the judging favours.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from geoppd.base.errors import InputError
from geoppd.base.tables import fold
from geoppd.energy.candidates import join
from geoppd.fitting.crops import Crops, Material
from geoppd.fitting.descent import descend
from geoppd.fitting.ground import known_ground
from geoppd.fitting.patches import FOLDS, Patch, choose_plots, read_patches
from geoppd.fitting.scoring import heat_of, least_gain, positions, propose
from geoppd.fitting.validation import LEAST_HEAT, Ranking, for_whole_images
from geoppd.fitting.views import View, views_of
from geoppd.labels import LabelledImage
from geoppd.models.proposing import MAX_CLASSES, DefaultModel, TaughtModel
from geoppd.network import outputs
from geoppd.network.runtime import Network, Weights
from geoppd.results.matching import Accuracy

Progress = Callable[[float, int], None]
"""Called with the share of the work that is done, and the number of labels in use. It may raise, to cancel."""

QUICK = 1 / 3
"""The `effort` of `calibrate`."""
_MOST_PIXELS, _VIEWS = 10e6, 128
# With more labels than this, two folds are enough to judge by, and each gets twice the time.
_MANY_LABELS = 400
_BLENDS = 0.35, 0.7, 1.0
_OVERLAPS = 0.3, 0.45, 0.6, 0.75, 0.99
# Peaks are kept this many working pixels apart, and further where over a tenth of the objects are nearer than that.
_PARTING, _HEAPED_PARTING = 4.5, 6.0
_FEW_LABELS, _POOR_F1, _POOR_CLASS_SHARE = 30, 0.6, 0.3


class Lesson(NamedTuple):
    """A taught model, and what is known of it.

    Attributes
    ----------
    labels
        How many labels were used. Of very many, a sample is.
    validation
        The accuracy of the first model ("default" or "before") and of the "trained" one, on labelled ground that was
        left out of the learning. It is empty if no ground is completely labelled.
    learned_share
        0 if the first network was kept because learning made it no better, up to 1 if it was replaced.
    class_accuracy
        With classes, the share of the objects found there that got the right one.
    """

    model: TaughtModel
    labels: int
    validation: dict[str, Accuracy]
    learned_share: float
    class_accuracy: float | None = None


def teach(
    images: Sequence[LabelledImage],
    first: DefaultModel,
    *,
    not_wanted: Sequence[str] = (),
    effort: float = 1.0,
    steps: int | None = None,
    seed: int = 0,
    workers: int = 2,
    progress: Progress | None = None,
) -> Lesson:
    """Teach `first`, which is the default model for the images' bands or a model that was taught before.

    `steps` is for each fold, and `effort` scales the default number of them.
    """
    start = _with_classes(first, images, not_wanted)
    complete, facts = known_ground(images, first)
    plots = [
        plot for part in (complete, facts) if part for plot in choose_plots(part, start, 256, _MOST_PIXELS)
    ]
    patches = read_patches(
        plots, start, start.learned_classes, fewest=1 if start.kind == first.kind else None
    )
    checked = [patch for patch in patches if patch.plot.image in complete]
    labels = sum(len(patch.points) for patch in patches)
    views = list(views_of([image.raster for image in images], start, _VIEWS))

    folds = range(FOLDS if labels <= _MANY_LABELS else 2)
    is_new = start.kind != first.kind or start.classes != first.classes
    steps = steps or round(effort * default_steps(labels, is_new=is_new) / len(folds))
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        before = list(pool.map(lambda patch: propose(patch, replace(start, threshold=LEAST_HEAT)), patches))
        material = material_of(patches, before, views, start)
        report, stop = _reporter(progress, steps * len(folds), labels)

        def learn(left_out: int) -> Weights:
            crops = Crops(material, left_out, np.random.default_rng([seed, left_out]))
            return descend(start.network.weights, crops, steps, report)

        try:
            members = list(pool.map(learn, folds))
        finally:
            stop.set()

        def unseen(share: float) -> list[np.ndarray]:
            models = [replace(_blended(start, [member], share), threshold=LEAST_HEAT) for member in members]
            return [_propose_unseen(patch, models) for patch in checked]

        if not any(np.isin(patch.fold_at(patch.points), folds).any() for patch in checked):
            share = 1.0 if start.classes != first.classes else _BLENDS[1]
            return Lesson(replace(_blended(start, members, share), warning=_UNCHECKED), labels, {}, share)
        # Outputs for new classes fit the features that were learned with them, and no blend of those.
        shares = _BLENDS if start.classes == first.classes else _BLENDS[-1:]
        found = dict(zip(shares, pool.map(unseen, shares), strict=True))

    as_it_was = Ranking.of(checked, before[: len(checked)], folds, start)
    rankings = {share: Ranking.of(checked, candidates, folds, start) for share, candidates in found.items()}
    share = max(rankings, key=lambda share: rankings[share].merit() + 0.3 * share * least_gain(labels))
    if len(shares) > 1 and rankings[share].merit() < as_it_was.merit() - 0.5 * least_gain(labels):
        share, found[0.0] = 0.0, before[: len(checked)]
    model, ranking = _with_best_overlap(_blended(start, members, share), checked, found[share], folds)
    threshold = ranking.unbiased(first.threshold)
    validation = {
        "before" if isinstance(first, TaughtModel) else "default": as_it_was.accuracy(first.threshold),
        "trained": ranking.accuracy(threshold),
    }
    threshold = round(for_whole_images(threshold, ranking, views, model), 4)
    model = replace(
        model, threshold=threshold, warning=_warning(ranking, threshold, model, validation["trained"])
    )
    named = (ranking.heat > threshold) & (ranking.true_kind >= 0)
    return Lesson(
        model,
        labels,
        validation,
        share,
        (ranking.kind == ranking.true_kind)[named].mean() if named.any() else None,
    )


def default_steps(labels: int, *, is_new: bool = True) -> int:
    """For all the folds together. Few labels are soon learned by heart, mistakes and all."""
    return min(300 + 4 * labels, 7000) if is_new else min(160 + labels, 320)


_UNCHECKED = (
    "The model learned from single corrections alone, so its accuracy is unknown. Check a few whole squares "
    "(geoppd suggest) and train again."
)


def _warning(ranking: Ranking, threshold: float, model: TaughtModel, accuracy: Accuracy) -> str | None:
    if accuracy.f1 < _POOR_F1:
        return (
            f"The model is poor: F1 was {accuracy.f1:.2f} on labels that it had not learned from. Check that every "
            "object in the patches is labelled, and add the squares that geoppd suggest proposes."
        )
    for kind, name in enumerate(model.learned_classes):
        named = ranking.kind[(ranking.heat > threshold) & (ranking.true_kind == kind)]
        if len(named) and (named == kind).mean() < _POOR_CLASS_SHARE:
            return (
                f"The model is poor at the class {name}: it named {(named == kind).sum()} of {len(named)} rightly "
                "on labels that it had not learned from. Label more of them, or join classes with --merge."
            )
    if (checked := ranking.checked) < _FEW_LABELS:
        return f"The model was checked on only {checked} labels, which is too few to trust. Label about fifty or more."
    return None


def _with_classes(
    first: DefaultModel, images: Sequence[LabelledImage], not_wanted: Sequence[str]
) -> TaughtModel:
    """The model with an output for each class of the labels, after any that it had."""
    known = first.learned_classes if isinstance(first, TaughtModel) else ()
    given = [each for image in images for each in (image.classes, image.present_classes) if each is not None]
    names = {
        fold(name): name
        for name in [*known, *np.unique(np.concatenate([[""], *given])).tolist()][::-1]
        if name
    }
    classes = (*known, *sorted(set(names.values()) - set(known)))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(classes)} classes, and a model takes {MAX_CLASSES}. Join some with --merge."
        )
    unwanted = {
        *(first.not_wanted if isinstance(first, TaughtModel) else ()),
        *(names.get(fold(name), name) for name in not_wanted),
    }
    if unwanted and not unwanted < set(classes):
        raise InputError(
            f"--not-wanted {', '.join(sorted(unwanted))} must name some, and not all, of the labels' classes: "
            f"{', '.join(classes) or 'they have none'}."
        )
    cells = first.network.weights["head"].reshape(-1, 4, outputs.CLASSES + len(known))
    head = np.pad(cells, [(0, 0), (0, 0), (0, len(classes) - len(known))]).reshape(len(cells), -1)
    numbers = Network.of(first.network.weights | {"head": head}).data
    own: dict[str, Any] = {
        "numbers": numbers,
        "learned_classes": classes,
        "not_wanted": tuple(sorted(unwanted)),
        "origin": None,
    }
    return TaughtModel(**(first.values() | own))


def material_of(
    patches: Sequence[Patch], before: Sequence[np.ndarray], views: Sequence[View], start: TaughtModel
) -> Material:
    heats, gaps = [], []
    for patch, found in zip(patches, before, strict=True):
        distance, nearest = KDTree(positions(found)).query(patch.points)
        heats.append(np.append(heat_of(found, LEAST_HEAT), 0)[nearest] * (distance < _PARTING))
        gaps.append(KDTree(patch.points).query(patch.points, 2)[0][:, 1])
    # Unlabelled ground teaches what is not an object, but only as far as the first model notices those that are.
    faintest = np.quantile(np.concatenate([[1.0], *heats]), 0.1)
    return Material(
        patches,
        [start.hints(patch.raster) for patch in patches],
        [positions(found.compress(heat_of(found, LEAST_HEAT) > 0.2)) for found in before],
        start.network,
        min(float(faintest) / 2, 0.2),
        [(view.planes, start.hints(view.raster)) for view in views],
        _HEAPED_PARTING if np.mean(np.concatenate([[np.inf], *gaps]) < _PARTING) > 0.1 else _PARTING,
    )


def _reporter(
    progress: Progress | None, steps: int, labels: int
) -> tuple[Callable[[], None], threading.Event]:
    """What each thread calls after a step, and the event that makes it stop, as after Ctrl-C."""
    done, stop = itertools.count(1), threading.Event()

    def report() -> None:
        if stop.is_set():
            raise InterruptedError
        if (step := next(done)) % 10 == 0 and progress is not None:
            progress(0.95 * step / steps, labels)

    return report, stop


def _blended(start: TaughtModel, members: Sequence[Weights], share: float) -> TaughtModel:
    weights = {
        name: first + share * (np.mean([member[name] for member in members], axis=0) - first)
        for name, first in start.network.weights.items()
    }
    return replace(start, numbers=Network.of(weights).data)


def _propose_unseen(patch: Patch, by_fold: Sequence[TaughtModel]) -> np.ndarray:
    """On each fold and the ground beside it, the candidates of the network that did not learn from it."""
    parts = []
    for number, model in enumerate(by_fold):
        if (patch.fold == number).any():
            candidates = propose(patch, model)
            parts.append(candidates.compress(patch.fold_near(positions(candidates)) == number))
    return join(parts)


def _with_best_overlap(
    model: TaughtModel, checked: Sequence[Patch], found: Sequence[np.ndarray], folds: Sequence[int]
) -> tuple[TaughtModel, Ranking]:
    """The model's own limit stands unless another is better by more than luck."""
    tried = [replace(model, max_overlap=overlap) for overlap in (model.max_overlap, *_OVERLAPS)]
    rankings = [Ranking.of(checked, found, folds, each) for each in tried]
    merits = np.array([ranking.merit() for ranking in rankings])
    merits[0] += least_gain(rankings[0].checked)
    return tried[merits.argmax()], rankings[merits.argmax()]
