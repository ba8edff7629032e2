"""Which pixels of a fill's colour are fill, and which are a saturated bird or the snow that it stands on.

Fill forms runs too long for an object. Every rule looks a bounded distance around a pixel, on cells anchored
to the image, so its outcome does not depend on the window.
"""

import math
from typing import NamedTuple

import numpy as np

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

Padding = tuple[tuple[int, int], tuple[int, int]]


class Fill(NamedTuple):
    """The value that every band has in a fill."""

    level: float
    is_declared: bool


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
