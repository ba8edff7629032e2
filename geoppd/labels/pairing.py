"""Find the image that labels belong to, and the labels that an image has."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.file_names import IMAGE_SUFFIXES, LAYER_SUFFIXES, base_name
from geoppd.base.presence import is_file, is_folder
from geoppd.base.tables import fold
from geoppd.labels.marks import Marks, read_marks
from geoppd.vector.layers import LayerSource, split_layer_name
from geoppd.vector.result import read_record

# In order of preference. A .txt beside an image is more often notes than labels.
_PER_IMAGE_SUFFIXES = (".csv", ".tsv", ".xml", *LAYER_SUFFIXES)


class NoImageError(InputError):
    """Nothing tells which image some labels belong to, or that image is not where it should be."""


class Pair(NamedTuple):
    marks: Marks
    image: Any
    """Anything that `open_raster` takes."""


def pair_with_images(labelled: LayerSource, image: Any, class_column: str | None) -> list[Pair]:
    """Read the labels, and find the image of each set. The arguments are those of `read_labels`."""
    folder = cache(Folder)
    path, image_folder = _as_path(labelled), _as_path(image)
    image, image_folder = (None, image_folder) if image_folder and is_folder(image_folder) else (image, None)

    files: Sequence[tuple[Any, Any]] = [(labelled, image)]
    if path is not None and is_image(path):
        files = [(folder(path.parent).only_labels_of(path), path)]
    elif path is not None and is_folder(path) and image is not None:
        files = [(folder(path).only_labels_of(Path(_name_of(image))), image)]
    elif path is not None and is_folder(path):
        files = folder(path).label_files(folder(image_folder or path))

    pairs = []
    for file, source in files:
        all_marks, label_path = read_marks(file, class_column=class_column), _as_path(file)
        if source is not None:
            own = [Pair(marks, source) for marks in _marks_of(source, all_marks)]
        elif label_path is None:
            raise NoImageError("Labels in a data frame need the image that they were made on. Give `image`.")
        else:
            home = folder(image_folder or label_path.parent)
            own = [Pair(marks, home.image_for(marks, label_path, len(all_marks))) for marks in all_marks]
        for marks, source in own:
            beside = label_path and folder(label_path.parent).patches_of(Path(_name_of(source)))
            pairs.append(Pair(replace(marks, patches=beside) if beside else marks, source))
    return _merge_repeats(pairs)


def _as_path(source: Any) -> Path | None:
    return split_layer_name(source)[0] if isinstance(source, str | os.PathLike) else None


def _name_of(image: Any) -> str:
    """The file name of a path, a dataset or a raster."""
    return base_name(str(image if isinstance(image, str | os.PathLike) else getattr(image, "name", "array")))


def _marks_of(image: Any, all_marks: list[Marks]) -> list[Marks]:
    """The marks of one image. The only set in a file is taken whatever image it names, as names change."""
    name = _name_of(image)
    own = [marks for marks in all_marks if fold(base_name(marks.image or "")) == fold(name)]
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
            if len({_folder_of(first), _folder_of(marks)} - {""}) > 1:
                raise InputError(
                    f"{marks.origin} labels both {first.image} and {marks.image}, and only {image} was "
                    "found. Give the folder that those paths start from with --image."
                )
            parts = [each.classes for each in (first, marks) if each.classes is not None]
            classes = np.concatenate(parts) if parts else None
            marks = replace(first, xy=np.concatenate([first.xy, marks.xy]), classes=classes)
        merged[key] = Pair(marks, image)
    return list(merged.values())


class Folder:
    """The files in a folder, found without regard to case, since labels often come from Windows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            children = sorted(path.iterdir())
        except OSError as error:
            raise InputError(f"Cannot read the folder {path}: {error.strerror}.") from error
        # macOS leaves a hidden ._name beside each file on a shared disk.
        self.files = [file for file in children if file.name[0] != "." and is_file(file)]
        self._by_name = {fold(file.name): file for file in self.files}

    def with_suffix(self, suffixes: Sequence[str]) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def find(self, names: Iterable[str]) -> list[Path]:
        return [self._by_name[fold(name)] for name in names if fold(name) in self._by_name]

    def image_for(self, marks: Marks, labels: Path, sets_in_file: int) -> Path:
        """The image that `marks` name, by its path or, if that has moved, by its file name; else by the stem."""
        if marks.image is not None:
            if (self.path / marks.image).is_file():
                return self.path / marks.image
            if moved := self.find([base_name(marks.image)]):
                return moved[0]
        if sets_in_file == 1 and (same_stem := self.image_of(labels)):
            return same_stem
        wanted = f"The image {marks.image} that {labels} names" if marks.image else f"An image for {labels}"
        raise NoImageError(f"{wanted} is not in {self.path}. Give the image, or its folder, with --image.")

    def image_of(self, labels: Path) -> Path | None:
        """The image that has the same stem as a label file."""
        stem = labels.stem.removeprefix("CellCounter_")
        images = [
            file for file in self.find(stem + suffix for suffix in ("", *IMAGE_SUFFIXES)) if is_image(file)
        ]
        _check_one_image(labels, images)
        return images[0] if images else None

    def labels_of(self, image: Path) -> list[Path]:
        names = [stem + suffix for suffix in _PER_IMAGE_SUFFIXES for stem in (image.name, image.stem)]
        found = self.find([*names, f"CellCounter_{image.stem}.xml", f"CellCounter_{image.name}.xml"])
        # ArcGIS keeps its metadata in image.tif.xml.
        return [file for file in found if fold(file.name) != fold(f"{image.name}.xml")]

    def only_labels_of(self, image: Path) -> Path:
        files = sorted(self.labels_of(image), key=_is_result)
        if not files:
            raise InputError(
                f"There are no labels for {image.name} in {self.path}. Put {image.stem}.csv there, or give "
                "the label file itself."
            )
        return files[0]

    def patches_of(self, image: Path) -> Path | None:
        return next(iter(self.find(f"{image.stem}.patches{suffix}" for suffix in LAYER_SUFFIXES)), None)

    def label_files(self, image_folder: Folder) -> list[tuple[Path, Path | None]]:
        """Each label file with its image, or with None if it names its own images."""
        images = image_folder.with_suffix(IMAGE_SUFFIXES)
        candidates = {image: self.labels_of(image) for image in images}
        drawn = {
            image: [file for file in files if not _is_result(file)] for image, files in candidates.items()
        }
        # A result beside its image counts as corrected labels only where there are no others.
        pairs = self._pair(drawn) or self._collections(candidates) or self._pair(candidates)
        if pairs:
            return pairs
        raise InputError(
            f"{self.path} holds {len(images)} images and no labels for them. Put <stem>.csv beside each "
            "image, or give the label file itself. Folders inside this one are not searched."
        )

    def _pair(self, by_image: dict[Path, list[Path]]) -> list[tuple[Path, Path | None]]:
        owners = defaultdict(list)
        for image, files in by_image.items():
            if files:
                owners[files[0]].append(image)
        if owners and (unlabelled := [image.name for image, files in by_image.items() if not files]):
            _warn_left_out("images that have no label file", unlabelled, self.path)
        used = {file for files in by_image.values() for file in files}
        orphans = [
            file.name for file in self.with_suffix([".csv"]) if file not in used and not _is_result(file)
        ]
        if owners and orphans:
            _warn_left_out("tables that have no image of the same name", orphans, self.path)
        for file, images in owners.items():
            _check_one_image(file, images)
        return [(file, images[0]) for file, images in owners.items()]

    def _collections(self, per_image: dict[Path, list[Path]]) -> list[tuple[Path, Path | None]]:
        """The one file that labels many images, as DotDotGoose and DeepForest keep them."""
        taken = {file for files in per_image.values() for file in files}
        files = self.with_suffix([".pnt"]) or [
            file for file in self.with_suffix([".csv"]) if file not in taken
        ]
        if len(files) > 1:
            raise InputError(
                f"{self.path} holds several label files ({files[0].name}, {files[1].name}), and none is "
                "named after an image. Give the one to use in place of the folder."
            )
        return [(file, None) for file in files]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _check_one_image(labels: Path, images: list[Path]) -> None:
    if len(images) > 1:
        raise InputError(
            f"{labels} could belong to {images[0].name} or to {images[1].name}. Move the other image away."
        )


def _is_result(path: Path) -> bool:
    return read_record(path) is not None


def _warn_left_out(what: str, names: list[str], folder: Path) -> None:
    shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    warnings.warn(f"Left out {what} in {folder}: {shown}.", GeoppdWarning, stacklevel=2)
