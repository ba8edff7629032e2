"""Finished tiles on disk, so that a run that is killed can go on where it was.

The file is a line ``geoppd checkpoint <version> <key>`` and then a record for each tile: the length and CRC-32
of its body, and the body, which is eight integers and three arrays. Whatever follows a damaged record is dropped.
"""

import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from geoppd.base.destination import reporting_failure
from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.energy.candidates import CANDIDATE
from geoppd.tiling.seams import Outcome
from geoppd.tiling.tiles import TileResult

FORMAT_VERSION = 1
SAVE_EVERY_S = 3.0
"""A run shorter than this writes nothing."""

_MAGIC = b"geoppd checkpoint"
_FRAME = struct.Struct("<QI")
_SIZES = struct.Struct("<8q")


def checkpoint_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.geoppd-checkpoint")


class Checkpoint:
    """The tile results of the run that `key` stands for. Those of any other run are ignored and replaced."""

    def __init__(self, path: Path, key: str) -> None:
        self._path = path
        self._header = b"%s %d %s\n" % (_MAGIC, FORMAT_VERSION, key.encode())
        # Every checksum depends on the key, so two runs that write to one file cannot use each other's tiles.
        self._seed = zlib.crc32(self._header)
        self._sound_bytes = 0
        self._pending: list[TileResult] = []
        self._saved_at = time.monotonic()

    def replay(self, tiles: Iterator[Window]) -> Iterator[TileResult]:
        """The saved results, for as long as they are whole and are those of `tiles` in order."""
        if not self._path.is_file():
            return
        with reporting_failure(self._path), self._path.open("rb") as file:
            header = file.readline(len(self._header))
            self._refuse_newer(header)
            if header != self._header:
                return
            for tile in tiles:
                result = self._read(file)
                if result is None or result.tile != tile:
                    return
                self._sound_bytes = file.tell()
                yield result

    def add(self, result: TileResult) -> None:
        self._pending.append(result)
        if time.monotonic() - self._saved_at >= SAVE_EVERY_S:
            self._save()

    def close(self) -> None:
        """Save the last tiles of a run that has saved others, since writing a large layer takes a while."""
        if self._sound_bytes and self._pending:
            self._save()

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _save(self) -> None:
        with reporting_failure(self._path), self._path.open("ab") as file:
            file.truncate(self._sound_bytes)
            data = [] if self._sound_bytes else [self._header]
            for body in map(_encode, self._pending):
                data += _FRAME.pack(len(body), zlib.crc32(body, self._seed)), body
            file.writelines(data)
            file.flush()
            os.fsync(file.fileno())
        self._sound_bytes += sum(map(len, data))
        self._pending, self._saved_at = [], time.monotonic()

    def _read(self, file: BinaryIO) -> TileResult | None:
        frame = file.read(_FRAME.size)
        if len(frame) < _FRAME.size:
            return None
        length, checksum = _FRAME.unpack(frame)
        if not _SIZES.size <= length <= os.fstat(file.fileno()).st_size - file.tell():
            return None
        body = file.read(length)
        return _decode(body) if zlib.crc32(body, self._seed) == checksum else None

    def _refuse_newer(self, header: bytes) -> None:
        version = header.removeprefix(_MAGIC + b" ").partition(b" ")[0]
        if header.startswith(_MAGIC) and version.isdigit() and int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self._path} holds the unfinished work of a newer geoppd. Upgrade geoppd, or delete that file."
            )


def _encode(result: TileResult) -> bytes:
    tile, (objects, undecided), valid = result
    sizes = _SIZES.pack(*tile, len(objects), len(undecided), *valid.shape)
    return b"".join([sizes, objects.tobytes(), undecided.tobytes(), np.packbits(valid).tobytes()])


def _decode(body: bytes) -> TileResult:
    *tile, objects, undecided, rows, columns = _SIZES.unpack_from(body)
    candidates = np.frombuffer(body, CANDIDATE, objects + undecided, _SIZES.size)
    bits = np.frombuffer(body, np.uint8, offset=_SIZES.size + candidates.nbytes)
    valid = np.unpackbits(bits, count=rows * columns).reshape(rows, columns).astype(bool)
    return TileResult(Window(*tile), Outcome(candidates[:objects], candidates[objects:]), valid)
