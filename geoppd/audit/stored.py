"""The text in the column `design`: all that the estimate needs, where no format can round it and nobody reads it."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from geoppd.audit import first_format
from geoppd.audit.design import record_type
from geoppd.base.errors import InputError

FORMAT_VERSION = 2


def stored_type(classes: Sequence[str]) -> np.dtype:
    return np.dtype(
        [
            ("quadrat", record_type(max(len(classes), 1))),
            ("result", "S8"),  # The identity of its image's result.
            ("objects", "<u4"),  # A checksum of all the objects.
            ("draw", "<u4"),  # Tells one draw of a round from another.
            ("frame", "<u4"),  # Tells whether a later round has the same quadrats to draw from.
            ("looked", "?"),  # Whether weak candidates were sought on all the ground.
            ("batch", "?"),
            ("chosen", "?"),  # Whether the user chose the side.
            ("side", "<f8"),  # Of the smallest square.
            ("centre", "<f8", 2),
            ("area", "<f8"),
        ]
    )


class Decoded(NamedTuple):
    stored: np.ndarray
    classes: list[str]
    first: np.ndarray
    """The rows of the first format as they were, and zeros for the others."""


def encode(stored: np.ndarray, classes: Sequence[str]) -> list[str]:
    names = f":{base64.b64encode(json.dumps(classes).encode()).decode()}" * bool(classes)
    return [f"{FORMAT_VERSION}:{base64.b64encode(row.tobytes()).decode()}{names}" for row in stored]


def decode(texts: Iterable[str], name: str) -> Decoded:
    """Rows of the first format are migrated, so that such a sample can be extended."""
    rows = [_decode_row(text, number, name) for number, text in enumerate(texts, 1)]
    classes = rows[0][1]
    if any(names != classes for _, names in rows):
        raise mixed_samples(name)
    stored, first = np.zeros(len(rows), stored_type(classes)), np.zeros(len(rows), first_format.STORED)
    for index, (row, _) in enumerate(rows):
        (first if row.dtype == first.dtype else stored)[index] = row
    if (is_first := first["quadrat"]["number"] > 0).any():
        stored[is_first] = _migrated(first[is_first])
    return Decoded(stored, classes, first)


def mixed_samples(name: str) -> InputError:
    return InputError(
        f"{name} mixes quadrats of separate samples. Keep one, and add to it with geoppd audit sample --extend."
    )


def _decode_row(text: str, row: int, name: str) -> tuple[np.void, list[str]]:
    version, code, names, *_ = *text.split(":"), "", ""
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise InputError(
            f"{name} is in quadrat format {version}, and this geoppd reads up to {FORMAT_VERSION}. Upgrade geoppd."
        )
    try:
        classes = list(map(str, json.loads(base64.b64decode(names, validate=True)))) if names else []
        kind = first_format.STORED if version == "1" else stored_type(classes)
        (stored,) = np.frombuffer(base64.b64decode(code, validate=True), kind)
    except ValueError, TypeError:
        raise InputError(
            f"Row {row} of {name} has an empty or damaged 'design'. Only quadrats that were drawn at random can "
            "be used: delete any that you added, and keep the columns design, design_2 and so on as they were written."
        ) from None
    return stored, classes


def _migrated(first: np.ndarray) -> np.ndarray:
    """Each round becomes a series. It knew nothing of doubts or weak candidates, and its allowances are kept."""
    stored = np.zeros(len(first), stored_type([]))
    old, new = first["quadrat"], stored["quadrat"]
    for name in ("result", "objects", "draw", "centre", "area"):
        stored[name] = first[name]
    stored["side"], stored["chosen"] = first["sizes"][:, 0], first["sizes"][:, 2] == 0
    for name in ("number", "position", "gap", "first", "drawn", "cells", "closing"):
        new[name] = old[name]
    new["size"], new["rate"], new["series"] = 1 / old["weight"], 1, old["first"]
    new["spread"], new["own"]["tallies"][:, 2], new["own"]["area"] = (
        1 + old["detected"] / 3,
        old["detected"],
        1,
    )
    whole = new["all"]
    whole["tallies"][:, :2], whole["tallies"][:, 2] = np.nan, old["baseline"]
    whole["area"] = old["first"] - 1 + old["drawn"] / old["blind"]
    whole["room"] = np.maximum(old["room"] * (1 / old["blind"] - 1), old["gap"])
    return stored
