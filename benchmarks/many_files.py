"""An image against the same pixels in overlapping files: the rows must be the same, and the time nearly so.

python benchmarks/many_files.py IMAGE WIDTH_PX LENGTH_PX [--grid ROWS COLUMNS] [--overlap PX]
"""

import argparse
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window
from timing import detect, print_header, print_row, quickest_in_turns

from geoppd.vector.result import read_result


def cut(image, folder, grid, overlap):
    with rasterio.open(image) as whole:
        rows, columns = (
            np.linspace(0, side, count + 1).astype(int) for side, count in zip(whole.shape, grid, strict=True)
        )
        for top, bottom in pairwise(rows):
            for left, right in pairwise(columns):
                window = Window(left, top, right - left + overlap, bottom - top + overlap).crop(*whole.shape)
                place = {
                    "width": window.width,
                    "height": window.height,
                    "transform": whole.window_transform(window),
                }
                with rasterio.open(folder / f"{top}_{left}.tif", "w", **whole.profile | place) as tile:
                    tile.colorinterp = whole.colorinterp
                    tile.write(whole.read(window=window))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("size_px", type=float, nargs=2)
    parser.add_argument("--grid", type=int, nargs=2, default=(6, 4))
    parser.add_argument("--overlap", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tiles").mkdir()
        cut(given.image, folder / "tiles", given.grid, given.overlap)
        sources = {1: given.image, given.grid[0] * given.grid[1]: folder / "tiles"}
        outputs = {files: folder / f"{files}.gpkg" for files in sources}
        runs = {
            files: partial(detect, sources[files], given.size_px, outputs[files], "-q") for files in sources
        }
        timings = quickest_in_turns(runs, given.rounds)
        whole = read_result(outputs[1]).objects
        print_header("Files", "Objects", "Same rows", "Seconds", "Ratio", "Peak MB")
        for files, timing in timings.items():
            objects, ratio = read_result(outputs[files]).objects, timing.seconds / timings[1].seconds
            figures = f"{timing.seconds:.1f}", f"{ratio:.2f}", round(timing.peak_mb)
            print_row(files, len(objects), objects.equals(whole), *figures)


if __name__ == "__main__":
    main()
