"""Finding a review's folder, and bringing its facts up to date with the images and results that it is of."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from geoppd.base.destination import PathLike, check_writable, reporting_failure
from geoppd.base.errors import GeoppdWarning, InputError, OutputError
from geoppd.base.file_names import IMAGE_SUFFIXES, base_name
from geoppd.base.presence import exists, is_file, is_folder
from geoppd.raster.gdal import is_remote
from geoppd.raster.mosaic import open_files
from geoppd.review.arranging import new_kind
from geoppd.review.facts import AnyFact, Image, Source
from geoppd.review.journal import Entry, Journal
from geoppd.review.sheet import Sheet
from geoppd.review.sources import Found, describe, output_for
from geoppd.review.work import JOURNAL, OWN_FOLDER, SAVED, Moment, Work

_FIRST_ENTRY_BYTES = 1 << 16
# The folder's other layers have these names.
_RESERVED = ("labels", "squares", "zones", "exclusions")


def absolute(source: PathLike) -> str:
    if is_remote(str(source)):
        raise InputError(
            "A review reads its image again and again, so it must be on disk. Download it first."
        )
    path = Path(source).expanduser()
    # A link to an image keeps its own name and place, where its world file is.
    return str(path.resolve() if is_folder(path) else path.parent.resolve() / path.name)


def review_holding(source: str) -> Path | None:
    """The review whose folder this is, or whose own result."""
    path = Path(source)
    above = [path.parent, *(each.parent for each in path.parents if each.name == "results")]
    folders = [path] if is_folder(path) else above if path.suffix == ".gpkg" else []
    return next((folder for folder in folders if is_file(folder / JOURNAL)), None)


def source_of(folder: Path, *, first: bool = False) -> Source | None:
    """What the review in a folder is of, now or at `first`."""
    return Journal(folder / JOURNAL, _FIRST_ENTRY_BYTES if first else -1).last(Source)


def find_again(source: Source, folder: Path) -> str:
    """Where it was or, if the two were moved together, beside the review's folder."""
    beside = folder.parent / Path(source.path).name
    return str(beside) if exists(beside) and not exists(Path(source.path)) else source.path


def images_for(source: str, image: str | None, folder: Path) -> list[Found]:
    """Those of the source. A review needs only its images, so it goes on if a result that it began with is gone."""
    try:
        found = _find(source, image)
        if len(found) == 1:  # Before any folder is made for it.
            open_files(found[0].path).close()
    except InputError as error:
        images = Journal(folder / JOURNAL)[Image].values() if is_file(folder / JOURNAL) and not image else []
        if not images or not all(exists(Path(each.path)) and each.path != source for each in images):
            raise
        warnings.warn(f"The review goes on with the images that it had. {error}", GeoppdWarning, stacklevel=2)
        return []
    return found


def _find(source: str, image: str | None) -> list[Found]:
    if image is None and Path(source).suffix.lower() in IMAGE_SUFFIXES and is_file(Path(source)):
        return [Found(base_name(source), source)]
    from geoppd.review.finding import find_images  # One image opens sooner without GeoPandas.

    return find_images(source, image)


def choose_folder(source: str, output: PathLike | None) -> Path:
    """Beside the source, where it moves with it, or in the home folder if nothing may be written there."""
    if output is not None:
        if not _is_for(folder := Path(absolute(output)), source, by_name=True):
            raise OutputError(
                f"{output} holds other files, or the review of something else. Name a new folder."
            )
        return folder
    path = Path(source)
    beside = next(each for each in _names(path.parent, source) if _is_for(each, source, by_name=True))
    at_home = next(each for each in _names(Path.home() / "geoppd-reviews", source) if _is_for(each, source))
    if is_file(at_home / JOURNAL):
        return at_home
    try:
        check_writable(beside / JOURNAL if is_file(beside / JOURNAL) else beside)
    except OutputError:
        if is_file(beside / JOURNAL):
            raise
        return at_home
    return beside


