"""Taking in a result that was made, and perhaps edited, elsewhere. Its file is only ever read."""

import math
import multiprocessing
import secrets
import shutil
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import shapely
from msgspec.structs import replace

from geoppd.base.destination import staged
from geoppd.base.digests import digest, file_digest
from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.tables import fold
from geoppd.labels.placement import map_to_pixels, on_image
from geoppd.results.classes import UNCLASSIFIED, classes_in
from geoppd.results.columns import DECIMALS
from geoppd.results.edits import STILL_PX, Edits, edits_of
from geoppd.results.matching import match_points
from geoppd.results.source_image import find_model
from geoppd.review.arranging import new_kind
from geoppd.review.facts import AnyFact, Count, Detector, Kind, Mark, Taken, Zone
from geoppd.review.jobs import end_with_parent
from geoppd.review.journal import Entry
from geoppd.review.layer import NO_ID, Layer
from geoppd.review.sheet import Sheet
from geoppd.review.spots import SUGGESTED, centres_of, most_confidence, spots_of, write_spots
from geoppd.review.tasks.zones import zones_on
from geoppd.review.work import Moment, Work, size_px
from geoppd.survey.folder import ResultFolder
from geoppd.survey.state import Journal
from geoppd.vector.layers import reproject
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_detections, result_file
from geoppd.vector.seal import layer_files
from geoppd.vector.shapes import centres
from geoppd.zones.layers import stored_layers

_MODEL_SETTINGS = ("size", "polarity", "evidence", "bands", "threshold", "max_overlap")
_OWN_COLUMNS = {*DECIMALS, "class", "class_conf", "zone", "status"}
_XY = ["x_px", "y_px"]
_LARGE_BYTES = 8 << 20


def catch_up(work: Work, results: dict[str, str]) -> Work:
    """Take in those of the images' `results` that are new or have changed, and any edits of the review's own."""
    taken = {number: each.stamp for number, each in work.facts[Taken].items()}
    due = {
        sheet.image.id: result
        for sheet in work.sheets
        if (result := results.get(sheet.image.name)) and taken.get(sheet.image.id) != _version(result)
    }
    files = [*map(result_file, due.values()), *(work.folder / sheet.image.output for sheet in _edited(work))]
    if all(file.stat().st_size < _LARGE_BYTES for file in files):
        _take_all(work, due)
        return work
    # Reading a large layer takes much memory, which a process gives back only by ending.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent) as pool:
        for text in pool.submit(_take_all_apart, work.now, due).result():
            warnings.warn(text, GeoppdWarning, stacklevel=2)
    return Work(Moment(work.folder))


def _take_all(work: Work, results: dict[int, str]) -> None:
    _take_back(work)
    for number, result in results.items():
        _take_in(work, work.sheets[number], result)


def _take_all_apart(moment: Moment, results: dict[int, str]) -> list[str]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        _take_all(Work(moment), results)
    return [str(each.message) for each in caught if each.category is GeoppdWarning]


def _version(result: str) -> str:
    return digest([file_digest(file) for file in layer_files(result_file(result)) if file.is_file()])


