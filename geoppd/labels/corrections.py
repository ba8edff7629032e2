"""What a person's edits of a result say. A detection that was left alone says nothing: it may not have been seen."""

import os

import numpy as np
import pandas as pd
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.labels.marks import Marks, Points
from geoppd.labels.placement import map_to_pixels, on_image
from geoppd.raster import PixelGrid
from geoppd.results.edits import STILL_PX, edits_of
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record


def corrections_in(placed: Marks, grid: PixelGrid) -> tuple[NDArray[np.bool_], Points]:
    """Which of a result's objects were added, moved or reclassified; and where objects were deleted, in pixels."""
    assert placed.result is not None and placed.rows is not None
    source, written = placed.result.source, placed.result.written[placed.rows]
    if not isinstance(source, str | os.PathLike) or (edits := edits_of(source)) is None:
        return _edited_without_record(placed.xy, written), np.zeros((0, 2))
    changed = pd.concat([edits.added, edits.moved, edits.reclassified]).index
    deleted = edits.deleted[["x_px", "y_px"]].dropna().to_numpy(float)
    if isinstance(record := read_record(source), DetectionRecord):
        deleted = _from_recorded_image(deleted, record, grid)
    return np.isin(placed.rows, changed), deleted[on_image(deleted, grid)]


def _edited_without_record(xy: Points, written: Points) -> NDArray[np.bool_]:
    """A new object has no x_px and y_px, and a moved one its old ones. On another image, all seem to have moved."""
    is_moved = np.hypot(*(xy - written).T) > STILL_PX
    return np.isnan(written).any(axis=1) | (is_moved if 2 * is_moved.sum() <= len(xy) else False)


def _from_recorded_image(xy: Points, record: DetectionRecord, grid: PixelGrid) -> Points:
    """The model may learn on another copy of the image than the one that was searched."""
    image = record.image
    if (image.width, image.height) == (grid.width, grid.height) and Affine(*image.transform).almost_equals(
        grid.transform, 1e-12
    ):
        return xy
    crs = CRS.from_wkt(image.crs) if image.crs else None
    searched = PixelGrid(image.width, image.height, Affine(*image.transform), crs, bend=image.bend)
    return map_to_pixels(np.column_stack(searched.to_map(*xy.T)), crs, grid)
