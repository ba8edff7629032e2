"""Dates as people type them, or put them in the name of a file."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache

from dateutil import parser

from geoppd.base.errors import InputError, SettingError
from geoppd.base.tables import Table

_YEAR = r"(?:19|20)\d\d"
_IN_NAME = re.compile(rf"(?<!\d)({_YEAR})([-_. /]?)(\d\d)\2(\d\d)(?:(?!\d)|(?=\d{{4}}(?:\d\d)?(?!\d)))")
_TIME = re.compile(r"(?<=\d\d)\.?[T ,]+\d{1,2}[:.]\d\d.*")
_YEAR_LAST = re.compile(rf"(\d\d?) ?([-./]) ?(\d\d?) ?[-./] ?(\d\d|{_YEAR})")
_SPREADSHEET_DAY = re.compile(r"([2-6]\d{4})(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def date_in_name(name: str) -> tuple[str, str]:
    """The last date in a name or path that runs year, month, day, or "" if none; and what is left of the name.

    >>> date_in_name("cape_20240105_rgb"), date_in_name("IMG_20241399")
    (('2024-01-05', 'cape__rgb'), ('', 'IMG_20241399'))
    """
    for match in reversed(list(_IN_NAME.finditer(name))):
        if found := _iso(match[1], match[3], match[4]):
            return found, name[: match.start()] + name[match.end() :]
    return "", name


def is_year(text: str) -> bool:
    return re.fullmatch(_YEAR, text) is not None


def read_date(text: str) -> str:
    """One date as YYYY-MM-DD, or YYYY where only the year is given.

    >>> read_date("5 Jan 2024"), read_date("31.1.24"), read_date("1/31/2024")
    ('2024-01-05', '2024-01-31', '2024-01-31')
    """
    possible = sorted(set(_readings(text).values()))
    if len(possible) != 1:
        problem = (
            f"could be {' or '.join(possible)}" if possible else "is not a day of the calendar, or a year"
        )
        raise SettingError(f"The date {text!r} {problem}. Write it as YYYY-MM-DD.")
    return possible[0]


def read_dates(table: Table, column: str) -> list[str]:
    """A column as YYYY-MM-DD, or YYYY where only the year is given, or "" where it is blank.

    Whether the day or the month comes first is decided for the whole column, and never guessed.
    """
    cells = table.text(column).str.strip("'")
    readings = list(map(cache(_readings), cells))
    table.require([bool(each) for each in readings], column, "a date such as 2024-01-31")
    orders = {"dmy", "mdy", "ymd"}
    for line, each in zip(cells.index, readings, strict=True):
        orders &= orders if "" in each else set(each)
        if not orders:
            raise InputError(
                f"{table.path}, line {line}: {cells[line]!r} has its day and month in another order than the "
                "dates above it. Write the dates as YYYY-MM-DD."
            )
    dates = []
    for line, each in zip(cells.index, readings, strict=True):
        possible = sorted({day for order, day in each.items() if order in orders or not order})
        if len(possible) > 1:
            raise InputError(
                f"{table.path}, line {line}: the date {cells[line]!r} could be {' or '.join(possible)}. "
                "Write the dates as YYYY-MM-DD."
            )
        dates.append(possible[0])
    return dates


def _readings(text: str) -> dict[str, str]:
    """What a cell means in each order of day, month and year; under "" if the order does not matter."""
    if not text or is_year(text):
        return {"": text}
    if match := _SPREADSHEET_DAY.fullmatch(text):
        return {"": str(_SPREADSHEET_EPOCH + timedelta(int(match[1])))}
    text = _TIME.sub("", text)
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, last = match.groups()
        found = {"dmy": _iso(last, second, first)}
        # Nobody puts the month first between dots, or a short year first except between dashes.
        if mark != ".":
            found["mdy"] = _iso(last, first, second)
        if mark == "-" and len(first) == len(last) == 2:
            found["ymd"] = _iso(first, second, last)
        return {order: day for order, day in found.items() if day}
    # Only a leading year or a month's name fixes the order. A missing part would come from the default.
    with suppress(ValueError, OverflowError):
        plain = re.sub("[_.:]", " ", text)
        (day,) = {parser.parse(plain, default=datetime(2000 + n, n, n), ignoretz=True).date() for n in (1, 3)}
        return {"": str(day)} if re.search(f"^{_YEAR}|[A-Za-z]{{3}}", text) else {}
    return {}


def _iso(year: str, month: str, day: str) -> str:
    with suppress(ValueError):
        return str(date.strptime(f"{year} {month} {day}", "%Y %m %d" if len(year) == 4 else "%y %m %d"))
    return ""
