"""Writing a review's folder: its results, the person's marks, squares and zones, and the model.

The files go in as a batch's do, so whatever someone else has changed there is set aside and never replaced.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.base.digests import digest
from geoppd.base.tables import write_table
from geoppd.detection.settings import Settings
from geoppd.models.file import read_model, write_model
from geoppd.models.proposing import TaughtModel
from geoppd.review.facts import Audit, Count, Detector, Form, Kind
from geoppd.review.sheet import Sheet, on_map
from geoppd.review.tasks.layers import class_style, survey_for, write_layer
from geoppd.review.tasks.quadrats import QUADRATS, audit_folder, clicks_digest, write_counted
from geoppd.review.work import Moment, Work
from geoppd.survey.archive import Entry
from geoppd.survey.folder import COUNTS, SUMMARY, ResultFolder
from geoppd.survey.plan import Task
from geoppd.survey.state import JournalEntry, locked
from geoppd.survey.summary import facts_of, long_table, recounted, summary_table
from geoppd.vector.record import SuggestionRecord, as_plain
from geoppd.vector.writer import LayerWriter

type _Row = tuple[shapely.Geometry, dict[str, Any]]


def save(moment: Moment) -> None:
    work = Work(moment)
    with locked(work.folder) as journal:
        folder = ResultFolder(work.folder, journal)
        folder.finish_moves()
        _put_drawings(work, folder)
        if (detector := work.facts.last(Detector)) is not None and detector.file:
            key = detector.file, _version(work.kinds)
            _put(folder, f"{work.name}.model", key, partial(_write_model, work, detector))
        put_results(work, folder)
        put_quadrats(work, folder)
        folder.discard_drafts()


def result_in(work: Work, root: Path) -> Path:
    """What other commands take as the result: the one layer, or the folder as a batch's."""
    return root if work.is_batch else root / work.sheets[0].image.output


def put_results(work: Work, folder: ResultFolder) -> None:
    shared = _version([work.kinds, work.facts.last(Form), work.threshold(), work.is_batch, str(work.folder)])
    for sheet in work.counted:
        key = shared, work.version_of(sheet), _version(sheet.image)
        _put(folder, sheet.image.output, key, partial(_write_result, work, sheet))
    if work.is_batch and work.counted:
        tasks = [_task(work, sheet, folder.journal.records[sheet.image.output]) for sheet in work.counted]
        every = [task.record and task.record.facts["review"] for task in tasks]
        _put(folder, SUMMARY, every, lambda path: write_table(path, summary_table(tasks)))
        _put(folder, COUNTS, every, lambda path: write_table(path, long_table(tasks, folder.root)))


def put_quadrats(work: Work, folder: ResultFolder) -> None:
    if (audit := work.facts.last(Audit)) is not None:
        output = f"{audit_folder(work, audit).name}/{QUADRATS}"
        _put(folder, output, clicks_digest(work, audit), partial(write_counted, work, audit))


def _version(value: Any) -> str:
    return digest(as_plain(value))


def _put(folder: ResultFolder, output: str, key: Any, write: Callable[[Path], dict[str, Any] | None]) -> None:
    """Unless the file is there and was made from the same `key`. `write` may give facts to remember with it."""
    record, version = folder.journal.records.get(output), digest(key)
    if record is not None and record.facts.get("review") == version and folder.has_arrived(output):
        return
    folder.check_free(output, overwrite=True, inputs=[])
    facts = write(folder.draft(output)) or {}
    folder.put(JournalEntry(output, facts=facts | {"review": version}))


def _write_result(work: Work, sheet: Sheet, path: Path) -> dict[str, Any]:
    record = write_layer(work, sheet, path)
    facts = recounted(facts_of(record), path) | {"edited": bool(sheet.marks)} if work.is_batch else {}
    return facts | {"objects": [work.version_of(sheet), work.threshold()]}


def _task(work: Work, sheet: Sheet, record: JournalEntry) -> Task:
    image, survey = sheet.image, survey_for(work, sheet).given
    entry = Entry(
        image.name, image.path, PurePosixPath(image.name), survey.get("site", ""), survey.get("date", "")
    )
    entry = replace(entry, members=image.members, frame=image.frame, survey=survey)
    size = work.facts[Count][image.id].record.summary.size
    settings = Settings(size=size, zones=sheet.placed.layer if sheet.zones else None)
    return Task(entry, image.output, settings, "", {}, record=record)


def _write_model(work: Work, detector: Detector, path: Path) -> None:
    """The very file that counts, whose checksum a report gives, unless its classes have other names now."""
    model, kinds = read_model(stored := work.own / str(detector.file)), work.facts[Kind]
    if isinstance(model, TaughtModel):
        names = {name: kinds[number].name for name, number in detector.kinds.items() if number in kinds}
        renamed = tuple(names.get(name, name) for name in model.learned_classes)
        if renamed != model.learned_classes and len(set(renamed)) == len(renamed):
            write_model(replace(model, learned_classes=renamed), path, as_plain(model.fitting))
            return
    shutil.copyfile(stored, path)


def _put_drawings(work: Work, folder: ResultFolder) -> None:
    names = {kind.id: kind.name for kind in work.kinds}

    def labels(sheet: Sheet) -> list[_Row]:
        marks = [mark for _, mark in sorted(sheet.marks.items()) if mark.status in ("added", "confirmed")]
        return [(shapely.Point(mark.x, mark.y), {"class": names.get(mark.kind)}) for mark in marks]

    def squares(sheet: Sheet) -> list[_Row]:
        return [
            (shapely.box(*each.box), {"reason": each.reason, "checked": True})
            for each in sheet.checked.values()
        ]

    def zones(kind: str, sheet: Sheet) -> list[_Row]:
        return [
            (zone.shape, {"name": zone.name}) for _, zone in sorted(sheet.zones.items()) if zone.kind == kind
        ]

    key = [sheet.checksum for sheet in work.sheets], _version(work.kinds)
    for name, geometry_type, rows_of in (
        ("labels", "Point", labels),
        ("squares", "Polygon", squares),
        ("zones", "MultiPolygon", partial(zones, "zone")),
        ("exclusions", "MultiPolygon", partial(zones, "exclusion")),
    ):
        rows = [(sheet, own) for sheet in work.sheets if (own := rows_of(sheet))]
        if rows or f"{name}.gpkg" in folder.journal.records:
            _put(folder, f"{name}.gpkg", key, partial(_write_drawing, work, geometry_type, rows))


def _write_drawing(
    work: Work, geometry_type: str, rows: Sequence[tuple[Sheet, list[_Row]]], path: Path
) -> None:
    """Where the images have no one CRS, each row stays on its own image's map."""
    systems = {sheet.grid.crs for sheet, _ in rows}
    crs = systems.pop() if len(systems) == 1 else None
    shapes = [shape for sheet, own in rows for shape in on_map(np.array([row[0] for row in own]), sheet.grid)]
    table = pandas.DataFrame([row[1] | {"image": sheet.image.name} for sheet, own in rows for row in own])
    style = class_style(work, "Point") if geometry_type == "Point" else None
    with LayerWriter(path, crs=crs, geometry_type=geometry_type, layer=path.stem, style=style) as writer:
        writer.write(geopandas.GeoDataFrame(table, geometry=shapes, crs=crs))
        writer.finish(SuggestionRecord(squares={}))
