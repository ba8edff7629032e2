"""The working grid: bands mixed into planes, and resampled so that objects are a few pixels across.

That keeps the cost of a pixel from growing with the size of the objects, and makes pixels square on the ground.
A working pixel's value depends on its place in the image alone, never on the window that asks for it.
"""

import math
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geoppd.base.jit import kernel
from geoppd.base.memo import Memo
from geoppd.base.window import Window
from geoppd.raster import Raster

# A working grid is chosen so that objects are about this many of its pixels long.
_OBJECT_LENGTH = 8
_CHUNK_PIXELS, _CHUNK_COLUMNS = 512 * 1024, 1024
_TILED_CACHE_BYTES = 192 << 20
# A working pixel is masked when more than this part of it is, and is otherwise the mean of the rest.
_MAX_MASKED_SHARE = 0.4
_AS_IT_IS = np.ones((1, 1), np.float32)


class _Chunk(NamedTuple):
    planes: np.ndarray | None
    """Binned; None if no pixel is valid."""
    valid: bytes | None = None
    """The image's own pixels as compressed bits; None if all are alike."""
    is_mixed: bool = True
    """If not, `planes` are still the image's bands."""


class WorkingGrid:
    """A raster seen through `weights` (planes, bands), with `step` (x, y) image pixels to a working pixel.

    The file is decoded in chunks that follow its own blocks. Each is mixed, averaged over bins of a power of two
    pixels, and kept while reading stays within `rows_kept` working rows, so that the overlap between tiles
    costs no second decoding.
    """

    def __init__(
        self, raster: Raster, weights: ArrayLike, step: tuple[float, float], rows_kept: int = 320
    ) -> None:
        self.raster = raster.for_objects(_OBJECT_LENGTH * max(step))
        self.weights = np.array(weights, np.float32, ndmin=2)
        self.step = step
        width, height = raster.grid.width, raster.grid.height
        self.window = Window(0, 0, max(round(height / step[1]), 1), max(round(width / step[0]), 1))
        self._bin_x, self._bin_y = (2 ** max(math.floor(math.log2(step)), 0) for step in self.step)
        self._binned = Window(0, 0, -(-height // self._bin_y), -(-width // self._bin_x))

        block_rows, block_columns = raster.block_shape
        striped = block_columns >= width
        columns = _round_up(width if striped else _round_up(_CHUNK_COLUMNS, block_columns), self._bin_x)
        rows = _round_up(_round_up(max(_CHUNK_PIXELS // columns, 1), min(block_rows, 1024)), self._bin_y)
        self._chunk_shape = rows // self._bin_y, columns // self._bin_x
        self._chunks_across, self._rows_a_chunk = math.ceil(width / columns), rows / step[1]
        band_bytes, plane_bytes = len(raster.bands) * raster.dtype.itemsize, 4 * len(self.weights)
        # Where nothing is binned, bytes of colour take a quarter of the room of their planes.
        self._mixes_late = self._bin_x == self._bin_y == 1 and band_bytes < plane_bytes
        self._room = self._chunks_under(rows_kept)
        if not striped:  # Tiles are cheap to decode again, so memory need not grow with the width.
            pixel_bytes = band_bytes if self._mixes_late else plane_bytes
            self._room = min(self._room, _TILED_CACHE_BYTES // (pixel_bytes * math.prod(self._chunk_shape)))
        self._chunks: Memo[Window, _Chunk] = Memo(max(self._room, 4))

    def can_keep(self, rows: int) -> bool:
        """Whether so many working rows are still decoded when reading comes back to the left edge."""
        return self._chunks_under(rows) <= self._room

    def keep_half(self) -> None:
        """Halve the room for decoded pixels, for a reader that does not count on rows being kept."""
        self._room //= 2
        self._chunks = Memo(max(self._room, 4))

    def forget(self) -> None:
        """Free the decoded pixels."""
        self._chunks.clear()

    def _chunks_under(self, rows: int) -> int:
        return (math.ceil(rows / self._rows_a_chunk) + 1) * self._chunks_across

    def read(self, window: Window) -> np.ndarray:
        """Float32 (planes, rows, columns), NaN where masked or outside the image."""
        inside = window.intersection(self.window)
        if inside.is_empty:
            return self._blank(window)
        if self.step == (self._bin_x, self._bin_y):
            values, weights, _ = self._read_binned(inside)
            if weights is not None:
                values = _mix_and_bin(values, weights, 1, 1)
        else:
            values = self._read_resampled(inside)
        if inside == window:
            return values
        planes = self._blank(window)
        planes[:, *inside.slices_in(window)] = values
        return planes

    def image_window(self, window: Window) -> Window:
        """The image's pixels under a window. Windows that share out the working grid share out the image."""
        whole, steps = self.raster.grid.window, 2 * self.step[::-1]
        edges = zip(window.intersection(self.window), self.window, whole, steps, strict=True)
        return Window(*(limit if edge == end else round(edge * step) for edge, end, limit, step in edges))

    def valid(self, window: Window) -> np.ndarray:
        """Which of the image's own pixels are valid in a window of them. Cheap once that ground has been read."""
        valid = np.empty(window.shape, bool)
        rows, columns = self._chunk_shape
        for cell in window.cells(rows * self._bin_y, columns * self._bin_x):
            top, left = cell.top // self._bin_y, cell.left // self._bin_x
            (chunk,) = self._chunks.values([Window(top, left, top + rows, left + columns)], self._decode)
            shared, cell = cell.intersection(window), cell.intersection(self.raster.grid.window)
            if chunk.valid is None:
                valid[shared.slices_in(window)] = chunk.planes is not None
                continue
            lines, part = shared.slices_in(cell)
            bits = np.frombuffer(zlib.decompress(chunk.valid), np.uint8).reshape(cell.height, -1)
            bits = np.unpackbits(bits[lines, part.start // 8 : -(-part.stop // 8)], axis=1)
            valid[shared.slices_in(window)] = bits[:, part.start % 8 :][:, : shared.width]
        return valid

    def _blank(self, window: Window) -> np.ndarray:
        return np.full((len(self.weights), *window.shape), np.nan, np.float32)

    def _read_resampled(self, window: Window) -> np.ndarray:
        (top, bottom), *rows = _taps(
            window.top, window.bottom, self.step[1] / self._bin_y, self._binned.bottom
        )
        (left, right), *columns = _taps(
            window.left, window.right, self.step[0] / self._bin_x, self._binned.right
        )
        values, weights, may_be_masked = self._read_binned(Window(top, left, bottom, right))
        if weights is None:
            weights = np.eye(len(values), dtype=np.float32)
        if not (may_be_masked and (is_masked := np.isnan(values[:1])).any()):
            return _mix_and_resample(values, weights, *rows, *columns)
        np.copyto(values, 0, where=is_masked)
        planes = _mix_and_resample(values, weights, *rows, *columns)
        _discount(planes, _mix_and_resample(is_masked.view(np.uint8), _AS_IT_IS, *rows, *columns)[0])
        return planes

    def _read_binned(self, window: Window) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """Planes, or else bands and the weights that are still to mix them; and whether any may be NaN."""
        cells = list(window.cells(*self._chunk_shape))
        chunks = self._chunks.values(cells, self._decode)
        is_mixed = any(chunk.is_mixed for chunk in chunks)
        depth, dtype = (
            (len(self.weights), np.float32) if is_mixed else (self.weights.shape[1], self.raster.dtype)
        )
        whole = np.empty((depth, *window.shape), dtype)
        for cell, chunk in zip(cells, chunks, strict=True):
            shared = cell.intersection(window)
            values = np.nan if chunk.planes is None else chunk.planes[:, *shared.slices_in(cell)]
            if is_mixed and not chunk.is_mixed:
                values = _mix_and_bin(np.ascontiguousarray(values), self.weights, 1, 1)
            whole[:, *shared.slices_in(window)] = values
        may_be_masked = any(chunk.planes is None or chunk.valid is not None for chunk in chunks)
        return whole, None if is_mixed else self.weights, may_be_masked

    def _decode(self, chunk: Window) -> _Chunk:
        bin_y, bin_x = self._bin_y, self._bin_x
        top, left, bottom, right = chunk.intersection(self._binned)
        wanted = Window(top * bin_y, left * bin_x, bottom * bin_y, right * bin_x)
        window = wanted.intersection(self.raster.grid.window)
        values, valid = self.raster.read(window)
        if valid is None and self._mixes_late:
            return _Chunk(values, is_mixed=False)
        if valid is None:
            return _Chunk(_mix_and_bin(values, self.weights, bin_y, bin_x))
        if not valid.any():
            return _Chunk(None)
        planes = _mix_and_bin(values * valid, self.weights, bin_y, bin_x)
        masked = _mix_and_bin((~valid).view(np.uint8)[None], _AS_IT_IS, bin_y, bin_x)
        _discount(planes, masked[0])
        return _Chunk(planes, zlib.compress(np.packbits(valid, axis=1).tobytes(), 1))


def _discount(planes: np.ndarray, masked_share: np.ndarray) -> None:
    """Turn means in which masked pixels counted as zero into means of the others, in place."""
    planes /= np.where(masked_share > _MAX_MASKED_SHARE, np.float32(np.nan), 1 - masked_share)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@lru_cache(maxsize=256)
def _taps(start: int, stop: int, ratio: float, size: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """The range of source pixels, and the three in it under each output pixel with their shares.

    That is area averaging, or linear interpolation if enlarging.
    """
    centre = (np.arange(start, stop) + 0.5) * ratio
    half = max(ratio, 1.0) / 2
    pixels = np.floor(centre - half) + np.arange(3)[:, None]
    shares = (np.minimum(pixels + 1, centre + half) - np.maximum(pixels, centre - half)).clip(0) / (2 * half)
    # A pixel with no share must not spread its NaN.
    pixels = np.where(shares > 0, pixels, np.floor(centre)).clip(0, size - 1)
    first, last = int(pixels.min()), int(pixels.max())
    return (first, last + 1), (pixels - first).astype(np.uint32), shares.astype(np.float32)


@kernel
def _mix_and_bin(values: np.ndarray, weights: np.ndarray, bin_y: int, bin_x: int) -> np.ndarray:
    """Weighted sums of the bands, averaged over bins. Bins that overhang repeat the last row or column."""
    bands, height, width = values.shape
    rows, columns = (height + bin_y - 1) // bin_y, (width + bin_x - 1) // bin_x
    planes = np.empty((len(weights), rows, columns), np.float32)
    line, halved = np.empty(columns * bin_x, np.float32), np.empty(columns * bin_x, np.float32)
    for plane in range(len(weights)):
        for row in range(rows):
            for x in range(width):
                line[x] = 0
            for band in range(bands):
                weight = weights[plane, band] / np.float32(bin_y * bin_x)
                if weight != 0:
                    for y in range(row * bin_y, (row + 1) * bin_y):
                        source = values[band, min(y, height - 1)]
                        for x in range(width):
                            line[x] += weight * np.float32(source[x])
            for x in range(width, len(line)):
                line[x] = line[width - 1]
            # Halving has a constant stride, so it vectorises.
            length = len(line)
            while length > columns:
                length //= 2
                for x in range(length):
                    halved[x] = line[2 * x] + line[2 * x + 1]
                line, halved = halved, line
            out = planes[plane, row]
            for x in range(columns):
                out[x] = line[x]
    return planes


@kernel
def _mix_and_resample(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    row_shares: np.ndarray,
    columns: np.ndarray,
    column_shares: np.ndarray,
) -> np.ndarray:
    """Rows are mixed as they are needed, into a ring that stays in the processor's cache."""
    height, width = rows.shape[1], values.shape[2]
    planes = np.empty((len(weights), height, columns.shape[1]), np.float32)
    ring, lines = np.empty((4, width), np.float32), np.zeros((4, width), np.float32)
    shares = np.empty((3, 4 * columns.shape[1]), np.float32)
    for tap in range(3):
        for x in range(shares.shape[1]):
            shares[tap, x] = column_shares[tap, x // 4]
    for plane in range(len(weights)):
        mixed = 0
        for y in range(height):
            while mixed <= max(rows[0, y], rows[1, y], rows[2, y]):
                line = ring[mixed % 4]
                for x in range(width):
                    line[x] = 0
                for band in range(len(values)):
                    weight, source = weights[plane, band], values[band, mixed]
                    if weight != 0:
                        for x in range(width):
                            line[x] += weight * np.float32(source[x])
                mixed += 1
            above, middle, below = ring[rows[0, y] % 4], ring[rows[1, y] % 4], ring[rows[2, y] % 4]
            line = lines[y % 4]
            a, b, c = row_shares[0, y], row_shares[1, y], row_shares[2, y]
            for x in range(width):
                line[x] = a * above[x] + b * middle[x] + c * below[x]
            if y % 4 == 3 or y == height - 1:
                _resample_lines(lines, columns, shares, planes[plane, y - y % 4 : y + 1])
    return planes


@kernel
def _resample_lines(lines: np.ndarray, columns: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    """Up to four lines at once. They are interleaved, so that one move of 16 bytes fetches a tap for all."""
    source, taps = np.empty(lines.size, np.float32), np.empty(shares.shape, np.float32)
    for x in range(lines.shape[1]):
        for y in range(4):
            source[np.uint64(4 * x + y)] = lines[y, x]
    source_fours, tap_fours = source.view(np.complex128), taps.view(np.complex128)
    for tap in range(3):
        for x in range(columns.shape[1]):
            tap_fours[tap, x] = source_fours[columns[tap, x]]
    for x in range(taps.shape[1]):
        taps[0, x] = shares[0, x] * taps[0, x] + shares[1, x] * taps[1, x] + shares[2, x] * taps[2, x]
    for y in range(len(out)):
        line, values = out[y], taps[0, y:]
        for x in range(len(line)):
            line[x] = values[np.uint64(4 * x)]
