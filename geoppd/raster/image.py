"""Opening an image, whatever holds it."""

import copy
import math
import os
import sys
from collections.abc import Iterator, Sequence, Set
from typing import Any, Self

import numpy as np
import rasterio

from geoppd.base.errors import InputError, SettingError
from geoppd.base.window import Window
from geoppd.raster.arrays import wrap_numpy, wrap_xarray
from geoppd.raster.bands import NAMES, Band, find_alpha, name_bands, read_descriptions, select_bands
from geoppd.raster.blocks import BlockCache, reading_shape
from geoppd.raster.files import borrow_dataset
from geoppd.raster.georeference import with_resolution
from geoppd.raster.mosaic import open_files
from geoppd.raster.source import Pixels, Source, probe_windows
from geoppd.raster.spectra import does_order_matter, infer_names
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
    declared_bands : tuple of Band
        The same, named by tags and convention alone, without a look at the pixels.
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
        self.declared_bands = name_bands(header.labels, self.alpha)
        self.validity = ValidPixels(header, self._blocks, self.alpha)
        self._run = _USUAL_RUN_PX
        self._is_order_unknown = False
        self.bands = self._named_bands()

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

    def check_band_order(self) -> None:
        """Raise unless it is known which band is which, or all of them show much the same."""
        if self._is_order_unknown:
            raise SettingError(
                f"{self.name} does not name its {len(self.bands)} bands, its pixels do not show their order, and "
                "objects may vanish in their mean. Choose the bands that show the objects, as in --bands 1,2,3. Or "
                "name each in the file, as in `rio edit-info IMAGE --bidx 1 --description blue`."
            )

    def close(self) -> None:
        """Drop file handles and cached pixels. A later read opens the file again."""
        self._blocks.close()

    def _named_bands(self) -> tuple[Band, ...]:
        bands, labels = read_descriptions(self.declared_bands), self.header.labels
        # GDAL writes these tags on any four bands of bytes.
        has_default_tags = labels == ("red", "green", "blue", "alpha") and self.alpha is None
        is_named = bands != self.declared_bands or (NAMES.intersection(labels) and not has_default_tags)
        if len(bands) < 4 or is_named or self.header.is_slow_to_sample:
            return bands
        samples = self.validity.sample()
        names = infer_names(samples, is_red_first=len(bands) == 4 and self.dtype == np.uint8)
        if names is None:
            self._is_order_unknown = len(bands) > 4 and does_order_matter(samples)
            return bands
        return tuple(
            Band(number, name or f"band {number}") for (number, _), name in zip(bands, names, strict=True)
        )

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
