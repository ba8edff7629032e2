"""Tests that need PyTorch or a program are marked `needs`, and skipped without it."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import geoppd  # Before any test imports rasterio or ONNX Runtime: see geoppd/__init__.py.

# Doctests are collected by importing each module.
collect_ignore = [
    path
    for path in Path(geoppd.__file__).parent.rglob("*.py")
    if not find_spec("torch") and b"\nimport torch" in path.read_bytes()
]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        (name,) = marker.args
        if not (find_spec(name) or shutil.which(name)):
            pytest.skip(f"needs {name}")
