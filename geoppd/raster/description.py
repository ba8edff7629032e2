"""What geoppd understands of an image, without counting anything."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyproj

from geoppd.base.units import ObjectSize
from geoppd.base.window import Window
from geoppd.raster import Raster, open_raster

_MAX_SAMPLED_PX = 2**25
_MIN_CELL_SIDE = 256
_GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2


def info(source: Any, *, size: Sequence[str] | None = None, resolution: str | None = None) -> dict[str, Any]:
    """Describe an image: its bands, its valid share, its pixels on the ground and an object in pixels.

    Parameters
    ----------
    source
        A path or URL, the folder or list of a mosaic's files, an open rasterio dataset, an
        `xarray.DataArray` or a NumPy array.
    size
        The narrowest width and the longest length of an object, such as ``("25cm", "45cm")``.
    resolution
        The size of a pixel on the ground, such as "2.5cm", for an image that does not say.

    Returns
    -------
    dict
        Plain values, ready for JSON. ``pixel_size_m`` is along x and y at the centre, and ``size_px`` is
        width and length. ``valid_share`` comes from a sample unless ``valid_share_exact``, and is None for a
        PNG or JPEG so large that a sample would take long.

    Examples
    --------
    >>> image = np.full((100, 200), 90, np.uint8)
    >>> facts = info(image, size=("20cm", "40cm"), resolution="5cm")
    >>> facts["size_px"], facts["valid_share"], facts["valid_area_m2"]
    ([4.0, 8.0], 1.0, 50.0)
    """
    object_size = None if size is None else ObjectSize.parse(size)
    with open_raster(source, resolution=resolution) as raster:
        grid = raster.grid
        metres = None if grid.pixel_size is None else math.sqrt(math.prod(grid.pixel_size))
        size_px = None if object_size is None else object_size.in_pixels(metres)
        if size_px is not None:
            raster = raster.for_objects(size_px[1])
        is_too_slow = raster.header.is_slow_to_sample
        share, is_exact = (None, False) if is_too_slow else _valid_share(raster)
        area = None if share is None or metres is None else share * grid.width * grid.height * metres**2
        x, y = grid.to_map([0, grid.width, 0, grid.width], [0, 0, grid.height, grid.height])
        return {
            "image": raster.name,
            "format": raster.header.format,
            "left_out": {str(path): reason for path, reason in raster.header.left_out},
            "width": grid.width,
            "height": grid.height,
            "dtype": raster.dtype.name,
            "bands": [band._asdict() for band in raster.bands],
            "alpha_band": None if raster.alpha is None else raster.alpha + 1,
            "nodata": raster.validity.nodata,
            "collars": None if is_too_slow else _collars(raster),
            "valid_share": share,
            "valid_share_exact": is_exact,
            "valid_area_m2": None if area is None else float(f"{area:.6g}"),
            "crs": _identify(grid.crs),
            "crs_name": None if grid.crs is None else grid.crs.name,
            "bounds": [float(edge) for edge in (x.min(), y.min(), x.max(), y.max())],
            "pixel_size_m": None if grid.pixel_size is None else list(grid.pixel_size),
            "size_px": None if size_px is None else [round(length, 2) for length in size_px],
        }


def _collars(raster: Raster) -> list[float]:
    return [fill.level for fill in raster.validity.fills if not fill.is_declared]


def _identify(crs: pyproj.CRS | None) -> str | None:
    if crs is None:
        return None
    # Searching the database for a system that carries no code can take a second, so that is left out.
    code = crs.to_json_dict().get("id")
    return crs.to_wkt() if code is None else f"{code['authority']}:{code['code']}"


def _valid_share(raster: Raster) -> tuple[float, bool]:
    """The share of valid pixels, and whether all were counted rather than an evenly spread sample."""
    whole = raster.grid.window
    height, width = raster.block_shape
    height *= math.ceil(_MIN_CELL_SIDE**2 / (height * width))
    rows, columns = math.ceil(whole.height / height), math.ceil(whole.width / width)
    count = max(_MAX_SAMPLED_PX // (height * width), 16)
    is_exact = rows * columns <= count
    if is_exact:
        cells = list(whole.cells(height, width))
    else:
        turns = np.arange(count) + 0.5
        tops = (turns / count * rows).astype(int) * height
        lefts = (turns * _GOLDEN_FRACTION % 1 * columns).astype(int) * width
        cells = [Window(top, left, top + height, left + width) for top, left in zip(tops, lefts, strict=True)]
    valid_count = total = 0
    for cell in cells:
        values, valid = raster.read(cell.intersection(whole))
        total += values[0].size
        valid_count += values[0].size if valid is None else int(np.count_nonzero(valid))
    return valid_count / total, is_exact
