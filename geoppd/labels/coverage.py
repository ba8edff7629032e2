"""Whether labels without patches seem to cover their image. `evaluate` has nothing else to go by."""

import warnings

import numpy as np

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.labels.marks import Marks, Points
from geoppd.raster import PixelGrid

MIN_COVERAGE = 0.25
SPREAD_COVERAGE = 0.7
"""Labels are spread over an image if they cover this much of what scattered ones would."""
_FEWEST_TO_JUDGE = 18
# Images above these sizes are seldom labelled throughout. People click through whole photos and tiles, but in a
# GIS they pick patches.
WHOLE_PHOTO_PIXELS = 50_000_000
WHOLE_MOSAIC_PIXELS = 5_000_000
WHOLE_IN_GIS_PIXELS = 1_100_000
_REMEDY = (
    "Give the labelled ground as polygons with --patches FILE or, if every object in the image is labelled, "
    "--patches all."
)


def check_rest_is_empty(labels: Points, detections: Points, grid: PixelGrid, image: str) -> None:
    """Refuse labels that keep to one part of a mosaic while much is detected elsewhere: their author stopped there."""
    pixels = grid.width * grid.height
    if len(labels) < _FEWEST_TO_JUDGE or pixels <= WHOLE_IN_GIS_PIXELS:
        return
    sides = np.ptp(labels, axis=0)
    low, high = labels.min(axis=0) - sides / 20, labels.max(axis=0) + sides / 20
    beyond = int(((detections < low) | (detections > high)).any(axis=1).sum())
    if sides.prod() <= pixels / 2 and beyond > len(labels) / 2:
        raise InputError(
            f"The {len(labels):,} labels lie within {sides.prod() / pixels:.0%} of {image}, and {beyond:,} detections "
            f"lie beyond them, where nothing says that anyone looked. {_REMEDY}"
        )


def check_labelled_throughout(
    marks: Marks, points: Points, grid: PixelGrid, image: str, *, is_alone: bool
) -> None:
    """Refuse labels that leave much of an image blank, when no patches say what was labelled.

    Nothing tells a colony on empty ground from a few labelled patches, and the wrong guess makes false alarms of
    the unlabelled birds. A doubtful case only warns. An image that is not `is_alone` is one of a set of tiles or
    photos, which people label whole.
    """
    limit = WHOLE_PHOTO_PIXELS if grid.crs is None else WHOLE_MOSAIC_PIXELS
    is_large = grid.width * grid.height > (WHOLE_IN_GIS_PIXELS if marks.space == "map" else limit)
    is_from_gis = marks.space == "map" and grid.crs is not None and marks.result is None
    if not is_large and not (is_from_gis and is_alone and len(points) >= _FEWEST_TO_JUDGE):
        return
    # About two labels a cell if they were spread evenly, so that few labels are not mistaken for bunched
    # ones.
    side = int(np.clip(np.sqrt(len(points) / 2), 2, 16))
    counts = np.histogramdd(points, bins=side, range=[(0, grid.width), (0, grid.height)])[0]
    coverage = (counts > 0).mean()
    # The share of the cells that as many labels would fill, if they were scattered over the whole image.
    scattered = 1 - (1 - side**-2) ** len(points)
    is_bunched = is_large and coverage <= MIN_COVERAGE
    if not is_bunched and (marks.result is not None or coverage >= SPREAD_COVERAGE * scattered):
        return
    message = (
        f"The labels in {marks.origin} cover about {coverage:.0%} of {image}, and nothing says whether "
        f"the rest is empty or was not looked at. {_REMEDY}"
    )
    if is_bunched:
        raise InputError(message)
    warnings.warn(f"{message} For now the rest counts as empty.", GeoppdWarning, stacklevel=2)
