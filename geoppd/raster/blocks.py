"""Decoding each block once, in whatever order and shape windows are asked for."""

import io
import math
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.raster.source import Header, Pixels, Source

ALIGNMENT = 16
"""Blocks are whole multiples of this, the side of a JPEG macroblock."""

_SMALL_IMAGE_PX = 2**20
_MIN_BLOCK_SIDE = 256
_CACHE_BYTES = 96 * 2**20


def reading_shape(header: Header) -> tuple[int, int]:
    """Rows and columns that are cheap to read together."""
    rows, columns = header.block_shape
    if columns < header.grid.width:
        rows, columns = (side * math.ceil(_MIN_BLOCK_SIDE / side) for side in (rows, columns))
    if header.format != "xarray":
        # Straddling a strip costs little, but straddling a Dask chunk computes it twice.
        rows, columns = _aligned(rows), _aligned(columns)
    return min(rows, header.grid.height), min(columns, header.grid.width)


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
        self._capacity = max(_CACHE_BYTES // block_bytes, 4)
        self._blocks: OrderedDict[Window, _Block] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, window: Window, *, keep: bool = False) -> Pixels:
        """New arrays with the stored pixels of `window`. `keep` says that its blocks will be needed again."""
        if self._is_in_memory:
            return self._source.read(window)
        cells = [cell.intersection(self._whole) for cell in window.cells(*self._shape)]
        if keep:
            # However wide the strips, the next window along the same rows must find them all.
            self._capacity = max(self._capacity, len(cells) * 3 // 2)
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

    def _entry(self, cell: Window) -> _Block:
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
        self._whole = header.grid.window
        self._bytes = math.prod(self._whole.shape) * len(header.labels) * header.dtype.itemsize
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._strips: list[tuple[int, bool]] = []  # Where each starts in the file, and whether it has a mask.

    def read(self, window: Window) -> Pixels:
        strips = [strip.intersection(self._whole) for strip in window.cells(ALIGNMENT, self._whole.width)]
        try:
            return assemble(window, ((strip, self._load(strip)) for strip in strips))
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"{self._source.header.name} needs {self._bytes / 1e9:.1f} GB in {tempfile.gettempdir()} to "
                f"be decoded ({error.strerror}). Free some space, set TMPDIR, or convert it to GeoTIFF."
            ) from error

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                with suppress(OSError):  # What could not be written is no longer wanted.
                    self._file.close()
            self._file, self._strips = None, []
        self._source.close()

    def _load(self, strip: Window) -> Pixels:
        header, index = self._source.header, strip.top // ALIGNMENT
        with self._lock:
            if self._file is None:
                is_small = self._bytes <= _CACHE_BYTES
                self._file = io.BytesIO() if is_small else tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            while index >= len(self._strips):
                self._decode_next(self._file)
            start, has_mask = self._strips[index]
            self._file.seek(start)
            stored = self._file.read(self._bytes // self._whole.height * strip.height)
            mask = self._file.read(math.prod(strip.shape) if has_mask else 0)
        values = np.frombuffer(stored, header.dtype).reshape(-1, *strip.shape)
        return Pixels(values, np.frombuffer(mask, bool).reshape(strip.shape) if has_mask else None)

    def _decode_next(self, file: IO[bytes]) -> None:
        top = len(self._strips) * ALIGNMENT
        strip = Window(top, 0, top + ALIGNMENT, self._whole.width).intersection(self._whole)
        values, valid = self._source.read(strip)
        start = file.seek(0, io.SEEK_END)
        file.write(values.data)
        if valid is not None:
            file.write(valid.data)
        self._strips.append((start, valid is not None))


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
