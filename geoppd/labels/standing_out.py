"""Whether places in an image stand out from the ground beside them, as objects of any size and colour do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoppd.base.window import Window
from geoppd.labels.marks import Points
from geoppd.raster import Raster
from geoppd.raster.source import MAX_SIDE

RADII = np.array([1, 2, 4, 8, 16, 32])
"""A spot is a square that reaches this far from its middle pixel. Its contrast is against one twice as wide."""
CELL = 1024
"""Places are read in groups, by the cells of this side that they lie in."""

_MOST_BANDS = 4
_SLOPES = 4
_FEATURES = _SLOPES + _MOST_BANDS + 1
# The place itself, and a ring of others in radii. Each has its opposite, so a place drawn at random wins half.
_RING = 3 * np.array(
    [(0, 0), (1, 0), (0.7, 0.7), (0, 1), (-0.7, 0.7), (-1, 0), (-0.7, -0.7), (0, -1), (0.7, -0.7)]
)
_REACH = 5 * int(RADII[-1]) + 2
_SPREAD = 0.65
"""The standard deviation of the wins of a place drawn at random."""
_PLACES_AT_ONCE = 2048


@dataclass(frozen=True)
class Tally:
    """The wins of some places, which add up over images."""

    wins: NDArray[np.float64]
    """(radii, features), summed over the spots."""
    spots: NDArray[np.float64]
    """(radii,): how many separate spots the places make."""

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.wins + other.wins, self.spots + other.spots)

    def strength(self, largest: float = np.inf, *, by_amount: bool = False) -> float:
        """In standard errors above chance, for the best feature at the best radius up to `largest`.

        `by_amount` goes only by how much contrast there is, whatever its sign and colour.
        """
        # Spots may be paler or darker than the ground, but an object is never flatter.
        wins = np.column_stack([np.abs(self.wins[:, _SLOPES:-1]), self.wins[:, -1]])
        scores = (wins[:, -1] if by_amount else wins.max(axis=1)) / (
            _SPREAD * np.sqrt(np.maximum(self.spots, 1))
        )
        return float(scores[max(largest, RADII[0]) >= RADII].max())

    @property
    def slope(self) -> float:
        """Likewise, how surely the places are paler on one side, as the middle of an object is in a low sun."""
        return float((np.abs(self.wins[:, :_SLOPES]).max(axis=1) / np.sqrt(np.maximum(self.spots, 1))).max())

    @property
    def ceiling(self) -> float:
        """The strength if every place won."""
        return float(np.sqrt(self.spots.max()) / _SPREAD)


def tallies(raster: Raster, sets: NDArray[np.float64]) -> list[Tally]:
    """One for each set of places, given as (sets, places, 2) in pixels. Those off the image count for nothing."""
    wins = _wins(raster, sets.reshape(-1, 2)).reshape(*sets.shape[:2], len(RADII), _FEATURES)
    weights = np.stack([1 / _sharing(sets // (3 * radius)) for radius in RADII], axis=-1)
    weights[np.isnan(wins[..., -1])] = 0
    sums = np.einsum("sprf,spr->srf", np.nan_to_num(wins), weights)
    return list(map(Tally, sums, weights.sum(axis=1), strict=True))


def _sharing(cells: NDArray[np.float64]) -> NDArray[np.int64]:
    """How many places of its set lie in the cell of each. Neighbours see the same pixels, and count as one."""
    keys = cells[..., 0] + 1j * cells[..., 1]
    return (keys[:, :, np.newaxis] == keys[:, np.newaxis, :]).sum(axis=2)


def windows_around(pixels: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.bool_], Window]]:
    """The places in each cell, and what must be read for them."""
    cells = pixels[:, 1] // CELL * MAX_SIDE + pixels[:, 0] // CELL
    for cell in pd.unique(cells):
        members = cells == cell
        (left, top), (right, bottom) = pixels[members].min(axis=0), pixels[members].max(axis=0) + 1
        yield members, Window(top, left, bottom, right).padded(_REACH)


def _wins(raster: Raster, places: Points) -> NDArray[np.float32]:
    """(places, radii, features): from 1, if a place has more than all its ring, to -1. NaN off the valid image."""
    wins = np.full((len(places), len(RADII), _FEATURES), np.nan, np.float32)
    rows = np.flatnonzero(((places >= 0) & (places < (raster.grid.width, raster.grid.height))).all(axis=1))
    pixels = places[rows].astype(np.int64)
    for members, window in windows_around(pixels):
        own, xy, window = rows[members], pixels[members], window.intersection(raster.grid.window)
        sums = _summed_area(raster, window)
        for start in range(0, len(own), _PLACES_AT_ONCE):
            part = slice(start, start + _PLACES_AT_ONCE)
            wins[own[part]] = _wins_in(sums, xy[part] - (window.left, window.top))
    return wins


def _summed_area(raster: Raster, window: Window) -> NDArray[np.float64]:
    """(rows + 1, columns + 1, bands + 1): the sum of all above and to the left, with the count of valid pixels last."""
    values, valid = raster.read(window)
    values = values[np.unique(np.linspace(0, len(values) - 1, _MOST_BANDS).round().astype(int))]
    sums = np.zeros((window.height + 1, window.width + 1, len(values) + 1))
    sums[1:, 1:, :-1], sums[1:, 1:, -1] = values.transpose(1, 2, 0), 1
    if valid is not None:
        sums[1:, 1:][~valid] = 0
    return sums.cumsum(axis=0, out=sums).cumsum(axis=1, out=sums)


def _wins_in(sums: NDArray[np.float64], pixels: NDArray[np.int64]) -> NDArray[np.float32]:
    offsets = (_RING[:, np.newaxis] * RADII[:, np.newaxis]).round().astype(np.int64)
    spots = pixels[:, np.newaxis, np.newaxis] + offsets
    means = _means(sums, spots, RADII)
    contrast = means - _means(sums, spots, 2 * RADII + 1)
    # Brightness, the colours between neighbouring bands, and contrast of any kind, for a mix of pale and dark.
    parts = (
        contrast.mean(axis=-1, keepdims=True),
        np.diff(contrast),
        np.linalg.norm(contrast, axis=-1, keepdims=True),
    )
    # On flat ground, the rounding errors of the sums must not decide.
    features = np.concatenate(parts, axis=-1)
    lead = features[:, :1] - features[:, 1:]
    noise = 1e-13 * np.abs(sums[-1, -1, :-1]).max()
    with np.errstate(invalid="ignore"):
        wins = ((lead > noise).sum(axis=1) - (lead < -noise).sum(axis=1)) / (~np.isnan(lead)).sum(axis=1)
    ring = means[:, 1:].mean(axis=-1)
    slopes = ring[:, :_SLOPES] - ring[:, _SLOPES:]
    slopes = np.sign(slopes, where=np.abs(slopes) > noise, out=np.zeros_like(slopes))
    wins = np.concatenate([slopes.transpose(0, 2, 1), wins], axis=-1)
    return np.insert(wins, [-1] * (_FEATURES - wins.shape[-1]), 0, axis=-1).astype(np.float32)


def _means(
    sums: NDArray[np.float64], spots: NDArray[np.int64], radii: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Of each band, over the valid pixels within each radius. NaN where under half of them are."""
    height, width = sums.shape[:2]
    left, right = (np.clip(spots[..., 0] + side, 0, width - 1) for side in (-radii, radii + 1))
    top, bottom = (np.clip(spots[..., 1] + side, 0, height - 1) * width for side in (-radii, radii + 1))
    flat = sums.reshape(height * width, -1)
    totals = (
        flat.take(bottom + right, 0)
        - flat.take(bottom + left, 0)
        - flat.take(top + right, 0)
        + flat.take(top + left, 0)
    )
    counts = np.where(2 * totals[..., -1] > (2 * radii + 1) ** 2, totals[..., -1], np.nan)
    return totals[..., :-1] / counts[..., np.newaxis]
