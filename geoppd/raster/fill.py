"""Telling a fill colour from imagery that happens to have the same colour.

Black or white may be a collar, a saturated bird, snow, or the background of the whole image. Two questions
sort them out. Is the colour a fill in this image at all: declared as nodata, or found by `find_collars`? If
so, which of its pixels are fill: `fill_mask` takes those that form runs too long for an object.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from geoppd.raster.blocks import ALIGNMENT as CELL
from geoppd.raster.source import Pixels
from geoppd.window import Window

# In 8-bit levels: JPEG shifts a flat colour by a few, and rings by tens within a macroblock of an edge.
_DRIFT = 3
_TRACE = 8
_RINGING = 32
_MAX_SPREAD_PX = 30
_SMEAR_RIM_PX = 2
# Ground that fades into black or white passes through this range on its way.
_FADING = 14
_MAX_FADED_SHARE = 0.25
_MIN_COLLAR_PX = 4
_MAX_ISLAND_RADIUS = 6
_PROBE_ROWS = 5
_MAX_BODY_PX = 1000
_SIGNED_FILLS = (0, 1, 255, -9999, -10000, -32767, -32768)

Padding = tuple[tuple[int, int], tuple[int, int]]


class Fill(NamedTuple):
    """The value that every band has in a fill."""

    level: float
    is_declared: bool


def find_collars(read: Callable[[Window], Pixels], whole: Window, nodata: float | None) -> list[Fill]:
    """The undeclared fills of an image, judged from eight places on its border and a few rows."""
    if min(whole.shape) < 2 * CELL:
        return []
    points = [read(Window(y, x, y + 1, x + 1)) for y, x in _border_points(whole)]
    colours = [values for values, valid in points if valid is None or valid.all()]
    if not colours:
        return []
    seen = np.concatenate(colours, axis=2)
    border = Pixels(seen, ~(seen == nodata).all(axis=0))
    levels = (0, np.iinfo(seen.dtype).max) if seen.dtype.kind == "u" else _SIGNED_FILLS
    fills = [Fill(level, False) for level in levels if matches(border, Fill(level, False)).any()]
    if not fills:
        return []
    tops = np.linspace(0, whole.height - 1, _PROBE_ROWS).astype(int).tolist()
    rows = [read(Window(y, 0, y + 1, whole.width)) for y in tops]
    return [fill for fill in fills if _borders_imagery(rows, fill)]


def _border_points(whole: Window) -> Iterator[tuple[int, int]]:
    """The corners and the middle of each side; also a little way in, past any thin transparent frame."""
    middle = whole.height // 2, whole.width // 2
    for inset in (0, CELL // 2):
        rows = (inset, middle[0], whole.height - 1 - inset)
        columns = (inset, middle[1], whole.width - 1 - inset)
        yield from (point for point in itertools.product(rows, columns) if point != middle)


def margin_for(fill: Fill, run: int) -> int:
    """How far away a pixel can change the outcome of `fill_mask`; whole cells."""
    for_runs = math.ceil((run + _MAX_SPREAD_PX + _SMEAR_RIM_PX) / CELL)
    return CELL * (for_runs if fill.is_declared else max(for_runs, 2 * _island_radius(run) + 1))


def matches(pixels: Pixels, fill: Fill) -> np.ndarray:
    """Where a pixel that is not hidden already has the fill's colour. Only nodata has to be exact."""
    return _within(pixels, fill, 0 if fill.is_declared else _DRIFT)


def traces(pixels: Pixels, fill: Fill) -> np.ndarray:
    """Where a pixel is close to the fill's colour. A cell that holds no trace holds no fill."""
    return _within(pixels, fill, _TRACE)


