"""The table that `track` returns, with a row for each point, and the tables that follow from it."""

import os
from collections.abc import Sequence
from typing import Any

import geopandas
import numpy as np
import pandas

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError
from geoppd.base.tables import fold
from geoppd.results.classes import UNCLASSIFIED
from geoppd.tracking.fates import FATES, first_and_last
from geoppd.tracking.flights import Flight
from geoppd.tracking.history import History
from geoppd.tracking.plane import Plane
from geoppd.vector.layers import reproject_xy
from geoppd.vector.result import read_result
from geoppd.vector.shapes import centres

type Tracks = geopandas.GeoDataFrame | PathLike

_NEST_COLUMNS = ("first_date", "last_date", "sightings", "fate", "nest_zone", "nest_class")
_COLUMNS = ("flight", "nest", "point", "date", "link_m", "ambiguous", "shift_x", "shift_y", *_NEST_COLUMNS)


def sighting_rows(
    flights: Sequence[Flight],
    history: History,
    plane: Plane,
    fates: np.ndarray,
    zones: np.ndarray | None,
    classes: pandas.Categorical | None,
) -> geopandas.GeoDataFrame:
    """`fates`, `zones` and `classes` are those of the nests."""
    nest, lengths, ambiguous, shifts = (
        np.concatenate([getattr(found, name) for found in history.flights])
        for name in ("nest", "lengths", "ambiguous", "shifts")
    )
    number = np.repeat(np.arange(len(flights)), [len(flight.xy) for flight in flights])
    dates = pandas.array([flight.date for flight in flights], "str")
    first, last = first_and_last(history)
    values = (
        *(
            number + 1,
            nest + 1,
            np.concatenate([flight.columns.index + 1 for flight in flights]),
            dates[number],
        ),
        *(lengths.round(4), ambiguous, *shifts.round(4).T, dates[first[nest]], dates[last[nest]]),
        *(history.seen.sum(axis=1)[nest], pandas.array(FATES, "str")[fates[nest]]),
        None if zones is None else pandas.array(zones, "str")[nest],
        None if classes is None else pandas.array(classes.categories, "str")[classes.codes[nest]],
    )
    ours = {name: value for name, value in zip(_COLUMNS, values, strict=True) if value is not None}
    xy = np.concatenate([reproject_xy(flight.xy, flight.crs, plane.crs) for flight in flights])
    return geopandas.GeoDataFrame(
        _own_columns(flights).assign(**ours), geometry=geopandas.points_from_xy(*xy.T), crs=plane.crs
    )


def _own_columns(flights: Sequence[Flight]) -> pandas.DataFrame:
    """One under another. A GIS takes names that differ only in case for one, and so does this."""
    taken = {*_COLUMNS, "geometry"}
    given = {fold(str(name)) for flight in flights for name in flight.columns}
    names: dict[tuple[str, int], Any] = {}
    frames = []
    for flight in flights:
        folded = [fold(str(name)) for name in flight.columns]
        keys = [(name, folded[:place].count(name)) for place, name in enumerate(folded)]
        for key, name in zip(keys, flight.columns, strict=True):
            if key not in names:
                while fold(str(name)) in taken or (fold(str(name)) != key[0] and fold(name) in given):
                    name = f"own_{name}"
                names[key] = name
                taken.add(fold(str(name)))
        frames.append(flight.columns.set_axis([names[key] for key in keys], axis=1))
    # An empty flight has no say in a column's type, and whole numbers stay whole where a flight lacks them.
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    for name in names.values():
        if not all(name in frame for frame in frames):
            frames = [_with_room_for_gaps(frame, name) for frame in frames]
    return pandas.concat(frames, ignore_index=True).reindex(columns=list(names.values()))


def _with_room_for_gaps(frame: pandas.DataFrame, name: Any) -> pandas.DataFrame:
    nullable = (
        {"i": "Int64", "u": "UInt64", "b": "boolean"}.get(frame[name].dtype.kind) if name in frame else None
    )
    return frame.astype({name: nullable}) if nullable else frame


