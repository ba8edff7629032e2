"""The flights that a user gives: their points, dates and flown ground, on one map."""

import math
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.base.dates import date_in_name, is_year, read_date
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.tables import column_key, fold
from geoppd.results.classes import classes_in
from geoppd.results.survey import read_survey
from geoppd.vector.layers import (
    LayerSource,
    as_names,
    read_layer,
    read_polygons,
    reproject,
    source_name,
    split_layer_name,
)
from geoppd.vector.record import DetectionRecord, of_frame
from geoppd.vector.shapes import centres


@dataclass(frozen=True, eq=False)
class Flight:
    """`xy` and `footprint` are in `crs`. Without a footprint, all ground is taken as flown."""

    name: str
    columns: pandas.DataFrame
    xy: np.ndarray
    crs: CRS | None
    footprint: shapely.Geometry | None
    record: DetectionRecord | None
    date: str | None
    classes: pandas.Series | None

    def take(self, is_kept: np.ndarray) -> Flight:
        classes = None if self.classes is None else self.classes[is_kept]
        return replace(self, columns=self.columns[is_kept], xy=self.xy[is_kept], classes=classes)


def read_flights(
    sources: Sequence[LayerSource],
    dates: Sequence[Any] | None,
    flown: Sequence[LayerSource | None] | None,
    classes: Sequence[str],
) -> list[Flight]:
    """The flights, oldest first."""
    if not isinstance(sources, Sequence) or isinstance(sources, str) or len(sources) < 2:
        raise SettingError("Tracking needs a list of two or more flights, oldest first.")
    dates, flown = _one_each(dates, len(sources), "--date"), _one_each(flown, len(sources), "--flown")
    flights = [
        _read(source, number, date, area)
        for number, (source, date, area) in enumerate(zip(sources, dates, flown, strict=True), 1)
    ]
    return _in_date_order(_of_classes(flights, classes) if classes else flights)


def _one_each(values: Any, count: int, option: str) -> list[Any]:
    if values is None:
        return [None] * count
    is_one = isinstance(values, str | os.PathLike | geopandas.GeoDataFrame) or not hasattr(values, "__len__")
    values = [values] if is_one else list(values)
    if len(values) not in (0, count):
        raise SettingError(
            f"There are {count} flights, and {len(values)} of {option}. Give one for each, in order."
        )
    return values or [None] * count


def _read(source: LayerSource, number: int, date: Any, flown: LayerSource | None) -> Flight:
    if isinstance(source, str | os.PathLike):
        survey, name = read_survey(source), source_name(source)
        objects, xy, footprint, record = survey.objects, survey.xy, survey.footprint, survey.detection
        crs = survey.ground.crs
    elif isinstance(source, geopandas.GeoSeries) or getattr(source, "active_geometry_name", None):
        objects, name, record = read_layer(source, prefer="objects"), f"flight {number}", of_frame(source)
        xy, crs = centres(objects), objects.crs
        footprint = record and _image_outline(record, crs)
    else:
        raise SettingError(f"Flight {number} is not a layer. Give a path, or a GeoDataFrame with geometry.")
    if not np.isfinite(xy).all() or (crs and crs.is_geographic and (np.abs(xy[:, 1]) > 100).any()):
        raise InputError(f"{name} has positions that are not on its map. Check them, and its CRS.")
    if flown is not None:
        drawn = read_polygons(flown, prefer="footprint")
        footprint = reproject(shapely.union_all(drawn.geometry.array), drawn.crs, crs)
    columns = pandas.DataFrame(objects.drop(columns=objects.geometry.name))
    columns.attrs = {}
    title = _title(columns, "class")
    found = None if title is None else classes_in(as_names(columns[title]).to_frame("class"), record)
    classes = None if found is None else pandas.Series(found, columns.index)
    return Flight(name, columns, xy, crs, footprint, record, _date_of(source, record, columns, date), classes)


def _title(columns: pandas.DataFrame, name: str) -> Any:
    """The column of that name, in any letter case."""
    return (
        name if name in columns else next((each for each in columns if column_key(str(each)) == name), None)
    )


def _image_outline(record: DetectionRecord, crs: CRS | None) -> shapely.Geometry:
    """A data frame has its image's place, though not which of the pixels were valid."""
    image = record.image
    outline = shapely.affinity.affine_transform(
        shapely.box(0, 0, image.width, image.height), Affine(*image.transform).to_shapely()
    )
    return reproject(outline, CRS.from_wkt(image.crs) if image.crs else None, crs)


def _date_of(
    source: LayerSource, record: DetectionRecord | None, columns: pandas.DataFrame, given: Any
) -> str | None:
    """As it was given, or recorded, or stands in a column, or else in the name of the layer or of its image."""
    if given is not None and (date := read_date(str(given).strip())):
        return date
    if record and record.survey.date:
        return record.survey.date
    if (title := _title(columns, "date")) is not None and len(
        cells := columns[title].dropna().astype(str).unique()
    ) == 1:
        with suppress(SettingError):  # Such as 1/2/2025, which the name may settle.
            if date := read_date(cells[0].strip()):
                return date
    file = split_layer_name(source)[0] if isinstance(source, str | os.PathLike) else Path()
    layer = split_layer_name(source)[1] if file.name else None
    # A folder's date comes last, since it may be the day on which all the flights were processed.
    names = layer or "", file.stem, record.image.name if record else "", file.as_posix()
    dates = (date_in_name(name)[0] for name in names)
    return next(filter(None, dates), file.stem if is_year(file.stem) else None)


def _of_classes(flights: list[Flight], wanted: Sequence[str]) -> list[Flight]:
    known = {
        fold(name): name
        for flight in flights
        if flight.classes is not None
        for name in flight.classes.cat.categories
    }
    for name in wanted:
        if fold(name) not in known:
            raise SettingError(
                f"No flight has the class {name!r}. Their classes are: {', '.join(known.values()) or 'none'}."
            )
    keys, chosen = set(map(fold, wanted)), []
    for flight in flights:
        if flight.classes is None and len(flight.xy):
            raise SettingError(
                f"{flight.name} has no classes to choose from. They stand in a column 'class'."
            )
        if flight.classes is not None:
            names = [name for name in flight.classes.cat.categories if fold(name) in keys]
            flight = flight.take(flight.classes.isin(names).to_numpy())
        chosen.append(flight)
    return chosen


def _in_date_order(flights: list[Flight]) -> list[Flight]:
    dated = [flight for flight in flights if flight.date]
    # A bare year says nothing of the order within it.
    digits = min((len(flight.date or "") for flight in dated), default=0)
    ordered = sorted(dated, key=lambda flight: (flight.date or "")[:digits])
    if ordered == dated:
        return flights
    listed = ", ".join(f"{flight.name} ({flight.date})" for flight in ordered)
    if len(dated) < len(flights):
        raise SettingError(
            f"The flights are not oldest first, which would be {listed}. Reorder them, or give --date."
        )
    warnings.warn(
        f"The flights were put in order of date, and are numbered so: {listed}.", GeoppdWarning, stacklevel=4
    )
    return ordered


def days_between(first: str | None, second: str | None) -> float:
    """NaN unless both are whole dates."""
    if not first or not second or is_year(first) or is_year(second):
        return math.nan
    return float((np.datetime64(second) - np.datetime64(first)).astype(int))
