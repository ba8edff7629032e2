"""The other things that a file's numbers could mean, each with what to tell the user if they do."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from geoppd.labels.marks import Marks, Points
from geoppd.labels.placement import TURNED, map_to_pixels
from geoppd.labels.tags import Tags
from geoppd.raster import PixelGrid
from geoppd.raster.grid import PHOTO_TRANSFORM

_USUAL_FACTORS = (1 / 4, 1 / 3, 1 / 2, 4 / 3, 3 / 2, 2, 5 / 2, 3, 4, 5, 8, 10, 16, 20)
_USUAL_LONG_SIDES = (256, 416, 512, 640, 800, 1000, 1024, 1280, 1600, 1920, 2000, 2048, 4000, 4096)
_SEARCH_STEP_PX = 3
_MOST_SCALES = 1500
_LONGEST_SHIFT_PX = 48


class Reading(NamedTuple):
    cause: str
    xy: Points
    """Where the labels would lie, in pixels."""
    box: float = np.inf
    """If the labels only move within their boxes, the side of those."""
    is_likely: bool = False
    """Whether the file gives no more reason for its own reading than for this one."""


def other_readings(placed: Marks, grid: PixelGrid, tags: Tags) -> Iterator[Reading]:
    """Where two give the same places, the first is the likelier cause."""
    if placed.sizes is not None and placed.sizes.any():
        yield from _boxes(placed, placed.sizes)
    # A layer on a map is where its coordinates say. On a plain photo, a script may have made it from pixels.
    if placed.space != "map" or grid.crs is None:
        yield from _turns(placed, (grid.width, grid.height), tags)
        yield from _units(placed.xy, grid, tags)


def _boxes(placed: Marks, sizes: Points) -> Iterator[Reading]:
    xy, box = placed.xy, float(np.median(np.abs(sizes)))
    corners = {"top left": (1, 1), "bottom left": (1, -1)}
    for corner, direction in corners.items():
        cause = (
            f"x and y seem to be the {corner} corner of each box, and not its centre: move them by half the "
            "width and height."
        )
        if placed.may_be_corner:
            cause += " If they are centres after all, call the columns x_centre and y_centre."
        yield Reading(cause, xy + sizes * direction / 2, box, placed.may_be_corner and corner == "top left")
    yield Reading(
        "What the format takes for the top left corner of each box seems to be its centre.",
        xy - sizes / 2,
        box,
    )
    if placed.space != "map":
        first, second = xy - sizes / 2, xy + sizes / 2
        yield Reading(
            "Each box seems to be given by two corners, and not by a corner, a width and a height.",
            (first + sizes) / 2,
        )
        yield Reading(
            "Each box seems to be given by a corner, a width and a height, and not by two corners.",
            first + second / 2,
        )


def _turns(placed: Marks, size: tuple[int, int], tags: Tags) -> Iterator[Reading]:
    xy = placed.xy
    if tags.orientation != 1 and not placed.is_turned:
        yield Reading(TURNED, tags.to_stored(xy, size))
    elif tags.orientation != 1:
        shown = tags.to_shown(xy, size)
        cause = "They were made on the stored pixels, ignoring the photo's EXIF orientation. Remove that tag from it."
        yield Reading(cause, shown / size[::-1] * size if tags.swaps_sides else shown)
    rotated = "They seem to have been made on a copy that was rotated {}, perhaps by an EXIF orientation."
    causes = {
        4: "y seems to be flipped: it should run down from 0 at the top of the image, and not up from the bottom.",
        2: "x seems to be flipped: it should run right from 0 at the left of the image.",
        3: rotated.format("half a turn"),
        5: "x and y seem to be swapped: x is the column, and comes first.",
        6: rotated.format("a quarter turn clockwise"),
        8: rotated.format("a quarter turn anticlockwise"),
        7: "x and y seem to be both swapped and flipped.",
    }
    for orientation, cause in causes.items():
        # Fractions are of the other side once they are swapped.
        stretch = np.divide(size[::-1], size) if orientation > 4 and placed.space == "fractions" else 1
        yield Reading(cause, Tags(orientation).to_stored(xy * stretch, size))


def _units(xy: Points, grid: PixelGrid, tags: Tags) -> Iterator[Reading]:
    size = np.array([grid.width, grid.height])
    for whole, name in ((100, "percentages"), (1000, "thousandths")):
        yield Reading(
            f"They seem to be {name} of the image's width and height: convert them to pixels.",
            xy * size / whole,
        )
    if grid.transform != PHOTO_TRANSFORM:
        cause = "They seem to be in map units, and not pixels: call the columns easting and northing."
        yield Reading(cause, map_to_pixels(xy, None, grid))
    for unit, metres in {"metres": 1, "centimetres": 0.01}.items() if grid.pixel_size else ():
        pixels = xy * metres / np.array(grid.pixel_size)
        cause = f"They seem to be {unit} on the ground from the image's corner (map units): convert them to pixels."
        yield Reading(cause, pixels)
        yield Reading(f"{cause} y runs up, too.", Tags(4).to_stored(pixels, (grid.width, grid.height)))
    calibrations = (tags.pixels_a_unit[0], 1 / tags.pixels_a_unit[0]) if tags.pixels_a_unit != (1, 1) else ()
    for factor in (*calibrations, *_USUAL_FACTORS, *(size.max() / side for side in _USUAL_LONG_SIDES)):
        if factor != 1:
            yield _scaled(xy, factor)
    for side in _USUAL_LONG_SIDES if grid.width != grid.height else ():
        cause = (
            f"They seem to have been made on a copy that was scaled to {side} x {side} px: give that copy."
        )
        yield Reading(cause, xy * size / side)


def _scaled(xy: Points, factor: float) -> Reading:
    return Reading(
        "They seem to have been made on a scaled copy of another size, or to be in calibrated units and not pixels: "
        f"multiply them by about {factor:.4g}.",
        xy * factor,
    )


def searched_readings(placed: Marks, grid: PixelGrid) -> Iterator[Reading]:
    """Every small shift and, where the image is small enough to try them all, every scale."""
    steps = range(-_LONGEST_SHIFT_PX, _LONGEST_SHIFT_PX + 1, _SEARCH_STEP_PX)
    for x, y in product(steps, steps):
        yield Reading(
            f"They seem to be offset, and fit when shifted by about {x:+} px in x and {y:+} px in y. They may be the "
            "corners of boxes, or come from a GPS, another flight or a cropped copy.",
            placed.xy + np.array([x, y]),
        )
    farthest = np.maximum(placed.xy.max(axis=0), 1e-3)
    step, largest = _SEARCH_STEP_PX / farthest.max(), ((grid.width, grid.height) / farthest).min()
    if (placed.space != "map" or grid.crs is None) and largest / step <= _MOST_SCALES:
        for factor in np.arange(min(1, largest) / 2, largest + step, step):
            yield _scaled(placed.xy, factor)
