"""The tables of a batch: a row for each image, and the long table of counts by site, zone, date and class.

A column that would say nothing, such as `class` without classes, is left out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas

from geoppd.base.tables import fold
from geoppd.results.classes import UNCLASSIFIED, table_by_class
from geoppd.results.survey import read_survey
from geoppd.survey.overlaps import Overlaps
from geoppd.survey.places import Place, are_near_another, place_of_image
from geoppd.survey.plan import FAIL, Task
from geoppd.survey.shared_ground import Layer, with_ground_once
from geoppd.vector.record import DetectionRecord
from geoppd.zones.table import WHOLE_IMAGE, table_rows

CLASS_PREFIX = "count_"
DESCRIPTIONS = ("taxon", "counted", "observer", "licence")
"""The metadata that has a column only where it is given."""
_SUMMARY_TYPES = {
    "image": "string",
    "status": "string",
    "count": "Int64",
    "site": "string",
    "date": "string",
    "area_m2": float,
    "density_per_ha": float,
    "threshold": float,
    "polarity": "string",
    "seconds": float,
    "edited": "boolean",
    "output": "string",
    "error": "string",
}
_COUNT_TYPES = {
    "site": "string",
    "zone": "string",
    "date": "string",
    "class": "string",
    "count": "Int64",
    "density_per_ha": float,
    "share_imaged": float,
    "area_m2": float,
    "image": "string",
    "doubt": "string",
    **dict.fromkeys(DESCRIPTIONS, "string"),
}

type Facts = dict[str, Any]


def facts_of(record: DetectionRecord) -> Facts:
    """What the tables need of a run. Zones that were not flown are left out, to keep the state small."""
    summary = record.summary
    names = ("count", "area_m2", "threshold", "polarity", "seconds", "classes", "doubt")
    flown = [row for row in summary.zones or [] if row["count"] is not None]
    return {name: getattr(summary, name) for name in names} | {
        "edited": False,
        "is_flown": summary.valid_share > 0 or bool(flown),
        "zones": flown,
        "place": place_of_image(record.image),
        "survey": record.survey.given,
    }


def recounted(facts: Facts, layer: Path) -> Facts:
    """With the counts of the layer as it is now."""
    survey = read_survey(layer, columns=["class"])
    table = table_by_class(survey)
    totals = table.attrs["geoppd"]
    flown = [row for row in table_rows(table) if survey.zones.layer and row["count"] is not None]
    return facts | {"count": totals["count"], "classes": totals.get("classes"), "zones": flown}


def overlapping_frames(tasks: Sequence[Task]) -> set[str]:
    """The raw frames that may show ground of another image of their date, and so enter no total or trend."""
    dates = {task.entry.date for task in tasks if task.entry.frame is not None}
    images = Counter((task.entry.site, task.entry.date) for task in tasks)
    frames = {t.entry.image for t in tasks if t.entry.frame == [] and images[t.entry.site, t.entry.date] > 1}
    placed = defaultdict(list)
    for task in tasks:
        if task.entry.date in dates and _place(task):
            placed[task.entry.date].append(task)
    for day in placed.values():
        near = zip(day, are_near_another([_place(task) for task in day]), strict=True)
        frames.update(task.entry.image for task, is_near in near if is_near and task.entry.frame)
    return frames


def _place(task: Task) -> Place:
    if task.entry.frame is not None:
        return task.entry.frame
    return [] if task.record is None else task.record.facts.get("place", [])


def _labels(task: Task) -> dict[str, str]:
    return {"image": task.entry.image, "site": "", "date": ""} | task.entry.survey


def summary_table(tasks: Sequence[Task]) -> pandas.DataFrame:
    """A row for each image that is done or has failed."""
    frames = overlapping_frames(tasks)
    rows: list[dict[str, Any]] = []
    for task in tasks:
        entry = task.entry
        row: dict[str, Any] = _labels(task) | {"files": len(entry.files)}
        row["in_total"] = entry.image not in frames
        if task.action == FAIL:
            rows.append(row | {"status": "failed", "error": task.reason})
        elif task.record is not None:
            facts = task.record.facts
            density = _density(facts["count"], facts)
            rows.append(facts | row | {"status": "ok", "output": task.output, "density_per_ha": density})
    types = dict(_SUMMARY_TYPES)
    if any(row["files"] > 1 for row in rows):
        types["files"] = "Int64"
    if frames:
        types["in_total"] = "boolean"
    types |= {name: "string" for name in ("doubt", *DESCRIPTIONS) if any(row.get(name) for row in rows)}
    return pandas.concat([_frame(rows, types), class_columns(rows)], axis="columns")


def class_columns(images: Sequence[Facts]) -> pandas.DataFrame:
    """A column for each class, blank for an image whose model does not know it."""
    spellings = _spellings(name for facts in images for name in facts.get("classes") or ())
    if spellings and any("count" in facts and not facts.get("classes") for facts in images):
        spellings.setdefault(UNCLASSIFIED, UNCLASSIFIED)
    rows: list[dict[str, Any]] = [defaultdict(int) for _ in images]
    for row, facts in zip(rows, images, strict=True):
        for name, count in _by_class(facts).items() if spellings and "count" in facts else ():
            row[CLASS_PREFIX + spellings[fold(name)]] += count
    return _frame(rows, {CLASS_PREFIX + name: "Int64" for name in spellings.values()})


def long_table(tasks: Sequence[Task], root: Path, overlaps: Overlaps | None = None) -> pandas.DataFrame:
    """A row for each image, zone and class, with no count where the zone was not flown.

    A zone that was only ever flown at other sites is taken to belong to them, and is left out.
    """
    frames = overlapping_frames(tasks)
    tasks = [task for task in tasks if task.entry.image not in frames]
    done = [(task, task.record.facts) for task in tasks if task.record is not None]
    sites = defaultdict(set)
    for task, facts in done:
        for row in facts["zones"]:
            sites[row["zone"]].add(task.entry.site)
    rows: list[dict[str, Any]] = []
    for task, facts in done:
        site, layer = task.entry.site, task.settings.zones
        zones = None if layer is None else [z for z in layer.names if z not in sites or site in sites[z]]
        rows += count_rows(_labels(task), facts, zones)
    layers = {task.entry.image: Layer(root / task.output, _place(task)) for task, _ in done}
    failed = {(task.entry.site, task.entry.date) for task in tasks if task.action == FAIL}
    return with_ground_once(counts_frame(rows), layers, failed, overlaps or Overlaps(root))


def count_rows(image: dict[str, str], facts: Facts, zones: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    """An image's rows of the long table."""
    flown = {(row["zone"], row.get("class", UNCLASSIFIED)): row for row in facts["zones"]}
    for zone in [WHOLE_IMAGE] if zones is None else zones:
        for name, count in _by_class(facts).items():
            row = flown.get((zone, name), {"share_imaged": 0})
            if zones is None:
                row = {"area_m2": facts["area_m2"], "density_per_ha": _density(count, facts)}
                row["count"] = count if facts["is_flown"] else None
            yield image | row | {"zone": zone, "class": name, "doubt": facts.get("doubt")}


