"""Libraries that are installed, but cannot be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager

from geoppd.base.errors import GeoppdError


@contextmanager
def explaining_missing_runtime() -> Iterator[None]:
    """On Windows, ONNX Runtime and numba need a runtime of Microsoft's that Python does not bring."""
    try:
        yield
    except ImportError as error:
        if "DLL load failed" not in str(error):
            raise
        raise GeoppdError(
            f"A library cannot be loaded ({str(error).strip().rstrip('.')}). Install the latest Microsoft Visual "
            "C++ Redistributable for x64, from https://aka.ms/vs/17/release/vc_redist.x64.exe, and run this again."
        ) from error
