"""Pixels from anything that GDAL reads: a path, a URL or an open rasterio dataset."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.cache
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioIOError

from geoppd.base.errors import InputError
from geoppd.base.file_names import without_secrets
from geoppd.base.presence import exists
from geoppd.base.window import Window
from geoppd.raster import gdal
from geoppd.raster.arrays import ArraySource
from geoppd.raster.bands import label_of
from geoppd.raster.georeference import build_grid, check_no_world_file, find_prj, read_prj
from geoppd.raster.grid import PixelGrid
from geoppd.raster.source import Header, Pixels, as_stored, both_valid, check_dimensions, working_dtype

type Dataset = rasterio.io.DatasetReaderBase

_SEQUENTIAL_DRIVERS = ("PNG", "JPEG", "GIF", "BIGGIF")
_MAX_BLOCK_BYTES = 2**32
_WEB_RETRIES = 1
# PNGs and JPEGs up to this size, in a mosaic, count as its blocks.
MAX_TILE_SIDE = 2048


class _DatasetSource:
    """Reads through whichever handle `_handle` lends."""

    _strict_jpeg = True

    def __init__(self, dataset: Dataset, name: str, path: str | None) -> None:
        self.header = read_header(dataset, name, path)
        self._has_mask = has_own_mask(dataset)
        self._palette = _read_palette(dataset) if self.header.is_palette else None
        self._has_one_dtype = len(set(dataset.dtypes)) == 1

    def _handle(self) -> Any:
        raise NotImplementedError

    def read(self, window: Window) -> Pixels:
        header = self.header
        area = (window.top, window.bottom), (window.left, window.right)
        with (
            gdal.reading(header.name, strict_jpeg=self._strict_jpeg),
            gdal.small_block_cache,
            self._handle() as dataset,
        ):
            valid = dataset.read_masks(1, window=area) > 0 if self._has_mask else None
            if valid is not None and not valid.any():
                return Pixels(np.zeros((len(header.labels), *window.shape), header.dtype), valid)
            if self._has_one_dtype:
                values = dataset.read(window=area)
            else:
                values = np.stack([dataset.read(band, window=area) for band in dataset.indexes])
        if self._palette is None:
            return Pixels(values.astype(header.dtype, copy=False), valid)
        colours = self._palette.take(values[0], axis=1, mode="clip")
        return Pixels(colours[:3], both_valid(valid, colours[3] > 0))


class FileSource(_DatasetSource):
    """An image that can be opened again by name. GDAL's handles are not thread-safe, so each read has one."""

    def __init__(self, path: str, name: str, *, strict_jpeg: bool = True, **options: Any) -> None:
        self._path, self._options, self._strict_jpeg = path, options, strict_jpeg
        with gdal.reading(name, strict_jpeg=strict_jpeg):
            dataset = gdal.open_dataset(path, **options)
            try:
                super().__init__(dataset, name, path)
            except BaseException:
                dataset.close()
                raise
        self._idle = [dataset]

    def read(self, window: Window) -> Pixels:
        # GDAL asks again after a busy server's refusal, but not after a reply that stalls or breaks off.
        for _ in range(_WEB_RETRIES if gdal.is_on_web(self._path) else 0):
            with suppress(InputError):
                return super().read(window)
            rasterio.cache.invalidate(self._path)  # It would serve the broken reply again.
        return super().read(window)

    @contextmanager
    def _handle(self) -> Iterator[Dataset]:
        idle = self._idle
        try:
            dataset = idle.pop()
        except IndexError:
            dataset = gdal.open_dataset(self._path, **self._options)
        try:
            yield dataset
        except BaseException:
            # After a failure GDAL may serve the half-decoded block from its cache, with no error.
            dataset.close()
            raise
        idle.append(dataset)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        while idle:
            idle.pop().close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}


