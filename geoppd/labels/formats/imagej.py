"""ImageJ: Cell Counter's markers and its Measure table, and the Results table."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from geoppd.base.tables import Table
from geoppd.labels.marks import Marks, from_shapes

PIXEL_CENTRE = 0.5
"""Cell Counter gives the indexes of pixels."""

_MEASUREMENTS = ("mean", "slice", "counter", "xm", "bx", "intden", "feret", "perim")


def read_markers(path: Path, root: Element) -> list[Marks]:
    clicks = [
        (
            kind.findtext("Name") or f"Type {kind.findtext('Type', '').strip()}",
            np.array([marker.findtext("MarkerX", ""), marker.findtext("MarkerY", "")], float) + PIXEL_CENTRE,
        )
        for kind in root.iter("Marker_Type")
        for marker in kind.iter("Marker")
    ]
    return [from_shapes(path, clicks, "pixels", image=root.findtext(".//Image_Filename", "").strip() or None)]


def is_marker_table(table: Table) -> bool:
    """Cell Counter's Measure. Its X and Y are pixels, and those with a unit in brackets are calibrated."""
    return table.has("type", "slice", "x", "y", "value")


def is_results(table: Table) -> bool:
    """Analyze > Measure, which is in the image's calibrated unit and does not say so."""
    return table.first_of(_MEASUREMENTS) is not None or {"Area", "X", "Y"} <= set(table.titles)
