"""Large rasters for timing, each made by repeating a small labelled scene."""

import math
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine

from geoppd.simulation import Scene

SIZES = {4: (3, 6), 15: (11, 20), 60: (44, 80)}
"""For objects of about so many pixels, the narrowest width and the longest length."""
_SCENE_SIDE = 2048


@dataclass
class Mosaic:
    name: str
    path: Path
    scene: np.ndarray
    """The (bands, rows, columns) that repeat."""
    labels: np.ndarray
    side: int
    size_px: tuple[float, float]
    polarity: str
    match_px: float

    @property
    def pixels(self):
        return self.side**2

    @property
    def truth(self):
        _, height, width = self.scene.shape
        shifts = np.mgrid[0 : self.side : width, 0 : self.side : height].reshape(2, -1).T
        points = (self.labels[None] + shifts[:, None]).reshape(-1, 2)
        return points[(points < self.side).all(axis=1)]

    def write(self, striped=False, imaged_share=1.0, crs="EPSG:32631", transform=None):
        """Write the file as DEFLATE, unless it is there. Ground beyond `imaged_share` is transparent."""
        if self.path.exists():
            return self
        bands, height, width = self.scene.shape
        masked = imaged_share < 1
        layout = {"blockysize": 1} if striped else {"tiled": True, "blockxsize": 512, "blockysize": 512}
        partial = self.path.with_suffix(".partial")
        with rasterio.open(
            partial,
            "w",
            "GTiff",
            self.side,
            self.side,
            bands + masked,
            crs,
            transform or Affine(0.05, 0, 630_000, 0, -0.05, 4_810_000),
            self.scene.dtype,
            compress="deflate",
            num_threads="all_cpus",
            bigtiff="yes",
            **layout,
        ) as dataset:
            for top in range(0, self.side, 512):
                rows = np.arange(top, min(top + 512, self.side))
                strip = np.tile(self.scene[:, rows % height], math.ceil(self.side / width))[..., : self.side]
                if masked:
                    imaged = np.maximum.outer(rows, np.arange(self.side)) < self.side * math.sqrt(
                        imaged_share
                    )
                    strip = np.concatenate([strip * imaged, imaged[None] * np.uint8(255)])
                dataset.write(strip, window=((top, rows[-1] + 1), (0, self.side)))
        partial.rename(self.path)
        return self


def real_mosaic(surveys, folder, side):
    """The chinstrap test image, repeated."""
    image = Path(surveys, "chinstrap", "test", "block_lossless.tif")
    labels = pd.read_csv(image.with_suffix(".csv"))[["x", "y"]].to_numpy()
    with rasterio.open(image) as dataset:
        mosaic = Mosaic(
            "chinstrap", folder / f"chinstrap-{side}.tif", dataset.read(), labels, side, (9, 16), "dark", 8
        )
        return mosaic.write(crs=dataset.crs, transform=dataset.transform)


def simulated_mosaic(folder, side, *, object_px, cover, striped=False, multispectral=False, imaged_share=1.0):
    """Birds that cover this share of the ground: 0.2 is packed, as flamingos are."""
    size = SIZES[object_px]
    count = round(cover * _SCENE_SIDE**2 / (math.pi / 4 * size[0] * size[1]))
    image, birds = Scene(width=_SCENE_SIDE, height=_SCENE_SIDE, count=count, size=size, shadows=True).arrays()
    pixels = image[:3]
    if multispectral:
        gains = np.array([90, 110, 130, 170, 200], np.uint16)[:, None, None]
        pixels = pixels[[2, 1, 0, 0, 1]] * gains + np.random.default_rng(0).integers(
            0, 64, (5, *image.shape[1:]), "u2"
        )
    traits = [f"{object_px} px", "packed" if cover >= 0.1 else "sparse"]
    traits += ["striped"] * striped + ["5 x 16-bit"] * multispectral
    traits += [f"{1 - imaged_share:.0%} masked"] * (imaged_share < 1)
    name = ", ".join(traits)
    path = folder / f"{''.join(filter(str.isalnum, name))}-{cover}-{side}.tif"
    mosaic = Mosaic(name, path, pixels, birds[:, :2], side, size, "bright", 0.6 * object_px)
    return mosaic.write(striped, imaged_share)


def repeated(mosaic, rows, columns):
    """A VRT of so many copies of a mosaic."""
    side, path = mosaic.side, mosaic.path.with_name(f"{mosaic.path.stem}-{rows}x{columns}.vrt")
    with rasterio.open(mosaic.path) as dataset:
        crs, transform = dataset.crs, dataset.transform
    bands = ""
    for band, colour in enumerate(("Red", "Green", "Blue"), 1):
        sources = "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{mosaic.path.name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{side}" ySize="{side}"/>'
            f'<DstRect xOff="{column * side}" yOff="{row * side}" xSize="{side}" ySize="{side}"/></SimpleSource>'
            for row, column in np.ndindex(rows, columns)
        )
        bands += f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>{sources}'
        bands += "</VRTRasterBand>"
    path.write_text(
        f'<VRTDataset rasterXSize="{columns * side}" rasterYSize="{rows * side}"><SRS>{crs}</SRS>'
        f"<GeoTransform>{', '.join(map(str, transform.to_gdal()))}</GeoTransform>{bands}</VRTDataset>"
    )
    return path
