"""The model that the settings ask for: read from a file, or found from the image."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.units import ObjectSize
from geoppd.detection.settings import Settings
from geoppd.energy.appearance import choose_appearance
from geoppd.energy.network import bundled_network
from geoppd.models.contrast import ContrastModel
from geoppd.models.file import read_model
from geoppd.models.graphs import HeatModel
from geoppd.models.model import Model, band_list
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.sample import sample

# Rounding and JPEG leave spots of up to this many grey levels on flat ground.
_FAINT_LEVELS = 2


def model_for(raster: Raster, settings: Settings) -> Model:
    """The model that the settings ask for, with whatever they leave open found from the image."""
    model = (_unlabelled_model if settings.model is None else _fitted_model)(raster, settings)
    if settings.threshold is not None:
        if settings.threshold >= model.most_evidence:
            raise SettingError(
                f"threshold {settings.threshold:g} is out of reach: a network's evidence runs from 0 to 1. "
                + ("Lower it." if settings.model else "Lower it, or add --evidence contrast.")
            )
        model = replace(model, threshold=float(settings.threshold))
    if settings.max_overlap is not None:
        model = replace(model, max_overlap=float(settings.max_overlap))
    return model


def _fitted_model(raster: Raster, settings: Settings) -> Model:
    model = read_model(settings.model)
    if settings.polarity not in (None, "auto", model.polarity):
        raise SettingError(
            f"--polarity {settings.polarity} contradicts {settings.model}, which was fitted on "
            f"{model.polarity} objects. Leave --polarity out."
        )
    if settings.evidence == "contrast" and model.kind != settings.evidence:
        raise SettingError(
            f"--evidence contrast contradicts {settings.model}, which holds a network. Leave out one, or make "
            "a model with calibrate --evidence contrast."
        )
    model = model.for_bands(raster, settings.bands)
    if settings.size is not None:
        return replace(model, size=ObjectSize.parse(settings.size))
    if model.size.width.unit == "m" and raster.grid.pixel_size is None:
        lack = f"{raster.name} does not say how large its pixels are"
        remedy = "Give the pixel size with --resolution, or the objects' size in px with --size."
        if model.size_px is None:
            raise SettingError(f"{settings.model} is for objects of {model.size}, and {lack}. {remedy}")
        warnings.warn(
            f"{lack}, so objects are taken to be {model.size_px}, as when the model was fitted. {remedy}",
            GeoppdWarning,
            stacklevel=2,
        )
        return replace(model, size=model.size_px)
    return model


def _unlabelled_model(raster: Raster, settings: Settings) -> Model:
    assert settings.size is not None
    polarity = settings.polarity or "auto"
    if settings.bands is None:
        mix, names = np.eye(len(raster.bands)), [band.name for band in raster.bands]
    else:
        mix, names = _chosen_bands(raster, settings.bands)[None], ["grey"]
    size = ObjectSize.parse(settings.size)
    model = HeatModel(size=size, polarity=polarity, weights=(), onnx=bundled_network().onnx, threshold=1)
    step, _ = model.working_scale(raster.grid)
    appearance = choose_appearance(sample(WorkingGrid(raster, mix, step)), names, polarity)
    weights = tuple((np.array(appearance.weights) @ mix).tolist())
    model = replace(model, polarity=appearance.polarity, weights=(weights,), threshold=appearance.threshold)
    if settings.evidence == "contrast":
        return ContrastModel(size=size, polarity=model.polarity, weights=model.weights)
    level = sum(map(abs, weights)) if raster.dtype.kind in "iu" else 0.0
    return replace(model, least_contrast=_FAINT_LEVELS * level, doubtful_contrast=appearance.faint_contrast)


def _chosen_bands(raster: Raster, bands: str | Sequence[int | str]) -> np.ndarray:
    """Equal weights for the bands named; a leading minus subtracts one."""
    weights = np.zeros(len(raster.bands))
    for name in band_list(bands):
        (index,) = raster.band_indexes([name.removeprefix("-")])
        weights[index] += -1 if name.startswith("-") else 1
    if not weights.any():
        raise SettingError(
            f"bands {bands!r} leaves nothing to look at. Give bands such as blue, 1,2 or nir,-red."
        )
    return weights / np.abs(weights).sum()
