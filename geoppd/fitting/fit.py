"""What `calibrate` and `train` share: where they start, and what they give back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from geoppd.base.checks import check_choice
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import InputError
from geoppd.base.units import Length, ObjectSize
from geoppd.detection.settings import POLARITIES
from geoppd.fitting.patches import Patch
from geoppd.labels import LabelledImage, read_labels
from geoppd.models.contrast import ContrastModel
from geoppd.models.file import write_model
from geoppd.models.graphs import HeatModel
from geoppd.models.model import Model
from geoppd.results.matching import Accuracy
from geoppd.vector.layers import LayerSource

Progress = Callable[[float, int], None]
"""Called with the share of the work that is done, and the number of labels in use."""

# Fitting reads at most this many values at a time, which take four bytes each.
_MOST_VALUES = 40e6


@dataclass(frozen=True)
class Fit:
    """A model that was fitted and written. It stands for its file, as in ``detect(image, model=fit)``.

    Attributes
    ----------
    labels
        How many labels were used. Of very many, a sample is.
    validation
        For each kind of evidence tried, its cross-validated accuracy on the labelled ground.
    """

    path: Path
    model: Model
    labels: int
    validation: dict[str, Accuracy]

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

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
            **_record(self.labels, self.validation),
        }


def _record(labels: int, validation: dict[str, Accuracy]) -> dict[str, Any]:
    rates = ("precision", "recall", "f1", "count_error")
    figures = {
        kind: {name: round(getattr(each, name), 4) for name in rates} for kind, each in validation.items()
    }
    return {"labels": labels, "validation": figures}


def start(
    labelled: LayerSource,
    output: PathLike,
    size: Sequence[str],
    polarity: str | None,
    overwrite: bool,
    **label_options: Any,
) -> tuple[list[LabelledImage], ContrastModel]:
    """Check the request, and give the labelled images and a model that shows each band as a plane."""
    given = ObjectSize.parse(size)
    check_choice("polarity", polarity or "auto", POLARITIES)
    images = read_labels(labelled, **label_options)
    inputs = [file for image in images for file in (*image.files, *image.raster.files)]
    check_destination(output, overwrite=overwrite, inputs=inputs)

    first, *others = (image.raster for image in images)
    bands = tuple(band.name for band in first.bands)
    for raster in others:
        if sorted(names := [band.name for band in raster.bands]) != sorted(bands):
            raise InputError(
                f"{first.name} has the bands {', '.join(bands)}, but {raster.name} has {', '.join(names)}. "
                "Fit a model for each kind of image."
            )
    model = ContrastModel(
        size=given,
        polarity=polarity or "auto",
        weights=as_weights(np.eye(len(bands))),
        max_overlap=0.3,
        bands=bands,
    )
    sides = [pixel_side(image) for image in images]
    if given.width.unit == "px" and all(sides):
        side = float(np.median([side for side in sides if side]))
        on_ground = ObjectSize(*(Length(float(f"{length.value * side:.4g}"), "m") for length in given))
        model = replace(model, size=on_ground, size_px=given)
    return images, model


def with_graph[Kind: HeatModel](model: Model, kind: type[Kind], **own: Any) -> Kind:
    """A model of another kind for the same objects and bands."""
    return kind(**{field.name: getattr(model, field.name) for field in fields(Model)} | own)


def pixel_side(image: LabelledImage) -> float | None:
    pixel = image.raster.grid.pixel_size
    return pixel and math.sqrt(pixel[0] * pixel[1])


def whole_step_px(images: Sequence[LabelledImage], model: Model, about: float) -> float:
    """An object's size in working pixels, near `about`, at which most images need no interpolation."""
    size = float(
        np.median([math.sqrt(math.prod(model.size.in_pixels(pixel_side(image)))) for image in images])
    )
    return round(size / 2.0 ** max(round(math.log2(size / about)), -1), 3)


def affordable(pixels: float, model: Model) -> float:
    """So many working pixels, or fewer if the model has many planes."""
    return min(pixels, _MOST_VALUES / len(model.weights))


def as_weights(weights: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, np.atleast_2d(weights).round(6).tolist()))


def finish(model: Model, output: PathLike, patches: Sequence[Patch], validation: dict[str, Accuracy]) -> Fit:
    labels = sum(len(patch.points) for patch in patches)
    write_model(model, output, _record(labels, validation))
    return Fit(Path(output), model, labels, validation)
