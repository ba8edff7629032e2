"""Where labels and their images lie: side by side, or in the folders that labelling programs export."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.file_names import IMAGE_SUFFIXES, LAYER_SUFFIXES, base_name, is_hidden, listed_paths
from geoppd.base.presence import is_file, is_folder
from geoppd.base.tables import fold
from geoppd.labels.formats import holds_labels
from geoppd.vector.result import read_record

IMAGE_FOLDERS = ("images", "JPEGImages", "img")
LABEL_FOLDERS = ("labels", "Annotations", "ann")

# In order of preference. Files with the last suffixes are as often notes or metadata, so they are looked into.
_SURE_SUFFIXES = (".csv", ".tsv", *LAYER_SUFFIXES)
_UNSURE_SUFFIXES = (".xml", ".json", ".txt", ".xlsx", ".gpx")

type LabelFile = tuple[Path, Path | None]
"""A label file with its image, or with None if it names its own images."""


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def loose_name(name: str) -> str:
    """What stays of an image's name in programs that drop its suffix or, like Label Studio, change it on upload.

    >>> loose_name("/data/upload/3/8f2c01aa-Cape_North.JPG"), loose_name("cape north")
    ('cape_north', 'cape_north')
    """
    # Eight plain digits are more often a date.
    return re.sub(r"^(?!(?:19|20)[0-9]{6})[0-9a-f]{8}-", "", _plain_stem(name))


def is_same_image(first: str, second: str) -> bool:
    """Two uploads of one name are two images, so only one of the names may have changed."""
    return _plain_stem(first) in (_plain_stem(second), loose_name(second)) or loose_name(
        first
    ) == _plain_stem(second)


def _plain_stem(name: str) -> str:
    name = fold(base_name(name))
    return (Path(name).stem if is_image(Path(name)) else name).replace(" ", "_")


def sibling(folder: Path, own: Sequence[str], other: Sequence[str]) -> Path | None:
    """``images/train`` for ``labels/train``, and the like."""
    folder = folder.absolute()
    for place in (folder, folder.parent):
        if fold(place.name) in map(fold, own):
            candidates = (place.with_name(name) / folder.relative_to(place) for name in _spellings(other))
            return next(filter(is_folder, candidates), None)
    return None


def _spellings(names: Sequence[str]) -> list[str]:
    return [spelling for name in names for spelling in (name, name.lower(), name.capitalize())]


def label_folders(root: Path) -> list[Path]:
    """Those of a data set: ``labels``, ``labels/train`` or ``train/labels``, each beside its images."""
    inner = [root, *Folder(root).folders]
    tops = [
        each
        for place in inner
        for each in Folder(place).folders
        if fold(each.name) in map(fold, LABEL_FOLDERS)
    ]
    candidates = [Folder(each) for top in tops for each in (top, *Folder(top).folders)]
    return [
        each.path
        for each in candidates
        if each.with_suffix(_SURE_SUFFIXES + _UNSURE_SUFFIXES)
        and (images := sibling(each.path, LABEL_FOLDERS, IMAGE_FOLDERS))
        and (Folder(images).images or not each.folders)
    ]


class Folder:
    """The files in a folder, found without regard to case, since labels often come from Windows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # macOS leaves a hidden ._name beside each file on a shared disk.
            self._children = sorted(child for child in path.iterdir() if not is_hidden(child.name))
        except OSError as error:
            raise InputError(f"Cannot read the folder {path}: {error.strerror}.") from error
        self.files = list(filter(is_file, self._children))
        self.images = self.with_suffix(IMAGE_SUFFIXES)
        self._by_name = {fold(file.name): file for file in self.files}

    @cached_property
    def folders(self) -> list[Path]:
        return list(filter(is_folder, self._children))

    @cached_property
    def _by_loose_name(self) -> dict[tuple[str, str], list[Path]]:
        """By that and the suffix, which is "" for any image."""
        files = defaultdict(list)
        for file in self.files:
            files[loose_name(file.stem), "" if is_image(file) else file.suffix.lower()].append(file)
        return dict(files)

    def with_suffix(self, suffixes: Sequence[str]) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def find(self, names: Iterable[str]) -> list[Path]:
        return [self._by_name[fold(name)] for name in names if fold(name) in self._by_name]

    def image_named(self, name: str) -> Path | None:
        """The image at a path from here or, if that has moved, the one with its file name."""
        # A mosaic of many files is named by its folder, or by a list of them.
        first = self.path / listed_paths(name)[0]
        if first.is_file() or (first.is_dir() and Path(name).is_absolute()):
            return self.path / name
        found = list(filter(is_image, self.find([base_name(name)]))) or self._loosely(name, "")
        return found[0] if len(found) == 1 else None

    def image_of(self, labels: Path) -> Path | None:
        """The image that has the same stem as a label file."""
        stem = labels.stem.removeprefix("CellCounter_")
        images = list(filter(is_image, self.find(stem + suffix for suffix in ("", *IMAGE_SUFFIXES))))
        _check_one_image(labels, images := images or self._loosely(stem, ""))
        return images[0] if images else None

    def _loosely(self, name: str, suffix: str) -> list[Path]:
        alike = self._by_loose_name.get((loose_name(name), suffix), [])
        return [file for file in alike if is_same_image(file.stem, name)]

    def labels_of(self, image: Path) -> list[Path]:
        stems = image.name, image.stem, f"CellCounter_{image.stem}", f"CellCounter_{image.name}"
        found = self.find(stem + suffix for suffix in _SURE_SUFFIXES + _UNSURE_SUFFIXES for stem in stems)
        found = found or self._loosely(image.name, ".txt")
        # ArcGIS keeps its metadata in image.tif.xml.
        found = [file for file in found if fold(file.name) != fold(f"{image.name}.xml")]
        return [file for file in found if file.suffix.lower() in _SURE_SUFFIXES or holds_labels(file)]

    def only_labels_of(self, image: Path) -> Path:
        """The image's own label file, or else the one that labels all the images here."""
        files = sorted(self.labels_of(image), key=_is_result) or self._collections()
        if len(files) == 0 or (len(files) > 1 and not self.labels_of(image)):
            raise InputError(
                f"There are no labels for {image.name} in {self.path}. Put {image.stem}.csv there, or give "
                "the label file itself."
            )
        return files[0]

    def patches_of(self, image: Path) -> Path | None:
        return next(iter(self.find(f"{image.stem}.patches{suffix}" for suffix in LAYER_SUFFIXES)), None)

    def label_files(self, image_folder: Folder) -> list[LabelFile]:
        """Those for the images in `image_folder`."""
        candidates = {image: self.labels_of(image) for image in image_folder.images}
        drawn = {
            image: [file for file in files if not _is_result(file)] for image, files in candidates.items()
        }
        if pairs := self._pair(drawn):
            return pairs
        taken = {file for files in candidates.values() for file in files}
        files = [file for file in self._collections() if file not in taken]
        if len(files) > 1:
            raise InputError(
                f"{self.path} holds several label files ({files[0].name}, {files[1].name}), and none is "
                "named after an image. Give the one to use in place of the folder."
            )
        # A result beside its image counts as corrected labels only where there are no others.
        return [(file, None) for file in files] or self._pair(candidates)

    def _pair(self, by_image: dict[Path, list[Path]]) -> list[LabelFile]:
        owners = defaultdict(list)
        for image, files in by_image.items():
            if files:
                owners[files[0]].append(image)
        if owners and (unlabelled := [image.name for image, files in by_image.items() if not files]):
            _warn_left_out("images that have no label file", unlabelled, self.path)
        used = {file for files in by_image.values() for file in files}
        spare = [
            file
            for file in self.with_suffix(list({file.suffix.lower() for file in owners}))
            if file not in used
        ]
        if orphans := [file.name for file in spare if _is_drawn(file)]:
            _warn_left_out("label files that have no image of the same name", orphans, self.path)
        for file, images in owners.items():
            _check_one_image(file, images)
        return [(file, images[0]) for file, images in owners.items()]

    def _collections(self) -> list[Path]:
        """The files that could label many images, as DotDotGoose, DeepForest and COCO keep them."""
        files = self.with_suffix([".pnt"]) or self.with_suffix([".csv", ".tsv", ".json", ".xlsx"])
        files = [file for file in files if not self._by_loose_name.get((loose_name(file.stem), ""))]
        # Where the only table is not labels, reading it says why.
        return list(filter(_is_drawn, files)) or [file for file in files if file.suffix.lower() == ".csv"][:1]


def _check_one_image(labels: Path, images: list[Path]) -> None:
    if len(images) > 1:
        raise InputError(
            f"{labels} could belong to {images[0].name} or to {images[1].name}. Move the other image away."
        )


def _is_result(path: Path) -> bool:
    return read_record(path) is not None


def _is_drawn(path: Path) -> bool:
    return ".patches." not in fold(path.name) and not _is_result(path) and holds_labels(path)


def _warn_left_out(what: str, names: list[str], folder: Path) -> None:
    shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    warnings.warn(f"Left out {what} in {folder}: {shown}.", GeoppdWarning, stacklevel=2)
