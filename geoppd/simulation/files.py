"""`geoppd.simulate`: a scene as a GeoTIFF, with its truth beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine

from geoppd.base.checks import check_choice, check_number, check_whole_number
from geoppd.base.destination import PathLike, check_destination, staged
from geoppd.base.errors import SettingError
from geoppd.base.units import ObjectSize, parse_length
from geoppd.simulation.scene import Scene

MAX_SIDE = 500_000
# A lagoon in the Camargue.
_CRS, _WEST, _NORTH = "EPSG:32631", 630_000, 4_810_000


def simulate(
    output: PathLike,
    *,
    width: int = 1024,
    height: int = 1024,
    count: int = 2000,
    size: Sequence[str] = ("30cm", "80cm"),
    resolution: str = "10cm",
    polarity: str = "bright",
    cover: float = 0.6,
    noise: float = 8.0,
    shadows: bool = True,
    clutter: bool = True,
    collar: bool = True,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a simulated colony as a GeoTIFF, and the birds' centres as ``<stem>.csv`` beside it.

    Parameters
    ----------
    width, height, count
        The size of the image in pixels, and the exact number of birds.
    size, resolution
        The range that the birds' widths and lengths stay within, and the size of a pixel, with units.
    polarity
        "bright" birds on dark mud, or "dark" birds on pale stone.
    cover
        The share of the ground that the colony spreads over.
    noise
        Standard deviation of the sensor noise, on a scale of 0 to 255.
    shadows, clutter, collar
        Add cast shadows; pebbles, sticks and boulders; a ragged transparent border.

    Returns
    -------
    dict
        The paths of the `image` and its `truth`, and the `count`.
    """
    pixel = parse_length(resolution, "resolution")
    if pixel.unit != "m":
        raise SettingError(f"resolution {resolution!r} must be a length on the ground, such as 10cm.")
    check_whole_number("width", width, 16, MAX_SIDE)
    check_whole_number("height", height, 16, MAX_SIDE)
    check_whole_number("count", count, 0, 10**10)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    check_choice("polarity", polarity, ("bright", "dark"))
    check_number("cover", cover, 0.0001, 1)
    check_number("noise", noise, 0, 255)
    scene = Scene(
        width=width,
        height=height,
        count=int(count),
        size=ObjectSize.parse(size).in_pixels(pixel.value),
        polarity=polarity,
        cover=cover,
        noise=noise,
        shadows=shadows,
        clutter=clutter,
        collar=collar,
        seed=int(seed),
    )
    image = Path(output)
    if image.suffix.lower() not in (".tif", ".tiff"):
        raise SettingError(f"{image} must be a GeoTIFF: end its name in .tif.")
    truth = image.with_suffix(".csv")
    for path in (image, truth):
        check_destination(path, overwrite=overwrite)
    with staged(image) as staged_image, staged(truth) as staged_truth:
        _write(scene, pixel.value, staged_image, staged_truth)
    return {"image": str(image), "truth": str(truth), "count": count}


def _write(scene: Scene, pixel: float, image: Path, truth: Path) -> None:
    bands = 4 if scene.collar else 3
    profile = {
        "driver": "GTiff",
        "width": scene.width,
        "height": scene.height,
        "count": bands,
        "dtype": "uint8",
        "crs": _CRS,
        "transform": Affine(pixel, 0, _WEST, 0, -pixel, _NORTH),
        "tiled": True,
        "compress": "deflate",
        "zlevel": 3,
        "bigtiff": "if_safer",
        "photometric": "rgb",
        **({"alpha": "yes"} if scene.collar else {}),
    }
    # A small block cache makes GDAL write blocks out as they come.
    with (
        rasterio.Env(GDAL_CACHEMAX=32 << 20),
        rasterio.open(image, "w", **profile) as dataset,
        truth.open("w") as table,
    ):
        table.write("x,y\n")
        for window, pixels, birds in scene.cells():
            dataset.write(pixels[:bands], window=((window.top, window.bottom), (window.left, window.right)))
            np.savetxt(table, birds[:, :2], "%.2f", ",")
    # GDAL does not report a disk that fills as it closes the file; reading the last block does.
    with rasterio.open(image) as dataset:
        dataset.read(window=((scene.height - 1, scene.height), (scene.width - 1, scene.width)))
