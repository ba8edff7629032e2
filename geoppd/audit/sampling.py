"""`geoppd.audit.sample`: draw the quadrats that a person will count."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import shapely

from geoppd.audit import layer
from geoppd.audit.design import Design, doubts
from geoppd.audit.frame import Sizes, build_frame
from geoppd.audit.interval import LEAST_QUADRATS
from geoppd.audit.site import Site
from geoppd.base.checks import check_whole_number
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import InputError, OutputError, SettingError
from geoppd.base.units import parse_length
from geoppd.vector.layers import LayerSource, files_of, source_name
from geoppd.vector.result import result_file

MOST_QUADRATS = 100_000
MOST_CELLS = 5_000_000
_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet")


def sample(
    result: PathLike,
    output: PathLike,
    *,
    quadrats: int = 30,
    quadrat_size: str | None = None,
    seed: int = 0,
    extend: LayerSource | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Draw a probability sample of quadrats over the ground that a result surveyed, to be counted by eye.

    Parameters
    ----------
    result
        A layer that geoppd wrote.
    output, overwrite
        Where to write the layer `quadrats`, and whether that may replace a file. One that holds counts or
        clicks is never replaced. A GeoPackage also gets an empty layer `clicks`.
    quadrats
        How many to draw. Ground that has room for no more is drawn in full.
    quadrat_size
        The side of every quadrat, with a unit, such as "5m" or "200px". By default it follows from the size and
        density of the objects, and is larger where few were found.
    seed
        The same seed draws the same quadrats.
    extend
        An earlier sample. The output holds it, with its counts and clicks, and `quadrats` more.

    Returns
    -------
    dict
        `output`, `quadrats` (in all), `new_quadrats`, `smallest_side` and `largest_side` of the new ones in
        `unit` ("m" or "px"), `count` (all detections) and `seed`.
    """
    check_whole_number("quadrats", quadrats, LEAST_QUADRATS if extend is None else 1, MOST_QUADRATS)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    path, inputs = Path(output), [result_file(result), *files_of(extend)]
    if path.suffix.lower() not in _SUFFIXES:
        raise OutputError(f"Cannot write quadrats as {path}. End the name in one of {', '.join(_SUFFIXES)}.")
    layer.check_holds_no_counts(path)
    check_destination(path, overwrite=overwrite, inputs=inputs)
    site = Site(result)
    if extend is None:
        rows, sides = _draw(site, _sizes(site, quadrat_size), quadrats, seed, None)
        clicks = np.zeros((0, 2))
    else:
        earlier, clicks = _read_earlier(extend, site), layer.read_clicks(extend, None, site)
        if len(clicks) and path.suffix.lower() != ".gpkg":
            raise OutputError(f"{path} has no place for the clicks of {source_name(extend)}. Write a .gpkg.")
        sizes = Sizes(*earlier.stored["sizes"][-1]) if quadrat_size is None else _sizes(site, quadrat_size)
        new, sides = _draw(site, sizes, quadrats, seed, earlier)
        old = earlier.rows.assign(count=pandas.array(earlier.typed, "Int32"))
        # A GeoPackage takes this column as its key, which the new rows lack.
        rows = pandas.concat([old.drop(columns="fid", errors="ignore"), new], ignore_index=True)
    layer.write_quadrats(path, rows, clicks, overwrite=overwrite, inputs=inputs)
    return {
        "output": str(path),
        "quadrats": len(rows),
        "new_quadrats": len(sides),
        "smallest_side": float(sides.min()),
        "largest_side": float(sides.max()),
        "unit": site.unit,
        "count": len(site.xy),
        "seed": int(seed),
    }


def _sizes(site: Site, quadrat_size: str | None) -> Sizes:
    area = float(shapely.area(site.footprint))
    if quadrat_size is None:
        return Sizes.choose(site.xy, area, site.object_length)
    side = site.length(parse_length(quadrat_size, "quadrat_size"))
    if side < (least := max(site.object_length, math.sqrt(area / MOST_CELLS))):
        raise SettingError(
            f"quadrat_size {quadrat_size} is too small: a quadrat is at least an object long, and the ground has "
            f"at most {MOST_CELLS:,} of them. Give at least {least * 1.01:.3g}{site.unit}, or leave it out."
        )
    # Any square larger than the ground is the same quadrat.
    side = min(side, float(np.ptp(shapely.bounds(site.footprint))))
    return Sizes(side, side, 0)


def _read_earlier(source: LayerSource, site: Site) -> layer.Quadrats:
    earlier = layer.read_quadrats(source, site)
    if len(lost := np.setdiff1d(np.arange(earlier.drawn) + 1, earlier.records["number"])):
        raise InputError(
            f"{source_name(source)} has lost {layer.listed(lost)}, and only a whole sample can be extended. "
            "The same seed draws the same quadrats again."
        )
    return earlier


def _draw(
    site: Site, sizes: Sizes, quadrats: int, seed: int, earlier: layer.Quadrats | None
) -> tuple[pandas.DataFrame, np.ndarray]:
    """The rows of one round, and the side of each one's square."""
    baseline, first, taken = len(site.xy), 1, None
    if earlier is not None:
        first, taken = earlier.drawn + 1, earlier.shapes
        # Edits made while counting are undone, as the estimate compares with what was first detected there.
        baseline += int(earlier.records["detected"].sum()) - int(layer.count_within(taken, site.xy).sum())
    frame = build_frame(site.regions(), site.xy, doubts(site.scores), sizes, taken)
    if not len(frame.area):
        raise InputError("No surveyed ground is left to draw quadrats from. Count those that you have.")
    cells, records = Design(frame, quadrats).draw(np.random.default_rng([seed, first]), baseline, first)
    shapes = frame.shapes(cells)
    stored = np.zeros(len(cells), layer.STORED)
    stored["quadrat"], stored["result"], stored["sizes"] = records, site.identity, sizes
    stored["centre"], stored["area"] = shapely.get_coordinates(shapely.centroid(shapes)), frame.area[cells]
    stored["objects"] = site.checksum
    stored["draw"] = zlib.crc32(stored.tobytes())
    return layer.quadrat_rows(stored, shapes, site), frame.side[cells]
