"""The layer `quadrats`: written for a person to fill in, and read back however it was saved."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas
import shapely
from pyproj import CRS

from geoppd.audit.quadtree import holder
from geoppd.audit.stored import FORMAT_VERSION, decode, encode, mixed_samples
from geoppd.audit.style import click_style, quadrat_style
from geoppd.audit.subject import Subject
from geoppd.base.destination import staged
from geoppd.base.errors import InputError
from geoppd.base.tables import column_key
from geoppd.labels.classes import class_key
from geoppd.vector import geopackage
from geoppd.vector.formats import SHAPEFILE_NAME_BYTES, shapefile_names
from geoppd.vector.layers import LayerSource, read_layer, reproject_xy, source_name
from geoppd.vector.record import AuditRecord
from geoppd.vector.seal import is_untouched
from geoppd.vector.writer import LayerWriter

_DESIGN_LETTERS = 250
"""A longer design goes on in further columns, so that it survives being saved as a Shapefile."""
_MOST_COUNT = 10**7
_SHIFT = 0.03
"""A quadrat that has moved by this share of a side no longer holds the objects that it was drawn with."""


class Quadrats(NamedTuple):
    """One row a quadrat, in the order of their numbers."""

    rows: geopandas.GeoDataFrame
    """In the subject's CRS."""
    stored: np.ndarray
    first: np.ndarray
    """As `stored`, for the leading quadrats that are in the first format."""
    classes: list[str]
    site: np.ndarray
    """The index of each one's site."""
    shapes: np.ndarray
    """Each on the plane of its site."""
    typed: np.ndarray
    """The column `count` and then that of each class, with NaN for a blank."""

    @property
    def records(self) -> np.ndarray:
        return self.stored["quadrat"]

    @property
    def drawn(self) -> int:
        """How many there were, before any was deleted."""
        return int(self.records["first"][-1] + self.records["drawn"][-1]) - 1


def count_columns(classes: Sequence[str]) -> list[str]:
    """The column of all objects, and one for each class.

    >>> count_columns(["Pup", "gull (adult)", "gull adult"])
    ['count', 'count_pup', 'count_gull_adult', 'count_gull_adult_3']
    """
    columns = ["count"]
    for name in classes:
        column = "count_" + re.sub(r"[\W_]+", "_", class_key(name)).strip("_")
        columns.append(f"{column}_{len(columns)}" if column in (*columns, "count_") else column)
    return columns


def quadrat_rows(
    stored: np.ndarray, classes: Sequence[str], site: np.ndarray, shapes: np.ndarray, subject: Subject
) -> geopandas.GeoDataFrame:
    records, texts = stored["quadrat"], encode(stored, classes)
    columns: dict[str, Any] = {"quadrat": records["number"].astype(np.int32)}
    if subject.images is not None:
        columns["image"] = np.array(subject.images, object)[site]
    columns |= {name: pandas.array([None] * len(stored), "Int32") for name in count_columns(classes)}
    columns["weight"] = 1 / np.minimum(records["rate"] * records["size"], 1)
    for number, start in enumerate(range(0, len(texts[0]), _DESIGN_LETTERS), 1):
        columns[_design_column(number)] = [text[start : start + _DESIGN_LETTERS] for text in texts]
    return geopandas.GeoDataFrame(columns, geometry=_in_layer(shapes, site, subject), crs=subject.crs)


def _design_column(number: int) -> str:
    return "design" if number == 1 else f"design_{number}"


def _in_layer(shapes: np.ndarray, site: np.ndarray, subject: Subject) -> np.ndarray:
    moved = np.empty(len(shapes), object)
    for number in np.unique(site):
        own = subject.sites[number]
        moved[site == number] = shapely.transform(
            own.to_map(shapes[site == number]), lambda xy, crs=own.crs: reproject_xy(xy, crs, subject.crs)
        )
    return moved


