"""`geoppd.batch`: every image of an archive, once."""

import os
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas

from geoppd.base.checks import check_choice
from geoppd.base.destination import PathLike, reporting_failure
from geoppd.base.digests import file_digest
from geoppd.base.errors import GeoppdError, GeoppdWarning, InputError, OutputError, SettingError
from geoppd.base.file_names import IMAGE_SUFFIXES
from geoppd.base.presence import exists
from geoppd.base.tables import write_table
from geoppd.detection.config import with_config
from geoppd.detection.settings import Settings
from geoppd.results.survey import read_survey
from geoppd.survey.archive import Entry, PassedOver, walk
from geoppd.survey.folder import COUNTS, PASSED_OVER, SUMMARY, TRENDS, ResultFolder
from geoppd.survey.manifest import read_manifest
from geoppd.survey.plan import FAIL, KEEP, RUN, Task, plan
from geoppd.survey.state import Journal, JournalEntry, locked
from geoppd.survey.summary import long_table, summary_table
from geoppd.survey.trends import has_trend, save_trends
from geoppd.vector.formats import FORMATS
from geoppd.zones.table import table_rows

# While a batch runs, the summary is rewritten this often at most, and never for over 2% of the time.
_SUMMARY_EVERY_S = 10.0
_SUMMARY_PAUSE_FACTOR = 50


@with_config
def batch(
    archive: PathLike,
    output: PathLike,
    *,
    format: str = "gpkg",
    config: PathLike | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    tile_size: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Callable[[float, int], None] | None = None,
    **options: Any,
) -> pandas.DataFrame:
    """Detect the objects in every image of an archive that has no up-to-date result.

    Parameters
    ----------
    archive
        A folder, searched to any depth, or a manifest: a CSV table of image, site, date and settings.
    output
        The folder for a layer for each image, and for summary.csv, counts.csv and trends.png.
    format
        The layers' suffix: gpkg, shp, parquet, fgb, geojson, kml or csv.
    overwrite
        Where a result must be redone and someone has edited it, move it to ``set-aside`` rather than fail.
    dry_run
        Write nothing, and give the plan: `image`, `action` (run, keep or fail), `reason` and `output`.
    config, tile_size, workers, scheduler, progress, **options
        As for `geoppd.detect`. A manifest's cells win over these.

    Returns
    -------
    pandas.DataFrame
        The summary, with a row for each image. One that fails raises nothing: look at `status` and `error`.
        ``attrs["geoppd"]`` holds the total `count`, and how many images were `run`, `kept`, `failed` and
        `passed_over`.
    """
    suffix = "." + str(format).lower().removeprefix(".")
    check_choice("format", suffix[1:], [name[1:] for name in FORMATS])
    if not isinstance(archive, str | os.PathLike):
        raise SettingError(
            f"The archive must be a folder or a manifest, not a {type(archive).__name__}. To run chosen images, "
            "list them in a CSV table with the column 'image', and give its path."
        )
    archive, root = (Path(path).expanduser().resolve() for path in (archive, output))
    if not exists(archive) or (archive.is_file() and archive.suffix.lower() in IMAGE_SUFFIXES):
        raise InputError(f"{archive} is not a folder or a manifest. For one image, use `geoppd detect`.")
    if root.is_file():
        raise OutputError(f"{root} is a file. Name a folder for the results.")
    listed = None if archive.is_dir() else read_manifest(archive)
    if listed is None:
        Settings(**options)  # A mistake here should leave no folder behind.
    with nullcontext(Journal(root)) if dry_run else locked(root) as journal:
        folder = ResultFolder(root, journal)
        if not dry_run:
            folder.finish_moves()
        entries, passed_over = _find_images(archive, folder) if listed is None else (listed, [])
        tasks = plan(entries, options, folder, suffix, overwrite=overwrite)
        _warn_of_edits_left_out(tasks, folder)
        if dry_run:
            return _with_totals(_plan_table(tasks, passed_over), tasks, passed_over)
        tables = _Tables(folder, tasks, [archive])
        for task in tasks:
            if task.action == KEEP:
                _catch_up(task, folder)
        tables.write(PASSED_OVER, pandas.DataFrame(passed_over, columns=PassedOver._fields, dtype="string"))
        if any(task.action == RUN for task in tasks):
            from geoppd.survey.runner import Runner  # A batch with nothing to do does not wait for numba.

            def report(share: float, count: int) -> None:
                tables.write_summary_now_and_then()
                if progress is not None:
                    progress(share, count)

            Runner(folder, tasks, overwrite=overwrite, tile_size=tile_size).run(workers, scheduler, report)
        summary = tables.write_all()
        if not any(task.action == FAIL for task in tasks):
            folder.discard_drafts()
    return _with_totals(summary, tasks, passed_over)


