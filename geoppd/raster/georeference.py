"""From the many ways of placing an image on the map to one `PixelGrid`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from numpy.polynomial.chebyshev import chebvander2d
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.presence import is_file
from geoppd.base.units import parse_length
from geoppd.raster.grid import PixelGrid

_BEND_DEGREE = 5
_BEND_NODES = 16


def build_grid(
    name: str,
    shape: tuple[int, int],
    transform: Affine,
    crs: CRS | None,
    gcps: tuple[Sequence[GroundControlPoint], CRS | None] = ((), None),
    rpcs: RPC | None = None,
) -> PixelGrid:
    """Place an image by its transform, or else its control points, or else its RPCs, as GDAL does."""
    height, width = shape
    if transform != Affine.identity():
        if not np.isfinite(transform[:6]).all() or transform.is_degenerate:
            raise InputError(
                f"{name} has georeferencing that gives its pixels no area: {transform[:6]}. "
                "Correct its world file, or export it again."
            )
        return PixelGrid(width, height, transform, _horizontal(crs))
    points, points_crs = gcps
    try:
        if len(points) >= 2:
            with GCPTransformer(points) as transformer:
                return _fitted_grid(shape, transformer, 0, points_crs or crs)
        if rpcs is not None:
            with RPCTransformer(rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-4, RPC_MAX_ITERATIONS=100) as transformer:
                return _fitted_grid(shape, transformer, rpcs.height_off, CRS.from_epsg(4326))
    except (CPLE_BaseError, ValueError) as error:
        raise InputError(
            f"{name} cannot be placed by its control points or RPCs ({error}). Georeference it again."
        ) from error
    return PixelGrid(width, height)


def find_prj(image: Path) -> Path | None:
    """The .prj that goes with a world file. GDAL ignores it beside a JPEG, PNG or TIFF."""
    candidates = (image.with_suffix(".prj"), image.with_suffix(".PRJ"), Path(f"{image}.prj"))
    return next((path for path in candidates if is_file(path)), None)


def check_no_world_file(image: Path) -> None:
    """For an image that GDAL left unplaced: it passes over a world file that it cannot parse in silence."""
    kind = image.suffix.lower()
    for suffix in (f"{kind[:2]}{kind[-1:]}w", f"{kind}w", ".wld") if kind else (".wld",):
        for path in (image.with_suffix(suffix), image.with_suffix(suffix.upper())):
            if is_file(path):
                raise InputError(
                    f"{path} does not place {image.name}. A world file is six numbers, one a line, saved as "
                    "plain ANSI text with no byte order mark. Correct or remove it."
                )


def read_prj(path: Path) -> CRS:
    try:
        crs = pyproj.CRS(path.read_text(encoding="utf-8-sig", errors="replace").strip())
    except (OSError, pyproj.exceptions.CRSError) as error:
        raise InputError(f"{path} does not hold a coordinate system as WKT. Correct or remove it.") from error
    # Esri's dialect names no EPSG code, which a GIS needs to recognise the system.
    code = crs.to_epsg(min_confidence=100)
    return CRS.from_epsg(code) if code else CRS.from_wkt(crs.to_wkt())


def with_resolution(grid: PixelGrid, resolution: str, name: str) -> PixelGrid:
    """Set the size of a pixel on the ground. Map coordinates stay, so objects line up with the image."""
    length = parse_length(resolution, "resolution")
    if length.unit != "m":
        raise SettingError(f"resolution {resolution!r} must be a length on the ground, such as 2.5cm.")
    if grid.pixel_size is not None:
        own = math.sqrt(math.prod(grid.pixel_size))
        if math.isclose(own, length.value, rel_tol=0.01):
            return grid
        warnings.warn(
            f"{name} says that its pixels are {own:.3g} m wide; resolution {resolution} is used instead.",
            GeoppdWarning,
            stacklevel=3,
        )
    return replace(grid, resolution=length.value)


def _horizontal(crs: CRS | None) -> pyproj.CRS | None:
    return _parse_horizontal(crs.to_wkt()) if crs else None


@lru_cache(maxsize=32)
def _parse_horizontal(wkt: str) -> pyproj.CRS:
    crs = pyproj.CRS.from_wkt(wkt)
    return crs.to_2d() if len(crs.axis_info) > 2 else crs


def _fitted_grid(shape: tuple[int, int], transformer: Any, elevation: float, crs: CRS | None) -> PixelGrid:
    """Copy a GDAL transformer, which can be neither pickled nor shared by threads, into a polynomial."""
    height, width = shape
    u, v = (nodes.ravel() for nodes in np.meshgrid(*[np.linspace(-1, 1, _BEND_NODES)] * 2))
    x, y = (u + 1) * width / 2, (v + 1) * height / 2
    on_map = np.column_stack(transformer.xy(y, x, np.full(x.size, elevation), offset="ul"))
    if not np.isfinite(on_map).all():
        raise ValueError("they leave part of the image off the map")
    fit = np.linalg.lstsq(np.column_stack([x, y, np.ones_like(x)]), on_map)[0]
    straight = PixelGrid(width, height, Affine(*fit.T.ravel().tolist()), _horizontal(crs))
    if np.linalg.matrix_rank(fit[:2], rtol=1e-6) < 2:
        raise ValueError("they lie on one line")
    shift = np.column_stack(straight.to_pixel(*on_map.T)) - np.column_stack([x, y])
    if np.abs(shift).max() < 1e-3:
        return straight
    coefficients = np.linalg.lstsq(chebvander2d(u, v, [_BEND_DEGREE] * 2), shift)[0]
    return replace(straight, bend=coefficients.T.reshape(2, _BEND_DEGREE + 1, -1).tolist())
