"""Pixels from NumPy arrays and xarray DataArrays."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from geoppd.base.errors import InputError
from geoppd.base.file_names import without_secrets
from geoppd.base.window import Window
from geoppd.raster.bands import label_of
from geoppd.raster.georeference import build_grid
from geoppd.raster.grid import PixelGrid
from geoppd.raster.source import Header, Pixels, as_stored, check_dimensions, working_dtype

_BLOCK_SHAPE = (256, 256)
_MAX_CHUNK_SIDE = 4096
_X_NAMES = ("x", "lon", "longitude", "easting", "col", "column")
_Y_NAMES = ("y", "lat", "latitude", "northing", "row")


class ArraySource:
    """A NumPy array or xarray Variable with its bands first, and perhaps a mask of hidden values."""

    def __init__(self, header: Header, array: Any, hidden: np.ndarray | None = None) -> None:
        self.header, self._array, self._hidden = header, array, hidden

    def read(self, window: Window) -> Pixels:
        part = (slice(None), *window.slices_in(self.header.grid.window))
        values = self._array[part]
        if not isinstance(values, np.ndarray):
            try:
                # The caller is already one of the parallel workers.
                values = values.compute(scheduler="synchronous").values
            except OSError as error:
                raise InputError(f"{self.header.name} cannot be read: {error.__cause__ or error}") from error
        valid = None if self._hidden is None else ~np.logical_and.reduce(self._hidden[part])
        return Pixels(np.array(values, self.header.dtype, order="C"), valid)

    def close(self) -> None:
        """An array holds nothing open."""


def wrap_numpy(array: np.ndarray) -> ArraySource:
    name = "the array"
    _check_axes(name, array.shape)
    if array.ndim == 2:
        array = np.asanyarray(array)[np.newaxis]
    elif _has_bands_last(array.shape):
        array = array.transpose(2, 0, 1)
    count, height, width = array.shape
    check_dimensions(name, count, height, width)
    dtype = working_dtype(name, array.dtype)
    header = Header(name, PixelGrid(width, height), dtype, ("",) * count, _BLOCK_SHAPE, "NumPy")
    hidden = np.ma.getmaskarray(array) if np.ma.getmask(array) is not np.ma.nomask else None
    return ArraySource(header, np.asarray(array), hidden)


def wrap_xarray(array: Any) -> ArraySource:
    import rioxarray  # noqa: F401  (adds the `rio` accessor)

    origin = array.encoding.get("source")
    name = without_secrets(str(origin or "the DataArray"))
    array = _bands_first(name, array)
    count, height, width = array.shape
    check_dimensions(name, count, height, width)
    block_shape = _BLOCK_SHAPE
    if array.chunks is not None:
        rows, columns = (min(max(sizes), _MAX_CHUNK_SIDE) for sizes in array.chunks[1:])
        block_shape = rows, columns
    header = Header(
        name=name,
        grid=_grid_of(name, array),
        dtype=working_dtype(name, array.dtype),
        labels=_labels_of(array),
        block_shape=block_shape,
        format="xarray",
        nodata=as_stored(array.rio.nodata, array.dtype),
        files=(Path(name).absolute(),) if origin and Path(name).is_file() else (),
    )
    return ArraySource(header, array.variable)


def _check_axes(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3):
        raise InputError(
            f"{name} has shape {shape}. Give one image: (rows, columns), with or without an axis of bands."
        )


def _has_bands_last(shape: tuple[int, ...]) -> bool:
    return shape[2] < shape[0]


def _bands_first(name: str, array: Any) -> Any:
    y, x = (
        next((dim for dim in array.dims if str(dim).lower() in names), None) for names in (_Y_NAMES, _X_NAMES)
    )
    if array.ndim > 3:
        array = array.squeeze([dim for dim in array.dims if array.sizes[dim] == 1 and dim not in (y, x)])
    _check_axes(name, array.shape)
    if y is None or x is None:
        y, x = array.dims[:2] if array.ndim == 3 and _has_bands_last(array.shape) else array.dims[-2:]
    if array.ndim == 2:
        array = array.expand_dims("_band")
    return array.transpose(..., y, x)


def _labels_of(array: Any) -> tuple[str, ...]:
    count = array.shape[0]
    names = array[array.dims[0]].values
    if names.dtype.kind == "S":
        names = names.astype(str)
    if names.dtype.kind not in "UOT":
        names = np.atleast_1d(array.attrs.get("long_name", ()))
    return tuple(label_of("", str(text or "")) for text in names) if len(names) == count else ("",) * count


def _grid_of(name: str, array: Any) -> PixelGrid:
    crs = array.rio.crs
    if crs is None and str(array.dims[2]).lower() in ("lon", "longitude"):
        crs = CRS.from_epsg(4326)
    mapping = array.coords.get(array.rio.grid_mapping)
    text = None if mapping is None else mapping.attrs.get("GeoTransform")
    stored = Affine.identity() if text is None else Affine.from_gdal(*map(float, text.split()))
    transform = _transform_of(name, array, stored)
    return build_grid(name, array.shape[1:], transform, crs, (array.rio.get_gcps() or (), crs))


def _transform_of(name: str, array: Any, stored: Affine) -> Affine:
    """Coordinates decide, as they follow slicing. The stored transform only adds precision."""
    _, y, x = array.dims
    if x in array.coords and y in array.coords:
        (a, c), (e, f) = _spacing(name, array[x].values, stored.a), _spacing(name, array[y].values, stored.e)
        transform = Affine(a, 0, c, 0, e, f)
    elif "xc" in array.coords and "yc" in array.coords and min(array.shape[1:]) > 1:
        # rioxarray's form for a rotated image.
        terms = []
        for centres in (array["xc"].values, array["yc"].values):
            along_x = (centres[0, -1] - centres[0, 0]) / (centres.shape[1] - 1)
            along_y = (centres[-1, 0] - centres[0, 0]) / (centres.shape[0] - 1)
            terms += [along_x, along_y, centres[0, 0] - (along_x + along_y) / 2]
        transform = Affine(*terms)
    else:
        return stored
    return stored if transform.almost_equals(stored, 1e-6 * abs(transform.determinant) ** 0.5) else transform


def _spacing(name: str, centres: np.ndarray, stored_step: float) -> tuple[float, float]:
    """The step and the outer edge of evenly spaced pixel centres."""
    centres = centres.astype(float)
    step = (centres[-1] - centres[0]) / (centres.size - 1) if centres.size > 1 else stored_step
    if not np.abs(centres - centres[0] - step * np.arange(centres.size)).max() < abs(step) / 2:
        raise InputError(f"{name} has coordinates that are not evenly spaced. Resample it to a regular grid.")
    return float(step), float(centres[0] - step / 2)
