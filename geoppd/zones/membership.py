"""Which polygons hold each of very many points."""

import math

import numpy as np
import shapely

from geoppd.vector.shapes import points_in

_POINTS_A_CELL = 64
_LEAST_POINTS = 5000


def pairs_within(shapes: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `points_in`, but a cell of a grid that no outline crosses is settled for all its points at once."""
    if len(xy) < _LEAST_POINTS or not len(shapes) or not np.isfinite(xy).all():
        return points_in(shapes, xy)
    cell, boxes = _cells(xy)
    tree = shapely.STRtree(boxes)
    holder, held = tree.query(shapes, "contains_properly")
    holders = np.bincount(held, minlength=len(boxes))
    is_crossed = np.bincount(tree.query(shapes, "intersects")[1], minlength=len(boxes)) > holders
    unsettled = np.flatnonzero(is_crossed[cell])
    shape, point = points_in(shapes, xy[unsettled])
    # Each of the other points takes the run of holders that its cell has.
    repeats = np.where(is_crossed, 0, holders)[cell]
    settled = np.repeat(np.arange(len(xy)), repeats)
    place = np.arange(len(settled)) + (np.cumsum(holders)[cell] - np.cumsum(repeats))[settled]
    return np.append(shape, holder[np.argsort(held)][place]), np.append(unsettled[point], settled)


def _cells(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each point's cell, and the cells that hold any, a little enlarged against rounding."""
    x, y = xy.T
    left, bottom, width, height = x.min(), y.min(), np.ptp(x), np.ptp(y)
    wanted = len(xy) / _POINTS_A_CELL
    side = max(math.sqrt(width * height / wanted), width / wanted, height / wanted) or 1.0
    columns = int(width / side) + 1
    codes = ((y - bottom) / side).astype(int) * columns + ((x - left) / side).astype(int)
    is_used = np.bincount(codes) > 0
    row, column = np.divmod(np.flatnonzero(is_used), columns)
    west, south, margin = left + column * side, bottom + row * side, side / 1000
    boxes = shapely.box(west - margin, south - margin, west + side + margin, south + side + margin)
    return (np.cumsum(is_used) - 1)[codes], boxes
