"""What a person changed in a result: the objects that they added, deleted, moved and reclassified."""

from dataclasses import dataclass

import numpy as np
import pandas
from affine import Affine
from msgspec import structs
from pyproj import CRS

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError
from geoppd.base.parts import in_parts, release_memory
from geoppd.raster import PixelGrid
from geoppd.vector.layers import as_names, reproject_xy
from geoppd.vector.originals import unpack
from geoppd.vector.record import Description, DetectionRecord, ImageRecord
from geoppd.vector.result import find_detections, read_described, result_file
from geoppd.vector.seal import matches_seal
from geoppd.vector.shapes import centres
from geoppd.vector.streaming import read_centres

STILL_PX = 0.5
"""An object within this of where it was has not been moved: formats and spreadsheets round coordinates."""

_XY = ["x_px", "y_px"]


@dataclass(frozen=True, eq=False)
class Edits:
    """Positions are in the image's pixels. The index of all but `deleted` is the row in `read_result`'s objects.

    Attributes
    ----------
    added
        `x_px`, `y_px` and `class`. A pasted copy of an object is an added one, though it has that object's id.
    deleted
        `id`, `x_px`, `y_px` and `class`, as they were detected. A result of format 1 knows only the `id`.
    moved
        `id`, `x_px`, `y_px` and `class`, with `old_x_px` and `old_y_px`.
    reclassified
        `id`, `x_px`, `y_px` and `class`, with `old_class`, which is missing if the detector gave none.
    detected
        How many objects were written.
    is_changed
        Whether anything was changed, be it one attribute. A format other than GeoPackage counts as changed once
        it has been saved again. Format 1 shows only the above, and added or deleted columns.
    """

    added: pandas.DataFrame
    deleted: pandas.DataFrame
    moved: pandas.DataFrame
    reclassified: pandas.DataFrame
    detected: int
    is_changed: bool


def edits_of(result: PathLike, *, attributes: bool = True) -> Edits | None:
    """Compare a result with what the detector wrote. None for a layer that has no record of a detection.

    Without `attributes`, `is_changed` tells only of the objects, which saves reading the layer again.
    """
    path, (layer, description) = result_file(result), find_detections(result)
    if description is None or not isinstance(record := description.record, DetectionRecord):
        return None
    if description.originals is None:
        objects = read_described(result)[0]
        now = _rows_now(objects, centres(objects), objects.crs, record.image)
        now, then = _inferred_originals(objects, now, record.summary.count)
        is_altered = set(objects.columns) - {objects.geometry.name} != set(description.columns)
    else:
        objects, xy, crs, *_ = read_centres(result, ["id", "class"])
        now = _rows_now(objects, xy, crs, record.image)
        del xy
        release_memory()
        then, is_altered = _stored_originals(description, result), False
    detected, (now, then) = len(then), _without_unchanged(now, then)
    origin = _origins(now.reset_index(drop=True), then)
    old = then.iloc[origin[origin >= 0]].set_axis(now.index[origin >= 0])
    kept = now[origin >= 0].assign(id=old["id"])
    # Deleting the column says nothing of any one object.
    has_new_class = (kept["class"].fillna("") != old["class"].fillna("")) & ("class" in objects)
    changes = (
        now.loc[origin < 0, [*_XY, "class"]],
        then.drop(index=origin[origin >= 0]).reset_index(drop=True),
        kept.assign(old_x_px=old["x_px"], old_y_px=old["y_px"])[_distances(kept, old) > STILL_PX],
        kept.assign(old_class=old["class"])[has_new_class],
    )
    is_changed = any(map(len, changes))
    if attributes and not is_changed:
        is_changed = is_altered if description.seal is None else not matches_seal(path, layer, description)
    return Edits(*changes, detected=detected, is_changed=is_changed)


def _rows_now(
    objects: pandas.DataFrame, xy: np.ndarray, crs: CRS | None, image: ImageRecord
) -> pandas.DataFrame:
    own, transform = CRS.from_wkt(image.crs) if image.crs else None, Affine(*image.transform)
    grid, pixels = (
        PixelGrid(image.width, image.height, transform, own, bend=image.bend),
        np.empty((2, len(xy))),
    )
    for part in in_parts(len(xy)):
        pixels[:, part] = grid.to_pixel(*reproject_xy(xy[part], crs, own, near=transform.c).T)
    classes = objects["class"] if "class" in objects else pandas.Series(index=objects.index, dtype="str")
    columns = {"id": _numbers(objects, "id"), "x_px": pixels[0], "y_px": pixels[1], "class": classes}
    return pandas.DataFrame(columns, copy=False)


