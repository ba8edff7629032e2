"""Labelled surveys for the accuracy benchmarks: reading them, thinning their labels, and a tuned `blob_log`."""

import argparse
import math
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import shapely
from scipy import ndimage
from skimage.feature import blob_log

import geoppd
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
    classes: Sequence[str] = ()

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

    def few_labels(self, count: int, seed: int) -> list[LabelledImage]:
        """The training images with random square patches that hold `count` labels, or as many as there are."""
        area = sum(math.prod(image.raster.grid.window.shape) for image in self.train)
        side = round(math.sqrt(_LABELS_A_PATCH * area / sum(len(image.points) for image in self.train)))
        cells = [(image, cell) for image in self.train for cell in image.raster.grid.window.cells(side, side)]
        boxes: dict[LabelledImage, list[shapely.Polygon]] = {}
        for index in np.random.default_rng(seed).permutation(len(cells)):
            image, cell = cells[index]
            cell = cell.intersection(image.raster.grid.window)
            box = shapely.box(cell.left, cell.top, cell.right, cell.bottom)
            inside = int(shapely.intersects_xy(box, image.points).sum())
            if inside <= count:
                boxes.setdefault(image, []).append(box)
                count -= inside
            if count == 0:
                break
        return [within(image, own) for image, own in boxes.items()]


def within(image: LabelledImage, boxes: Sequence[shapely.Polygon]) -> LabelledImage:
    """The image as if only these boxes had been labelled."""
    area = shapely.union_all(boxes)
    kept = shapely.intersects_xy(area, image.points)
    classes = None if image.classes is None else image.classes[kept]
    return replace(image, points=image.points[kept], classes=classes, regions=list(shapely.get_parts(area)))


def without_classes(images: Iterable[LabelledImage]) -> list[LabelledImage]:
    return [replace(image, classes=None) for image in images]


def detected(image: LabelledImage, **options: Any) -> geopandas.GeoDataFrame:
    with image.raster as raster:
        return geoppd.detect(raster, workers=1, **options)


def centres(objects: geopandas.GeoDataFrame) -> np.ndarray:
    return objects[["x_px", "y_px"]].to_numpy()


def figure(each: Iterable[Accuracy]) -> str:
    total = sum(each, Accuracy())
    return f"{total.f1:.3f} ({total.count_error:+.0%})"


def print_table(title: str, columns: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]]) -> None:
    def line(cells: Sequence[str]) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    print(f"\n{title}\n")
    line(header := ["", *columns])
    line(["---"] * len(header))
    for name, cells in rows:
        line([name, *cells])


def parse_arguments(description: str, parts: Sequence[str], **more: dict[str, Any]) -> argparse.Namespace:
    """The command line that the accuracy benchmarks share, with `surveys` read."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("surveys", type=Path, metavar="SURVEYS")
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="only these")
    for name, keywords in more.items():
        parser.add_argument(f"--{name}", **keywords)
    options = parser.parse_args()
    options.surveys = [
        each for each in read_surveys(options.surveys) if each.name in (options.sets or [each.name])
    ]
    return options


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
