"""An image that was found, and the fact that a review keeps of it."""

import math
import zlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import NamedTuple

from geoppd.base.digests import digest, stamp
from geoppd.base.file_names import listed_paths
from geoppd.raster.georeference import with_resolution
from geoppd.raster.mosaic import open_files
from geoppd.raster.source import probe_windows
from geoppd.review.facts import Image


class Found(NamedTuple):
    """An image, and any result of it. The last three are as for a batch's `Entry`."""

    name: str
    path: str
    result: str | None = None
    resolution: str | None = None
    survey: dict[str, str] | None = None
    frame: Sequence[float] | None = None
    members: dict[str, str] | None = None


def output_for(found: Found, taken: set[str]) -> str:
    """Where the result of one of several images goes."""
    parts = [part.replace("*", "") for part in PurePosixPath(found.name).parts if part not in ("/", "..")]
    path = PurePosixPath("results", *(part.replace(":", "") for part in parts))
    names = (path.with_name(path.stem.strip("_- ") or "mosaic"), path, f"{path}-{len(taken)}")
    return next(output for name in names if (output := f"{name}.gpkg").casefold() not in taken)


def describe(found: Found, earlier: Image | None, number: int, output: str) -> Image:
    """Opens the image, unless its files are as they were `earlier`."""
    version = digest(
        [
            found.path,
            found.resolution,
            *map(stamp, (found.members or {}).values() or listed_paths(found.path)),
        ]
    )
    if earlier is not None and earlier.stamp == version[:16]:
        return earlier
    with closing(open_files(found.path)) as source:
        grid = source.header.grid
        # A file that decodes only from the top is sampled there.
        probe = next(probe_windows(grid.window, fractions=[0 if source.header.is_sequential else 0.5]))
        pixels = zlib.crc32(source.read(probe).values.tobytes())
    if found.resolution is not None:
        grid = with_resolution(grid, found.resolution, found.name)
    return Image(
        number,
        found.name,
        found.path,
        output,
        grid.width,
        grid.height,
        list(grid.transform[:6]),
        grid.pixel_size and math.sqrt(math.prod(grid.pixel_size)),
        None if grid.crs is None else grid.crs.name,
        version[:16],
        pixels,
        None if grid.crs is None else grid.crs.to_wkt(),
        grid.bend,
        found.resolution,
        found.survey or {},
        None if found.frame is None else list(found.frame),
        found.members or {},
    )