def _without_unchanged(
    now: pandas.DataFrame, then: pandas.DataFrame
) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """Without the objects that alone have their id, and are where and what they were. That is nearly all of them."""
    if then.empty or not then["id"].is_monotonic_increasing:
        return now, then
    ids, original = then["id"].to_numpy(), np.empty(len(now), np.int32)
    is_same = np.empty(len(now), bool)
    for part in in_parts(len(now)):
        rows = now.iloc[part]
        place = ids.searchsorted(rows["id"].fillna(-1).clip(-1, ids[-1]).to_numpy(ids.dtype))
        old = then.iloc[place].set_axis(rows.index)
        original[part] = np.where(old["id"] == rows["id"], place, len(then))
        is_same[part] = (_distances(rows, old) <= STILL_PX) & (
            rows["class"].fillna("") == old["class"].fillna("")
        )
    is_same &= (original < len(then)) & (np.bincount(original, minlength=len(then) + 1) == 1)[original]
    is_left = np.ones(len(then), bool)
    is_left[original[is_same]] = False
    return now[~is_same], then[is_left].reset_index(drop=True)


def _numbers(objects: pandas.DataFrame, name: str) -> np.ndarray:
    if name not in objects:
        return np.full(len(objects), np.nan)
    return pandas.to_numeric(objects[name], errors="coerce").to_numpy(float, na_value=np.nan)


def _stored_originals(description: Description, result: PathLike) -> pandas.DataFrame:
    def tidied(names: list[str]) -> list[str | None]:
        return [name or None for name in as_names(pandas.Series(names, dtype="str")).fillna("")]

    try:
        return unpack(
            [structs.replace(part, classes=tidied(part.classes)) for part in description.originals or []]
        )
    except (ValueError, IndexError, OSError) as error:
        raise InputError(
            f"The original objects stored with {result} are damaged, so its edits cannot be told."
        ) from error


def _inferred_originals(
    objects: pandas.DataFrame, now: pandas.DataFrame, count: int
) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """Format 1 stores only the count. But ids ran from 1, and a row keeps its x_px and y_px when it is moved."""
    written = pandas.DataFrame({name: _numbers(objects, name) for name in _XY})
    if now["id"].isna().all():
        # With the ids gone, the detector's rows are the first ones with a position of their own.
        own = (
            written.notna().all(axis=1) & ~written.duplicated() if "x_px" in objects else now["x_px"].notna()
        )
        now = now.assign(id=own.cumsum().where(own))
    # Control points bend an image in a way that this format does not record, so then all seem to have moved.
    shifts = _distances(now, written)
    shifts = shifts[np.isfinite(shifts)]
    if len(shifts) > 4 and np.median(shifts) > STILL_PX / 5:
        written = now[_XY]
    known = written.fillna(now[_XY]).assign(id=now["id"]).dropna(subset="id").drop_duplicates("id")
    then = known.set_index("id").reindex(pandas.RangeIndex(1, count + 1, name="id")).reset_index()
    return now, then.assign(**{"class": pandas.Series(index=then.index, dtype="str")})


def _distances(first: pandas.DataFrame, second: pandas.DataFrame) -> np.ndarray:
    return np.hypot(*(first[_XY].to_numpy() - second[_XY].to_numpy()).T)


def _origins(now: pandas.DataFrame, then: pandas.DataFrame) -> np.ndarray:
    """For each row, the row of `then` that it is, or -1.

    Ids alone will not do: a GIS copies the id with a pasted object, and people renumber or delete the column.
    """
    origin = np.full(len(now), -1)
    numbered = then.drop_duplicates("id")
    place = pandas.Index(numbered["id"].to_numpy(float)).get_indexer(now["id"].to_numpy(float))
    rows = np.flatnonzero(place >= 0)
    claims = pandas.DataFrame({"row": rows, "original": numbered.index[place[rows]]})
    claims["distance"] = _distances(now.iloc[rows], then.iloc[claims["original"]])
    # Of the rows with one id, the nearest is the object; of copies pasted on the spot, the first.
    claims = claims.sort_values("distance", kind="stable", key=lambda distances: distances.round(2))

    def settle(by_id: pandas.DataFrame) -> None:
        free = by_id[(origin[by_id["row"]] < 0) & ~by_id["original"].isin(origin)].drop_duplicates("original")
        origin[free["row"]] = free["original"]

    settle(claims[claims["distance"] <= STILL_PX])
    loose = now[origin < 0].dropna(subset=_XY)
    missing = then.drop(index=origin[origin >= 0]).dropna(subset=_XY)
    if len(loose) and len(missing):
        from geoppd.results.matching import match_points  # numba is slow to import.

        found, original = match_points(loose[_XY], missing[_XY], STILL_PX)
        origin[loose.index[found]] = missing.index[original]
    settle(claims)
    return origin
