"""A mosaic that is delivered in many files: finding them, and opening them as one image."""

import glob
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from geoppd.base.errors import InputError
from geoppd.base.file_names import IMAGE_SUFFIXES, PATH_SEPARATOR, is_hidden, listed_paths
from geoppd.base.presence import exists, is_folder
from geoppd.raster import gdal
from geoppd.raster.files import open_path
from geoppd.raster.grouping import arrange, data_labels, islands
from geoppd.raster.joining import join
from geoppd.raster.lattice import Tile, is_same_crs, lattices
from geoppd.raster.pieces import is_raw_frame, why_not_imagery
from geoppd.raster.source import Source

__all__ = ["FRAMES_ADVICE", "Grouping", "group_files", "is_raw_frame", "mosaic_path", "why_not_imagery"]

MAX_FILES = 200_000
FRAMES_ADVICE = (
    "Raw drone photos overlap, so each animal is in several of them and their counts cannot be added. Join them "
    "into an orthomosaic first, with OpenDroneMap, Metashape, Pix4D or DJI Terra."
)
_ELSEWHERE = (
    'Name the files of one mosaic, as in "folder/ortho_*.tif", or count each image with `geoppd batch`.'
)


class Grouping(NamedTuple):
    """Files sorted into images.

    Attributes
    ----------
    images
        The files of each image, in order of path. A file that cannot be read or has no position comes alone.
    left_out
        The other files, each with the reason.
    frames
        Those among the images that are raw drone photos.
    """

    images: list[tuple[Path, ...]]
    left_out: dict[Path, str]
    frames: frozenset[Path]


def group_files(paths: Iterable[Path]) -> Grouping:
    """Tell which files form one mosaic: those that meet on one grid of pixels, and agree where they overlap."""
    given = {path.absolute(): path for path in paths}
    mosaics, left_out, failures = arrange(given)
    images = [sorted(tile.piece.path for tile in island) for tiles in mosaics for island in islands(tiles)]
    return Grouping(
        sorted(tuple(map(given.__getitem__, image)) for image in images + [[path] for path in failures]),
        {given[path]: reason for path, reason in sorted(left_out.items())},
        frozenset(given[tiles[0].piece.path] for tiles in mosaics if tiles[0].piece.is_frame),
    )


def mosaic_path(paths: Sequence[Path]) -> str:
    """One string by which `open_raster` opens these files again."""
    first, *others = sorted(path.absolute() for path in paths)
    names = (path.relative_to(first.parent) if path.is_relative_to(first.parent) else path for path in others)
    return PATH_SEPARATOR.join(map(str, (first, *names)))