def nest_classes(flights: Sequence[Flight], history: History) -> pandas.Categorical | None:
    """The class that each nest was most often seen as, and of equals the earliest. None if there are no classes."""
    classed = [
        (flight.classes, found.nest)
        for flight, found in zip(flights, history.flights, strict=True)
        if flight.classes is not None
    ]
    if not classed:
        return None
    names: dict[str, str] = {}
    for classes, _ in classed:
        names |= {fold(name): name for name in classes.cat.categories if fold(name) not in names}
    names.pop(UNCLASSIFIED, None)
    places = {key: place for place, key in enumerate(names)}
    seen_as = np.full((len(classed), len(history.xy)), -1)
    for row, (classes, nest) in zip(seen_as, classed, strict=True):
        row[nest] = np.array([places.get(fold(name), -1) for name in classes.cat.categories], int)[
            classes.cat.codes
        ]
    votes = np.array([(seen_as == row).sum(axis=0) * (row >= 0) for row in seen_as])
    codes = seen_as[votes.argmax(axis=0), np.arange(len(history.xy))]
    found = pandas.Categorical.from_codes(codes % (len(names) + 1), [*names.values(), UNCLASSIFIED])
    return found.remove_unused_categories() if len(found) else None


def read_tracks(tracks: Tracks) -> geopandas.GeoDataFrame:
    """What `track` returned, from the file that it wrote. A data frame is only checked."""
    name = "The data frame"
    if isinstance(tracks, str | os.PathLike):
        name, (tracks, record, _) = os.fspath(tracks), read_result(tracks)
        if "ambiguous" in tracks and tracks["ambiguous"].dtype != bool:  # As CSV and KML hold it.
            tracks["ambiguous"] = tracks["ambiguous"].astype(str).str.lower().isin(["true", "1"])
        tracks.attrs["geoppd"] = (record or {}).get("tracking", {})
    assert isinstance(tracks, geopandas.GeoDataFrame)
    if "flights" not in tracks.attrs.get("geoppd", {}) or not {"flight", "nest", "fate"} <= set(tracks):
        raise InputError(f"{name} does not hold tracks. Give what geoppd track made.")
    return tracks


def turnover(tracks: Tracks) -> pandas.DataFrame:
    """The active, new and lost nests, and their survival, with a row for each zone, class and flight."""
    table = pandas.DataFrame(read_tracks(tracks).attrs["geoppd"]["zones"])
    return table.astype({"date": "str", "survival": float, "daily_survival": float})


def nests(tracks: Tracks) -> geopandas.GeoDataFrame:
    """A row for each nest, with its first and last flight and date, its sightings and its fate.

    It lies at the mean of its sightings, once they are aligned with the first flight.
    """
    rows = read_tracks(tracks)
    xy = centres(rows)
    plane = Plane.around(xy, rows.crs, scale=rows.attrs["geoppd"]["scale"])
    aligned = plane.place(xy, rows.crs) - rows[["shift_x", "shift_y"]].to_numpy(float)
    kept = [name for name in _NEST_COLUMNS if name in rows]
    table = pandas.DataFrame(rows[["nest", "flight", "ambiguous", *kept]])
    table.attrs = {}
    by_nest = table.assign(x=aligned[:, 0], y=aligned[:, 1]).groupby("nest")
    found = by_nest["flight"].agg(first_flight="min", last_flight="max")
    found = found.join(table.drop_duplicates("nest").set_index("nest")[kept])
    found = found.assign(ambiguous=by_nest["ambiguous"].any()).rename(
        columns=lambda name: name.removeprefix("nest_")
    )
    places = plane.to_map(by_nest[["x", "y"]].mean().to_numpy(), rows.crs, xy[0, 0] if len(xy) else None)
    return geopandas.GeoDataFrame(
        found.reset_index(), geometry=geopandas.points_from_xy(*places.T), crs=rows.crs
    )
