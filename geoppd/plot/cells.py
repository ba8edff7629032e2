"""Objects counted in square cells of the image: the density map."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import rasterize

from geoppd.base.destination import staged
from geoppd.base.parts import in_parts
from geoppd.plot.placed import Placed
from geoppd.raster import PixelGrid

_MOST_CELLS_ACROSS = 160
_LEAST_OBJECT_LENGTHS = 4
_SAMPLES_A_SIDE = 8
# One object on a sliver of surveyed ground should not be the densest place on the map.
_LEAST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Cells:
    """Counts on a lattice that follows the image's rows and columns.

    Attributes
    ----------
    side
        Of a cell, in metres, or in pixels where the image has no scale.
    to_pixels
        From the column and row of a cell to the pixels of `grid`.
    counts, share
        For each cell, the objects in it, and the share of it that was surveyed.
    """

    grid: PixelGrid
    side: float
    to_pixels: Affine
    counts: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, placed: Placed, classes: Sequence[str] | None = None) -> Self:
        """Of all objects, or of some `classes` on the same lattice."""
        window, (across, down) = placed.extent, placed.grid.pixel_size or (1.0, 1.0)
        least = max(
            max(window.width * across, window.height * down) / _MOST_CELLS_ACROSS,
            _LEAST_OBJECT_LENGTHS * placed.object_length * min(across, down),
        )
        side = round_length(2.5 * least)
        to_pixels = Affine(side / across, 0, window.left, 0, side / down, window.top)
        # A map's scale factor should not add a row of cells for the last sliver of a pixel.
        shape = math.ceil((window.height - 0.4) / to_pixels.e), math.ceil((window.width - 0.4) / to_pixels.a)
        x, y = (placed.rows[name].to_numpy() for name in ("x_px", "y_px"))
        is_wanted, counts = (
            np.ones(len(x), bool) if classes is None else placed.are_of(classes),
            np.zeros(shape),
        )
        for part in in_parts(len(x)):
            places = np.array([(y[part] - window.top) / to_pixels.e, (x[part] - window.left) / to_pixels.a])
            limits = np.array(shape)[:, None]
            inside = places[:, is_wanted[part] & ((places >= 0) & (places <= limits)).all(axis=0)]
            np.add.at(counts, tuple(np.minimum(inside.astype(int), limits - 1)), 1.0)
        return cls(placed.grid, side, to_pixels, counts, _surveyed_share(placed, to_pixels, shape))

    @property
    def is_per_hectare(self) -> bool:
        return self.grid.pixel_size is not None

    @property
    def unit(self) -> str:
        return "objects per hectare" if self.is_per_hectare else "objects per cell"

    @property
    def density(self) -> np.ndarray:
        """In `unit`, over the surveyed part of each cell. NaN where there is none."""
        cell = self.side**2 / 10_000 if self.is_per_hectare else 1.0
        density = self.counts / (cell * np.maximum(self.share, _LEAST_SHARE))
        return np.where((self.share > 0) | (self.counts > 0), density, np.nan)

    def save(self, path: Path, by_class: Mapping[str, Cells]) -> None:
        """Write a GeoTIFF in the image's CRS: the density, the count, and the count of each class."""
        height, width = self.counts.shape
        transform = self.grid.transform @ self.to_pixels
        profile = {
            "width": width,
            "height": height,
            "count": 2 + len(by_class),
            "dtype": "float32",
            "nodata": np.nan,
        }
        with warnings.catch_warnings(), rasterio.MemoryFile() as memory:
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with memory.open(
                driver="GTiff", crs=self.grid.crs, transform=transform, compress="deflate", **profile
            ) as dataset:
                density = self.density
                counts = [
                    np.where(np.isnan(density), np.nan, each.counts) for each in (self, *by_class.values())
                ]
                dataset.write(np.array([density, *counts], np.float32))
                dataset.descriptions = self.unit, "objects", *by_class
                dataset.update_tags(TIFFTAG_SOFTWARE="geoppd")  # So that a batch passes over it.
            with staged(path) as temporary:
                temporary.write_bytes(memory.read())


def round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that is no more than `most`.

    >>> round_length(47), round_length(0.5), round_length(1.9)
    (20.0, 0.5, 1.0)
    """
    power = 10.0 ** math.floor(math.log10(most))
    return max((step * power for step in (2, 5) if step * power <= most), default=power)


def _surveyed_share(placed: Placed, to_pixels: Affine, shape: tuple[int, int]) -> np.ndarray:
    ground = (
        shapely.box(0, 0, placed.grid.width, placed.grid.height)
        if placed.footprint is None
        else placed.footprint
    )
    if ground.is_empty:
        return np.zeros(shape)
    n = _SAMPLES_A_SIDE
    to_samples = Affine(to_pixels.a / n, 0, to_pixels.c, 0, to_pixels.e / n, to_pixels.f)
    inside = rasterize([ground], (shape[0] * n, shape[1] * n), transform=to_samples, dtype="uint8")
    return inside.reshape(shape[0], n, shape[1], n).mean(axis=(1, 3))
