"""Time `geoppd batch` on many small images against `geoppd detect` on the same pixels as one mosaic.

python benchmarks/batch.py [--images 1000] [--side 256] [--folder DIR] [-- more options for geoppd]
"""

import argparse
import json
import math
import os
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rasterio
from rasterio.windows import Window

import geoppd

PIXELS_A_BIRD = 600
ALLOWED_RATIO, ALLOWED_S_AN_IMAGE, ALLOWED_RERUN_S = 1.5, 0.020, 3.0


def make_images(folder: Path, images: int, side: int) -> None:
    """A simulated mosaic, and the same pixels as separate images, too far apart to be joined again."""
    rows = max(n for n in range(1, math.isqrt(images) + 1) if images % n == 0)
    columns = images // rows
    count = images * side * side // PIXELS_A_BIRD
    geoppd.simulate(
        folder / "mosaic.tif", width=columns * side, height=rows * side, count=count, collar=False
    )
    with rasterio.open(folder / "mosaic.tif") as mosaic:
        for number in range(images):
            row, column = divmod(number, columns)
            window = Window(column * side, row * side, side, side)
            path = folder / "archive" / f"row{row}" / f"{column}.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            profile = mosaic.profile | {
                "width": side,
                "height": side,
                "transform": mosaic.window_transform(Window(2 * column * side, 2 * row * side, side, side)),
            }
            with rasterio.open(path, "w", **profile | {"blockxsize": 256, "blockysize": 256}) as image:
                image.write(mosaic.read(window=window))


def timed(label: str, *arguments: object) -> float:
    command = [Path(sys.executable).with_name("geoppd"), *arguments, "--size", "30cm", "80cm", "--json", "-q"]
    started, before = time.perf_counter(), sum(os.times()[2:4])
    result = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    seconds, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - before
    print(f"{label:<8} {seconds:7.2f} s {cpu:7.2f} s of CPU {json.loads(result.stdout)['count']:>9,} objects")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--side", type=int, default=256, help="of each image, in pixels")
    parser.add_argument("--folder", type=Path, help="keep the images here, for another run")
    parser.add_argument("options", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)) / f"{given.images}x{given.side}"
        if not folder.exists():
            folder.mkdir(parents=True)
            make_images(folder, given.images, given.side)
        timed(
            "warm-up", "detect", folder / "archive/row0/0.tif", "-o", f"{scratch}/warm.gpkg", *given.options
        )
        mosaic = timed(
            "mosaic", "detect", folder / "mosaic.tif", "-o", f"{scratch}/mosaic.gpkg", *given.options
        )
        batch, rerun = (
            timed(label, "batch", folder / "archive", "-o", f"{scratch}/results", *given.options)
            for label in ("batch", "rerun")
        )
    allowed = ALLOWED_RATIO * mosaic + ALLOWED_S_AN_IMAGE * given.images
    print(
        f"batch: {batch / allowed:.2f} of the {allowed:.1f} s allowed; rerun: {rerun / ALLOWED_RERUN_S:.2f} of 3 s"
    )


if __name__ == "__main__":
    main()