def _take_in(work: Work, sheet: Sheet, result: str) -> None:
    """Its detections become the image's count, and its edits become marks."""
    version, earlier = _version(result), work.facts[Taken].get(sheet.image.id)
    edits, (objects, record, footprint) = edits_of(result), read_detections(result)
    assert record is not None and edits is not None
    if others := sorted(map(str, set(objects.columns) - _OWN_COLUMNS - {objects.geometry.name})):
        message = f"The review's layers leave out your own columns of {result}: {', '.join(others)}."
        warnings.warn(message, GeoppdWarning, stacklevel=2)
    rows = pandas.DataFrame(objects.reindex(columns=[*DECIMALS, "class_conf"]))
    rows[_XY] = map_to_pixels(centres(objects), objects.crs, sheet.grid).round(3)
    classes = classes_in(objects, record)
    kinds = kinds_named(work, [] if classes is None else list(classes.categories))
    rows["class"] = "" if classes is None else np.asarray(classes)
    detector = _detector(work, record, result_file(result).parent, kinds)
    layer = Layer()
    layer.extend(spots_of(_as_detected(rows, edits, size_px(detector, sheet.image)), kinds), None)
    put: list[AnyFact] = [Taken(sheet.image.id, version), *_marks(work, sheet, layer, rows, edits, kinds)]
    count = work.facts[Count].get(sheet.image.id)
    # A count that was made here since then stands.
    if count is None or work.facts[Detector][count.detector].kind in ("given", "lost"):
        file = f"count-{sheet.image.id}-{secrets.token_hex(4)}.npz"
        ground = reproject(
            footprint or shapely.MultiPolygon(), objects.crs, sheet.grid.crs, near=sheet.grid.transform.c
        )
        write_spots(work.own / file, layer.spots, shapely.make_valid(ground, method="structure"))
        bare, is_partial = replace(record, zones=None, exclude=None), bool(record.zones or record.exclude)
        put += [detector, Count(sheet.image.id, detector.id, file, bare, SUGGESTED, is_partial)]
    if earlier is None:
        for kind, stored in zip(("zone", "exclusion"), stored_layers(record), strict=True):
            zones = [] if stored is None else zones_on(sheet, stored, kind, keep_all=True)
            put += [replace(zone, id=work.facts.new_id(Zone)) for zone in zones]
    else:
        message = (
            f"{result} has changed since it was last opened here, so its edits were added to the review's."
        )
        warnings.warn(message, GeoppdWarning, stacklevel=2)
    work.add(Entry(put=put))


def _edited(work: Work) -> list[Sheet]:
    """Those whose result in the review's folder was up to date, and has been changed by another program."""
    folder, threshold = ResultFolder(work.folder, Journal(work.folder)), work.threshold()
    return [
        sheet
        for sheet in work.counted
        if (record := folder.journal.records.get(sheet.image.output)) is not None
        and record.facts.get("objects") == [work.version_of(sheet), threshold]
        and (work.folder / record.output).is_file()
        and folder.others_work(record.output)
    ]


def _take_back(work: Work) -> None:
    marks = []
    for sheet in _edited(work):
        try:
            marks += _differences(work, sheet, work.folder / sheet.image.output)
        except InputError as error:
            warnings.warn(f"{error} The review goes on without it.", GeoppdWarning, stacklevel=2)
    if marks:
        work.add(Entry("Take in the edits from a GIS", [*work.numbered(marks)]))
        message = f"The edits that another program made in {work.folder} were taken in. Undo takes them out."
        warnings.warn(message, GeoppdWarning, stacklevel=2)


def _differences(work: Work, sheet: Sheet, path: Path) -> list[Mark]:
    """An object that was moved is one that was deleted and one that was added."""
    objects, image, detections = read_detections(path).objects, sheet.image.id, sheet.count
    assert detections is not None
    places, classes = (
        map_to_pixels(centres(objects), objects.crs, sheet.grid).round(3),
        classes_in(objects, None),
    )
    kinds = np.full(len(places), work.kinds[0].id)
    if classes is not None:
        named = kinds_named(work, [name for name in classes.categories if name != UNCLASSIFIED])
        kinds = np.array([named.get(name, kinds[0]) for name in classes.categories])[classes.codes]
    is_free = detections.shown(work.threshold())
    rows = [
        np.flatnonzero(each.shown(work.threshold()) & each.is_inside) for each in (detections, sheet.marked)
    ]
    spots = np.concatenate([detections.spots[rows[0]], sheet.marked.spots[rows[1]]])
    old, new = match_points(centres_of(spots), places, STILL_PX)
    kind_now = np.full(len(spots), -1)
    kind_now[old] = kinds[new]
    changed = np.flatnonzero(kind_now != work.known(spots["kind"]))
    detected, marked = np.split(np.concatenate(rows)[changed], [np.searchsorted(changed, len(rows[0]))])
    before = detections.marks_on(detected, image) + [sheet.marks[sheet.mark_ids[row]] for row in marked]
    marks = [
        replace(mark, status="deleted") if kind < 0 else replace(mark, status="confirmed", kind=kind)
        for mark, kind in zip(before, kind_now[changed].tolist(), strict=True)
    ]
    added = np.setdiff1d(np.flatnonzero(on_image(places, sheet.grid)), new)
    marks += [
        Mark(NO_ID, image, x, y, "added", int(kinds[n]))
        for n, (x, y) in zip(added, places[added].tolist(), strict=True)
    ]
    is_free[detected] = False
    return marks + detections.neighbours(marks, is_free)


