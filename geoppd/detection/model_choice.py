"""The model that the settings ask for: read from a file, or found from the image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geoppd.base.errors import SettingError
from geoppd.base.units import ObjectSize
from geoppd.detection.settings import Settings
from geoppd.models.contrast import ContrastModel
from geoppd.models.file import read_model
from geoppd.models.model import Model, as_weights, band_list
from geoppd.models.proposing import DefaultModel
from geoppd.raster import Raster
from geoppd.solvers.methods import GRAPH_SOLVERS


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
    if model.classes and settings.solver not in GRAPH_SOLVERS:
        raise SettingError(
            f"solver {settings.solver} cannot tell the classes of {settings.model} apart. Leave it out."
        )
    if model.polarity == "auto":
        model = replace(model, polarity=settings.polarity or "auto")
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
    if settings.size is not None:
        model = replace(model, size=ObjectSize.parse(settings.size), size_px=None)
    return model.for_image(raster, settings.bands)


def _unlabelled_model(raster: Raster, settings: Settings) -> Model:
    assert settings.size is not None
    if settings.bands is None:
        raster.check_band_order()
        mix, names = np.eye(len(raster.bands)), [band.name for band in raster.bands]
    else:
        mix, names = _chosen_bands(raster, settings.bands)[None], ["grey"]
    model = DefaultModel.of_bands(
        names, size=ObjectSize.parse(settings.size), polarity=settings.polarity or "auto"
    )
    if settings.evidence != "contrast":
        return replace(model, weights=as_weights(np.array(model.weights) @ mix))
    from geoppd.models.appearance import find_appearance  # SciPy's filters take a while to import.

    weights, polarity = find_appearance(raster, model, mix, names)
    return ContrastModel(size=model.size, polarity=polarity, weights=as_weights(weights))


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