def write_quadrats(
    path: Path,
    rows: geopandas.GeoDataFrame,
    classes: Sequence[str],
    clicks: geopandas.GeoDataFrame,
    images: Sequence[str],
    *,
    overwrite: bool,
    inputs: list[Path],
) -> None:
    """Write the quadrats and, in a GeoPackage, the clicks. Each click is to be given one of any `images`."""
    record = AuditRecord(audit={"format_version": FORMAT_VERSION})
    parts, owner = shapely.get_parts(np.asarray(rows.geometry.array), return_index=True)
    rows = rows.set_geometry(shapely.multipolygons(parts, indices=owner), crs=rows.crs)

    def write(path: Path, name: str, frame: geopandas.GeoDataFrame, style: str, overwrite: bool) -> None:
        kind = "Point" if name == "clicks" else "MultiPolygon"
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

    titles, counts = list(rows.columns.drop(rows.geometry.name)), count_columns(classes)
    if path.suffix.lower() != ".gpkg":
        saved = shapefile_names(titles) if path.suffix.lower() == ".shp" else titles
        style = quadrat_style(saved, [saved[titles.index(name)] for name in counts], classes)
        write(path, "quadrats", rows, style, overwrite)
        return
    for name, values in (("class", classes), ("image", images)):
        if values and name not in clicks:
            clicks = clicks.assign(**{name: pandas.array([None] * len(clicks), "string")})

    def was_worked_on(_: Path) -> bool:
        return not (is_untouched(path, "quadrats") and is_untouched(path, "clicks"))

    with staged(path, keep_old=was_worked_on) as temporary:
        if geopackage.other_tables(path, "quadrats"):
            geopackage.copy(path, temporary)
        else:  # A style is stored inside only beside another layer.
            write(temporary, "quadrats", rows[:1], "", True)
        write(temporary, "clicks", clicks, click_style(classes, images), True)
        write(temporary, "quadrats", rows, quadrat_style(titles, counts, classes), True)


def read_quadrats(source: LayerSource, subject: Subject) -> Quadrats:
    """Read quadrats that were drawn for this subject. Copies of one that agree are taken once."""
    name = source_name(source)
    rows = _own_columns(read_layer(source, prefer="quadrats", kind="Polygon"), name)
    design = itertools.takewhile(lambda title: title in rows, map(_design_column, itertools.count(1)))
    stored, classes, first = decode(
        map("".join, zip(*(_text(rows[title]) for title in design), strict=True)), name
    )
    records, numbers = stored["quadrat"], stored["quadrat"]["number"]
    site = _sites(stored, rows, subject, name)
    if len(set(zip(records["first"], stored["draw"], strict=True))) > len(set(records["first"])):
        raise mixed_samples(name)
    rows = _class_columns(rows, classes, name)
    typed = pandas.DataFrame({title: _counts(rows[title], numbers, name) for title in count_columns(classes)})
    if (differ := (typed.groupby(numbers).nunique() > 1).any(axis=1)).any():
        raise InputError(
            f"{name} has {listed(differ.index[differ])} more than once, with different counts. Keep one row of each."
        )
    shapes = _on_planes(np.asarray(rows.geometry.array), rows.crs, site, subject)
    _check_in_place(shapes, stored, name)
    keep = np.unique(numbers, return_index=True)[1]
    rows = rows.set_geometry(geopandas.GeoSeries(_in_layer(shapes, site, subject), crs=subject.crs)).iloc[
        keep
    ]
    first = first[keep][first["quadrat"]["number"][keep] > 0]
    counts = typed.groupby(numbers).max().to_numpy()
    return Quadrats(rows, stored[keep], first, classes, site[keep], shapes[keep], counts)


def _own_columns(rows: geopandas.GeoDataFrame, name: str) -> geopandas.GeoDataFrame:
    """Programs change the case of names."""
    ours = re.compile(r"quadrat|image|count|weight|design(_\d+)?")
    rows = rows.rename(
        columns={title: key for title in rows if ours.fullmatch(key := column_key(str(title)))}
    )
    for needed in ("design", "count"):
        if list(rows.columns).count(needed) != 1:
            raise InputError(
                f"{name} needs one column {needed!r}. Give the quadrats that geoppd audit sample wrote, "
                "saved with all their columns."
            )
    if rows.empty:
        raise InputError(f"{name} holds no quadrats. Draw some with geoppd audit sample.")
    return rows


