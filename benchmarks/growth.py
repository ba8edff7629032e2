"""How each interface grows: its time at a usual size, and at ten times that.

    python benchmarks/growth.py [--cpu] [--only WORD ...]

The larger input has ten times the pixels, objects, zones, quadrats and images, so a ratio above 10 means that something
grows faster than its input. The library is timed, after a call that pays for imports and compilation.

Python's full garbage collections start only after about 70,000 new objects, so the usual size escapes a cost that
the larger pays. The last column leaves the collector's time out of both.
"""

import argparse
import gc
import math
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import tempfile
import time
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
import xarray
from affine import Affine
from mosaics import simulated_mosaic
from timing import print_header, print_row

import geoppd
from geoppd.vector.formats import FORMATS
from geoppd.vector.record import of_frame
from geoppd.vector.writer import LayerWriter

USUAL_SIDE, USUAL_ZONES, USUAL_QUADRATS, USUAL_IMAGES = 2048, 1000, 30, 30
# About 20,000 objects at the usual size.
OBJECT_PX, COVER = 4, 0.07


class Survey:
    """The inputs at so many times the usual size, each made when it is first needed."""

    def __init__(self, folder, scale):
        self.folder, self.scale = folder / str(scale), scale
        self.folder.mkdir()
        side = round(USUAL_SIDE * math.sqrt(scale))
        self.mosaic = simulated_mosaic(self.folder, side, object_px=OBJECT_PX, cover=COVER)
        self.settings = {"size": [f"{px}px" for px in self.mosaic.size_px], "polarity": self.mosaic.polarity}
        with rasterio.open(self.mosaic.path) as dataset:
            self.pixels = xarray.DataArray(dataset.read(), dims=("band", "y", "x"))
            self.crs, self.transform, self.bounds = dataset.crs, dataset.transform, dataset.bounds
        self.result = self.folder / "result.gpkg"
        self.objects = geoppd.detect(self.mosaic.path, output=self.result, **self.settings)

    def on_map(self, shapes):
        return geopandas.GeoDataFrame(geometry=shapes, crs=self.crs)

    @cached_property
    def labels(self):
        path = self.folder / "labels.gpkg"
        self.on_map(shapely.points(*self.transform @ self.mosaic.truth.T)).to_file(path)
        return path

    @cached_property
    def zones(self):
        """Polygons that share their edges and cover the image."""
        path, image = self.folder / "zones.gpkg", shapely.box(*self.bounds)
        seeds = np.random.default_rng(0).uniform(
            self.bounds[:2], self.bounds[2:], (USUAL_ZONES * self.scale, 2)
        )
        cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=image))
        self.on_map(shapely.intersection(cells, image)).to_file(path)
        return path

    @cached_property
    def zoned_result(self):
        path = self.folder / "zoned.gpkg"
        geoppd.detect_to_file(self.mosaic.path, path, zones=self.zones, **self.settings)
        return path

    @cached_property
    def batch(self):
        """Small images in a row, each with ten zones. A site has two overlapping flights in each of five years."""
        with rasterio.open(self.mosaic.path) as dataset:
            pixels, profile = dataset.read(window=((0, 128), (0, 128))), dataset.profile
        profile |= {"width": 128, "height": 128}
        zones = []
        for site in range(USUAL_IMAGES * self.scale // 10):
            for year, shift in product(range(2020, 2025), (0, 40.3)):
                path = self.folder / f"archive/site{site}/{year}-01-05/{shift:.0f}.tif"
                path.parent.mkdir(parents=True, exist_ok=True)
                transform = self.transform @ Affine.translation(1000 * site + shift, 0)
                with rasterio.open(path, "w", **profile | {"transform": transform}) as image:
                    image.write(pixels)
            for left in range(1000 * site, 1000 * site + 170, 17):
                zones.append(shapely.box(*self.transform @ (left, 128), *self.transform @ (left + 17, 0)))
        self.batch_settings = self.settings | {"zones": self.on_map(zones), "evidence": "contrast"}
        geoppd.batch(self.folder / "archive", self.folder / "batch", **self.batch_settings)
        return self.folder / "batch"


def detect_array(survey, chunks=None):
    pixels = survey.pixels if chunks is None else survey.pixels.chunk(x=chunks, y=chunks)
    return lambda: geoppd.detect(pixels, **survey.settings)


def write(survey, suffix):
    def call():
        path = survey.folder / f"written{suffix}"
        with LayerWriter(path, crs=survey.crs, geometry_type="Point", overwrite=True) as writer:
            writer.write(survey.objects)
            writer.finish(of_frame(survey.objects))

    return call


def detect_in_zones(survey):
    options = {"zones": survey.zones, "overwrite": True, **survey.settings}
    return partial(geoppd.detect_to_file, survey.mosaic.path, survey.folder / "timed.gpkg", **options)


def count(survey):
    return partial(geoppd.count, survey.result, zones=survey.zones)


def export(survey, source="zoned_result"):
    options = {"taxon": "Morus bassanus", "observer": "A", "licence": "CC0", "overwrite": True}
    date = "2024" if source == "zoned_result" else None
    return partial(
        geoppd.export, getattr(survey, source), survey.folder / "archive.zip", date=date, **options
    )


def batch_again(survey):
    """With nothing to detect, so that only its tables are made."""
    return partial(geoppd.batch, survey.folder / "archive", survey.batch, **survey.batch_settings)


def evaluate(survey):
    return partial(geoppd.evaluate, survey.result, survey.labels)


def sample(survey):
    options = {"quadrats": USUAL_QUADRATS * survey.scale, "overwrite": True}
    return partial(geoppd.audit_sample, survey.zoned_result, survey.folder / "quadrats.gpkg", **options)


def estimate(survey):
    """With a click on each true object."""
    quadrats = survey.folder / "quadrats.gpkg"
    if not quadrats.exists():
        sample(survey)()
    options = {"clicks": survey.labels, "all_clicked": True}
    return partial(geoppd.audit_estimate, survey.zoned_result, quadrats, **options)


def report(survey):
    return partial(geoppd.report, survey.zoned_result, survey.folder / "report.html", overwrite=True)


# Each prepares its inputs, and gives the call to time.
CASES = {
    "`detect`, xarray on NumPy": detect_array,
    "`detect`, xarray on Dask": partial(detect_array, chunks=1024),
    **{f"write {kind.name}": partial(write, suffix=suffix) for suffix, kind in FORMATS.items()},
    "`detect` with zones": detect_in_zones,
    "`count` by zone": count,
    "`export` with zones": export,
    "`batch` again": batch_again,
    "`export` of a batch": partial(export, source="batch"),
    "`evaluate`": evaluate,
    "`audit sample` with zones": sample,
    "`audit estimate` with zones": estimate,
    "`report` with zones": report,
}


def measure(call, clock):
    """The seconds that a call takes: in all, and outside the garbage collector."""
    starts_and_stops = []
    gc.collect()
    gc.callbacks.append(lambda *_: starts_and_stops.append(clock()))
    start = clock()
    call()
    seconds = clock() - start
    gc.callbacks.pop()
    return seconds, seconds - np.diff(starts_and_stops)[::2].sum()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    parser.add_argument("--only", nargs="+", default=[""], help="the cases with one of these words")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        usual, large = (Survey(Path(folder), scale) for scale in (1, 10))
        for name, survey in (("Usual", usual), ("Ten times", large)):
            print(
                f"{name}: {survey.mosaic.pixels / 1e6:.0f} Mpx, {len(survey.objects):,} objects, "
                f"{USUAL_ZONES * survey.scale:,} zones, {USUAL_QUADRATS * survey.scale} quadrats."
            )
        print_header(
            "CPU seconds" if arguments.cpu else "Seconds", "Usual", "Ten times", "Ratio", "Less collection"
        )
        for name, prepare in CASES.items():
            if any(word in name for word in arguments.only):
                call = prepare(usual)
                first, second = min(measure(call, clock) for _ in range(2)), measure(prepare(large), clock)
                ratios = (f"{ratio:.1f}" for ratio in np.divide(second, first))
                print_row(name, f"{first[0]:.3f}", f"{second[0]:.3f}", *ratios)


if __name__ == "__main__":
    main()
