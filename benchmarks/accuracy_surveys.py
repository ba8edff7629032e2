"""Labelled surveys for the accuracy benchmark: reading them, thinning their labels, and a tuned `blob_log`."""

import math
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.enums import Resampling
from skimage.feature import blob_log

from geoppd.fitting.matching import Accuracy, accuracy
from geoppd.labels import LabelledImage, read_labels

Detector = Callable[[LabelledImage], np.ndarray]
"""Gives the x and y of each object in an image."""

_LABELS_A_PATCH = 10
_BLOB_THRESHOLDS = np.geomspace(0.4, 0.005, 14)
_BLOB_IMAGES = 10


@dataclass(frozen=True)
class Survey:
    """A folder with train/ and test/, and its entry in sets.toml."""

    folder: Path
    size_px: list[float]
    polarity: str
    match_px: float

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def size(self) -> list[str]:
        return [f"{length}px" for length in self.size_px]

    @cached_property
    def train(self) -> list[LabelledImage]:
        return read_labels(self.folder / "train", patches="all")

    @cached_property
    def test(self) -> list[LabelledImage]:
        return read_labels(self.folder / "test", patches="all")

    def measure(self, detector: Detector, images: list[LabelledImage] | None = None) -> list[Accuracy]:
        """The accuracy on each image, by default of the test split."""
        return [accuracy(detector(image), image.points, self.match_px) for image in images or self.test]

    def write_few_labels(self, count: int, folder: Path) -> None:
        """Link the training images into `folder`, with random square patches that hold `count` labels."""
        area = sum(math.prod(image.raster.grid.window.shape) for image in self.train)
        side = round(math.sqrt(_LABELS_A_PATCH * area / sum(len(image.points) for image in self.train)))
        cells = [(image, cell) for image in self.train for cell in image.raster.grid.window.cells(side, side)]
        boxes: dict[LabelledImage, list[shapely.Polygon]] = {}
        for index in np.random.default_rng(0).permutation(len(cells)):
            image, cell = cells[index]
            box = shapely.box(cell.left, cell.top, cell.right, cell.bottom)
            inside = int(shapely.intersects_xy(box, image.points).sum())
            if inside <= count:
                boxes.setdefault(image, []).append(box)
                count -= inside
            if count == 0:
                break
        for image, own in boxes.items():
            source, grid = Path(image.raster.path), image.raster.grid
            for file in (source, source.with_suffix(".csv")):
                (folder / file.name).symlink_to(file)
            patches = geopandas.GeoSeries(own, crs=grid.crs).affine_transform(grid.transform.to_shapely())
            patches.to_frame("geometry").to_parquet(folder / f"{source.stem}.patches.parquet")

    def write_resampled_test(self, factor: float, folder: Path) -> "Survey":
        """The georeferenced test split at `factor` times its resolution."""
        (folder / "test").mkdir()
        for image in self.test:
            path = folder / "test" / f"{Path(image.raster.path).stem}.tif"
            with rasterio.open(image.raster.path) as source:
                height, width = (round(factor * length) for length in source.shape)
                pixels = source.read(out_shape=(source.count, height, width), resampling=Resampling.average)
                shrink = width / source.width, height / source.height
                transform = source.transform * ~Affine.scale(*shrink)
                grid = {"height": height, "width": width, "transform": transform, "driver": "GTiff"}
                with rasterio.open(path, "w", **source.meta | grid) as target:
                    target.write(pixels)
            np.savetxt(
                path.with_suffix(".csv"), image.points * shrink, "%.3f", ",", header="x,y", comments=""
            )
        return Survey(
            folder, [factor * length for length in self.size_px], self.polarity, factor * self.match_px
        )


def read_surveys(folder: Path) -> list[Survey]:
    sets = tomllib.loads((folder / "sets.toml").read_text(encoding="utf-8"))
    return [Survey(folder.absolute() / name, **entry) for name, entry in sets.items()]


def blob_detector(survey: Survey, band: int | None, sign: int, threshold: float) -> Detector:
    """scikit-image's `blob_log` on one band of an 8-bit image, or on the mean of all."""

    def detector(image: LabelledImage) -> np.ndarray:
        with image.raster as raster:
            values = raster.read(raster.grid.window).values.astype(np.float32) / 255
        plane = values.mean(axis=0) if band is None else values[band]
        sigmas = (length / 2 / math.sqrt(2) for length in survey.size_px)
        return blob_log(sign * plane, *sigmas, num_sigma=3, threshold=threshold)[:, 1::-1] + 0.5

    return detector


def tune_blobs(survey: Survey) -> tuple[int | None, int, float]:
    """The band, sign and threshold with the best F1 on the training split."""
    images = survey.train[:: math.ceil(len(survey.train) / _BLOB_IMAGES)]
    tried = {}
    for sign in {"bright": [1], "dark": [-1], "auto": [1, -1]}[survey.polarity]:
        for band in (None, *range(len(images[0].raster.bands))):
            for threshold in _BLOB_THRESHOLDS.tolist():
                total = sum(survey.measure(blob_detector(survey, band, sign, threshold), images), Accuracy())
                tried[band, sign, threshold] = total.f1
                if total.count_error > 0.5:
                    break
    return max(tried, key=tried.__getitem__)
