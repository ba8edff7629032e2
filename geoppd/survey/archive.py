"""The images in a tree of folders, with the site and date that their paths give."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from geoppd.base.dates import date_in_name, is_year
from geoppd.base.destination import SET_ASIDE
from geoppd.base.file_names import IMAGE_SUFFIXES, is_hidden
from geoppd.base.tables import plain_name
from geoppd.raster.gdal import PROPRIETARY

_SIDECAR = re.compile(
    r"\.(aux\.xml|aux|ovr|msk|prj|wld|rpb|hdr|tfw|tifw|tiffw|jgw|jpgw|jpegw|pgw|pngw|j2w)$", re.I
)
_DATE_FOLDERS = re.compile(r"^(?:[\d_. -]*(?:19|20)\d\d[\d_. -]*/(?:\d\d?/){0,2})+")


@dataclass(frozen=True)
class Entry:
    """An image to process.

    Attributes
    ----------
    image
        Its name in the tables and in the saved state: a path relative to the archive, with forward slashes.
    source
        Its absolute path or its URL, or for a mosaic of many files their `mosaic_path`.
    mirror
        Its place under the folder of results, still with its own suffix.
    options
        Settings of its own, from a manifest.
    survey
        The metadata that a manifest gives it; once the images are settled, all of its metadata.
    origin
        Where those were given, for messages.
    is_named, has_own_site
        Whether a manifest names this very file, and whether it gives the site.
    members
        For a mosaic of many files, the path of each by its name.
    frame
        For a raw drone photo, its `Place`.
    """

    image: str
    source: str
    mirror: PurePosixPath
    site: str
    date: str
    options: dict[str, Any] = field(default_factory=dict)
    origin: str = ""
    is_named: bool = False
    has_own_site: bool = False
    members: dict[str, str] = field(default_factory=dict)
    frame: Sequence[float] | None = None
    survey: dict[str, str] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        return list(self.members.values()) or [self.source]


class PassedOver(NamedTuple):
    file: str
    reason: str


def walk(archive: Path, ours: Container[Path] = ()) -> tuple[list[Entry], list[PassedOver]]:
    """The image files under a folder, in order of path, and everything else with the reason for leaving it out.

    Files that are `ours` are not listed.
    """
    sources, names, passed_over = [], [], []
    for path, reason in _files(archive, archive, set()):
        if path in ours:
            continue
        # A name that is not valid UTF-8 can be neither opened by GDAL nor written in a table.
        shown = path.relative_to(archive).as_posix().encode(errors="replace").decode()
        if reason := reason or _why_not_an_image(path):
            passed_over.append(PassedOver(shown, reason))
        else:
            sources.append(str(path))
            names.append(PurePosixPath(shown))
    found = zip(sources, names, sites_and_dates(names), strict=True)
    return [Entry(str(name), source, name, *visit) for source, name, visit in found], passed_over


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
        if is_hidden(child.name):
            yield path, "hidden"
        elif child.name == SET_ASIDE:
            yield path, "files that were set aside"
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


def _why_not_an_image(path: Path) -> str | None:
    if _SIDECAR.search(path.name):
        return "sidecar"
    return None if path.suffix.lower() in (*IMAGE_SUFFIXES, *PROPRIETARY) else "not an image"


def sites_and_dates(images: Sequence[PurePosixPath]) -> list[tuple[str, str]]:
    """`site_and_date` of each, but 2024.tif among tiles numbered to 9999.tif has no date of its own."""
    shapes = [(image.parent, re.sub(r"\d", "0", image.stem)) for image in images]
    lead: Counter[tuple[PurePosixPath, str]] = Counter()
    for image, shape in zip(images, shapes, strict=True):
        lead[shape] += 1 if is_year(image.stem) or date_in_name(image.stem)[0] else -1
    return [
        site_and_date(image if lead[shape] >= 0 else image.parent / "file")
        for image, shape in zip(images, shapes, strict=True)
    ]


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
