"""Keeping the GIS files of a review's folder up with its journal, in the pauses between edits."""

import threading
import time
from contextlib import suppress

from geoppd.review.facts import Count, Mark, Zone
from geoppd.review.jobs import Job
from geoppd.review.session import Session
from geoppd.review.work import SAVED

_PAUSE_S, _LONGEST_PAUSE_S = 3.0, 30.0


class Saver:
    def __init__(self, session: Session) -> None:
        self._session, self._note = session, session.work.folder / SAVED
        self._saved = self._tried = 0
        self._pause = _PAUSE_S
        self._timer: threading.Timer | None = None
        with suppress(OSError, ValueError):
            self._saved = int(self._note.read_text())
        session.watchers.append(self._tend)

    @property
    def is_saved(self) -> bool:
        facts = self._session.work.facts
        return self._saved == facts.size or not any([self._saved, facts[Mark], facts[Zone], facts[Count]])

    def save(self, job: Job) -> None:
        """A step of a job in the lane for files."""
        moment = self._session.work.now
        self._tried = moment.size
        if self._session.work.counted:
            self._session.slow.rest()
        started = time.monotonic()
        job.call("results:save", moment)
        # A million objects take a while to write, which should not fill every pause.
        self._pause = max(_PAUSE_S, min(time.monotonic() - started, _LONGEST_PAUSE_S))
        self._saved = moment.size
        with suppress(OSError):
            self._note.write_text(str(moment.size))

    def _tend(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if not self.is_saved and self._tried != self._session.work.facts.size:
            self._timer = threading.Timer(self._pause, self._start)
            self._timer.daemon = True
            self._timer.start()

    def _start(self) -> None:
        session = self._session
        with session.lock:
            if not (session.is_closing or session.slow.jobs or session.files.has("save")):
                session.files.add("save", "Writing the layers", self.save)
