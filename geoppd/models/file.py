"""The model file: a zip of model.json and, unless the model is contrast, network.onnx."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from geoppd._version import __version__
from geoppd.base.checks import check_choice, check_number
from geoppd.base.destination import PathLike, staged
from geoppd.base.errors import InputError, SettingError
from geoppd.base.units import ObjectSize
from geoppd.energy.density import DensityNetwork
from geoppd.energy.graph_check import check_graph
from geoppd.energy.network import Network
from geoppd.models.model import Model

FORMAT = "geoppd model"
FORMAT_VERSION = 1
MAX_BYTES = 16 << 20
"""Of the file, and of each part once unpacked. A trained model takes under 1 MB."""

_SETTINGS, _NETWORK = "model.json", "network.onnx"
_NETWORKS = {"network": Network, "trained": DensityNetwork}
_MAX_PLANES = 16
_RANGES = {
    "threshold": (0.001, 1000),
    "max_overlap": (0, 0.99),
    "ring": (1, 6),
    "variance_floor": (0.001, 1000),
    "flank_share": (0, 1),
}
_OBJECT_PX = 2, 20
_MARGINS = 16, 64
# What zipfile, json and the checks raise for a file that is not as it should be.
_DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    RuntimeError,
    EOFError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_model(model: Model, path: PathLike, fitting: dict[str, Any]) -> None:
    """Write a fitted model, and a record of its `fitting` for people to read. Equal models give equal bytes."""
    network = model.network
    settings = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "geoppd_version": __version__,
        "evidence": model.kind,
        "size": [str(length) for length in model.size],
        "size_px": model.size_px and [str(length) for length in model.size_px],
        "size_factors": model.size_factors,
        "object_px": model.object_px if network is None else network.object_px,
        "margin": network and network.margin,
        "polarity": model.polarity,
        "bands": model.bands,
        "weights": model.weights,
        **{name: getattr(model, name) for name in _RANGES},
        "fitting": fitting,
    }
    parts = {_SETTINGS: json.dumps(settings, indent=2, allow_nan=False).encode()}
    if network is not None:
        parts[_NETWORK] = network.onnx
    with staged(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in parts.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def read_model(source: PathLike) -> Model:
    """The model in a file from `calibrate` or `train`. Nothing in the file is run but the network's arithmetic."""
    if not isinstance(source, str | os.PathLike):
        raise SettingError(f"model must be the path of a file from calibrate or train, not {source!r:.60}.")
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    try:
        model = _unpack(data)
    except _NewerFormatError as newer:
        raise InputError(
            f"{path} is a model of format {newer}, and geoppd {__version__} reads up to {FORMAT_VERSION}. "
            "Upgrade geoppd."
        ) from None
    except _DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{path} is damaged or is not a geoppd model: {reason:.300}. Copy it again, or make one with "
            "geoppd calibrate or geoppd train."
        ) from error
    return replace(model, origin=(path.name, hashlib.sha256(data).hexdigest()))


class _NewerFormatError(Exception):
    pass


@lru_cache(maxsize=2)
def _unpack(data: bytes) -> Model:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        settings = json.loads(_part(archive, _SETTINGS))
        check_choice("format", settings["format"], [FORMAT])
        if settings["format_version"] > FORMAT_VERSION:
            raise _NewerFormatError(settings["format_version"])
        model = _parse(settings)
        if settings["evidence"] == "contrast":
            return replace(model, object_px=settings["object_px"])
        onnx = _part(archive, _NETWORK)
    check_choice("evidence", settings["evidence"], ["contrast", *_NETWORKS])
    margin = int(settings["margin"])
    if margin not in range(_MARGINS[0], _MARGINS[1] + 1, 4):
        raise ValueError(f"margin {margin} must be a multiple of 4 from {_MARGINS[0]} to {_MARGINS[1]}")
    network = _NETWORKS[settings["evidence"]](onnx, margin, model.threshold, settings["object_px"])
    check_graph(onnx)
    _try_out(network, len(model.weights))
    return replace(model, network=network)


def _part(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise ValueError(f"it holds no {name}")
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {name} is packed in an unknown way")
    with archive.open(name) as part:
        data = part.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"its {name} is larger than {MAX_BYTES >> 20} MB")
    return data


def _parse(settings: dict[str, Any]) -> Model:
    for name, limits in (_RANGES | {"object_px": _OBJECT_PX}).items():
        check_number(name, settings[name], *limits)
    narrowest, longest = settings["size_factors"]
    size = ObjectSize.parse(settings["size"])
    for ellipse in (narrowest * size.width.value, longest * size.length.value):
        check_number("ellipse size", ellipse, size.width.value / 4, 2 * size.length.value)
    check_choice("polarity", settings["polarity"], ["bright", "dark"])
    bands, weights = tuple(map(str, settings["bands"])), np.array(settings["weights"], float)
    if weights.shape[1:] != (len(bands),) or len(weights) > _MAX_PLANES:
        raise ValueError(f"its weights do not fit its {len(bands)} bands")
    if not (np.abs(weights) < 1e6).all() or not weights[0].any():
        raise ValueError("its weights are out of range")
    numbers: dict[str, Any] = {name: float(settings[name]) for name in _RANGES}
    return Model(
        size=size,
        size_px=ObjectSize.parse(settings["size_px"]) if settings["size_px"] else None,
        size_factors=(narrowest, longest),
        polarity=settings["polarity"],
        bands=bands,
        weights=tuple(map(tuple, weights.tolist())),
        network=None,
        **numbers,
    )


def _try_out(network: Network, planes: int) -> None:
    """A graph that does not fit its settings must fail here, and not in the middle of a run."""
    for rows, columns in ((32, 40), (104, 320)):
        try:
            heat = network.run(np.ones((planes, rows, columns), np.float32))
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise ValueError(f"its network does not run ({error})") from error
        fits = heat.shape == (1, 4, rows // 2, columns // 2) and heat.dtype == np.float32
        if not fits or not ((heat >= 0) & (heat <= 1.001)).all():
            raise ValueError("its network does not give a heat map")
