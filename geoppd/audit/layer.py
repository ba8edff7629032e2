"""The layer `quadrats`: written for a person to fill in, and read back however it was saved."""

import base64
from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.audit.design import QUADRAT
from geoppd.audit.frame import holder
from geoppd.audit.site import Site
from geoppd.audit.style import quadrat_style
from geoppd.base.destination import staged
from geoppd.base.errors import InputError, OutputError
from geoppd.base.tables import column_key
from geoppd.vector import geopackage
from geoppd.vector.layers import (
    LayerSource,
    files_of,
    list_layers,
    read_layer,
    reproject_xy,
    source_name,
)
from geoppd.vector.record import AuditRecord
from geoppd.vector.writer import LayerWriter

FORMAT_VERSION = 1
# The column `design` holds this in base64: no format can round it, and nobody reads the detector's count in it.
STORED = np.dtype(
    [
        ("quadrat", QUADRAT),
        ("result", "S8"),
        ("objects", "<u4"),
        ("draw", "<u4"),  # Tells one draw of a round from another.
        ("sizes", "<f8", 3),
        ("centre", "<f8", 2),
        ("area", "<f8"),
    ]
)
_MOST_COUNT = 10**7
_SHIFT = 0.03
"""A quadrat that has moved by this share of a side no longer holds the objects that it was drawn with."""


class Quadrats(NamedTuple):
    """One row a quadrat, in the order of their numbers."""

    rows: geopandas.GeoDataFrame
    """In the image's CRS."""
    stored: np.ndarray
    shapes: np.ndarray
    """On the site's plane."""
    typed: np.ndarray
    """The column `count`, with NaN for a blank."""

    @property
    def records(self) -> np.ndarray:
        return self.stored["quadrat"]

    @property
    def drawn(self) -> int:
        """How many there were, before any was deleted."""
        return int(self.records["first"][-1] + self.records["drawn"][-1]) - 1


def quadrat_rows(stored: np.ndarray, shapes: np.ndarray, site: Site) -> geopandas.GeoDataFrame:
    columns = {
        "quadrat": stored["quadrat"]["number"].astype(np.int32),
        "count": pandas.array([None] * len(stored), "Int32"),
        "weight": stored["quadrat"]["weight"],
        "design": [f"{FORMAT_VERSION}:{base64.b64encode(row.tobytes()).decode()}" for row in stored],
    }
    return geopandas.GeoDataFrame(columns, geometry=site.to_map(shapes), crs=site.crs)


def write_quadrats(
    path: Path, rows: geopandas.GeoDataFrame, clicks: np.ndarray, *, overwrite: bool, inputs: list[Path]
) -> None:
    """Write the quadrats and, in a GeoPackage, a layer `clicks` of the points (n, 2)."""
    record = AuditRecord(audit={"format_version": FORMAT_VERSION})
    parts, owner = shapely.get_parts(np.asarray(rows.geometry.array), return_index=True)
    rows = rows.set_geometry(shapely.multipolygons(parts, indices=owner), crs=rows.crs)

    def write(path: Path, name: str, frame: geopandas.GeoDataFrame, kind: str, overwrite: bool) -> None:
        style = quadrat_style() if name == "quadrats" else None
        with LayerWriter(
            path,
            crs=rows.crs,
            geometry_type=kind,
            layer=name,
            overwrite=overwrite,
            inputs=inputs,
            style=style,
        ) as writer:
            writer.write(frame)
            writer.finish(record)

    if path.suffix.lower() != ".gpkg":
        write(path, "quadrats", rows, "MultiPolygon", overwrite)
        return
    with staged(path) as temporary:
        if geopackage.other_tables(path, "quadrats"):
            geopackage.copy(path, temporary)
        points = geopandas.GeoDataFrame(geometry=shapely.points(clicks), crs=rows.crs)
        write(temporary, "clicks", points, "Point", True)
        write(temporary, "quadrats", rows, "MultiPolygon", True)


def check_holds_no_counts(path: Path) -> None:
    """Refuse to write quadrats over a person's counts or clicks, which no command can make again."""
    try:
        names = list(list_layers(path))
    except InputError:
        return
    for name in names:
        if path.suffix.lower() == ".gpkg" and name.lower() not in ("quadrats", "clicks"):
            continue
        rows = read_layer(f"{path}:{name}", prefer=name)
        counts = rows[[title for title in rows if column_key(str(title)) == "count"]].astype("string")
        is_counted = any(text.strip() for text in counts.fillna("").to_numpy().ravel())
        if is_counted or (name.lower() == "clicks" and len(rows)):
            raise OutputError(
                f"{path} holds counts or clicks made by hand, so it is never replaced. Choose another name; "
                f"add --extend {path} to keep them in the new sample."
            )


