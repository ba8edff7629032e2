"""Running tasks through Dask as an ordered stream."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, ClassVar
from uuid import uuid4

import dask.threaded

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
