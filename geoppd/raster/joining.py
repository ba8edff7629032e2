"""From the tiles and band files of one mosaic to the image that they would be if they were a single file."""

import math
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import shapely

from geoppd.base.errors import InputError
from geoppd.raster.bands import NAMES
from geoppd.raster.collars import find_collars
from geoppd.raster.files import MAX_TILE_SIDE, open_path
from geoppd.raster.flights import grouped
from geoppd.raster.grouping import data_labels
from geoppd.raster.lattice import Tile, boxes, joined_grid, neighbours, shared_part
from geoppd.raster.source import Header, check_dimensions
from geoppd.raster.validity import storable
from geoppd.raster.vrt import MosaicSource, Part

_BAND_ORDER = ("red", "green", "blue", "nir", "rededge")
_MIN_BAND_COVER = 0.99
_PROBED_TILES = 8
_BLOCK_SIDE = 256


def join(tiles: Sequence[Tile], name: str, path: str) -> MosaicSource:
    grid, tiles = joined_grid(tiles)
    # Where files overlap, the later one shows: so an exact copy before a compressed one, and else by name.
    tiles.sort(key=lambda tile: (not tile.piece.is_lossy, tile.piece.path))
    layers = sorted(grouped(tiles, lambda tile: tile.band), key=lambda layer: _band_rank(layer[0].band or ""))
    labels = _labels(layers)
    check_dimensions(name, len(labels), grid.height, grid.width)
    has_gaps = _check_cover(layers, name) < grid.width * grid.height

    dtype = tiles[0].piece.header.dtype
    declared = (storable(tile.piece.header.nodata, dtype) for tile in tiles)
    nodata = next((value for value in declared if value is not None), None)
    overlapping = {
        tile for layer in layers for pair in neighbours(layer) if shared_part(*pair) for tile in pair
    }
    background = _background([tile for tile in tiles if tile in overlapping], nodata, dtype)
    parts = [
        _part(tile, position, tile in overlapping, background)
        for position, layer in enumerate(layers)
        for tile in layer
    ]
    is_gap_plain = math.isnan(background) or (nodata is not None and len(layers) == 1)
    is_masked = any(part.has_mask or part.alpha or part.is_palette for part in parts)
    block_shape, is_sequential = _layout(tiles, grid.width)
    header = Header(
        name=name,
        grid=grid,
        dtype=dtype,
        labels=labels,
        block_shape=block_shape,
        format=f"mosaic of {len(tiles):,} files",
        nodata=nodata,
        path=path,
        files=tuple(dict.fromkeys(file for tile in tiles for file in tile.piece.header.files)),
        is_sequential=is_sequential,
    )
    return MosaicSource(header, parts, background, is_masked or (has_gaps and not is_gap_plain))


def _band_rank(band: str) -> tuple[int, int, str]:
    return _BAND_ORDER.index(band) if band in _BAND_ORDER else len(_BAND_ORDER), len(band), band


def _labels(layers: Sequence[Sequence[Tile]]) -> tuple[str, ...]:
    if len(layers) > 1:
        return tuple(layer[0].band or "" for layer in layers)
    return max(map(data_labels, layers[0]), key=lambda labels: len(NAMES.intersection(labels)))


def _check_cover(layers: Sequence[Sequence[Tile]], name: str) -> float:
    """The pixels in the band that has fewest. Ground is valid only in all bands, so a missing file would lose it."""
    areas = [shapely.union_all(boxes(layer)).area for layer in layers]
    least, most = (layers[areas.index(area)][0].band for area in (min(areas), max(areas)))
    if min(areas) < _MIN_BAND_COVER * max(areas):
        raise InputError(
            f"In {name}, the {least} band covers only {min(areas) / max(areas):.0%} of the ground of the {most} "
            "band. Add its missing files, or leave that band out."
        )
    return min(areas)


def _background(overlapping: Sequence[Tile], nodata: float | None, dtype: np.dtype) -> float:
    """The value of empty ground. A collar of it must not hide what another file shows, declared or not."""
    if nodata is not None:
        return nodata
    if dtype.kind == "f":
        return math.nan
    bare = [tile.piece for tile in overlapping if not tile.piece.has_mask and tile.alpha is None]
    for piece in bare[:: max(len(bare) // _PROBED_TILES, 1)]:
        if not piece.header.is_sequential or max(piece.header.grid.window.shape) <= MAX_TILE_SIDE:
            with closing(open_path(piece.path)) as source:
                if collars := find_collars(source.read, piece.header.grid.window, None):
                    return int(collars[0].level)
    return 0


def _part(tile: Tile, layer: int, overlaps: bool, background: float) -> Part:
    piece, header = tile.piece, tile.piece.header
    numbers = [number for number in range(1, len(header.labels) + 1) if number - 1 != tile.alpha]
    empty = header.nodata if header.dtype.kind == "f" else storable(header.nodata, header.dtype)
    empty = background if empty is None else empty
    is_background = empty == background or (math.isnan(empty) and math.isnan(background))
    return Part(
        path=str(piece.path),
        window=tile.window,
        layer=layer,
        bands=(1, 1, 1) if header.is_palette else tuple(numbers),
        alpha=None if tile.alpha is None else tile.alpha + 1,
        has_mask=piece.has_mask or (piece.is_alpha_the_mask and tile.alpha is not None),
        is_palette=header.is_palette,
        empty=None if header.is_palette or (is_background and not overlaps) else empty,
        overlaps=overlaps,
    )


def _layout(tiles: Sequence[Tile], width: int) -> tuple[tuple[int, int], bool]:
    """The block shape, and whether rows decode only from the top. The largest file stands for the others."""
    header = max(tiles, key=lambda tile: math.prod(tile.window.shape)).piece.header
    rows, columns = header.block_shape
    if columns < header.grid.width:
        return (rows, columns), False
    if max(header.grid.window.shape) <= MAX_TILE_SIDE:
        return (header.grid.height if header.is_sequential else _BLOCK_SIDE, columns), False
    return (rows, width if header.is_sequential else columns), header.is_sequential
