"""What `calibrate` and `train` share: where they start, and what they give back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from geoppd.base.checks import check_choice
from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError, SettingError
from geoppd.base.units import Length, ObjectSize
from geoppd.detection.settings import POLARITIES
from geoppd.fitting.sizing import measure_size
from geoppd.labels import LabelledImage
from geoppd.labels.history import with_ground
from geoppd.models.file import read_model, write_model
from geoppd.models.model import Model
from geoppd.models.proposing import DefaultModel, TaughtModel
from geoppd.results.matching import Accuracy


@dataclass(frozen=True)
class Fit:
    """A model that was fitted and written. It stands for its file, as in ``detect(image, model=fit)``.

    Attributes
    ----------
    labels
        How many labels were used. Of very many, a sample is.
    validation
        The accuracy on labelled ground that was left out: of the "trained" network and of the "default" one (or of
        the model as it was "before"), or of "contrast".
    learned_share
        How far the network was moved from where it started, from 0 to 1: as far as that ground favoured.
    class_accuracy
        With classes, the share of the objects found on that ground that got the right one.
    """

    path: Path
    model: Model
    labels: int
    validation: dict[str, Accuracy]
    learned_share: float | None = None
    class_accuracy: float | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def written(self, checked: dict[str, str] | None = None) -> Fit:
        write_model(self.model, self.path, self._figures() | ({"checked": checked} if checked else {}))
        return self

    def summary(self) -> dict[str, Any]:
        """The figures as JSON."""
        model = self.model
        return {
            "output": str(self.path),
            "evidence": model.kind,
            "size": [str(length) for length in model.size],
            "polarity": model.polarity,
            "bands": list(model.bands),
            "band_weights": [round(weight, 4) for weight in model.weights[0]],
            "threshold": model.threshold,
            "max_overlap": model.max_overlap,
            "classes": [name for name in model.classes if name is not None],
            "warning": model.warning,
            **self._figures(),
        }

    def _figures(self) -> dict[str, Any]:
        rates = ("precision", "recall", "f1", "count_error")
        return {
            "labels": self.labels,
            "validation": {
                kind: {name: round(getattr(each, name), 4) for name in rates}
                for kind, each in self.validation.items()
            },
            "learned_share": self.learned_share,
            "class_accuracy": self.class_accuracy and round(self.class_accuracy, 4),
        }


def first_model(
    images: Sequence[LabelledImage],
    size: Sequence[str] | None = None,
    polarity: str | None = None,
    model: PathLike | None = None,
) -> DefaultModel:
    """What teaching starts from: a stored `model`, or the default for these images' bands and objects."""
    check_choice("polarity", polarity or "auto", POLARITIES)
    first, *others = (image.raster for image in images)
    bands = tuple(band.name for band in first.bands)
    for raster in others:
        if sorted(names := [band.name for band in raster.bands]) != sorted(bands):
            raise InputError(
                f"{first.name} has the bands {', '.join(bands)}, but {raster.name} has {', '.join(names)}. "
                "Fit a model for each kind of image."
            )
    stored = None if model is None else read_model(model)
    if stored is not None and not isinstance(stored, TaughtModel):
        raise SettingError(
            f"{model} holds a {stored.wording} model, which cannot be taught further. Leave --model out."
        )
    if stored is not None and size is None:
        return replace(stored.for_image(first), polarity=polarity or stored.polarity)
    size = size or _detected_size(images)
    given = measure_size(images, bands) if size is None else ObjectSize.parse(size)
    start = (
        DefaultModel.of_bands(bands, every_band=True, size=given)
        if stored is None
        else stored.for_bands(first)
    )
    start = replace(start, size=given, size_px=None, polarity=polarity or start.polarity)
    sides = [pixel_side(image) for image in images]
    if given.width.unit == "px" and all(sides):
        side = float(np.median([side for side in sides if side]))
        on_ground = ObjectSize(*(Length(float(f"{length.value * side:.4g}"), "m") for length in given))
        start = replace(start, size=on_ground, size_px=given)
    return start


def _detected_size(images: Sequence[LabelledImage]) -> Sequence[str] | None:
    size = next((image.detected_size for image in images if image.detected_size), None)
    return size if size and (size[0].endswith("px") or all(map(pixel_side, images))) else None


def checked_ground(images: Sequence[LabelledImage], first: Model) -> dict[str, str]:
    """Where the model, and those before it, learned from results. A later result there is no correction."""
    of_results = [(image.raster, image.regions) for image in images if image.detected_size and image.regions]
    return with_ground(first.fitting.checked if first.fitting else {}, of_results)


def pixel_side(image: LabelledImage) -> float | None:
    pixel = image.raster.grid.pixel_size
    return pixel and math.sqrt(pixel[0] * pixel[1])
