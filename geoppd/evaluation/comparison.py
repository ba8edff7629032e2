"""Bring detections and labels onto the same pixels, image by image."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from geoppd.base.destination import SET_ASIDE
from geoppd.base.errors import InputError, SettingError
from geoppd.base.file_names import base_name, listed_paths
from geoppd.base.presence import exists, is_file, is_folder
from geoppd.base.tables import fold
from geoppd.base.units import MAX_LENGTH_PX
from geoppd.labels import LabelledImage, read_labels
from geoppd.labels.classes import as_names
from geoppd.labels.coverage import check_rest_is_empty
from geoppd.labels.formats import read_marks
from geoppd.labels.formats.layers import recorded_image
from geoppd.labels.images import labelled_ground, local_files, place
from geoppd.labels.marks import Marks
from geoppd.labels.pairing import NoImageError
from geoppd.labels.patches import Patches, within
from geoppd.labels.placement import check_on_image, map_to_pixels, marks_to_pixels
from geoppd.raster import PixelGrid
from geoppd.raster.georeference import with_resolution
from geoppd.raster.grid import PHOTO_TRANSFORM
from geoppd.vector.formats import FORMATS
from geoppd.vector.layers import LayerSource, read_layer, reproject_xy, source_name
from geoppd.vector.record import DetectionRecord, of_frame
from geoppd.vector.result import Result, read_detections, read_record
from geoppd.vector.shapes import centres
from geoppd.zones.layers import stored_layers
from geoppd.zones.placement import place_zones

_STAND_IN_PIXEL_M = 0.05
_METRES_PER_DEGREE = 111_000


@dataclass(frozen=True)
class Comparison:
    """The detections and the labels on the ground of one image that was both labelled and surveyed."""

    name: str
    grid: PixelGrid
    found: pd.DataFrame
    """A row for each detection, with x_px and y_px taken from its geometry. A `class` is "" for none."""
    labels: pd.DataFrame
    """x_px, y_px, id and class; and `is_surveyed`, which is false outside the result's zones and on its exclusions."""
    size: list[str] | None
    """The object size that the detection was given."""
    has_real_pixels: bool = True


@dataclass(frozen=True)
class Comparisons:
    inputs: list[Path]
    """Every file that is read, known before the long work."""
    each: Iterator[Comparison]
    count: int = 1


def against_detection(
    labels: LayerSource, detect: Callable[[LabelledImage], gpd.GeoDataFrame], **label_options: Any
) -> Comparisons:
    """Run `detect` on each labelled image."""
    images = read_labels(labels, **label_options)
    each = (
        _compare(image, _as_result(detect(image)), "the detections", len(images) == 1) for image in images
    )
    return Comparisons(_files_of(images), each, len(images))


def against_result(result: LayerSource, labels: LayerSource, **label_options: Any) -> Comparisons:
    """Take the detections from one result, or from a folder with a result for each labelled image."""
    if _is_folder(result):
        images = read_labels(labels, **label_options)
        paths = _find_results(Path(source_name(result)), images)
        each = (
            _compare(image, read_detections(path), str(path), len(images) == 1)
            for image, path in zip(images, paths, strict=True)
        )
        return Comparisons(_files_of(images) + paths, each, len(images))

    found = read_detections(result) if isinstance(result, str | os.PathLike) else _as_result(result)
    _check_zones_are_known(found.record)
    name, own_files = source_name(result), local_files(result)
    image = label_options.pop("image")
    if label_options["resolution"] is None and found.record is not None:
        label_options["resolution"] = found.record.resolution
    try:
        if image is None:
            images = _read_labels_for(_image_of(found, own_files), labels, label_options)
        else:
            images = read_labels(labels, image=image, **label_options)
    except NoImageError:
        if _is_folder(labels):
            raise
        inputs = local_files(result, labels, label_options["patches"])
        return Comparisons(list(inputs), iter([_compare_without_image(found, name, labels, **label_options)]))
    if len(images) > 1:
        raise SettingError(
            f"{source_name(labels)} labels {len(images)} images, and {name} is the result of one. Name that "
            "one with --image, or give a folder of results."
        )
    return Comparisons([*_files_of(images), *own_files], iter([_compare(images[0], found, name, True)]))


def _check_zones_are_known(record: DetectionRecord | None) -> None:
    for name in ("zones", "exclude"):
        if record and record.settings.get(name) and not getattr(record, name):
            raise SettingError(
                f"The objects were detected with `{name}`, whose polygons a data frame does not hold. Run "
                'geoppd.detect with output="objects.gpkg", and give that path.'
            )


