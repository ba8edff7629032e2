"""A table that lists images, with their metadata and any settings of their own."""

import math
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from geoppd.base.column_names import IMAGE_COLUMNS
from geoppd.base.dates import read_dates
from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.file_names import without_secrets
from geoppd.base.tables import Table, column_key, fold, plain_name, read_table
from geoppd.detection.config import as_option
from geoppd.detection.settings import METADATA, OPTIONS
from geoppd.survey.archive import Entry, sites_and_dates, walk

_METADATA_COLUMNS = {
    "taxon": ("taxon", "scientific_name", "scientificname", "species"),
    "counted": ("counted", "count_type", "count_unit"),
    "site": ("site", "site_name", "colony", "location"),
    "date": ("date", "survey_date", "flight_date", "year"),
    "observer": ("observer", "observers", "recorded_by", "recordedby"),
    "licence": ("licence", "license"),
}
_NUMBERS = [name for name, option in OPTIONS.items() if option.per_image and option.limits]
_TEXTS = [name for name, option in OPTIONS.items() if option.per_image and not option.limits]
_SIZES = (("size_min", "size_max"), ("min_size", "max_size"))
_URL = re.compile(r"/vsi\w+[/?]|\w\w+://")
_TOTAL = (
    r"(?:(?:grand|sub|overall)[ -]?)?(?:totals?|sum|summe|gesamt|somme|suma|totale|totaal|totalt)\b[^./\\]*"
)


def read_manifest(path: Path) -> list[Entry]:
    """The images of a manifest, in its order. Paths are relative to it, and a blank cell sets nothing."""
    table = read_table(path, needs=[(name,) for name in IMAGE_COLUMNS])
    column = table.first_of(IMAGE_COLUMNS) or "image"
    table = _without_totals(table, column)
    if not len(table):
        raise InputError(f"{path} lists no images. Add a row for each under the header.")
    _warn_of_misspellings(table)
    folder = path.parent
    cells = table.text(column).str.strip('"')
    table.require(cells != "", column, "the path of an image")
    listing = cache(_listing)
    sources = [cell if _URL.match(cell) else str(_locate(folder, cell, listing)) for cell in cells]
    _refuse_repeats(table, sources)
    metadata = _metadata(table)
    sites, dates = metadata.get("site"), metadata.get("date")
    mirrors = _mirrors(sources, folder)
    rows = zip(cells.index, sources, mirrors, sites_and_dates(mirrors), _options(table, folder), strict=True)
    entries = []
    for row, (line, source, mirror, (own_site, own_date), options) in enumerate(rows):
        image = mirror.as_posix() if Path(source).is_relative_to(folder) else without_secrets(source)
        place = own_site if sites is None else sites[row], own_date if dates is None else dates[row]
        entry = Entry(image, source, mirror, *place, options, f"{path}, line {line}", True, sites is not None)
        survey = {name: cells[row] for name, cells in metadata.items() if cells[row]}
        entries += _files_of(replace(entry, survey=survey), has_own_date=dates is not None)
    # A row for a file holds, rather than that for its folder.
    chosen = {entry.source: entry for entry in sorted(entries, key=lambda entry: entry.is_named)}
    return [entry for entry in entries if chosen[entry.source] is entry]


def _metadata(table: Table) -> dict[str, list[str]]:
    columns = {name: table.first_of(titles) for name, titles in _METADATA_COLUMNS.items()}
    return {
        name: read_dates(table, title) if name == "date" else list(map(plain_name, table.text(title)))
        for name, title in columns.items()
        if title is not None
    }


def _without_totals(table: Table, column: str) -> Table:
    """A spreadsheet's rows of sums say so in place of an image, or have none and say so in another cell."""
    if not len(table):
        return table
    images = table.text(column)
    says_total = table.cells.apply(lambda cells: cells.str.fullmatch(_TOTAL, case=False)).any(axis="columns")
    is_total = images.str.fullmatch(_TOTAL, case=False) | (images.eq("") & says_total)
    rows = [
        line for line, name in images[is_total].items() if not (name and (table.path.parent / name).exists())
    ]
    return replace(table, cells=table.cells.drop(index=rows))


