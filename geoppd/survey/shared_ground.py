"""Adding up the images of one site and date, so that ground which several of them show counts once."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import shapely

from geoppd.base.errors import GeoppdError
from geoppd.base.tables import fold
from geoppd.results.classes import UNCLASSIFIED, classes_of, tally
from geoppd.results.survey import Survey, read_survey
from geoppd.survey.places import Place, are_near_another
from geoppd.vector.layers import reproject, reproject_xy
from geoppd.vector.shapes import points_in, polygons_of
from geoppd.zones.table import WHOLE_IMAGE

ONCE = ["count_once", "share_once"]


class Layer(NamedTuple):
    path: Path
    place: Place


def with_ground_once(
    counts: pandas.DataFrame, layers: Mapping[str, Layer], incomplete: Collection[tuple[str, str]]
) -> pandas.DataFrame:
    """The long table, with `count_once` and `share_once` if any site and date has several images.

    These add up over a site, zone and date. An object on ground that n images show counts 1/n, so distinct
    ground is summed and repeats are averaged. They are blank where nothing tells what an image adds: it has no
    position, or its site and date are `incomplete`, and so the sum would be too low.
    """
    days = counts[counts["date"] != ""].groupby(["site", "date"])["image"].unique()
    days = days[[len(images) > 1 or day in incomplete for day, images in days.items()]]
    if days.empty:
        return counts
    found: dict[tuple[str, str, str], tuple[float, float]] = {}
    unknown: set[str] = set()
    for day, images in days.items():
        placed = [image for image in images if layers[image].place and day not in incomplete]
        unknown.update(set(images).difference(placed))
        is_near = are_near_another([layers[image].place for image in placed])
        near = [image for image, flag in zip(placed, is_near, strict=True) if flag]
        try:
            for image, rows in zip(near, _parts([layers[image].path for image in near]), strict=True):
                found |= {(image, *key): values for key, values in rows.items()}
        except GeoppdError:
            unknown.update(near)
    names = counts["class"] if "class" in counts else [UNCLASSIFIED] * len(counts)
    keys = zip(counts["image"], counts["zone"], map(fold, names), strict=True)
    own = counts[["count", "share_imaged"]].astype(float).to_numpy()
    once = np.array([found.get(key, values) for key, values in zip(keys, own, strict=True)])
    once[np.isnan(own[:, 0]) | counts["image"].isin(unknown).to_numpy()] = math.nan
    return counts.assign(count_once=once[:, 0].round(3), share_once=once[:, 1].round(6))


def _parts(paths: Sequence[Path]) -> Iterator[dict[tuple[str, str], tuple[float, float]]]:
    """For each result, what it adds to the count and to the share imaged of each zone and class."""
    if not paths:
        return
    # Each is read twice, so that only one result's objects are in memory.
    crs = read_survey(paths[0]).ground.crs
    footprints = np.array(
        [
            shapely.make_valid(reproject(_footprint(each), each.ground.crs, crs))
            for each in map(read_survey, paths)
        ]
    )
    tree = shapely.STRtree(footprints)
    for index, survey in enumerate(map(read_survey, paths)):
        others = np.setdiff1d(tree.query(footprints[index]), [index])
        _, covered = points_in(footprints[others], reproject_xy(survey.xy, survey.ground.crs, crs))
        weights = 1 / (1 + np.bincount(covered, minlength=len(survey.xy)))
        if (classes := classes_of(survey)) is None:
            classes = pandas.Categorical.from_codes(np.zeros(len(weights), int), [UNCLASSIFIED])
        shares = [math.nan]
        if survey.zones.layer is not None:
            new = polygons_of(
                footprints[index].difference(shapely.union_all(footprints[others[others < index]]))
            )
            new = shapely.make_valid(reproject(new, crs, survey.ground.crs))
            areas = survey.zones.areas
            shares = (survey.zones.areas_within(new) / np.where(areas > 0, areas, 1)).tolist()
        rows = zip(survey.zones.names or [WHOLE_IMAGE], tally(survey, classes, weights), shares, strict=True)
        yield {
            (zone, fold(name)): (count, share)
            for zone, row, share in rows
            for name, count in zip(classes.categories, row, strict=True)
        }


def _footprint(survey: Survey) -> shapely.Geometry:
    if survey.footprint is None:
        raise GeoppdError("A result has lost the record of its ground.")
    return survey.footprint
