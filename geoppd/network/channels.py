"""Turn planes in any units into the unit-free bytes that the network reads.

Every pixel is expressed against its own surroundings, so exposure drops out and distant ground has no say.
Statistics are kept for squares of 8 x 8 pixels and interpolated, so their cost does not grow with their reach.
"""

import math
from typing import NamedTuple

import numpy as np

from geoppd.base.jit import kernel

CHANNELS = 16
"""For each cell of 2 x 2 pixels: their brightness against near and wide ground (4 + 4), the mean of each colour
plane (5), whether the cell is valid, the elongation, and one that is spare."""
COLOUR_PLANES = 5
ZERO, STEPS = 128, 31
"""A channel's byte is ``ZERO + STEPS * value``, for values between -4 and 4."""

_SQUARE = 8
_COLOUR, VALID, _ELONGATION = 8, 13, 14
# Smoothing weights over squares: about three objects across, and about ten.
_NEAR = np.array([1, 2, 1], np.float32)
_WIDE = (6 - np.abs(np.arange(-5, 6))).astype(np.float32)
# Texture fainter than this share of the light is not magnified, so a stain on smooth sand stays faint.
_FAINT_SHARE = 0.03
# Larger values are undeclared no-data, and their squares would overflow.
_LARGEST = np.float32(1e15)


class Hints(NamedTuple):
    """What is known besides the pixels.

    Attributes
    ----------
    elongation
        The longest length over the narrowest width.
    is_light
        Whether 0 in the first plane is black. It is in a colour picture, and not in a thermal one or an index.
    grey_level
        Differences this small in the first plane come from its storage, and are not magnified.
    """

    elongation: float = 2.0
    is_light: bool = False
    grey_level: float = 0.0


