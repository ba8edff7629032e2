"""How accurate geoppd is with no labels: ``python benchmarks/accuracy.py SURVEYS``.

SURVEYS holds sets.toml, which gives each set's size_px, polarity and match_px, and a folder for each set with
train/ and test/ in it. All figures come from test/. geoppd is told the size of the objects and nothing else.
Each figure is F1, with the error of the total count in brackets.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import geopandas
import numpy as np
from accuracy_surveys import (
    Survey,
    blob_detector,
    centres,
    detected,
    figure,
    parse_arguments,
    print_table,
    tune_blobs,
)
from scipy.spatial import KDTree

from geoppd.labels import LabelledImage

# Ground this many object lengths from every label is taken to be empty.
EMPTY_LENGTHS = 5


@cache
def objects_in(image: LabelledImage, size_px: tuple[float, ...], **options: Any) -> geopandas.GeoDataFrame:
    return detected(image, size=[f"{length:g}px" for length in size_px], **options)


def scored(factor: float = 1.0, **options: Any) -> Callable[[Survey], str]:
    def cell(survey: Survey) -> str:
        size = tuple(factor * length for length in survey.size_px)
        return figure(survey.measure(lambda image: centres(objects_in(image, size, **options))))

    return cell


def doubted(survey: Survey) -> str:
    """How many of the images with objects get a doubt beside their count."""
    runs = [objects_in(image, tuple(survey.size_px)) for image in survey.test if len(image.points)]
    return f"{sum(bool(run.attrs['geoppd']['summary']['doubt']) for run in runs)} of {len(runs)}"


def false_alarms(survey: Survey) -> str:
    """A megapixel, on valid ground far from every label, and the megapixels that were measured."""
    alarms = pixels = 0
    for image in survey.test:
        with image.raster as raster:
            valid = raster.read(raster.grid.window).valid
        ys, xs = np.nonzero(
            np.ones(raster.grid.window.shape, bool)[::4, ::4] if valid is None else valid[::4, ::4]
        )
        places = 4.0 * np.column_stack([xs, ys]), centres(objects_in(image, tuple(survey.size_px)))
        ground, found = (
            KDTree(image.points).query(each)[0] > EMPTY_LENGTHS * survey.size_px[1] for each in places
        )
        alarms, pixels = alarms + found.sum(), pixels + 16 * ground.sum()
    return f"{alarms / pixels * 1e6:.0f} ({pixels / 1e6:.1f})" if pixels > 1e5 else ""


PARTS: dict[str, dict[str, Callable[[Survey], str]]] = {
    "default": {"No labels": scored(), "Images with a doubt": doubted},
    "size": {f"Size given {factor} times too large": scored(factor) for factor in (0.7, 1.4)},
    "solver": {
        "Every candidate, with no solver": scored(max_overlap=0.99),
        "The greedy solver": scored(solver="greedy"),
    },
    "empty": {"False alarms a megapixel (megapixels)": false_alarms},
    "blobs": {
        "`blob_log`, tuned on train": lambda each: figure(
            each.measure(blob_detector(each, *tune_blobs(each)))
        )
    },
}

if __name__ == "__main__":
    options = parse_arguments(__doc__, list(PARTS))
    rows = (
        (name, map(cell, options.surveys)) for part in options.parts for name, cell in PARTS[part].items()
    )
    print_table("With no labels", [survey.name for survey in options.surveys], rows)
