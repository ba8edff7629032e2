"""What a person's edits of a result say. A detection that was left alone says nothing: it may not have been seen."""

import os
import warnings

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.labels.history import ground_in
from geoppd.labels.marks import Marks, Points
from geoppd.labels.patches import regions_on_image
from geoppd.labels.placement import map_to_pixels, on_image
from geoppd.raster import PixelGrid, Raster
from geoppd.results.edits import STILL_PX, edits_of
from geoppd.vector.record import DetectionRecord, of_frame
from geoppd.vector.result import read_record


def record_of(marks: Marks) -> DetectionRecord | None:
    """If the marks are the objects of a result."""
    source = marks.result and marks.result.source
    record = read_record(source) if isinstance(source, str | os.PathLike) else of_frame(source)
    return record if isinstance(record, DetectionRecord) else None


def without_earlier_checks(
    regions: list[shapely.Polygon], placed: Marks, raster: Raster
) -> list[shapely.Polygon]:
    """Ground that the result's own model learned from was checked in an earlier result, unless this has edits there."""
    model = (record := record_of(placed)) and record.summary.model
    if not (model and model.fitting and model.fitting.checked):
        return regions
    is_edited, deleted = corrections_in(placed, raster.grid)
    parts = shapely.get_parts(ground_in(model.fitting.checked, raster))
    edits = shapely.multipoints(np.vstack([placed.xy[is_edited], deleted]))
    whole, stale = shapely.MultiPolygon(regions), shapely.union_all(parts[~shapely.intersects(parts, edits)])
    if whole.intersection(stale).area < 1:
        return regions
    reason = (
        f"{placed.origin} was detected with a model that had learned from some of these patches, so its objects "
        "there are detections and not your corrections."
    )
    left = regions_on_image(np.array([whole.difference(stale)]), raster.grid)
    if not left and edits.is_empty:
        raise InputError(f"{reason} Train from the layer that you corrected, or check new squares.")
    warnings.warn(
        f"{reason} Those are left out: --model keeps what they taught.", GeoppdWarning, stacklevel=2
    )
    return left


def corrections_in(placed: Marks, grid: PixelGrid) -> tuple[NDArray[np.bool_], Points]:
    """Which of a result's objects were added, moved or reclassified; and where objects were deleted, in pixels."""
    assert placed.result is not None and placed.rows is not None
    source, written = placed.result.source, placed.result.written[placed.rows]
    if not isinstance(source, str | os.PathLike) or (edits := edits_of(source)) is None:
        return _edited_without_record(placed.xy, written), np.zeros((0, 2))
    changed = pd.concat([edits.added, edits.moved, edits.reclassified]).index
    deleted = edits.deleted[["x_px", "y_px"]].dropna().to_numpy(float)
    if record := record_of(placed):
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
