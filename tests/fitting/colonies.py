"""Small labelled colonies, and a model file, for the tests of fitting."""

import json
import zipfile

import geopandas
import numpy as np
import rasterio
import shapely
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


def patches_layer(*boxes):
    """Boxes in the pixels of `write_image`, on its map."""
    on_map = [0.05, 0, 0, -0.05, 500_000, 4_000_000]
    return (
        geopandas.GeoSeries([shapely.box(*box) for box in boxes], crs=32631)
        .affine_transform(on_map)
        .to_frame("geometry")
    )


def centres(objects):
    return objects[["x_px", "y_px"]].to_numpy()


def rewrite(model, path, onnx=None, numbers=None, **changes):
    """A copy of a model file with other settings, or another network."""
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        target.writestr("model.json", json.dumps(json.loads(source.read("model.json")) | changes))
        for name, other in (("network.onnx", onnx), ("network.f16", numbers)):
            if name in source.namelist():
                target.writestr(name, source.read(name) if other is None else other)
    return path
