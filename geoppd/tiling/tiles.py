"""The tile plan, and the work done on one tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from geoppd.base.memo import Memo
from geoppd.base.window import Window
from geoppd.energy.candidates import join, new_candidates
from geoppd.raster.plane import WorkingGrid
from geoppd.tiling.footprint import union, valid_ground
from geoppd.tiling.seams import Chooser, Outcome

BLOCK_ROWS, BLOCK_COLUMNS = 256, 512
"""Evidence is computed on blocks of this many working pixels, fixed to the image, whatever the tiles are."""

_BLOCKS_A_TILE = 4
_IMAGE_PIXELS_A_TILE = 4 << 20
_TALL_IMAGE_ROWS, _TALL_BLOCKS = 4096, 8
_BLOCKS_KEPT = 64


def tile_shape(tile_size: int | None, step: tuple[float, float]) -> tuple[int, int]:
    """Rows and columns of a tile in working pixels, for a side of `tile_size` image pixels.

    The default is a short row of blocks, which keeps the fewest decoded rows waiting for the next row of tiles.
    """
    if tile_size is not None:
        return math.ceil(tile_size / step[1]), math.ceil(tile_size / step[0])
    blocks = int(_IMAGE_PIXELS_A_TILE / (BLOCK_COLUMNS * step[0] * BLOCK_ROWS * step[1]))
    return BLOCK_ROWS, BLOCK_COLUMNS * min(max(blocks, 1), _BLOCKS_A_TILE)


def tall_tile_shape(step: tuple[float, float]) -> tuple[int, int]:
    """For an image too wide to keep its rows, where the file's blocks between rows of tiles are decoded twice."""
    return BLOCK_ROWS * min(math.ceil(_TALL_IMAGE_ROWS / (BLOCK_ROWS * step[1])), _TALL_BLOCKS), BLOCK_COLUMNS


def plan_tiles(area: Window, shape: tuple[int, int]) -> Iterator[Window]:
    """Tiles that cover the area once, row by row."""
    return (tile.intersection(area) for tile in area.cells(*shape))


def blocks_near(
    touch: Callable[[np.ndarray], np.ndarray], grid: WorkingGrid, distance: tuple[int, int]
) -> np.ndarray:
    """Flag the blocks within `distance` (y, x) of some ground. `touch` tells which shapes on the map hold any."""
    rows, columns = (
        np.arange(0, grid.window.height, BLOCK_ROWS),
        np.arange(0, grid.window.width, BLOCK_COLUMNS),
    )
    pixels = grid.raster.grid
    wanted = np.empty((len(rows), len(columns)), bool)
    for row, top in enumerate(rows):
        low = np.column_stack([columns - distance[1], np.full(len(columns), top - distance[0])])
        high = low + np.array([BLOCK_COLUMNS, BLOCK_ROWS]) + 2 * np.array(distance[::-1])
        corners = (np.clip(corner * grid.step, 0, (pixels.width, pixels.height)).T for corner in (low, high))
        boxes = shapely.box(*np.vstack(list(corners)))
        if pixels.bend is not None:
            boxes = shapely.segmentize(boxes, 32)
        wanted[row] = touch(shapely.transform(boxes, lambda xy: np.column_stack(pixels.to_map(*xy.T))))
    return wanted


class TileResult(NamedTuple):
    """What a tile decided and left open, and the valid ground, in image pixels, of the blocks that start in it."""

    tile: Window
    outcome: Outcome
    ground: shapely.Geometry


@dataclass(frozen=True)
class TileJob:
    """All that a worker needs to do any tile. It holds no pixels: the worker reads its own.

    `propose` turns the planes of a block, padded by `margin`, into candidates centred in the block. That margin
    is the overlap between tiles. `wanted` has a flag for each block, where zones make some of them needless.
    """

    grid: WorkingGrid
    propose: Callable[[np.ndarray, Window], np.ndarray]
    margin: int
    chooser: Chooser
    wanted: np.ndarray | None = None
    # Tiles that split a block share the work on it.
    _blocks: Memo[Window, np.ndarray] = field(default_factory=lambda: Memo(_BLOCKS_KEPT))

    def __call__(self, tile: Window) -> TileResult:
        blocks = list(tile.cells(BLOCK_ROWS, BLOCK_COLUMNS))
        found = [_centred_in(candidates, tile) for candidates in self._blocks.values(blocks, self._search)]
        return TileResult(
            tile, self.chooser.choose_in_tile(join(found), self._interior(tile)), self.ground(tile)
        )

    def ground(self, tile: Window) -> shapely.Geometry:
        blocks = (block for block in tile.cells(BLOCK_ROWS, BLOCK_COLUMNS) if self.wants(block))
        starting = (block for block in blocks if block.top >= tile.top and block.left >= tile.left)
        return union([valid_ground(self.grid, block) for block in starting])

    def wants(self, window: Window) -> bool:
        """Whether any block that the window touches has to be searched."""
        if self.wanted is None:
            return True
        rows = slice(window.top // BLOCK_ROWS, -(-window.bottom // BLOCK_ROWS))
        columns = slice(window.left // BLOCK_COLUMNS, -(-window.right // BLOCK_COLUMNS))
        return bool(self.wanted[rows, columns].any())

    def _search(self, block: Window) -> np.ndarray:
        if not self.wants(block):
            return new_candidates()
        # At the edge of the image a block shrinks, in steps that suit a network's strides.
        height, width = (-(-length // 16) * 16 for length in block.intersection(self.grid.window).shape)
        block = Window(block.top, block.left, block.top + height, block.left + width)
        padded = block.padded(self.margin)
        planes = self.grid.read(padded)
        if np.isnan(planes[0][block.slices_in(padded)]).all():
            return new_candidates()
        return self.propose(planes, block)

    def _interior(self, tile: Window) -> Window:
        """The part of a tile that no other tile's candidates can reach."""
        inner = tile.padded(-self.chooser.reach)
        sides = zip(tile, inner, self.grid.window, strict=True)
        return Window(*(side if side == image_side else inner_side for side, inner_side, image_side in sides))


def _centred_in(candidates: np.ndarray, window: Window) -> np.ndarray:
    x, y = candidates["x"], candidates["y"]
    return candidates.compress(
        (x >= window.left) & (x < window.right) & (y >= window.top) & (y < window.bottom)
    )
