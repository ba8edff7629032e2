"""Blank images and labels on them."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image

from geoppd.labels import read_labels

UTM = 32633
POINTS = np.array([[10.5, 20.5], [150.5, 30.5], [80.5, 90.5], [180.5, 70.5]])


def photo(path, width=200, height=100):
    Image.new("L", (width, height), 90).save(path)
    return path


def mosaic(path, width=200, height=100):
    """10 cm pixels, none of them stored."""
    place = {"crs": f"EPSG:{UTM}", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 6_000_000)}
    layout = {"count": 1, "dtype": "uint8", "tiled": True, "sparse_ok": True}
    rasterio.open(path, "w", driver="GTiff", width=width, height=height, **place, **layout).close()
    return path


def on_map(shapes, **columns):
    """A layer from points or shapes in the pixels of `mosaic`."""
    shapes = shapes if isinstance(shapes, list) else shapely.points(shapes)
    placed = shapely.transform(shapes, lambda xy: xy * (0.1, -0.1) + (500_000, 6_000_000))
    return gpd.GeoDataFrame(columns, geometry=placed, crs=UTM)


def table(path, points=POINTS, header="x,y"):
    np.savetxt(path, points, delimiter=",", header=header, comments="", fmt="%.9f")
    return path


def assert_points(labelled, expected=POINTS, **options):
    (image,) = read_labels(labelled, **options)
    assert np.array(sorted(image.points.tolist())) == pytest.approx(
        np.array(sorted(expected.tolist())), abs=0.01
    )
    return image
