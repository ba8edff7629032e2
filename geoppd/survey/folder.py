"""A folder of results: what each image's output is called, and putting it there without losing anyone's work.

An output is made in a work folder, entered in the journal, and only then moved into place. So whatever lies in
the folder is either known to be the batch's own, or is someone else's, and a kill between the steps loses nothing.
"""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

from geoppd.base.destination import (
    SET_ASIDE,
    STAGING_PREFIX,
    PathLike,
    check_destination,
    reporting_failure,
    setting_aside,
)
from geoppd.base.digests import digest, file_digest
from geoppd.base.errors import OutputError
from geoppd.base.tables import fold
from geoppd.detection.fingerprints import maker_digest
from geoppd.survey.archive import Entry
from geoppd.survey.state import STATE_FOLDER, Journal, JournalEntry
from geoppd.vector.formats import FORMATS, SHAPEFILE_PARTS
from geoppd.vector.record import sidecar_path
from geoppd.vector.style import is_users_style

SUMMARY, COUNTS, PASSED_OVER, TRENDS = TABLES = ("summary.csv", "counts.csv", "passed_over.csv", "trends.png")
AUDITED = "audited.csv"


class ResultFolder:
    def __init__(self, root: Path, journal: Journal) -> None:
        self.root, self.journal = root, journal
        self._work = root / STATE_FOLDER / "work"
        self._started = time.time()
        self.has_retired = False
        """Whether anything that another geoppd or another default detector made has been set aside."""

    def own_files(self) -> set[Path]:
        files = {self.root / STATE_FOLDER}
        for record in self.journal.records.values():
            path = self.root / record.output
            files.update([path.with_suffix(".qml"), sidecar_path(path), *map(path.with_name, record.files)])
        return files

    def name_outputs(self, entries: Sequence[Entry], suffix: str) -> list[str]:
        """An output for each image: a.tif gives a.gpkg, or a.tif.gpkg where another image has that stem too.

        An image keeps the name that it had in an earlier run, whatever has joined it since. A mosaic is known
        by any of its files.
        """
        earlier = [record for record in self.journal.records.values() if record.output.endswith(suffix)]
        kept = {record.image: record.output for record in earlier if not record.members}
        homes = {name: record.output for record in earlier for name in record.members}
        shared = Counter(
            (entry.image, homes[name]) for entry in entries for name in entry.members if name in homes
        )
        given = set()
        for (image, output), _ in shared.most_common():
            if image not in kept and output not in given:
                kept[image] = output
                given.add(output)
        taken = {fold(name) for name in (*TABLES, AUDITED, *(record.output for record in earlier))}
        stems = Counter(fold(str(entry.mirror.with_suffix(""))) for entry in entries)
        outputs = []
        for entry in entries:
            stem = str(entry.mirror.with_suffix(""))
            bases = [stem] * (stems[fold(stem)] == 1) + [str(entry.mirror)]
            names = (base + suffix for base in chain(bases, (f"{entry.mirror}-{n}" for n in count(2))))
            outputs.append(kept.get(entry.image) or next(name for name in names if fold(name) not in taken))
            taken.add(fold(outputs[-1]))
        return outputs

    def stamps(self, output: str) -> dict[str, Any]:
        """The size and time of each file of an output that is there."""
        return stamps_of(self.root / output)

    def has_arrived(self, output: str) -> bool:
        """Whether a recorded output is in place. After a power cut, its forerunner may be there instead."""
        record, stamps, path = self.journal.records[output], self.stamps(output), self.root / output
        if path.name not in stamps or stamps == record.stamps:
            return path.name in stamps
        changed = (name for name in stamps if record.replaces.get(name) not in (None, record.files.get(name)))
        return not any(file_digest(path.with_name(name)) == record.replaces[name] for name in changed)

    def others_work(self, output: str) -> list[Path]:
        """The files of an output that the batch did not write, or that have changed since it did."""
        record = self.journal.records.get(output, JournalEntry(output))
        files = [self.root / PurePosixPath(output).with_name(name) for name in self.stamps(output)]
        return [
            file
            for file in files
            if not file.is_file()
            or file_digest(file) not in (record.files.get(file.name), record.replaces.get(file.name))
        ]

    def check_free(self, output: str, *, overwrite: bool, inputs: Sequence[PathLike]) -> None:
        """Raise `OutputError` unless `put` may take this output's place."""
        path = self.root / output
        for name in self.stamps(output):
            check_destination(path.with_name(name), overwrite=True, inputs=inputs)
        if path.with_name(path.name + "-wal").exists():
            raise OutputError(
                f"{path} is open in another program, such as QGIS. Close it there, and run again."
            )
        if not overwrite and (others := self.others_work(output)):
            story = (
                "has been edited since it was made"
                if output in self.journal.records
                else "is not from this batch"
            )
            raise OutputError(
                f"{others[0]} {story}, so it is left as it is. Move it away, or add --overwrite to have it "
                f"moved to {self.root / SET_ASIDE}."
            )

    def draft(self, output: str) -> Path:
        """Where to make an output. The place is the same in each run, so that a checkpoint there is found."""
        path = self._draft(output)
        with reporting_failure(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            for leftover in path.parent.iterdir():
                if leftover.name.startswith(STAGING_PREFIX):
                    shutil.rmtree(leftover)
                elif not leftover.name.endswith("checkpoint"):
                    leftover.unlink()
        return path

    def put(self, record: JournalEntry, *, with_style: bool = True) -> None:
        """Move a finished draft into place. Anyone else's work that lies there is set aside.

        So is what another geoppd made, which this one could not make again.
        """
        draft = self._draft(record.output)
        with reporting_failure(self.root / record.output):
            if not with_style:
                draft.with_suffix(".qml").unlink(missing_ok=True)
            if self.others_work(record.output):
                self._set_aside(record.output)
            else:
                self.retire(record.output)
            stamps, path = stamps_of(draft), self.root / record.output
            files = {name: file_digest(draft.with_name(name)) for name in stamps}
            old = {name: file_digest(path.with_name(name)) for name in self.stamps(record.output)}
            self.journal.add(replace(record, files=files, stamps=stamps, replaces=old, maker=maker_digest()))
            self._move_in(record.output)

    def retire(self, output: str) -> None:
        """Set an output aside if another geoppd made it."""
        record = self.journal.records.get(output)
        if record is not None and record.maker != maker_digest() and self.stamps(output):
            self._set_aside(output, quietly=True)
            self.has_retired = True

    def finish_moves(self) -> None:
        """Put in place what a killed run had finished."""
        for output, record in self.journal.records.items():
            draft = self._draft(output)
            if (
                draft.is_file()
                and stamps_of(draft).items() <= record.stamps.items()
                and not self.others_work(output)
            ):
                with reporting_failure(self.root / output):
                    self._move_in(output)

    def discard_drafts(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def _draft(self, output: str) -> Path:
        return self._work / digest(output)[:20] / PurePosixPath(output).name

    def _move_in(self, output: str) -> None:
        """The main file leaves first and arrives last, so nobody sees it with the wrong sidecars."""
        draft, path = self._draft(output), self.root / output
        path.parent.mkdir(parents=True, exist_ok=True)
        ours = self.journal.records[output].files
        if path.suffix == ".shp":
            path.unlink(missing_ok=True)
        for file in _companions(path):
            if draft.with_name(file.name).exists():
                draft.with_name(file.name).replace(file)
            elif file.name not in ours and file != sidecar_path(path):
                file.unlink(missing_ok=True)
        if draft.with_suffix(".qml").exists() and not is_users_style(path.with_suffix(".qml")):
            draft.with_suffix(".qml").replace(path.with_suffix(".qml"))
        draft.replace(path)
        shutil.rmtree(draft.parent, ignore_errors=True)

    def _set_aside(self, output: str, *, quietly: bool = False) -> None:
        path = self.root / output
        with setting_aside([path, *_companions(path)], root=self.root, when=self._started, quietly=quietly):
            pass


def _companions(path: Path) -> list[Path]:
    """The files that come and go with a layer."""
    if path.suffix not in FORMATS:
        return []
    journals = [path.with_name(path.name + ending) for ending in ("-shm", "-journal")]
    return [sidecar_path(path), *journals, *map(path.with_suffix, FORMATS[path.suffix].sidecar_suffixes)]


def stamps_of(path: Path) -> dict[str, Any]:
    parts = map(path.with_suffix, SHAPEFILE_PARTS if path.suffix == ".shp" else ())
    stamps = {}
    for file in (path, *parts, path.with_name(path.name + "-wal")):
        with suppress(OSError):
            status = file.stat()
            stamps[file.name] = f"{status.st_size} {status.st_mtime_ns}"
    return stamps
