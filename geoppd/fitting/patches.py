"""The labelled ground, cut into patches that are read on a model's working grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import shapely

from geoppd.base.errors import InputError
from geoppd.base.tables import fold
from geoppd.base.window import Window
from geoppd.labels import LabelledImage
from geoppd.models.model import Model
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid

FOLDS = 4
CONTEXT = 32
"""Working pixels read around a patch. They are seen, but nothing is assumed of them."""
FEWEST_LABELS = 10

_BORDER = 4
_FEWEST_BLOCKS = 2 * FOLDS
# When there is more ground than can be used, at most this share of what is kept has no label.
_EMPTY_SHARE = 0.3


class Plot(NamedTuple):
    """A window of image pixels, the labels in it, and how many plots like it it stands for."""

    image: LabelledImage
    window: Window
    points: np.ndarray
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Patch:
    """A plot on a working grid.

    Attributes
    ----------
    planes
        (planes, rows, columns), with `CONTEXT` on each side, NaN where masked.
    fold
        (rows, columns): the fold of each pixel of this plot that is valid and labelled, and -1 elsewhere.
    points
        The labels on that ground: x and y in the pixels of `planes`.
    kinds
        The number of each one's class among the model's, or -1.
    neighbours
        Labels just outside that ground.
    corner
        The x and y of the planes' first pixel on the working grid.
    """

    plot: Plot
    planes: np.ndarray
    fold: np.ndarray
    points: np.ndarray
    kinds: np.ndarray
    neighbours: np.ndarray
    corner: tuple[int, int]

    @property
    def raster(self) -> Raster:
        return self.plot.image.raster

    def fold_at(self, points: np.ndarray) -> np.ndarray:
        x, y = points.astype(int).T
        return self.fold[y, x]

    def fold_near(self, points: np.ndarray) -> np.ndarray:
        """Like `fold_at`, but a point within a few pixels of the labelled ground gets a fold from there."""
        steps = [(0, 0), *product((-_BORDER, _BORDER), repeat=2)]
        folds = np.array([self.fold_at(points + step) for step in steps])
        return np.where(folds[0] >= 0, folds[0], folds.max(axis=0))


def choose_plots(images: Sequence[LabelledImage], model: Model, side: int, pixels: float) -> list[Plot]:
    """Plots about `side` working pixels wide. If they hold over `pixels`, a weighted sample of them."""
    plots, areas = [], []
    for image in images:
        step, _ = model.working_scale(image.raster.grid)
        for plot in _plots_of(image, math.ceil(side * max(step))):
            plots.append(plot)
            areas.append(math.prod(length / max(step) + CONTEXT for length in plot.window.shape))
    area, is_empty = np.array(areas), np.array([len(plot.points) == 0 for plot in plots], bool)
    for_empty = max(_EMPTY_SHARE * pixels, pixels - area[~is_empty].sum())
    for_labelled = pixels - min(for_empty, area[is_empty].sum())
    weights = np.zeros(len(plots))
    for kind, allowed in ((is_empty, for_empty), (~is_empty, for_labelled)):
        if kind.any():
            members = np.flatnonzero(kind)
            count = min(math.ceil(len(members) * allowed / area[kind].sum()), len(members))
            weights[np.random.default_rng(0).choice(members, count, replace=False)] = len(members) / count
    return [plot._replace(weight=weight) for plot, weight in zip(plots, weights, strict=True) if weight]


def _plots_of(image: LabelledImage, side: int) -> list[Plot]:
    """The labelled part of each cell of a lattice over the image."""
    grid = image.raster.grid
    # Equal cells, so that no sliver is left at the edge.
    height, width = (math.ceil(length / math.ceil(length / side)) for length in grid.window.shape)
    parts: dict[Window, list[shapely.Geometry]] = {}
    for region in image.regions:
        for cell in _window_around(region).cells(height, width):
            part = region.intersection(shapely.box(cell.left, cell.top, cell.right, cell.bottom))
            if part.area >= 1:
                parts.setdefault(cell, []).append(part)
    points = _on_pixels(image)
    points = points[np.argsort(points[:, 1], kind="stable")]
    plots = []
    for cell in sorted(parts):
        window = _window_around(shapely.GeometryCollection(parts[cell])).intersection(cell)
        row = points[slice(*np.searchsorted(points[:, 1], (window.top, window.bottom)))]
        plots.append(Plot(image, window, row[(row[:, 0] >= window.left) & (row[:, 0] < window.right)]))
    return plots


def _on_pixels(image: LabelledImage) -> np.ndarray:
    """The labels, with those on the far edges moved into the last pixel."""
    return np.minimum(image.points, np.subtract((image.raster.grid.width, image.raster.grid.height), 0.01))


def _window_around(shape: shapely.Geometry) -> Window:
    left, top, right, bottom = shape.bounds
    return Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))


def read_patches(
    plots: Sequence[Plot], model: Model, classes: Sequence[str] = (), fewest: int | None = None
) -> list[Patch]:
    """The model's planes of each plot, with the labelled ground dealt into folds."""
    patches = read_plots(plots, model, classes)
    if (labels := sum(len(patch.points) for patch in patches)) < (fewest or FEWEST_LABELS):
        raise InputError(
            f"Only {labels} labels lie on valid pixels of the labelled ground, and at least {FEWEST_LABELS} "
            "are needed. Label more objects; about fifty make a good start."
        )
    return _deal_folds(patches)


