"""Opening an image, whatever holds it."""

import copy
import math
import os
import sys
from collections.abc import Iterator, Sequence, Set
from typing import Any, Self

import numpy as np
import rasterio

from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.raster.arrays import wrap_numpy, wrap_xarray
from geoppd.raster.bands import find_alpha, name_bands, select_bands
from geoppd.raster.blocks import BlockCache, reading_shape
from geoppd.raster.files import borrow_dataset
from geoppd.raster.georeference import with_resolution
from geoppd.raster.mosaic import open_files
from geoppd.raster.source import Pixels, Source, probe_windows
from geoppd.raster.validity import ValidPixels

_USUAL_RUN_PX, _SHORTEST_RUN_PX, _LONGEST_RUN_PX = 32, 16, 192


class Raster:
    """An open image. It can be read from several threads at once, and pickled.

    Attributes
    ----------
    name : str
        For messages and records.
    path : str or None
        Absolute path, or URL without its password or query; None for arrays. For a mosaic in many files it is
        their folder, or their paths in one string. `open_raster` opens it again.
    files : tuple of Path
        Every local file that it reads.
    grid : PixelGrid
    bands : tuple of Band
        The data bands in file order: alpha is left out, and a palette is expanded to red, green and blue.
    dtype : numpy.dtype
    block_shape : tuple of int
        Rows and columns that are cheap to read together. The columns span the image for strips, PNG and JPEG.
    alpha : int or None
        The position, among the stored bands, of the one that holds transparency.
    """

    def __init__(self, source: Source, resolution: str | None = None) -> None:
        self.header = header = source.header
        self.name, self.path, self.files, self.dtype = header.name, header.path, header.files, header.dtype
        self.grid = header.grid if resolution is None else with_resolution(header.grid, resolution, self.name)
        self.block_shape = reading_shape(header)
        self._blocks = BlockCache(source)
        self.alpha = find_alpha(header.labels, () if header.is_slow_to_sample else self._patches())
        self.bands = name_bands(header.labels, self.alpha)
        self.validity = ValidPixels(header, self._blocks, self.alpha)
        self._run = _USUAL_RUN_PX

    def read(self, window: Window) -> Pixels:
        """The data bands of a window that lies inside the grid, and which of its pixels are valid."""
        if window.is_empty or window.intersection(self.grid.window) != window:
            raise ValueError(f"{window} is empty or not inside {self.grid.window}")
        return self.validity.read(Window(*map(int, window)), self._run)

    def for_objects(self, length: float) -> Self:
        """The same open image, for objects up to `length` pixels long.

        The length tells a saturated object from a patch of nodata of the same colour.
        """
        sized = copy.copy(self)
        sized._run = min(max(math.ceil(3 * length), _SHORTEST_RUN_PX), _LONGEST_RUN_PX)
        return sized

    def band_indexes(self, wanted: Sequence[int | str]) -> list[int]:
        """Positions in `bands` of file band numbers or of names."""
        return select_bands(self.bands, wanted, self.name)

    def close(self) -> None:
        """Drop file handles and cached pixels. A later read opens the file again."""
        self._blocks.close()

    def _patches(self) -> Iterator[np.ndarray]:
        """Stored pixels from a few fixed places, the centre first."""
        return (self._blocks.read(patch, keep=True).values for patch in probe_windows(self.grid.window))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Raster {self.name}: {self.grid.width} x {self.grid.height}, {len(self.bands)} band(s)>"


def open_raster(source: Any, *, resolution: str | None = None) -> Raster:
    """Open an image for reading by windows.

    Parameters
    ----------
    source
        A path or URL; a folder, a pattern or a list of the tiles or band files of one mosaic; an open rasterio
        dataset; an `xarray.DataArray`; or a NumPy array: 2-D, or with its bands first or last. A `Raster` is
        returned as it is.
    resolution
        The size of a pixel on the ground, such as "2.5cm", for an image that does not say.

    Examples
    --------
    >>> raster = open_raster(np.full((40, 60, 3), 90, np.uint8), resolution="5cm")
    >>> [band.name for band in raster.bands], raster.grid.pixel_size
    (['red', 'green', 'blue'], (0.05, 0.05))
    """
    if isinstance(source, Raster):
        return source
    opened = _open_source(source)
    try:
        return Raster(opened, resolution)
    except BaseException:
        opened.close()
        raise


def is_named(source: Any) -> bool:
    """Whether an image is given by a path, or a list of them, and so can be opened again."""
    paths = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _open_source(source: Any) -> Source:
    if isinstance(source, rasterio.MemoryFile):
        source = source.name
    if isinstance(source, Iterator | Set):
        source = list(source)
    if is_named(source):
        return open_files(source)
    if isinstance(source, rasterio.io.DatasetReaderBase):
        return borrow_dataset(source)
    if isinstance(source, np.ndarray):
        return wrap_numpy(source)
    # Whoever has a DataArray has imported xarray; nobody else should wait for it.
    if "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].DataArray):
        return wrap_xarray(source)
    raise InputError(
        f"A {type(source).__name__} is not an image. Give a path or a list of them, an open rasterio dataset, an "
        "xarray.DataArray or a NumPy array."
    )
