"""A row for each object, in place of its event's count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc

from geoppd.base.errors import SettingError
from geoppd.base.tables import fold
from geoppd.exporting.archive import as_table
from geoppd.exporting.events import Event
from geoppd.exporting.grounds import home_zones
from geoppd.exporting.identifiers import id_of
from geoppd.exporting.locations import DECIMALS
from geoppd.exporting.rows import Row
from geoppd.exporting.sources import Reader, Source
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject_xy

_ROWS_AT_ONCE = 50_000


def check_objects_can_be_listed(surveys: Sequence[Event]) -> None:
    if any(patch.shape is None for survey in surveys for patch in survey.patches):
        raise SettingError(
            "The objects of a plain photo have no positions on Earth. Leave out --each-object."
        )
    if any(survey.is_averaged for survey in surveys):
        raise SettingError(
            "Flights of one date overlap, so some objects would be listed twice. Leave out --each-object, or export "
            "one flight's layer."
        )


def object_tables(
    occurrences: Sequence[tuple[Event, str, Row]], reader: Reader, error_m: float
) -> Iterator[pa.Table]:
    """The absences, and then the objects, each with the terms of the count that it is part of."""
    counts = as_table([row for *_, row in occurrences])
    for name in ("decimalLatitude", "decimalLongitude", "coordinateUncertaintyInMeters"):
        counts = counts.append_column(name, pa.nulls(len(counts), pa.float64()))
    yield counts.filter(pc.equal(counts["organismQuantity"], 0))
    cells: dict[Source, dict[tuple[int, str], int]] = defaultdict(dict)
    for row, (event, name, _) in enumerate(occurrences):
        for patch in event.patches:
            cells[patch.source][patch.number, fold(name)] = row
    prefixes = set[str]()
    for source, of_source in cells.items():
        survey, classes = reader.read(source)
        zones = range(len(survey.zones.names) + 1)
        row_of = np.array(
            [[of_source.get((zone, fold(name)), -1) for name in classes.categories] for zone in zones]
        )
        homes, numbers = home_zones(survey), _numbers(survey.objects)
        # Another detection numbers its objects afresh, so they get other ids.
        made = survey.detection
        run = (made.image.name, made.image.transform, made.summary.energy) if made else source.layer.path.name
        prefix = id_of(source.survey.date, source.survey.site, run)
        while prefix in prefixes:
            prefix = id_of(prefix)
        prefixes.add(prefix)
        for start in range(0, len(homes), _ROWS_AT_ONCE):
            part = start + np.flatnonzero(classes.codes[start : start + _ROWS_AT_ONCE] >= 0)
            table = counts.take(row_of[homes[part] + 1, classes.codes[part]])
            xy = reproject_xy(survey.xy[part], survey.ground.crs, WGS84, near=0).round(DECIMALS)
            ones = np.ones(len(part), int)
            columns = {
                "occurrenceID": pc.binary_join_element_wise(
                    prefix, pa.array(numbers[part]).cast(pa.string()), ":"
                ),
                "organismQuantity": ones,
                "decimalLatitude": xy[:, 1],
                "decimalLongitude": xy[:, 0],
                "coordinateUncertaintyInMeters": ones * error_m,
            }
            if "individualCount" in table.column_names:
                columns["individualCount"] = pc.sign(table["individualCount"])
            yield pa.table(
                {name: columns.get(name, table[name]) for name in table.column_names}, counts.schema
            )


def _numbers(objects: pandas.DataFrame) -> np.ndarray:
    """Each object's `id`. One that was added by hand has none or a copy, and is numbered down from -1."""
    ids = objects["id"].to_numpy(float, na_value=np.nan) if "id" in objects else np.full(len(objects), np.nan)
    is_added = ~((ids > 0) & (ids < 2**53) & (ids % 1 == 0))
    if not (np.diff(ids) > 0).all():
        is_added |= pandas.Series(ids).duplicated().to_numpy()
    return np.where(is_added, -np.cumsum(is_added), ids).astype(np.int64)
