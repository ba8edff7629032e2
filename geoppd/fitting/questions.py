"""Which small squares a person should check next, so that each click teaches the most."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from geoppd.base.window import Window
from geoppd.fitting.patches import CONTEXT, choose_plots, read_plots
from geoppd.fitting.scoring import heat_of, positions
from geoppd.fitting.validation import LEAST_HEAT
from geoppd.fitting.views import VIEW_SIDE, View, views_of
from geoppd.labels import LabelledImage
from geoppd.models.proposing import DefaultModel
from geoppd.network.channels import channels
from geoppd.network.layers import FEATURES
from geoppd.raster import Raster

SIDE = 64
"""Of a square, in working pixels: about eight objects."""
REASONS = ("uncertain", "unlike", "uncertain", "random")
"""Squares are chosen for these reasons in turn."""

_VIEWS = 320
# An object is in doubt about this near the threshold.
_DOUBTFUL_HEAT = 0.15
_LEAST_VALID = 0.25
_LABELLED_PIXELS = 1e6


class Square(NamedTuple):
    """A square to check, in its raster's pixels, and why."""

    raster: Raster
    box: shapely.Polygon
    reason: str


class _Option(NamedTuple):
    raster: Raster
    box: shapely.Polygon
    doubt: float
    look: np.ndarray


def propose_squares(
    images: Sequence[LabelledImage],
    model: DefaultModel,
    count: int,
    *,
    seed: int = 0,
    reasons: Sequence[str] = REASONS,
) -> list[Square]:
    """Up to `count` squares off the labelled ground, the most useful first. Images may have no labels or regions.

    An "uncertain" square has many objects near the model's threshold. An "unlike" one looks least like the labelled
    ground and the squares before it. A "random" one guards against what the model does not know that it misses.
    """
    labelled = {image.raster: shapely.MultiPolygon(image.regions) for image in images}
    rng = np.random.default_rng([seed, sum(len(image.points) + len(image.regions) for image in images)])
    views = views_of(list(labelled), model, max(_VIEWS, count), int(rng.integers(2**31)))
    options = [
        option
        for view in views
        for option in _options(view, model)
        if option.box.intersection(labelled[view.raster]).area < 0.1 * option.box.area
    ]
    if not options:
        return []
    doubt, looks = np.array([each.doubt for each in options]), np.array([each.look for each in options])
    scale = looks.std(axis=0) + 1
    # How unlike the nearest labelled or chosen square each one is.
    novelty = np.linalg.norm((looks - looks.mean(axis=0)) / scale, axis=1) + FEATURES
    for patch in read_plots(
        choose_plots([each for each in images if each.regions], model, SIDE, _LABELLED_PIXELS), model
    ):
        look = _features(patch.planes, model, patch.raster)[patch.fold[::4, ::4] >= 0]
        if len(look):
            novelty = np.minimum(novelty, np.linalg.norm((looks - look.mean(axis=0)) / scale, axis=1))
    squares, is_free = [], np.ones(len(options), bool)
    for turn in range(min(count, len(options))):
        reason = reasons[turn % len(reasons)]
        # Doubt alone would ask about one kind of ground again and again, and novelty alone about empty oddities.
        worth = {
            "uncertain": doubt * novelty**0.5,
            "unlike": novelty * (1 + doubt) ** 0.25,
            "random": rng.random(len(doubt)),
        }
        index = int(np.where(is_free, worth[reason], -1).argmax())
        squares.append(Square(options[index].raster, options[index].box, reason))
        novelty, is_free[index] = (
            np.minimum(novelty, np.linalg.norm((looks - looks[index]) / scale, axis=1)),
            False,
        )
    return squares


def _features(planes: np.ndarray, model: DefaultModel, raster: Raster) -> np.ndarray:
    return model.network.look(channels(planes, model.hints(raster))).features


def _options(view: View, model: DefaultModel) -> list[_Option]:
    objects = view.objects(replace(model, threshold=LEAST_HEAT))
    doubt = np.exp(-(((heat_of(objects, LEAST_HEAT) - model.threshold) / _DOUBTFUL_HEAT) ** 2))
    cells = (positions(objects) - (view.window.left, view.window.top)) // SIDE
    features, grid, options = _features(view.planes, model, view.raster), view.raster.grid, []
    for row, column in np.ndindex(VIEW_SIDE // SIDE, VIEW_SIDE // SIDE):
        top, left = CONTEXT + row * SIDE, CONTEXT + column * SIDE
        valid = ~np.isnan(view.planes[0, top : top + SIDE : 4, left : left + SIDE : 4])
        if valid.mean() >= _LEAST_VALID:
            square = Window(row * SIDE, column * SIDE, (row + 1) * SIDE, (column + 1) * SIDE)
            corners = np.add(
                [square.left, square.top, square.right, square.bottom],
                2 * [view.window.left, view.window.top],
            )
            box = shapely.box(*np.minimum((corners * (2 * view.step)).round(), 2 * [grid.width, grid.height]))
            look = features[top // 4 : (top + SIDE) // 4, left // 4 : (left + SIDE) // 4][valid].mean(axis=0)
            options.append(
                _Option(view.raster, box, float(doubt[(cells == (column, row)).all(axis=1)].sum()), look)
            )
    return options
