"""Calling GDAL safely: its settings, its block cache, its warnings and its errors."""

import logging
import mmap
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from geoppd.base.errors import InputError
from geoppd.base.file_names import LAYER_SUFFIXES, without_secrets

_BLOCK_CACHE_BYTES = 32 * 2**20
_SETTINGS = {
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # Each of these would turn a damaged file into made-up pixels.
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
}
# Waits of about 1, 2, 4 and 8 seconds; a reply that sends nothing for 20 has stalled. The user's own settings win.
_WEB_SETTINGS = {
    "GDAL_HTTP_MAX_RETRY": 4,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_CONNECTTIMEOUT": 20,
    "GDAL_HTTP_LOW_SPEED_TIME": 20,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
}
_LOGGERS = ("rasterio", "rasterio.env", "rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io")
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
PROPRIETARY = {".ecw": "ECW", ".sid": "MrSID"}

# `catch_warnings` swaps a global, so two threads must not be inside it at once.
warnings_lock = threading.Lock()


class _SmallBlockCache:
    """Holds GDAL's block cache, by default 5% of memory, small for as long as any thread is reading."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._readers = 0
        self._usual_bytes = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._readers == 0:
                self._usual_bytes = get_gdal_config("GDAL_CACHEMAX")
                set_gdal_config("GDAL_CACHEMAX", _BLOCK_CACHE_BYTES)
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if self._readers == 0:
                set_gdal_config("GDAL_CACHEMAX", self._usual_bytes)


small_block_cache = _SmallBlockCache()


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


for _logger in _LOGGERS:
    logging.getLogger(_logger).addFilter(_redact)


@contextmanager
def reading(name: str, *, strict_jpeg: bool = True, among_many: bool = False) -> Iterator[None]:
    """Apply the settings, and turn whatever GDAL raises into an `InputError` that names the image.

    `among_many` keeps GDAL from listing a file's folder each time that it opens one.
    """
    settings = {key: value for key, value in _WEB_SETTINGS.items() if get_gdal_config(key) is None}
    if among_many:
        settings["GDAL_DISABLE_READDIR_ON_OPEN"] = True
    try:
        with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=strict_jpeg, **_SETTINGS, **settings):
            yield
    except (RasterioError, CPLE_BaseError, CRSError) as error:
        # A traceback shows the cause too, and GDAL's own words hold the whole address.
        is_safe = all(without_secrets(str(cause)) == str(cause) for cause in _causes(error))
        raise InputError(_explain(name, error)) from error if is_safe else None
    except UnicodeError as error:
        shown = name.encode(errors="replace").decode()
        raise InputError(f"{shown} has a name or a tag that is not valid UTF-8. Rename it.") from error


def open_dataset(path: str, **options: Any) -> rasterio.DatasetReader:
    with warnings_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, **options)


def is_remote(path: str) -> bool:
    """Whether this is a URL or one of GDAL's virtual paths, as opposed to a file on disk."""
    return re.match(r"/vsi\w+[/?]|[A-Za-z][\w+]+://", path) is not None


def is_on_web(path: str) -> bool:
    return re.search(r"[A-Za-z][\w+]+://|/vsi(curl|s3|gs|az)", path) is not None


def is_quirky_jpeg(path: Path, error: InputError) -> bool:
    """Whether a JPEG whose first row fails has only an odd header, as some cameras and phones write.

    libjpeg reports nothing after its first complaint, so the end of the image is looked for here.
    """
    if re.search("[Pp]remature end|bad Huffman|bad arithmetic|instead of RST", str(error)):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(_JPEG_END) > content.rfind(_JPEG_SCAN)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _explain(name: str, error: BaseException) -> str:
    if kind := PROPRIETARY.get(PurePath(name).suffix.lower()):
        return (
            f"{name} is in the {kind} format, which needs a proprietary decoder. Convert it to GeoTIFF: "
            "open it in QGIS for Windows or ArcGIS and export it, or run "
            f"`gdal_translate -of COG IMAGE converted.tif` with a GDAL that has the {kind} driver."
        )
    if PurePath(name).suffix.lower() in (*LAYER_SUFFIXES, ".csv"):
        return (
            f"{name} holds no image: it is a layer or a table. Give a GeoTIFF, JPEG or PNG; to count the objects "
            "of a result, use `geoppd count`."
        )
    culprit = "it"
    for cause in _causes(error):
        reason = " ".join(without_secrets(str(cause)).split()).rstrip(".")
        # In a mosaic, only this link of the chain tells which file it is.
        if (found := re.match(r"(.+), band \d+: IReadBlock", reason)) and found[1] not in name:
            culprit = found[1]
    if "not recognized as" in reason:
        return f"{name} is damaged, or is not an image in a known format such as GeoTIFF, JPEG or PNG."
    if "No such file" in reason:
        return f"{name} needs a file that is missing ({reason}). Put it back, or correct the path."
    if "HTTP response code" in reason or "CURL error" in reason:
        return f"{name} cannot be fetched ({reason}). Check the address, or download the file."
    if is_on_web(name):
        return (
            f"{name} cannot be fetched ({reason}). The server is busy or out of reach, the link has expired, or "
            "the file there is damaged. Try again, or download the file."
        )
    if "Python code" in reason:
        return f"{name} asks to run Python code, which geoppd never allows. Save the result as a GeoTIFF."
    return f"{name} cannot be read: {reason}. If {culprit} is truncated or damaged, copy or export it again."
