"""What an object looks like: all that is needed to turn an image into an energy.

Each kind of evidence is a subclass, in a file of its own, whose fields are what the model file stores.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta

from geoppd.base.checks import OVERLAPS, THRESHOLDS
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.units import ObjectSize
from geoppd.energy.evidence import Evidence
from geoppd.raster import PixelGrid, Raster
from geoppd.vector.record import Fitting

# Resampling blurs and takes time, so a step this close to a power of two is rounded to it.
_SNAP_OCTAVES = 0.1
# The longest length that a loose size range may reach, in units of the expected object size.
_LONGEST_OBJECTS = 4
# Pixels this nearly square are not worth resampling.
_SQUARE_TOLERANCE = 0.03


def within(low: float, high: float) -> Meta:
    return Meta(ge=low, le=high)


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A data term and its prior.

    Attributes
    ----------
    weights
        For each plane, the weight of each band.
    threshold
        The evidence at which an object starts to be worth selecting: d0 in equation 15.
    bands
        For a fitted model, the name of the band that each weight belongs to.
    size_px
        For a fitted model whose size was given in pixels, that size. It serves on images with no scale.
    origin
        The name and SHA-256 of the file that the model came from.
    fitting
        What that file says of its labels and validation.
    """

    kind: ClassVar[str]
    """The name of the evidence in model files and summaries."""
    wording: ClassVar[str]
    most_evidence: ClassVar[float] = 1.0
    sure_evidence: ClassVar[float] = math.inf
    """The evidence above which an object is seldom a mistake."""
    format_version: ClassVar[int] = 1
    """The first version of the model file that can hold it."""
    parts: ClassVar[dict[str, str]] = {}
    """The fields that hold bytes, and the name of each in the model file."""

    size: ObjectSize
    polarity: str
    weights: Annotated[tuple[tuple[Annotated[float, within(-1e6, 1e6)], ...], ...], Meta(max_length=16)]
    threshold: Annotated[float, within(*THRESHOLDS)]
    max_overlap: Annotated[float, within(*OVERLAPS)] = 0.3
    bands: tuple[str, ...] = ()
    size_px: ObjectSize | None = None
    origin: tuple[str, str] | None = None
    fitting: Fitting | None = field(default=None, compare=False)

    @abstractmethod
    def step(self, width_px: float, length_px: float) -> float:
        """Image pixels to a working pixel, for objects of this narrowest width and longest length."""

    @abstractmethod
    def evidence(self, raster: Raster) -> Evidence: ...

    @property
    def warning(self) -> str | None:
        """What its fitting said of it, if it was poor."""
        return None

    def values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def classes(self) -> tuple[str | None, ...]:
        """The name of each class that it tells apart, or None for one that is not wanted."""
        return ()

    def reach(self, length: float) -> float:
        """How long a candidate can be, given the longest length of `working_scale`."""
        return length

    def doubt(self, count: int, sure: int) -> str | None:
        """What to say beside a count, of which so many objects have `sure_evidence`, if it should not be trusted."""
        return None

    def check(self) -> None:
        """Raise `ValueError` if fields that came from a file do not fit each other."""
        if {len(plane) for plane in self.weights} != {len(self.bands)} or not any(self.weights[0]):
            raise ValueError(f"its weights do not fit its {len(self.bands)} bands")

    def working_scale(self, grid: PixelGrid) -> tuple[tuple[float, float], tuple[float, float]]:
        """Image pixels to a working pixel along x and y, and the ellipses' width and length in working pixels."""
        pixel = grid.pixel_size if self.size.width.unit == "m" else None
        size = self.size.in_pixels(math.sqrt(pixel[0] * pixel[1]) if pixel else None)
        step, (width, length) = self.step(*size), self._ellipses(*size)
        stretch = math.sqrt(pixel[1] / pixel[0]) if pixel else 1.0
        if abs(stretch - 1) < _SQUARE_TOLERANCE:
            stretch = 1.0
        # Rounded, so that a map's scale factor does not tip pixels in or out of the shapes.
        return (step * stretch, step / stretch), (round(width / step, 1), round(length / step, 1))

    def _ellipses(self, width: float, length: float) -> Sequence[float]:
        """The narrowest and the longest ellipse for objects of this size."""
        return width, length

    def for_image(self, raster: Raster, bands: str | Sequence[int | str] | None = None) -> Self:
        """A fitted model for the image's bands and, if the image has no scale, with its size in pixels."""
        model = self.for_bands(raster, bands)
        if model.size.width.unit == "m" and raster.grid.pixel_size is None:
            lack = f"{raster.name} does not say how large its pixels are"
            remedy = "Give the pixel size with --resolution, or the objects' size in px with --size."
            if model.size_px is None:
                raise SettingError(f"The model is for objects of {model.size}, and {lack}. {remedy}")
            warnings.warn(
                f"{lack}, so objects are taken to be {model.size_px}, as when the model was fitted. {remedy}",
                GeoppdWarning,
                stacklevel=2,
            )
            return replace(model, size=model.size_px)
        return model

    def for_bands(self, raster: Raster, chosen: str | Sequence[int | str] | None = None) -> Self:
        """A fitted model with its weights in the image's order. `chosen` says which bands stand for its own."""
        names = tuple(band.name for band in raster.bands)
        if chosen is not None:
            listed = band_list(chosen)
            if len(listed) != len(self.bands) or any(name.startswith("-") for name in listed):
                raise SettingError(
                    f"With --model, --bands {','.join(listed)} must name the image's band for each of the "
                    f"model's, in this order: {', '.join(self.bands)}."
                )
            positions = raster.band_indexes(listed)
        elif self.bands in (names, tuple(band.name for band in raster.declared_bands)):
            # The second is how the file itself names them, which may be all that was known when it was fitted.
            return self
        elif sorted(names) == sorted(set(self.bands)):
            positions = [names.index(name) for name in self.bands]
        else:
            remedy = "say which of its bands those are with --bands, or " * (len(names) >= len(self.bands))
            raise InputError(
                f"The model needs the bands {', '.join(self.bands)}, but {raster.name} has {', '.join(names)}. "
                f"To use this image, {remedy}fit a model on images like it."
            )
        weights = np.zeros((len(self.weights), len(names)))
        weights[:, positions] = self.weights
        return replace(self, weights=tuple(map(tuple, weights.tolist())), bands=names)

    def describe(self, raster: Raster) -> dict[str, Any]:
        """What a run's summary says of the model."""
        weights = zip(raster.bands, self.weights[0], strict=True)
        return {
            "model": self.origin
            and {"name": self.origin[0], "sha256": self.origin[1], "fitting": self.fitting},
            "size": [str(length) for length in self.size],
            "polarity": self.polarity,
            "evidence": self.kind,
            "band_weights": {str(band.number): round(weight, 4) for band, weight in weights},
            "threshold": self.threshold,
            "max_overlap": self.max_overlap,
        }


def step_for(width_px: float, length_px: float, object_px: float) -> float:
    """The step that makes the geometric mean of an object's width and length `object_px` working pixels."""
    # A very wide range is a loose guess. Objects larger than expected are still found and smaller ones are
    # not, so lean to the small end, as far as the longest object still fits the margin.
    leaning_small = max(2 * width_px, length_px / _LONGEST_OBJECTS)
    octaves = math.log2(min(math.sqrt(width_px * length_px), leaning_small) / object_px)
    if abs(octaves - round(octaves)) <= _SNAP_OCTAVES:
        octaves = round(octaves)
    # Enlarging more than twice adds cost and no detail.
    return 2.0 ** max(octaves, -1)


def as_weights(weights: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, np.atleast_2d(weights).round(6).tolist()))


def band_list(bands: str | Sequence[int | str]) -> list[str]:
    items = bands if isinstance(bands, Sequence) and not isinstance(bands, str) else str(bands).split(",")
    return [name for item in items if (name := str(item).strip())]
