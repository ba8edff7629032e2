"""What an object looks like: all that is needed to turn an image into an energy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geoppd.energy.appearance import choose_appearance
from geoppd.energy.evidence import ContrastEvidence, Evidence, NetworkEvidence
from geoppd.energy.network import Network, bundled_network
from geoppd.energy.shapes import discretise
from geoppd.errors import SettingError
from geoppd.raster import PixelGrid, Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.sample import sample
from geoppd.settings import Settings
from geoppd.units import ObjectSize

CONTRAST_THRESHOLD = 0.55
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
    """

    size: ObjectSize
    polarity: str
    weights: tuple[tuple[float, ...], ...]
    network: Network | None
    threshold: float
    max_overlap: float = 0.3
    ring: float = 1.5
    variance_floor: float = 1.0

    def working_scale(self, grid: PixelGrid) -> tuple[tuple[float, float], tuple[float, float]]:
        """Image pixels to a working pixel along x and y, and the object's width and length in working pixels."""
        pixel = grid.pixel_size if self.size.width.unit == "m" else None
        side = math.sqrt(pixel[0] * pixel[1]) if pixel else None
        width, length = self.size.in_pixels(side)
        if self.network is not None:
            step = self.network.step(width, length)
        else:
            step = 2.0 ** max(math.floor(math.log2(width * 1.01 / _CONTRAST_WIDTH_PX)), 0)
        stretch = math.sqrt(pixel[1] / pixel[0]) if pixel else 1.0
        if abs(stretch - 1) < _SQUARE_TOLERANCE:
            stretch = 1.0
        # Rounded, so that a map's scale factor does not tip pixels in or out of the shapes.
        return (step * stretch, step / stretch), (round(width / step, 1), round(length / step, 1))

    def evidence(self, raster: Raster) -> Evidence:
        _, (width, length) = self.working_scale(raster.grid)
        shapes = discretise(width, length, self.ring)
        least_noise = 0.5 * max(map(abs, self.weights[0])) if raster.dtype.kind in "iu" else 0.0
        if self.network is None:
            return ContrastEvidence(shapes, self.threshold, self.variance_floor, least_noise)
        return NetworkEvidence(shapes, self.threshold, self.variance_floor, least_noise, self.network)

    def describe(self, raster: Raster) -> dict[str, Any]:
        """What a run's summary says of the model."""
        weights = zip(raster.bands, self.weights[0], strict=True)
        return {
            "size": [str(length) for length in self.size],
            "polarity": self.polarity,
            "evidence": "contrast" if self.network is None else "network",
            "band_weights": {str(band.number): round(weight, 4) for band, weight in weights},
            "threshold": self.threshold,
            "max_overlap": self.max_overlap,
        }


def model_for(raster: Raster, settings: Settings) -> Model:
    """The model that the settings ask for, with whatever they leave open found from the image."""
    model = _unlabelled_model(raster, settings)
    if settings.threshold is not None:
        if model.network is not None and settings.threshold >= 1:
            raise SettingError(
                f"threshold {settings.threshold:g} is out of reach: a network's evidence runs from 0 to 1. "
                "Lower it, or add --evidence contrast."
            )
        model = replace(model, threshold=float(settings.threshold))
    if settings.max_overlap is not None:
        model = replace(model, max_overlap=float(settings.max_overlap))
    return model


def _unlabelled_model(raster: Raster, settings: Settings) -> Model:
    assert settings.size is not None
    network = bundled_network()
    polarity = settings.polarity or "auto"
    if settings.bands is None:
        mix, names = np.eye(len(raster.bands)), [band.name for band in raster.bands]
    else:
        mix, names = _chosen_bands(raster, settings.bands)[None], ["grey"]
    size = ObjectSize.parse(settings.size)
    model = Model(size=size, polarity=polarity, weights=(), network=network, threshold=network.threshold)
    step, _ = model.working_scale(raster.grid)
    appearance = choose_appearance(sample(WorkingGrid(raster, mix, step)), names, polarity)
    weights = tuple((np.array(appearance.weights) @ mix).tolist())
    model = replace(model, polarity=appearance.polarity, weights=(weights,))
    if settings.evidence == "contrast":
        return replace(model, network=None, threshold=CONTRAST_THRESHOLD)
    return model


def _chosen_bands(raster: Raster, bands: str | Sequence[int | str]) -> np.ndarray:
    """Equal weights for the bands named; a leading minus subtracts one."""
    listed = bands if isinstance(bands, Sequence) and not isinstance(bands, str) else str(bands).split(",")
    names = [str(band).strip() for band in listed]
    weights = np.zeros(len(raster.bands))
    for name in filter(None, names):
        (index,) = raster.band_indexes([name.removeprefix("-")])
        weights[index] += -1 if name.startswith("-") else 1
    if not weights.any():
        raise SettingError(
            f"bands {bands!r} leaves nothing to look at. Give bands such as blue, 1,2 or nir,-red."
        )
    return weights / np.abs(weights).sum()
