"""Edits of objects, as entries for the journal. What is shown afterwards differs only by what was asked."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace

from geoppd.base.errors import SettingError
from geoppd.review import edits
from geoppd.review.errors import StaleError
from geoppd.review.facts import Kind, Mark, Square
from geoppd.review.journal import Entry
from geoppd.review.layer import NO_ID, ROW_BITS, Layer
from geoppd.review.session import Session
from geoppd.review.sheet import Sheet
from geoppd.review.spots import centres_of

_GONE = "That object has changed since it was shown, so nothing was done. Look again."


def correct(session: Session, edit: edits.ObjectEdit) -> Entry:
    draft = _Draft(session)
    match edit:
        case edits.Add():
            return draft.entry("Add", draft.added(edit))
        case edits.Move():
            marks = draft.find(edit.ids)
            return draft.entry("Move", draft.moved(marks, edit.dx, edit.dy), len(marks))
        case edits.Delete():
            return draft.entry("Delete", _deleted(draft.find(edit.ids)))
        case edits.Accept():
            return draft.entry("Accept", _accepted(draft.find(edit.ids)))
        case edits.Reclassify():
            return draft.entry("Reclassify", _accepted(draft.find(edit.ids), kind=draft.kind(edit.kind_id)))
        case edits.Decide():
            if set(edit.accept) & set(edit.reject):
                raise SettingError("An object cannot be both accepted and rejected.")
            marks = _accepted(draft.find(edit.accept)) + _deleted(draft.find(edit.reject))
            return draft.entry("Judge", marks)
        case edits.Lasso():
            return _lasso(draft, edit)
        case edits.JudgeSquare():
            return _judge(draft, edit)


def outline(points: Sequence[tuple[float, float]]) -> shapely.Geometry:
    """A drawn polygon, mended where it crosses itself."""
    shape = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    if shape.area <= 0:
        raise SettingError("That outline holds no ground. Draw it around an area.")
    return shape


def _accepted(marks: Iterable[Mark], **changes: Any) -> list[Mark]:
    return [replace(m, status="added" if m.status == "added" else "confirmed", **changes) for m in marks]


def _deleted(marks: Iterable[Mark]) -> list[Mark]:
    return [replace(mark, status="deleted") for mark in marks]


def _lasso(draft: _Draft, edit: edits.Lasso) -> Entry:
    marks = draft.shown_in(draft.session.sheet(edit.image), edit.preview, outline(edit.polygon))
    if edit.action == "delete":
        return draft.entry("Delete", _deleted(marks))
    changes = {"kind": draft.kind(edit.kind_id)} if edit.action == "reclassify" else {}
    return draft.entry(edit.action.capitalize(), _accepted(marks, **changes))


def _judge(draft: _Draft, edit: edits.JudgeSquare) -> Entry:
    session = draft.session
    square = session.work.facts[Square].get(edit.id)
    if square is None or square.status != "open":
        raise StaleError("That square has been dealt with already.")
    if edit.verdict == "skip":
        return Entry("Skip a square", [replace(square, status="skipped")])
    sheet = session.sheet(square.image)
    if edit.verdict == "confirm":
        if session.detector is not None and edit.model not in (None, session.detector.id):
            raise StaleError(
                "A better model has just arrived. Look at the square again, and then confirm it."
            )
        if session.previews.ask(sheet, square.box) == "pending":
            raise StaleError("The detections in this square are on their way. Confirm it once they show.")
    marks = draft.shown_in(sheet, True, shapely.box(*square.box))
    marks = draft.with_neighbours(_accepted(marks) if edit.verdict == "confirm" else _deleted(marks))
    label = "Confirm a square" if edit.verdict == "confirm" else "Call a square empty"
    return Entry(label, [*marks, replace(square, status="checked")])


class _Draft:
    """Marks in the making, and the detections that the person was looking at."""

    def __init__(self, session: Session) -> None:
        self.session, self._work, self._threshold = session, session.work, session.threshold
        self._seen: dict[Layer, tuple[int, np.ndarray]] = {}

    def kind(self, number: int | None) -> int:
        if number is not None and number not in self._work.facts[Kind]:
            raise StaleError("That class is no longer there.")
        return self._work.kinds[0].id if number is None else number

    def added(self, edit: edits.Add) -> list[Mark]:
        sheet, kind = self.session.sheet(edit.image), self.kind(edit.kind_id)
        points = np.round(edit.points, 3)
        sheet.check_on_image(*points.T)
        if (layer := self.session.detections(sheet, edit.preview)) is not None:
            self._free(sheet, layer)
        return [Mark(NO_ID, edit.image, x, y, "added", kind) for x, y in points.tolist()]

    def moved(self, marks: Sequence[Mark], dx: float, dy: float) -> list[Mark]:
        """With a deletion for each detection that only the old place was hiding."""
        moved = [replace(m, x=round(m.x + dx, 3), y=round(m.y + dy, 3)) for m in _accepted(marks)]
        uncovered = []
        for image in {mark.image for mark in moved}:
            sheet, own = self._work.sheets[image], [mark for mark in moved if mark.image == image]
            sheet.check_on_image(*np.array([(mark.x, mark.y) for mark in own]).T)
            if (layer := self.session.detections(sheet, self.session.is_previewing)) is not None:
                self._free(sheet, layer)
                before = [mark for mark in marks if mark.image == image and mark.id != NO_ID]
                rows, times = np.unique(layer.under(before), return_counts=True)
                rows = np.setdiff1d(rows[layer.hidden[rows] == times], layer.under(own))
                uncovered += _deleted(layer.marks_on(rows, image))
        return moved + uncovered

    def find(self, ids: Sequence[int]) -> list[Mark]:
        """The mark of each object, which for a detection is a new one."""
        layers = {
            layer.serial: (sheet, layer)
            for sheet in self._work.sheets
            for layer in (sheet.marked, *sheet.detections)
        }
        serials, rows = np.divmod(np.unique(np.array(ids, np.int64)), 1 << ROW_BITS)
        marks = []
        for serial in np.unique(serials).tolist():
            if serial not in layers:
                raise StaleError(_GONE)
            (sheet, layer), own = layers[serial], rows[serials == serial]
            if own[-1] >= len(layer.hidden) or layer.hidden[own].any():
                raise StaleError(_GONE)
            marks += self._marks(sheet, layer, own)
        return marks

    def shown_in(self, sheet: Sheet, is_preview: bool, shape: shapely.Geometry) -> list[Mark]:
        shapely.prepare(shape)
        found = []
        for layer in filter(None, (sheet.marked, self.session.detections(sheet, is_preview))):
            rows = np.flatnonzero(layer.shown(self._threshold) & layer.within(shape.bounds))
            found.append((layer, rows[shapely.intersects_xy(shape, centres_of(layer.spots[rows]))]))
        if (number := sum(len(rows) for _, rows in found)) > edits.MOST_AT_ONCE:
            raise SettingError(
                f"That holds {number:,} objects, and one edit takes {edits.MOST_AT_ONCE:,}. To leave out a "
                "large area, draw an exclusion."
            )
        return [mark for layer, rows in found for mark in self._marks(sheet, layer, rows)]

    def _marks(self, sheet: Sheet, layer: Layer, rows: np.ndarray) -> list[Mark]:
        if layer is sheet.marked:
            return [sheet.marks[sheet.mark_ids[row]] for row in rows]
        self._free(sheet, layer)[rows] = False
        return layer.marks_on(rows, sheet.image.id)

    def _free(self, sheet: Sheet, layer: Layer) -> np.ndarray:
        """Which detections are shown, and are no part of the edit."""
        if layer not in self._seen:
            self._seen[layer] = sheet.image.id, layer.shown(self._threshold)
        return self._seen[layer][1]

    def entry(self, verb: str, marks: list[Mark], number: int | None = None) -> Entry:
        if not (number := len(marks) if number is None else number):
            raise SettingError("There is no object there.")
        label = f"{verb} {number:,} objects" if number > 1 else f"{verb} an object"
        return Entry(label, [*self.with_neighbours(marks)])

    def with_neighbours(self, marks: list[Mark]) -> list[Mark]:
        """With a kept mark for each other detection that is shown now and would be hidden."""
        kept = [
            mark
            for layer, (image, is_free) in self._seen.items()
            for mark in layer.neighbours([mark for mark in marks if mark.image == image], is_free)
        ]
        return self._work.numbered([*marks, *kept])
