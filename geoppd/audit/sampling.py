"""`geoppd.audit.sample`: draw the quadrats that a person will count."""

import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.audit import layer
from geoppd.audit.counts import read_clicks
from geoppd.audit.design import Design
from geoppd.audit.frame import Frame, Sheet, build_frame
from geoppd.audit.interval import LEAST_QUADRATS
from geoppd.audit.marks import DETECTED
from geoppd.audit.quadtree import only_polygons
from geoppd.audit.second_look import Look, look_again
from geoppd.audit.site import points_inside
from geoppd.audit.stored import stored_type
from geoppd.audit.subject import Subject
from geoppd.base.checks import check_whole_number
from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import InputError, OutputError, SettingError
from geoppd.base.parts import release_memory
from geoppd.base.units import parse_length
from geoppd.vector.layers import LayerSource, files_of, reproject, source_name
from geoppd.vector.result import result_file

MOST_QUADRATS = 100_000
MOST_CELLS = 5_000_000
_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet")
_USUAL, _A_SITE, _A_RARE_CLASS, _MOST_BY_DEFAULT = 30, 15, 10, 300
_RARE = 0.2


def sample(
    result: PathLike,
    output: PathLike,
    *,
    quadrats: int | None = None,
    quadrat_size: str | None = None,
    seed: int = 0,
    extend: LayerSource | None = None,
    image: Any = None,
    second_look: bool = True,
    overwrite: bool = False,
    progress: Callable[[float, int], None] | None = None,
) -> dict[str, Any]:
    """Draw a probability sample of quadrats over the ground that was surveyed, to be counted by eye.

    Parameters
    ----------
    result
        A layer that geoppd wrote, or the folder of a batch's results.
    output, overwrite
        Where to write the layer `quadrats`, and whether that may replace a file. One that holds counts or
        clicks is moved to `set-aside/`. A GeoPackage also gets an empty layer `clicks`.
    quadrats
        How many to draw. By default 30, or 15 for each site and date of a batch, and 10 more for each rare class,
        up to 300. Ground that has room for no more is drawn in full.
    quadrat_size
        The side of every quadrat, with a unit, such as "5m" or "200px". By default it follows from the size and
        density of the objects, and the ground between them is in large blocks.
    seed
        The same seed draws the same quadrats.
    extend
        An earlier sample. The output holds it, with its counts and clicks, and `quadrats` more.
    image
        The image, if it is neither where it was nor beside the result.
    second_look
        Detect again with a lower threshold, to send quadrats where objects may have been missed. It takes about
        as long as the detection did.
    progress
        Called during that with the share done and the candidates so far.

    Returns
    -------
    dict
        `output`, `quadrats` (in all), `new_quadrats`, `smallest_side` and `largest_side` of the new ones in
        `unit` ("m" or "px"), `count` (all detections), `seed`, and `second_look`: whether every image had one.
        With classes, `columns` names the column to fill in for each.
    """
    if quadrats is not None:
        check_whole_number("quadrats", quadrats, LEAST_QUADRATS if extend is None else 1, MOST_QUADRATS)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    path, inputs = Path(output), [result_file(result), *files_of(extend)]
    if path.suffix.lower() not in _SUFFIXES:
        raise OutputError(f"Cannot write quadrats as {path}. End the name in one of {', '.join(_SUFFIXES)}.")
    if image is not None and inputs[0].is_dir():
        raise SettingError(f"--image belongs to one result, and {result} is a folder. Leave it out.")
    subject = Subject(result)
    release_memory()
    inputs += [site.path for site in subject.sites]
    check_destination(path, overwrite=overwrite, inputs=inputs)
    earlier, clicks = None, geopandas.GeoDataFrame(geometry=[])
    if extend is not None:
        earlier, clicks = _read_earlier(extend, subject), read_clicks(extend, None)
        if len(clicks) and path.suffix.lower() != ".gpkg":
            raise OutputError(f"{path} has no place for the clicks of {source_name(extend)}. Write a .gpkg.")
    classes, sides = (
        subject.classes if earlier is None else earlier.classes,
        _sides(subject, quadrat_size, earlier),
    )
    looks = _look(subject, image, progress) if second_look else [None] * len(subject.sites)
    release_memory()
    sheets = _sheets(subject, looks, classes, sides)
    stored, site, shapes, new_sides = _draw(subject, sheets, classes, quadrats, seed, earlier)
    stored["looked"] = all(looks) and not any(sheet.is_blind for sheet in sheets)
    rows = layer.quadrat_rows(stored, classes, site, shapes, subject)
    columns = layer.count_columns(classes)
    if earlier is not None:
        typed = {
            name: pandas.array(each, "Int32") for name, each in zip(columns, earlier.typed.T, strict=True)
        }
        # A GeoPackage takes this column as its key, which the new rows lack.
        rows = pandas.concat(
            [earlier.rows.assign(**typed).drop(columns="fid", errors="ignore"), rows], ignore_index=True
        )
    points = reproject(np.asarray(clicks.geometry.array), clicks.crs, subject.crs)
    clicks = geopandas.GeoDataFrame(
        clicks.drop(columns=["fid", clicks.geometry.name], errors="ignore"), geometry=points
    )
    images = sorted(set(rows["image"])) if subject.is_batch and subject.images_meet else []
    layer.write_quadrats(path, rows, classes, clicks, images, overwrite=overwrite, inputs=inputs)
    unit = "m" if all(each.unit == "m" for each in subject.sites) else "px"
    new_sides /= [1 if unit == "m" else subject.sites[number].pixel for number in site]
    return {
        "output": str(path),
        "quadrats": len(rows),
        "new_quadrats": len(stored),
        "smallest_side": float(new_sides.min().round(6)),
        "largest_side": float(new_sides.max().round(6)),
        "unit": unit,
        "count": sum(len(each.xy) for each in subject.sites),
        "seed": int(seed),
        "second_look": all(looks),
        **({"columns": dict(zip(classes, columns[1:], strict=True))} if classes else {}),
    }


