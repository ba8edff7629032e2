"""Finished tiles on disk, so that a run that is killed can go on where it was.

The file is a line ``geoppd checkpoint <version> <key>`` and then a record for each tile: the length and CRC-32
of its body, and the body, which is eight integers, two arrays and the tile's ground as WKB. Whatever follows a
damaged record is dropped. Version 1 held coarse flags in place of the ground, which is then outlined again.
"""

import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import shapely

from geoppd.base.destination import reporting_failure
from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.energy.candidates import CANDIDATE
from geoppd.tiling.seams import Outcome
from geoppd.tiling.tiles import TileResult

FORMAT_VERSION = 2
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
        self._first_header, self._header = (
            b"%s %d %s\n" % (_MAGIC, version, key.encode()) for version in (1, FORMAT_VERSION)
        )
        # Every checksum depends on the key, so two runs that write to one file cannot use each other's tiles.
        self._seed = zlib.crc32(self._header)
        self._sound_bytes = 0
        self._pending: list[TileResult] = []
        self._saved_at = time.monotonic()

    def replay(
        self, tiles: Iterator[Window], ground_of: Callable[[Window], shapely.Geometry]
    ) -> Iterator[TileResult]:
        """The saved results, for as long as they are whole and are those of `tiles` in order."""
        if not self._path.is_file():
            return
        with reporting_failure(self._path), self._path.open("rb") as file:
            header = file.readline(len(self._header))
            self._refuse_newer(header)
            if header not in (self._first_header, self._header):
                return
            for tile in tiles:
                body = _read_body(file, zlib.crc32(header))
                if body is None or _SIZES.unpack_from(body)[:4] != tile:
                    return
                outcome, rest = _decode(body, is_first=header == self._first_header)
                if header == self._header:
                    self._sound_bytes = file.tell()
                    yield TileResult(tile, outcome, shapely.from_wkb(rest))
                else:  # The next save writes it anew.
                    self._pending.append(TileResult(tile, outcome, ground_of(tile)))
                    yield self._pending[-1]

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

    def _refuse_newer(self, header: bytes) -> None:
        version = header.removeprefix(_MAGIC + b" ").partition(b" ")[0]
        if header.startswith(_MAGIC) and version.isdigit() and int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self._path} holds the unfinished work of a newer geoppd. Upgrade geoppd, or delete that file."
            )


def _read_body(file: BinaryIO, seed: int) -> bytes | None:
    frame = file.read(_FRAME.size)
    if len(frame) < _FRAME.size:
        return None
    length, checksum = _FRAME.unpack(frame)
    if not _SIZES.size <= length <= os.fstat(file.fileno()).st_size - file.tell():
        return None
    body = file.read(length)
    return body if zlib.crc32(body, seed) == checksum else None


def _encode(result: TileResult) -> bytes:
    tile, (objects, undecided), ground = result
    sizes = _SIZES.pack(*tile, len(objects), len(undecided), 0, 0)
    return b"".join([sizes, objects.tobytes(), undecided.tobytes(), shapely.to_wkb(ground)])


def _decode(body: bytes, *, is_first: bool) -> tuple[Outcome, bytes]:
    """The objects of a record, and what follows them."""
    objects, undecided = _SIZES.unpack_from(body)[4:6]
    candidates = np.frombuffer(body, CANDIDATE, objects + undecided, _SIZES.size)
    if is_first:  # These fields lie in what was padding, which could hold anything.
        candidates = candidates.copy()
        candidates[["pale", "kind", "kind_score"]] = 0
    return Outcome(candidates[:objects], candidates[objects:]), body[_SIZES.size + candidates.nbytes :]
