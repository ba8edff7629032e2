"""The files of an archive as images: the tiles and band files of one flight become one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

import msgspec

from geoppd.base.destination import staged
from geoppd.base.digests import digest, stamp
from geoppd.base.errors import InputError
from geoppd.base.tables import fold
from geoppd.detection.fingerprints import maker_digest
from geoppd.raster.bands import NAMES, canonical
from geoppd.raster.gdal import is_remote
from geoppd.raster.mosaic import group_files, mosaic_path, why_not_imagery
from geoppd.raster.pieces import read_piece
from geoppd.survey.archive import Entry, PassedOver, Sidecars
from geoppd.survey.places import place_of_frame
from geoppd.survey.state import STATE_FOLDER

# Words by which a path tells one file of a flight from another. The first kind names no site even as a folder.
_PART = re.compile(
    r"(?:tiles?|ortho[a-z]*|mosaics?|bands?|parts?|rows?|cols?|merged|reflectance|indices|odm|edge)\d*"
)
_POSITION = re.compile(r".*\d.*|..?|(?:north|south)?(?:east|west)?")
_TILE_ENDING = re.compile(r"(?:[\W_]+|^)tiles?[\W_\d]*$", re.IGNORECASE)

type _Visit = tuple[str, str, str]


class _Grouping(msgspec.Struct):
    """What was found of some files, each given by its place in their list."""

    images: list[list[int]]
    left_out: dict[int, str]
    frames: dict[int, list[float]]


class Flights:
    """Groups files. What it found is kept with the results, so that a rerun opens only what has changed."""

    def __init__(self, results: Path) -> None:
        self._path = results / STATE_FOLDER / "groups.json"
        self._sidecars = Sidecars()
        self._earlier: dict[str, _Grouping] = {}
        self._found: dict[str, _Grouping] = {}
        with suppress(OSError, ValueError):
            self._earlier = msgspec.json.decode(self._path.read_bytes(), type=dict[str, _Grouping])

    def save(self) -> None:
        if self._found != self._earlier:
            with staged(self._path) as temporary:
                temporary.write_bytes(msgspec.json.encode(self._found))

    def join(self, entries: Sequence[Entry]) -> tuple[list[Entry], list[PassedOver]]:
        """The images, in the order of their first files, and the files that are no image or part of one."""
        order = {entry.image: place for place, entry in enumerate(entries)}
        images = [[entry] for entry in entries if is_remote(entry.source)]
        visits, passed_over = _visits([entry for entry in entries if not is_remote(entry.source)])
        for files in visits:
            grouping = self._grouping(files)
            for image in grouping.images:
                images.append([replace(files[n], frame=grouping.frames.get(n)) for n in sorted(image)])
            passed_over += [PassedOver(files[n].image, reason) for n, reason in grouping.left_out.items()]
        images.sort(key=lambda members: order[members[0].image])
        joined = [_as_one(members) for members in images]
        names = Counter(entry.image for entry in joined)
        return [_after_first(entry) if names[entry.image] > 1 else entry for entry in joined], passed_over

    def _grouping(self, entries: Sequence[Entry]) -> _Grouping:
        files = [
            file for entry in entries for file in (entry.source, *sorted(self._sidecars.of(entry.source)))
        ]
        key = digest([maker_digest(), files, [*map(stamp, files)], [entry.is_named for entry in entries]])
        self._found[key] = self._earlier.get(key) or _group(entries)
        return self._found[key]


def _group(entries: Sequence[Entry]) -> _Grouping:
    places = {Path(entry.source): place for place, entry in enumerate(entries)}
    images, left_out, frames = group_files(places)
    # A manifest may ask for what is otherwise taken for an elevation model or a preview.
    wanted = {path for path in left_out if entries[places[path]].is_named and why_not_imagery(path)}
    return _Grouping(
        [[places[path] for path in image] for image in (*images, *zip(sorted(wanted)))],
        {places[path]: reason for path, reason in left_out.items() if path not in wanted},
        {places[path]: list(place_of_frame(path)) for path in frames},
    )


def _visits(entries: Sequence[Entry]) -> tuple[list[list[Entry]], list[PassedOver]]:
    """Sets of files that may be of one flight: they have the same site, date and settings.

    A file with no site or no date goes with those that have one, if there is just one to choose. A VRT goes with
    the files that it reads.
    """
    keys = {entry.source: (_site_of_flight(entry), entry.date, repr(entry.options)) for entry in entries}
    sites: dict[tuple[str, str], set[str]] = defaultdict(set)
    dates: dict[tuple[str, str], set[str]] = defaultdict(set)
    for site, date, options in keys.values():
        sites[date, options].update(filter(None, [site]))
        dates[site, options].update(filter(None, [date]))
    for source, (site, date, options) in keys.items():
        keys[source] = site or _only(sites[date, options]), date or _only(dates[site, options]), options
    views = {entry.source: _sources(entry) for entry in entries if entry.source.lower().endswith(".vrt")}
    real = (
        {Path(source).resolve(): key for source, key in keys.items() if source not in views} if views else {}
    )
    visits: dict[_Visit, list[Entry]] = defaultdict(list)
    passed_over = []
    for entry in entries:
        homes = {real[file] for file in views.get(entry.source, ()) if file in real}
        if len(homes) > 1:
            passed_over.append(
                PassedOver(entry.image, "a VRT of several sites or dates, which are each counted")
            )
        elif homes and (home := homes.pop())[2] == keys[entry.source][2]:
            visits[home].append(entry)
        else:
            visits[keys[entry.source]].append(entry)
    return list(visits.values()), passed_over


def _only(values: set[str]) -> str:
    return min(values) if len(values) == 1 else ""


def _sources(view: Entry) -> list[Path]:
    try:
        return [file.resolve() for file in read_piece(Path(view.source)).header.files[1:]]
    except InputError:
        return []


def _site_of_flight(entry: Entry) -> str:
    """The site, without what a path adds to it for each file: cape_20240105_r0c1.tif is of the site "cape"."""
    if entry.has_own_site:
        return fold(entry.site)
    words = re.findall(r"[^\W_]+", fold(entry.site))
    named = [
        word for word in words if not (_PART.fullmatch(word) or (len(word) > 2 and canonical(word) in NAMES))
    ]
    if not any(fold(entry.site) in fold(folder) for folder in entry.mirror.parts[:-1]):
        return " ".join(word for word in named if not _POSITION.fullmatch(word))
    # A folder is the user's choice of site, unless it is one for a band or for tiles, as in 18/4012/977.png.
    is_numbered = not entry.date and all(map(str.isdigit, entry.mirror.with_suffix("").parts))
    is_for_parts = named != words and all(map(str.isdigit, named))
    return "" if is_numbered or is_for_parts else " ".join(words)


def _as_one(members: Sequence[Entry]) -> Entry:
    """Named after what its files' names share, as in cape/tile_*.tif, and written to cape/tile.gpkg."""
    first = members[0]
    if len(members) == 1:
        return first
    folder = PurePosixPath(*_shared_start(entry.mirror.parts[:-1] for entry in members))
    start = _shared_words(entry.mirror.stem for entry in members)
    suffix = first.mirror.suffix if len({entry.mirror.suffix for entry in members}) == 1 else ""
    below = "" if all(entry.mirror.parent == folder for entry in members) else "**/"
    sites = {entry.site for entry in members if _site_of_flight(entry)} or {entry.site for entry in members}
    return replace(
        first,
        image=(folder / f"{below}{start}*{suffix}").as_posix(),
        source=mosaic_path([Path(entry.source) for entry in members]),
        mirror=folder / f"{start.strip('-_. ') or 'mosaic'}.tif",
        site=_only(sites) if len(sites) == 1 else _TILE_ENDING.sub("", _shared_words(sites)).strip("-_. "),
        date=max(entry.date for entry in members),
        members={entry.image: entry.source for entry in members},
    )


def _after_first(entry: Entry) -> Entry:
    """For mosaics whose files' names do not tell them apart."""
    if not entry.members:
        return entry
    return replace(entry, image=f"{next(iter(entry.members))} and {len(entry.members) - 1} more")


def _shared_words(names: Iterable[str]) -> str:
    return "".join(_shared_start(re.split(r"([\W_]+)", name) for name in names))


def _shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    return [
        items[0] for items in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))
    ]
