"""What the page says of one result."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from geoppd.base.file_names import base_name
from geoppd.plot.axes import length_text
from geoppd.plot.placed import Placed
from geoppd.reporting.figures import result_figures
from geoppd.reporting.methods import pixel_text
from geoppd.results.classes import table_by_class
from geoppd.results.survey import Survey
from geoppd.zones.table import table_rows

MOST_ROWS = 2000
"""A table on the page stops here. The CSV tables have every row."""

WEAK_SCORE = 0.1

# Short, and in the scripts that matplotlib's own font has: Latin, Greek and Cyrillic.
_FITS_ON_MAP = re.compile("[ -\u0513]{1,16}")


def describe_result(survey: Survey, placed: Placed, estimate: dict[str, Any] | None = None) -> dict[str, Any]:
    record, rows = survey.detection, placed.rows
    area = None
    if survey.footprint is not None and not survey.footprint.is_empty:
        area = survey.footprint.area * survey.ground.scale(np.array([survey.footprint]))[0]
    is_numbered = not all(map(_FITS_ON_MAP.fullmatch, placed.zones))
    if is_numbered:
        placed = replace(placed, zones={str(n): shape for n, shape in enumerate(placed.zones.values(), 1)})
    return {
        "count": len(rows),
        "estimate": estimate,
        "area": area if area and area > 0 else None,
        "is_unsurveyed": survey.footprint is not None and survey.footprint.is_empty,
        "pixel_size": pixel_text(placed.grid.pixel_size) if record or placed.raster else None,
        "image_name": base_name(record.image.name) if record else None,
        "doubt": record and record.summary.doubt,
        "classes": _classes(placed, estimate),
        "zones_by_class": _zones_by_class(survey, placed, estimate)
        if placed.classes and placed.zones
        else None,
        "zones": _zones(survey, estimate) | {"is_numbered": is_numbered},
        "has_exclusions": bool(placed.excluded),
        "sizes": _sizes(placed),
        "weak": {"score": WEAK_SCORE, "count": int((rows["score"] < WEAK_SCORE).sum())},
        "figures": result_figures(placed),
    }


def _classes(placed: Placed, estimate: dict[str, Any] | None) -> list[dict[str, Any]]:
    """With any that only the audit found."""
    audited = {row["class"]: row for row in (estimate or {}).get("classes", [])}
    counts = placed.rows["class"].value_counts() if placed.classes else {}
    return [
        {
            "class": name,
            "count": counts.get(name, 0),
            "colour": placed.colours.get(name),
            "estimate": audited.get(name),
        }
        for name in list(dict.fromkeys([*placed.classes, *audited]))[:MOST_ROWS]
    ]


def _zones_by_class(survey: Survey, placed: Placed, estimate: dict[str, Any] | None) -> dict[str, Any]:
    audited = {
        (zone["zone"], row["class"]): row
        for zone in (estimate["zones"] if estimate else ())
        for row in zone.get("classes", ())
        if zone["quadrats"]
    }
    table = table_by_class(survey, placed.rows["class"].array).dropna(subset="count")
    rows = [
        row | {"estimate": audited.get((row["zone"], row["class"]))}
        for row in table_rows(table.head(MOST_ROWS))
    ]
    return {"rows": rows, "total": len(table), "is_audited": bool(audited)}


def _zones(survey: Survey, estimate: dict[str, Any] | None) -> dict[str, Any]:
    if survey.zones.layer is None:
        return {"rows": [], "total": 0}
    audited = {row["zone"]: row for row in estimate["zones"]} if estimate else {}
    rows = [
        row | {"number": number, "estimate": audited.get(row["zone"])}
        for number, row in enumerate(table_rows(survey.table), 1)
    ]
    # Zones that were flown matter most, so those that were not come last.
    rows.sort(key=lambda row: row["count"] is None)
    return {
        "rows": rows[:MOST_ROWS],
        "total": len(rows),
        "largest": max(row["count"] or 0 for row in rows),
        "overlap": sum(row["count"] or 0 for row in rows) > len(survey.objects),
    }


def _sizes(placed: Placed) -> str | None:
    for unit in ("m", "px"):
        sizes = placed.rows[[f"length_{unit}", f"width_{unit}"]].dropna()
        if len(sizes):
            length, width = (
                length_text(sizes[name].median(), on_ground=unit == "m", figures=2) for name in sizes
            )
            return f"{length} long and {width} wide"
    return None