def channels(planes: np.ndarray, hints: Hints) -> np.ndarray:
    """The network's input, as (CHANNELS, rows / 2, columns / 2) bytes.

    Parameters
    ----------
    planes
        (planes, rows, columns), NaN where masked: brightness, and then up to `COLOUR_PLANES` differences of
        bands. Rows and columns are multiples of 8.
    """
    planes = np.ascontiguousarray(planes, np.float32)
    out = np.full((CHANNELS, planes.shape[1] // 2, planes.shape[2] // 2), ZERO, np.uint8)
    _fill(planes, _FAINT_SHARE * hints.is_light, float(hints.grey_level), out)
    out[_ELONGATION] = ZERO + round(STEPS * min(1.5 * math.log(hints.elongation / 2), 2))
    return out


def occupied(valid: np.ndarray, lattice: int) -> list[slice]:
    """The rows and the columns that hold valid pixels, grown to a lattice and then by one of its cells."""
    spans = (np.flatnonzero(valid.any(axis=axis)) // lattice for axis in (1, 0))
    return [slice(max(int(cells[0]) - 1, 0) * lattice, (int(cells[-1]) + 2) * lattice) for cells in spans]


@kernel
def _fill(planes: np.ndarray, faint_share: float, grey_level: float, out: np.ndarray) -> None:
    count, mean, scatter = _squares(planes[0])
    wide_mean, wide_variance = _pooled(count, mean, scatter, _WIDE)
    near_mean, near_variance = _pooled(count, mean, scatter, _NEAR)
    # The small terms keep rounding errors, and smooth ground beside a strong edge, from being magnified.
    faint_share += 2e-5
    floor = (faint_share * wide_mean) ** 2 + (grey_level**2 + 1e-30)
    near_floor = (faint_share * near_mean) ** 2 + 0.002 * wide_variance + (grey_level**2 + 1e-30)
    _standardise(planes[0], near_mean, near_variance + near_floor, out[:4])
    _standardise(planes[0], wide_mean, wide_variance + floor, out[4:8])
    for index in range(1, len(planes)):
        count, mean, scatter = _squares(planes[index])
        mean, variance = _pooled(count, mean, scatter, _WIDE)
        # Colour that varies far less than brightness is the camera's, and not the ground's.
        variance = variance + 0.05 * wide_variance + 0.5 * floor
        _standardise(planes[index], mean, variance, out[_COLOUR + index - 1 : _COLOUR + index])
    for y in range(out.shape[1]):
        source, target = planes[0, 2 * y], out[VALID, y]
        for x in range(len(target)):
            target[x] = ZERO + STEPS if abs(source[2 * x]) < _LARGEST else ZERO


@kernel
def _squares(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of valid pixels in each square, their mean, and their sum of squared deviations."""
    shape = plane.shape[0] // _SQUARE, plane.shape[1] // _SQUARE
    count, mean, scatter = (
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
    )
    counts, sums, squares = np.empty((3, plane.shape[1]))
    for row in range(shape[0]):
        for x in range(plane.shape[1]):
            number = total = square = 0.0
            for y in range(_SQUARE):
                usable = abs(plane[_SQUARE * row + y, x]) < _LARGEST
                value = np.float64(plane[_SQUARE * row + y, x]) if usable else 0.0
                number, total, square = (
                    number + (1.0 if usable else 0.0),
                    total + value,
                    square + value * value,
                )
            counts[x], sums[x], squares[x] = number, total, square
        for column in range(shape[1]):
            number = total = square = 0.0
            for step in range(_SQUARE):
                at = np.uint64(_SQUARE * column + step)
                number, total, square = number + counts[at], total + sums[at], square + squares[at]
            level = total / max(number, 1.0)
            count[row, column], mean[row, column] = number, level
            scatter[row, column] = max(square - total * level, 0.0)
    return count, mean, scatter


@kernel
def _pooled(
    count: np.ndarray, mean: np.ndarray, scatter: np.ndarray, taps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the pixels around each square, and their variance about that local mean."""
    weight = smooth(count, taps) + np.float32(1e-9)
    level = smooth(count * mean, taps) / weight
    return level, smooth(scatter + count * (mean - level) * (mean - level), taps) / weight


@kernel
def smooth(cells: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Separable weighted sums, with zeros beyond the edge."""
    rows, columns = cells.shape
    reach = len(taps) // 2
    smoothed = np.zeros((rows, columns), np.float32)
    padded = np.zeros(columns + 2 * reach, np.float32)
    line = padded[reach : reach + columns]
    for row in range(rows):
        for x in range(columns):
            line[x] = 0
        for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
            weight, source = taps[y - row + reach], cells[y]
            for x in range(columns):
                line[x] += weight * source[x]
        target = smoothed[row]
        for tap in range(len(taps)):
            weight, source = taps[tap], padded[tap:]
            for x in range(columns):
                target[x] += weight * source[x]
    return smoothed


@kernel
def _widen(squares: np.ndarray) -> np.ndarray:
    """Interpolate each row of squares to one value for each column of cells."""
    rows, columns = squares.shape
    widened = np.empty((rows, 4 * columns), np.float32)
    for row in range(rows):
        source, target = squares[row], widened[row]
        target[0] = target[1] = source[0]
        target[-1] = target[-2] = source[-1]
        for column in range(columns - 1):
            left, rise = np.float32(source[column]), np.float32(source[column + 1] - source[column])
            for x in range(4):
                target[4 * column + 2 + x] = left + rise * np.float32((x + 0.5) / 4)
    return widened


@kernel
def _byte(value: np.float32, level: np.float32, gain: np.float32) -> np.uint8:
    """The standard score, softly limited to 4 so that a glint does not swamp its neighbours."""
    score = (value - level) * gain
    limited = score / (np.float32(1) + np.float32(0.25) * abs(score))
    limited = limited if abs(value) < _LARGEST else np.float32(0)
    return np.uint8(np.int32(np.float32(ZERO + 0.5) + np.float32(STEPS) * limited))


@kernel
def _standardise(plane: np.ndarray, mean: np.ndarray, variance: np.ndarray, out: np.ndarray) -> None:
    """Write each cell's four pixels to four channels, or their mean to one."""
    levels, gains = _widen(mean), _widen(1 / np.sqrt(variance))
    level, gain = np.empty(out.shape[2], np.float32), np.empty(out.shape[2], np.float32)
    for y in range(out.shape[1]):
        above, below = max((y - 2) // 4, 0), min((y + 2) // 4, len(mean) - 1)
        share = np.float32(((y - 2) % 4 + 0.5) / 4)
        for wide, line in ((levels, level), (gains, gain)):
            upper, lower = wide[above], wide[below]
            for x in range(len(line)):
                line[x] = upper[x] + share * (lower[x] - upper[x])
        if len(out) == 1:
            upper, lower, target = plane[2 * y], plane[2 * y + 1], out[0, y]
            for x in range(len(level)):
                total = (upper[2 * x] + upper[2 * x + 1]) + (lower[2 * x] + lower[2 * x + 1])
                target[x] = _byte(np.float32(0.25) * total, level[x], gain[x])
        else:
            for row in range(2):
                source, even, odd = plane[2 * y + row], out[2 * row, y], out[2 * row + 1, y]
                for x in range(len(level)):
                    even[x] = _byte(source[2 * x], level[x], gain[x])
                    odd[x] = _byte(source[2 * x + 1], level[x], gain[x])
