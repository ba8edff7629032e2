"""The tables of a batch: a row for each image, and the long table of counts by site, zone and date."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas

from geoppd.survey.plan import FAIL, Task
from geoppd.vector.record import Summary
from geoppd.zones.table import WHOLE_IMAGE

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
    "count": "Int64",
    "density_per_ha": float,
    "share_imaged": float,
    "area_m2": float,
    "image": "string",
}


def facts_of(summary: Summary) -> dict[str, Any]:
    """What the tables need of a run's summary. Zones that were not flown are left out, to keep the state small."""
    facts = {
        name: getattr(summary, name) for name in ("count", "area_m2", "threshold", "polarity", "seconds")
    }
    flown = [row for row in summary.zones or [] if row["count"] is not None]
    return facts | {"edited": False, "is_flown": summary.valid_share > 0 or bool(flown), "zones": flown}


def summary_table(tasks: Sequence[Task]) -> pandas.DataFrame:
    """A row for each image that is done or has failed."""
    rows: list[dict[str, Any]] = []
    for task in tasks:
        row: dict[str, Any] = {"image": task.entry.image, "site": task.entry.site, "date": task.entry.date}
        if task.action == FAIL:
            rows.append(row | {"status": "failed", "error": task.reason})
        elif task.record is not None:
            facts = task.record.facts
            rows.append(
                facts | row | {"status": "ok", "output": task.output, "density_per_ha": _density(facts)}
            )
    return _frame(rows, _SUMMARY_TYPES)


def long_table(tasks: Sequence[Task]) -> pandas.DataFrame:
    """A row for each image and zone, with no count where the zone was not flown.

    A zone that was only ever flown at other sites is taken to belong to them, and is left out.
    """
    done = [(task, task.record.facts) for task in tasks if task.record is not None]
    sites = defaultdict(set)
    for task, facts in done:
        for row in facts["zones"]:
            sites[row["zone"]].add(task.entry.site)
    rows = []
    for task, facts in done:
        place = {"site": task.entry.site, "date": task.entry.date, "image": task.entry.image}
        if task.settings.zones is None:
            count = facts["count"] if facts["is_flown"] else None
            rows.append(
                facts | place | {"zone": WHOLE_IMAGE, "count": count, "density_per_ha": _density(facts)}
            )
            continue
        flown = {row["zone"]: row for row in facts["zones"]}
        for zone in task.settings.zones.names:
            if zone not in sites or task.entry.site in sites[zone]:
                rows.append(place | flown.get(zone, {"zone": zone, "share_imaged": 0}))
    return _frame(rows, _COUNT_TYPES).sort_values(["site", "zone", "date"], kind="stable", ignore_index=True)


def _density(facts: dict[str, Any]) -> float | None:
    return round(facts["count"] / facts["area_m2"] * 10_000, 3) if facts["area_m2"] else None


def _frame(rows: list[dict[str, Any]], types: dict[str, Any]) -> pandas.DataFrame:
    return pandas.DataFrame(
        {name: pandas.Series([row.get(name) for row in rows], dtype=kind) for name, kind in types.items()}
    )
