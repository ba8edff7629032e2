"""The libraries in use: their versions, and why one cannot be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from platform import python_version

from geoppd.base.errors import GeoppdError

_LIBRARIES = ("numpy", "numba", "dask", "rasterio", "pyogrio", "geopandas", "shapely", "onnxruntime")


@cache
def library_versions() -> dict[str, str]:
    """Of Python and of the libraries that bear on a result, without importing them."""
    versions = {"Python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # Another build may have another name.
            versions[name] = metadata.version(name)
    return versions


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
