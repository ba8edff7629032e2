"""Images with their labels and the ground that was labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from geoppd.base.errors import InputError
from geoppd.base.presence import is_file
from geoppd.labels.marks import Marks, keep_classes
from geoppd.labels.pairing import pair_with_images
from geoppd.labels.placement import (
    check_labelled_throughout,
    patches_to_pixels,
    place_marks,
    regions_on_image,
    within,
)
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.vector.layers import LayerSource, files_of, read_polygons, source_name

WHOLE_IMAGE = "all"
"""As `patches`, says that every object in the image is labelled."""


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image, and every object in some regions of it.

    Attributes
    ----------
    points
        Shape (n, 2): x and y in pixels, with the first pixel's centre at 0.5, 0.5. All lie within `regions`.
    regions
        Polygons in pixels, which do not overlap and lie on the image. Nothing is known about the ground
        outside them. They may include pixels that are not valid.
    files
        The label and patch files, which an output must not replace.
    """

    raster: Raster
    points: NDArray[np.float64]
    regions: list[shapely.Polygon]
    files: tuple[Path, ...] = ()

    def contains(self, xy: ArrayLike) -> NDArray[np.bool_]:
        """Which pixel positions, shape (n, 2), lie on labelled ground."""
        return within(self.regions, xy)


def read_labels(
    labelled: LayerSource,
    *,
    image: Any = None,
    patches: LayerSource | None = None,
    resolution: str | None = None,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    to_fit: bool = True,
) -> list[LabelledImage]:
    """Read labels in any form, and open their images.

    Parameters
    ----------
    labelled
        A folder of images with ``<stem>.csv`` beside each, one such image, a label file (CSV, GIS layer,
        DotDotGoose, ImageJ Cell Counter, a corrected result), a GeoDataFrame, or x and y in pixels as a
        DataFrame or an array.
    image
        The image, or a folder of images, where the labels do not lie beside it or name it. Anything that
        `open_raster` takes.
    patches
        Polygons, in any CRS, within which every object is labelled; or "all" for the whole of each image.
    resolution
        The size of a pixel on the ground, such as "2.5cm", for images that do not say.
    classes, class_column
        Keep only these classes; and the column that holds them, if it has an unusual name.
    to_fit
        Whether a model will learn from the labels. If not, a doubt about how much was labelled only warns.
    """
    pairs = pair_with_images(labelled, image, class_column)
    chosen = keep_classes([pair.marks for pair in pairs], classes)
    given = read_patch_polygons(patches)
    images = []
    for (marks, source), kept in zip(pairs, chosen, strict=True):
        own = marks.patches if patches is None else patches
        polygons = read_patch_polygons(own) if patches is None else given
        # Closed at once, since a folder can hold more images than a process may keep open.
        with open_raster(source, resolution=resolution) as raster:
            points, regions = place_labels(
                marks,
                kept,
                raster.grid,
                raster.name,
                polygons,
                is_whole=own is not None,
                is_alone=len(pairs) == 1,
                to_fit=to_fit,
            )
        if regions:
            images.append(LabelledImage(raster, points, regions, local_files(marks.origin, own)))
        elif patches is None or len(pairs) == 1:
            raise _patches_miss(own, raster.name)
    if not images:
        raise _patches_miss(patches, "any of the images")
    if given is not None and any(len(kept.xy) for kept in chosen) and not any(len(x.points) for x in images):
        raise InputError(
            f"None of the labels in {source_name(labelled)} lies in the patches of {source_name(patches)}. "
            "Draw the patches around the labels."
        )
    return images


def _patches_miss(patches: LayerSource | None, image: str) -> InputError:
    return InputError(
        f"None of the patches in {source_name(patches)} lies on {image}. Check which image they were drawn "
        "on, and that their CRS is right."
    )


def read_patch_polygons(patches: LayerSource | None) -> gpd.GeoDataFrame | None:
    """The polygons, or None for the whole image."""
    if patches is None or (isinstance(patches, str) and patches.lower() == WHOLE_IMAGE):
        return None
    return read_polygons(patches, prefer="patches")


def place_labels(
    marks: Marks,
    kept: Marks,
    grid: PixelGrid,
    name: str,
    patches: gpd.GeoDataFrame | None,
    *,
    is_whole: bool,
    is_alone: bool = True,
    to_fit: bool = False,
) -> tuple[NDArray[np.float64], list[shapely.Polygon]]:
    """The points of `kept` and the labelled regions, in pixels.

    All the `marks`, of whatever class, show whether the labels fit the image and how much of it they cover.
    Without `patches`, `is_whole` says that the user has vouched for the whole image.
    """
    points = place_marks(marks, grid, name)
    if patches is None and not is_whole:
        check_labelled_throughout(marks, points, grid, name, is_alone=is_alone, to_fit=to_fit)
    if kept is not marks:
        points = place_marks(kept, grid, name, may_miss=True)
    area = shapely.box(0, 0, grid.width, grid.height) if patches is None else patches_to_pixels(patches, grid)
    regions = regions_on_image(area, grid)
    return points[within(regions, points)], regions


def local_files(*sources: Any) -> tuple[Path, ...]:
    """Those of `sources` that are files."""
    return tuple(path for path in files_of(sources) if is_file(path))
