"""An audit's files: the sample as it was drawn, and the same with the person's clicks, as `audit estimate` takes it."""

from pathlib import Path

import geopandas
import numpy as np
import pandas

from geoppd.audit.layer import write_quadrats
from geoppd.base.digests import digest
from geoppd.review.facts import Audit, Kind
from geoppd.review.work import Work
from geoppd.vector.layers import read_layer, reproject_xy
from geoppd.vector.record import as_plain

QUADRATS = "quadrats.gpkg"


def audit_folder(work: Work, audit: Audit) -> Path:
    """It keeps the result as it was when the sample was drawn, since a recount would not fit the sample."""
    return work.folder / f"audit-{audit.id + 1}"


def blank_sample(work: Work, number: int, quadrats: int) -> Path:
    return work.own / f"sample-{number}-{quadrats}.gpkg"


def clicks_digest(work: Work, audit: Audit) -> str:
    return digest(as_plain([len(audit.quadrats), sorted(work.clicks_of(audit).items())]))


def write_counted(work: Work, audit: Audit, path: Path) -> None:
    """Only the quadrats that are done have their clicks, or a zero."""
    rows = read_layer(blank_sample(work, audit.id, len(audit.quadrats)), prefer="quadrats", kind="Polygon")
    done = {number: clicks.points for number, clicks in work.clicks_of(audit).items() if clicks.is_done}
    for column in (name for name in rows if name.startswith("count")):
        rows[column] = pandas.array([None] * len(rows), "Int32")
    rows.loc[rows["quadrat"].isin([number for number, points in done.items() if not points]), "count"] = 0
    names = {number: kind.name for number, kind in work.facts[Kind].items()} | audit.names
    places, columns = [np.zeros((0, 2))], []
    for quadrat in audit.quadrats:
        if points := done.get(quadrat.number):
            sheet = work.sheets[quadrat.image]
            on_map = np.column_stack(sheet.grid.to_map(*np.transpose(points)[:2]))
            places.append(reproject_xy(on_map, sheet.grid.crs, rows.crs))
            columns += [(names[kind], sheet.image.name) for _, _, kind in points]
    classes = list(audit.names.values()) if len(audit.names) > 1 else []
    table = pandas.DataFrame(columns, columns=["class", "image"], dtype="str")
    table = table[["class"] * bool(classes) + ["image"] * work.is_batch]
    clicks = geopandas.GeoDataFrame(
        table, geometry=geopandas.points_from_xy(*np.vstack(places).T), crs=rows.crs
    )
    write_quadrats(path, rows, classes, clicks, [], overwrite=True, inputs=[])


def estimate_options(work: Work, audit: Audit) -> dict[str, list[str] | None]:
    """A class that was made after the sample is counted too."""
    kinds = {point[2] for clicks in work.clicks_of(audit).values() for point in clicks.points}
    return {"classes": ["all"] if len(audit.names) > 1 and kinds - set(audit.names) else None}
