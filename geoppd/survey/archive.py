"""The images in a tree of folders, with the site and date that their paths give."""

import os
import re
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from geoppd.base.errors import InputError
from geoppd.base.file_names import IMAGE_SUFFIXES
from geoppd.survey.dates import date_in_name, is_year

# These cannot be read, and fail with advice, which is better than leaving a survey out.
_PROPRIETARY_SUFFIXES = (".ecw", ".sid")
_SIDECAR = re.compile(
    r"\.(aux\.xml|aux|ovr|msk|prj|wld|rpb|hdr|tfw|tifw|tiffw|jgw|jpgw|jpegw|pgw|pngw|j2w)$", re.I
)
_DATE_FOLDERS = re.compile(r"^(?:[\d_. -]*(?:19|20)\d\d[\d_. -]*/(?:\d\d?/){0,2})+")
_ELEVATION_WORDS = {"dsm", "dtm", "dem", "chm", "ndsm", "elevation", "height", "heights", "mns", "mnt", "dgm"}
_ELEVATION_NODATA = (-9999, -32767, -32768)
_PICTURE_WORDS = {"hillshade", "preview", "thumbnail"}
_MAKER_TAGS = ("Software", "TIFFTAG_SOFTWARE", "COMMENT")
_SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


@dataclass(frozen=True)
class Entry:
    """An image to process.

    Attributes
    ----------
    image
        Its name in the tables and in the saved state: a path relative to the archive, with forward slashes.
    source
        Its absolute path, or its URL.
    mirror
        Its place under the folder of results, still with its own suffix.
    options
        Settings of its own, from a manifest.
    origin
        Where those were given, for messages.
    """

    image: str
    source: str
    mirror: PurePosixPath
    site: str
    date: str
    options: dict[str, Any] = field(default_factory=dict)
    origin: str = ""


class PassedOver(NamedTuple):
    file: str
    reason: str


def walk(archive: Path, known: Container[str], ours: Container[Path]) -> tuple[list[Entry], list[PassedOver]]:
    """The images under a folder, in order of path, and everything else with the reason for leaving it out.

    Images that are `known` from an earlier run are not opened again. Files that are `ours` are not listed.
    """
    entries, passed_over = [], []
    for path, reason in _files(archive, archive, set()):
        if path in ours:
            continue
        name = path.relative_to(archive).as_posix()
        # A name that is not valid UTF-8 can be neither opened by GDAL nor written in a table.
        shown = name.encode(errors="replace").decode()
        if reason := reason or (None if name in known else _why_not_a_photo(path)):
            passed_over.append(PassedOver(shown, reason))
        else:
            entries.append(
                Entry(shown, str(path), PurePosixPath(shown), *site_and_date(PurePosixPath(shown)))
            )
    return entries, passed_over


def _files(folder: Path, archive: Path, walked: set[Path]) -> Iterator[tuple[Path, str | None]]:
    walked.add(folder.resolve())
    try:
        with os.scandir(folder) as listing:
            children = sorted(listing, key=lambda child: child.name)
    except OSError as error:
        yield folder, f"folder cannot be read: {error.strerror}"
        return
    for child in children:
        path = folder / child.name
        if child.name.startswith(".") or child.name in _SYSTEM_FOLDERS:
            yield path, "hidden"
        elif (
            not path.is_dir()
        ):  # A link that may not be followed is tried as an image, and its failure listed.
            yield path, None if child.is_symlink() or child.is_file() else "not a file"
        elif (real := path.resolve()) in walked or (
            child.is_symlink() and (real.is_relative_to(archive) or archive.is_relative_to(real))
        ):
            yield path, "leads to a folder that is read under another name"
        else:
            yield from _files(path, archive, walked)


def _why_not_a_photo(path: Path) -> str | None:
    if _SIDECAR.search(path.name):
        return "sidecar"
    if path.suffix.lower() not in IMAGE_SUFFIXES + _PROPRIETARY_SUFFIXES:
        return "not an image"
    words = set(_words(path.stem))
    if named := words & _PICTURE_WORDS:
        return f"named as a {min(named)}"
    from geoppd.raster import gdal

    try:
        with gdal.reading(path.name), gdal.open_dataset(str(path)) as dataset:
            tags, bands = dataset.tags(), [tag.name for tag in dataset.colorinterp]
            has_heights = bool(bands) and dataset.dtypes[0] != "uint8" and dataset.nodata in _ELEVATION_NODATA
            words.update(_words(dataset.descriptions[0] or "") if bands else [])
    except InputError, UnicodeError:
        return None  # It is listed as failed, with the cause.
    if any(tags.get(tag, "").lower().startswith(("geoppd", "matplotlib")) for tag in _MAKER_TAGS):
        return "a picture or plot of results"
    words.update(_words(path.parent.name)[-1:])
    if len(bands) - bands.count("alpha") == 1 and (words & _ELEVATION_WORDS or has_heights):
        return "elevation model"
    return None


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def site_and_date(image: PurePosixPath) -> tuple[str, str]:
    """The first folder that is not a date, or else what stands beside a date in the file's name; and the date.

    >>> [site_and_date(PurePosixPath(name)) for name in ("2023/cape/2024-01-05/a.tif", "cape_20240105.tif")]
    [('cape', '2024-01-05'), ('cape', '2024-01-05')]
    >>> site_and_date(PurePosixPath("12/2023/a.tif")), site_and_date(PurePosixPath("2024/01/05/rock/a.tif"))
    (('12', '2023'), ('rock', '2024-01-05'))
    """
    date, _ = date_in_name(image.as_posix())
    folders = image.parts[:-1]
    sites = [date_in_name(folder)[1] for folder in _DATE_FOLDERS.sub("", image.as_posix()).split("/")[:-1]]
    if date_in_name(image.stem)[0]:
        sites.append(date_in_name(image.stem)[1])
    years = list(filter(is_year, (*folders, image.stem)))
    return plain_name(sites[0]).strip("-_. ") if sites else "", date or (years[-1] if years else "")


def plain_name(site: str) -> str:
    """With one coding of accents and spaces, so that a site is the same in every season."""
    return " ".join(unicodedata.normalize("NFC", site).split())


class Sidecars:
    """Finds the files beside an image that can change how it is read, listing each folder only once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def of(self, image: str) -> list[str]:
        path = Path(image)
        if path.parent not in self._folders:
            by_stem: dict[str, list[str]] = {}
            for sibling in path.parent.glob("*"):
                if match := _SIDECAR.search(sibling.name):
                    by_stem.setdefault(sibling.name[: match.start()].casefold(), []).append(str(sibling))
            self._folders[path.parent] = by_stem
        return [
            file
            for name in (path.stem, path.name)
            for file in self._folders[path.parent].get(name.casefold(), [])
        ]
