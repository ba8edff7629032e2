"""Read the GIS layers that users hold: labels, patches, zones and edited results."""

import os
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geoppd.base import wrapping
from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError, SettingError
from geoppd.base.file_names import IMAGE_SUFFIXES, LAYER_SUFFIXES
from geoppd.base.presence import exists
from geoppd.vector.gdal_paths import path_to_read

type LayerSource = PathLike | gpd.GeoDataFrame | gpd.GeoSeries


def split_layer_name(source: PathLike) -> tuple[Path, str | None]:
    """The file and the layer in ``survey.gpkg:patches``. A plain path names no layer."""
    if not isinstance(source, str | os.PathLike):
        raise SettingError(f"A {type(source).__name__} is not a layer. Give a path or a GeoDataFrame.")
    text = file = os.fspath(source)
    # Either name may hold colons of its own.
    while ":" in file and not Path(text).exists():
        file = file.rpartition(":")[0]
        if Path(file).suffix.lower() in LAYER_SUFFIXES:
            return Path(file), text[len(file) + 1 :]
    return Path(text), None


def files_of(source: Any) -> list[Path]:
    """The files that a source, or a list of sources, names."""
    if isinstance(source, list | tuple):
        return [file for part in source for file in files_of(part)]
    return [split_layer_name(source)[0]] if isinstance(source, str | os.PathLike) else []


def source_name(source: LayerSource | None) -> str:
    """What to call a source in a message."""
    if isinstance(source, list | tuple):
        return " and ".join(dict.fromkeys(map(source_name, source))) or "the list"
    if isinstance(source, shapely.Geometry):
        return "the geometry"
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data frame"


def as_name(value: Any) -> str:
    """A cell as the name of a zone or a class, or "" if it is blank."""
    if pd.isna(value) is True:
        return ""
    # One blank cell turns a column of whole numbers into floats.
    return " ".join(str(int(value) if isinstance(value, float) and value.is_integer() else value).split())


def as_names(column: pd.Series) -> pd.Series:
    """`as_name` for a column, which is missing where it is blank. Accents have one encoding."""
    codes, values = pd.factorize(column)
    names = pd.array(
        [*(unicodedata.normalize("NFC", as_name(value)) or None for value in values), None], "str"
    )
    return pd.Series(names.take(codes), column.index)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not exists(path):
        raise InputError(f"There is no file {path}. Check the name.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Measured .M. geometry")
            # A pasted feature repeats its id. GDAL renumbers only its own key, and not the column.
            warnings.filterwarnings("ignore", "Several features with id")
            yield
    except (DataSourceError, DataLayerError, pa.ArrowException, OSError, ValueError) as error:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(
                f"{path} is an image, and a layer is needed here. `geoppd detect` makes a layer of an image's objects."
            ) from error
        reason = str(error).split(";")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} as a GIS layer: {reason}. Check that it is whole and opens in QGIS."
        ) from error


def list_layers(path: Path) -> dict[str, str]:
    """The geometry type of each layer that has one, by name."""
    if path.suffix.lower() == ".parquet":
        return {path.stem: "Unknown"}
    with reading(path), path_to_read(path) as literal:
        return {name: kind for name, kind in pyogrio.list_layers(literal) if kind is not None}


def choose_layer(
    path: Path, named: str | None, *, prefer: str, kind: Literal["Point", "Polygon"] | None = None
) -> str:
    """The layer that the user named, else the one called `prefer`, else the only one, else the only `kind`."""
    layers = list_layers(path)
    if not layers:
        raise InputError(f"{path} holds no layer of points or polygons.")
    by_name = [name for name in layers if name.lower() == (named or prefer).lower()]
    by_kind = [name for name in layers if kind and kind in layers[name]]
    for candidates in [by_name] if named else [by_name, list(layers), by_kind]:
        if len(candidates) == 1:
            return candidates[0]
    problem = f"has no layer {named!r}" if named else "holds several layers"
    raise InputError(f"{path} {problem}. Name one of {', '.join(layers)}, as in {path}:{next(iter(layers))}.")


def read_layer(
    source: LayerSource, *, prefer: str, kind: Literal["Point", "Polygon"] | None = None
) -> gpd.GeoDataFrame:
    """Read ``file``, ``file:layer`` or a data frame, in two dimensions and without rows that have no geometry.

    `prefer` and `kind` choose among several layers, as in `choose_layer`. A shapely geometry is a layer with no
    CRS, and a list of sources is one layer.
    """
    if isinstance(source, list | tuple):
        frame = _joined([read_layer(part, prefer=prefer, kind=kind) for part in source], source_name(source))
    elif isinstance(source, shapely.Geometry):
        frame = gpd.GeoDataFrame(geometry=[source])
    elif isinstance(source, gpd.GeoSeries):
        frame = gpd.GeoDataFrame(geometry=source)
    elif isinstance(source, gpd.GeoDataFrame):
        frame = source
    else:
        path, named = split_layer_name(source)
        frame = _read_file(path, choose_layer(path, named, prefer=prefer, kind=kind))
    is_blank = shapely.is_missing(frame.geometry.array) | frame.geometry.is_empty
    frame = (frame[~is_blank] if is_blank.any() else frame).reset_index(drop=True)
    if frame.geometry.has_z.any():
        frame[frame.geometry.name] = frame.geometry.force_2d()
    if frame.crs is not None and real_crs(frame.crs) is None:
        frame = frame.set_crs(None, allow_override=True)
    shapes = np.asarray(frame.geometry.array)
    if (whole := wrapping.in_one_piece(shapes, frame.crs)) is not shapes:
        frame[frame.geometry.name] = gpd.GeoSeries(whole, crs=frame.crs)
    return frame


