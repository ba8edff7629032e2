"""Which ground the labels speak for."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from geoppd.base.errors import GeoppdWarning
from geoppd.fitting.patches import CONTEXT, FOLDS
from geoppd.fitting.scoring import positions
from geoppd.fitting.views import VIEW_SIDE, View, views_of
from geoppd.labels import LabelledImage
from geoppd.models.proposing import DefaultModel
from geoppd.network.channels import VALID, channels
from geoppd.network.outputs import CELL

# In object sizes: a single fact settles the ground this near, a click is on an object this near, and whoever
# clicked has looked this far.
_FACT_REACH, _CLICK_REACH, _LOOKED_REACH = 0.45, 0.75, 2.5
# Labels are taken to be partial if so many clear objects, and this share of the labels' number, have none.
_FEWEST_UNLABELLED, _UNLABELLED_SHARE = 10, 0.35
# Those were left out on purpose if they look unlike the labelled ones, by this many standard deviations, or if
# less than this share of the labelled ones are clear.
_UNLIKE, _NOTICED_SHARE = 3.0, 0.25
_VIEWS_AN_IMAGE = 100


def known_ground(
    images: Sequence[LabelledImage], model: DefaultModel
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """The images with the regions that are complete, and with small regions around each single fact."""
    sorted_out = [
        image if image.is_vouched or not image.regions else _as_far_as_labelled(image, model)
        for image in images
    ]
    if partial := [new.raster.name for new, old in zip(sorted_out, images, strict=True) if new is not old]:
        others = f" and {len(partial) - 1} more images" * (len(partial) > 1)
        warnings.warn(
            f"Many objects in {partial[0]}{others} seem to be without a label, so unlabelled ground is not taken to "
            "be empty. If it is, add --patches all. If you labelled some plots, give them as --patches.",
            GeoppdWarning,
            stacklevel=2,
        )
    facts = [_facts(image, model) for image in sorted_out if len(image.present) + len(image.absent)]
    return [image for image in sorted_out if image.regions], facts


def _as_far_as_labelled(image: LabelledImage, model: DefaultModel) -> LabelledImage:
    """An image that nobody vouched for: whole, or complete near its labels, or a set of single facts."""
    if len(image.points) < FOLDS:
        return image
    sure, size = replace(model, threshold=max(model.sure_evidence, model.threshold)), _size_px(image, model)
    tree, stray, nearby = KDTree(image.points), 0.0, 0.0
    labelled, unlabelled, noticed = [], [], 0
    for view in views_of([image.raster], model, _VIEWS_AN_IMAGE):
        found = positions(view.objects(sure))
        gaps, nearest = tree.query(found * view.step)
        is_clicked, is_stray = gaps < _CLICK_REACH * size, gaps > _LOOKED_REACH * size
        stray, nearby = (
            stray + view.weight * is_stray.sum(),
            nearby + view.weight * (~is_clicked & ~is_stray).sum(),
        )
        # Clicks are often off centre, so the object's own centre stands for one where that is known.
        clicks = image.points / view.step
        clicks[nearest[is_clicked]] = found[is_clicked]
        noticed += is_clicked.sum()
        if len(found):
            looks = _looks(view, model, np.vstack([found[~is_clicked], clicks]))
            unlabelled.append(looks[: (~is_clicked).sum()])
            labelled.append(looks[(~is_clicked).sum() :])
    if stray + nearby <= _FEWEST_UNLABELLED:
        return image
    if noticed < _NOTICED_SHARE * sum(map(len, labelled)) or _are_unlike(
        np.vstack(labelled), np.vstack(unlabelled)
    ):
        return image
    if nearby > max(_FEWEST_UNLABELLED, 2 * _UNLABELLED_SHARE * len(image.points)):
        return replace(image, regions=[], present=image.points, present_classes=image.classes)
    if stray > max(_FEWEST_UNLABELLED, _UNLABELLED_SHARE * len(image.points)):
        # Grown to close the gaps in a colony, and shrunk so as not to reach past where the labelling stopped.
        grown = _discs(image.points, 2 * _LOOKED_REACH * size)
        return replace(image, regions=_parts_on(image, grown.buffer((1 - 2 * _LOOKED_REACH) * size)))
    return image


def _looks(view: View, model: DefaultModel, points: np.ndarray) -> np.ndarray:
    """The tone and colour at each of the points that lie in the view, over two sizes of spot."""
    points = points - (view.window.left, view.window.top)
    x, y = ((points[((points >= 0) & (points < VIEW_SIDE)).all(axis=1)] + CONTEXT) // CELL).astype(int).T
    seen = channels(view.planes, model.hints(view.raster))[:VALID].astype(np.float32)
    return np.vstack([ndimage.uniform_filter(seen, side, axes=(1, 2))[:, y, x] for side in (2, 4)]).T


def _are_unlike(one: np.ndarray, other: np.ndarray) -> bool:
    """By Mahalanobis's distance between the two means, less what chance gives."""
    if min(len(one), len(other)) < FOLDS:
        return False
    scatter = np.cov(np.vstack([one - one.mean(axis=0), other - other.mean(axis=0)]).T)
    gap = one.mean(axis=0) - other.mean(axis=0)
    squared = gap @ np.linalg.solve(scatter + np.diag(0.1 * scatter.diagonal() + 1), gap)
    return bool(squared - len(gap) * (1 / len(one) + 1 / len(other)) > _UNLIKE**2)


def _facts(image: LabelledImage, model: DefaultModel) -> LabelledImage:
    spots = _discs(np.vstack([image.present, image.absent]), _FACT_REACH * _size_px(image, model))
    return replace(
        image, points=image.present, classes=image.present_classes, regions=_parts_on(image, spots)
    )


def _size_px(image: LabelledImage, model: DefaultModel) -> float:
    step, size = model.working_scale(image.raster.grid)
    return math.sqrt(math.prod(step) * math.prod(size))


def _discs(points: np.ndarray, radius: float) -> shapely.Geometry:
    return shapely.union_all(shapely.buffer(shapely.points(points), radius, quad_segs=3))


def _parts_on(image: LabelledImage, ground: shapely.Geometry) -> list[shapely.Polygon]:
    parts = shapely.get_parts(
        ground.intersection(shapely.box(0, 0, image.raster.grid.width, image.raster.grid.height))
    )
    return [part for part in parts if part.area > 0]
