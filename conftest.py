"""Tests that need PyTorch, a program, a path or the built "page" are marked `needs`, and skipped without it."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import geoppd  # Before any test imports rasterio or ONNX Runtime: see geoppd/__init__.py.

PAGE = Path(geoppd.__file__).parent / "review/static/index.html"


def pytest_addoption(parser):
    parser.addoption(
        "--all-needs-met", action="store_true", help="Fail a test whose needs are not met, as CI does."
    )


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        (name,) = marker.args
        path = PAGE if name == "page" else Path(name)
        if not (path.exists() if path.is_absolute() else find_spec(name) or shutil.which(name)):
            (pytest.fail if item.config.getoption("--all-needs-met") else pytest.skip)(f"needs {name}")
