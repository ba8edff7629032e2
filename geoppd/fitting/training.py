"""`geoppd.train` and `geoppd.calibrate`: labels in, a model file out."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT

from geoppd.base.checks import check_choice, check_whole_number
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.detection.settings import EVIDENCES
from geoppd.fitting.contrast import fit_contrast
from geoppd.fitting.fit import Fit, checked_ground, first_model
from geoppd.fitting.teaching import QUICK, Progress, teach
from geoppd.labels import read_labels
from geoppd.vector.layers import LayerSource


def train(
    labelled: LayerSource,
    output: PathLike,
    *,
    size: Sequence[str] | None = None,
    polarity: str | None = None,
    model: PathLike | None = None,
    image: Any = None,
    patches: LayerSource | None = None,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    not_wanted: Sequence[str] = (),
    resolution: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    _method: str = "full",
) -> Fit:
    """Teach the default network from labelled objects, and write a model for `detect`.

    About fifty labels make a good start. Labels with classes give a model with classes. What is learned is kept only
    as far as it does better than the first network on labelled ground that it did not learn from.

    Parameters
    ----------
    labelled, image, patches, classes, class_column, merge, resolution
        As for `geoppd.labels.read_labels`.
    output, overwrite
        The model file, and whether it may replace one.
    size
        The narrowest width and the longest length of an object, each with a unit: m, cm, mm or px. By default they
        are those that a result was detected with, or are measured from the labels' boxes or around the clicks.
    polarity
        "bright" or "dark", to learn only objects that look so against the ground.
    model
        A model from `train` or `calibrate` to go on from, which takes less time. Give all the labels so far.
    not_wanted
        Classes that are learned, so that they are not taken for another, and left out of results.
    steps
        Steps of learning for each fold. By default there are more for more labels.
    seed
        The same seed gives the same model on the same computer.
    workers
        The number of threads, of which up to four are used. It does not change the model.
    progress
        Called now and then with the share of the work done and the number of labels.
    """
    if steps is not None:
        check_whole_number("steps", steps, 1, 1_000_000)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    workers = CPU_COUNT if workers is None else workers
    check_whole_number("workers", workers, 1, 1024)
    images = read_labels(
        labelled,
        image=image,
        patches=patches,
        classes=classes,
        class_column=class_column,
        merge=merge,
        resolution=resolution,
        with_unlabelled=_method != "contrast",
    )
    inputs = [file for each in images for file in (*each.files, *each.raster.files)]
    check_destination(output, overwrite=overwrite, inputs=inputs)
    first = first_model(images, size, polarity, model)
    if _method == "contrast":
        return Fit(Path(output), *fit_contrast(images, first, progress)).written()
    unwanted = [not_wanted] if isinstance(not_wanted, str) else not_wanted
    lesson = teach(
        images,
        first,
        not_wanted=unwanted,
        effort=QUICK if _method == "quick" else 1.0,
        steps=steps,
        seed=seed,
        workers=workers,
        progress=progress,
    )
    fit = Fit(Path(output), *lesson).written(checked_ground(images, first))
    if lesson.model.warning:
        warnings.warn(lesson.model.warning, GeoppdWarning, stacklevel=2)
    return fit


def calibrate(labelled: LayerSource, output: PathLike, *, evidence: str = "auto", **options: Any) -> Fit:
    """Like `train`, but with a third of the learning, which is quicker and a little less accurate.

    Parameters
    ----------
    evidence
        "contrast" fits the papers' model in place of the network: its mix of bands, sizes, overlap and threshold.
    labelled, output, options
        As for `train`.
    """
    check_choice("evidence", evidence, EVIDENCES)
    if evidence == "contrast" and (
        refused := [name for name in ("model", "not_wanted", "steps") if options.get(name)]
    ):
        raise SettingError(
            f"--evidence contrast cannot honour --{refused[0].replace('_', '-')}. Leave out one."
        )
    return train(labelled, output, _method="contrast" if evidence == "contrast" else "quick", **options)
