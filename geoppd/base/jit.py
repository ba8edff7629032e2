"""The one decorator that compiles kernels."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use: serial, without the GIL, cached on disk.

    There is no fastmath, so a kernel gives the same bits wherever its loop starts, which exact seams need.
    To call a kernel of another file, import it by name, so that a change there renews the cache here.
    """
    # numba compiles imported kernels into their caller, but checks the cached caller against its own file only.
    # It names the cache after the function, so their versions go into that name.
    for value in function.__globals__.values():
        if is_jitted(value) and value.__module__ != function.__module__:
            versions = (
                function.__qualname__,
                value.py_func.__qualname__,
                _version(inspect.getfile(value.py_func)),
            )
            function.__qualname__ = f"{function.__name__}_{zlib.crc32(repr(versions).encode()):08x}"
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder can be written, so it compiles on every run.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


class _QuickCache(FunctionCache):
    """numba's own cache first imports all that compiling needs, which takes longer than a small count."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _version(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
