"""Telling tiles of one mosaic, which agree where they overlap, from flights over the same ground, which do not."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.raster.files import open_path
from geoppd.raster.lattice import Tile, neighbours, shared_part, shifted
from geoppd.raster.source import probe_windows

# Blocks that were flown apart meet in a seam like this, which is counted once whatever it shows.
_SEAM_SHARE = 0.2
_MAX_PAIRS = 32
_PATCH_SIDE = 256
_ENOUGH_PX = 2 * _PATCH_SIDE**2
# Compression moves the mean of 4 x 4 pixels by less than this part of the brightest value; an animal by more.
_CELL, _LOSSY_TOLERANCE = 4, 0.08
_MAX_DIFFERING_SHARE = 0.001
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d(?!\d)")


def split_flights(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """The tiles, in sets that show their ground once. Where files disagree, their names tell which go together."""
    conflicts = [pair for pair in _suspects(tiles) if _disagree(*pair)]
    if not conflicts:
        return [list(tiles)]
    words = {tile: re.findall(r"\d+|[^\W\d_]+", str(tile.piece.path)) for tile in tiles}
    keys: list[Callable[[Tile], Hashable]] = []
    for n in range(1, max(map(len, words.values())) + 1):
        for part in (np.s_[:n], np.s_[-n:], np.s_[n - 1 : n], np.s_[-n - 1 : -n]):
            keys.append(lambda tile, part=part: tuple(words[tile][part]))  # type: ignore[misc]
    keys.append(lambda tile: tile)
    splits = (grouped(tiles, key) for key in keys if all(key(a) != key(b) for a, b in conflicts))
    return [flight for part in min(splits, key=len) for flight in split_flights(part)]


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def series_of(tile: Tile) -> str:
    """Its path without the numbers, which the tiles of one export share."""
    return re.sub(r"-?\d+", "", str(tile.piece.path))


def _suspects(tiles: Sequence[Tile]) -> list[tuple[Tile, Tile]]:
    """The overlaps most likely to be of two flights: between dates or series, and then the largest."""
    dates = {tile: [found[0] for found in _DATE.finditer(str(tile.piece.path))] for tile in tiles}
    series = {tile: series_of(tile) for tile in tiles}
    ranks = {}
    for band in grouped(tiles, lambda tile: tile.band):
        for first, second in neighbours(band):
            share, is_other_day = shared_part(first, second), dates[first] != dates[second]
            if share > (0 if is_other_day else _SEAM_SHARE):
                ranks[first, second] = is_other_day, series[first] != series[second], share
    # Copies of one tile agree, and must not fill the list.
    largest = sorted(ranks, key=lambda pair: ranks[pair][2], reverse=True)[:_MAX_PAIRS]
    return list(dict.fromkeys(sorted(ranks, key=ranks.__getitem__, reverse=True)[:_MAX_PAIRS] + largest))


def _disagree(first: Tile, second: Tile) -> bool:
    is_lossy = first.piece.is_lossy or second.piece.is_lossy
    compared = differing = 0
    try:
        for ours, theirs, shown in _shared_patches(first, second):
            if is_lossy:
                tolerance = _LOSSY_TOLERANCE * max(np.abs(ours[:, shown]).max(), 1e-9)
                differs = (np.abs(_cell_means(ours - theirs)) > tolerance).any(axis=0)
                differing += _CELL**2 * int((differs & (_cell_means(shown[np.newaxis])[0] == 1)).sum())
            else:
                differing += int(((ours != theirs).any(axis=0) & shown).sum())
            compared += int(shown.sum())
            if compared >= _ENOUGH_PX:
                break
    except InputError:  # A damaged file stays with its mosaic, which then fails by that file's name.
        return False
    return differing > _MAX_DIFFERING_SHARE * compared


def _shared_patches(first: Tile, second: Tile) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Parts of the overlap: the values in each file, and where both show ground."""
    shared = first.window.intersection(second.window)
    for patch in probe_windows(Window(0, 0, *shared.shape), _PATCH_SIDE):
        patch = shifted(patch, shared.top, shared.left)
        (ours, is_ours), (theirs, is_theirs) = _ground(first, patch), _ground(second, patch)
        if (shown := is_ours & is_theirs).any():
            yield ours, theirs, shown


def _ground(tile: Tile, window: Window) -> tuple[np.ndarray, np.ndarray]:
    with closing(open_path(tile.piece.path)) as source:
        stored, valid = source.read(shifted(window, -tile.window.top, -tile.window.left))
    shown = np.ones(window.shape, bool) if valid is None else valid
    if tile.alpha is not None:
        shown, stored = shown & (stored[tile.alpha] > 0), np.delete(stored, tile.alpha, axis=0)
    values = stored.astype(float)
    shown &= np.isfinite(values).all(axis=0)
    if (nodata := tile.piece.header.nodata) is not None:
        shown &= ~np.isclose(values, nodata).all(axis=0)
    if stored.dtype.kind == "u":  # Black and white may be collars that the file does not declare.
        slack = 8 * tile.piece.is_lossy
        shown &= (stored.max(axis=0) > slack) & (stored.min(axis=0) < np.iinfo(stored.dtype).max - slack)
    return np.where(shown, values, 0), shown


def _cell_means(values: np.ndarray) -> np.ndarray:
    bands, rows, columns = len(values), values.shape[1] // _CELL, values.shape[2] // _CELL
    cells = values[:, : rows * _CELL, : columns * _CELL].reshape(bands, rows, _CELL, columns, _CELL)
    return cells.mean(axis=(2, 4))
