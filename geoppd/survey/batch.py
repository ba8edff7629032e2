"""`geoppd.batch`: every image of an archive, once."""

import logging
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
from geoppd.base.destination import SET_ASIDE, PathLike, reporting_failure
from geoppd.base.digests import digest, file_digest
from geoppd.base.errors import GeoppdError, GeoppdWarning, InputError, OutputError, SettingError
from geoppd.base.file_names import IMAGE_SUFFIXES, without_secrets
from geoppd.base.presence import exists
from geoppd.base.tables import write_table
from geoppd.detection.config import with_config
from geoppd.detection.metadata import survey_of
from geoppd.detection.settings import METADATA, Settings
from geoppd.raster.gdal import is_remote
from geoppd.survey.archive import Entry, PassedOver, walk
from geoppd.survey.audited import AuditSource, read_audit, stored_audit
from geoppd.survey.flights import Flights
from geoppd.survey.folder import AUDITED, COUNTS, PASSED_OVER, SUMMARY, TRENDS, ResultFolder
from geoppd.survey.manifest import read_manifest
from geoppd.survey.metadata import renew_metadata, with_metadata
from geoppd.survey.overlaps import Overlaps
from geoppd.survey.places import place_of_image
from geoppd.survey.plan import FAIL, KEEP, RUN, Task, plan
from geoppd.survey.state import Journal, JournalEntry, locked
from geoppd.survey.summary import (
    CLASS_PREFIX,
    class_columns,
    long_table,
    overlapping_frames,
    recounted,
    summary_table,
)
from geoppd.survey.totals import batch_totals
from geoppd.survey.trends import has_trend, save_trends
from geoppd.vector.formats import FORMATS
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record

_logger = logging.getLogger(__name__)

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
    audit: AuditSource | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    tile_size: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Callable[[float, int], None] | None = None,
    **options: Any,
) -> pandas.DataFrame:
    """Detect the objects in every image of an archive that has no up-to-date result.

    The tiles and band files of one flight are one image.

    Parameters
    ----------
    archive
        A folder, searched to any depth, or a manifest: a CSV table of image, site, date and settings.
    output
        The folder for a layer for each image, and for summary.csv, counts.csv and trends.png.
    format
        The layers' suffix: gpkg, shp, parquet, fgb, geojson, kml or csv.
    audit
        Counted quadrats of an earlier run's results, or the table from `audit.estimate`. Their totals are kept
        as audited.csv, for trends.png and `export`.
    overwrite
        Where a result must be redone and someone has edited it, move it to ``set-aside`` rather than fail.
    dry_run
        Write nothing, and give the plan: `image`, `action` (run, keep or fail), `reason`, `output`, and the
        `members` of any mosaic of many files.
    config, tile_size, workers, scheduler, progress, **options
        As for `geoppd.detect`. A manifest's cells win over these, and `site` and `date` over what the paths say,
        unless they give several dates. A change of metadata redoes no detection.

    Returns
    -------
    pandas.DataFrame
        The summary, with a row for each image. One that fails raises nothing: look at `status` and `error`.
        ``attrs["geoppd"]`` holds the total `count`, and how many images were `run`, `kept`, `failed` and
        `passed_over`. Overlapping raw drone photos are not in the total, which is None if there is nothing
        else; `frames` says how many there are. With classes, the totals also have `classes`. Ground that
        several flights of one date show counts once, as their mean, and `repeats` is what that takes off their sum.
    """
    suffix = "." + str(format).lower().removeprefix(".")
    check_choice("format", suffix[1:], [name[1:] for name in FORMATS])
    if not isinstance(archive, str | os.PathLike):
        raise SettingError(
            f"The archive must be a folder or a manifest, not a {type(archive).__name__}. To run chosen images, "
            "list them in a CSV table with the column 'image', and give its path."
        )
    if is_remote(os.fspath(archive)):
        raise InputError(
            f"{without_secrets(str(archive))} is not on disk. List addresses in a manifest here."
        )
    archive, root = (Path(path).expanduser().resolve() for path in (archive, output))
    if not exists(archive) or (archive.is_file() and archive.suffix.lower() in IMAGE_SUFFIXES):
        raise InputError(f"{archive} is not a folder or a manifest. For one image, use `geoppd detect`.")
    if root.is_file():
        raise OutputError(f"{root} is a file. Name a folder for the results.")
    survey = survey_of(options)
    options = {name: value for name, value in options.items() if name not in METADATA}
    listed = None if archive.is_dir() else read_manifest(archive)
    if listed is None:
        Settings(**options)  # A mistake here should leave no folder behind.
    with nullcontext(Journal(root)) if dry_run else locked(root) as journal:
        folder = ResultFolder(root, journal)
        if not dry_run:
            folder.finish_moves()
        flights = Flights(root)
        entries, passed_over = _find_images(archive, listed, flights, folder)
        tasks = plan(with_metadata(entries, survey), options, folder, suffix, overwrite=overwrite)
        _warn_of_edits_left_out(tasks, passed_over, folder, suffix)
        if dry_run:
            return _with_totals(_plan_table(tasks, passed_over), tasks, passed_over)
        flights.save()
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
        overlaps = Overlaps(root)
        summary = _with_totals(tables.write_all(audit, overlaps), tasks, passed_over)
        summary.attrs["geoppd"] |= batch_totals(summary, root, overlaps)
        overlaps.save()
        if not any(task.action == FAIL for task in tasks):
            folder.discard_drafts()
    if folder.has_retired:
        _logger.warning(
            "The tables now hold only counts made by this geoppd. What an earlier one made, and this one has "
            "redone, is in %s.",
            root / SET_ASIDE,
        )
    return summary