def open_files(source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Source:
    """Open a file, a URL, a folder, a pattern such as "tiles/*.tif", a `mosaic_path`, or a list of them."""
    if not isinstance(source, str | os.PathLike):
        return _open_list([os.fspath(path) for path in source])
    name = os.fspath(source)
    if gdal.is_remote(name):
        return open_path(name)
    path = Path(name).expanduser().absolute()
    if is_folder(path) and path.suffix.lower() != ".zarr" and not exists(path / "hdr.adf"):
        return _open_mosaic(_images_in(path, name), name, str(path))
    if not exists(path) and PATH_SEPARATOR in name:
        return _open_list(listed_paths(name))
    if not exists(path) and (matches := _matches(name)):
        return _open_mosaic(matches, name, mosaic_path(matches))
    return open_path(name)


def _open_list(names: Sequence[str]) -> Source:
    if len(names) == 1:
        return open_files(names[0])
    if not names:
        raise InputError("The list of images is empty. Check the pattern or the folder that it came from.")
    if address := next(filter(gdal.is_remote, names), None):
        raise InputError(f"{address} is not a file on disk. Download the tiles, or join them in a VRT.")
    paths = []
    for name in names:
        path = Path(name).expanduser().absolute()
        found = _images_in(path, name) if is_folder(path) else [path] if exists(path) else _matches(name)
        if not found:
            raise InputError(f"{name} does not exist. Check the spelling and the folder.")
        paths += found
    # A list made by `glob("*")` holds the world files too.
    sidecars = {path for path in paths if not _is_image(path)} if any(map(_is_image, paths)) else set()
    paths = sorted(set(paths) - sidecars)
    path_of_all = mosaic_path(paths)
    return _open_mosaic(paths, f"{paths[0]} and {len(paths) - 1:,} more", path_of_all)


def _open_mosaic(paths: Sequence[Path], name: str, path: str) -> Source:
    if len(paths) == 1:
        return open_path(paths[0])
    mosaics, left_out, failures = arrange(paths)
    if failures:
        raise next(iter(failures.values()))
    if not mosaics:
        file, reason = next(iter(left_out.items()))
        raise InputError(f"{name} holds no imagery: {file.name}, for one, is left out ({reason}).")
    if len(mosaics) > 1:
        raise InputError(f"{name} is not one mosaic: {_why_apart(mosaics)}")
    (tiles,) = mosaics
    source = open_path(tiles[0].piece.path) if len(tiles) == 1 else join(tiles, name, path)
    source.header = replace(source.header, left_out=tuple(left_out.items()))
    return source


def _why_apart(mosaics: Sequence[Sequence[Tile]]) -> str:
    pieces = [tiles[0].piece for tiles in mosaics]
    if frame := next((piece for piece in pieces if piece.is_frame), None):
        return f"{frame.path.name} is a raw drone photo. {FRAMES_ADVICE} `geoppd batch` counts each photo."
    if photo := next((piece for piece in pieces if not piece.is_placed), None):
        cause = "has no position" if photo.header.grid.bend is None else "is placed by control points or RPCs"
        return f"{photo.path.name} {cause}, so it cannot be joined to the others. {_ELSEWHERE}"
    first, second = (tiles[0] for tiles in sorted(mosaics, key=len, reverse=True)[:2])
    root = Path(os.path.commonpath([first.piece.path, second.piece.path]))
    both = " and ".join(tile.piece.path.relative_to(root).as_posix() for tile in (first, second))
    return f"{both} {_difference(first, second)}. {_ELSEWHERE}"


def _difference(first: Tile, second: Tile) -> str:
    one, other = first.piece.header, second.piece.header
    if not is_same_crs(one.grid.crs, other.grid.crs):
        systems = ("none" if header.grid.crs is None else header.grid.crs.name for header in (one, other))
        return f"have different coordinate systems, or CRSs ({' and '.join(systems)})"
    sides = [math.sqrt(abs(header.grid.transform.determinant)) for header in (one, other)]
    if not math.isclose(*sides, rel_tol=1e-4):
        return f"have different resolutions (pixel sizes of {sides[0]:.5g} and {sides[1]:.5g})"
    if len(list(lattices([first.piece, second.piece]))) > 1:
        return (
            "are not on one grid of pixels, as with separate flights. If they are parts of one flight, "
            "resample them into one file with `gdalwarp`"
        )
    if len(data_labels(first)) != len(data_labels(second)) or (first.band is None) != (second.band is None):
        return "have different bands"
    if one.dtype != other.dtype:
        return f"have different pixel types ({one.dtype} and {other.dtype})"
    if first.band is None and data_labels(first) != data_labels(second):
        return "have different bands"
    if one.dtype.kind == "u" and one.nodata != other.nodata:
        return f"have different nodata values ({one.nodata} and {other.nodata})"
    bands = ", or of bands that their names do not tell (add _red, _nir and so on)" * first.piece.has_one_band
    return f"are of separate flights{bands}: the files overlap, and show the same ground differently"


def _matches(pattern: str) -> list[Path]:
    """Windows' shells leave a pattern to the program."""
    found = islice(glob.iglob(os.path.expanduser(pattern), recursive=True), MAX_FILES)  # noqa: PTH111, PTH207
    return [path.absolute() for path in map(Path, found) if _is_image(path)]


def _images_in(folder: Path, name: str) -> list[Path]:
    images = []
    for count, path in enumerate(_files_in(folder)):
        if count >= MAX_FILES:
            raise InputError(f"{name} holds more than {MAX_FILES:,} files. Name the folder of one mosaic.")
        if _is_image(path):
            images.append(path)
    if not images:
        raise InputError(f"{name} is a folder with no images in it, such as GeoTIFF, JPEG or PNG files.")
    return images


def _files_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.") from error

    walked = set()
    for parent, folders, files in folder.walk(on_error=fail, follow_symlinks=True):
        if parent.resolve() in walked:
            folders.clear()
            continue
        walked.add(parent.resolve())
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield from (parent / name for name in files if not is_hidden(name))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in (*IMAGE_SUFFIXES, *gdal.PROPRIETARY)
