"""Running tasks through Dask as an ordered stream."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar
from uuid import uuid4

import dask.threaded
from dask.system import CPU_COUNT

from geoppd.settings import check_whole_number

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_WORKERS = 1024
_GRAPHS_IN_FLIGHT = 3


@dataclass(frozen=True)
class Scheduler:
    """A Dask `get` function, and how many tasks it can run at once."""

    get: Callable[[dict[Any, Any], list[Any]], Any]
    workers: int

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Results in order, from a few small graphs at a time.

        That bounds memory and Dask's own overhead, and keeps the workers busy while the caller handles results.
        """
        remaining = iter(items)
        running: deque[Future[Any]] = deque()
        waiters = ThreadPoolExecutor(_GRAPHS_IN_FLIGHT)
        try:
            while group := list(islice(remaining, self.workers)):
                graph = {f"geoppd-{uuid4().hex}": (partial(function, item),) for item in group}
                running.append(waiters.submit(self.get, graph, list(graph)))
                if len(running) == _GRAPHS_IN_FLIGHT:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()
        finally:
            waiters.shutdown(wait=False)


@contextmanager
def open_scheduler(workers: int | None = None) -> Iterator[Scheduler]:
    """Dask's threaded scheduler, on every core unless told otherwise."""
    workers = CPU_COUNT if workers is None else workers
    check_whole_number("workers", workers, 1, MAX_WORKERS)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="geoppd")
    interrupted = False
    try:
        yield Scheduler(partial(dask.threaded.get, pool=pool), workers)
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)
