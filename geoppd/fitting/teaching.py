"""Teaching a network from labelled images, in memory. `train`, `calibrate` and interactive programs all call this.

The labelled ground is dealt into folds. A copy of the network learns from all but one fold and is judged on that one,
and the copies' weights are averaged. That mean is then blended with the first network as far as the judging favours.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from threadpoolctl import threadpool_limits

from geoppd.fitting.balance import with_balanced_classes
from geoppd.fitting.blending import BLENDS, blended, likeliest_blend, propose_unseen, with_best_overlap
from geoppd.fitting.crops import Crops
from geoppd.fitting.descent import descend
from geoppd.fitting.ground import known_ground
from geoppd.fitting.material import FULL_TRUST, material_of
from geoppd.fitting.patches import FOLDS, Patch, choose_plots, read_patches, read_plots
from geoppd.fitting.scoring import propose
from geoppd.fitting.start import on_fine_enough_grid, with_classes
from geoppd.fitting.threshold import Outlook, thresholds
from geoppd.fitting.validation import LEAST_HEAT, Ranking
from geoppd.fitting.views import View, views_of
from geoppd.labels import LabelledImage
from geoppd.labels.history import ground_in, with_ground
from geoppd.models.proposing import DefaultModel, TaughtModel
from geoppd.network.runtime import Weights
from geoppd.results.matching import Accuracy

Progress = Callable[[float, int], None]
"""Called with the share of the work that is done, and the number of labels in use. It may raise, to cancel."""

QUICK = 1 / 3
"""The `effort` of `calibrate`."""
_MOST_PIXELS, _VIEWS = 10e6, 128
# With more labels than this, two folds are enough to judge by. Their copies drift far apart, so the mean then
# goes on to learn from all the ground.
_MANY_LABELS = 400
# The rate of learning where the first network is trusted not at all, and fully.
_RATES = 0.008, 0.005
_FEW_LABELS, _POOR_F1, _POOR_CLASS_SHARE = 30, 0.6, 0.3


class Lesson(NamedTuple):
    """A taught model, and what is known of it.

    Attributes
    ----------
    labels
        How many labels were used. Of very many, a sample is.
    validation
        The accuracy of the first model ("default" or "before") and of the "trained" one, on labelled ground that was
        left out of the learning, and of any before it. It is empty if there is no such ground.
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
    start = with_classes(first, images, not_wanted)
    complete, facts = known_ground(images, first)
    start = on_fine_enough_grid(start, complete)
    plots = [
        plot for part in (complete, facts) if part for plot in choose_plots(part, start, 256, _MOST_PIXELS)
    ]
    patches = read_patches(
        plots, start, start.learned_classes, fewest=1 if start.kind == first.kind else None
    )
    checked = [_new_part(patch, start) for patch in patches if patch.plot.image in complete]
    start = replace(
        start, ground=with_ground(start.ground, ((each.raster, each.regions) for each in complete))
    )
    labels = sum(len(patch.points) for patch in patches)
    views = list(views_of([image.raster for image in images], start, _VIEWS))

    has_many = labels > _MANY_LABELS
    folds = range(2 if has_many else FOLDS)
    is_new = (start.kind, start.classes, start.object_px) != (first.kind, first.classes, first.object_px)
    steps = steps or round(effort * default_steps(labels, is_new=is_new) / len(folds))
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        before = list(pool.map(lambda patch: propose(patch, replace(start, threshold=LEAST_HEAT)), patches))
        outlook = None
        if any(np.isin(patch.fold_at(patch.points), folds).any() for patch in checked):
            outlook = Outlook.of([start], Ranking.of(checked, before[: len(checked)], folds, start), views)
        material = material_of(patches, before, outlook, _unlabelled(views, complete), start)
        # The first network knows nothing of new classes.
        trust = material.trust.unsure / FULL_TRUST * (start.classes == first.classes)
        rate = float(np.interp(trust, (0, 1), _RATES))
        report, stop = _reporter(progress, steps * len(folds) * (1 + has_many), labels)

        def learn(left_out: int, weights: Weights = start.network.weights, rate: float = rate) -> Weights:
            """A number past the last fold leaves nothing out."""
            crops = Crops(material, left_out, np.random.default_rng([seed, left_out]))
            return descend(weights, crops, steps, rate, report)

        try:
            members = finished = list(pool.map(learn, folds))
            if has_many:
                mean = blended(start, members, 1).network.weights
                finished = list(pool.map(lambda fold: learn(FOLDS + fold, mean, rate / 2), folds))
        finally:
            stop.set()
        if outlook is None:
            share = 1.0 if start.classes != first.classes else float(BLENDS[2])
            warning = start.warning if isinstance(first, TaughtModel) else _UNCHECKED
            return Lesson(replace(blended(start, finished, share), warning=warning), labels, {}, share)

        def copies(share: float) -> list[TaughtModel]:
            return [replace(blended(start, [member], share), threshold=LEAST_HEAT) for member in members]

        def unseen(share: float) -> list[np.ndarray]:
            by_fold = copies(share)
            return list(pool.map(lambda patch: propose_unseen(patch, by_fold), checked))

        rankings = [Ranking.of(checked, unseen(share), folds, start) for share in BLENDS[1:]]
        share = likeliest_blend([outlook.ranking, *rankings], material.trust.unsure / FULL_TRUST)
        model, ranking = with_best_overlap(blended(start, finished, share), checked, unseen(share), folds)

    taught = Outlook.of(
        [replace(each, max_overlap=model.max_overlap) for each in copies(share)], ranking, views
    )
    own, threshold = thresholds(model, taught, outlook, material.trust.empty, views, first.threshold)
    as_it_was = outlook.ranking if start.object_px == first.object_px else _ranking_of(first, checked)
    validation = {
        "before" if isinstance(first, TaughtModel) else "default": as_it_was.accuracy(first.threshold),
        "trained": ranking.accuracy(threshold),
    }
    model = replace(
        model,
        threshold=round(own, 4),
        warning=_warning(
            ranking, threshold, model, validation["trained"], sum(len(patch.points) for patch in checked)
        ),
    )
    model = with_balanced_classes(model, patches[: len(checked)])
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
    return min(400 + 4 * labels, 3200) if is_new else min(160 + labels, 320)