def _find_images(
    archive: Path, listed: list[Entry] | None, flights: Flights, folder: ResultFolder
) -> tuple[list[Entry], list[PassedOver]]:
    files, others = walk(archive, folder.own_files()) if listed is None else (listed, [])
    entries, left_out = flights.join(files)
    passed_over = sorted(others + left_out)
    if not entries:
        example = "; {} was passed over: {}".format(*passed_over[0]) if passed_over else ""
        raise InputError(f"{archive} holds no images ({', '.join(IMAGE_SUFFIXES)}){example}.")
    return entries, passed_over


def _warn_of_edits_left_out(
    tasks: Sequence[Task], passed_over: Sequence[PassedOver], folder: ResultFolder, suffix: str
) -> None:
    """Someone may have edited a layer that the tables no longer count: of another format, or of other files."""
    outputs = {task.output for task in tasks}
    present = {name for task in tasks for name in task.entry.members or [task.entry.image]}
    present.update(file for file, _ in passed_over)
    edited = [
        output
        for output, record in folder.journal.records.items()
        if output not in outputs
        and not present.isdisjoint(record.members or [record.image])
        and folder.stamps(output) != record.stamps
        and folder.others_work(output)
    ]
    if edited:
        more = f", like {len(edited) - 1:,} more" if len(edited) > 1 else ""
        story = (
            "count its ground as part of another layer, without those edits. It stays as it is: make the edits "
            "again in the layer that summary.csv names, and then move it away"
            if edited[0].endswith(suffix)
            else "count the layers of another format, without those edits. To count them, run again with "
            f"--format {Path(edited[0]).suffix[1:]}"
        )
        warnings.warn(
            f"{folder.root / edited[0]} has been edited{more}, and this run's tables {story}.",
            GeoppdWarning,
            stacklevel=4,
        )


def _catch_up(task: Task, folder: ResultFolder) -> None:
    """Count a result again if someone has changed it, and remember any new stamps."""
    assert task.record is not None
    try:
        layer, facts = folder.root / task.output, task.record.facts
        if (stamps := folder.stamps(task.output)) != task.record.stamps:
            facts = recounted(facts, layer) | {"edited": bool(folder.others_work(task.output))}
        if "place" not in facts and isinstance(made := read_record(layer), DetectionRecord):
            facts = facts | {"place": place_of_image(made.image)}  # Version 1 of the state has none.
        task.record = replace(task.record, stamps=stamps, facts=facts)
        task.record = renew_metadata(task.record, task.entry.survey, folder)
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

    def write_all(self, audit: AuditSource | None, overlaps: Overlaps) -> pandas.DataFrame:
        """Gives the summary."""
        summary, counts = summary_table(self._tasks), long_table(self._tasks, self._folder.root, overlaps)
        self.write(SUMMARY, summary)
        self.write(COUNTS, counts)
        if audit is not None:
            self.write(AUDITED, read_audit(self._folder.root, audit))
        audited = stored_audit(self._folder.root)
        picture, records = self._folder.root / TRENDS, self._folder.journal.records
        facts = {"counts": records[COUNTS].files[COUNTS]}
        if audited is not None:
            facts["audited"] = digest(audited.to_csv())
        if not has_trend(counts):
            if TRENDS in records and not self._folder.others_work(TRENDS):
                self._folder.retire(TRENDS)
                picture.unlink(missing_ok=True)
        elif not (picture.exists() and TRENDS in records and records[TRENDS].facts == facts):
            with reporting_failure(picture):
                save_trends(counts, self._folder.draft(TRENDS), audited)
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
    table = pandas.DataFrame(rows, columns=["image", "action", "reason", "site", "date", "output"])
    if any(task.entry.members for task in tasks):
        table["members"] = [list(task.entry.members) for task in tasks] + [[] for _ in passed_over]
    if frames := overlapping_frames(tasks):
        table["in_total"] = ~table["image"].isin(frames) & (table["action"] != "pass over")
    return table


def _with_totals(
    table: pandas.DataFrame, tasks: Sequence[Task], passed_over: Sequence[PassedOver]
) -> pandas.DataFrame:
    actions = [task.action for task in tasks]
    frames = overlapping_frames(tasks)
    added = [task.record.facts for task in tasks if task.record and task.entry.image not in frames]
    totals: dict[str, Any] = {
        "count": sum(facts["count"] for facts in added) if added or not frames else None,
        "run": actions.count(RUN),
        "kept": actions.count(KEEP),
        "failed": actions.count(FAIL),
        "passed_over": len(passed_over),
    }
    if frames:
        totals["frames"] = len(frames)
    if not (classes := class_columns(added)).empty:
        totals["classes"] = {name.removeprefix(CLASS_PREFIX): int(n) for name, n in classes.sum().items()}
    table.attrs["geoppd"] = totals
    return table
