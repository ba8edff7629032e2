"""The ground of one result, cut into patches that do not overlap, with the count of each class on each."""

from dataclasses import dataclass, replace

import numpy as np
import pandas
import shapely

from geoppd.base.geodesy import is_on_earth
from geoppd.exporting.sources import Source
from geoppd.results.classes import tally
from geoppd.results.survey import Survey
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import reproject
from geoppd.vector.shapes import polygons_of


@dataclass(frozen=True, eq=False)
class Patch:
    """What one result shows of one zone, or all that it shows.

    Attributes
    ----------
    zone, number
        The zone's name, and its place in its layer from 1. None and 0 for the whole.
    shape
        In longitude and latitude. None for a result with no place on Earth.
    area_m2, share
        Of the ground that was imaged, and its share of the zone. NaN where unknown.
    counts
        By class. An object on ground that n flights show counts 1/n.
    is_searched
        Whether that ground is known, so that a count of 0 is an absence.
    is_cut
        Whether smaller zones have been taken out of it.
    """

    source: Source
    zone: str | None
    number: int
    shape: shapely.Geometry | None
    area_m2: float
    share: float
    counts: dict[str, float]
    is_searched: bool
    is_cut: bool = False


def patches_of(
    source: Source, survey: Survey, classes: pandas.Categorical, weights: np.ndarray | None
) -> list[Patch]:
    """The whole, and then each zone. Ground that was not imaged, and holds no object, has no patch."""
    zones, homes = survey.zones, home_zones(survey)
    counts = tally(replace(survey, members=(np.arange(len(homes)), homes)), classes, weights)
    footprint = shapely.Polygon() if survey.footprint is None else survey.footprint
    imaged, own = _imaged(survey, footprint)
    shapes, areas = np.array([footprint, *own]), shapely.area([footprint, *own])
    counts = np.vstack([counts.sum(axis=0), counts])[: len(shapes)]
    # Less than a pixel is a sliver from reprojection.
    least = max(survey.ground.pixel_area, np.finfo(float).tiny)
    is_searched, is_cut = areas >= least, np.append(0, shapely.area(imaged)) - areas >= least
    # Objects may have been added on other ground, or their layer may have lost its record.
    for row in np.flatnonzero(~is_searched & counts.any(axis=1)):
        shapes[row] = shapely.MultiPoint(_corners(survey.xy[homes == row - 1] if row else survey.xy))
    # A zone that smaller ones fill was flown, and has no ground of its own to count.
    for row in np.flatnonzero(~is_searched & is_cut & ~counts.any(axis=1)):
        shapes[row] = imaged[row - 1]
    rows = np.flatnonzero(is_searched | is_cut | counts.any(axis=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.append(np.nan, shapely.area(imaged) / zones.areas)[rows] if len(own) else rows * np.nan
    areas_m2 = np.where(is_searched[rows], areas[rows] * survey.ground.scale(shapes[rows]), np.nan)
    placed = [None] * len(rows)
    if is_on_earth(survey.ground.crs):
        placed = shapely.make_valid(reproject(shapes[rows], survey.ground.crs, WGS84), method="structure")
    names = [None, *zones.names]
    return [
        Patch(
            source,
            names[row],
            row,
            shape,
            area,
            share,
            dict(zip(classes.categories, counts[row].tolist(), strict=True)),
            bool(is_searched[row]),
            bool(is_cut[row]),
        )
        for row, shape, area, share in zip(
            rows.tolist(), placed, areas_m2.tolist(), shares.tolist(), strict=True
        )
    ]


def home_zones(survey: Survey) -> np.ndarray:
    """For each object, the index of the smallest zone that holds it, or -1 if there are no zones."""
    point, zone = survey.members
    return (
        np.full(len(survey.xy), -1, np.int8)
        if survey.zones.layer is None
        else zone[np.diff(point, prepend=-1) > 0]
    )


def _imaged(survey: Survey, footprint: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The surveyed ground of each zone; and that less the smaller zones, whose objects count there."""
    shapes = survey.zones.shapes
    tree, imaged = shapely.STRtree(shapes), np.full(len(shapes), shapely.Polygon())
    inside, met = tree.query(footprint, "covers"), tree.query(footprint, "intersects")
    imaged[inside] = shapes[inside]
    for zone in np.setdiff1d(met, inside):
        imaged[zone] = polygons_of(shapely.intersection(footprint, shapes[zone]))
    rank = np.argsort(np.argsort(shapely.area(shapes), kind="stable"))
    larger, smaller = tree.query(imaged)
    larger, smaller = larger[rank[smaller] < rank[larger]], smaller[rank[smaller] < rank[larger]]
    overlap = shapely.relate_pattern(shapes[larger], shapes[smaller], "T********")
    own = imaged.copy()
    for zone, other in zip(larger[overlap], smaller[overlap], strict=True):
        own[zone] = polygons_of(own[zone].difference(shapes[other]))
    return imaged, own


def _corners(xy: np.ndarray) -> np.ndarray:
    (left, bottom), (right, top) = xy.min(axis=0), xy.max(axis=0)
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
