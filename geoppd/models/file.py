"""The model file: a zip of model.json, which holds a model's fields, and of any that are bytes."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import msgspec

from geoppd._version import __version__
from geoppd.base.checks import check_choice
from geoppd.base.destination import PathLike, staged
from geoppd.base.errors import InputError, SettingError
from geoppd.base.units import ObjectSize
from geoppd.models.contrast import ContrastModel
from geoppd.models.graphs import DensityModel, HeatModel
from geoppd.models.model import Model
from geoppd.models.proposing import TaughtModel

KINDS: dict[str, type[Model]] = {
    kind.kind: kind for kind in (TaughtModel, ContrastModel, HeatModel, DensityModel)
}
FORMAT = "geoppd model"
FORMAT_VERSION = 2
MAX_BYTES = 16 << 20
"""Of the file, and of each part once unpacked. A trained model takes under 1 MB."""

_SETTINGS = "model.json"
_SIZES = "size", "size_px"
# What zipfile, json and the checks raise for a file that is not as it should be.
_DAMAGE = (
    ValueError,
    msgspec.ValidationError,
    TypeError,
    KeyError,
    RuntimeError,
    EOFError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_model(model: Model, path: PathLike, fitting: object) -> None:
    """Write a fitted model, and a record of its `fitting` for people to read. Equal models give equal bytes."""
    values = model.values()
    del values["origin"]
    values |= {name: values[name] and [str(length) for length in values[name]] for name in _SIZES}
    parts = {part: values.pop(name) for name, part in model.parts.items()}
    header = {"format": FORMAT, "format_version": model.format_version, "geoppd_version": __version__}
    settings = header | {"evidence": model.kind, **values, "fitting": fitting}
    parts = {_SETTINGS: json.dumps(settings, indent=2, allow_nan=False).encode()} | parts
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
        check_choice("evidence", settings["evidence"], list(KINDS))
        kind = KINDS[settings["evidence"]]
        settings |= {name: _part(archive, part) for name, part in kind.parts.items()}
    settings |= {name: settings[name] and ObjectSize.parse(settings[name]) for name in _SIZES}
    model = msgspec.convert(settings, kind)
    model.check()
    return model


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
