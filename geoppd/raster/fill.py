"""Telling a fill colour from imagery that happens to have the same colour.

Black or white may be a collar, a saturated bird, snow, or the background of the whole image. Two questions
sort them out. Is the colour a fill in this image at all: declared as nodata, or found by `find_collars`? If
so, which of its pixels are fill: `fill_mask` takes those that form runs too long for an object.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geoppd.raster.blocks import ALIGNMENT as CELL
from geoppd.raster.source import Pixels
from geoppd.window import Window

# In 8-bit levels: JPEG shifts a flat colour by a few, and rings by tens within a macroblock of an edge.
_DRIFT = 4
_RINGING = 32
_SMEAR_RIM_PX = 2
# Ground that fades into black or white passes through this range on its way.
_FADING = 12
_PROBE_ROWS = 5
_MAX_BODY_PX = 1000
_FLOAT_FILLS = (0, 1, 255, -9999, -10000, -32767, -32768)


class Fill(NamedTuple):
    colour: tuple[float, ...]
    is_declared: bool


def find_collars(read: Callable[[Window], Pixels], whole: Window) -> list[Fill]:
    """The undeclared fill colours of an image, judged from eight points of its border and a few rows."""
    colours = []
    for y in (0, whole.height // 2, whole.height - 1):
        for x in (0, whole.width // 2, whole.width - 1):
            if (y, x) != (whole.height // 2, whole.width // 2):
                values, valid = read(Window(y, x, y + 1, x + 1))
                if (valid is None or valid.all()) and _is_black_or_white(values.ravel()):
                    colours.append(tuple(values.ravel().tolist()))
    if not colours or min(whole.shape) < 2 * CELL:
        return []
    tops = np.linspace(0, whole.height - 1, _PROBE_ROWS).astype(int).tolist()
    rows = [read(Window(y, 0, y + 1, whole.width)) for y in tops]
    return [Fill(colour, False) for colour in dict.fromkeys(colours) if _borders_imagery(rows, colour)]


def margin_for(fill: Fill, run: int) -> int:
    """How far away a pixel can change the outcome of `fill_mask`; whole cells."""
    return CELL * (math.ceil(run / CELL) + 2 if fill.is_declared else 2 * math.ceil(run / CELL) + 1)


def matches(pixels: Pixels, fill: Fill) -> np.ndarray:
    """Where a pixel that is not hidden already has exactly the fill's colour."""
    same = pixels.values[0] == fill.colour[0]
    for band, level in zip(pixels.values[1:], fill.colour[1:], strict=True):
        same &= band == level
    return same if pixels.valid is None else same & pixels.valid


def may_hold_fill(same: np.ndarray, run: int) -> bool:
    """False when `fill_mask` is sure to find nothing in these whole cells, whatever lies around them."""
    if not same.any():
        return False
    bottom, right = ((side - 1) // CELL * CELL for side in same.shape)
    rim = same[:CELL], same[bottom:], same[:, :CELL], same[:, right:]
    return any(part.any() for part in rim) or bool(_long_runs(same, run).any())


def fill_mask(
    pixels: Pixels, fill: Fill, run: int, padding: tuple[tuple[int, int], ...]
) -> np.ndarray | None:
    """The fill among `pixels` and their `padding`, which repeats the image's border and makes up whole cells."""
    same = np.pad(matches(pixels, fill), padding, mode="edge")
    if same.all():
        return same
    mask = _long_runs(same, run)
    if not mask.any():
        return None
    near = same
    if pixels.values.dtype == np.uint8:
        near = np.pad(_is_near(pixels.values, fill.colour, _RINGING), padding, mode="edge")
    share = _cell_counts(same) / CELL**2
    mask = _spread(mask, near & _to_pixels(share > 0))
    smear = mask & ~same
    if smear.any():
        for _ in range(_SMEAR_RIM_PX):
            smear = _dilated(smear)
        mask |= smear & _to_pixels(share > 0)
    if not fill.is_declared:
        mask &= ~_to_pixels(_around_islands(_cell_counts(~near) > 0, share > 0.5, math.ceil(run / CELL)))
    return mask


def _is_black_or_white(colour: np.ndarray) -> bool:
    if colour.dtype == np.uint8:
        return bool(colour.max() <= _DRIFT or colour.min() >= 255 - _DRIFT)
    fills = (0, np.iinfo(colour.dtype).max) if colour.dtype.kind == "u" else _FLOAT_FILLS
    return bool((colour == colour[0]).all()) and colour[0].item() in fills


def _is_near(values: np.ndarray, colour: tuple[float, ...], tolerance: float) -> np.ndarray:
    near = np.ones(values.shape[1:], bool)
    for band, level in zip(values, colour, strict=True):
        near &= (band >= level - tolerance) & (band <= level + tolerance)
    return near


def _borders_imagery(rows: list[Pixels], colour: tuple[float, ...]) -> bool:
    """Whether, walking in from the sides, the colour mostly gives way at once to a broad body of imagery.

    A background gives way to an object and then resumes, and snow or shadow fades out little by little.
    """
    values = np.concatenate([row.values for row in rows], axis=1)
    if values.dtype == np.uint8:
        tolerance = float(_FADING)
    else:
        levels = np.abs(values[np.isfinite(values)].astype(float) - colour[0])
        tolerance = float(np.percentile(levels, 99)) * _FADING / 255
    body = min(values.shape[2] // 4, _MAX_BODY_PX)
    edges, clear_rows, empty_rows = [], 0, 0
    for row, near in zip(rows, _is_near(values, colour, tolerance), strict=True):
        if row.valid is not None:
            near |= ~row.valid[0]
        clear_rows += near.mean() < 0.1
        empty_rows += near.all()
        for walk in (near, near[::-1]):
            if walk[0] and not walk.all():
                beyond = walk[walk.argmin() :][:body]
                edges.append(beyond.size >= CELL and beyond.mean() < 0.15)
    # A band along the top or the bottom meets no row side-on.
    return 2 * sum(edges) >= len(edges) if edges else bool(clear_rows and empty_rows)


def _long_runs(mask: np.ndarray, length: int) -> np.ndarray:
    """The pixels that are among `length` or more in a row or a column."""
    steps = [2**power for power in range(int(math.log2(length)))]
    steps.append(length - 1 - sum(steps))
    found = np.zeros_like(mask)
    for lines, found_lines in ((mask, found), (mask.T, found.T)):
        if len(lines) < length:
            continue
        starts = lines
        for step in steps:
            starts = starts[: len(starts) - step] & starts[step:]
        if starts.any():
            covered = np.zeros_like(lines)
            covered[: len(starts)] = starts
            for step in steps:
                covered[step:] |= covered[: len(covered) - step]
            found_lines |= covered
    return found


def _dilated(mask: np.ndarray) -> np.ndarray:
    tall = mask.copy()
    tall[1:] |= mask[:-1]
    tall[:-1] |= mask[1:]
    grown = tall.copy()
    grown[:, 1:] |= tall[:, :-1]
    grown[:, :-1] |= tall[:, 1:]
    return grown


def _spread(mask: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Grow through `allowed` pixels, by a cell at most."""
    for _ in range(CELL):
        grown = _dilated(mask) & allowed
        if np.array_equal(grown, mask):
            break
        mask = grown
    return mask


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


def _cell_counts(mask: np.ndarray) -> np.ndarray:
    by_column = mask.view(np.uint8).reshape(-1, CELL, mask.shape[1]).sum(axis=1, dtype=np.uint8)
    return by_column.reshape(len(by_column), -1, CELL).sum(axis=2)


def _to_pixels(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(CELL, axis=1).repeat(CELL, axis=0)
