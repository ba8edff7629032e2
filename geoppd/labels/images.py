"""Images with their labels and the ground that was labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from geoppd.base.errors import InputError
from geoppd.base.presence import is_file, is_folder
from geoppd.labels.classes import Classes, Merge, Names
from geoppd.labels.corrections import corrections_in, record_of, without_earlier_checks
from geoppd.labels.coverage import check_labelled_throughout
from geoppd.labels.fit import Labelled, check_fit
from geoppd.labels.folders import Folder, is_same_image
from geoppd.labels.marks import Marks, Points
from geoppd.labels.pairing import Pair, name_of, pair_with_images
from geoppd.labels.patches import Patches, regions_on_image, to_pixels, within
from geoppd.labels.placement import check_on_image, marks_to_pixels, on_image
from geoppd.labels.tags import NO_TAGS, Tags
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.vector.layers import LayerSource, files_of, source_name

# With more names than this, and more than one for every two labels, a column holds the labels' own names.
_FEW_CLASSES = 8


def _no_points() -> Points:
    return np.zeros((0, 2))


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image, every object in some regions of it, and single facts about the rest.

    Attributes
    ----------
    points
        Shape (n, 2): x and y in pixels, with the first pixel's centre at 0.5, 0.5. All lie within `regions`.
    regions
        Polygons in pixels, which do not overlap and lie on the image. They may include pixels that are not valid,
        and there may be none.
    files
        The label and patch files, which an output must not replace.
    classes
        The class of each of `points`, or "" where none was given. None unless the labels, over all their images,
        have two classes or more; `only_class` then names the one that they have, if any.
    extents
        Shape (n, 2): the width and height of each label's upright box, in pixels. None unless all have one.
    ids
        Each label's `id` or, without one, its place in the file from 1.
    present, present_classes, absent
        Places outside `regions`, shape (k, 2) in pixels, where a person said that there is an object, or is none.
    is_vouched
        Whether the user said that `regions` are complete. If not, they are the whole image, of which only a part
        may be labelled.
    detected_size
        If the labels are a result's objects, the size that it was detected with.
    """

    raster: Raster
    points: Points
    regions: list[shapely.Polygon]
    files: tuple[Path, ...] = ()
    classes: Names | None = None
    only_class: str | None = None
    extents: Points | None = None
    ids: NDArray[Any] | None = None
    present: Points = field(default_factory=_no_points)
    present_classes: Names | None = None
    absent: Points = field(default_factory=_no_points)
    is_vouched: bool = True
    detected_size: Sequence[str] | None = None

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
    merge: Merge | None = None,
    to_fit: bool = True,
    with_unlabelled: bool = False,
) -> list[LabelledImage]:
    """Read labels in any form, open their images, and check that the two fit.

    Parameters
    ----------
    labelled
        A folder of images with their labels, one such image, a label file (a table, a GIS layer, a corrected
        result, or the file of a labelling program), a GeoDataFrame, or x and y in pixels as a DataFrame or an array.
    image
        The image, or a folder of images, where the labels do not lie beside it or name it. Anything that
        `open_raster` takes.
    patches
        Polygons, in any CRS, within which every object is labelled; or "all" for the whole of each image. If they
        have a column `checked`, only those that are count; a column `image` tells which photo each lies on.
    resolution
        The size of a pixel on the ground, such as "2.5cm", for images that do not say.
    classes, class_column
        Keep only these classes; and the column that holds them, if it has an unusual name.
    merge
        New classes with the classes that each takes in, such as ``{"young": ["pup", "weaner"]}``.
    to_fit
        Whether a model will learn from the labels. Of a result, it then learns only what a person changed or
        checked. If not, all of a result counts, and labels without patches must seem to cover their image.
    with_unlabelled
        Also give the images that no patch lies on, last and with no regions.
    """
    given = Patches.read(patches)
    pairs = pair_with_images(labelled, image, class_column)
    pairs += _checked_and_empty(given, pairs, image)
    naming = _name_classes(
        [pair.marks for pair in pairs], classes, merge, may_guess=to_fit and class_column is None
    )
    images, unlabelled, to_check = [], [], []
    for marks, source in pairs:
        own = marks.patches if patches is None else patches
        ground = Patches.read(own) if patches is None else given
        # Closed at once, since a folder can hold more images than a process may keep open.
        with open_raster(source, resolution=resolution) as raster:
            placed = place(marks, raster.grid, raster.name, tags := Tags.of(raster))
        to_check.append(Labelled(raster, placed, tags))
        is_alone = len(pairs) == 1
        regions = labelled_ground(placed, raster.grid, raster.name, ground, own is not None, is_alone, to_fit)
        if to_fit and ground is not None:
            regions = without_earlier_checks(regions, placed, raster)
        record = record_of(marks)
        each = LabelledImage(
            raster,
            placed.xy,
            regions,
            local_files(marks.origin, own),
            detected_size=record.summary.size if record else None,
        )
        each = _with_labels(each, placed, naming, ground, to_fit)
        if regions or len(each.present) or len(each.absent):
            is_vouched = own is not None or (marks.result is None and len(marks.xy) == 0)
            images.append(replace(each, is_vouched=is_vouched))
        elif is_alone or (ground is not None and patches is None):
            raise _nothing_known(marks, ground, raster.name)
        elif with_unlabelled:
            unlabelled.append(each)
    check_fit(to_check)
    if not images:
        raise _nothing_known(pairs[0].marks, given, "any of the images")
    has_labels = any(len(each.points) or len(each.present) or len(each.absent) for each in images)
    if given and given.is_checked is None and not has_labels and any(len(pair.marks.xy) for pair in pairs):
        raise InputError(
            f"None of the labels in {source_name(labelled)} lies in the patches of {given.name}. "
            "Draw the patches around the labels."
        )
    return images + unlabelled


