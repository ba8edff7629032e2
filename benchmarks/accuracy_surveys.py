"""Labelled surveys for the accuracy benchmark: reading them, thinning their labels, and a tuned `blob_log`."""

import math
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import itemgetter
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.enums import Resampling
from scipy import ndimage
from skimage.feature import blob_log

from geoppd.labels import LabelledImage, read_labels
from geoppd.results.matching import Accuracy, accuracy, match_points

Detector = Callable[[LabelledImage], np.ndarray]
"""Gives the x and y of each object in an image."""

_LABELS_A_PATCH = 10
_BLOB_SCALES = 0.5, 0.7, 0.85, 1.0, 1.2, 1.5
_BLOB_IMAGES = 14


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

    def measure(self, detector: Detector) -> list[Accuracy]:
        """The accuracy on each image of the test split."""
        return [accuracy(detector(image), image.points, self.match_px) for image in self.test]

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

    def write_resampled_test(self, factor: float, folder: Path) -> Survey:
        """The georeferenced test split at `factor` times its resolution."""
        (folder / "test").mkdir()
        for image in self.test:
            path = folder / "test" / f"{Path(image.raster.path).stem}.tif"
            with rasterio.open(image.raster.path) as source:
                height, width = (round(factor * length) for length in source.shape)
                pixels = source.read(out_shape=(source.count, height, width), resampling=Resampling.average)
                shrink = width / source.width, height / source.height
                transform = source.transform @ ~Affine.scale(*shrink)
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


def _plane(image: LabelledImage, band: int | None, sign: int) -> np.ndarray:
    """One band, or the mean of all, with the objects bright."""
    with image.raster as raster:
        values = raster.read(raster.grid.window).values.astype(np.float32)
    return sign * (values.mean(axis=0) if band is None else values[band])


def _sigmas(survey: Survey, scale: float) -> np.ndarray:
    return np.linspace(*survey.size_px, 3) * scale / 2 / math.sqrt(2)


def blob_detector(survey: Survey, band: int | None, sign: int, scale: float, threshold: float) -> Detector:
    """scikit-image's `blob_log`, for blobs of `scale` times the survey's sizes."""
    low, _, high = _sigmas(survey, scale)
    return lambda image: blob_log(_plane(image, band, sign), low, high, 3, threshold)[:, 1::-1] + 0.5


def tune_blobs(survey: Survey) -> tuple[int | None, int, float, float]:
    """The band, sign, scale and threshold with the best F1 on the training split."""
    images = survey.train[:: math.ceil(len(survey.train) / _BLOB_IMAGES)]
    signs = {"bright": [1], "dark": [-1], "auto": [1, -1]}[survey.polarity]
    bands = [None, *range(len(images[0].raster.bands))]

    def best_of(settings: Iterable[tuple[int | None, int, float]]) -> tuple[int | None, int, float, float]:
        _, threshold, chosen = max(
            ((*_best_threshold(survey, images, *each), each) for each in settings), key=itemgetter(0)
        )
        return *chosen, threshold

    band, sign, _, _ = best_of(product(bands, signs, [1.0]))
    return best_of(product([band], [sign], _BLOB_SCALES))


def _best_threshold(
    survey: Survey, images: list[LabelledImage], band: int | None, sign: int, scale: float
) -> tuple[float, float]:
    """The best F1 and its threshold, from the peaks of the response that `blob_log` thresholds."""
    strengths, hits = [], []
    for image in images:
        plane = _plane(image, band, sign)
        response = np.stack(
            [-ndimage.gaussian_laplace(plane, each) * each**2 for each in _sigmas(survey, scale)]
        )
        is_peak = (response == ndimage.maximum_filter(response, 3)) & (response > 0)
        order = np.argsort(-response[is_peak])
        matched, _ = match_points(np.argwhere(is_peak)[order, :0:-1] + 0.5, image.points, survey.match_px)
        strengths.append(response[is_peak][order])
        hits.append(np.isin(np.arange(len(order)), matched))
    strength = np.concatenate(strengths)
    order = np.argsort(-strength)
    labels = sum(len(image.points) for image in images)
    f1 = 2 * np.cumsum(np.concatenate(hits)[order]) / (np.arange(1, len(order) + 1) + labels)
    return float(f1.max()), float(strength[order[f1.argmax()]])
