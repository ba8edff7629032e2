"""What became of each nest, and the table of active, new and lost nests by flight, zone and class."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas

from geoppd.tracking.flights import days_between
from geoppd.tracking.history import History

FATES = ACTIVE, LOST, NOT_FLOWN, VISITOR = "active", "lost", "not flown", "visitor"


def first_and_last(history: History) -> tuple[np.ndarray, np.ndarray]:
    """The flights of each nest's first and last sighting, from 0."""
    seen = history.seen
    return seen.argmax(axis=1), seen.shape[1] - 1 - seen[:, ::-1].argmax(axis=1)


def fates_of(history: History, min_sightings: int) -> np.ndarray:
    """Indexes into `FATES`."""
    states = _states(history)
    is_lost, is_rare = states["lost"].any(axis=1), history.seen.sum(axis=1) < min_sightings
    fates = {ACTIVE: history.seen[:, -1], VISITOR: is_lost & is_rare, LOST: is_lost}
    return np.select(list(fates.values()), list(map(FATES.index, fates)), FATES.index(NOT_FLOWN))


def _states(history: History) -> dict[str, np.ndarray]:
    """Which nests each column of the table counts, as (nests, flights)."""
    flights = np.arange(history.seen.shape[1])
    first, last = (values[:, None] for values in first_and_last(history))
    flown, is_first = history.flown, flights == first
    empty_looks = np.cumsum(flown & (flights > last), axis=1)
    was_flown = np.cumsum(flown, axis=1) > flown
    active = flown & (flights >= first) & (flights <= last)
    return {
        "active": active,
        "seen": history.seen,
        "missed": active & ~history.seen,
        "new": is_first & was_flown,
        "first_flown": is_first & ~was_flown,
        "lost": flown & (empty_looks == 1),
        "not_flown": ~flown & (flights > first) & (empty_looks == 0),
    }


def turnover_table(
    history: History,
    fates: np.ndarray,
    dates: Sequence[str | None],
    zones: Sequence[str],
    members: tuple[np.ndarray, np.ndarray],
    classes: pandas.Categorical | None,
) -> pandas.DataFrame:
    """A row for each zone, class and flight. `members` pairs the index of a nest with that of a zone that holds it."""
    names = [""] if classes is None else list(classes.categories)
    nest, zone = members
    group = zone * len(names) + (0 if classes is None else classes.codes[nest])
    is_visitor = (fates == FATES.index(VISITOR))[:, None]
    states = {name: state & ~is_visitor for name, state in _states(history).items()}
    counts = {
        name: np.column_stack(
            [np.bincount(group[column], minlength=len(zones) * len(names)) for column in state[nest].T]
        )
        for name, state in (states | {"visitors": history.seen & is_visitor}).items()
    }
    # Kaplan and Meier's estimate: a nest counts only in the flights that could show whether it lasted.
    at_risk = counts["active"] - counts["new"] - counts["first_flown"] + counts["lost"]
    lasted = 1 - counts["lost"] / np.maximum(at_risk, 1)
    survival = np.where(at_risk + counts["active"] > 0, lasted.cumprod(axis=1), np.nan)
    days = np.array([days_between(before, date) for before, date in zip([None, *dates], dates, strict=False)])
    daily = np.where((at_risk > 0) & (days > 0), lasted ** (1 / np.maximum(days, 1)), np.nan)

    table = pandas.DataFrame(
        product(zones, names, range(1, len(dates) + 1)), columns=["zone", "class", "flight"]
    )
    table["date"] = pandas.array(list(dates) * len(zones) * len(names), "str")
    for name, values in (counts | {"survival": survival.round(5), "daily_survival": daily.round(5)}).items():
        table[name] = values.ravel()
    return table.drop(columns="class") if classes is None else table