def _class_columns(rows: geopandas.GeoDataFrame, classes: list[str], name: str) -> geopandas.GeoDataFrame:
    """With the full name for each class's column, which a Shapefile cuts short."""
    titles, columns = {column_key(str(title)): title for title in rows}, count_columns(classes)[1:]
    cut = [column.encode()[:SHAPEFILE_NAME_BYTES].decode(errors="ignore") for column in columns]
    # Programs number names that begin alike in their own ways, but all keep their order.
    alike = [title for key, title in titles.items() if key.startswith("count_")]
    if set(columns) <= set(titles):
        found = [titles[column] for column in columns]
    elif len(set(cut)) == len(cut) and set(map(column_key, cut)) <= set(titles):
        found = [titles[column_key(short)] for short in cut]
    elif len(alike) == len(columns) and len(set(cut)) < len(cut):
        found = alike
    else:
        raise InputError(f"{name} needs the columns {', '.join(columns)}. Save it with all its columns.")
    return rows.rename(columns=dict(zip(found, columns, strict=True)))


def _sites(stored: np.ndarray, rows: pandas.DataFrame, subject: Subject, name: str) -> np.ndarray:
    """Copies of one image have one identity, and only their names tell them apart."""
    images = subject.images or [""]
    by_name = {(site.identity, images[number]): number for number, site in enumerate(subject.sites)}
    by_identity = {identity: number for (identity, _), number in by_name.items()}
    names = _text(rows["image"]) if "image" in rows else [""] * len(rows)
    site = np.array(
        [by_name.get(key, by_identity.get(key[0], -1)) for key in zip(stored["result"], names, strict=True)]
    )
    if (site < 0).any() or (stored["batch"] != subject.is_batch).any():
        raise InputError(
            f"The quadrats of {name} were drawn for another result: its image, settings or zones differ. "
            "Give the result or the batch's folder that geoppd audit sample was run on."
        )
    return site


def _text(column: pandas.Series) -> pandas.Series:
    return column.astype("string").fillna("").str.strip()


def _counts(column: pandas.Series, numbers: np.ndarray, name: str) -> np.ndarray:
    text = _text(column)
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


def _on_planes(shapes: np.ndarray, crs: CRS | None, site: np.ndarray, subject: Subject) -> np.ndarray:
    moved = np.empty(len(shapes), object)
    for number in np.unique(site):
        own = subject.sites[number]
        # A corner that the image's CRS cannot show goes to its origin, where the next check finds it.
        on_map = shapely.transform(
            shapes[site == number], lambda xy, own=own: np.nan_to_num(own.from_crs(xy, crs))
        )
        moved[site == number] = own.to_plane(on_map)
    return moved


def _check_in_place(shapes: np.ndarray, stored: np.ndarray, name: str) -> None:
    slack = _SHIFT * stored["side"]
    moved = ~(shapely.distance(shapely.centroid(shapes), shapely.points(stored["centre"])) <= slack)
    moved |= np.abs(shapely.area(shapes) - stored["area"]) > slack * shapely.length(shapes) / 2
    if moved.any():
        raise InputError(
            f"In {name}, {listed(stored['quadrat']['number'][moved])} moved or changed shape after being drawn. "
            "Undo that, or check the layer's CRS. The same seed draws the same quadrats again."
        )


def count_within(shapes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.bincount(holder(shapes, xy) + 1, minlength=len(shapes) + 1)[1:]


def listed(numbers: np.ndarray) -> str:
    """Quadrat numbers for a message."""
    unique = np.unique(numbers).tolist()
    rest = f" and {len(unique) - 12} more" if len(unique) > 12 else ""
    return f"quadrat{'s' * (len(unique) > 1)} {', '.join(map(str, unique[:12]))}{rest}"
