"""Turn a plane in any units into the two unit-free channels that networks read.

Statistics are kept for cells of 4 x 4 pixels and interpolated, so their cost does not grow with their reach.
"""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.network.channels import smooth

CELL = 4
CHANNELS_PER_PLANE = 2

# Smoothing weights over cells: about two objects across, and about fifteen.
_NEAR = np.array([1, 3, 4, 3, 1], np.float32)
_WIDE = (11 - np.abs(np.arange(-10, 11))).astype(np.float32)
# Larger values are undeclared no-data, and their squares would overflow.
_LARGEST = np.float32(1e15)


def normalise(planes: np.ndarray) -> np.ndarray:
    """Express every pixel against its surroundings, so that gain and offset drop out.

    Parameters
    ----------
    planes
        (planes, rows, columns), NaN where masked. Rows and columns are multiples of 4.

    Returns
    -------
    numpy.ndarray
        (2 * planes, rows, columns) float32 between -4 and 4, and 0 where masked. A plane's first channel is
        its contrast with the texture close by, which is the same in sun and shade. The second is its contrast
        with the wider scene, which tells an object from a faint stain on smooth ground.
    """
    count, rows, columns = planes.shape
    if rows % CELL or columns % CELL:
        raise ValueError(
            f"Planes of {rows} x {columns} px cannot be normalised; pad to a multiple of {CELL}."
        )
    channels = np.empty((count, CHANNELS_PER_PLANE, rows, columns), np.float32)
    for plane, (near_channel, wide_channel) in zip(
        np.ascontiguousarray(planes, np.float32), channels, strict=True
    ):
        total, valid = _cell_sums(plane)
        near_valid, wide_valid = smooth(valid, _NEAR) + 1e-9, smooth(valid, _WIDE) + 1e-9
        near_mean, wide_mean = smooth(total, _NEAR) / near_valid, smooth(total, _WIDE) / wide_valid

        near_level = _widen(near_mean)
        _distance(plane, near_level, near_channel)
        deviation, _ = _cell_sums(near_channel)
        squares = (deviation**2 + (total - valid * wide_mean) ** 2) / np.maximum(valid, 1)
        # The floors keep rounding errors, and smooth ground beside a strong edge, from being magnified.
        wide_spread = np.sqrt(smooth(squares, _WIDE) / wide_valid) + 2e-5 * np.abs(wide_mean) + 1e-20
        near_spread = smooth(deviation, _NEAR) / near_valid + 0.02 * wide_spread

        _standardise(plane, near_level, _widen(0.7 / near_spread), near_channel)
        _standardise(plane, _widen(wide_mean), _widen(1 / wide_spread), wide_channel)
    return channels.reshape(-1, rows, columns)


@kernel
def _cell_sums(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the number of the valid pixels in each cell."""
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    total, valid = np.empty((rows, columns), np.float32), np.empty((rows, columns), np.float32)
    sums, counts = np.empty(plane.shape[1], np.float32), np.empty(plane.shape[1], np.float32)
    for row in range(rows):
        for x in range(plane.shape[1]):
            column_sum = column_count = np.float32(0)
            for y in range(CELL):
                value = plane[CELL * row + y, x]
                usable = abs(value) < _LARGEST
                column_sum += value if usable else np.float32(0)
                column_count += np.float32(1) if usable else np.float32(0)
            sums[x], counts[x] = column_sum, column_count
        for column in range(columns):
            x = CELL * column
            total[row, column] = (sums[x] + sums[x + 1]) + (sums[x + 2] + sums[x + 3])
            valid[row, column] = (counts[x] + counts[x + 1]) + (counts[x + 2] + counts[x + 3])
    return total, valid


@kernel
def _widen(cells: np.ndarray) -> np.ndarray:
    """Interpolate each row of cells to one value a pixel column."""
    rows, columns = cells.shape
    widened = np.empty((rows, CELL * columns), np.float32)
    for row in range(rows):
        source, target = cells[row], widened[row]
        target[0] = target[1] = source[0]
        target[-1] = target[-2] = source[-1]
        for column in range(columns - 1):
            left, rise = source[column], source[column + 1] - source[column]
            for x in range(CELL):
                target[CELL * column + 2 + x] = left + rise * np.float32((x + 0.5) / CELL)
    return widened


@kernel
def _cell_rows_around(y: int, rows: int) -> tuple[int, int, np.float32]:
    """The rows of cells above and below pixel row `y`, and the weight of the lower one."""
    above = (y - CELL // 2) // CELL
    return max(above, 0), min(above + 1, rows - 1), np.float32(((y - CELL // 2) % CELL + 0.5) / CELL)


@kernel
def _distance(plane: np.ndarray, level: np.ndarray, out: np.ndarray) -> None:
    for y in range(plane.shape[0]):
        above, below, share = _cell_rows_around(y, len(level))
        upper, lower, source, target = level[above], level[below], plane[y], out[y]
        for x in range(plane.shape[1]):
            target[x] = abs(source[x] - (upper[x] + share * (lower[x] - upper[x])))


@kernel
def _standardise(plane: np.ndarray, level: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """(plane - level) * gain, softly limited to 4 so that a glint does not swamp its neighbours."""
    for y in range(plane.shape[0]):
        above, below, share = _cell_rows_around(y, len(level))
        upper, lower, source, target = level[above], level[below], plane[y], out[y]
        upper_gain, lower_gain = gain[above], gain[below]
        for x in range(plane.shape[1]):
            score = source[x] - (upper[x] + share * (lower[x] - upper[x]))
            score *= upper_gain[x] + share * (lower_gain[x] - upper_gain[x])
            limited = score / (np.float32(1) + np.float32(0.25) * abs(score))
            target[x] = limited if abs(source[x]) < _LARGEST else np.float32(0)
