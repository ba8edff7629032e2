"""Telling whether a value or a file has changed."""

import base64
import hashlib
import json
import os
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError

HASHED_BYTES = 64 << 20
"""A file up to this size is known by its content, and a larger one by its size, time and first megabyte."""
_HTTP_TIMEOUT_S = 30


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def stamp(path: PathLike) -> list[Any] | None:
    """What a file system or a web server says of a file's version, without reading it. None if nothing."""
    try:
        if os.fspath(path).removeprefix("/vsicurl/").lower().startswith(("http://", "https://")):
            return _web_stamp(os.fspath(path).removeprefix("/vsicurl/"))
        status = _status(Path(path))
    except OSError, ValueError, HTTPException:
        return None
    # The time of the last change of status gives away a program that puts the modification time back.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _web_stamp(url: str) -> list[Any] | None:
    """Asks for one byte, since a signature for GET is not good for HEAD."""
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"Range": "bytes=0-0"})
    if user:
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(unquote(user).encode()).decode()}"
        )
    with urlopen(request, timeout=_HTTP_TIMEOUT_S) as reply:
        size = reply.headers.get("Content-Range", "").partition("/")[2] or reply.headers.get("Content-Length")
        versions = [reply.headers.get(name) for name in ("Last-Modified", "ETag")]
    return [size, *versions] if any(versions) else None


def _status(path: Path) -> os.stat_result:
    """On Windows, st_ctime is the time of the last change only for an open file, and otherwise that of creation."""
    if os.name != "nt" or not path.is_file():
        return path.stat()
    with path.open("rb") as file:
        return os.fstat(file.fileno())


def file_digest(path: Path) -> str:
    """Stays the same when a file of up to `HASHED_BYTES` is touched or copied."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= HASHED_BYTES:
                return hashlib.file_digest(file, "sha256").hexdigest()
            start = hashlib.sha256(file.read(1 << 20)).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return digest([status.st_size, status.st_mtime_ns, start])
