"""The CPU time and peak memory of `count`, `export`, `audit` and `report` on a result of five million objects.

    python benchmarks/many_objects.py [--objects N] [--result FILE]

The objects lie at random, in reading order, in three classes and 100 zones. `--result` keeps their layer.
"""

import argparse
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import resource
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import shapely
from affine import Affine
from msgspec import structs
from timing import GEOPPD, print_header, print_row, timed

import geoppd
from geoppd.vector.record import of_frame
from geoppd.vector.writer import LayerWriter
from geoppd.zones.layers import read_zones

SIDE, STRIPS, ZONES, CLASSES = 100_000, 100, 100, ["adult", "chick", "nest"]


def write_result(path, objects, folder):
    """With the columns and the record of a real detection, spread over a larger image."""
    geoppd.simulate(folder / "small.tif", width=256, height=256, count=100)
    small = geoppd.detect(folder / "small.tif", size=("30cm", "80cm"), evidence="contrast")
    record, random = of_frame(small), np.random.default_rng(0)
    transform = Affine(*record.image.transform)
    left, top, right, bottom = *transform @ (0, 0), *transform @ (SIDE, SIDE)
    ground = shapely.box(left, bottom, right, top)
    seeds = shapely.multipoints(random.uniform((left, bottom), (right, top), (ZONES, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=ground)), ground)
    each, totals = objects // STRIPS, np.zeros(len(CLASSES), int)
    with LayerWriter(path, crs=small.crs, geometry_type="Point") as writer:
        for strip in range(STRIPS):
            x, y = random.uniform(0, SIDE, each), (strip + np.sort(random.random(each))) * SIDE / STRIPS
            kinds = random.integers(len(CLASSES), size=each)
            totals += np.bincount(kinds, minlength=len(CLASSES))
            rows = small.drop(columns="geometry").sample(each, replace=True, random_state=random)
            rows = rows.assign(id=strip * each + np.arange(each) + 1, x_px=x.round(3), y_px=y.round(3))
            rows["class"] = np.array(CLASSES)[kinds]
            points = shapely.points(*transform @ (rows["x_px"].to_numpy(), rows["y_px"].to_numpy()))
            writer.write(geopandas.GeoDataFrame(rows.reset_index(drop=True), geometry=points, crs=small.crs))
        classes = dict(zip(CLASSES, totals.tolist(), strict=True))
        record = structs.replace(
            record,
            image=structs.replace(record.image, name="large.tif", path=None, width=SIDE, height=SIDE),
            summary=structs.replace(
                record.summary, count=each * STRIPS, classes=classes, area_m2=ground.area
            ),
            zones=read_zones(geopandas.GeoSeries(cells, crs=small.crs)).record,
        )
        writer.finish(record, ground)


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--objects", type=int, default=5_000_000)
    parser.add_argument("--result", type=Path, help="a layer to keep, which is made if it is not there")
    parser.add_argument("--only", nargs="*", default=[""], help="the commands with one of these words")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        result = arguments.result or folder / "result.gpkg"
        if not result.exists():
            write_result(result, arguments.objects, folder)
        survey = ["--taxon", "Morus bassanus", "--date", "2024", "--observer", "A", "--licence", "CC0"]
        export = ["export", result, "-o", folder / "archive.zip", "--overwrite", *survey]
        quadrats = folder / "quadrats.gpkg"
        commands = {
            "count": ["count", result],
            "export": export,
            "export --each-object": [*export, "--each-object"],
            "audit sample": ["audit", "sample", result, "-o", quadrats, "--no-second-look"],
            "audit estimate": ["audit", "estimate", result, quadrats],
            "report --audit": ["report", result, "-o", folder / "report.html", "--audit", quadrats],
        }
        print_header("Command", "Objects", "CPU seconds", "Peak MB")
        for name, command in commands.items():
            if any(word in name for word in arguments.only):
                start, run = cpu_seconds(), timed(GEOPPD, *command, "--json")
                figures = f"{run.summary['count']:,}", f"{cpu_seconds() - start:.1f}", f"{run.peak_mb:.0f}"
                print_row(f"`{name}`", *figures)
                if name == "audit sample":
                    drawn = geopandas.read_file(quadrats, layer="quadrats")
                    drawn.assign(**{f"count_{kind}": 5 for kind in CLASSES}).to_file(
                        quadrats, layer="quadrats"
                    )


if __name__ == "__main__":
    main()
