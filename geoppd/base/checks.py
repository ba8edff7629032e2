"""Refusing an option that is out of range."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from geoppd.base.errors import SettingError

# Low and high, for an option and for a model's file alike.
THRESHOLDS = (0.001, 1000)
OVERLAPS = (0, 0.99)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SettingError(f"{name} {value!r} is not one of: {', '.join(choices)}.")


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise SettingError(f"{name} {value!r} must be a number from {low:g} to {high:g}.")


def check_whole_number(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SettingError(f"{name} {value!r} must be a whole number from {low:,} to {high:,}.")
