"""Teaching, as it follows from the person's marks: measure the size, propose squares, and learn from them."""

from collections.abc import Callable, Sequence
from typing import Any

import shapely
from msgspec.structs import replace

from geoppd.base.errors import InputError, SettingError
from geoppd.review.facts import Count, Detector, Size, Square
from geoppd.review.jobs import Job, Lane
from geoppd.review.journal import Entry, key_of
from geoppd.review.session import Session

FIRST_MARKS, FEWEST_TO_LEARN = 3, 10
# The size is measured again each time that the marks have doubled, up to this many.
_ENOUGH_FOR_SIZE = 12
_SQUARES_AT_ONCE, _FEWEST_WAITING = 8, 2


def marks_in(session: Session) -> int:
    return sum(sheet.statuses["added"] + sheet.statuses["confirmed"] for sheet in session.work.sheets)


class Coach:
    """Starts each job that is due. One that failed or was cancelled is not tried again until its input changes."""

    def __init__(self, session: Session) -> None:
        self._session, self._facts = session, session.work.facts
        self._tried: dict[str, Any] = {}
        self._is_asked = False
        session.watchers.append(self._tend)

    def learn_now(self) -> None:
        session, newest = self._session, self._facts.last(Detector)
        self._is_asked = True
        if marks_in(session) >= FEWEST_TO_LEARN:
            self._tried.pop("learn", None)
            self._start(session.slow, "learn", "Learning", session.work.lesson, self._learn)
        elif newest is None:
            raise SettingError(f"Mark at least {FIRST_MARKS} objects first.")
        elif session.square is not None:
            raise SettingError(f"Learning needs {FEWEST_TO_LEARN} objects. Mark more, or confirm a square.")
        self._tried.pop("propose", None)
        session.follow_up()

    def _tend(self) -> None:
        session, newest, size = self._session, self._facts.last(Detector), self._facts.last(Size)
        marks, squares = marks_in(session), session.open_squares
        if session.is_closing:
            return
        if marks and newest is None:
            self._start(
                session.quick, "ready", "Getting ready", None, lambda job: job.call("teaching:warm_up")
            )
        if self._needs_size(newest, size, marks):
            self._start(session.quick, "size", "Measuring the objects", (size, marks), self._measure)
        if newest is None:
            return
        is_teaching = self._is_asked or newest.kind in ("default", "taught") or bool(self._facts[Square])
        if is_teaching and len(squares) < _FEWEST_WAITING and not session.slow.has("learn"):
            key = newest.id, len(self._facts[Square])
            self._start(session.slow, "propose", "Choosing squares to check", key, self._propose)
        has_begun = newest.kind == "taught" or any(sheet.checked for sheet in session.work.sheets)
        if has_begun and marks >= FEWEST_TO_LEARN and (lesson := session.work.lesson) != newest.lesson:
            self._start(session.slow, "learn", "Learning", lesson, self._learn)
        for square in squares[:2][::-1]:
            session.previews.ask(session.sheet(square.image), square.box)

    def _needs_size(self, newest: Detector | None, size: Size | None, marks: int) -> bool:
        if newest is None:
            return size is not None or marks >= FIRST_MARKS
        if size is not None:
            return newest.kind != "taught" and size.lengths != newest.size
        is_rough = newest.kind == "default" and newest.labels < _ENOUGH_FOR_SIZE and not self._facts[Count]
        return is_rough and marks >= max(2 * newest.labels, FIRST_MARKS)

    def _start(self, lane: Lane, kind: str, text: str, key: Any, steps: Callable[[Job], None]) -> None:
        if not lane.has(kind) and (kind not in self._tried or self._tried[kind] != key):
            self._tried[kind] = key
            lane.add(kind, text, steps)

    def _measure(self, job: Job) -> None:
        session = self._session
        with session.lock:
            moment, marks, before = session.work.now, marks_in(session), self._facts.last(Detector)
        try:
            detector, square = job.call("teaching:measure", moment)
        except InputError as error:
            if before is None:
                session.tell("info", [str(error)])
            return
        with session.lock:
            if self._facts.last(Detector) is before:
                first = [square] if square is not None and not self._facts[Square] else []
                self._put(replace(detector, labels=marks), first)

    def _learn(self, job: Job) -> None:
        session = self._session
        with session.lock:
            moment, self._tried["learn"] = session.work.now, session.work.lesson
            marks = marks_in(session)
        try:
            detector = job.call("teaching:learn", moment, report=lambda share, _: job.report(share))
        except InputError:
            # Marks on an edge or on nodata are not learned from, so just enough may prove too few.
            if marks >= 2 * FEWEST_TO_LEARN:
                raise
            session.tell("info", ["There are too few objects to learn from yet. Check another square."])
            return
        self._put(detector, [])
        job.text, job.progress = "Choosing squares to check", None
        self._propose(job)

    def _propose(self, job: Job) -> None:
        """The new squares take the place of those that wait."""
        session = self._session
        squares = job.call("teaching:propose", session.work.now, _SQUARES_AT_ONCE)
        with session.lock:
            waiting = [each for each in session.open_squares[1:] if each.reason != "drawn"] if squares else []
            others = [each for each in self._facts[Square].values() if each not in waiting]
            self._put(None, [new for new in squares if not any(_meet(new, old) for old in others)], waiting)

    def _put(self, detector: Detector | None, squares: Sequence[Square], drop: Sequence[Square] = ()) -> None:
        with self._session.lock:
            put = [replace(fact, id=self._facts.new_id(type(fact))) for fact in (detector, *squares) if fact]
            if put or drop:
                self._session.commit(Entry(put=[*put], drop=list(map(key_of, drop))))


def _meet(first: Square, second: Square) -> bool:
    one, other = shapely.box(*first.box), shapely.box(*second.box)
    return first.image == second.image and one.intersection(other).area > 0.5 * one.area
