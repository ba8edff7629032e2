"""Simulated scenes, and the script that trains the bundled network on them."""

import geoppd  # noqa: F401  (before rasterio and ONNX Runtime: see geoppd/__init__.py)
