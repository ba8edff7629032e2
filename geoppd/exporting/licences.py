"""The three licences that GBIF and OBIS take, however they are typed."""

import re
from typing import NamedTuple


class Licence(NamedTuple):
    name: str
    title: str
    url: str


LICENCES = {
    "0": Licence(
        "CC0-1.0", "Public Domain (CC0 1.0)", "http://creativecommons.org/publicdomain/zero/1.0/legalcode"
    ),
    "by": Licence(
        "CC-BY-4.0",
        "Creative Commons Attribution (CC-BY) 4.0 License",
        "http://creativecommons.org/licenses/by/4.0/legalcode",
    ),
    "bync": Licence(
        "CC-BY-NC-4.0",
        "Creative Commons Attribution Non Commercial (CC-BY-NC) 4.0 License",
        "http://creativecommons.org/licenses/by-nc/4.0/legalcode",
    ),
}
"""From the freest to the strictest."""

_NAME = re.compile(
    r"(?:cc|(?:https?)?creativecommons(?:org(?:licenses|publicdomain))?)"
    r"(?:(?:0|zero)(?:10)?|(by|bync)(?:40)?)(?:legalcode|international|universal)?"
)


def licence_of(text: str | None) -> Licence | None:
    """None for any other, or another version.

    >>> [each and each.name for each in map(licence_of, ["cc0", "CC BY-NC 4.0", "CC-BY-SA", "CC BY 3.0"])]
    ['CC0-1.0', 'CC-BY-NC-4.0', None, None]
    """
    match = _NAME.fullmatch(re.sub(r"[\W_]", "", (text or "").lower()))
    return match and LICENCES[match[1] or "0"]