def _files_of(entry: Entry, *, has_own_date: bool) -> list[Entry]:
    """A row's file, or the files in its folder."""
    found = walk(Path(entry.source))[0] if os.path.isdir(entry.source) else []  # noqa: PTH112
    mirrors = [entry.mirror / file.mirror for file in found]
    return [
        replace(
            entry,
            image=f"{entry.image}/{file.image}",
            source=file.source,
            mirror=mirror,
            site=entry.site if entry.has_own_site else site,
            date=entry.date if has_own_date else date,
            is_named=False,
        )
        for file, mirror, (site, date) in zip(found, mirrors, sites_and_dates(mirrors), strict=True)
    ] or [entry]


def _warn_of_misspellings(table: Table) -> None:
    known = (*_NUMBERS, *_TEXTS, *METADATA, "observers", "license")
    for title in table.titles:
        if column_key(title) not in known and (close := get_close_matches(column_key(title), known, 1, 0.8)):
            warnings.warn(
                f"{table.path}: the column {title!r} is ignored. Did you mean {close[0]}?",
                GeoppdWarning,
                stacklevel=2,
            )


def _locate(folder: Path, cell: str, listing: Callable[[Path], dict[str, list[str]]]) -> Path:
    """The file that a cell names, allowing for the letter case and the coding of accents of another system."""
    path = Path(os.path.normpath(folder / os.path.expanduser(cell.replace("\\", "/"))))  # noqa: PTH111
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for part in path.parts[1:]:
        alike = listing(found).get(fold(part), [])
        found /= alike[0] if len(alike) == 1 else part
    return found


def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for child in folder.iterdir():
            names.setdefault(fold(child.name), []).append(child.name)
    return names


def _refuse_repeats(table: Table, sources: list[str]) -> None:
    lines: dict[str, int] = {}
    for line, source in zip(table.cells.index, sources, strict=True):
        if (first := lines.setdefault(without_secrets(source), line)) != line:
            raise InputError(
                f"{table.path}: lines {first} and {line} both list {without_secrets(source)}. Delete one of them."
            )


def _mirrors(sources: list[str], folder: Path) -> list[PurePosixPath]:
    """Paths below the manifest's folder, or for the other images, below the folder that they have in common."""
    parts = [
        tuple(unquote(urlsplit(without_secrets(source)).path).replace("\\", "/").split("/"))
        if _URL.match(source)
        else Path(source).parts
        for source in sources
    ]
    inside = [Path(source).is_relative_to(folder) for source in sources]
    far = [each[1:-1] for each, near in zip(parts, inside, strict=True) if not near]
    common = list(takewhile(lambda names: len(set(names)) == 1, zip(*far, strict=False)))
    below = (
        each[len(folder.parts) if near else len(common) + 1 :]
        for each, near in zip(parts, inside, strict=True)
    )
    return [
        PurePosixPath(*([part for part in each if part.strip(".") and part[-1] != ":"] or ["image"]))
        for each in below
    ]


def _options(table: Table, folder: Path) -> list[dict[str, Any]]:
    columns: dict[str, list[Any]] = {name: table.text(name).tolist() for name in _TEXTS if table.has(name)}
    for least, most in filter(lambda pair: table.has(*pair), _SIZES):
        columns["size"] = (table.text(least) + " " + table.text(most)).str.strip().tolist()
    for name in filter(table.has, _NUMBERS):
        numbers = table.numbers(name, allow_blank=True)[:, 0].tolist()
        columns[name] = ["" if math.isnan(x) else int(x) if x.is_integer() else x for x in numbers]
    return [
        {name: as_option(name, cells[row], folder) for name, cells in columns.items() if cells[row] != ""}
        for row in range(len(table))
    ]
