"""One image's objects as an ordinary result, in which the person's marks show as edits of the detections."""

from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely
from msgspec.structs import replace

from geoppd.detection.metadata import survey_of
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.results.columns import DECIMALS, object_rows
from geoppd.review.facts import Count, Detector, Form, Mark
from geoppd.review.layer import Layer
from geoppd.review.sheet import Sheet
from geoppd.review.spots import centres_of, evidence_of, read_spots
from geoppd.review.work import Work
from geoppd.vector.record import DetectionRecord, SurveyRecord
from geoppd.vector.style import outline_style
from geoppd.vector.writer import LayerWriter

_ROWS_AT_ONCE = 65_536
_ELLIPSE = ["length_m", "width_m", "bearing", "length_px", "width_px", "angle_px"]


def survey_for(work: Work, sheet: Sheet) -> SurveyRecord:
    """What was typed for an archive wins, except over what each image of a batch says of itself."""
    typed = form.values if (form := work.facts.last(Form)) else {}
    return survey_of(typed | sheet.image.survey if work.is_batch else sheet.image.survey | typed)


def class_style(work: Work, geometry_type: str) -> str | None:
    if len(work.kinds) == 1:
        return None
    colours = {kind.name: "{},{},{},255".format(*bytes.fromhex(kind.colour[1:])) for kind in work.kinds}
    return outline_style(geometry_type, colours_by=("class", colours | {"": "255,255,255,255"}))


def write_layer(work: Work, sheet: Sheet, path: Path) -> DetectionRecord:
    count, detections = work.facts[Count][sheet.image.id], sheet.count
    assert detections is not None
    detector, threshold = work.facts[Detector][count.detector], work.threshold()
    evidence = round(float(evidence_of(threshold, detector.threshold)), 4)
    is_found = (detections.spots["confidence"] >= np.float32(threshold)) & detections.is_inside
    ids = np.cumsum(is_found) * is_found
    scores = -data_energy(evidence_of(detections.spots["confidence"], detector.threshold), evidence).clip(
        max=0
    )
    marked = np.flatnonzero((sheet.marked.hidden == 0) & sheet.marked.is_inside)
    marks = [sheet.marks[sheet.mark_ids[row]] for row in marked]
    origins = _origins(detections, marks, is_found)

    standing = np.flatnonzero(is_found & (detections.hidden == 0))
    found = int(is_found.sum())
    is_new = origins < 0
    spots = np.concatenate([detections.spots[standing], sheet.marked.spots[marked]])
    columns = {
        "id": np.r_[ids[standing], np.where(is_new, found + np.cumsum(is_new), np.append(ids, 0)[origins])],
        "score": np.r_[scores[standing], np.append(scores, np.nan)[origins]].round(DECIMALS["score"]),
        "status": np.array(
            [None] * len(standing) + [None if m.status == "kept" else m.status for m in marks], object
        ),
    }
    order = np.argsort(columns["id"], kind="stable")
    originals = pandas.DataFrame(
        {"id": ids[is_found]} | {f"{a}_px": detections.spots[a][is_found] for a in "xy"}
    )
    if len(work.kinds) > 1:
        originals["class"] = _names(work, detections.spots["kind"][is_found])
    footprint = read_spots(work.own / count.file)[1]
    ground = sheet.placed.clip(shapely.make_valid(footprint)) if sheet.zones else footprint
    share = ground.area / footprint.area if footprint.area else 0.0
    record = _record(work, sheet, count.record, evidence, originals, float(scores[is_found].sum()), share)
    with LayerWriter(
        path, crs=sheet.grid.crs, geometry_type="Point", style=class_style(work, "Point")
    ) as writer:
        for start in range(0, max(len(order), 1), _ROWS_AT_ONCE):
            part = order[start : start + _ROWS_AT_ONCE]
            writer.write(
                _rows(work, sheet, spots[part], {name: each[part] for name, each in columns.items()})
            )
        if marks or len(standing) < found:
            writer.set_originals(originals)
        writer.finish(record, ground)
    return record


def _origins(detections: Layer, marks: list[Mark], is_found: np.ndarray) -> np.ndarray:
    """The row of the detection that each mark stands for, or -1: the nearest that it hides, and each only once."""
    mark, row = detections.pairs_under(marks)
    mark, row = mark[is_found[row]], row[is_found[row]]
    places = np.reshape([each.origin or (each.x, each.y) for each in marks], (-1, 2))
    order = np.argsort(np.hypot(*(places[mark] - centres_of(detections.spots[row])).T), kind="stable")
    origins, taken = np.full(len(marks), -1), set()
    for one, other in zip(mark[order].tolist(), row[order].tolist(), strict=True):
        if origins[one] < 0 and other not in taken:
            origins[one] = other
            taken.add(other)
    return origins


def _names(work: Work, kinds: np.ndarray) -> Any:
    names = np.array([kind.name for kind in work.kinds], object)
    return pandas.array(names[np.searchsorted([kind.id for kind in work.kinds], work.known(kinds))], "str")


def _rows(
    work: Work, sheet: Sheet, spots: np.ndarray, columns: dict[str, np.ndarray]
) -> geopandas.GeoDataFrame:
    axes = {"major": spots["length"] / 2, "minor": spots["width"] / 2, "angle": np.radians(spots["angle"])}
    rows = object_rows(
        new_candidates(len(spots), x=spots["x"], y=spots["y"], **axes), 1, (1, 1), sheet.grid, "point"
    )
    rows["id"], rows["score"] = columns["id"], columns["score"]
    rows.loc[spots["length"] == 0, _ELLIPSE] = np.nan
    more: dict[str, Any] = {}
    if len(work.kinds) > 1:
        more |= {
            "class": _names(work, spots["kind"]),
            "class_conf": spots["kind_score"].astype(float).round(3),
        }
    if sheet.members is not None and sheet.placed.layer is not None:
        more["zone"] = pandas.array(sheet.placed.label(*sheet.members(centres_of(spots))[1:]), "str")
    more["status"] = pandas.array(columns["status"], "str")
    for place, (name, values) in enumerate(more.items(), len(DECIMALS)):
        rows.insert(place, name, values)
    return rows


def _record(
    work: Work,
    sheet: Sheet,
    record: DetectionRecord,
    threshold: float,
    originals: pandas.DataFrame,
    score: float,
    share: float,
) -> DetectionRecord:
    """As if the detection had been run with this threshold, on the `share` of its ground that the zones leave."""
    zones, exclude = (sheet.placed.layer, sheet.placed.exclusions) if sheet.zones else (None, None)
    summary, classes = record.summary, None
    if "class" in originals:
        counts = originals["class"].value_counts()
        classes = {kind.name: int(counts.get(kind.name, 0)) for kind in work.kinds}
    summary = replace(
        summary,
        count=len(originals),
        area_m2=summary.area_m2 and round(summary.area_m2 * share, 3),
        valid_share=round(summary.valid_share * share, 6),
        threshold=threshold,
        energy=round(-score, 4),
        classes=classes,
    )
    settings = {"threshold": threshold, "geometry": "point", "crs": None, "zone_column": None}
    settings |= {"zones": zones and zones.source, "exclude": exclude and exclude.source}
    if (file := work.facts[Detector][work.facts[Count][sheet.image.id].detector].file) is not None:
        settings["model"] = str(work.own / file)
    return replace(
        record,
        image=replace(record.image, path=sheet.image.path),
        settings=record.settings | settings,
        summary=summary,
        zones=zones and zones.record,
        exclude=exclude and exclude.record,
        survey=survey_for(work, sheet),
    )
