"""Decoding each block once, in whatever order and shape windows are asked for."""

import math
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from geoppd.errors import InputError
from geoppd.raster.source import Header, Pixels, Source
from geoppd.window import Window

ALIGNMENT = 16
"""Blocks are whole multiples of this, the side of a JPEG macroblock."""

_SMALL_IMAGE_PX = 2**20
_MIN_BLOCK_SIDE = 256
_CACHE_BYTES = 96 * 2**20
_SPOOL_IN_MEMORY_BYTES = 96 * 2**20
_SPOOL_STEP_BYTES = 4 * 2**20


def reading_shape(header: Header) -> tuple[int, int]:
    """Rows and columns that are cheap to read together."""
    rows, columns = header.block_shape
    if columns >= header.grid.width:
        columns = header.grid.width
    else:
        rows, columns = (side * math.ceil(_MIN_BLOCK_SIDE / side) for side in (rows, columns))
        columns = min(_aligned(columns), header.grid.width)
    return min(_aligned(rows), header.grid.height), columns


class BlockCache:
    """Keeps the blocks that are likely to be wanted again; all other reads go straight to the source."""

    def __init__(self, source: Source) -> None:
        header = source.header
        self._source = source
        self._whole = header.grid.window
        self._is_in_memory = header.format == "NumPy"
        self._is_small = math.prod(self._whole.shape) <= _SMALL_IMAGE_PX
        self._shape = self._whole.shape if self._is_small else reading_shape(header)
        self._decoder = _Spool(source) if header.is_sequential and not self._is_small else source
        block_bytes = math.prod(self._shape) * (len(header.labels) * header.dtype.itemsize + 1)
        # With strips, the rows of two workers and the margins around them must fit, however wide they are.
        least = math.ceil(384 / self._shape[0]) if self._shape[1] == self._whole.width else 4
        self._capacity = max(_CACHE_BYTES // block_bytes, least)
        self._blocks: OrderedDict[Window, _Block] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, window: Window, *, keep: bool = False) -> Pixels:
        """New arrays with the stored pixels of `window`. `keep` says that its blocks will be needed again."""
        if self._is_in_memory:
            return self._source.read(window)
        cells = [cell.intersection(self._whole) for cell in window.cells(*self._shape)]
        keep = keep or self._is_small or window.width < cells[0].width
        if not keep and not any(cell in self._blocks for cell in cells):
            return self._decoder.read(window)
        return assemble(window, ((cell, self._block(cell, keep)) for cell in cells))

    def remember(self, window: Window, pixels: Pixels) -> None:
        """Keep the whole blocks among pixels that have just been read."""
        if self._is_in_memory:
            return
        for cell in window.cells(*self._shape):
            cell = cell.intersection(self._whole)
            if cell.intersection(window) == cell and (block := self._entry(cell)).pixels is None:
                values, valid = pixels.cropped(*cell.slices_in(window))
                block.pixels = Pixels(values.copy(), None if valid is None else valid.copy())

    def close(self) -> None:
        with self._lock:
            self._blocks.clear()
        self._decoder.close()

    def _entry(self, cell: Window) -> "_Block":
        with self._lock:
            block = self._blocks.setdefault(cell, _Block())
            self._blocks.move_to_end(cell)
            if len(self._blocks) > self._capacity:
                self._blocks.popitem(last=False)
            return block

    def _block(self, cell: Window, keep: bool) -> Pixels:
        block = self._entry(cell) if keep else self._blocks.get(cell, _Block())
        with block.lock:
            if block.pixels is None:
                block.pixels = self._decoder.read(cell)
            return block.pixels

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache, (self._source,)


class _Block:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pixels: Pixels | None = None


class _Spool:
    """Random access to a format that decodes only from the top: decoded rows go to a temporary file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        header = source.header
        self._row_bytes = header.grid.width * len(header.labels) * header.dtype.itemsize
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []
        self._step = ALIGNMENT * max(1, min(_SPOOL_STEP_BYTES // self._row_bytes // ALIGNMENT, 2))

    def read(self, window: Window) -> Pixels:
        whole = self._source.header.grid.window
        strips = [strip.intersection(whole) for strip in window.cells(self._step, whole.width)]
        try:
            return assemble(window, ((strip, self._strip(strip)) for strip in strips))
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"{self._source.header.name} needs {self._row_bytes * whole.height / 1e9:.1f} GB in "
                f"{tempfile.gettempdir()} to be decoded ({error.strerror}). Free some space, set TMPDIR, or "
                "convert the image to a tiled GeoTIFF."
            ) from error

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file, self._starts = None, []
        self._source.close()

    def _strip(self, strip: Window) -> Pixels:
        header = self._source.header
        while True:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES)  # noqa: SIM115
                if strip.top // self._step >= len(self._starts):
                    self._decode_next(self._file)
                    continue
                self._file.seek(self._starts[strip.top // self._step])
                stored = self._file.read(self._row_bytes * strip.height)
                bits = self._file.read(math.ceil(math.prod(strip.shape) / 8))
            valid = np.unpackbits(np.frombuffer(bits, np.uint8), count=math.prod(strip.shape)).view(bool)
            values = np.frombuffer(stored, header.dtype).reshape(-1, *strip.shape)
            return Pixels(values, None if valid.all() else valid.reshape(strip.shape))

    def _decode_next(self, file: IO[bytes]) -> None:
        grid, top = self._source.header.grid, len(self._starts) * self._step
        strip = Window(top, 0, min(top + self._step, grid.height), grid.width)
        values, valid = self._source.read(strip)
        start = file.seek(0, 2)
        file.write(values.data)
        file.write(np.packbits(np.ones(strip.shape, bool) if valid is None else valid).data)
        self._starts.append(start)


def assemble(window: Window, parts: Iterable[tuple[Window, Pixels]]) -> Pixels:
    """Copy `window` out of parts that cover it."""
    values = valid = None
    for area, part in parts:
        shared = area.intersection(window)
        part = part.cropped(*shared.slices_in(area))
        rows, columns = shared.slices_in(window)
        if values is None:
            values = np.empty((len(part.values), *window.shape), part.values.dtype)
        values[:, rows, columns] = part.values
        if part.valid is not None:
            valid = np.ones(window.shape, bool) if valid is None else valid
            valid[rows, columns] = part.valid
    assert values is not None
    return Pixels(values, valid)


def _aligned(length: int) -> int:
    return math.ceil(length / ALIGNMENT) * ALIGNMENT
