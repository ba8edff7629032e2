"""Lengths as people type them, and the size of the objects to find."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from geoppd.base.errors import SettingError

_METRES_PER_UNIT = {"km": 1000.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
_LENGTH = re.compile(r"(\d+\.?\d*|\.\d+|\d+,\d{1,2}|0,\d+)\s*(km|m|cm|mm|px)")

MAX_SIZE_RATIO = 10
"""The longest length may be this many times the narrowest width."""
MIN_WIDTH_PX = 2
MAX_LENGTH_PX = 1000


class Length(NamedTuple):
    """A length in metres (``unit == "m"``) or in pixels (``unit == "px"``)."""

    value: float
    unit: str

    def __str__(self) -> str:
        return f"{self.value:.10g}{self.unit}"


def parse_length(text: str, name: str) -> Length:
    """Read a positive length with its unit. `name` says which option it is, for messages.

    >>> parse_length("25 cm", "size")
    Length(value=0.25, unit='m')
    """
    match = _LENGTH.fullmatch(str(text).strip().lower())
    if match is None:
        raise SettingError(
            f"{name} {text!r} is not a number with a unit. Add m, cm, mm or px, as in 25cm or 0.25m."
        )
    value, unit = float(match[1].replace(",", ".")), match[2]
    if value == 0:
        raise SettingError(f"{name} {text!r} must be more than zero.")
    if unit == "px":
        return Length(value, "px")
    return Length(round(value * _METRES_PER_UNIT[unit], 12), "m")


class ObjectSize(NamedTuple):
    """The narrowest width and the longest length of an object."""

    width: Length
    length: Length

    @classmethod
    def parse(cls, pair: Sequence[str]) -> ObjectSize:
        if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise SettingError(
                f"size {pair!r} must be the narrowest width and the longest length, as in ('25cm', '45cm')."
            )
        first, second = (parse_length(text, "size") for text in pair)
        if first.unit != second.unit:
            raise SettingError(
                f"size {pair[0]} {pair[1]} mixes pixels and ground units. Use one or the other."
            )
        size = cls(*sorted((first, second)))
        if size.length.value > MAX_SIZE_RATIO * size.width.value:
            raise SettingError(
                f"size {pair[0]} {pair[1]} is too wide a range: the length may be at most {MAX_SIZE_RATIO} "
                "times the width. Count objects of very different sizes in separate runs."
            )
        return size

    def in_pixels(self, metres_per_pixel: float | None) -> tuple[float, float]:
        """Width and length in pixels, checked against the limits."""
        scale = 1.0
        if self.width.unit == "m":
            if metres_per_pixel is None:
                raise SettingError(
                    f"size {self} is on the ground, but the image does not say how large its pixels are. "
                    "Give the size in px, or the pixel size with --resolution."
                )
            scale = 1 / metres_per_pixel
        width, length = self.width.value * scale, self.length.value * scale
        # Map scale factors make a nominal 2 px come out a hair short.
        if width < MIN_WIDTH_PX * 0.99:
            raise SettingError(
                f"size {self}: the narrowest objects would be {width:.2g} px wide, and at least "
                f"{MIN_WIDTH_PX} px are needed. Check the unit, or use a finer image."
            )
        if length > MAX_LENGTH_PX:
            raise SettingError(
                f"size {self}: the longest objects would be {length:.0f} px long, and the limit is "
                f"{MAX_LENGTH_PX} px. Check the unit."
            )
        return width, length

    def __str__(self) -> str:
        return f"{self.width} {self.length}"
