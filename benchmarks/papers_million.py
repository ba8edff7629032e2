"""The time and memory of `geoppd select` on a million boxes, from file to file, each run in its own process."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely
from timing import print_header, print_row

from geoppd.base.tables import write_table

OPTIONS = ([], ["--scale-range", "200px"], ["--scale-range", "200px", "--overlap-cost", "0.3"])


def proposals(objects, each=5):
    """Objects about 24 px wide that cover half the ground, each with a few boxes."""
    random, count = np.random.default_rng(0), objects * each
    sides = random.lognormal(np.log(24), 0.3, objects).repeat(each) * random.lognormal(0, 0.1, count)
    centres = (random.random((objects, 2)) * 36 * objects**0.5).repeat(each, axis=0)
    centres += random.normal(0, 0.08, centres.shape) * sides[:, None]
    bounds = np.hstack([centres - sides[:, None] / 2, centres + sides[:, None] / 2]).round(2)
    frame = pd.DataFrame(bounds, columns=["xmin", "ymin", "xmax", "ymax"])
    return frame.assign(label="Tree", score=random.uniform(0.1, 1, count).round(4), image_path="plot.tif")


def write_inputs(folder):
    frame = proposals(200_000)
    write_table(folder / "boxes.csv", frame)
    write_table(folder / "few.csv", proposals(2000))
    shapes = shapely.box(*frame.iloc[:, :4].to_numpy().T)
    geopandas.GeoDataFrame(frame.iloc[:, 4:], geometry=shapes).to_parquet(folder / "boxes.parquet")
    bbox = np.column_stack([frame.iloc[:, :2], frame.iloc[:, 2:4].to_numpy() - frame.iloc[:, :2].to_numpy()])
    results = pd.DataFrame({"image_id": 1, "category_id": 1, "bbox": bbox.tolist(), "score": frame["score"]})
    results.to_json(folder / "boxes.json", orient="records", double_precision=4)


def measure(source, options):
    command = ["select", source, "-o", source.with_stem("chosen"), "--overwrite", "-q", *options]
    started = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("geoppd"), *command], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, folder).result()
        measure(folder / "few.csv", OPTIONS[-1])
        print_header("Input", "Options", "Seconds", "CPU seconds", "Peak MB")
        for suffix, options in [*((".csv", each) for each in OPTIONS), (".json", []), (".parquet", [])]:
            seconds, cpu, memory = measure(folder / f"boxes{suffix}", options)
            print_row(suffix, " ".join(options), f"{seconds:.1f}", f"{cpu:.1f}", f"{memory:,.0f}")


if __name__ == "__main__":
    main()
