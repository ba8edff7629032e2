"""The one decorator that compiles kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.dispatcher import Dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use: serial, without the GIL, cached on disk.

    There is no fastmath, so a kernel gives the same bits wherever its loop starts, which exact seams need.
    To call a kernel of another file, import it by name, so that a change there renews the cache here.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # A read-only install with no writable cache folder still works, compiling on every run.
    with suppress(RuntimeError, AttributeError):
        borrowed = _borrowed_stamps(function)
        compiled.enable_caching()
        if borrowed:
            index = compiled._cache._cache_file
            index._source_stamp = (index._source_stamp, *borrowed)
    return cast(Function, compiled)


def _borrowed_stamps(function: Callable[..., Any]) -> list[Any]:
    """The versions of the files whose kernels this function's module imports.

    numba compiles those kernels into their caller, but checks the cached caller against its own file only.
    """
    return [
        cast(Any, value)._cache._cache_file._source_stamp
        for value in function.__globals__.values()
        if isinstance(value, Dispatcher) and value.py_func.__module__ != function.__module__
    ]
