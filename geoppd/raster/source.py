"""What files and arrays have in common: stored pixels, and what their container declares about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.raster.grid import PixelGrid

MAX_PIXELS = 10**12
MAX_SIDE = 5_000_000
MAX_BANDS = 512
_MAX_QUICK_SEQUENTIAL_PX = 2**27


class Pixels(NamedTuple):
    """The pixels of a window.

    Attributes
    ----------
    values
        (bands, rows, columns), C-contiguous. Any finite value may stand where a pixel is not valid.
    valid
        Boolean (rows, columns), or None when every pixel is valid.
    """

    values: np.ndarray
    valid: np.ndarray | None

    def cropped(self, rows: slice, columns: slice) -> Pixels:
        """A view of a part."""
        return Pixels(
            self.values[:, rows, columns], None if self.valid is None else self.valid[rows, columns]
        )


@dataclass(frozen=True)
class Header:
    """What is known of an image before any pixel is read."""

    name: str
    grid: PixelGrid
    dtype: np.dtype
    labels: tuple[str, ...]
    """The colour tag or description of each stored band, or "" for none."""
    block_shape: tuple[int, int]
    format: str
    nodata: float | None = None
    path: str | None = None
    address: str | None = field(default=None, repr=False)
    """What GDAL opens: the path of a single file, with a URL's password and query. It is never shown or stored."""
    files: tuple[Path, ...] = ()
    is_palette: bool = False
    is_sequential: bool = False
    """Whether a row can be reached only by decoding all the rows above it."""
    left_out: tuple[tuple[Path, str], ...] = ()
    """The files of a folder or list that are no part of the image, with the reasons."""

    @property
    def is_slow_to_sample(self) -> bool:
        return self.is_sequential and self.grid.width * self.grid.height > _MAX_QUICK_SEQUENTIAL_PX


class Source(Protocol):
    """Gives every stored band of a window, in new arrays, with the container's own mask. Thread-safe."""

    header: Header

    def read(self, window: Window) -> Pixels: ...

    def close(self) -> None: ...


def check_dimensions(name: str, bands: int, height: int, width: int) -> None:
    if min(bands, height, width) < 1:
        raise InputError(f"{name} is empty: it has {bands} bands of {width} x {height} pixels.")
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE or bands > MAX_BANDS:
        raise InputError(
            f"{name} claims {bands:,} band(s) of {width:,} x {height:,} pixels. The limits are "
            f"{MAX_PIXELS:,} pixels, {MAX_SIDE:,} on a side and {MAX_BANDS} bands. "
            "If the file is not damaged, split it."
        )


def working_dtype(name: str, stored: str | np.dtype) -> np.dtype:
    """The stored type, or the nearest that compiled kernels take."""
    if "complex" in str(stored) or np.dtype(stored).kind not in "buif":
        raise InputError(f"{name} holds {stored} values. Convert them to integers or real numbers.")
    dtype = np.dtype(stored).newbyteorder("=")
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8 if dtype.kind == "b" else dtype.name)


def as_stored(nodata: float | None, stored: str | np.dtype) -> float | None:
    """Half precision rounds -9999 to -10000, which is then what the pixels hold."""
    if nodata is None:
        return None
    with np.errstate(over="ignore"):
        return float(np.float16(nodata) if np.dtype(stored).name == "float16" else nodata)


def probe_windows(
    whole: Window, side: int = 64, fractions: Sequence[float] = (0.5, 0.2, 0.8)
) -> Iterator[Window]:
    """Squares at fixed places in an image: by default up to nine, the centre first."""
    tops, lefts = (
        dict.fromkeys(int(fraction * length) // side * side for fraction in fractions)
        for length in whole.shape
    )
    return (Window(top, left, top + side, left + side).intersection(whole) for top in tops for left in lefts)


def both_valid(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first & second