def kinds_named(work: Work, names: list[str]) -> dict[str, int]:
    """The id of each class, making those that are new. In a new review, the first takes the stand-in's place."""
    is_new = not work.facts[Mark] and not work.facts[Count] and len(work.kinds) == 1
    known = {} if is_new else {fold(kind.name): kind for kind in work.kinds}
    for name in names:
        if fold(name) not in known:
            number = work.facts.new_id(Kind) if known else work.kinds[0].id
            known[fold(name)] = kind = new_kind(number, name, (each.colour for each in known.values()))
            work.add(Entry(put=[kind]))
    return {name: known[fold(name)].id for name in names}


def _detector(work: Work, record: DetectionRecord, folder: Path, kinds: dict[str, int]) -> Detector:
    summary, path, file = record.summary, find_model(record, folder), None
    options: dict[str, Any] = {
        name: value for name in _MODEL_SETTINGS if (value := record.settings.get(name)) not in (None, "auto")
    }
    if summary.model is not None and path is not None:
        file = f"given-{summary.model.sha256[:12]}.model"
        with staged(work.own / file) as temporary:
            shutil.copyfile(path, temporary)
    detector = Detector(
        NO_ID,
        "lost" if summary.model is not None and path is None else "given",
        options,
        (summary.size[0], summary.size[1]),
        summary.threshold,
        most_confidence(math.inf if summary.evidence == "contrast" else 1, summary.threshold),
        file,
        {name: kinds[name] for name in summary.classes or ()},
    )
    same = (each for each in work.facts[Detector].values() if replace(each, id=NO_ID) == detector)
    return next(same, None) or replace(detector, id=work.facts.new_id(Detector))


def _as_detected(rows: pandas.DataFrame, edits: Edits, size: tuple[float, float] | None) -> pandas.DataFrame:
    """The rows before their edits, and then the deleted ones, of which only the place is known."""
    before = rows.drop(index=edits.added.index)
    before.loc[edits.moved.index, _XY] = edits.moved[["old_x_px", "old_y_px"]].to_numpy()
    before.loc[edits.reclassified.index, "class"] = edits.reclassified["old_class"].fillna("")
    before = pandas.concat([before, edits.deleted.dropna(subset=_XY)[[*_XY, "class"]]], ignore_index=True)
    usual = math.sqrt(math.prod(size or (1, 1)))
    return before.fillna({"score": 0.5, "length_px": usual, "width_px": usual, "angle_px": 0, "class": ""})


def _marks(
    work: Work, sheet: Sheet, layer: Layer, rows: pandas.DataFrame, edits: Edits, kinds: dict[str, int]
) -> list[Mark]:
    """One for each edit that the review does not have yet."""
    image, detected = sheet.image.id, rows.index.drop(edits.added.index)

    def now(mark: Mark, row: int, status: Any) -> Mark:
        x, y, name = rows.loc[row, [*_XY, "class"]]
        return replace(mark, x=float(x), y=float(y), kind=kinds.get(name, mark.kind), status=status)

    changed = edits.moved.index.union(edits.reclassified.index)
    places, deleted = detected.get_indexer(changed), np.arange(len(detected), len(layer.spots))
    marks = [
        *(now(Mark(NO_ID, image, 0, 0, "added"), row, "added") for row in edits.added.index),
        *(
            now(mark, row, "confirmed")
            for mark, row in zip(layer.marks_on(places, image), changed, strict=True)
        ),
        *(replace(mark, status="deleted") for mark in layer.marks_on(deleted, image)),
    ]
    is_free = np.ones(len(layer.spots), bool)
    is_free[[*places, *deleted]] = False
    marks += layer.neighbours(marks, is_free)
    if sheet.marks:
        from scipy.spatial import KDTree

        tree = KDTree(
            [place for mark in sheet.marks.values() for place in ((mark.x, mark.y), mark.origin) if place]
        )
        marks = [mark for mark in marks if tree.query(mark.origin or (mark.x, mark.y))[0] > STILL_PX]
    return work.numbered(marks)
