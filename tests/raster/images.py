"""Making small images for the tests, and reading them back."""

import warnings

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning

from geoppd.raster import open_raster

UTM = {"crs": "EPSG:32618", "transform": Affine(0.1, 0, 500_000, 0, -0.1, 4_000_000)}
NOWHERE = {"crs": None, "transform": None}
TILES = {"tiled": True, "blockxsize": 256, "blockysize": 256}


def ground(height=200, width=240, bands=3, seed=0):
    """Noisy 8-bit ground that comes nowhere near black or white."""
    return np.random.default_rng(seed).integers(70, 130, (bands, height, width), dtype=np.uint8)


def discs(shape, centres, radius):
    y, x = np.indices(shape)
    return np.any([np.hypot(y - row, x - column) <= radius for row, column in centres], axis=0)


def outside_of_survey(shape, turn=0.3, extent=0.4):
    """The collar around a turned rectangle."""
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    return np.maximum(abs(along), abs(across)) > extent


def with_alpha(values, hidden, opaque=255):
    return np.concatenate([values, np.where(hidden, 0, opaque).astype(values.dtype)[np.newaxis]])


def write(path, values, *, mask=None, tags=None, descriptions=None, palette=None, **profile):
    """Write a GeoTIFF in UTM, unless `profile` says otherwise."""
    count, height, width = values.shape
    profile = {"driver": "GTiff", **UTM, **profile}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with rasterio.open(
            path, "w", count=count, height=height, width=width, dtype=values.dtype, **profile
        ) as out:
            if tags is not None:
                out.colorinterp = [rasterio.enums.ColorInterp[tag] for tag in tags]
            if descriptions is not None:
                out.descriptions = descriptions
            if palette is not None:
                out.write_colormap(1, palette)
            out.write(values)
            if mask is not None:
                out.write_mask(mask)
    return path


def write_mosaic(path, values, suffix=".tif", **profile):
    """A VRT in UTM of a left and a right half, which lie beside it."""
    count, height, width = values.shape
    halves = {"left": (0, width // 2), "right": (width // 2, width)}
    for name, (start, stop) in halves.items():
        write(path.with_name(name + suffix), values[:, :, start:stop], **profile)
    bands = ""
    for band in range(1, count + 1):
        sources = "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}{suffix}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SourceProperties RasterXSize="{stop - start}" '
            f'RasterYSize="{height}" DataType="Byte" BlockXSize="{stop - start}" BlockYSize="1"/>'
            f'<SrcRect xOff="0" yOff="0" xSize="{stop - start}" ySize="{height}"/>'
            f'<DstRect xOff="{start}" yOff="0" xSize="{stop - start}" ySize="{height}"/></SimpleSource>'
            for name, (start, stop) in halves.items()
        )
        bands += f'<VRTRasterBand dataType="Byte" band="{band}">{sources}</VRTRasterBand>'
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}"><SRS>{UTM["crs"]}</SRS>'
        f"<GeoTransform>{','.join(map(str, UTM['transform'].to_gdal()))}</GeoTransform>{bands}</VRTDataset>"
    )
    return path


def read_all(source, **options):
    """The values and a full mask of valid pixels."""
    with open_raster(source, **options) as raster:
        values, valid = raster.read(raster.grid.window)
    return values, np.ones(values.shape[1:], bool) if valid is None else valid