_UNCHECKED = (
    "The model learned from single corrections alone, so its accuracy is unknown. Check a few whole squares "
    "(geoppd suggest) and train again."
)


def _warning(
    ranking: Ranking, threshold: float, model: TaughtModel, accuracy: Accuracy, checked: int
) -> str | None:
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
    if checked < _FEW_LABELS:
        return f"The model was checked on only {checked} labels, which is too few to trust. Label about fifty or more."
    return None


def _new_part(patch: Patch, model: DefaultModel) -> Patch:
    """Without the ground that the model has already learned, where it would be flattered."""
    if not isinstance(model, TaughtModel) or (learned := ground_in(model.ground, patch.raster)).is_empty:
        return patch
    shapely.prepare(learned)
    step, _ = model.working_scale(patch.raster.grid)
    y, x = np.indices(patch.fold.shape) + 0.5
    is_learned = shapely.intersects_xy(
        learned, (x + patch.corner[0]) * step[0], (y + patch.corner[1]) * step[1]
    )
    return replace(patch, fold=np.where(is_learned, np.int8(-1), patch.fold))


def _unlabelled(views: Sequence[View], complete: Sequence[LabelledImage]) -> list[View]:
    known = {image.raster: shapely.MultiPolygon(image.regions) for image in complete}
    return [
        view
        for view in views
        if view.raster not in known or view.box.intersection(known[view.raster]).area < 0.5 * view.box.area
    ]


def _ranking_of(model: DefaultModel, checked: Sequence[Patch]) -> Ranking:
    """On the same ground, but on the model's own grid."""
    patches = [_new_part(patch, model) for patch in read_plots([patch.plot for patch in checked], model)]
    found = [propose(patch, replace(model, threshold=LEAST_HEAT)) for patch in patches]
    return Ranking.of(patches, found, [0], model)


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
