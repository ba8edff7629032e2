"""Which event, and which class, each audited total is of."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pandas

from geoppd.base.errors import GeoppdWarning
from geoppd.base.tables import fold
from geoppd.exporting.events import Event
from geoppd.exporting.sources import NO_CLASS, Reader
from geoppd.survey.audited import ALL
from geoppd.zones.table import table_rows


class Audited(NamedTuple):
    """`name` is a class, or `NO_CLASS` for all. It is not `is_whole` if it is of only some of the event's images."""

    name: str
    total: int
    low: int | None
    high: int | None
    quadrats: int
    is_whole: bool

    def __str__(self) -> str:
        interval = "" if self.low is None else f" (95% interval {self.low:,} to {self.high:,})"
        return f"{self.total:,}{interval}"


def audited_totals(
    figures: pandas.DataFrame | None, surveys: Sequence[Event], reader: Reader
) -> dict[Event, list[Audited]]:
    """Leaves out a total that is of other ground or other classes than any event is."""
    found: dict[Event, list[Audited]] = defaultdict(list)
    if figures is None:
        return found
    homes = defaultdict[tuple[str, ...], list[Event]](list)
    for survey in surveys:
        for source in (patch.source for patch in survey.patches):
            for image in {"", source.image}:
                homes[*source.listed, image, ""].append(survey)
        for part in survey.parts:
            if part.zone and not part.patches[0].is_cut:
                homes["", "", "", part.zone].append(part)
    merged = {fold(name) for names in reader.merge.values() for name in names}
    changed = merged | {*map(fold, [*reader.leave_out, *reader.merge])}
    audited = {fold(name) for name in figures["class"]} - {ALL}
    for row in table_rows(figures):
        events = homes[row["site"], row["date"], row["image"], row["zone"]]
        if len(set(events)) != 1:
            continue
        names = {fold(name): name for patch in events[0].patches for name in patch.counts}
        if row["class"] != ALL:
            name = None if fold(row["class"]) in changed else names.get(fold(row["class"]))
        else:
            is_of_all = not audited or audited >= names.keys() - {*map(fold, reader.merge)} | merged
            name = NO_CLASS if is_of_all and not reader.leave_out else None
        if name is not None:
            is_whole = len(events) == len(events[0].patches)
            found[events[0]].append(
                Audited(name, row["total"], row["low"], row["high"], row["quadrats"], is_whole)
            )
    if len(figures) and not found:
        warnings.warn(
            "None of the audited totals is of the archive's ground and classes.", GeoppdWarning, stacklevel=3
        )
    return found
