"""Which stored bands hold data, and what they are called."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from geoppd.base.errors import SettingError

_COLOURS = ("red", "green", "blue")
NAMES = {*_COLOURS, "nir", "rededge", "coastal", "yellow", "swir", "pan"}
_KNOWN = {*NAMES, "alpha"}
_SYNONYMS = {
    "r": "red",
    "g": "green",
    "b": "blue",
    "gray": "grey",
    "nearinfrared": "nir",
    "nearir": "nir",
    "panchromatic": "pan",
    "transparency": "alpha",
}
_OPAQUE_VALUES = (1, 255, 65535)
# Each band's usual centre and how far a camera's may lie from it, in nanometres.
_WAVELENGTHS = {
    "blue": (475, 30),
    "green": (555, 35),
    "red": (660, 35),
    "rededge": (720, 25),
    "nir": (840, 80),
}


class Band(NamedTuple):
    """A band of data: its number in the file, from 1, and a name such as "red", "nir" or "band 5"."""

    number: int
    name: str


def label_of(colour_tag: str, description: str | None) -> str:
    """What a file says of a band. Writers add colour tags by default, so a description is trusted first."""
    described, tagged = canonical(description or ""), canonical(colour_tag)
    if described in _KNOWN:
        return described
    return tagged if tagged in _KNOWN else (description or "").strip()


def find_alpha(labels: Sequence[str], patches: Iterable[np.ndarray]) -> int | None:
    """The position of the band that holds transparency, if any.

    Tags are not enough: GDAL tags any fourth 8-bit band as alpha, and arrays have no tags. Alpha is one value
    nearly wherever it is not zero, while data varies. `patches` is consumed only as far as needed.
    """
    is_tagged = "alpha" in labels
    if len(labels) == 1 or (not is_tagged and (len(labels) == 3 or labels[-1] in _KNOWN)):
        return None
    position = labels.index("alpha") if is_tagged else len(labels) - 1
    for patch in patches:
        shown = patch[position] > 0
        levels, others = patch[position][shown], np.delete(patch, position, axis=0)[:, shown]
        # A collar or saturated snow is flat in every band, and tells nothing.
        if levels.size and (others != others[:, :1]).any(axis=0).mean() > 0.5:
            opaque = levels.max()
            is_flat = (levels == opaque).mean() > 0.5
            return position if is_flat and (is_tagged or opaque in _OPAQUE_VALUES) else None
        is_tagged |= bool(levels.size) and levels.min() == levels.max() and levels[0] in _OPAQUE_VALUES
    return position if is_tagged else None


def name_bands(labels: Sequence[str], alpha: int | None) -> tuple[Band, ...]:
    """The data bands, named by their labels or else by convention: grey, or red, green, blue and nir."""
    named = {number: label for number, label in enumerate(labels, 1) if number - 1 != alpha}
    given = ["" if label == "alpha" else label for label in named.values()]
    usual = {1: ("grey",), 3: _COLOURS, 4: (*_COLOURS, "nir")}.get(len(given), ())
    if usual and not set(given) & _KNOWN:
        given = list(usual)
    elif len(given) == 4 and set(given[:3]) == set(_COLOURS) and not given[3]:
        given[3] = "nir"
    return tuple(Band(number, name or f"band {number}") for number, name in zip(named, given, strict=True))


def read_descriptions(bands: Sequence[Band]) -> tuple[Band, ...]:
    """Give each colour that no band has to the band whose description says it best.

    >>> [band.name for band in read_descriptions([Band(1, "B2 (490 nm)"), Band(2, "NIR1"), Band(3, "NIR2")])]
    ['blue', 'nir', 'NIR2']
    """
    names = [band.name for band in bands]
    for colour, (centre, reach) in _WAVELENGTHS.items():
        misses = {}
        for position, name in enumerate(names):
            if found := re.search(r"(?<![\d.])[4-9]\d\d(?!\d)", name):
                misses[position] = abs(int(found[0]) - centre)
            elif canonical(re.sub(r"(?i)\b(band|b(?=\d))|reflectance|[^a-z]", "", name) or "-") == colour:
                misses[position] = reach
        if colour not in names and misses and min(misses.values()) <= reach:
            names[min(misses, key=misses.__getitem__)] = colour
    return tuple(band._replace(name=name) for band, name in zip(bands, names, strict=True))


def select_bands(bands: Sequence[Band], wanted: Sequence[int | str], image: str) -> list[int]:
    """Positions in `bands` of band numbers or names, as typed."""
    positions = {canonical(band.name): position for position, band in reversed(list(enumerate(bands)))}
    for position, band in enumerate(bands):
        positions[str(band.number)] = positions[f"band{band.number}"] = position
    offered = ", ".join(f"{band.number} ({band.name})" for band in bands)
    if len(wanted) == 0:
        raise SettingError(f"bands is empty. Choose from {offered}.")
    chosen = []
    for item in wanted:
        position_of_item = positions.get(canonical(str(item)))
        if position_of_item is None:
            raise SettingError(f"{image} has no data band {item!r}. Choose from {offered}.")
        if position_of_item in chosen:
            raise SettingError(f"band {item!r} is given twice. Name each band once.")
        chosen.append(position_of_item)
    return chosen


def canonical(text: str) -> str:
    word = re.sub(r"(?<=\w)[ _-]+", "", text.strip().lower())
    return _SYNONYMS.get(word, word)