def _read_earlier(source: LayerSource, subject: Subject) -> layer.Quadrats:
    earlier = layer.read_quadrats(source, subject)
    if len(lost := np.setdiff1d(np.arange(earlier.drawn) + 1, earlier.records["number"])):
        raise InputError(
            f"{source_name(source)} has lost {layer.listed(lost)}, and only a whole sample can be extended. "
            "The same seed draws the same quadrats again."
        )
    return earlier


def _sides(
    subject: Subject, quadrat_size: str | None, earlier: layer.Quadrats | None
) -> Sequence[float | None]:
    """The side that the user chose, now or for the last round, on each site's plane."""
    sites = subject.sites
    if quadrat_size is None:
        if earlier is None or not earlier.stored["chosen"][-1]:
            return [None] * len(sites)
        last = sites[earlier.site[-1]]
        side = float(earlier.stored["side"][-1])
        return [side if site.unit == last.unit else side / last.pixel * site.pixel for site in sites]
    sides = [site.length(parse_length(quadrat_size, "quadrat_size")) for site in sites]
    cells = sum(site.footprint.area / side**2 for site, side in zip(sites, sides, strict=True))
    for site, side in zip(sites, sides, strict=True):
        if side < (least := max(site.object_length, side * math.sqrt(cells / MOST_CELLS))):
            raise SettingError(
                f"quadrat_size {quadrat_size} is too small: a quadrat is at least an object long, and the ground "
                f"has at most {MOST_CELLS:,} of them. Give at least {least * 1.01:.3g}{site.unit}, or leave it out."
            )
    return sides


def _look(subject: Subject, image: Any, progress: Callable[[float, int], None] | None) -> list[Look | None]:
    looks: list[Look | None] = []

    def report(share: float, count: int) -> None:
        if progress is not None:
            progress((len(looks) + share) / len(subject.sites), count)

    for site in subject.sites:
        looks.append(look_again(site, image, report))
    return looks


def _sheets(
    subject: Subject, looks: Sequence[Look | None], classes: Sequence[str], sides: Sequence[float | None]
) -> list[Sheet]:
    sites = subject.sites
    regions = [
        site.regions(site.ground(look and look.ground)) for site, look in zip(sites, looks, strict=True)
    ]
    codes = [subject.strata(number, points_inside(each)) for number, each in enumerate(regions)]
    every, sheets = np.unique(np.concatenate(codes)), []
    for number, (site, look) in enumerate(zip(sites, looks, strict=True)):
        marks = subject.marks(number, classes, look and look.weak)
        strata, is_blind = every.searchsorted(codes[number]), bool(site.record.summary.doubt)
        sheets.append(Sheet(regions[number], strata, marks, site.object_length, sides[number], is_blind))
    return sheets


