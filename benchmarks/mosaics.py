"""Large rasters for timing, each made by repeating a small labelled scene."""

import math
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from rasterio.windows import Window

import geoppd
from geoppd.simulation import Scene

SIZES = {4: (3, 6), 15: (11, 20), 60: (44, 80)}
"""For objects of about so many pixels, the narrowest width and the longest length."""
REAL_SIDE, SIMULATED_SIDE = 20_480, 10_240
SPARSE, PACKED = 0.002, 0.2
"""The share of the ground that simulated birds cover."""
_SCENE_SIDE = 2048
_COLONY_SHARE = 0.05
_PIXELS_A_BIRD = 600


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
    ground: np.ndarray | None = None
    """What repeats outside the colony, if that takes only a square in the middle."""

    @property
    def pixels(self):
        return self.side**2

    @property
    def colony(self):
        """Its first row and column, and those past its last."""
        inset = 0 if self.ground is None else round(self.side * (1 - math.sqrt(_COLONY_SHARE)) / 2)
        return inset, self.side - inset

    @property
    def truth(self):
        _, height, width = self.scene.shape
        shifts = np.mgrid[0 : self.side : width, 0 : self.side : height].reshape(2, -1).T
        points = (self.labels[None] + shifts[:, None]).reshape(-1, 2)
        return points[((points >= self.colony[0]) & (points < self.colony[1])).all(axis=1)]

    def write(self, striped=False, imaged_share=1.0, crs="EPSG:32631", transform=None):
        """Write the file as DEFLATE, unless it is there. Ground beyond `imaged_share` is transparent."""
        if self.path.exists():
            return self
        masked = imaged_share < 1
        layout = {"blockysize": 1} if striped else {"tiled": True, "blockxsize": 512, "blockysize": 512}
        partial = self.path.with_suffix(".partial")
        with rasterio.open(
            partial,
            "w",
            "GTiff",
            self.side,
            self.side,
            len(self.scene) + masked,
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
                strip = self._repeat(self.scene, rows)
                if self.ground is not None:
                    inside = np.isin(np.arange(self.side), np.arange(*self.colony))
                    strip = np.where(inside[rows, None] & inside, strip, self._repeat(self.ground, rows))
                if masked:
                    imaged = np.maximum.outer(rows, np.arange(self.side)) < self.side * math.sqrt(
                        imaged_share
                    )
                    strip = np.concatenate([strip * imaged, imaged[None] * np.uint8(255)])
                dataset.write(strip, window=((top, rows[-1] + 1), (0, self.side)))
        partial.rename(self.path)
        return self

    def _repeat(self, scene, rows):
        _, height, width = scene.shape
        return np.tile(scene[:, rows % height], math.ceil(self.side / width))[..., : self.side]


def real_mosaic(surveys, folder, side, *, mostly_empty=False):
    """The chinstrap test image, repeated. If `mostly_empty`, its boulders and gravel surround a small colony."""
    image = Path(surveys, "chinstrap", "test", "block_lossless.tif")
    labels = pd.read_csv(image.with_suffix(".csv"))[["x", "y"]].to_numpy()
    with rasterio.open(image) as dataset:
        mosaic = Mosaic(
            "chinstrap", folder / f"chinstrap-{side}.tif", dataset.read(), labels, side, (9, 16), "dark", 8
        )
        if mostly_empty:
            ground = _empty_ground(mosaic.scene, labels)
            mosaic = replace(mosaic, path=folder / f"chinstrap-sparse-{side}.tif", ground=ground)
        return mosaic.write(crs=dataset.crs, transform=dataset.transform)


def _empty_ground(scene, labels):
    """The tallest band of rows with no label, mirrored so that it repeats with no edges."""
    rows = np.sort(labels[:, 1]).astype(int)
    gap = np.diff(rows).argmax()
    band = scene[:, rows[gap] + 32 : rows[gap + 1] - 32]
    return np.pad(band, [(0, 0), *((0, length) for length in band.shape[1:])], "symmetric")


def flamingo_mosaic(folder, side):
    """The papers' case: 10,800 touching birds of 3 to 8 pixels in each megapixel."""
    image, birds = Scene(width=1024, height=1024, count=10_800).arrays()
    path = folder / f"flamingos-{side}.tif"
    return Mosaic("flamingos", path, image[:3], birds[:, :2], side, (3, 8), "bright", 3).write()


def small_images(folder, count, side=256):
    """A folder of simulated images of flamingos, too far apart to be joined into a mosaic."""
    archive = folder / f"archive-{count}x{side}"
    if archive.exists():
        return archive
    rows = max(n for n in range(1, math.isqrt(count) + 1) if count % n == 0)
    columns, whole, draft = count // rows, folder / "whole.tif", archive.with_suffix(".partial")
    birds = count * side * side // _PIXELS_A_BIRD
    geoppd.simulate(
        whole, width=columns * side, height=rows * side, count=birds, collar=False, overwrite=True
    )
    with rasterio.open(whole) as mosaic:
        for row, column in np.ndindex(rows, columns):
            path = draft / f"row{row}" / f"{column}.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            place = mosaic.window_transform(Window(2 * column * side, 2 * row * side, side, side))
            shape = {"width": side, "height": side, "blockxsize": 256, "blockysize": 256}
            with rasterio.open(path, "w", **mosaic.profile | shape | {"transform": place}) as image:
                image.write(mosaic.read(window=Window(column * side, row * side, side, side)))
    whole.unlink()
    return draft.rename(archive)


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