def _read_labels_for(
    recorded: Path | None, labels: LayerSource, options: dict[str, Any]
) -> list[LabelledImage]:
    """Labels stay on their own image if they have one, since the result may come from a resampled copy."""
    if recorded is None:
        return read_labels(labels, **options)
    if _is_folder(labels):
        own = Path(source_name(labels), recorded.name)
        return read_labels(labels, image=own if is_file(own) else recorded, **options)
    with suppress(NoImageError):
        if len(images := read_labels(labels, **options)) == 1:
            return images
    return read_labels(labels, image=recorded, **options)


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and is_folder(Path(source))


def _files_of(images: list[LabelledImage]) -> list[Path]:
    return [file for image in images for file in (*image.files, *image.raster.files)]


def _as_result(frame: gpd.GeoDataFrame) -> Result[DetectionRecord]:
    return Result(read_layer(frame, prefer="objects"), of_frame(frame), None)


def _image_of(result: Result[DetectionRecord], own_files: tuple[Path, ...]) -> Path | None:
    """The image that a result records, where it was or, if the two have moved, beside the result."""
    if not (recorded := recorded_image(result.record)):
        return None
    places = [Path(recorded), *(file.with_name(base_name(recorded)) for file in own_files)]
    return next(
        (place for place in places if all(exists(Path(part)) for part in listed_paths(str(place)))), None
    )


def _find_results(folder: Path, images: list[LabelledImage]) -> list[Path]:
    labels = {file.resolve() for image in images for file in image.files}
    by_stem = defaultdict(list)
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") or part == SET_ASIDE for part in file.relative_to(folder).parts)
        if file.suffix.lower() in FORMATS and not hidden and file.resolve() not in labels:
            by_stem[fold(file.stem)].append(file)
    paths = []
    for image in images:
        name = Path(base_name(image.raster.name))
        found = by_stem[fold(name.stem)] + by_stem[fold(name.name)]
        if len(found) > 1:
            found = [
                path for path in found if recorded_image(read_record(path)) == image.raster.path
            ] or found
        if len(found) != 1:
            problem = (
                f"several results ({found[0]}, {found[1]})" if found else f"no result ({name.stem}.gpkg)"
            )
            raise InputError(
                f"{folder} holds {problem} for {name}. Keep one result there for each labelled image."
            )
        paths.append(found[0])
    return paths


def _compare(image: LabelledImage, result: Result[DetectionRecord], name: str, is_alone: bool) -> Comparison:
    grid, objects = image.raster.grid, result.objects
    made_on = result.record.image if result.record else grid
    shape = made_on.width, made_on.height
    if grid.crs is None and shape != (grid.width, grid.height):
        raise InputError(
            f"{name} was made on an image of {shape[0]} x {shape[1]} px, and the labels on "
            f"{image.raster.name}, of {grid.width} x {grid.height} px. Without a CRS, the two must be the "
            "same."
        )
    marks = Marks(name, centres(objects), "map", objects.crs)
    placed = marks_to_pixels(marks, grid, image.raster.name)
    check_on_image(marks, placed, grid, image.raster.name, what="objects")
    found = _with_positions(objects, placed.xy, image.regions)
    if is_alone and not image.is_vouched:
        check_rest_is_empty(image.points, placed.xy, grid, image.raster.name)
    labels = _label_rows(
        image.points, image.ids, image.only_class if image.classes is None else image.classes
    )
    return _on_surveyed_ground(result, base_name(image.raster.name), grid, found, labels)


def _label_rows(xy: NDArray[np.float64], ids: Any, classes: Any) -> pd.DataFrame:
    names = "" if classes is None else classes
    return pd.DataFrame({"x_px": xy[:, 0], "y_px": xy[:, 1], "id": ids, "class": names, "is_surveyed": True})


def _on_surveyed_ground(
    result: Result[DetectionRecord],
    name: str,
    grid: PixelGrid,
    found: pd.DataFrame,
    labels: pd.DataFrame,
    has_real_pixels: bool = True,
) -> Comparison:
    """Nothing was looked for outside a result's zones or on its exclusions, so nothing there was missed."""
    size = result.record.summary.size if result.record else None
    zone_layer, exclusions = stored_layers(result.record)
    if zone_layer or exclusions:
        is_photo = grid.crs is None and grid.transform == PHOTO_TRANSFORM
        zones = place_zones(zone_layer, exclusions, grid.crs, is_photo, near=grid.transform.c)
        is_found, is_label = (
            zones.members(np.column_stack(grid.to_map(rows["x_px"], rows["y_px"])))[0]
            for rows in (found, labels)
        )
        found, labels = found[is_found], labels.assign(is_surveyed=is_label)
    return Comparison(name, grid, found, labels, size, has_real_pixels)