def may_hold_fill(traced: np.ndarray, valid: np.ndarray | None, run: int) -> bool:
    """False when `fill_mask` is sure to find nothing in these whole cells, whatever lies around them."""
    if not traced.any():
        return False
    passable = traced if valid is None else traced | ~valid
    bottom, right = ((side - 1) // CELL * CELL for side in passable.shape)
    rim = passable[:CELL], passable[bottom:], passable[:, :CELL], passable[:, right:]
    return any(part.any() for part in rim) or bool(_long_runs(passable, run).any())


def fill_mask(pixels: Pixels, fill: Fill, run: int, padding: Padding) -> np.ndarray | None:
    """The fill among `pixels`. The result includes `padding`, which lies outside the image."""
    same = matches(pixels, fill)
    if same.all():
        return np.pad(same, padding)
    # A run goes on under pixels that are hidden already, so a fringe along an alpha edge is caught.
    passable = same if pixels.valid is None else same | ~pixels.valid
    mask, same = np.pad(same & _long_runs(passable, run), padding), np.pad(same, padding)
    if not mask.any():
        return None
    near = same
    if _may_smear(pixels, fill):
        distance = np.pad(_byte_distance(pixels.values, fill), padding, constant_values=255)
        # Ringing grows with the contrast at the edge, so dark ground beside a black collar is kept.
        tolerance = np.minimum(_by_cell(distance, np.maximum) // 4, _RINGING).astype(np.uint8)
        near = same | (distance <= _to_pixels(tolerance))
    # Staying in cells that hold a trace lets `may_hold_fill` clear most windows at a glance.
    reach = _to_pixels(_count(np.pad(traces(pixels, fill), padding)) > 0)
    mask = _spread(mask, near & reach)
    smear = mask & ~same
    if smear.any():
        for _ in range(_SMEAR_RIM_PX):
            smear = _dilated(smear)
        mask |= smear & reach
    if not fill.is_declared:
        occupied, filled = _count(~near) > 0, _count(same) > CELL**2 / 2
        mask &= ~_to_pixels(_around_islands(occupied, filled, _island_radius(run)))
    return mask


def _may_smear(pixels: Pixels, fill: Fill) -> bool:
    return pixels.values.dtype == np.uint8 and fill.level in (0, 255)


def _within(pixels: Pixels, fill: Fill, slack: int) -> np.ndarray:
    compare: np.ufunc = np.equal
    level = fill.level
    if _may_smear(pixels, fill):
        compare, level = (np.less_equal, slack) if level == 0 else (np.greater_equal, 255 - slack)
    close = compare(pixels.values[0], level)
    if close.any():
        for band in pixels.values[1:]:
            close &= compare(band, level)
    return close if pixels.valid is None else close & pixels.valid


def _byte_distance(values: np.ndarray, fill: Fill) -> np.ndarray:
    """The largest difference from the fill in any 8-bit band."""
    return values.max(axis=0) if fill.level == 0 else 255 - values.min(axis=0)


def _borders_imagery(rows: list[Pixels], fill: Fill) -> bool:
    """Whether, walking in from the sides, the colour mostly gives way at once to a broad body of imagery.

    A background gives way to an object and then resumes, and snow or shadow fades out little by little.
    """
    values = np.concatenate([row.values for row in rows], axis=1)
    differences = np.abs(values.astype(float) - fill.level)
    tolerance = _FADING if values.dtype == np.uint8 else np.percentile(differences, 99) * _FADING / 255
    # Snow saturates one band after another, whereas a band at zero is common in any dark scene.
    distances = differences.min(axis=0) if fill.level > 0 else differences.max(axis=0)
    body = min(values.shape[2] // 4, _MAX_BODY_PX)
    edges, clear_rows, empty_rows = [], 0, 0
    for row, is_near in zip(rows, distances <= tolerance, strict=True):
        is_outside = matches(row, fill)[0] if row.valid is None else (matches(row, fill) | ~row.valid)[0]
        clear_rows += is_near.mean() < _MAX_FADED_SHARE
        empty_rows += is_outside.all()
        for direction in (1, -1):
            lead = is_outside[::direction].argmin()
            beyond = is_near[::direction][lead : lead + body]
            if lead >= _MIN_COLLAR_PX:
                edges.append(beyond.size >= CELL and beyond.mean() < _MAX_FADED_SHARE)
    # A band along the top or the bottom meets no row side-on.
    return 2 * sum(edges) >= len(edges) if edges else bool(clear_rows and empty_rows)


def _long_runs(mask: np.ndarray, length: int) -> np.ndarray:
    """The pixels that are among `length` or more in a row or a column."""
    return _long_in_columns(mask, length) | _long_in_columns(mask.T, length).T


def _long_in_columns(mask: np.ndarray, length: int) -> np.ndarray:
    covered = np.zeros_like(mask)
    if len(mask) < length:
        return covered
    # Doubling the shift each time checks `length` pixels in about log2(length) passes.
    steps = [2**power for power in range(int(math.log2(length)))]
    steps.append(length - 1 - sum(steps))
    starts = mask
    for step in steps:
        starts = starts[: len(starts) - step] & starts[step:]
        if not starts.any():
            return covered
    covered[: len(starts)] = starts
    for step in steps:
        covered[step:] |= covered[: len(covered) - step]
    return covered


def _dilated(mask: np.ndarray) -> np.ndarray:
    tall = mask.copy()
    tall[1:] |= mask[:-1]
    tall[:-1] |= mask[1:]
    grown = tall.copy()
    grown[:, 1:] |= tall[:, :-1]
    grown[:, :-1] |= tall[:, 1:]
    return grown


def _spread(mask: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Grow through `allowed` pixels, for a bounded distance."""
    for _ in range(_MAX_SPREAD_PX):
        grown = _dilated(mask) & allowed
        if np.array_equal(grown, mask):
            break
        mask = grown
    return mask


def _island_radius(run: int) -> int:
    return min(math.ceil(run / CELL), _MAX_ISLAND_RADIUS)


def _around_islands(occupied: np.ndarray, filled: np.ndarray, radius: int) -> np.ndarray:
    """The cells near something that has fill on all four sides: a bird on snow as white as the collar."""
    islands = occupied.copy()
    for turns in range(4):
        lines, beside = np.rot90(filled, turns), np.zeros_like(np.rot90(filled, turns))
        for distance in range(1, radius + 2):
            beside[distance:] |= lines[:-distance]
        islands &= np.rot90(beside, -turns)
    for _ in range(radius):
        islands = _dilated(islands)
    return islands


def _by_cell(levels: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Sum or maximum of each cell. A sum must fit a byte for each column of a cell."""
    by_column = combine.reduce(levels.reshape(-1, CELL, levels.shape[1]), axis=1, dtype=np.uint8)
    return combine.reduce(by_column.reshape(len(by_column), -1, CELL), axis=2)


def _count(mask: np.ndarray) -> np.ndarray:
    return _by_cell(mask.view(np.uint8), np.add)


def _to_pixels(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(CELL, axis=1).repeat(CELL, axis=0)