def _find_images(archive: Path, folder: ResultFolder) -> tuple[list[Entry], list[PassedOver]]:
    known = {record.image for record in folder.journal.records.values() if record.image}
    entries, passed_over = walk(archive, known, folder.own_files())
    if not entries:
        example = "; {} was passed over: {}".format(*passed_over[0]) if passed_over else ""
        raise InputError(f"{archive} holds no images ({', '.join(IMAGE_SUFFIXES)}){example}.")
    return entries, passed_over


def _warn_of_edits_left_out(tasks: Sequence[Task], folder: ResultFolder) -> None:
    """The tables count the layers of one format, and someone may have edited those of another."""
    outputs = {task.entry.image: task.output for task in tasks}
    edited = [
        output
        for output, record in folder.journal.records.items()
        if outputs.get(record.image or "", output) != output
        and folder.stamps(output) != record.stamps
        and folder.others_work(output)
    ]
    if edited:
        more = f", like {len(edited) - 1:,} more" if len(edited) > 1 else ""
        warnings.warn(
            f"{folder.root / edited[0]} has been edited{more}, and this run's tables count the layers of another "
            f"format, without those edits. To count them, run again with --format {Path(edited[0]).suffix[1:]}.",
            GeoppdWarning,
            stacklevel=4,
        )


def _catch_up(task: Task, folder: ResultFolder) -> None:
    """Count a result again if someone has changed it, and remember any new stamps."""
    assert task.record is not None
    try:
        if (stamps := folder.stamps(task.output)) != task.record.stamps:
            table = read_survey(folder.root / task.output).table
            facts = task.record.facts | {
                "count": table.attrs["geoppd"]["count"],
                "edited": bool(folder.others_work(task.output)),
                "zones": [
                    row for row in table_rows(table) if task.settings.zones and row["count"] is not None
                ],
            }
            task.record = replace(task.record, stamps=stamps, facts=facts)
        if task.record != folder.journal.records[task.output]:
            folder.journal.add(task.record, sync=False)
    except GeoppdError as error:
        task.fail(error)


class _Tables:
    """Writes the tables and the plot, leaving alone any that would come out the same."""

    def __init__(self, folder: ResultFolder, tasks: Sequence[Task], inputs: Sequence[Path]) -> None:
        self._folder, self._tasks = folder, tasks
        self._due = time.monotonic() + _SUMMARY_EVERY_S
        for name in (SUMMARY, COUNTS, PASSED_OVER, TRENDS):
            folder.check_free(name, overwrite=True, inputs=inputs)

    def write_summary_now_and_then(self) -> None:
        if (started := time.monotonic()) >= self._due:
            with suppress(OutputError):  # It may be open in a spreadsheet, which should not stop the work.
                self.write(SUMMARY, summary_table(self._tasks))
            self._due = started + max(_SUMMARY_EVERY_S, _SUMMARY_PAUSE_FACTOR * (time.monotonic() - started))

    def write_all(self) -> pandas.DataFrame:
        summary, counts = summary_table(self._tasks), long_table(self._tasks)
        self.write(SUMMARY, summary)
        self.write(COUNTS, counts)
        picture, records = self._folder.root / TRENDS, self._folder.journal.records
        facts = {"counts": records[COUNTS].files[COUNTS]}
        if not has_trend(counts):
            if TRENDS in records and not self._folder.others_work(TRENDS):
                picture.unlink(missing_ok=True)
        elif not (picture.exists() and TRENDS in records and records[TRENDS].facts == facts):
            with reporting_failure(picture):
                save_trends(counts, self._folder.draft(TRENDS))
            self._folder.put(JournalEntry(TRENDS, facts=facts))
        return summary

    def write(self, name: str, table: pandas.DataFrame) -> None:
        draft, record = self._folder.draft(name), self._folder.journal.records.get(name)
        write_table(draft, table)
        if not (
            record and record.files == {name: file_digest(draft)} and (self._folder.root / name).exists()
        ):
            self._folder.put(JournalEntry(name))


def _plan_table(tasks: Sequence[Task], passed_over: Sequence[PassedOver]) -> pandas.DataFrame:
    rows = [
        (task.entry.image, task.action, task.reason, task.entry.site, task.entry.date, task.output)
        for task in tasks
    ]
    rows += [(file, "pass over", reason, "", "", "") for file, reason in passed_over]
    return pandas.DataFrame(rows, columns=["image", "action", "reason", "site", "date", "output"])


def _with_totals(
    table: pandas.DataFrame, tasks: Sequence[Task], passed_over: Sequence[PassedOver]
) -> pandas.DataFrame:
    actions = [task.action for task in tasks]
    table.attrs["geoppd"] = {
        "count": sum(task.record.facts["count"] for task in tasks if task.record is not None),
        "run": actions.count(RUN),
        "kept": actions.count(KEEP),
        "failed": actions.count(FAIL),
        "passed_over": len(passed_over),
    }
    return table
