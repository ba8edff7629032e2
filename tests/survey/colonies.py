"""Small simulated colonies, and polygons on them."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import geopandas
import numpy as np
import rasterio
import shapely

import geoppd

OPTIONS = {"size": ("30cm", "80cm"), "polarity": "bright", "bands": "green", "evidence": "contrast"}
FLAGS = ["--size", "30cm", "80cm", "--polarity", "bright", "--bands", "green", "--evidence", "contrast"]


def colony(path, width=128, height=128, count=40, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"collar": False, "clutter": False} | options
    made = geoppd.simulate(
        path, width=width, height=height, count=count, seed=seed, overwrite=True, **options
    )
    type(path)(made["truth"]).unlink()
    return path


def polygons(image, boxes, **columns):
    """A layer of (left, top, right, bottom) boxes in pixels, on the image's map."""
    with rasterio.open(image) as dataset:
        transform, crs = dataset.transform, dataset.crs
    shapes = shapely.transform(
        [shapely.box(*box) for box in boxes], lambda xy: np.column_stack(transform @ tuple(xy.T))
    )
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=crs)


def in_box(objects, box):
    left, top, right, bottom = box
    return objects.x_px.between(left, right, "left") & objects.y_px.between(top, bottom, "right")


def done(table):
    return tuple(table.attrs["geoppd"][name] for name in ("run", "kept", "failed"))


def delete_an_object(layer):
    if layer.suffix == ".gpkg":
        with closing(sqlite3.connect(layer)) as database, database:
            database.execute("DELETE FROM objects WHERE id = 1")
    else:
        geopandas.read_file(layer)[1:].to_file(layer)


def start(*arguments, prelude=""):
    """The command line in a process of its own, after running the code in `prelude`."""
    code = f"{prelude}\nfrom geoppd_cli.main import main\nmain()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
