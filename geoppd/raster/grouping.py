"""Sorting files into images: each a single file, or the tiles and band files of one mosaic."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geoppd.base.errors import InputError
from geoppd.raster.bands import NAMES, find_alpha
from geoppd.raster.files import open_path
from geoppd.raster.flights import grouped, series_of, split_flights
from geoppd.raster.lattice import Tile, lattices, neighbours, shared_part
from geoppd.raster.pieces import Piece, by_products, name_band_files, read_piece
from geoppd.raster.source import probe_windows

_PROBED_TILES = 9
# An export leaves out its empty tiles, so its islands can lie this many tiles apart.
_MAX_GAP_TILES = 4
_MIN_BAND_OVERLAP = 0.5


class Arrangement(NamedTuple):
    """Files as sets of tiles that can be joined, as by-products with their reasons, or as unreadable."""

    mosaics: list[list[Tile]]
    left_out: dict[Path, str]
    failures: dict[Path, InputError]


def arrange(paths: Iterable[Path]) -> Arrangement:
    """Sort absolute paths. The tiles of a mosaic need not touch."""
    pieces, failures = [], {}
    for path in sorted(set(paths)):
        try:
            pieces.append(read_piece(path))
        except InputError as error:
            failures[path] = error
    left_out = by_products(pieces)
    pieces = [piece for piece in pieces if piece.path not in left_out]
    views = [piece for piece in pieces if piece.header.format == "VRT"]
    mosaics = _mosaics([piece for piece in pieces if piece.header.format != "VRT"])
    if views:
        left_out |= _views_or_sources(views, mosaics)
        mosaics = _mosaics([piece for piece in pieces if piece.path not in left_out])
    return Arrangement(mosaics, left_out, failures)


def islands(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """The sets of tiles that touch, or that lie near others of a series whose tiles touch."""
    leaders = {tile: tile for tile in tiles}

    def leader(tile: Tile) -> Tile:
        while leaders[tile] is not tile:
            leaders[tile] = leaders[leaders[tile]]
            tile = leaders[tile]
        return tile

    links = list(neighbours(tiles))
    tilings = {series_of(first) for first, second in links if first.window != second.window}
    for series in grouped(tiles, series_of):
        if series_of(series[0]) in tilings:
            links += neighbours(series, _MAX_GAP_TILES * max(max(tile.window.shape) for tile in series))
    for first, second in links:
        leaders[leader(first)] = leader(second)
    return grouped(tiles, leader)


def _mosaics(pieces: Sequence[Piece]) -> list[list[Tile]]:
    joinable = [piece for piece in pieces if piece.is_placed and not piece.is_frame]
    alone = set(pieces).difference(joinable)
    mosaics = [[Tile(piece, piece.header.grid.window)] for piece in alone]
    for lattice in lattices(joinable):
        if len(lattice) == 1:
            mosaics.append(lattice)
            continue
        for kind in _kinds(_with_alpha(lattice)):
            for layers in grouped(_with_bands(kind), lambda tile: tile.band is None):
                mosaics += split_flights(layers)
    return sorted(mosaics, key=lambda tiles: min(tile.piece.path for tile in tiles))


def _with_alpha(tiles: Sequence[Tile]) -> Iterator[Tile]:
    """Tiles that are stored alike are judged together, since one may be all transparent."""
    for alike in grouped(tiles, lambda tile: (tile.piece.header.labels, tile.piece.header.dtype)):
        alpha = find_alpha(alike[0].piece.header.labels, _patches(alike))
        yield from (replace(tile, alpha=alpha) for tile in alike)


def _patches(tiles: Sequence[Tile]) -> Iterator[np.ndarray]:
    for index in np.unique(np.linspace(0, len(tiles) - 1, _PROBED_TILES).astype(int)):
        piece = tiles[index].piece
        if not piece.header.is_slow_to_sample:
            with suppress(InputError), closing(open_path(piece.path)) as source:
                yield from (source.read(patch).values for patch in probe_windows(piece.header.grid.window))


def data_labels(tile: Tile) -> tuple[str, ...]:
    labels = (label for position, label in enumerate(tile.piece.header.labels) if position != tile.alpha)
    return tuple("" if label == "alpha" else label for label in labels)


def _kinds(tiles: Iterable[Tile]) -> Iterator[list[Tile]]:
    """Sets with the same bands, pixel type and nodata. What a file does not state fits what the others do."""

    def names(tile: Tile) -> tuple[str, ...] | None:
        labels = data_labels(tile)
        return labels if len(labels) > 1 and NAMES.intersection(labels) else None

    def colour_of_nodata(tile: Tile) -> float | None:
        return tile.piece.header.nodata if tile.piece.header.dtype.kind == "u" else None

    for alike in grouped(tiles, lambda tile: (len(data_labels(tile)), tile.piece.header.dtype)):
        keys = [key for key in (names, colour_of_nodata) if len(set(map(key, alike)) - {None}) > 1]
        yield from grouped(alike, lambda tile: tuple(key(tile) for key in keys))  # noqa: B023


def _with_bands(tiles: list[Tile]) -> list[Tile]:
    """Give files of one band their bands, if those of different names lie on top of each other."""
    if len(tiles) == 1 or len(data_labels(tiles[0])) > 1:
        return tiles
    bands = name_band_files([tile.piece for tile in tiles])
    named = [replace(tile, band=band) for tile, band in zip(tiles, bands, strict=True)]
    is_stack = any(
        first.band != second.band and shared_part(first, second) >= _MIN_BAND_OVERLAP
        for first, second in neighbours([tile for tile in named if tile.band])
    )
    return named if is_stack else tiles


def _views_or_sources(views: Sequence[Piece], mosaics: Sequence[list[Tile]]) -> dict[Path, str]:
    """Leave out either each VRT or its sources. It stands for them unless it shows only a part of their mosaic."""
    homes = {tile.piece.path.resolve(): tiles for tiles in mosaics for tile in tiles}
    given = {tile.piece.path.resolve(): tile.piece.path for tiles in mosaics for tile in tiles}
    given |= {view.path.resolve(): view.path for view in views}
    names = {path.name for path in given}
    reasons: dict[Path, str] = {}
    taken: set[Path] = set()
    for view in sorted(views, key=lambda view: -len(view.header.files)):
        files = {file.resolve() for file in view.header.files[1:]}
        sources = files & given.keys()
        touched = list({id(homes[file]): homes[file] for file in sources & homes.keys()}.values())
        if view.path in reasons:
            continue
        if any(file.name in names and not file.exists() for file in files - sources):
            reasons[view.path] = "a VRT that looks for these files in another place"
        elif sources and sources <= taken:
            reasons[view.path] = "a second VRT of the same files"
        elif len(touched) == 1 and _shows_less(view, touched[0], sources):
            reasons[view.path] = "a VRT of only a part of the files beside it"
        else:
            taken |= sources
            reasons |= {given[file]: f"read through {view.path.name}" for file in sources}
    return reasons


def _shows_less(view: Piece, tiles: Sequence[Tile], sources: set[Path]) -> bool:
    top, left, bottom, right = np.array([tile.window for tile in tiles]).T
    pixels = (bottom.max() - top.min()) * (right.max() - left.min())
    is_smaller = math.prod(view.header.grid.window.shape) < pixels and tiles[0].piece.is_placed
    return bool(is_smaller) or any(tile.piece.path.resolve() not in sources for tile in tiles)
