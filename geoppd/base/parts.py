"""Millions of rows, a part at a time, so that the work on them takes little memory."""

import pyarrow

_ROWS_AT_ONCE = 250_000


def in_parts(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]


def release_memory() -> None:
    """Arrow and the C library keep the memory of parts that were freed, which adds up from one step to the next."""
    for pool in (pyarrow.default_memory_pool(), pyarrow.system_memory_pool()):
        pool.release_unused()