def _draw(
    subject: Subject,
    sheets: list[Sheet],
    classes: Sequence[str],
    quadrats: int | None,
    seed: int,
    earlier: layer.Quadrats | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The stored records of one round, and the site, the shape and the side of each quadrat."""
    first = series = 1 if earlier is None else earlier.drawn + 1
    frame, taken = None, None
    if earlier is not None:
        # If nothing has changed, the round goes on with the last one's frame, and they make one sample.
        last = int(earlier.records["series"][-1])
        frame = _frame_without(sheets, earlier, last - 1)
        if frame is not None and _digest(frame) == earlier.stored["frame"][-1]:
            series, taken = last, earlier.records["position"][last - 1 :]
    if taken is None:
        frame = _frame_without(sheets, earlier, first - 1)
    if frame is None or len(frame.area) == first - series:
        raise InputError("No surveyed ground is left to draw quadrats from. Count those that you have.")
    design = Design(frame, quadrats or _usual_number(subject, frame), taken, are_sites=subject.is_batch)
    (cells,), (records,) = design.draw(np.random.default_rng([seed, first]), first)
    shapes, site = frame.shapes(cells), frame.sheet[cells]
    records["series"] = series
    if earlier is not None:
        _add_known(records, subject.strata_of(site, shapes), earlier, series - 1, subject)
    stored = np.zeros(len(cells), stored_type(classes))
    stored["quadrat"], stored["result"] = records, [subject.sites[number].identity for number in site]
    stored["centre"], stored["area"] = shapely.get_coordinates(shapely.centroid(shapes)), shapely.area(shapes)
    stored["objects"], stored["frame"] = subject.checksum, _digest(frame)
    stored["side"], stored["chosen"] = frame.side[cells], sheets[0].side is not None
    stored["batch"] = subject.is_batch
    stored["draw"] = zlib.crc32(stored.tobytes())
    return (
        stored,
        site,
        shapes,
        np.sqrt(frame.whole[cells]) * [sheets[number].object_length for number in site],
    )


def _frame_without(sheets: list[Sheet], earlier: layer.Quadrats | None, count: int) -> Frame | None:
    """The frame of the ground outside the first `count` quadrats, if there is any."""
    left = list(sheets)
    for number in np.unique(earlier.site[:count]) if earlier is not None else ():
        assert earlier is not None
        sheet, taken = (
            sheets[number],
            shapely.union_all(earlier.shapes[:count][earlier.site[:count] == number]),
        )
        left[number] = sheet._replace(regions=only_polygons(shapely.difference(sheet.regions, taken)))
    return None if all(shapely.is_empty(sheet.regions).all() for sheet in left) else build_frame(left)


def _digest(frame: Frame) -> int:
    return zlib.crc32(np.column_stack([frame.area, frame.tallies]).round(1).tobytes())


def _usual_number(subject: Subject, frame: Frame) -> int:
    detected = frame.tallies[:, DETECTED].sum(axis=0)
    rare = int(((detected > 0) & (detected < _RARE * detected.sum())).sum())
    sites = len(subject.parts) * subject.is_batch
    return min(max(_USUAL, _A_SITE * sites) + _A_RARE_CLASS * rare, _MOST_BY_DEFAULT)


def _add_known(
    records: np.ndarray, strata: np.ndarray, earlier: layer.Quadrats, count: int, subject: Subject
) -> None:
    """Add the first `count` quadrats to the sums as they were drawn, which undoes edits made while counting."""
    known, own = (
        subject.strata_of(earlier.site[:count], earlier.shapes[:count]),
        earlier.records["own"][:count],
    )
    for name in own.dtype.names or ():
        records["all"][name] += own[name].sum(axis=0)
        for stratum in np.intersect1d(known, strata):
            records["stratum"][name][strata == stratum] += own[name][known == stratum].sum(axis=0)
