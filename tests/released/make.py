"""Store what a release writes, with what it reads back, for later releases to be tested on.

Run it once from tests/, with that release: ``python -m released.make /tmp/survey``. Copy the folder here, under the
release's number. Records name the folder, so choose one that says nothing of your computer.
"""

import json
import pyexpat  # noqa: F401 (rasterio would load an older libexpat first)
import shutil
import sqlite3
import sys
import time
from contextlib import chdir, closing, suppress
from pathlib import Path
from unittest.mock import patch

import geopandas
import pandas
import rasterio
import shapely
from released.contents import FORMATS, MODELS, result_contents, rows_of

import geoppd

SIZE = ("30cm", "80cm")


def make_inputs():
    geoppd.simulate("colony.tif", width=160, height=128, count=48, cover=1, seed=5)
    birds = geoppd.detect("colony.tif", size=SIZE)
    left, bottom, right, top = birds.buffer(1).total_bounds
    middle = (left + right) / 2
    halves = [shapely.box(left, bottom, middle, top), shapely.box(middle, bottom, right, top)]
    geopandas.GeoDataFrame({"zone": ["West", "Île"]}, geometry=halves, crs=birds.crs).to_file("zones.fgb")
    birds.iloc[[20]].buffer(1, quad_segs=2).to_file("roost.fgb")
    return birds


def make_results(birds):
    Path("results").mkdir()
    options = {"size": SIZE, "evidence": "contrast", "polarity": "bright"}
    for suffix in FORMATS:
        geoppd.detect("colony.tif", output=f"results/birds.{suffix}", **options)
    zoning = {"zones": "zones.fgb", "exclude": "roost.fgb"}
    geoppd.detect("colony.tif", output="results/zoned.gpkg", size=SIZE, **zoning)
    geoppd.detect("colony.tif", output="results/ellipses.parquet", size=SIZE, geometry="ellipse", **zoning)
    boxes = geopandas.GeoDataFrame(birds[["score"]], geometry=birds.buffer(0.7).envelope)
    geoppd.select(boxes, output="results/selected.fgb", max_overlap=0.2)
    names = [*(f"birds.{suffix}" for suffix in FORMATS), "zoned.gpkg", "ellipses.parquet", "selected.fgb"]
    return {name: result_contents(f"results/{name}") for name in names}


def prefer_network(*values, **options):
    """Calibration keeps the better of its last two fits, and on simulated colonies that is never the network."""
    match values:
        case [[(_, _), (_, model) as network]] if getattr(model, "kind", None) == "network":
            return network
    return max(*values, **options)


def make_models():
    Path("models").mkdir()
    labels = {"labelled": "colony.csv", "image": "colony.tif", "size": SIZE}
    geoppd.calibrate(output="models/contrast.model", evidence="contrast", **labels)
    with patch("geoppd.fitting.calibration.max", prefer_network, create=True):
        geoppd.calibrate(output="models/network.model", **labels)
    geoppd.train(output="models/trained.model", steps=20, workers=1, **labels)
    return {kind: rows_of(geoppd.detect("colony.tif", model=f"models/{kind}.model")) for kind in MODELS}


def make_batch():
    for folder in ("archive/cape/2023-01-25", "archive/cape/2024-01-27"):
        Path(folder).mkdir(parents=True)
        shutil.copy("colony.tif", folder)
    geoppd.batch("archive", "batch", model="models/contrast.model", zones="zones.fgb", format="parquet")
    # The tests copy the image back.
    shutil.rmtree("archive")


def make_checkpoint():
    def stop_half_way(share, count):
        time.sleep(1.6)  # Tiles are saved every three seconds.
        if share >= 0.5:
            raise KeyboardInterrupt

    Path("interrupted").mkdir()
    options = {"model": "models/contrast.model", "tile_size": 48, "workers": 1}
    with suppress(KeyboardInterrupt):
        geoppd.detect_to_file("colony.tif", "interrupted/birds.fgb", progress=stop_half_way, **options)
    shutil.copytree("interrupted", "resumed")
    summary = geoppd.detect_to_file("colony.tif", "resumed/birds.fgb", **options)
    shutil.rmtree("resumed")
    status = Path("colony.tif").stat()
    times = {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_ctime_ns}
    return {"image_times": times, "resumed_tiles": summary["resumed_tiles"]}


def make_audit():
    geoppd.audit.sample("results/zoned.gpkg", "quadrats.gpkg", quadrats=12, seed=7)
    quadrats = geopandas.read_file("quadrats.gpkg", layer="quadrats")
    truth = pandas.read_csv("colony.csv")
    with rasterio.open("colony.tif") as image:
        birds = geopandas.points_from_xy(*image.transform @ (truth.x, truth.y))
    # The detector is flawless here. Pretend that it missed some, so that the weights matter.
    birds = birds.take([*range(len(birds)), *range(0, len(birds), 4)])
    with closing(sqlite3.connect("quadrats.gpkg")) as database, database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(name, 1, None)  # Triggers name them, but a count sets none off.
        counts = [(int(birds.within(row.geometry).sum()), row.quadrat) for row in quadrats.itertuples()]
        database.executemany("UPDATE quadrats SET count = ? WHERE quadrat = ?", counts)
    return geoppd.audit.estimate("results/zoned.gpkg", "quadrats.gpkg")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with chdir(sys.argv[1]):
        expected = {"results": make_results(make_inputs()), "audit": make_audit(), "models": make_models()}
        make_batch()
        expected["checkpoint"] = make_checkpoint()
        Path("expected.json").write_text(json.dumps(expected) + "\n")
