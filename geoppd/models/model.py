"""What an object looks like: all that is needed to turn an image into an energy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geoppd.base.errors import InputError, SettingError
from geoppd.base.units import ObjectSize
from geoppd.energy.density import DensityEvidence, DensityNetwork
from geoppd.energy.evidence import FLANK_SHARE, ContrastEvidence, Evidence, NetworkEvidence
from geoppd.energy.network import Network
from geoppd.energy.shapes import discretise
from geoppd.raster import PixelGrid, Raster

CONTRAST_THRESHOLD = 0.3
# The contrast model halves the resolution for as long as the narrowest object stays this many pixels wide.
_CONTRAST_WIDTH_PX = 4
# Pixels this nearly square are not worth resampling.
_SQUARE_TOLERANCE = 0.03


@dataclass(frozen=True, kw_only=True)
class Model:
    """A data term and its prior.

    Attributes
    ----------
    weights
        For each plane, the weight of each band. Objects are bright in the first plane.
    network
        The network that gives the evidence, or None for the papers' contrast.
    threshold
        The evidence at which an object starts to be worth selecting: d0 in equation 15.
    ring
        Width of the ring around an ellipse, in working pixels.
    variance_floor
        Added to the variance of an ellipse and of its ring, in units of the local noise variance.
    flank_share
        A pixel is a candidate only if it has this share of the evidence of each neighbour.
    least_contrast, doubtful_contrast
        With no labels: what any spot and a doubtful one must stand out by, in the image's units.
    size_factors
        The narrowest and the longest ellipse tried, over the width and the length in `size`.
    object_px
        For fitted contrast, the geometric mean of an object's width and length in working pixels.
    bands
        For a fitted model, the name of the band that each weight belongs to.
    size_px
        For a fitted model whose size was given in pixels, that size. It serves on images with no scale.
    origin
        The name and SHA-256 of the file that the model came from.
    """

    size: ObjectSize
    polarity: str
    weights: tuple[tuple[float, ...], ...]
    network: Network | None
    threshold: float
    max_overlap: float = 0.3
    ring: float = 2.0
    variance_floor: float = 3.0
    flank_share: float = FLANK_SHARE
    least_contrast: float = 0.0
    doubtful_contrast: float = -math.inf
    size_factors: tuple[float, float] = (1.0, 1.0)
    object_px: float | None = None
    bands: tuple[str, ...] = ()
    size_px: ObjectSize | None = None
    origin: tuple[str, str] | None = None

    @property
    def kind(self) -> str:
        """What gives the evidence: "contrast", the bundled "network" or a "trained" one."""
        if self.network is None:
            return "contrast"
        return "trained" if isinstance(self.network, DensityNetwork) else "network"

    def working_scale(self, grid: PixelGrid) -> tuple[tuple[float, float], tuple[float, float]]:
        """Image pixels to a working pixel along x and y, and the ellipses' width and length in working pixels."""
        pixel = grid.pixel_size if self.size.width.unit == "m" else None
        side = math.sqrt(pixel[0] * pixel[1]) if pixel else None
        width, length = self.size.in_pixels(side)
        if self.network is not None:
            step = self.network.step(width, length)
        elif self.object_px is not None:
            step = Network(b"", 0, 0, self.object_px).step(width, length)
        else:
            step = 2.0 ** max(math.floor(math.log2(width * 1.01 / _CONTRAST_WIDTH_PX)), 0)
        stretch = math.sqrt(pixel[1] / pixel[0]) if pixel else 1.0
        if abs(stretch - 1) < _SQUARE_TOLERANCE:
            stretch = 1.0
        width, length = sorted((width * self.size_factors[0], length * self.size_factors[1]))
        # Rounded, so that a map's scale factor does not tip pixels in or out of the shapes.
        return (step * stretch, step / stretch), (round(width / step, 1), round(length / step, 1))

    def evidence(self, raster: Raster) -> Evidence:
        _, (width, length) = self.working_scale(raster.grid)
        shapes = discretise(width, length, self.ring)
        if self.network is None:
            least_noise = 0.5 * max(map(abs, self.weights[0])) if raster.dtype.kind in "iu" else 0.0
            return ContrastEvidence(
                shapes, self.threshold, self.variance_floor, least_noise, flank_share=self.flank_share
            )
        # Long ellipses are measured further out than the network looks.
        network = replace(self.network, margin=max(self.network.margin, math.ceil(shapes.radius / 4) * 4))
        kind = DensityEvidence if isinstance(network, DensityNetwork) else NetworkEvidence
        return kind(
            shapes,
            self.threshold,
            network,
            self.least_contrast,
            self.doubtful_contrast,
            flank_share=self.flank_share,
        )

    def for_bands(self, raster: Raster, chosen: str | Sequence[int | str] | None = None) -> Model:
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
        elif names == self.bands:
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
            "model": self.origin and {"name": self.origin[0], "sha256": self.origin[1]},
            "size": [str(length) for length in self.size],
            "polarity": self.polarity,
            "evidence": self.kind,
            "band_weights": {str(band.number): round(weight, 4) for band, weight in weights},
            "threshold": self.threshold,
            "max_overlap": self.max_overlap,
        }


def band_list(bands: str | Sequence[int | str]) -> list[str]:
    items = bands if isinstance(bands, Sequence) and not isinstance(bands, str) else str(bands).split(",")
    return [name for item in items if (name := str(item).strip())]
