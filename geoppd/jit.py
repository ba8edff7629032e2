"""The one decorator that compiles kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, cached on disk.

    There is no fastmath, so a kernel gives the same bits wherever its loop starts, which exact seams need.
    numba checks a cached kernel against its own file only, so kernels that call each other share a file.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # A read-only install with no writable cache folder still works, compiling on every run.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return cast(Function, compiled)
