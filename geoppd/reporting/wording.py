"""Numbers and messages as the page gives them."""

import re
from collections.abc import Callable
from typing import Any

import pandas

from geoppd.base.file_names import base_name

BLANK = "\N{EN DASH}"
_SPACE = "\N{NO-BREAK SPACE}"
# From the first word with a separator in it to the last separator: folders may have any name.
_FOLDERS = re.compile(r"""(?<![^\s("'])[^\s("'/\\]*[/\\](?:.*[/\\])?""", re.DOTALL)


def whole(value: float | None) -> str:
    return BLANK if pandas.isna(value) else f"{value:,.0f}"


def rounded(value: Any) -> str:
    """Three figures, or a whole number.

    >>> rounded(12345.6), rounded(0.012345), rounded(0)
    ('12,346', '0.0123', '0')
    """
    return whole(value) if pandas.isna(value) or abs(value) >= 99.5 else f"{value:.3g}"


def percent(share: Any) -> str:
    """A share that is not quite none or all never reads as if it were.

    >>> percent(0.5), percent(0.9981), percent(0.002), percent(1)
    ('50%', '>99%', '<1%', '100%')
    """
    if pandas.isna(share):
        return BLANK
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 0.9995 else f"{share:.0%}"


def signed(share: Any) -> str:
    """
    >>> signed(0.0312), signed(-0.1), signed(-0.0001)
    ('+3.1%', '\N{MINUS SIGN}10.0%', '+0.0%')
    """
    return BLANK if pandas.isna(share) else f"{share:+z.1%}".replace("-", "\N{MINUS SIGN}")


def area(square_metres: Any) -> str:
    if pandas.isna(square_metres):
        return BLANK
    size, unit = (1e6, "km²") if square_metres >= 1e7 else (1e4, "ha") if square_metres >= 1e4 else (1, "m²")
    return f"{rounded(square_metres / size)}{_SPACE}{unit}"


def counted(number: float, noun: str) -> str:
    return f"{whole(number)} {noun}{'' if number == 1 else 's'}"


def without_folders(message: str, image: str) -> str:
    r"""A message about an image, with each path cut down to its file name.

    >>> without_folders("/home/ann/St. Kilda/a.tif cannot be read: C:\\My data\\b.tif is missing.", "x/a.tif")
    'a.tif cannot be read: b.tif is missing.'
    """
    # A path is taken to end at the image's name, unless what follows leads on to a further folder.
    ending = rf"(?<=[/\\])({re.escape(base_name(image))})(?=$|[:,.)]? (?:[^/\\]*$|[^/\\]*[\s(](?:\w:)?[/\\]))"
    return "".join(_FOLDERS.sub("", piece) for piece in re.split(ending, message))


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (whole, rounded, percent, signed, area, counted, base_name)
}
