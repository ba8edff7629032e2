"""What a batch remembers of the files that it wrote, in a journal that survives a kill at any moment.

The journal is JSON, a line at a time: the format's version, and then records, of which the last for each output
holds. A line that was cut short is ignored. It is not SQLite, whose locks fail on many network drives.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from geoppd.base.destination import reporting_failure, staged
from geoppd.base.errors import InputError, OutputError

FORMAT_VERSION = 2
"""Version 2 added `members` and `maker`, whose defaults are right for version 1."""
STATE_FOLDER = ".geoppd"
_encode = msgspec.json.Encoder().encode_lines


@dataclass(frozen=True)
class JournalEntry:
    """An output as the batch wrote it.

    Attributes
    ----------
    output
        Its path under the folder of results, with forward slashes.
    files, stamps
        The digest, and the size and time, of each of its files by name.
    replaces
        The digests of the files before these, which may still be in place if the batch was killed.
    image, image_digest, settings_digest
        What it was made from. Tables and plots have none.
    members
        The names of the image's files, if it is a mosaic of several.
    maker
        A digest of the geoppd and the bundled weights that wrote it.
    watched
        The stamp of each file that the image was read from. While they hold, the image is not opened.
    facts
        What the tables say of it.
    """

    output: str
    files: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, Any] = field(default_factory=dict)
    replaces: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    image_digest: str | None = None
    settings_digest: str | None = None
    members: list[str] = field(default_factory=list)
    maker: str = ""
    watched: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class Journal:
    """The records of a folder of results, by output. Only a journal from `locked` may be added to."""

    def __init__(self, results: Path) -> None:
        self._path = results / STATE_FOLDER / "state.jsonl"
        self._lock = threading.Lock()
        self.records: dict[str, JournalEntry] = {}
        try:
            lines = self._path.read_bytes().split(b"\n")
        except FileNotFoundError, NotADirectoryError:
            lines = []
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from error
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeError):
                self._take(msgspec.json.decode(line, type=dict))

    def _take(self, values: dict[str, Any]) -> None:
        if (version := msgspec.convert(values.get("format_version", 0), int)) > FORMAT_VERSION:
            raise InputError(
                f"{self._path} is in batch format {version}, and this geoppd reads up to {FORMAT_VERSION}. "
                "Upgrade geoppd, or choose another folder for the results."
            )
        record = msgspec.convert(values, JournalEntry)
        names = [*Path(record.output).parts, *record.files, *record.replaces]
        if all(name == Path(name).name != ".." for name in names):
            self.records[record.output] = record

    def add(self, record: JournalEntry, *, sync: bool = True) -> None:
        """Append a record. `sync` waits until it is on the disk."""
        with reporting_failure(self._path), self._path.open("ab", buffering=0) as file:
            line = _encode([record])
            with self._lock:
                if file.write(line) != len(line):
                    raise OSError("the file was cut short")
                self.records[record.output] = record
            if sync:
                os.fsync(file.fileno())


@contextmanager
def locked(results: Path) -> Iterator[Journal]:
    """The journal, for this process alone. The system frees the lock if the process dies."""
    with reporting_failure(results):
        (results / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        lock = FileLock(results / STATE_FOLDER / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another batch is writing to {results}. Wait for it to end, or choose another folder."
            ) from None
    try:
        journal = Journal(results)
        with staged(journal._path) as temporary:
            temporary.write_bytes(_encode([{"format_version": FORMAT_VERSION}, *journal.records.values()]))
        yield journal
    finally:
        lock.release()