def _checked_and_empty(squares: Patches | None, pairs: list[Pair], image: Any) -> list[Pair]:
    """The images that have no labels because their checked squares hold nothing."""
    has_one_image = image is not None and not any(map(is_folder, files_of(image)))
    homes = {pair.image.parent for pair in pairs if isinstance(pair.image, Path) and is_file(pair.image)}
    if squares is None or has_one_image or not (names := squares.checked_images()):
        return []
    labelled = [name_of(pair.image) for pair in pairs]
    names = [name for name in names if not any(is_same_image(name, other) for other in labelled)]
    found = {home.image_named(name) for home in map(Folder, homes) for name in names}
    return [Pair(Marks(squares.name, _no_points(), "pixels"), path) for path in sorted(filter(None, found))]


def _name_classes(
    all_marks: list[Marks], keep: Sequence[str] | None, merge: Merge | None, *, may_guess: bool
) -> Classes | None:
    for marks in all_marks if keep or merge else ():
        if marks.classes is None and len(marks.xy):
            raise InputError(f"{marks.origin} has no column of classes. Name one with --class-column.")
    naming = Classes.of((marks.classes for marks in all_marks if marks.classes is not None), keep, merge)
    most = max(_FEW_CLASSES, sum(len(marks.xy) for marks in all_marks) / 2)
    return None if may_guess and not (keep or merge) and len(naming.wanted) > most else naming


def place(marks: Marks, grid: PixelGrid, image: str, tags: Tags = NO_TAGS) -> Marks:
    """The marks that lie on the image, in its pixels. It is an error if too few do."""
    if marks.ids is None:
        marks = replace(marks, ids=np.arange(len(marks.xy)) + 1)
    placed = marks_to_pixels(marks, grid, image, tags)
    check_on_image(marks, placed, grid, image, tags)
    placed = placed.subset(on_image(placed.xy, grid))
    return replace(placed, xy=np.clip(placed.xy, 0, (grid.width, grid.height)))


def labelled_ground(
    placed: Marks,
    grid: PixelGrid,
    image: str,
    patches: Patches | None,
    is_vouched: bool,
    is_alone: bool,
    to_fit: bool,
) -> list[shapely.Polygon]:
    """Where every object is taken to be labelled. Without `patches`, `is_vouched` means the whole image."""
    if patches is not None:
        return patches.regions(grid, image, placed.xy, is_alone=is_alone)
    if placed.result is not None and to_fit and not is_vouched:
        return []
    if placed.result is not None and placed.result.footprint is not None:
        return regions_on_image(to_pixels(placed.result.footprint, grid), grid)
    if not (is_vouched or to_fit):
        check_labelled_throughout(placed, placed.xy, grid, image, is_alone=is_alone)
    return regions_on_image(None, grid)


def _with_labels(
    image: LabelledImage, placed: Marks, naming: Classes | None, patches: Patches | None, to_fit: bool
) -> LabelledImage:
    """Share the marks out into the labels of the regions, and the facts outside them."""
    is_wanted, names, wanted = np.ones(len(placed.xy), bool), np.full(len(placed.xy), ""), []
    if naming is not None:
        wanted = naming.wanted
        if placed.classes is not None:
            is_wanted, names = naming.is_wanted(placed.classes), naming.rename(placed.classes)
    is_inside = image.contains(placed.xy)
    # Squares are asked for on top of the clicks so far, where patches are drawn to leave the rest out.
    is_fact = np.full(len(placed.xy), to_fit and patches is not None and patches.is_checked is not None)
    deleted = _no_points()
    if to_fit and placed.result is not None:
        is_fact, deleted = corrections_in(placed, image.raster.grid)
    is_label, is_fact = is_inside & is_wanted, is_fact & ~is_inside
    extents = None if placed.sizes is None else np.abs(placed.sizes[is_label])
    # Tables also give the size of the image as width and height.
    whole = image.raster.grid.width, image.raster.grid.height
    has_extents = extents is not None and len(extents) and ((extents > 0) & (extents < whole)).all()
    return replace(
        image,
        points=placed.xy[is_label],
        classes=names[is_label] if len(wanted) > 1 else None,
        only_class=wanted[0] if len(wanted) == 1 else None,
        extents=extents if has_extents else None,
        ids=None if placed.ids is None else placed.ids[is_label],
        present=placed.xy[is_fact & is_wanted],
        present_classes=names[is_fact & is_wanted] if len(wanted) > 1 else None,
        absent=np.concatenate([deleted[~image.contains(deleted)], placed.xy[is_fact & ~is_wanted]]),
    )


def _nothing_known(marks: Marks, patches: Patches | None, image: str) -> InputError:
    if patches is None:
        return InputError(
            f"{marks.origin} is a result that shows no corrections, and a model cannot learn from its "
            "own detections. Delete false ones and add missed ones in a GIS. Then, or if all are right, give the "
            "ground that you checked with --patches FILE or --patches all."
        )
    if patches.is_checked is not None and not patches.is_checked.any():
        return InputError(
            f"None of the squares in {patches.name} is checked. Put the labels in a square right, set its "
            "`checked` to true, and save the edits."
        )
    return InputError(
        f"None of the patches in {patches.name} lies on {image}. Check which image they were drawn "
        "on, and that their CRS is right."
    )


def local_files(*sources: Any) -> tuple[Path, ...]:
    """Those of `sources` that are files."""
    return tuple(path for path in files_of(sources) if is_file(path))
