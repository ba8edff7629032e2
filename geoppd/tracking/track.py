"""`geoppd.track`: from flights to sightings of nests, and the files that hold them."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas

from geoppd.base.checks import check_whole_number
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import GeoppdWarning
from geoppd.base.tables import write_table
from geoppd.tracking.fates import FATES, VISITOR, fates_of, turnover_table
from geoppd.tracking.flights import Flight, read_flights
from geoppd.tracking.history import History, Rules, follow
from geoppd.tracking.plane import Plane
from geoppd.tracking.sightings import nest_classes, nests, sighting_rows
from geoppd.vector.layers import LayerSource, files_of
from geoppd.vector.record import TrackingRecord, table_path
from geoppd.vector.shapes import centres
from geoppd.vector.style import outline_style
from geoppd.vector.writer import LayerWriter
from geoppd.zones.layers import ZoneLayer, read_zones, stored_layers
from geoppd.zones.placement import place_zones
from geoppd.zones.table import WHOLE_IMAGE, table_rows

FATE_COLOURS = dict(zip(FATES, ((0, 158, 115), (213, 94, 0), (140, 150, 158), (86, 180, 233)), strict=True))


def track(
    flights: Sequence[LayerSource],
    *,
    radius: str | None = None,
    max_shift: str | None = None,
    max_gap: int = 2,
    min_sightings: int = 1,
    dates: Sequence[Any] | None = None,
    flown: Sequence[LayerSource | None] | None = None,
    classes: Sequence[str] = (),
    zones: LayerSource | None = None,
    zone_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    progress: Callable[[float, int], None] | None = None,
) -> geopandas.GeoDataFrame:
    """Align flights by the pattern of their points, and link the sightings of each nest.

    Parameters
    ----------
    flights
        Results as they are after editing, point layers or GeoDataFrames, in any CRS, oldest first.
    radius
        How far apart two sightings of a nest may lie once aligned, such as ``"40cm"``. By default it is learned.
    max_shift
        How far apart the mosaics may lie. By default 10 m, but from 20 to 60 times the distance between neighbours.
    max_gap
        A nest may go unseen in this many flights running, and still be the same nest.
    min_sightings
        What is gone after fewer sightings than this was a visitor, and is not counted as a nest.
    dates, flown
        For each flight, its date and the polygons that it covered, in place of those in its record or name.
    classes
        Track only these classes.
    zones, zone_column
        Polygons on the first flight's map, and the column that names them. By default, those of the results.
    output, overwrite
        Also write the sightings, with the tables of zones and of nests beside them, and whether to replace files.
    progress
        Called with the share done and the nests so far.

    Returns
    -------
    geopandas.GeoDataFrame
        A row for each point, in the first flight's CRS: its own columns, `flight` (from 1), `nest`, which the
        sightings of one nest share, and the others that the manual lists. ``attrs["geoppd"]`` holds the totals,
        each flight's alignment under `flights`, and the table of `geoppd.tracking.turnover` under `zones`.
    """
    check_whole_number("max_gap", max_gap, 0, 1000)
    check_whole_number("min_sightings", min_sightings, 1, 1000)
    classes = [classes] if isinstance(classes, str) else list(classes)
    read = read_flights(flights, dates, flown, classes)
    plane = Plane.of(read)
    rules = Rules(plane.length(radius, "radius"), plane.length(max_shift, "max_shift"), max_gap)
    stored = (stored_layers(flight.record)[0] for flight in read)
    layer = next(filter(None, stored), None) if zones is None else read_zones(zones, zone_column)
    inputs = files_of([*flights, *(() if flown is None else flown), *(layer.files if layer else ())])
    writer = None if output is None else _writer(Path(output), plane, overwrite, inputs)

    with writer or nullcontext():
        history = follow(read, plane, rules, progress or (lambda share, count: None))
        rows, table = _describe(read, history, plane, layer, min_sightings)
        settings = {
            "radius": radius,
            "max_shift": max_shift,
            "max_gap": max_gap,
            "min_sightings": min_sightings,
        }
        summary = rows.attrs["geoppd"] | {"settings": settings | {"classes": classes}}
        rows.attrs = {}  # pandas would copy them with each column.
        if writer:
            writer.write(rows)
            writer.finish(TrackingRecord(tracking=summary), table=table)
        rows.attrs["geoppd"] = summary
    if writer:
        found = nests(rows)
        x, y = centres(found).T
        write_table(tables_of(writer.path)[1], found.drop(columns="geometry").assign(x_map=x, y_map=y))
    return rows


def tables_of(output: Path) -> tuple[Path, Path]:
    """Where the tables of zones and of nests are written."""
    return table_path(output), output.with_name(output.name + ".nests.csv")


def _writer(path: Path, plane: Plane, overwrite: bool, inputs: list[Path]) -> LayerWriter:
    colours = {fate: "{},{},{},255".format(*colour) for fate, colour in FATE_COLOURS.items()}
    writer = LayerWriter(
        path,
        crs=plane.crs,
        geometry_type="Point",
        layer="sightings",
        overwrite=overwrite,
        inputs=inputs,
        style=outline_style("Point", colours_by=("fate", colours)),
        with_table=True,
    )
    check_destination(tables_of(path)[1], overwrite=overwrite, inputs=inputs)
    return writer


def _describe(
    flights: list[Flight], history: History, plane: Plane, layer: ZoneLayer | None, min_sightings: int
) -> tuple[geopandas.GeoDataFrame, pandas.DataFrame]:
    """The sightings with their summary, and the table by zone."""
    fates, classes, dates = (
        fates_of(history, min_sightings),
        nest_classes(flights, history),
        [each.date for each in flights],
    )
    everywhere = np.arange(len(fates)), np.zeros(len(fates), int)
    names, members, labels = [WHOLE_IMAGE], everywhere, None
    if layer is not None and len(fates):
        xy = plane.to_map(history.xy, plane.crs)
        placed = place_zones(layer, None, plane.crs, plane.crs is None and xy[:, 1].max() <= 0, near=xy[0, 0])
        is_inside, nest, zone = placed.members(xy)
        names, members, labels = placed.names, (nest, zone), np.full(len(xy), None)
        labels[is_inside] = placed.label(nest, zone)
        if not is_inside.any():
            message = f"No zone of {layer} holds any nest. If one should, check the CRS of both."
            warnings.warn(message, GeoppdWarning, stacklevel=3)
    table = turnover_table(history, fates, dates, names, members, classes)
    totals = turnover_table(history, fates, dates, [WHOLE_IMAGE], everywhere, None).drop(columns="zone")
    rows = sighting_rows(flights, history, plane, fates, labels, classes)
    by_fate = dict(zip(FATES, np.bincount(fates, minlength=len(FATES)).tolist(), strict=True))
    rows.attrs["geoppd"] = {
        "nests": len(fates) - by_fate[VISITOR],
        "fates": by_fate,
        "unit": plane.unit,
        "scale": plane.scale,
        "flights": [
            total | {"source": flight.name, "has_footprint": flight.footprint is not None} | found.figures
            for total, flight, found in zip(table_rows(totals), flights, history.flights, strict=True)
        ],
        "zones": table_rows(table),
    }
    return rows, table
