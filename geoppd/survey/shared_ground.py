"""Adding up the images of one date, so that ground which several of them show counts once."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import shapely
from pyproj import CRS

from geoppd.base.errors import GeoppdError
from geoppd.base.tables import fold
from geoppd.results.classes import UNCLASSIFIED, classes_of, tally
from geoppd.results.survey import Survey, read_survey
from geoppd.survey.overlaps import Overlaps
from geoppd.survey.places import Place, near_pairs
from geoppd.vector.layers import reproject
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import find_description, footprint_in, read_description
from geoppd.vector.shapes import polygons_of
from geoppd.zones.membership import pairs_within
from geoppd.zones.table import WHOLE_IMAGE

ONCE = ["count_once", "share_once"]
SUBJECT = ["taxon", "counted"]
"""Images that differ in these count different things."""


class Layer(NamedTuple):
    """`visit` is the same for images that are known to be of one site and date."""

    path: Path
    place: Place
    visit: tuple[str, ...] = ()


class _Outline(NamedTuple):
    shape: shapely.Geometry
    crs: CRS | None
    transform: tuple[float, ...]


class SharedGround:
    """Which of some results of one day show the same ground. Only their records are read.

    Attributes
    ----------
    others
        For each result that overlaps any, by its index, the outlines of those on its own map, by theirs.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        placed = [index for index, layer in enumerate(layers) if layer.place]
        pairs = np.array(placed, int)[near_pairs([layers[index].place for index in placed])]
        outlines = {index: _outline(layers[index].path) for index in np.unique(pairs).tolist()}
        self.others: dict[int, dict[int, shapely.Geometry]] = {}
        for index, other in pairs.tolist():
            own, theirs = outlines[index], outlines[other]
            if own is None or theirs is None:
                continue
            # Two flights never start at the very same corner: such a position is a placeholder, or was copied.
            if own.transform == theirs.transform and layers[index].visit != layers[other].visit:
                continue
            shape = shapely.make_valid(reproject(theirs.shape, theirs.crs, own.crs, near=own.transform[2]))
            if shapely.relate_pattern(own.shape, shape, "T********"):
                self.others.setdefault(index, {})[other] = shape

    def weights(self, index: int, xy: np.ndarray) -> np.ndarray | None:
        """What each object of a result counts: 1/n on ground that n show. None if it shares no ground."""
        if index not in self.others:
            return None
        _, covered = pairs_within(np.array(list(self.others[index].values())), xy)
        return 1 / (1 + np.bincount(covered, minlength=len(xy)))


def _outline(path: Path) -> _Outline | None:
    """None for a result that has been taken away, or has lost its record."""
    stored = find_description(path, "objects") or (read_description(path) if path.is_file() else None)
    if stored is None or stored.footprint is None or not isinstance(record := stored.record, DetectionRecord):
        return None
    crs = CRS.from_wkt(record.image.crs) if record.image.crs else None
    shape = shapely.make_valid(footprint_in(stored.footprint, crs, Path()), method="structure")
    return _Outline(shape, crs, tuple(record.image.transform))


def to_whole(count: float | np.ndarray) -> np.ndarray:
    """A half goes up, in whatever order its parts were added."""
    return np.floor(count + 0.500001).astype(int)


def every_class(survey: Survey) -> pandas.Categorical:
    """The objects' classes, or one class for all."""
    if (classes := classes_of(survey)) is None:
        return pandas.Categorical.from_codes(np.zeros(len(survey.xy), np.int8), [UNCLASSIFIED])
    return classes


def with_ground_once(
    counts: pandas.DataFrame,
    layers: Mapping[str, Layer],
    incomplete: Collection[tuple[str, str]],
    overlaps: Overlaps,
) -> pandas.DataFrame:
    """The long table, with `count_once` and `share_once` if any site and date has several images.

    These add up over a site, zone and date. An object on ground that n images show counts 1/n, so distinct
    ground is summed and repeats are averaged. They are blank where nothing tells what an image adds: it has no
    position, or its site and date are `incomplete`, and so the sum would be too low.
    """
    labels = counts.reindex(columns=["image", "site", "date", *SUBJECT]).astype("string").fillna("")
    days: dict[tuple[str, ...], list[str]] = {}
    for image, *day in labels[labels["date"] != ""].drop_duplicates().to_numpy():
        days.setdefault(tuple(day), []).append(image)
    days = {day: images for day, images in days.items() if len(images) > 1 or day[:2] in incomplete}
    if not days:
        return counts
    found: dict[tuple[str, str, str], tuple[float, float]] = {}
    unknown: set[str] = set()
    for day, images in days.items():
        placed = [image for image in images if layers[image].place and day[:2] not in incomplete]
        unknown.update(set(images).difference(placed))
        of_day = [layers[image] for image in placed]
        try:
            parts = overlaps.recall("parts", [layer.path for layer in of_day], partial(_parts, of_day))
            found |= {
                (placed[index], zone, name): (count, share) for index, zone, name, count, share in parts
            }
        except GeoppdError:
            unknown.update(placed)
    names = counts["class"] if "class" in counts else [UNCLASSIFIED] * len(counts)
    keys = zip(counts["image"], counts["zone"], map(fold, names), strict=True)
    own = counts[["count", "share_imaged"]].astype(float).to_numpy()
    once = np.array([found.get(key, values) for key, values in zip(keys, own, strict=True)], float)
    once[np.isnan(own[:, 0]) | counts["image"].isin(unknown).to_numpy()] = math.nan
    return counts.assign(count_once=once[:, 0].round(3), share_once=once[:, 1].round(6))


def _parts(layers: Sequence[Layer]) -> list[list[Any]]:
    """For each result that overlaps another, its index and what it adds to each zone and class: count and share."""
    shared, rows = SharedGround(layers), []
    for index, others in shared.others.items():
        survey = read_survey(layers[index].path, columns=["class"])
        classes, shares, unflown = every_class(survey), [None], set()
        if survey.zones.layer is not None:
            earlier = shapely.union_all([shape for other, shape in others.items() if other < index])
            new, areas = polygons_of(shapely.difference(survey.footprint, earlier)), survey.zones.areas
            shares = (survey.zones.areas_within(new) / np.where(areas > 0, areas, 1)).tolist()
            is_flown = survey.zones.areas_within(survey.footprint) > 0
            unflown = set(np.array(survey.zones.names)[~is_flown].tolist())
        counts = tally(survey, classes, shared.weights(index, survey.xy)).tolist()
        rows += [
            [index, zone, fold(name), count, share]
            for zone, row, share in zip(survey.zones.names or [WHOLE_IMAGE], counts, shares, strict=True)
            for name, count in zip(classes.categories, row, strict=True)
            if zone not in unflown
        ]
    return rows
