"""The one place that settles which pixels are valid. The answer never depends on the window read."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.memo import Memo
from geoppd.base.window import Window
from geoppd.raster.blocks import ALIGNMENT, BlockCache
from geoppd.raster.collars import find_collars
from geoppd.raster.fill import Fill, fill_mask, margin_for, may_hold_fill, traces
from geoppd.raster.source import Header, Pixels, both_valid, probe_windows

_PIECE_SIDE = 512
_STRIPED_PIECE_ROWS = 128
# Beyond this a float is a stand-in for "no data", whatever the header says.
_LARGEST_VALUE = 1e30

_SAMPLE_SIDE, _SAMPLE_FRACTIONS = 96, (0.1, 0.3, 0.5, 0.7, 0.9)

_Suspect = tuple[Window, Fill, int]


class ValidPixels:
    """Reads the data bands, and combines mask, alpha, NaN, nodata and collars into one mask."""

    def __init__(self, header: Header, blocks: BlockCache, alpha: int | None) -> None:
        self._whole, self._blocks, self._alpha = header.grid.window, blocks, alpha
        self._count = len(header.labels) - (alpha is not None)
        self.nodata = storable(header.nodata, header.dtype)
        # Unsigned pixels clip, so a bird can reach the nodata value; other types keep that value apart.
        self._nodata_is_colour = header.dtype.kind == "u"
        if self.nodata == 0 and self._nodata_is_colour and header.dtype != np.uint8:
            self._nodata_is_colour = header.is_slow_to_sample or not _are_temperatures(self.sample())
        is_striped = header.block_shape[1] >= self._whole.width > 4 * _PIECE_SIDE
        self._piece_shape = _STRIPED_PIECE_ROWS if is_striped else _PIECE_SIDE, _PIECE_SIDE
        across = math.ceil(self._whole.width / _PIECE_SIDE)
        self._masks: Memo[_Suspect, np.ndarray | None] = Memo(2 * across if is_striped else 16)

    @cached_property
    def fills(self) -> list[Fill]:
        declared = [Fill(self.nodata, True)] if self.nodata is not None and self._nodata_is_colour else []
        return declared + find_collars(self._probe, self._whole, self.nodata)

    def read(self, window: Window, run: int) -> Pixels:
        """The pixels of `window`. A fill colour is fill where `run` pixels in a line have it."""
        area = _whole_cells(window).intersection(self._whole) if self.fills else window
        stored = self._blocks.read(area)
        values, valid = declared = self._declared(stored)
        for fill in self.fills:
            valid = both_valid(valid, self._outside(fill, run, area, declared, stored))
        values, valid = Pixels(values, valid).cropped(*window.slices_in(area))
        valid = None if valid is None or valid.all() else np.ascontiguousarray(valid)
        return Pixels(np.ascontiguousarray(values), valid)

    def sample(self) -> np.ndarray:
        """Float (bands, pixels) from fixed places, without those that are hidden or may be fill."""
        parts = []
        for window in probe_windows(self._whole, _SAMPLE_SIDE, _SAMPLE_FRACTIONS):
            values, valid = self._probe(window)
            is_flat = (values == 0).all(axis=0)
            if values.dtype.kind == "u":
                is_flat |= (values == np.iinfo(values.dtype).max).all(axis=0) | (values == self.nodata).all(
                    axis=0
                )
            parts.append(values[:, both_valid(valid, ~is_flat)])
        return np.concatenate(parts, axis=1, dtype=float)

    def _outside(
        self, fill: Fill, run: int, area: Window, pixels: Pixels, stored: Pixels
    ) -> np.ndarray | None:
        """Where `area` is not this fill. Its surroundings are read only for pieces that leave a doubt."""
        traced = traces(pixels, fill)
        if not traced.any():
            return None
        outside = np.ones(area.shape, bool)
        for piece in area.cells(*self._piece_shape):
            shared = piece.intersection(area)
            part = shared.slices_in(area)
            if may_hold_fill(traced[part], pixels.cropped(*part).valid, run):
                self._blocks.remember(area, stored)
                (mask,) = self._masks.values([(piece, fill, run)], self._mask)
                if mask is not None:
                    outside[part] = ~mask[shared.slices_in(piece)]
        return outside

    def _probe(self, window: Window) -> Pixels:
        return self._declared(self._blocks.read(window, keep=True))

    def _declared(self, stored: Pixels) -> Pixels:
        """Apply what each pixel says of itself."""
        values, valid = stored
        if self._alpha is not None:
            alpha = values[self._alpha]
            values = values[:-1] if self._alpha == self._count else np.delete(values, self._alpha, axis=0)
            if not alpha.min() > 0:
                valid = both_valid(valid, alpha > 0)
        if self._nodata_is_colour:
            return Pixels(values, valid)
        low, high = float(values.min()), float(values.max())
        missing = None
        if not -_LARGEST_VALUE < low <= high < _LARGEST_VALUE:
            missing = ~(np.abs(values) < _LARGEST_VALUE).all(axis=0)
            values = np.where(missing, 0, values)
            valid = both_valid(valid, ~missing)
        if self.nodata is not None and (missing is not None or low <= self.nodata <= high):
            # Zero is an ordinary value for one band of several; a value such as -9999 never is.
            is_nodata = values == self.nodata
            is_ordinary = 0 <= self.nodata <= 255
            valid = both_valid(valid, ~(is_nodata.all(axis=0) if is_ordinary else is_nodata.any(axis=0)))
        return Pixels(values, valid)

    def _mask(self, suspect: _Suspect) -> np.ndarray | None:
        piece, fill, run = suspect
        padded = _whole_cells(piece.intersection(self._whole)).padded(margin_for(run))
        inside = padded.intersection(self._whole)
        padding = (
            (inside.top - padded.top, padded.bottom - inside.bottom),
            (inside.left - padded.left, padded.right - inside.right),
        )
        mask = fill_mask(self._probe(inside), fill, run, padding)
        return None if mask is None else mask[piece.slices_in(padded)]

    def __getstate__(self) -> dict[str, Any]:
        # Probed here once, or every task of every worker would do it.
        with suppress(InputError):  # The first read fails in the same way, where it can be reported.
            return self.__dict__ | {"fills": self.fills}
        return self.__dict__


def _are_temperatures(samples: np.ndarray) -> bool:
    """Whether the values lie far above zero in a narrow range, as kelvins do. No animal then reaches zero."""
    if len(samples) > 1 or not samples.size:
        return False
    low, high = np.quantile(samples, (0.001, 0.999))
    return bool(0 < high - low < low / 3)


def _whole_cells(window: Window) -> Window:
    top, left = (edge // ALIGNMENT * ALIGNMENT for edge in window[:2])
    bottom, right = (math.ceil(edge / ALIGNMENT) * ALIGNMENT for edge in window[2:])
    return Window(top, left, bottom, right)


def storable(nodata: float | None, dtype: np.dtype) -> float | None:
    """The nodata value as a pixel would hold it; None if none can, as with -10000 on bytes."""
    if nodata is None or not abs(nodata) < _LARGEST_VALUE:
        return None
    if dtype.kind == "f":
        return float(dtype.type(nodata))
    limits = np.iinfo(dtype)
    return int(nodata) if limits.min <= nodata <= limits.max and nodata == int(nodata) else None
