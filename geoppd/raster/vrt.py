"""Reading tiles and band files as one image, through GDAL's VRT.

A VRT of ten thousand files takes each thread a second and 100 MB to open, so one is written for just the files
near the window that is wanted.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd

from geoppd.base.window import Window
from geoppd.raster import gdal
from geoppd.raster.files import Dataset
from geoppd.raster.source import Header, Pixels

_FILES_OPEN_TOGETHER = 64
_USE_MASK = "<UseMaskBand>true</UseMaskBand>"
# Any alpha above zero becomes a byte above zero.
_AS_MASK = "<NODATA>0</NODATA><ScaleOffset>0</ScaleOffset><ScaleRatio>255</ScaleRatio>"
_ALL_SHOWN = "<ScaleOffset>255</ScaleOffset><ScaleRatio>0</ScaleRatio>"


class Part(NamedTuple):
    """All that the VRT needs of a file. Its `bands` and `alpha` are GDAL's band numbers."""

    path: str
    window: Window
    layer: int
    """0, or the position of its band where each has its own files."""
    bands: tuple[int, ...]
    alpha: int | None
    has_mask: bool
    """Whether GDAL's mask of the file tells what is hidden."""
    is_palette: bool
    empty: float | None
    """A value through which other files show."""
    overlaps: bool


class MosaicSource:
    """Later parts lie on top of earlier ones, except where they are hidden. Thread-safe.

    `background` stands where no file has a value. With `is_masked`, a mask also says where that is.
    """

    def __init__(self, header: Header, parts: Sequence[Part], background: float, is_masked: bool) -> None:
        self.header, self._parts, self._background, self._is_masked = header, parts, background, is_masked
        self._edges = np.array([part.window for part in parts]).T
        self._layers = 1 + max(part.layer for part in parts)
        self._idle: list[tuple[frozenset[int], Dataset]] = []
        self._lock = threading.Lock()

    def read(self, window: Window) -> Pixels:
        header = self.header
        area = (window.top, window.bottom), (window.left, window.right)
        with (
            gdal.reading(header.name, among_many=True),
            gdal.small_block_cache,
            self._handle(window) as dataset,
        ):
            valid = None
            if self._is_masked:
                valid = dataset.read_masks(range(1, self._layers + 1), window=area).all(axis=0)
                if not valid.any():
                    return Pixels(np.zeros((len(header.labels), *window.shape), header.dtype), valid)
            return Pixels(dataset.read(window=area), valid)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for _, dataset in idle:
            dataset.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return MosaicSource, (self.header, self._parts, self._background, self._is_masked)

    @contextmanager
    def _handle(self, window: Window) -> Iterator[Dataset]:
        top, left, bottom, right = self._edges
        meets = (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        held = frozenset(np.flatnonzero(meets | (len(self._parts) <= _FILES_OPEN_TOGETHER)).tolist())
        with self._lock:
            handle = next((idle for idle in reversed(self._idle) if held <= idle[0]), None)
            if handle is not None:
                self._idle.remove(handle)
            # One that does not fit makes way for the new one, so there are no more of them than threads.
            spare = self._idle.pop(0) if handle is None and self._idle else None
        if spare is not None:
            spare[1].close()
        handle = handle or (held, gdal.open_dataset(self._document([self._parts[at] for at in sorted(held)])))
        try:
            yield handle[1]
        except BaseException:
            # After a failure GDAL may serve the half-decoded block from its cache, with no error.
            handle[1].close()
            raise
        with self._lock:
            self._idle.append(handle)

    def _document(self, parts: Sequence[Part]) -> str:
        bands = []
        kind = typename_fwd[dtype_rev[self.header.dtype.name]]
        background = f"<NoDataValue>{self._background!r}</NoDataValue><HideNoDataValue>1</HideNoDataValue>"
        for layer in range(self._layers):
            own = [part for part in parts if part.layer == layer]
            for position in range(len(self.header.labels) // self._layers):
                content = background * (self._background != 0)
                content += "".join(_values(part, position, kind) for part in own)
                if self._is_masked and position == 0:
                    content += _mask_band("".join(_shown(part, part.window) for part in own))
                bands.append(f'<VRTRasterBand dataType="{kind}">{content}</VRTRasterBand>')
        return _dataset(self.header.grid.window, "".join(bands))


def _values(part: Part, position: int, kind: str) -> str:
    """The source of one band's values."""
    band = part.bands[position]
    colour = f"<ColorTableComponent>{position + 1}</ColorTableComponent>" * part.is_palette
    if part.overlaps and part.has_mask:
        return _source(part.path, band, part.window, colour + _USE_MASK)
    if part.overlaps and (part.alpha or part.is_palette):
        # GDAL does not take this alpha for a mask, so a VRT of the one band says that it is.
        whole = Window(0, 0, *part.window.shape)
        content = _source(part.path, band, whole, colour) + _mask_band(_shown(part, whole))
        view = _dataset(whole, f'<VRTRasterBand dataType="{kind}">{content}</VRTRasterBand>')
        return _source(view, 1, part.window, _USE_MASK)
    return _source(part.path, band, part.window, colour + _skipping(part.empty))


def _shown(part: Part, window: Window) -> str:
    """The source that marks where a file shows something."""
    if part.is_palette:
        return _source(part.path, 1, window, "<ColorTableComponent>4</ColorTableComponent>" + _USE_MASK)
    if part.has_mask or part.alpha:
        return _source(part.path, part.alpha or "mask,1", window, _AS_MASK)
    return _source(part.path, 1, window, _ALL_SHOWN)


def _skipping(value: float | None) -> str:
    return "" if value is None else f"<NODATA>{'nan' if math.isnan(value) else repr(value)}</NODATA>"


def _source(path: str, band: int | str, window: Window, rules: str) -> str:
    tag = "ComplexSource" if rules else "SimpleSource"
    size = f'xSize="{window.width}" ySize="{window.height}"'
    return (
        f'<{tag}><SourceFilename relativeToVRT="0">{escape(path)}</SourceFilename><SourceBand>{band}</SourceBand>'
        f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{window.left}" yOff="{window.top}" {size}/>'
        f"{rules}</{tag}>"
    )


def _mask_band(sources: str) -> str:
    return f'<MaskBand><VRTRasterBand dataType="Byte">{sources}</VRTRasterBand></MaskBand>'


def _dataset(whole: Window, bands: str) -> str:
    return f'<VRTDataset rasterXSize="{whole.width}" rasterYSize="{whole.height}">{bands}</VRTDataset>'