def _with_positions(objects: gpd.GeoDataFrame, xy: NDArray[np.float64], regions: list[Any]) -> pd.DataFrame:
    columns = pd.DataFrame(objects[[name for name in ("id", "score", "length_px") if name in objects]])
    title = next(
        (title for title in ("class", *objects) if title in objects and fold(str(title)) == "class"), None
    )
    columns["class"] = "" if title is None else as_names(objects[title])
    return columns.assign(x_px=xy[:, 0], y_px=xy[:, 1])[within(regions, xy)]


def _compare_without_image(
    result: Result[DetectionRecord],
    name: str,
    labels: LayerSource,
    *,
    patches: LayerSource | None,
    resolution: str | None,
    class_column: str | None,
    to_fit: bool,
) -> Comparison:
    """The image is not at hand, so the extent of the result and the labels stands in for it."""
    objects, all_marks = result.objects, read_marks(labels, class_column=class_column)
    marks = all_marks[0]
    grid = _recover_grid(objects)
    has_real_pixels = grid is not None
    if len(all_marks) > 1 or (marks.space != "map" and (grid is None or marks.space != "pixels")):
        raise NoImageError(
            f"The labels in {marks.origin} are in the pixels of an image. Give it with --image."
        )
    if grid is None:
        grid = _invent_grid(
            np.concatenate([centres(objects), reproject_xy(marks.xy, marks.crs, objects.crs)]), objects.crs
        )
    if resolution is not None:
        grid = with_resolution(grid, resolution, name)

    found = map_to_pixels(centres(objects), objects.crs, grid)
    points = marks.xy if marks.space == "pixels" else map_to_pixels(marks.xy, marks.crs, grid)
    if len(found) > 1 and len(points) > 1 and not _extents_meet(found, points):
        raise InputError(
            f"The labels in {marks.origin} lie nowhere near the objects in {name}. Give the image with "
            "--image to learn why."
        )
    width, height = np.ceil(np.nanmax(np.vstack([(1, 1), found, points]), axis=0) + 1).astype(int).tolist()
    if has_real_pixels and result.record:
        width, height = result.record.image.width, result.record.image.height
    grid = replace(grid, width=width, height=height)
    patches = marks.patches if patches is None else patches
    placed = place(replace(marks, seen_size=None), grid, name)
    regions = labelled_ground(placed, grid, name, Patches.read(patches), patches is not None, True, to_fit)
    if not regions:
        raise InputError(
            f"None of the patches in {source_name(patches)} lies near the objects or the labels."
        )
    found_rows = _with_positions(objects, found, regions)
    label_rows = _label_rows(placed.xy, placed.ids, placed.classes)[within(regions, placed.xy)]
    return _on_surveyed_ground(result, base_name(name), grid, found_rows, label_rows, has_real_pixels)


def _extents_meet(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    low, high = np.maximum(first.min(0), second.min(0)), np.minimum(first.max(0), second.max(0))
    return bool((low <= high + MAX_LENGTH_PX).all())


def _recover_grid(objects: gpd.GeoDataFrame) -> PixelGrid | None:
    """The placing of the image's pixels, if x_px and y_px still agree with the geometry."""
    xy = centres(objects)
    if {"x_px", "y_px"} <= set(objects.columns):
        known = objects[["x_px", "y_px"]].notna().all(axis=1).to_numpy()
        pixels = objects.loc[known, ["x_px", "y_px"]].assign(one=1).to_numpy(float)
        if len(pixels) > 3:
            origin = xy[known][0]
            fit, _, rank, _ = np.linalg.lstsq(pixels, xy[known] - origin)
            error = np.abs(pixels @ fit + origin - xy[known]).max()
            if rank == 3 and error < 0.1 * np.abs(fit[:2]).max():
                fit[2] += origin
                return PixelGrid(1, 1, Affine(*fit.T.ravel()), objects.crs)
        if objects.crs is None and not np.allclose(pixels[:, :2], np.abs(xy[known]), atol=MAX_LENGTH_PX):
            return None  # A world file with no CRS.
    return PixelGrid(1, 1) if objects.crs is None else None


def _invent_grid(xy: NDArray[np.float64], crs: CRS | None) -> PixelGrid:
    """Pixels of a drone's size from the top left of `xy`. They measure the ground, and no more."""
    step = _STAND_IN_PIXEL_M / (_METRES_PER_DEGREE if crs is not None and crs.is_geographic else 1)
    left, top = (np.nanmin(xy[:, 0]), np.nanmax(xy[:, 1])) if np.isfinite(xy).any() else (0, 0)
    return PixelGrid(1, 1, Affine(step, 0, left - step, 0, -step, top + step), crs)
