"""The objects' size, when the user gives labels and no size."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from geoppd.base.errors import InputError
from geoppd.base.units import MAX_SIZE_RATIO, MIN_WIDTH_PX, Length, ObjectSize
from geoppd.base.window import Window
from geoppd.fitting.patches import CONTEXT
from geoppd.fitting.scoring import candidates_in, heat_of, positions
from geoppd.fitting.validation import LEAST_HEAT
from geoppd.labels import LabelledImage
from geoppd.models.proposing import DefaultModel
from geoppd.network.layers import OBJECT_PX
from geoppd.raster.plane import WorkingGrid

_CLICKS, _FEWEST_SEEN = 48, 3
# The network forgives a size that is 1.4 times out, so these sizes in pixels leave no gap.
_SIZES_TRIED = [4 * 1.6**power for power in range(10)]
_NEAR_PX = 3.0
_FEW_PX = 6.0
# The narrowest and the longest object that count: a few are always odd.
_TAIL = 0.15


def measure_size(images: Sequence[LabelledImage], bands: Sequence[str]) -> ObjectSize:
    """In pixels: from the labels' boxes or, for clicks, from the ellipses that the default network sees on them."""
    boxes = [image.extents for image in images if image.extents is not None]
    if 0 < sum(map(len, boxes)) == sum(len(image.points) for image in images):
        widths, lengths = np.sort(np.vstack(boxes), axis=1).T
    else:
        widths, lengths = _seen_on_clicks(images, bands)
    width = max(float(np.quantile(widths, _TAIL)), MIN_WIDTH_PX)
    length = np.clip(np.quantile(lengths, 1 - _TAIL), width, 0.95 * MAX_SIZE_RATIO * width)
    return ObjectSize(*(Length(float(f"{side:.3g}"), "px") for side in (width, length)))


def _seen_on_clicks(images: Sequence[LabelledImage], bands: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The widths and lengths at the scale at which the network is surest of the clicks, and at its two neighbours."""
    clicks = [np.vstack([image.points, image.present]) for image in images]
    every = max(sum(map(len, clicks)) / _CLICKS, 1)
    ends = np.cumsum([len(each) for each in clicks])
    chosen = np.arange(0, ends[-1], every).astype(int)
    samples = [
        (image, own[chosen[(chosen >= end - len(own)) & (chosen < end)] - end])
        for image, own, end in zip(images, clicks, ends, strict=True)
    ]
    # Objects are not much larger than the gaps between them.
    gaps = np.concatenate([KDTree(own).query(own, 2)[0][:, 1] for own in clicks])
    largest = 3 * np.quantile(gaps, 0.25, method="lower") if len(gaps) else 0
    tables: list[np.ndarray] = []
    for size in [size for size in _SIZES_TRIED if size <= max(largest, _SIZES_TRIED[1])]:
        pair = ObjectSize(Length(size / math.sqrt(2), "px"), Length(size * math.sqrt(2), "px"))
        model = DefaultModel.of_bands(bands, size=pair, threshold=LEAST_HEAT)
        tables.append(
            np.vstack([np.empty((0, 3)), *(_look(image, own, model) for image, own in samples if len(own))])
        )
    heat, widths, lengths = np.transpose(tables, (2, 0, 1))
    best = int(heat.sum(axis=1).argmax())
    weight = heat**4 * (np.abs(np.arange(len(heat)) - best) <= 1)[:, None]
    seen = weight.max(axis=0) > 0.2**4
    if seen.sum() < max(_FEWEST_SEEN, 0.2 * len(chosen)):
        raise InputError(
            "The objects' size cannot be told from these labels. Give it, as in --size 25cm 45cm."
        )
    widths, lengths = (np.average(each[:, seen], 0, weight[:, seen]) for each in (widths, lengths))
    # Enlarging adds no detail, and ellipses of a few pixels come out too small, so they are drawn halfway up.
    growth = max(_FEW_PX / np.median(np.sqrt(widths * lengths)), 1) ** 0.5
    # The network draws long bodies too short, and a little too wide.
    stretch = (lengths / widths) ** 0.2
    return growth * widths / np.sqrt(stretch), growth * lengths * stretch


def _look(image: LabelledImage, clicks: np.ndarray, model: DefaultModel) -> np.ndarray:
    """For each click, the heat, width and length in image pixels of the strongest candidate on it."""
    table = np.zeros((len(clicks), 3))
    with image.raster as raster:
        step, _ = model.working_scale(raster.grid)
        grid = WorkingGrid(raster, model.for_bands(raster).weights, step)
        for row, (x, y) in zip(table, clicks / step, strict=True):
            window = Window(int(y), int(x), int(y), int(x)).padded(2 * int(OBJECT_PX))
            found = candidates_in(grid.read(window.padded(CONTEXT)), window, model, raster)
            found = found.compress(np.hypot(*(positions(found) - (x, y)).T) < _NEAR_PX)
            if len(found):
                best = found[[found["energy"].argmin()]]
                row[:] = (
                    heat_of(best, LEAST_HEAT)[0],
                    2 * step[0] * best["minor"][0],
                    2 * step[0] * best["major"][0],
                )
    return table
