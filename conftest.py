"""Tests that need PyTorch or a program are marked `needs`, and skipped without it."""

import shutil
from importlib.util import find_spec

import pytest

import geoppd  # noqa: F401  Before any test imports rasterio or ONNX Runtime: see geoppd/__init__.py.


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        (name,) = marker.args
        if not (find_spec(name) or shutil.which(name)):
            pytest.skip(f"needs {name}")