def _stem(source: str) -> str:
    name = base_name(source) if is_folder(Path(source)) else Path(base_name(source)).stem
    return re.sub(r'[<>:"|?*\\/]', "", name.encode(errors="replace").decode()).strip("_-. ")[:80] or "image"


def _names(parent: Path, source: str) -> Iterator[Path]:
    yield parent / f"{_stem(source)}-review"
    yield from (parent / f"{_stem(source)}-review-{number}" for number in itertools.count(2))


def _is_for(folder: Path, source: str, *, by_name: bool = False) -> bool:
    if not is_file(folder / JOURNAL):
        with reporting_failure(folder):
            return (
                not exists(folder)
                or is_folder(folder / OWN_FOLDER)
                or (is_folder(folder) and not any(folder.iterdir()))
            )
    if (earlier := source_of(folder, first=True)) is None or earlier.path == source:
        return True
    is_moved = not exists(Path(earlier.path)) or folder.parent == Path(source).parent
    return by_name and is_moved and Path(earlier.path).name == Path(source).name


def open_work(folder: Path, source: str, found: Sequence[Found]) -> Work:
    """With the caller holding the folder's lock."""
    work = Work(Moment(folder))
    if (earlier := work.facts.last(Source)) is None or earlier.path != source:
        name = (
            earlier.name if earlier else _stem(source) + "-objects" * (_stem(source).casefold() in _RESERVED)
        )
        work.add(Entry(put=[Source(0, source, name), *[new_kind(0, "object")] * (earlier is None)]))
    if changed := _changed_images(work, found):
        work.add(Entry(put=changed))
    results = {each.name: each.result for each in found if each.result is not None}
    if results or any(_has_changed(work, sheet) for sheet in work.counted):
        from geoppd.review.importing import catch_up

        work = catch_up(work, results)
    work.tidy()
    return work


def _has_changed(work: Work, sheet: Sheet) -> bool:
    """Whether a result has been written to since the review last wrote its folder."""
    with suppress(OSError):
        result, saved = ((work.folder / name).stat() for name in (sheet.image.output, SAVED))
        return result.st_mtime_ns > saved.st_mtime_ns
    return False


def _place(image: Image) -> tuple[object, ...]:
    return image.width, image.height, image.transform


def _changed_images(work: Work, found: Sequence[Found]) -> list[AnyFact]:
    changed: list[AnyFact] = []
    taken = {sheet.image.output.casefold() for sheet in work.sheets}
    by_name, unread = {sheet.image.name: sheet.image for sheet in work.sheets}, []
    for each in found:
        earlier = by_name.get(each.name) or (
            work.sheets[0].image if len(found) == len(by_name) == 1 else None
        )
        is_alone = len(found) == 1 and not work.sheets
        output = earlier.output if earlier else f"{work.name}.gpkg" if is_alone else output_for(each, taken)
        try:
            image = describe(each, earlier, earlier.id if earlier else len(taken), output)
        except InputError as error:
            if len(found) == 1:
                raise
            unread.append(str(error))
            continue
        if earlier and _place(earlier) != _place(image):
            raise InputError(
                f"{each.name} no longer has the size and place that it had when {work.folder} was begun, so the "
                "marks there do not fit it. Put the earlier image back, or begin a new review with -o FOLDER."
            )
        if earlier and earlier.pixels != image.pixels:
            message = (
                f"The pixels of {each.name} have changed, and its marks and count are of the earlier ones. If it is "
                "another flight, begin a new review with -o FOLDER."
            )
            warnings.warn(message, GeoppdWarning, stacklevel=2)
        taken.add(output.casefold())
        changed += [image] * (image != earlier)
    if not taken:
        raise InputError(unread[0])
    if unread:
        message = f"{len(unread):,} of the images cannot be read, and are left out. {unread[0]}"
        warnings.warn(message, GeoppdWarning, stacklevel=2)
    return changed
