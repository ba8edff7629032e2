"""`geoppd.train`: learn the data term from point labels."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from scipy.spatial import KDTree

from geoppd.base.checks import check_whole_number
from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdError
from geoppd.energy.candidates import join
from geoppd.fitting.augmentation import Augmenter
from geoppd.fitting.colours import Colours
from geoppd.fitting.fit import Fit, Progress, affordable, as_weights, finish, start, whole_step_px, with_graph
from geoppd.fitting.patches import Patch, choose_plots, read_patches
from geoppd.fitting.scoring import Trial, positions, propose
from geoppd.labels import LabelledImage
from geoppd.models.contrast import ContrastModel
from geoppd.models.graphs import DensityModel
from geoppd.models.model import Model
from geoppd.vector.layers import LayerSource

_OBJECT_PX = 6.5
# The working grid is made twice as fine if a tenth of the labels would have a neighbour within this many pixels.
_CROWDED_PX = 5
_MARGIN = 24
_MOST_PIXELS = 8e6
# An extreme threshold makes a model brittle: on held-out images, F1 and the count fall fast above 0.6.
_THRESHOLDS = 0.2, 0.6
_MOST_STEPS = 3300


def train(
    labelled: LayerSource,
    output: PathLike,
    *,
    size: Sequence[str],
    polarity: str | None = None,
    image: Any = None,
    patches: LayerSource | None = None,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    resolution: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Fit:
    """Train a small network on labelled objects, and write a model for `detect`. Needs the extra `train`.

    The labelled ground is dealt into four folds, and four networks each learn from three. The model is their
    mean. Its threshold makes the count unbiased when each network counts the fold that it never learned from.

    Parameters
    ----------
    labelled, image, patches, classes, class_column, resolution
        As for `geoppd.labels.read_labels`.
    output, overwrite
        The model file, and whether it may replace one.
    size
        The narrowest width and the longest length of an object, each with a unit: m, cm, mm or px.
    polarity
        Whether ellipses are measured as "bright" or "dark" patches. By default the labels tell.
    steps
        Training steps for each network. By default there are more for more labels.
    seed
        The same seed gives the same model on the same computer.
    workers
        The number of threads, of which four can be used. It does not change the model.
    progress
        Called now and then with the share of the work done and the number of labels.
    """
    if steps is not None:
        check_whole_number("steps", steps, 1, 1_000_000)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    workers = CPU_COUNT if workers is None else workers
    check_whole_number("workers", workers, 1, 1024)
    if missing := [name for name in ("torch", "onnx", "onnxscript") if find_spec(name) is None]:
        raise GeoppdError(
            f"Training needs {' and '.join(missing)}: pip install {' '.join(missing)}. Or use geoppd calibrate, "
            "which needs nothing more."
        )
    images, bands = start(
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
    own = {"margin": _MARGIN, "threshold": _THRESHOLDS[0], "object_px": _object_px(images, bands)}
    model = with_graph(
        _with_planes(images, replace(bands, object_px=own["object_px"])), DensityModel, onnx=b"", **own
    )
    ground = read_patches(choose_plots(images, model, 256, affordable(_MOST_PIXELS, model)), model)
    labels = sum(len(patch.points) for patch in ground)

    from geoppd.fitting.convnet import export
    from geoppd.fitting.ensemble import train_ensemble

    def report(share: float) -> None:
        if progress is not None:
            progress(0.95 * share, labels)

    augmenter = Augmenter(ground, np.array(model.weights))
    members = train_ensemble(augmenter, steps or default_steps(labels), seed, workers, report)
    by_fold = [replace(model, onnx=export([member])) for member in members]
    score = Trial(ground, [_propose_unseen(patch, by_fold) for patch in ground], model).validate(*_THRESHOLDS)
    model = replace(
        model,
        onnx=export(members),
        threshold=round(score.threshold, 4),
        max_overlap=score.max_overlap,
    )
    return finish(model, output, ground, {model.kind: score.accuracy})


def default_steps(labels: int) -> int:
    """Few labels are soon learned by heart, mistakes and all."""
    return min(500 + labels, _MOST_STEPS)


def _object_px(images: Sequence[LabelledImage], model: ContrastModel) -> float:
    """An object's size on the working grid. A finer grid tells neighbours apart, at four times the cost."""
    object_px = whole_step_px(images, model, _OBJECT_PX)
    coarse = replace(model, object_px=object_px)
    steps = [max(coarse.working_scale(image.raster.grid)[0]) for image in images]
    gaps = np.concatenate(
        [
            KDTree(image.points).query(image.points, 2)[0][:, 1] / step
            for image, step in zip(images, steps, strict=True)
        ]
    )
    is_crowded = (gaps < _CROWDED_PX).sum() > 0.1 * len(gaps)
    return 2 * object_px if is_crowded and np.median(steps) > 1.5 else object_px


def _with_planes(images: Sequence[LabelledImage], model: ContrastModel) -> Model:
    """The model with the planes that a trained network reads, in place of the bands."""
    sample = read_patches(choose_plots(images, model, 128, affordable(1e6, model)), model)
    colours = Colours.of(sample, model.bands, model.object_px or 0.0)
    first = colours.mixes(model.polarity)[0]
    planes = np.vstack([first, colours.brightness, colours.tints(sample)]) if len(model.bands) > 1 else first
    return replace(model, weights=as_weights(planes), polarity=colours.polarity(first))


def _propose_unseen(patch: Patch, by_fold: Sequence[Model]) -> np.ndarray:
    """On each fold, the candidates of the network that did not learn from it."""
    parts = []
    for fold in np.unique(patch.fold[patch.fold >= 0]):
        candidates = propose(patch, by_fold[fold])
        parts.append(candidates.compress(patch.fold_at(positions(candidates)) == fold))
    return join(parts)
