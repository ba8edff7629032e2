"""Choosing where tasks run: on threads here, or on a cluster."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.threaded
from dask.system import CPU_COUNT

from geoppd.base.checks import check_whole_number
from geoppd.tiling import cluster
from geoppd.tiling.scheduler import THREAD_PREFIX, Scheduler

MAX_WORKERS = 1024


@contextmanager
def open_scheduler(workers: int | None = None, scheduler: Any = None) -> Iterator[Scheduler]:
    """Threads on this machine, one a core unless `workers` is given, or a dask.distributed cluster.

    `scheduler` is an address, a `distributed.Client`, or "threads". With neither option, an active client is used.
    """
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