def read_quadrats(source: LayerSource, site: Site) -> Quadrats:
    """Read quadrats that were drawn for this site. Copies of one that agree are taken once."""
    name = source_name(source)
    rows = _own_columns(read_layer(source, prefer="quadrats", kind="Polygon"), name)
    stored = np.array([_decode(text, row, name) for row, text in enumerate(rows["design"], 1)], STORED)
    if (stored["result"] != site.identity).any():
        raise InputError(
            f"The quadrats of {name} were drawn for another result: its image, settings or zones differ. "
            "Give the result that geoppd audit sample was run on."
        )
    records, numbers = stored["quadrat"], stored["quadrat"]["number"]
    if len(set(zip(records["first"], stored["draw"], strict=True))) > len(set(records["first"])):
        raise InputError(
            f"{name} mixes quadrats of separate samples. Keep one, and add to it with geoppd audit sample --extend."
        )
    typed = pandas.Series(_counts(rows["count"], numbers, name)).groupby(numbers)
    if (differ := typed.nunique() > 1).any():
        raise InputError(
            f"{name} has {listed(differ.index[differ])} more than once, with different counts. Keep one row of each."
        )
    # A corner that the image's CRS cannot show goes to its origin, where the next check finds it.
    on_map = shapely.transform(
        rows.geometry.array, lambda xy: np.nan_to_num(reproject_xy(xy, rows.crs, site.crs))
    )
    shapes = _in_place(on_map, stored, site, name)
    keep = np.unique(numbers, return_index=True)[1]
    rows = rows.set_geometry(geopandas.GeoSeries(on_map, crs=site.crs)).iloc[keep]
    return Quadrats(rows, stored[keep], shapes[keep], typed.max().to_numpy())


def _own_columns(rows: geopandas.GeoDataFrame, name: str) -> geopandas.GeoDataFrame:
    """Programs change the case of names."""
    ours = ("quadrat", "count", "weight", "design")
    rows = rows.rename(columns={title: key for title in rows if (key := column_key(str(title))) in ours})
    for needed in ("design", "count"):
        if list(rows.columns).count(needed) != 1:
            raise InputError(
                f"{name} needs one column {needed!r}. Give the quadrats that geoppd audit sample wrote, "
                "saved with all their columns."
            )
    if rows.empty:
        raise InputError(f"{name} holds no quadrats. Draw some with geoppd audit sample.")
    return rows


def _decode(text: object, row: int, name: str) -> np.void:
    version, _, code = str(text).strip().partition(":")
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise InputError(
            f"{name} is in quadrat format {version}, and this geoppd reads up to {FORMAT_VERSION}. Upgrade geoppd."
        )
    try:
        (stored,) = np.frombuffer(base64.b64decode(code, validate=True), STORED)
    except ValueError:
        raise InputError(
            f"Row {row} of {name} has an empty or damaged 'design'. Only quadrats that were drawn at random can "
            "be used: delete any that you added, and leave that column as it was written."
        ) from None
    return stored


def _counts(column: pandas.Series, numbers: np.ndarray, name: str) -> np.ndarray:
    text = column.astype("string").fillna("").str.strip()
    # 1.000 and 1,000 are one in some countries and a thousand in others.
    is_whole = text.str.fullmatch(r"[0-9]+([.,]0{1,2})?").to_numpy(bool)
    counts = np.full(len(text), np.nan)
    counts[is_whole] = text[is_whole].str.replace(",", ".").astype(float)
    if (bad := text.ne("").to_numpy(bool) & ~(counts <= _MOST_COUNT)).any():
        raise InputError(
            f"The count of quadrat {numbers[bad][0]} in {name} is {text[bad].iloc[0]!r}. Type a whole number "
            f"from 0 to {_MOST_COUNT:,} in plain digits, or leave it blank until it is counted."
        )
    return counts


def _in_place(on_map: np.ndarray, stored: np.ndarray, site: Site, name: str) -> np.ndarray:
    """The quadrats on the plane, after checking that they lie where they were drawn."""
    shapes, slack = site.to_plane(on_map), _SHIFT * stored["sizes"][:, 0]
    moved = ~(shapely.distance(shapely.centroid(shapes), shapely.points(stored["centre"])) <= slack)
    moved |= np.abs(shapely.area(shapes) - stored["area"]) > slack * shapely.length(shapes) / 2
    if moved.any():
        raise InputError(
            f"In {name}, {listed(stored['quadrat']['number'][moved])} moved or changed shape after being drawn. "
            "Undo that, or check the layer's CRS. The same seed draws the same quadrats again."
        )
    return shapes


def read_clicks(quadrats: LayerSource, clicks: LayerSource | None, site: Site) -> np.ndarray:
    """Points (n, 2) on the map: `clicks` or, by default, the layer of that name beside the quadrats."""
    if clicks is None:
        path = next(iter(files_of(quadrats)), None)
        if path is None or "clicks" not in map(str.lower, list_layers(path)):
            return np.zeros((0, 2))
        clicks = f"{path}:clicks"
    points = read_layer(clicks, prefer="clicks", kind="Point")
    if (others := shapely.get_dimensions(points.geometry.array) > 0).any():
        raise InputError(
            f"{source_name(clicks)} holds a {points.geom_type[others].iloc[0]}, but clicks must be points."
        )
    # A layer that was pasted twice would double the count.
    xy = np.unique(shapely.get_coordinates(points.geometry.array), axis=0)
    return reproject_xy(xy, points.crs, site.crs)


def count_within(shapes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.bincount(holder(shapes, xy) + 1, minlength=len(shapes) + 1)[1:]


def listed(numbers: np.ndarray) -> str:
    """Quadrat numbers for a message."""
    unique = np.unique(numbers).tolist()
    rest = f" and {len(unique) - 12} more" if len(unique) > 12 else ""
    return f"quadrat{'s' * (len(unique) > 1)} {', '.join(map(str, unique[:12]))}{rest}"
