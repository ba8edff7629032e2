"""Find the image that labels belong to, and the labels that an image has."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from geoppd.base.errors import InputError
from geoppd.base.file_names import base_name
from geoppd.base.presence import is_file, is_folder
from geoppd.base.tables import fold
from geoppd.labels.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Folder,
    is_image,
    is_same_image,
    label_folders,
    sibling,
)
from geoppd.labels.formats import read_marks
from geoppd.labels.marks import Marks
from geoppd.vector.layers import LayerSource, split_layer_name

type Listing = Callable[[Path], Folder]


class NoImageError(InputError):
    """Nothing tells which image some labels belong to, or that image is not where it should be."""


class Pair(NamedTuple):
    marks: Marks
    image: Any
    """Anything that `open_raster` takes."""


def pair_with_images(labelled: LayerSource, image: Any, class_column: str | None) -> list[Pair]:
    """Read the labels, and find the image of each set. The arguments are those of `read_labels`."""
    folder = cache(Folder)
    image_folder = _as_path(image)
    image, image_folder = (None, image_folder) if image_folder and is_folder(image_folder) else (image, None)
    pairs = []
    for file, source in _label_files(labelled, image, image_folder, folder):
        all_marks, label_path = read_marks(file, class_column=class_column), _as_path(file)
        if source is not None:
            own = [Pair(marks, source) for marks in _marks_of(source, all_marks)]
        else:
            homes = [image_folder] if image_folder else _homes(label_path)
            own = [
                Pair(
                    marks,
                    _image_for(marks, label_path, [*map(folder, homes)], len(all_marks) == 1, image_folder),
                )
                for marks in all_marks
            ]
        for marks, source in own:
            beside = label_path and folder(label_path.parent).patches_of(Path(name_of(source)))
            pairs.append(Pair(replace(marks, patches=beside) if beside else marks, source))
    return _merge_repeats(pairs)


def _label_files(
    labelled: LayerSource, image: Any, image_folder: Path | None, folder: Listing
) -> Sequence[tuple[Any, Any]]:
    """Each source of labels with its image, or with None if that is still to be found."""
    path = _as_path(labelled)
    if path is not None and path.suffix.lower() in (".yaml", ".yml") and is_file(path):
        path = path.parent  # It describes the YOLO data set around it.
    if path is not None and is_image(path):
        apart = (
            None
            if folder(path.parent).labels_of(path)
            else sibling(path.parent, IMAGE_FOLDERS, LABEL_FOLDERS)
        )
        return [(folder(apart or path.parent).only_labels_of(path), path)]
    if path is None or not is_folder(path):
        return [(labelled, image)]
    if image is not None:
        name = Path(name_of(image))
        places = [path] if folder(path).labels_of(name) else label_folders(path)
        home = next(
            (place for place in places if folder(place).labels_of(name)), places[0] if places else path
        )
        return [(folder(home).only_labels_of(name), image)]

    def files_in(labels: Path) -> Sequence[tuple[Any, Any]]:
        apart = None if folder(labels).images else sibling(labels, LABEL_FOLDERS, IMAGE_FOLDERS)
        return folder(labels).label_files(folder(image_folder or apart or labels))

    if files := files_in(path):
        return files
    if (apart := sibling(path, IMAGE_FOLDERS, LABEL_FOLDERS)) and (files := files_in(apart)):
        return files
    inner = folder(apart or path).folders if apart or sibling(path, LABEL_FOLDERS, IMAGE_FOLDERS) else None
    if files := [
        file for labels in (label_folders(path) if inner is None else inner) for file in files_in(labels)
    ]:
        return files
    raise InputError(
        f"{path} holds {len(folder(image_folder or path).images)} images and no labels for them. Put <stem>.csv "
        "beside each image, or give the label file itself. Of the folders inside it, only images and "
        "labels are searched."
    )


def _homes(labels: Path | None) -> list[Path]:
    """Where the images of a label file may be, the likeliest first."""
    if labels is None:
        raise NoImageError("Labels in a data frame need the image that they were made on. Give `image`.")
    apart = sibling(labels.parent, LABEL_FOLDERS, IMAGE_FOLDERS)
    # COCO keeps the images of annotations/instances_train.json in images/train, or in train.
    part = labels.stem.rpartition("_")[2] or labels.stem
    others = [apart, apart and apart / part, labels.parent / "images"]
    if fold(labels.parent.name) == "annotations":
        others.append(labels.parent.parent / part)
    return [labels.parent, *(place for place in others if place and is_folder(place))]


def _image_for(
    marks: Marks, labels: Path | None, homes: list[Folder], is_alone: bool, given: Path | None
) -> Path:
    """The image that `marks` name, else the one with the file's stem, else the `given` folder as one mosaic."""
    for home in homes if marks.image else ():
        if found := home.image_named(marks.image or ""):
            return found
    for home in homes if is_alone and labels else ():
        if labels and (found := home.image_of(labels)):
            return found
    if given and is_alone and (marks.image is None or marks.result is not None):
        return given
    wanted = (
        f"The image {marks.image} that {marks.origin} names"
        if marks.image
        else f"An image for {marks.origin}"
    )
    raise NoImageError(f"{wanted} is not in {homes[0].path}. Give the image, or its folder, with --image.")


def _as_path(source: Any) -> Path | None:
    return split_layer_name(source)[0] if isinstance(source, str | os.PathLike) else None


def name_of(image: Any) -> str:
    """The file name of a path, a dataset or a raster."""
    return base_name(str(image if isinstance(image, str | os.PathLike) else getattr(image, "name", "array")))


def _marks_of(image: Any, all_marks: list[Marks]) -> list[Marks]:
    """The marks of one image. The only set in a file is taken whatever image it names, as names change."""
    name = name_of(image)
    own = [marks for marks in all_marks if fold(base_name(marks.image or "")) == fold(name)]
    own = own or [marks for marks in all_marks if is_same_image(marks.image or "", name)]
    # a/1.jpg and b/1.jpg are two images, where 1.jpg and C:/survey/1.jpg are two spellings of one.
    if len(set(map(_folder_of, own)) - {""}) > 1:
        folder = fold((_as_path(image) or Path()).absolute().parent.name)
        own = [marks for marks in own if _folder_of(marks) == folder]
    if len(all_marks) > 1 and not own:
        raise InputError(
            f"{all_marks[0].origin} labels {len(all_marks)} images, such as {all_marks[0].image}, and "
            f"none of them is {name}. Check the image's name and folder."
        )
    return own or all_marks


def _folder_of(marks: Marks) -> str:
    return fold(PureWindowsPath(marks.image or "").parent.name)


def _merge_repeats(pairs: list[Pair]) -> list[Pair]:
    """A table can spell the name of one image in several ways, and each part alone would leave objects out."""
    merged: dict[Any, Pair] = {}
    for marks, image in pairs:
        key = image.resolve() if isinstance(image, Path) else id(image)
        if key in merged:
            first = merged[key].marks
            is_one_name = is_same_image(first.image or "", marks.image or "") and first.space != "fractions"
            if len({_folder_of(first), _folder_of(marks)} - {""}) > 1 or not is_one_name:
                raise InputError(
                    f"{marks.origin} labels both {first.image} and {marks.image}, and only {image} was "
                    "found. Give the folder that those paths start from with --image."
                )
            marks = first.joined(marks)
        merged[key] = Pair(marks, image)
    return list(merged.values())
