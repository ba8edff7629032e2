"""YOLO: a line for each box, outline or oriented box, in fractions of the image. Class names lie elsewhere."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from geoppd.base.errors import InputError
from geoppd.base.presence import is_file
from geoppd.labels.marks import Marks, Points, from_shapes

_NUMBER = rb"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FIRST_LINE = re.compile(rb"(?:#.*\s+)*[\w.+-]+(?:[ \t]+" + _NUMBER + rb"){4,}[ \t]*(?:[\r\n]|$)")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "data.yaml", "dataset.yaml")
_LABEL_FOLDERS = re.compile(r"labels|obj_\w+_data", re.IGNORECASE)
# A box that the edge cuts may have its centre a little beyond it.
_LARGEST_FRACTION = 1.1


def recognises(path: Path, start: bytes) -> bool:
    """An empty .txt is how YOLO says that an image holds nothing."""
    if not start:
        return path.suffix.lower() == ".txt"
    # A title such as "Flight 2 12 05 2024" holds no fraction.
    return bool((first := _FIRST_LINE.match(start)) and re.search(rb"[0-9][.,][0-9]|\s\.[0-9]", first[0]))


def read(path: Path) -> list[Marks]:
    names, has_keypoints = _data_set(path.absolute().parent)
    shapes = []
    for line, text in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not (words := text.partition("#")[0].replace(",", ".").split()):
            continue
        try:
            shapes.append(
                (_class_name(words[0], names), _vertices(np.array(words[1:], float), has_keypoints))
            )
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {str(error)[:200]}. Mend or delete that line.") from error
    return [from_shapes(path, shapes, "fractions", is_turned=True)]


def _class_name(word: str, names: dict[str, str]) -> str:
    if not re.fullmatch(_NUMBER, word.encode()):
        return word
    number = f"{float(word):g}"
    if names and number not in names:
        raise ValueError(
            f"the class is {number}, and the list of names has only {', '.join(list(names)[:20])}"
        )
    return names.get(number, number)


def _vertices(values: Points, has_keypoints: bool) -> Points:
    if len(values) < 4:
        raise ValueError("YOLO needs a class and at least four numbers")
    # Keypoints come in threes after the box, the last of which says whether the point is visible.
    flags = values[6::3] if len(values) % 3 == 1 else values[:0]
    if len(values) < 6 or has_keypoints or (2 in flags and np.isin(flags, (0, 1, 2)).all()):
        vertices = values[:2] + np.outer((-0.5, 0.5), values[2:4])
    else:
        # An odd number at the end is a score.
        vertices = values[: len(values) // 2 * 2].reshape(-1, 2)
    if not np.abs(vertices.mean(axis=0)).max() <= _LARGEST_FRACTION:
        raise ValueError(
            "YOLO's positions are fractions of the image, from 0 to 1, and these are not. A table of pixels needs "
            "a header, such as class,x,y,width,height"
        )
    return vertices


def _data_set(folder: Path) -> tuple[dict[str, str], bool]:
    """The class names by number, and whether lines end in keypoints, from beside the labels or their data set."""
    is_nested = any(_LABEL_FOLDERS.fullmatch(name) for name in folder.parts[-2:])
    above = list(folder.parents)[: 2 * is_nested]
    files = [place / name for place in (folder, *above) for name in _NAME_FILES]
    for file in filter(
        is_file, [*files, *(file for place in above for file in sorted(place.glob("*.y*ml")))]
    ):
        if not file.suffix.endswith("ml"):
            lines = file.read_text(encoding="utf-8-sig").splitlines()
            return _numbered([line for line in lines if line.strip()]), False
        try:
            # This loader builds nothing but text, lists and dicts, so a class called "no" is not taken for False.
            settings = yaml.load(file.read_bytes(), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(
                f"Cannot read the class names in {file}: {' '.join(str(error).split())}."
            ) from error
        if isinstance(settings, dict) and isinstance(settings.get("names"), list | dict):
            return _numbered(settings["names"]), "kpt_shape" in settings
    return {}, False


def _numbered(names: Any) -> dict[str, str]:
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(number): name.strip() for number, name in pairs}
