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
    """The network's input, as (CHANNELS, rows / 2, columns / 2) bytes. A cell's lie together in memory.

    Parameters
    ----------
    planes
        (planes, rows, columns), NaN where masked: brightness, and then up to `COLOUR_PLANES` differences of
        bands. Rows and columns are multiples of 8.
    """
    planes = np.ascontiguousarray(planes, np.float32)
    elongation = ZERO + round(STEPS * min(1.5 * math.log(hints.elongation / 2), 2))
    cells = np.empty((planes.shape[1] // 2, planes.shape[2] // 2, CHANNELS), np.uint8)
    levels, gains = _surroundings(planes, _FAINT_SHARE * hints.is_light, float(hints.grey_level))
    _fill(planes, levels, gains, elongation, cells.reshape(len(cells), -1).view("<u4"))
    return cells.transpose(2, 0, 1)


def occupied(valid: np.ndarray, lattice: int) -> list[slice]:
    """The rows and the columns that hold valid pixels, grown to a lattice and then by one of its cells."""
    spans = (np.flatnonzero(valid.any(axis=axis)) // lattice for axis in (1, 0))
    return [slice(max(int(cells[0]) - 1, 0) * lattice, (int(cells[-1]) + 2) * lattice) for cells in spans]


@kernel
def _surroundings(planes: np.ndarray, faint_share: float, grey_level: float) -> tuple[np.ndarray, np.ndarray]:
    """The level and the gain for near brightness, wide brightness and each colour, by row of squares and by cell."""
    levels, gains = np.empty(
        (2, len(planes) + 1, planes.shape[1] // _SQUARE, planes.shape[2] // 2), np.float32
    )
    count, mean, scatter = _squares(planes[0])
    wide_mean, wide_variance = _pooled(count, mean, scatter, _WIDE)
    near_mean, near_variance = _pooled(count, mean, scatter, _NEAR)
    # The small terms keep rounding errors, and smooth ground beside a strong edge, from being magnified.
    faint_share += 2e-5
    floor = (faint_share * wide_mean) ** 2 + (grey_level**2 + 1e-30)
    near_floor = (faint_share * near_mean) ** 2 + 0.002 * wide_variance + (grey_level**2 + 1e-30)
    for index in range(len(levels)):
        if index == 0:
            mean, variance = near_mean, near_variance + near_floor
        elif index == 1:
            mean, variance = wide_mean, wide_variance + floor
        else:
            count, mean, scatter = _squares(planes[index - 1])
            mean, own_variance = _pooled(count, mean, scatter, _WIDE)
            # Colour that varies far less than brightness is the camera's, and not the ground's.
            variance = own_variance + 0.05 * wide_variance + 0.5 * floor
        _widen(mean, levels[index])
        _widen(1 / np.sqrt(variance), gains[index])
    return levels, gains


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
def _widen(squares: np.ndarray, widened: np.ndarray) -> None:
    """Interpolate each row of squares to one value for each column of cells."""
    rows, columns = squares.shape
    for row in range(rows):
        source, target = squares[row], widened[row]
        target[0] = target[1] = source[0]
        target[-1] = target[-2] = source[-1]
        for column in range(columns - 1):
            left, rise = np.float32(source[column]), np.float32(source[column + 1] - source[column])
            for x in range(4):
                target[4 * column + 2 + x] = left + rise * np.float32((x + 0.5) / 4)


@kernel
def _byte(value: np.float32, level: np.float32, gain: np.float32) -> np.uint32:
    """The standard score, softly limited to 4 so that a glint does not swamp its neighbours."""
    score = (value - level) * gain
    limited = score / (np.float32(1) + np.float32(0.25) * abs(score))
    limited = limited if abs(value) < _LARGEST else np.float32(0)
    return np.uint32(np.int32(np.float32(ZERO + 0.5) + np.float32(STEPS) * limited))


@kernel
def _fill(
    planes: np.ndarray, levels: np.ndarray, gains: np.ndarray, elongation: int, out: np.ndarray
) -> None:
    """Write each cell's sixteen bytes as four words, which a processor can interleave many at a time."""
    width, zeros = levels.shape[2], ZERO * 0x01010101
    words = np.empty((4, width), np.uint32)
    level, gain = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(len(out)):
        above, below = max((y - 2) // 4, 0), min((y + 2) // 4, levels.shape[1] - 1)
        share = np.float32(((y - 2) % 4 + 0.5) / 4)
        for x in range(width):
            valid = STEPS if abs(planes[0, 2 * y, np.uint64(2 * x)]) < _LARGEST else 0
            words[2, x] = zeros
            words[3, x] = zeros + (valid << 8 * (VALID % 4)) + (elongation - ZERO << 8 * (_ELONGATION % 4))
        for index in range(len(levels)):
            for x in range(width):
                level[x] = levels[index, above, x] + share * (
                    levels[index, below, x] - levels[index, above, x]
                )
                gain[x] = gains[index, above, x] + share * (gains[index, below, x] - gains[index, above, x])
            upper, lower = planes[max(index - 1, 0), 2 * y], planes[max(index - 1, 0), 2 * y + 1]
            if index < 2:
                _four_pixels(upper, lower, level, gain, words[index])
            else:
                channel = _COLOUR + index - 2
                _mean_pixel(upper, lower, level, gain, words[channel // 4], np.uint32(8 * (channel % 4)))
        for x in range(width):
            for word in range(4):
                out[y, np.uint64(4 * x + word)] = words[word, x]


@kernel
def _four_pixels(
    upper: np.ndarray, lower: np.ndarray, level: np.ndarray, gain: np.ndarray, words: np.ndarray
) -> None:
    for x in range(len(words)):
        left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
        words[x] = (
            _byte(upper[left], level[x], gain[x])
            | _byte(upper[right], level[x], gain[x]) << 8
            | _byte(lower[left], level[x], gain[x]) << 16
            | _byte(lower[right], level[x], gain[x]) << 24
        )


@kernel
def _mean_pixel(
    upper: np.ndarray,
    lower: np.ndarray,
    level: np.ndarray,
    gain: np.ndarray,
    words: np.ndarray,
    shift: np.uint32,
) -> None:
    """Replace the byte of each word that is at `shift`, and was `ZERO`."""
    place = np.uint32(1 << shift)
    for x in range(len(words)):
        left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
        total = (upper[left] + upper[right]) + (lower[left] + lower[right])
        words[x] += (_byte(np.float32(0.25) * total, level[x], gain[x]) - ZERO) * place