def real_crs(crs: CRS) -> CRS | None:
    """A GeoPackage must give some CRS, so programs write placeholders for none."""
    return None if crs.name.lower().startswith("undefined") else crs


def _joined(frames: list[gpd.GeoDataFrame], name: str) -> gpd.GeoDataFrame:
    """The rows of all the frames, in the CRS of the first."""
    if not frames:
        return gpd.GeoDataFrame(geometry=[])
    if len({frame.crs is None for frame in frames}) > 1:
        raise SettingError(f"Of {name}, some have a CRS and some have none. Assign one to each.")
    crs = frames[0].crs
    shapes = [reproject(np.asarray(frame.geometry.array), frame.crs, crs) for frame in frames]
    columns = pd.concat([frame.drop(columns=frame.geometry.name) for frame in frames], ignore_index=True)
    return gpd.GeoDataFrame(columns, geometry=np.concatenate(shapes), crs=crs)


def _read_file(path: Path, layer: str) -> gpd.GeoDataFrame:
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".parquet":
            return gpd.read_parquet(path.absolute())
        if suffix == ".shp":
            check_shapefile_is_whole(path)
        with path_to_read(path) as literal:
            # GeoJSON declares no types, and a class or a zone may be named like a date.
            options = {"DATE_AS_STRING": "YES"} if suffix == ".geojson" else {}
            frame = pyogrio.read_dataframe(literal, layer=layer, **options)
            if suffix == ".fgb" and len(frame) < pyogrio.read_info(literal)["features"]:
                raise OSError("it is cut short")
        return frame


def check_shapefile_is_whole(path: Path) -> None:
    """GDAL reads the shapes past the end of a truncated .shp as missing, which would lower a count."""
    with path.open("rb") as file:
        declared_bytes = 2 * int.from_bytes(file.read(28)[24:], "big")
    if path.stat().st_size < declared_bytes:
        raise OSError("it is cut short")


def read_polygons(source: LayerSource, *, prefer: str) -> gpd.GeoDataFrame:
    """Read a layer of areas, mending outlines that cross themselves."""
    frame = read_layer(source, prefer=prefer, kind="Polygon")
    if frame.empty:
        raise InputError(f"{source_name(source)} holds no polygons. Draw some, and save the edits.")
    mended = shapely.make_valid(frame.geometry.array, method="structure", keep_collapsed=False)
    if (others := shapely.get_dimensions(frame.geometry.array) < 2).any():
        raise InputError(
            f"{source_name(source)} holds a {frame.geom_type[others].iloc[0]}, but {prefer} must be polygons."
        )
    return frame.set_geometry(gpd.GeoSeries(mended, crs=frame.crs, name=frame.geometry.name))


def reproject(shapes: Any, source: CRS | None, target: CRS | None, *, near: float | None = None) -> Any:
    """Move shapely geometry between two CRSs. Where either is unknown, it stays as it is.

    Edges are first cut into short pieces, since a straight line in one CRS is a curve in another. A shape across
    180 degrees stays in one piece. `near` is an x in `target`, such as an image's: see `wrapping.near`.
    """
    if source is not None and target is not None and source != target:
        shapes = wrapping.in_one_piece(shapes, source)
        lengths = shapely.length(shapes)
        dense = shapely.segmentize(shapes, np.where(lengths > 0, lengths / 64, 1))
        shapes = shapely.transform(dense, lambda xy: reproject_xy(xy, source, target))
        shapes = wrapping.in_one_piece(shapes, target)
    return shapes if near is None else wrapping.near(shapes, target, near)


def reproject_xy(
    xy: np.ndarray, source: CRS | None, target: CRS | None, *, near: float | None = None
) -> np.ndarray:
    """`reproject` for points of shape (n, 2). One that the target cannot show becomes NaN."""
    if near is not None:
        return wrapping.near(reproject_xy(xy, source, target), target, near)
    if source is None or target is None or source == target:
        return xy
    # Programs name and write the same local grid differently, and PROJ relates no two of them.
    if source.is_engineering and target.is_engineering:
        return xy
    try:
        transformer = Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise InputError(
            f"There is no way from the CRS {source.name} to {target.name}. Save the layer in the image's CRS."
        ) from None
    moved = np.column_stack(transformer.transform(xy[:, 0], xy[:, 1]))
    return np.where(np.isfinite(moved), moved, np.nan)
