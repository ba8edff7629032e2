"""Writing the chosen boxes: in the kind of file that they came from, or as a layer."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoppd.base.destination import PathLike, check_destination, staged
from geoppd.base.errors import OutputError
from geoppd.base.tables import write_table
from geoppd.selection.reading import CORNERS, Boxes
from geoppd.vector.record import SelectionRecord, to_json
from geoppd.vector.spool import GEOMETRY
from geoppd.vector.writer import BUFFER_ROWS, LayerWriter

Write = Callable[[np.ndarray, SelectionRecord], None]
"""Takes the chosen rows and the record of the run."""


@contextmanager
def open_output(output: PathLike, boxes: Boxes, overwrite: bool) -> Iterator[Write]:
    """Check the output before the work, and give the function that writes it.

    A table or COCO file has no record to prove it unedited, so an earlier one that differs is always set aside.
    """
    path, inputs = Path(output), [] if boxes.path is None else [boxes.path]
    is_layer, suffix = isinstance(boxes.frame, gpd.GeoDataFrame), path.suffix.lower()
    if suffix == ".json":
        if boxes.document is None:
            raise OutputError(
                f"Only COCO results are written as .json. Give {path} a suffix such as .csv or .gpkg."
            )
        check_destination(path, overwrite=overwrite, inputs=inputs)
        yield lambda rows, record: _write_coco(path, boxes.document, rows)
    elif suffix == ".csv" and not is_layer:
        check_destination(path, overwrite=overwrite, inputs=inputs)
        yield lambda rows, record: write_table(path, _flat(boxes, rows), keep_old=True)
    else:
        if not is_layer and suffix in (".geojson", ".kml"):
            raise OutputError(
                f"The boxes of {boxes.name} are in pixels, which {suffix} cannot hold. Write a .gpkg."
            )
        plain = not is_layer or (boxes.frame.geom_type == "Polygon").all()
        with LayerWriter(
            path,
            crs=boxes.frame.crs if is_layer else None,
            geometry_type="Polygon" if plain else "Unknown",
            overwrite=overwrite,
            inputs=inputs,
        ) as writer:
            yield partial(_write_layer, writer, boxes)


def _write_coco(path: Path, document: Any, rows: np.ndarray) -> None:
    results = document["annotations"] if isinstance(document, dict) else document
    chosen = [results[row] for row in rows]
    with staged(path, keep_old=lambda _: True) as temporary:
        text = json.dumps(document | {"annotations": chosen} if isinstance(document, dict) else chosen)
        temporary.write_text(text, encoding="utf-8")


def _write_layer(writer: LayerWriter, boxes: Boxes, rows: np.ndarray, record: SelectionRecord) -> None:
    chosen = _flat(boxes, rows)
    for start in range(0, max(len(rows), 1), BUFFER_ROWS):
        frame, batch = chosen.iloc[start : start + BUFFER_ROWS], rows[start : start + BUFFER_ROWS]
        if not isinstance(frame, gpd.GeoDataFrame):
            # y is negated, as for detections on a plain photo, which is where a GIS shows the photo.
            left, top, right, bottom = boxes.bounds[batch].T
            frame = frame.rename(columns={GEOMETRY: GEOMETRY + "_px"})
            frame = gpd.GeoDataFrame(frame, geometry=shapely.box(left, -bottom, right, -top))
        writer.write(frame)
    writer.finish(record)


def _flat(boxes: Boxes, rows: np.ndarray) -> pd.DataFrame:
    """The rows with one value in each cell: lists become JSON text, and COCO's bbox gains its corners."""
    frame = boxes.frame.take(rows)
    for title in frame.columns[frame.dtypes == np.dtype(object)]:
        if pd.api.types.infer_dtype(frame[title]) in ("mixed", "mixed-integer"):
            frame[title] = frame[title].map(_as_text, na_action="ignore").astype("string")
    if boxes.document is not None and not frame.columns.isin(CORNERS).any():
        frame[list(CORNERS)] = boxes.bounds[rows]
    return frame


def _as_text(value: Any) -> str:
    return to_json(value) if isinstance(value, list | tuple | dict | np.ndarray) else str(value)
