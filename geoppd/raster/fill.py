"""Which pixels of a fill's colour are fill, and which are a saturated bird or the snow that it stands on.

Fill forms runs too long for an object, has no small things standing in it, and has no clipped ground around it.
Every rule looks a bounded distance around a pixel, on cells anchored
to the image, so its outcome does not depend on the window.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoppd.raster.blocks import ALIGNMENT as CELL
from geoppd.raster.source import Pixels

# In 8-bit levels. JPEG shifts a flat colour a little, and makes it ring within a macroblock of an edge,
# where a few pixels still come close enough to be a trace of it.
_DRIFT = 3
_TRACE = 8
_RINGING = 48
_MAX_SPREAD_PX = 30
_SMEAR_RIM_PX = 2
_MAX_ISLAND_RADIUS = 6
_MIN_SPECK_RUNS, _MAX_SPECK_SIDE = 1 / 8, 96
_MIN_OPEN_SHARE = 0.6
# Where this much of the ground in 3 x 3 cells is clipped, its colour is ground for two cells around.
_MIN_CLIPPED_SHARE, _MIN_CLIPPED_PX, _CLIPPED_RADIUS = 0.2, 128, 2
# So it is where the edge is this long in those cells. Two gaps that cross there have 190 pixels of edge.
_MIN_WINDING_PX = 300

Padding = tuple[tuple[int, int], tuple[int, int]]


class Fill(NamedTuple):
    """The value that every band has in a fill."""

    level: float
    is_declared: bool


def margin_for(run: int) -> int:
    """How far away a pixel can change the outcome of `fill_mask`; whole cells."""
    for_runs = math.ceil((run + _MAX_SPREAD_PX + _SMEAR_RIM_PX) / CELL)
    radius = _island_radius(run)
    return CELL * (max(for_runs + _CLIPPED_RADIUS + 1, 2 * radius + 1) + 3)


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
    if not mask.any() and not np.any(padding):
        return None
    near = same
    if _may_smear(pixels, fill):
        near = same | _within_ringing(pixels.values, fill, padding)
        mask |= _slivers(near, padding, run)
    # Staying in cells that hold a trace lets `may_hold_fill` clear most windows at a glance.
    reach = _to_pixels(_count(np.pad(traces(pixels, fill), padding)) > 0)
    mask = _spread(mask & reach, near & reach)
    smear = mask & ~same
    if smear.any():
        for _ in range(_SMEAR_RIM_PX):
            smear = _dilated(smear)
        mask |= smear & reach
    if not mask.any():
        return None
    shown = np.pad(np.ones(pixels.values.shape[1:], bool) if pixels.valid is None else pixels.valid, padding)
    radius = _island_radius(run)
    is_beyond = _count(np.pad(np.ones(pixels.values.shape[1:], bool), padding)) < CELL**2 / 2
    is_ground = (
        _grown(_enclosed(shown & ~near, same, shown, is_beyond, radius), radius)
        | _grown(_specks(shown & ~same, pixels, fill, run, padding), math.ceil(radius / 2))
        | _grown(_clipped(pixels, fill, shown & ~mask, padding), _CLIPPED_RADIUS)
    )
    is_ground = ~_grown(~_grown(is_ground, 1), 1)  # A gap of a cell or two in such ground is ground too.
    return mask & ~_to_pixels(is_ground)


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


def _within_ringing(values: np.ndarray, fill: Fill, padding: Padding) -> np.ndarray:
    """Where JPEG could have made a pixel out of the fill's colour."""
    distance = values.max(axis=0) if fill.level == 0 else 255 - values.min(axis=0)
    distance = np.pad(distance, padding, constant_values=255)
    # Ringing grows with the contrast at the edge, so dark ground beside a black collar is kept.
    tolerance = np.minimum(_by_cell(distance, np.maximum) // 3, _RINGING).astype(np.uint8)
    # Beside a collar that was never compressed, nothing is almost but not quite its colour.
    tolerance[_count((distance > 0) & (distance <= _TRACE)) == 0] = 0
    return distance <= _to_pixels(tolerance)


def _slivers(near: np.ndarray, padding: Padding, run: int) -> np.ndarray:
    """Long runs on the image's own border. Where a collar thins out there, JPEG leaves none of it exact."""
    found = np.zeros_like(near)
    for lines, found_lines, (before, after) in zip((near, near.T), (found, found.T), padding, strict=True):
        if before:
            found_lines[before] |= _long_in_columns(lines[before], run)
        if after:
            found_lines[-1 - after] |= _long_in_columns(lines[-1 - after], run)
    return found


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


def _enclosed(
    things: np.ndarray, same: np.ndarray, shown: np.ndarray, is_beyond: np.ndarray, radius: int
) -> np.ndarray:
    """The cells of things that stand in the open, with the colour or the border on all four sides: a flock."""
    amounts = _count(same)
    filled = (amounts > CELL**2 / 2) | is_beyond
    islands = _count(things) > 0
    for turns in range(4):
        lines, beside = np.rot90(filled, turns), np.zeros_like(np.rot90(filled, turns))
        for distance in range(1, radius + 2):
            beside[distance:] |= lines[:-distance]
        islands &= np.rot90(beside, -turns)
    return islands & (_summed(amounts, radius) > _MIN_OPEN_SHARE * _summed(_count(shown), radius))


def _specks(things: np.ndarray, pixels: Pixels, fill: Fill, run: int, padding: Padding) -> np.ndarray:
    """The cells of single small things that stand clear of other imagery: a bird close to the shore."""
    from scipy import ndimage  # It takes a while to import, and most images have no fill.

    found = np.zeros(np.floor_divide(things.shape, CELL), bool)
    parts, _ = ndimage.label(_dilated(things), np.ones((3, 3)))
    top, left, (height, width) = padding[0][0], padding[1][0], pixels.values.shape[1:]
    for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
        if max(rows.stop - rows.start, columns.stop - columns.start) > min(run, _MAX_SPECK_SIDE):
            continue
        y, x = np.nonzero((parts[rows, columns] == number) & things[rows, columns])
        y, x = y + rows.start, x + columns.start
        y, x = y - top, x - left
        if min(y.min(), x.min()) == 0 or y.max() == height - 1 or x.max() == width - 1:
            continue  # It may be the corner of something large.
        contrast = np.abs(pixels.values[:, y, x].astype(float) - fill.level).max()
        if len(y) >= (run * _MIN_SPECK_RUNS) ** 2 and contrast > 2 * _RINGING * _may_smear(pixels, fill):
            found[(y + top) // CELL, (x + left) // CELL] = True
    return found


def _clipped(pixels: Pixels, fill: Fill, ground: np.ndarray, padding: Padding) -> np.ndarray:
    """The cells around which the ground keeps reaching the colour, or winds through it, as overexposed snow does."""
    values = pixels.values
    is_white = values.dtype.kind == "u" and fill.level == np.iinfo(values.dtype).max
    # Snow saturates one band after another, whereas one band at zero is common in any dark scene.
    reaches = values.max(axis=0) == fill.level if is_white else (values == fill.level).all(axis=0)
    amounts = _summed(_count(np.pad(reaches, padding) & ground), 1)
    is_often = amounts >= np.maximum(_MIN_CLIPPED_SHARE * _summed(_count(ground), 1), _MIN_CLIPPED_PX)
    reaches = np.pad(reaches if pixels.valid is None else reaches & pixels.valid, padding)
    return is_often | (_summed(_count(reaches & _dilated(ground & ~reaches)), 1) >= _MIN_WINDING_PX)


def _grown(cells: np.ndarray, radius: int) -> np.ndarray:
    return _summed(cells, radius) > 0


def _summed(cells: np.ndarray, radius: int) -> np.ndarray:
    """The sum over the square of cells around each."""
    for _ in range(2):
        padded = np.pad(cells.astype(int), ((radius, radius), (0, 0)))
        cells = sliding_window_view(padded, 2 * radius + 1, axis=0).sum(axis=2).T
    return cells


def _by_cell(levels: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Sum or maximum of each cell. A sum must fit a byte for each column of a cell."""
    by_column = combine.reduce(levels.reshape(-1, CELL, levels.shape[1]), axis=1, dtype=np.uint8)
    return combine.reduce(by_column.reshape(len(by_column), -1, CELL), axis=2)


def _count(mask: np.ndarray) -> np.ndarray:
    return _by_cell(mask.view(np.uint8), np.add)


def _to_pixels(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(CELL, axis=1).repeat(CELL, axis=0)
