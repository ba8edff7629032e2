"""The objects that the page shows: those in a box, their density, the doubtful ones, and the shapes on an image."""

import math
from typing import Any

import numpy as np

from geoppd.review.facts import Audit, Box, Image, Square, shape_of
from geoppd.review.layer import Layer
from geoppd.review.session import Session
from geoppd.review.sheet import Sheet
from geoppd.review.work import size_px

MOST_OBJECTS = 12_000
_CELLS_ACROSS = 200
_DOUBTFUL = 0.15
"""How near the threshold a detection's confidence is for it to be in the gallery."""
_UNKNOWN_SIZE_PX = 12.0
_CROP_LENGTHS = 2.5


def object_px(session: Session, image: Image) -> float | None:
    size = session.detector and size_px(session.detector, image)
    return round(math.sqrt(size[0] * size[1]), 1) if size else None


def view(session: Session, image: int, box: Box, is_preview: bool) -> dict[str, Any]:
    sheet, threshold = session.sheet(image), session.threshold
    session.is_previewing = is_preview
    status = session.previews.ask(sheet, box) if is_preview or sheet.count is None else "ready"
    layers = [sheet.marked]
    if status != "too wide" and (detections := session.detections(sheet, is_preview)) is not None:
        layers.append(detections)
    answer = {
        "objects_revision": session.revisions["objects"],
        "pending": status == "pending",
        "too_wide": status == "too wide",
        "objects": None,
        "density": None,
    }
    chosen = [layer.within(box) & (layer.hidden == 0) for layer in layers]
    if sum(map(np.count_nonzero, chosen)) > MOST_OBJECTS:
        chosen = [own & layer.shown(threshold) for layer, own in zip(layers, chosen, strict=True)]
    if sum(map(np.count_nonzero, chosen)) > MOST_OBJECTS:
        return answer | {"density": _density(sheet, layers, chosen, box)}
    parts = [
        _columns(session, sheet, layer, np.flatnonzero(own))
        for layer, own in zip(layers, chosen, strict=True)
    ]
    return answer | {"objects": {name: [v for part in parts for v in part[name]] for name in parts[0]}}


def _columns(session: Session, sheet: Sheet, layer: Layer, rows: np.ndarray) -> dict[str, list[Any]]:
    spots, usual = layer.spots[rows], object_px(session, sheet.image) or _UNKNOWN_SIZE_PX
    statuses = [0] * len(rows)
    if layer is sheet.marked:
        statuses = [1 if sheet.marks[sheet.mark_ids[row]].status == "added" else 2 for row in rows]
    columns = {
        "id": layer.ids(rows),
        "x": spots["x"],
        "y": spots["y"],
        **{
            name: np.where(spots[name] > 0, spots[name], usual).astype(float).round(1)
            for name in ("length", "width")
        },
        "angle": spots["angle"].astype(int),
        "class": session.work.known(spots["kind"]),
        "confidence": spots["confidence"].astype(float).round(4),
        "outside": (~layer.is_inside[rows]).astype(int),
    }
    return {name: values.tolist() for name, values in columns.items()} | {"status": statuses}


def _density(sheet: Sheet, layers: list[Layer], chosen: list[np.ndarray], box: Box) -> dict[str, Any]:
    """On a lattice that is anchored to the image, so that it does not shimmer as the map moves."""
    left, top, right, bottom = np.clip(box, 0, 2 * [sheet.image.width, sheet.image.height]).tolist()
    cell = 2 ** math.ceil(math.log2(max(right - left, bottom - top, _CELLS_ACROSS) / _CELLS_ACROSS))
    left, top = left // cell * cell, top // cell * cell
    columns, rows = int((right - left) // cell) + 1, int((bottom - top) // cell) + 1
    counts = np.zeros(rows * columns, int)
    for layer, own in zip(layers, chosen, strict=True):
        column, row = (
            ((layer.spots[axis] - start) * (1 / cell)).astype(np.int32)
            for axis, start in (("x", left), ("y", top))
        )
        counts += np.bincount((row * columns + column)[own & layer.is_inside], minlength=len(counts))
    return {
        "left": left,
        "top": top,
        "cell": cell,
        "columns": columns,
        "rows": rows,
        "counts": counts.tolist(),
    }


def gallery(session: Session, limit: int) -> dict[str, Any]:
    threshold, left, nearest = session.threshold, 0, []
    for sheet in session.work.sheets:
        if (layer := session.detections(sheet, False)) is not None:
            gaps = np.abs(layer.spots["confidence"] - threshold)
            rows = np.flatnonzero((gaps < _DOUBTFUL) & (layer.hidden == 0) & layer.is_inside)
            left += len(rows)
            if len(rows) > limit:
                rows = rows[np.argpartition(gaps[rows], limit)[:limit]]
            nearest += [(gaps[row], sheet.image.id, row, layer) for row in rows.tolist()]
    items = []
    # By image, so that each is opened once for its crops.
    for _, image, row, layer in sorted(sorted(nearest)[:limit], key=lambda item: item[1]):
        sheet = session.sheet(image)
        item = {name: values[0] for name, values in _columns(session, sheet, layer, np.array([row])).items()}
        side = math.ceil(_CROP_LENGTHS * max(item["length"], object_px(session, sheet.image) or 0))
        items.append(item | {"image": image, "counted": item["confidence"] >= threshold, "side": side})
    return {"left": left, "items": items}


def square_json(square: Square) -> dict[str, Any]:
    facts = {name: getattr(square, name) for name in ("id", "image", "box", "reason")}
    return facts | {"checked": square.status == "checked"}


def shapes(session: Session, image: int) -> dict[str, Any]:
    sheet, current = session.sheet(image), session.square
    squares = [*sheet.checked.values(), *([current] if current and current.image == image else [])]
    return {
        "zones": [
            {name: getattr(zone, name) for name in ("id", "name", "kind", "polygons")}
            for _, zone in sorted(sheet.zones.items())
        ],
        "squares": list(map(square_json, squares)),
    }


def quadrats(session: Session) -> dict[str, Any]:
    if (audit := session.work.facts.last(Audit)) is None:
        return {"quadrats": []}
    counted, rows = session.work.clicks_of(audit), []
    for quadrat in audit.quadrats:
        clicks = counted.get(quadrat.number)
        rows.append(
            {
                "number": quadrat.number,
                "image": quadrat.image,
                "polygons": quadrat.polygons,
                "box": shape_of(quadrat.polygons).bounds,
                "clicks": [
                    {"x": x, "y": y, "class": kind} for x, y, kind in (clicks.points if clicks else ())
                ],
                "done": bool(clicks and clicks.is_done),
            }
        )
    return {"quadrats": rows}
