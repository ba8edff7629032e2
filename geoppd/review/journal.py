"""A review's facts, with undo and redo, in a file that survives a kill or a full disk at any moment.

It is JSON, a line at a time: the format's version, and then entries, which are only ever added. A last line that was
cut short was never acknowledged, and is ignored. It is not SQLite, whose locks fail on many network drives.
"""

import os
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from geoppd.base.destination import reporting_failure, staged
from geoppd.base.errors import InputError
from geoppd.review.facts import AnyFact, Fact

FORMAT_VERSION = 1
MOST_UNDONE = 1000


class Entry(msgspec.Struct, omit_defaults=True):
    """Facts to put and to drop, or a `step` through the history. Only an entry with a `label` can be undone.

    One that `joins` is undone together with the one before it, if they have the same label. `request` is the page's
    own name for an edit, by which it is known if it is sent again.
    """

    label: str | None = None
    put: list[AnyFact] = []
    drop: list[tuple[str, int]] = []
    joins: bool = False
    step: Literal["undo", "redo"] | None = None
    request: str | None = None


class Change(NamedTuple):
    """The facts that went and those that came. One that was replaced is in both."""

    old: list[Any]
    new: list[Any]


class _Header(msgspec.Struct):
    format_version: int


_decode = msgspec.json.Decoder(Entry).decode


def key_of(fact: Fact) -> tuple[str, int]:
    return type(fact).__name__, fact.id


class Journal:
    """The facts in a file, or in its first `size` bytes. Only one process may `add` to it."""

    def __init__(self, path: Path, size: int = -1) -> None:
        self.path = path
        self._tables: dict[str, dict[int, Any]] = defaultdict(dict)
        self._next_ids: dict[str, int] = defaultdict(int)
        self.undoable: deque[Entry] = deque(maxlen=MOST_UNDONE)
        self.redoable: list[Entry] = []
        self.requests: deque[str] = deque(maxlen=MOST_UNDONE)
        if not path.exists():
            with staged(path) as temporary:
                temporary.write_bytes(msgspec.json.encode(_Header(FORMAT_VERSION)) + b"\n")
        try:
            with path.open("rb") as file:
                data = file.read(size)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        self.size = data.rfind(b"\n") + 1
        self._replay(data[: self.size].splitlines() or [b""])

    def _replay(self, lines: Sequence[bytes]) -> None:
        for number, line in enumerate(lines, 1):
            try:
                if number > 1:
                    self._take(_decode(line))
                elif (version := msgspec.json.decode(line, type=_Header).format_version) > FORMAT_VERSION:
                    raise InputError(
                        f"{self.path} is in review format {version}, and this geoppd reads up to "
                        f"{FORMAT_VERSION}. Upgrade geoppd."
                    )
            except (msgspec.DecodeError, UnicodeError, IndexError) as error:
                raise InputError(
                    f"Line {number} of {self.path} is damaged. Restore the file from a copy, or keep a copy and "
                    "delete that line and those after it, which loses the later edits."
                ) from error

    def __getitem__[F: Fact](self, kind: type[F]) -> dict[int, F]:
        return self._tables[kind.__name__]

    def last[F: Fact](self, kind: type[F]) -> F | None:
        table = self[kind]
        return table[max(table)] if table else None

    def new_id(self, kind: type[Fact]) -> int:
        """One that no fact of this type has ever had."""
        self._next_ids[kind.__name__] += 1
        return self._next_ids[kind.__name__] - 1

    def add(self, entry: Entry) -> Change:
        """Write an entry to the disk and only then take it in. After an `OutputError`, nothing has changed."""
        line = msgspec.json.encode(entry) + b"\n"
        # What could not be read back must never be written.
        entry = _decode(line)
        with reporting_failure(self.path), self.path.open("r+b", buffering=0) as file:
            try:
                file.truncate(file.seek(self.size))
                rest = memoryview(line)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):
                    file.truncate(self.size)
                raise
        self.size += len(line)
        return self._take(entry)

    def _take(self, entry: Entry) -> Change:
        if entry.request is not None:
            self.requests.append(entry.request)
        if entry.step == "undo":
            change, reverse = self._apply(self.undoable.pop())
            self.redoable.append(reverse)
        elif entry.step == "redo":
            change, reverse = self._apply(self.redoable.pop())
            self.undoable.append(reverse)
        else:
            change, reverse = self._apply(entry)
            if entry.label is not None:
                if not (entry.joins and self.undoable and self.undoable[-1].label == entry.label):
                    self.undoable.append(reverse)
                self.redoable.clear()
        return change

    def _apply(self, entry: Entry) -> tuple[Change, Entry]:
        keys = list(map(key_of, entry.put))
        gone = (self._tables[kind].pop(number, None) for kind, number in (*entry.drop, *keys))
        old = [fact for fact in gone if fact is not None]
        for (kind, number), fact in zip(keys, entry.put, strict=True):
            self._tables[kind][number] = fact
            self._next_ids[kind] = max(self._next_ids[kind], number + 1)
        return Change(old, entry.put), Entry(entry.label, old, keys)
