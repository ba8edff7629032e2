"""What was worked out from overlapping results, kept so that a later run reads only those that have changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from geoppd.base.destination import staged
from geoppd.base.digests import digest
from geoppd.detection.fingerprints import maker_digest
from geoppd.survey.folder import stamps_of
from geoppd.survey.state import STATE_FOLDER


class Overlaps:
    def __init__(self, results: Path) -> None:
        self._path = results / STATE_FOLDER / "overlaps.json"
        self._earlier: dict[str, Any] = {}
        self._found: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._earlier = msgspec.json.decode(self._path.read_bytes(), type=dict)

    def recall[Value](self, question: Any, layers: Sequence[Path], work_out: Callable[[], Value]) -> Value:
        """The question and its answer are what JSON can hold."""
        key = digest([maker_digest(), question, [*map(stamps_of, layers)]])
        self._found[key] = self._earlier[key] if key in self._earlier else work_out()
        return self._found[key]

    def save(self) -> None:
        if self._found != self._earlier:
            with staged(self._path) as temporary:
                temporary.write_bytes(msgspec.json.encode(self._found))