def read_plots(plots: Sequence[Plot], model: Model, classes: Sequence[str] = ()) -> list[Patch]:
    """The model's planes of each plot, with all the labelled ground in fold 0."""
    patches = []
    for image, own in groupby(plots, lambda plot: plot.image):
        with image.raster as raster:
            step, _ = model.working_scale(raster.grid)
            grid = WorkingGrid(raster, model.for_bands(raster).weights, step)
            patches += [_read(plot, grid, classes) for plot in own]
    return patches


def _read(plot: Plot, grid: WorkingGrid, classes: Sequence[str]) -> Patch:
    step = np.array(grid.step)
    core = Window(*(round(side / grid.step[1 - axis % 2]) for axis, side in enumerate(plot.window)))
    # Sides are multiples of 16, as in a run, to suit a network's strides.
    height, width = (max(-(-length // 16), 1) * 16 for length in core.shape)
    window = Window(core.top, core.left, core.top + height, core.left + width).padded(CONTEXT)
    planes, corner = grid.read(window), (window.left, window.top)

    known = np.zeros(window.shape, bool)
    area = shapely.MultiPolygon(plot.image.regions)
    shapely.prepare(area)
    if area.covers(shapely.box(plot.window.left, plot.window.top, plot.window.right, plot.window.bottom)):
        known[core.slices_in(window)] = True
    else:
        y, x = np.mgrid[core.top : core.bottom, core.left : core.right] + 0.5
        known[core.slices_in(window)] = shapely.intersects_xy(area, x * step[0], y * step[1])
    known &= ~np.isnan(planes[0])

    points = np.minimum(plot.image.points / step, np.subtract(grid.window.shape[::-1], 0.01)) - corner
    near = np.flatnonzero(((points >= 0) & (points < window.shape[::-1])).all(axis=1))
    is_own = known[points[near, 1].astype(int), points[near, 0].astype(int)]
    own, numbers = near[is_own], {fold(name): number for number, name in enumerate(classes)}
    names = (
        [plot.image.only_class or ""] * len(own) if plot.image.classes is None else plot.image.classes[own]
    )
    kinds = np.array([numbers.get(fold(name), -1) for name in names], int)
    return Patch(plot, planes, known.astype(np.int8) - 1, points[own], kinds, points[near[~is_own]], corner)


def _deal_folds(patches: list[Patch]) -> list[Patch]:
    """Give each fold about as many labels: whole images if there are many, else ever smaller blocks.

    Neighbouring ground is alike, so the larger the parts, the better a fold stands for ground not yet seen.
    """
    images = {
        image: index for index, image in enumerate(dict.fromkeys(patch.plot.image for patch in patches))
    }
    for side in (None, 512, 128, 64, 32, 16, 8):
        blocks, count = [], 0
        for patch in patches:
            if side is None:
                blocks.append(np.broadcast_to(images[patch.plot.image], patch.fold.shape))
            else:
                rows, columns = (
                    np.maximum(np.arange(length) - CONTEXT, 0) // side for length in patch.fold.shape
                )
                blocks.append((count + rows[:, None] * (columns[-1] + 1) + columns).astype(np.int32))
            count = max(count, int(blocks[-1][-1, -1]) + 1)
        at_labels = [
            block[*patch.points.astype(int).T[::-1]] for patch, block in zip(patches, blocks, strict=True)
        ]
        labels = np.bincount(np.concatenate(at_labels), minlength=count)
        if np.count_nonzero(labels) >= _FEWEST_BLOCKS and labels.max() <= 0.4 * labels.sum():
            break
    folds, totals = (np.arange(count) % FOLDS).astype(np.int8), np.zeros(FOLDS)
    for block in np.argsort(-labels, kind="stable")[: np.count_nonzero(labels)]:
        folds[block] = totals.argmin()
        totals[folds[block]] += labels[block]
    return [
        replace(patch, fold=np.where(patch.fold < 0, patch.fold, folds[block]))
        for patch, block in zip(patches, blocks, strict=True)
    ]