def counts_frame(rows: list[dict[str, Any]]) -> pandas.DataFrame:
    table = _frame(rows, _COUNT_TYPES).sort_values(["site", "zone", "date"], kind="stable", ignore_index=True)
    names = table["class"].fillna(UNCLASSIFIED)
    spellings = _spellings(names.unique())
    table["class"] = names.map(lambda name: spellings[fold(name)]).astype("string")
    says_nothing = {name: table[name].fillna("").eq("").all() for name in ("doubt", *DESCRIPTIONS)}
    says_nothing["class"] = names.eq(UNCLASSIFIED).all()
    return table.drop(columns=[name for name, is_idle in says_nothing.items() if is_idle])


def _by_class(facts: Facts) -> dict[str, int]:
    return facts.get("classes") or {UNCLASSIFIED: facts["count"]}


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """A class typed as "Pup" in one layer and "pup" in another is one class."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(fold(name), name)
    return spellings


def _density(count: int, facts: Facts) -> float | None:
    return round(count / facts["area_m2"] * 10_000, 3) if facts["area_m2"] else None


def _frame(rows: Sequence[dict[str, Any]], types: dict[str, Any]) -> pandas.DataFrame:
    return pandas.DataFrame(
        {name: pandas.Series([row.get(name) for row in rows], dtype=kind) for name, kind in types.items()}
    )
