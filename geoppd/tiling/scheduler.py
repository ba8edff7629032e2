"""Running tasks through Dask as an ordered stream."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, ClassVar
from uuid import uuid4

import dask.threaded
from dask.system import CPU_COUNT

from geoppd.settings import check_whole_number

MAX_WORKERS = 1024
THREAD_PREFIX = "geoppd"
_GRAPHS_IN_FLIGHT = 3


@dataclass
class Scheduler:
    """A Dask `get` function, and how many tasks it can run at once."""

    get: Callable[[dict[Any, Any], list[Any]], Any]
    workers: int
    is_remote: ClassVar[bool] = False

    def call[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run one function where the pixels may be read: here, unless the workers are elsewhere."""
        return function(*arguments)

    def map[Item, Value](self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Results in order, from a few small graphs at a time.

        That bounds memory and Dask's own overhead, and keeps the workers busy while the caller handles results.
        """

        def run(group: tuple[Item, ...]) -> Iterable[Value]:
            graph = {f"geoppd-{uuid4().hex}": (partial(function, item),) for item in group}
            return self.get(graph, list(graph))

        groups = batched(items, self.workers, strict=False)
        waiters = ThreadPoolExecutor(_GRAPHS_IN_FLIGHT, THREAD_PREFIX)
        try:
            # The buffer leaves out the graph that is being waited for.
            for values in waiters.map(run, groups, buffersize=_GRAPHS_IN_FLIGHT - 1):
                yield from values
        finally:
            waiters.shutdown(wait=False)


class InlineScheduler(Scheduler):
    """Runs tasks in the caller's thread, for callers that are already side by side."""

    def __init__(self) -> None:
        super().__init__(dask.get, 1)

    def map[Item, Value](self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return map(function, items)


@contextmanager
def open_scheduler(workers: int | None = None, scheduler: Any = None) -> Iterator[Scheduler]:
    """Threads on this machine, one a core unless `workers` is given, or a dask.distributed cluster.

    `scheduler` is an address, a `distributed.Client`, or "threads". With neither option, an active client is used.
    """
    from geoppd.tiling import cluster

    if scheduler is None and workers is None:
        scheduler = cluster.active_client()
    if scheduler is not None and scheduler != "threads":
        with cluster.connect(scheduler) as remote:
            yield remote
        return
    workers = CPU_COUNT if workers is None else workers
    check_whole_number("workers", workers, 1, MAX_WORKERS)
    pool = ThreadPoolExecutor(workers, thread_name_prefix=THREAD_PREFIX)
    interrupted = False
    try:
        yield Scheduler(partial(dask.threaded.get, pool=pool), workers)
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)
