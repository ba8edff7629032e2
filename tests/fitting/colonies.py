"""Small labelled colonies, and a model file, for the tests of fitting."""

import json
import zipfile

import numpy as np
import rasterio
from affine import Affine

from geoppd.simulation import Scene

SIZE = ("5px", "9px")
COLOURS = ("red", "green", "blue")


def colony(seed, side=160, count=90):
    """Dark birds: (3, side, side) bytes, and their centres."""
    scene = Scene(width=side, height=side, count=count, size=(5, 9), polarity="dark", clutter=True, seed=seed)
    pixels, birds = scene.arrays()
    return pixels[:3], birds[:, :2]


def write_image(path, pixels, points=None, pixel=0.05, names=None):
    """A GeoTIFF with pixels of `pixel` metres, and the labels beside it."""
    count, height, width = pixels.shape
    transform = Affine(pixel, 0, 500_000, 0, -pixel, 4_000_000)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32631", transform, pixels.dtype
    ) as image:
        image.write(pixels)
        image.descriptions = names or [""] * count
    if points is not None:
        np.savetxt(path.with_suffix(".csv"), points, "%.2f", ",", header="x,y", comments="")
    return path


def centres(objects):
    return objects[["x_px", "y_px"]].to_numpy()


def rewrite(model, path, onnx=None, **changes):
    """A copy of a model file with other settings, or another network."""
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        target.writestr("model.json", json.dumps(json.loads(source.read("model.json")) | changes))
        if "network.onnx" in source.namelist():
            target.writestr("network.onnx", source.read("network.onnx") if onnx is None else onnx)
    return path