class BorrowedSource(_DatasetSource):
    """A caller's dataset that cannot be opened again, such as a WarpedVRT. Threads take turns with it."""

    def __init__(self, dataset: Dataset, path: str | None) -> None:
        self._dataset = dataset
        self._lock = threading.Lock()
        name = without_secrets(dataset.name)
        with gdal.reading(name):
            super().__init__(dataset, name, path)

    @contextmanager
    def _handle(self) -> Iterator[Dataset]:
        with self._lock:
            yield self._dataset

    def close(self) -> None:
        """Closing the dataset is up to its owner."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process has no way to the dataset, so it gets the pixels.
        values, valid = self.read(self.header.grid.window)
        return ArraySource, (self.header, values, None if valid is None else ~valid[np.newaxis])


def open_path(path: str | os.PathLike[str]) -> FileSource:
    name = os.fspath(path)
    if gdal.is_remote(name):
        return FileSource(name, without_secrets(name))
    local = Path(name).expanduser().absolute()
    if not exists(local):
        raise InputError(f"{name} does not exist. Check the spelling and the folder.")
    source = FileSource(str(local), name)
    if source.header.format == "JPEG":
        try:
            source.read(Window(0, 0, 1, 1))
        except InputError as error:
            if not gdal.is_quirky_jpeg(local, error):
                raise
            return FileSource(str(local), name, strict_jpeg=False)
    return source


def borrow_dataset(dataset: Dataset) -> FileSource | BorrowedSource:
    if dataset.closed:
        raise InputError(f"The dataset {dataset.name} is closed. Pass its path, or keep it open.")
    path = str(Path(dataset.name).absolute()) if Path(dataset.name).is_file() else None
    if gdal.is_remote(dataset.name) and not dataset.name.startswith("/vsimem/"):
        path = dataset.name
    if path is not None and isinstance(dataset, rasterio.DatasetReader):
        # Handles of our own read in parallel. Options that we cannot see, such as an overview, rule them out.
        try:
            source = FileSource(path, without_secrets(dataset.name), **dataset.options)
        except InputError:
            return BorrowedSource(dataset, path)
        if source.header.grid.window.shape == dataset.shape:
            return source
        source.close()
    return BorrowedSource(dataset, path)


def has_own_mask(dataset: Dataset) -> bool:
    """Whether GDAL's mask says more than alpha or one nodata value would: it is a mask band, or a colour key."""
    flags = set(dataset.mask_flag_enums[0])
    if MaskFlags.nodata in flags:
        return len(_colour_key(dataset)) > 1
    return not flags & {MaskFlags.all_valid, MaskFlags.alpha}


def _colour_key(dataset: Dataset) -> set[float]:
    """The levels in the one colour that is declared transparent. A single level is read as any nodata is."""
    if not {MaskFlags.nodata, MaskFlags.per_dataset} <= set(dataset.mask_flag_enums[0]):
        return set()
    with suppress(ValueError):
        return set(map(float, dataset.tags().get("NODATA_VALUES", "").split()))
    return set()


def _nodata(dataset: Dataset) -> float | None:
    if key := _colour_key(dataset):
        return key.pop() if len(key) == 1 else None
    return as_stored(dataset.nodata, dataset.dtypes[0])


