"""The same stream of tasks on dask.distributed."""

import logging
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cloudpickle
import dask

from geoppd._version import __version__
from geoppd.base.errors import GeoppdError, GeoppdWarning, SettingError
from geoppd.tiling.scheduler import Scheduler

_logger = logging.getLogger(__name__)
_collected: ContextVar[list[GeoppdWarning] | None] = ContextVar("collected", default=None)

_CONNECT_TIMEOUT_S = 15
_TASKS_A_THREAD = 4
_LEAST_TASKS = 16
# Workers come and go on a shared cluster, so they are counted again after this many tasks.
_RECOUNT_EVERY = 64


class ClusterScheduler(Scheduler):
    """Runs tasks on the workers of a `distributed.Client`."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        self._client, self.get = client, client.get

    @property
    def workers(self) -> int:  # type: ignore[override]
        """Counted at each look, since a cluster's jobs start late."""
        return max(self._threads(), 1)

    def call[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        value, said = self._result(self._submit(_run, self._ship((function, arguments))))
        for warning in said:
            warnings.warn(warning, stacklevel=2)
        return value

    def map[Item, Value](self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Results in order. `function` is sent once and lives on each worker, so its caches last."""
        shipped = self._ship(function)
        running: deque[Any] = deque()
        try:
            for number, item in enumerate(items):
                if number % _RECOUNT_EVERY == 0:
                    in_flight = max(_TASKS_A_THREAD * self._threads(), _LEAST_TASKS)
                running.append(self._submit(_apply, shipped, cloudpickle.dumps(item), priority=-number))
                while len(running) >= in_flight:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            for future in (*running, shipped):
                future.release()

    def _threads(self) -> int:
        with _explaining_losses(Exception):
            return sum(self._client.nthreads().values())

    def _ship(self, value: Any) -> Any:
        # As a task, since scattered data would be lost with the last worker that holds it.
        return self._submit(_unpack, cloudpickle.dumps(value), __version__)

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with _explaining_losses(Exception):
            return self._client.submit(function, *arguments, pure=False, **options)

    def _result(self, future: Any) -> Any:
        with _explaining_losses():
            return future.result()


@contextmanager
def _explaining_losses(sign: type[Exception] | None = None) -> Iterator[None]:
    """Turn the loss of the scheduler, or of many workers, into a message. By default a cancelled task is its `sign`."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    lost = sign or FutureCancelledError
    try:
        yield
    except KilledWorker as error:
        raise GeoppdError(
            "Several workers died on one tile. Look in their logs: they may need more memory, or a smaller "
            "--tile-size. Run the command again to go on."
        ) from error
    except lost as error:
        raise GeoppdError(
            "The Dask scheduler was lost. Start it, and run the command again to go on."
        ) from error


def _unpack(pickled: bytes, version: str) -> Any:
    if version != __version__:
        raise SettingError(
            f"A worker has geoppd {__version__}, and this is {version}. Install the same on all."
        )
    return cloudpickle.loads(pickled)


def _run[Value](call: tuple[Callable[..., Value], tuple[Any, ...]]) -> tuple[Value, list[GeoppdWarning]]:
    """The value, and the warnings that the user would otherwise have to find in a worker's log."""
    function, arguments = call
    # `catch_warnings` would take those of the worker's other threads too.
    if not isinstance(warnings.showwarning, _WarningRouter):
        warnings.showwarning = _WarningRouter(warnings.showwarning)
    said: list[GeoppdWarning] = []
    with _collected.set(said), _portable_errors():
        return function(*arguments), said


class _WarningRouter:
    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Warning | str, *details: Any, **more: Any) -> None:
        if (said := _collected.get()) is not None and isinstance(message, GeoppdWarning):
            said.append(message)
        else:
            self._show(message, *details, **more)


def _apply[Value](function: Callable[[Any], Value], item: bytes) -> Value:
    # Dask would take a named tuple apart to look for tasks in it.
    with _portable_errors():
        return function(cloudpickle.loads(item))


@contextmanager
def _portable_errors() -> Iterator[None]:
    """GDAL's errors cannot be pickled, and Dask sends an error with such a cause as a bare `Exception`."""
    try:
        yield
    except GeoppdError as error:
        error.__cause__ = error.__context__ = None
        raise


def active_client() -> Any:
    """The `distributed.Client` that Dask itself would use here, if any. Within a task there is none."""
    distributed = sys.modules.get("distributed")
    if distributed is None or dask.config.get("scheduler", None) not in ("dask.distributed", "distributed"):
        return None
    # A task that waits for other tasks can hold up the thread that they need.
    if getattr(distributed.worker.thread_state, "key", None) is not None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


@contextmanager
def connect(scheduler: Any) -> Iterator[ClusterScheduler]:
    """Use a client, or connect to the address of a scheduler. Nothing is started, and nothing listens."""
    try:
        import distributed
    except ImportError:
        raise SettingError("--scheduler needs dask.distributed. Run: pip install distributed") from None
    if isinstance(scheduler, distributed.Client):
        yield ClusterScheduler(scheduler)
        return
    if not isinstance(scheduler, str) or ":" not in scheduler:
        raise SettingError(
            f"scheduler {scheduler!r} is not an address such as tcp://127.0.0.1:8786, or 'threads'."
        )
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SettingError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start `dask scheduler`, or correct the address."
        ) from error
    with _without_tracebacks(logging.getLogger("distributed.client")), client:
        if not client.nthreads():
            _logger.warning("The Dask scheduler at %s has no workers yet. Waiting for one.", scheduler)
        yield ClusterScheduler(client)


@contextmanager
def _without_tracebacks(logger: logging.Logger) -> Iterator[None]:
    """A client that loses its scheduler logs a traceback, which would bury the message."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger.addFilter(is_plain)
    try:
        yield
    finally:
        logger.removeFilter(is_plain)
