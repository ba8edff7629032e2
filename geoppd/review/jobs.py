"""Long work, in processes of low priority, so that an edit never waits for it and a cancel is at once."""

import itertools
import logging
import multiprocessing
import os
import pkgutil
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from geoppd.base.errors import GeoppdError, GeoppdWarning
from geoppd.base.libraries import explaining_missing_runtime
from geoppd.review.errors import CancelledError

_logger = logging.getLogger(__name__)
_REPORT_EVERY_S = 0.25
_numbers = itertools.count(1)


class Job:
    """Something that `steps` does on a lane's thread, with the heavy parts handed to `call`."""

    def __init__(self, kind: str, text: str, steps: Callable[[Job], Any], lane: Lane) -> None:
        self.id, self.kind, self.text, self.steps, self.lane = next(_numbers), kind, text, steps, lane
        self.progress: float | None = None
        self.found: int | None = None
        self.warnings: list[str] = []
        self.is_cancelled = False
        self.outcome: Future[Any] = Future()

    def call(self, task: str, *arguments: Any, report: Callable[[float, int], None] | None = None) -> Any:
        """Run "module:function" of `tasks` in the lane's process, where it may call `report_progress`."""
        return self.lane.call(self, f"{__package__}.tasks.{task}", arguments, report or self.report)

    def report(self, share: float, found: int | None = None) -> None:
        self.progress, self.found = round(share, 3), found
        self.lane.on_change()


class Lane:
    """Jobs one after another, with a process that ends after `idle_s` without work, to free its memory."""

    def __init__(
        self, niceness: int, idle_s: float, on_change: Callable[[], None], on_end: Callable[[Job], None]
    ):
        self.on_change, self._on_end, self._niceness, self._idle_s = on_change, on_end, niceness, idle_s
        self.jobs: list[Job] = []
        self._queue: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._calling: Job | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, kind: str, text: str, steps: Callable[[Job], Any]) -> Job:
        job = Job(kind, text, steps, self)
        with self._lock:
            if self._is_closed:
                job.outcome.set_exception(CancelledError("The review is closing."))
                return job
            self.jobs = [*self.jobs, job]
            self._queue.put(job)
        self.on_change()
        return job

    def has(self, *kinds: str) -> bool:
        return any(job.kind in kinds for job in self.jobs)

    def cancel(self, job: Job) -> None:
        """Every write is staged, and a count keeps a checkpoint, so the process is simply ended."""
        with self._lock:
            job.is_cancelled = True
            self.jobs = [each for each in self.jobs if each is not job]
            if self._calling is job and self._worker is not None:
                self._worker[0].kill()
        self.on_change()

    def rest(self) -> None:
        """End the process now if it has nothing to do, so that another has its memory."""
        self._stop_worker(if_idle=True)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for job in self.jobs:
            self.cancel(job)
        self._queue.put(None)

    def _run(self) -> None:
        while True:
            try:
                job = self._queue.get(timeout=self._idle_s if self._worker else None)
            except queue.Empty:
                self._stop_worker()
                continue
            if job is None:
                return self._stop_worker()
            try:
                _check(job)
                job.outcome.set_result(job.steps(job))
            except Exception as error:
                job.outcome.set_exception(error)
            self._on_end(job)

    def forget(self, job: Job) -> None:
        with self._lock:
            self.jobs = [each for each in self.jobs if each is not job]

    def call(
        self, job: Job, task: str, arguments: tuple[Any, ...], report: Callable[[float, int], None]
    ) -> Any:
        if self._worker is not None and not self._worker[0].is_alive():
            self._stop_worker()
        with self._lock:
            _check(job)
            self._worker = self._worker or self._start_worker()
            self._calling, connection = job, self._worker[1]
        try:
            connection.send((task, arguments))
            while (message := connection.recv())[0] == "progress":
                report(*message[1])
        except EOFError, OSError:
            self._stop_worker()
            _check(job)
            raise GeoppdError(
                f"{job.text} stopped without a word. The computer may be short of memory: close other programs, "
                "and try again. Your edits are safe."
            ) from None
        finally:
            with self._lock:
                self._calling = None
        if job.is_cancelled:
            self._stop_worker()
            _check(job)
        if message[0] == "error":
            raise message[1]
        job.warnings += message[2]
        return message[1]

    def _start_worker(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._niceness), daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def _stop_worker(self, *, if_idle: bool = False) -> None:
        with self._lock:
            if if_idle and (self.jobs or self._calling):
                return
            worker, self._worker = self._worker, None
        if worker is not None:
            worker[0].kill()
            worker[0].join()
            worker[1].close()


def _check(job: Job) -> None:
    if job.is_cancelled:
        raise CancelledError(f"{job.text} was cancelled.")


def in_words(error: BaseException) -> str:
    if isinstance(error, GeoppdError):
        return str(error)
    _logger.error("A fault in geoppd:", exc_info=error)
    return f"geoppd met a fault of its own ({type(error).__name__}: {error!s:.300}). Your edits are safe."


class _Reporter:
    """Sends progress from a worker, from any of its threads."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        self._lock, self._due = threading.Lock(), 0.0

    def __call__(self, share: float, found: int) -> None:
        with self._lock:
            if self.connection is not None and time.monotonic() >= self._due:
                self.connection.send(("progress", (share, found)))
                self._due = time.monotonic() + _REPORT_EVERY_S


report_progress = _Reporter()


def _serve(connection: Connection, niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then saves.
    if hasattr(os, "nice"):
        os.nice(niceness)
    end_with_parent()
    report_progress.connection = connection
    with suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(_outcome(*connection.recv()))


def _outcome(task: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    try:
        with warnings.catch_warnings(record=True) as caught, explaining_missing_runtime():
            warnings.simplefilter("always", GeoppdWarning)
            value = pkgutil.resolve_name(task)(*arguments)
    except Exception as error:
        return "error", error if isinstance(error, GeoppdError) else GeoppdError(in_words(error))
    return "done", value, [str(each.message) for each in caught if each.category is GeoppdWarning]


def end_with_parent() -> None:
    """Have this worker end as soon as the server does, even by a kill."""

    def wait() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