def read_header(dataset: Dataset, name: str, path: str | None) -> Header:
    if dataset.count == 0 and dataset.subdatasets:
        raise InputError(
            f"{name} holds several images. Save one as a GeoTIFF, or open it with rasterio and pass the "
            f"dataset: {', '.join(dataset.subdatasets[:5])}."
        )
    check_dimensions(name, dataset.count, *dataset.shape)
    dtype = np.result_type(*(working_dtype(name, stored) for stored in set(dataset.dtypes)))
    files = _local_files(dataset)
    if dataset.driver == "ENVI" and files:
        _check_raw_size(dataset, name, files[0])
    crs = dataset.crs
    is_placed = dataset.transform != Affine.identity()
    local = None if path is None or gdal.is_remote(path) else Path(path)
    if not crs and is_placed and local and (prj := find_prj(local)):
        crs = read_prj(prj)
        files.append(prj)
    control = () if is_placed else (dataset.gcps, dataset.rpcs)
    grid = build_grid(name, dataset.shape, dataset.transform, crs, *control)
    if local and grid == PixelGrid(dataset.width, dataset.height) and not is_placed:
        check_no_world_file(local)

    block_shape, is_sequential = _layout(dataset)
    if block_shape[0] * block_shape[1] * dataset.count * dtype.itemsize > _MAX_BLOCK_BYTES:
        raise InputError(
            f"{name} is stored in blocks of {block_shape[1]:,} x {block_shape[0]:,} pixels, above the limit "
            "of 4 GB a block. If the file is not damaged, export it again with tiles."
        )
    labels = tuple(
        map(label_of, (tag.name for tag in dataset.colorinterp), dataset.descriptions, strict=True)
    )
    nodata = _nodata(dataset)
    is_palette = dataset.count == 1 and dataset.colorinterp[0] == ColorInterp.palette
    if is_palette:
        labels, dtype, nodata = ("red", "green", "blue"), np.dtype(np.uint8), None
    return Header(
        name=name,
        grid=grid,
        dtype=dtype,
        labels=labels,
        block_shape=block_shape,
        format=dataset.driver,
        nodata=nodata,
        path=path and without_secrets(path),
        address=path,
        files=tuple(dict.fromkeys(files)),
        is_palette=is_palette,
        is_sequential=is_sequential,
    )


def _check_raw_size(dataset: Dataset, name: str, path: Path) -> None:
    """GDAL takes a short ENVI file for a sparse one, and fills it up with zeros."""
    needed = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
    if path.stat().st_size < needed and dataset.tags(ns="ENVI").get("file_compression", "0") == "0":
        raise InputError(
            f"{name} is truncated: its header calls for {needed:,} bytes. Copy or export it again."
        )


def _read_palette(dataset: Dataset) -> np.ndarray:
    """Red, green, blue and alpha by index, (4, entries)."""
    try:
        colours = dataset.colormap(1)
    except ValueError:
        colours = {level: (level, level, level, 255) for level in range(256)}
    palette = np.array([colours[index] for index in range(len(colours))], np.uint8).T.copy()
    palette[3, np.arange(len(colours)) == dataset.nodata] = 0
    return palette


def _local_files(dataset: Dataset, seen: frozenset[Path] = frozenset()) -> list[Path]:
    dataset = getattr(dataset, "src_dataset", dataset)
    files = [Path(name).absolute() for name in dataset.files if not gdal.is_remote(name)]
    seen |= {path.resolve() for path in files[:1]}
    for path in files[1:]:
        if path.suffix.lower() == ".vrt" and path.resolve() not in seen:
            with gdal.open_dataset(str(path)) as nested:
                files += _local_files(nested, seen)
    return files


def _layout(dataset: Dataset, depth: int = 0) -> tuple[tuple[int, int], bool]:
    """The block shape, and whether rows decode only from the top."""
    rows, columns = dataset.block_shapes[0]
    if dataset.driver in _SEQUENTIAL_DRIVERS:
        return (1, dataset.width), True
    if dataset.driver == "GTiff" and rows == 1 and dataset.height > 1:
        # GDAL presents one huge compressed strip as rows, and then knows no offset for the second.
        first, second = (dataset.get_tag_item(f"BLOCK_OFFSET_0_{row}", "TIFF", bidx=1) for row in (0, 1))
        return (rows, columns), first is not None and second is None
    if dataset.driver == "VRT" and depth < 8:
        # A VRT's own blocks say nothing of the cost of reading. Its first source stands for the others.
        for name in dataset.files:
            if name != dataset.name and not name.lower().endswith((".ovr", ".msk", ".xml")):
                # A source that does not open is raw data, or is reported when its pixels are wanted.
                with suppress(RasterioIOError), gdal.open_dataset(name) as source:
                    (rows, columns), is_sequential = _layout(source, depth + 1)
                    if is_sequential and max(source.shape) <= MAX_TILE_SIDE:
                        return source.shape, False
                    return (rows, dataset.width if columns == source.width else columns), is_sequential
    return (rows, columns), False
