"""A review while it is open: its work, its jobs, and the revisions by which every tab keeps up."""

import itertools
import threading
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from geoppd.base.errors import SettingError
from geoppd.review.errors import CancelledError, StaleError
from geoppd.review.facts import Audit, Clicks, Count, Detector, Kind, Mark, Square, Threshold, Zone
from geoppd.review.jobs import Job, Lane, in_words
from geoppd.review.journal import Entry
from geoppd.review.layer import Layer
from geoppd.review.previews import Previews
from geoppd.review.sheet import Sheet
from geoppd.review.spots import LEAST_CONFIDENCE
from geoppd.review.work import Work

_MOST_NOTICES = 20
_REVISIONS = {
    "objects": (Mark, Square, Zone, Threshold, Count, Kind),
    "zones": (Square, Zone),
    "audit": (Audit, Clicks),
}


class Notice(NamedTuple):
    id: int
    level: Literal["error", "warning", "info"]
    text: str


class Session:
    """Whoever reads or changes it holds `lock`, and never while waiting for a worker.

    Attributes
    ----------
    quick, slow, files
        The lanes: for what the person waits to see, for learning and counting, and for writing files.
    watchers
        Each is called after every change and every job, to start what should follow.
    is_previewing
        Whether the last view that the page asked for was a preview.
    """

    def __init__(self, work: Work) -> None:
        self.work, self.lock = work, threading.RLock()
        self._ticks = itertools.count(1)
        self.revision = 0
        self.revisions = dict.fromkeys(_REVISIONS, 0)
        self.notices: dict[str, Notice] = {}
        self.watchers: list[Callable[[], None]] = []
        self.lanes = self.quick, self.slow, self.files = [
            Lane(niceness, idle_s, self.touch, self._end) for niceness, idle_s in ((1, 600), (5, 90), (7, 5))
        ]
        self.previews = Previews(work, self.lock, self.quick, lambda: self.touch("objects"))
        self.is_previewing = self.is_closing = False
        self._started_square: int | None = None
        self.tell("error", work.problems)

    def touch(self, *parts: str) -> None:
        with self.lock:
            self.revision = next(self._ticks)
            self.revisions |= dict.fromkeys(parts, self.revision)

    def commit(self, entry: Entry) -> None:
        with self.lock:
            history = {"undo": self.work.facts.undoable, "redo": self.work.facts.redoable}
            if entry.step is not None and not history[entry.step]:
                raise StaleError(f"There is nothing to {entry.step}.")
            square, change = self.square, self.work.add(entry)
            facts = [*change.old, *change.new]
            if square is not None and any(_lies_in(fact, square) for fact in facts):
                self._started_square = square.id
            kinds = set(map(type, facts))
            self.touch(*(part for part, own in _REVISIONS.items() if not kinds.isdisjoint(own)))
            self.follow_up()

    def follow_up(self) -> None:
        """A new model waits while the person is part-way through a square, so that it does not shift under them."""
        with self.lock:
            if (square := self.square) is None or square.id != self._started_square:
                self.adopt_newest()
            for watcher in self.watchers:
                watcher()

    def adopt_newest(self) -> None:
        if (newest := self.work.facts.last(Detector)) is not self.detector:
            self.previews.start_afresh(newest)
            self.touch("objects")

    @property
    def detector(self) -> Detector | None:
        return self.previews.detector

    @property
    def threshold(self) -> float:
        return self.work.threshold(self.detector)

    @property
    def threshold_range(self) -> tuple[float, float]:
        counts, detectors = self.work.facts[Count].values(), self.work.facts[Detector]
        in_use = [detectors[count.detector] for count in counts] + [self.detector] * bool(self.detector)
        return (
            max((count.least_confidence for count in counts), default=LEAST_CONFIDENCE),
            min(detector.most_confidence for detector in in_use if detector),
        )

    @property
    def open_squares(self) -> list[Square]:
        """In the order of asking: the person's own, newest first, and then those that were proposed."""
        squares = (square for square in self.work.facts[Square].values() if square.status == "open")
        return sorted(squares, key=lambda square: -square.id if square.reason == "drawn" else square.id)

    @property
    def square(self) -> Square | None:
        return next(iter(self.open_squares), None)

    def sheet(self, image: int) -> Sheet:
        if not 0 <= image < len(self.work.sheets):
            raise SettingError(f"There is no image {image}.")
        return self.work.sheets[image]

    def detections(self, sheet: Sheet, is_preview: bool) -> Layer | None:
        return self.previews.layer(sheet) if is_preview or sheet.count is None else sheet.count

    @property
    def jobs(self) -> list[Job]:
        return [job for lane in self.lanes for job in lane.jobs]

    def wait_for(self, lane: Lane, text: str, steps: Callable[[Job], Any]) -> tuple[Any, list[str]]:
        """The value and the warnings of a job whose errors go to the caller. Call it without the lock."""
        job = lane.add("request", text, steps)
        return job.outcome.result(), list(dict.fromkeys(job.warnings))

    def tell(self, level: Literal["error", "warning", "info"], texts: Iterable[str]) -> None:
        with self.lock:
            for text in texts:
                self.notices.setdefault(text, Notice(next(self._ticks), level, text))
            self.notices = dict(list(self.notices.items())[-_MOST_NOTICES:])
            self.touch()

    def dismiss(self, number: int) -> None:
        self.notices = {text: notice for text, notice in self.notices.items() if notice.id != number}
        self.touch()

    def _end(self, job: Job) -> None:
        with self.lock:
            job.lane.forget(job)
            if job.kind != "request":
                self.tell("warning", job.warnings)
                if (error := job.outcome.exception()) and not isinstance(error, CancelledError):
                    self.tell("error", [in_words(error)])
            self.touch()
            self.follow_up()

    def close(self) -> None:
        for lane in self.lanes:
            lane.close()


def _lies_in(fact: object, square: Square) -> bool:
    left, top, right, bottom = square.box
    return (
        isinstance(fact, Mark)
        and fact.image == square.image
        and left <= fact.x < right
        and top <= fact.y < bottom
    )
