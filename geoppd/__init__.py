"""Find and count small objects in orthophotos with a marked point process."""

import os
import pyexpat  # noqa: F401  (before rasterio, whose wheel loads an older libexpat than conda's Python can use)
from importlib import import_module
from typing import Any

from geoppd._version import __version__
from geoppd.base.errors import GeoppdError, GeoppdWarning, InputError, OutputError, SettingError

# ONNX Runtime uploads telemetry unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first use, so that `geoppd --help` does not wait for numba and GDAL.
_FUNCTION_MODULES = {
    "detect": "geoppd.detection.detect",
    "detect_to_file": "geoppd.detection.detect",
    "batch": "geoppd.survey.batch",
    "count": "geoppd.survey.counts",
    "audit_sample": "geoppd.audit",
    "audit_estimate": "geoppd.audit",
    "report": "geoppd.reporting",
    "export": "geoppd.exporting",
    "simulate": "geoppd.simulation",
    "evaluate": "geoppd.evaluation.evaluate",
    "calibrate": "geoppd.fitting.training",
    "suggest": "geoppd.fitting.suggestion",
    "train": "geoppd.fitting.training",
    "info": "geoppd.raster.description",
    "select": "geoppd.selection",
    "track": "geoppd.tracking",
    "trace": "geoppd.detection.tracing",
}

__all__ = ["GeoppdError", "GeoppdWarning", "InputError", "OutputError", "SettingError", "__version__"]
__all__ += list(_FUNCTION_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("audit", "plot", "tracking"):
        return import_module(f"geoppd.{name}")
    if name not in _FUNCTION_MODULES:
        raise AttributeError(f"module 'geoppd' has no attribute {name!r}")
    return getattr(import_module(_FUNCTION_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
