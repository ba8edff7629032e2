"""Follow nests through the flights, each of which is linked to all the nests that may still be there."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.tables import fold
from geoppd.tracking.flights import Flight
from geoppd.tracking.links import Links, Points, link
from geoppd.tracking.pattern import nearest_rows, tree_of
from geoppd.tracking.plane import Plane
from geoppd.tracking.registration import Doubt

_DOUBTS = {
    Doubt.FEW_POINTS: "has too few points in common with the flights before it to be sure of its alignment",
    Doubt.REGULAR: "is so regular that it would fit the flights before it as well if it were a row further on",
}
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Rules:
    """Lengths are on the plane."""

    radius: float | None
    max_shift: float | None
    max_gap: int


@dataclass(frozen=True, eq=False)
class Sightings:
    """For each point of one flight. `shifts` lead from the nests' map to the flight's."""

    nest: np.ndarray
    lengths: np.ndarray
    ambiguous: np.ndarray
    shifts: np.ndarray
    figures: dict[str, Any]


@dataclass(frozen=True, eq=False)
class History:
    """`xy` is each nest's mean place on the first flight's map. `seen` and `flown` are (nests, flights)."""

    flights: list[Sightings]
    xy: np.ndarray
    seen: np.ndarray
    flown: np.ndarray


def follow(
    flights: Sequence[Flight], plane: Plane, rules: Rules, progress: Callable[[float, int], None]
) -> History:
    xy, classes, gaps, counts = np.empty((0, 2)), *np.empty((3, 0), int)
    sightings, flown = [], []
    for number, (flight, codes) in enumerate(zip(flights, _class_codes(flights), strict=True)):
        progress(max(number - 1, 0) / (len(flights) - 1), len(xy))
        points = Points(plane.place(flight.xy, flight.crs), codes, np.zeros(len(codes), int))
        open_nests = np.flatnonzero(gaps <= rules.max_gap)
        links = _link(
            Points(xy, classes, gaps).take(open_nests), points, flight, flights[:number], plane, rules
        )
        found = _sightings(links, open_nests, len(codes), len(xy))
        sightings.append(found)

        on_flight = xy.copy()
        if links:
            on_flight[open_nests] += links.nest_shifts
        flown.append(_is_flown(flight, on_flight, plane))
        added = int((found.nest >= len(xy)).sum())
        xy = np.pad(xy, ((0, added), (0, 0)))
        classes, gaps, counts = (np.pad(values, (0, added)) for values in (classes, gaps + flown[-1], counts))
        counts[found.nest] += 1
        xy[found.nest] += (points.xy - found.shifts - xy[found.nest]) / counts[found.nest, None]
        classes[found.nest], gaps[found.nest] = codes, 0

    seen, covered = np.zeros((2, len(xy), len(flights)), bool)
    for number, (flight, found, known) in enumerate(zip(flights, sightings, flown, strict=True)):
        seen[found.nest, number] = True
        covered[:, number] = np.concatenate(
            [known, _flown_before(flight, found, xy[len(known) :], xy, plane)]
        )
    progress(1, len(xy))
    return History(sightings, xy, seen, covered | seen)


def _class_codes(flights: Sequence[Flight]) -> list[np.ndarray]:
    """Codes that the flights share. So many classes that they must be names of individuals are not used."""
    codes: dict[str, int] = {"": 0}
    found = []
    for flight in flights:
        if flight.classes is None:
            found.append(np.zeros(len(flight.xy), int))
        else:
            own = [codes.setdefault(fold(name), len(codes)) for name in flight.classes.cat.categories]
            found.append(np.array(own, int)[flight.classes.cat.codes])
    return [each * (len(codes) <= _MOST_CLASSES) for each in found]


def _link(
    nests: Points, points: Points, flight: Flight, earlier: Sequence[Flight], plane: Plane, rules: Rules
) -> Links | None:
    """None where there is nothing to link."""
    if not len(nests.xy) or not len(points.xy):
        return None
    links = None
    if np.isfinite(points.xy).all():
        links = link(
            nests, points, max_shift=rules.max_shift, radius=rules.radius, in_metres=plane.unit != "px"
        )
    if links is None:
        before = earlier[0].name if len(earlier) == 1 else "the flights before it"
        raise InputError(
            f"{flight.name} does not match {before}: however it is shifted and turned, no more of its points fit "
            "than chance allows. Check that they show the same ground and the same nests, and that each has the "
            "right CRS. If the mosaics lie far apart, raise --max-shift."
        )
    if links.doubt:
        message = f"{flight.name} {_DOUBTS[links.doubt]}. Its links are marked as ambiguous: check them."
        warnings.warn(message, GeoppdWarning, stacklevel=4)
    if rules.radius and rules.radius > links.spacing:
        warnings.warn(
            f"--radius is more than the {links.spacing:.2g} {plane.unit} between neighbours, so new nests in "
            f"{flight.name} may be linked to lost ones. It applies after alignment; --max-shift is for the shift.",
            GeoppdWarning,
            stacklevel=4,
        )
    return links


def _sightings(links: Links | None, open_nests: np.ndarray, count: int, known: int) -> Sightings:
    nest, lengths, ambiguous = np.full(count, -1), np.full(count, math.nan), np.zeros(count, bool)
    shifts, figures = (
        np.zeros((count, 2)),
        dict.fromkeys(("residual", "radius", "shift", "most_shift", "chance_share")),
    )
    if links:
        nest[links.point], lengths[links.point] = open_nests[links.nest], links.lengths
        ambiguous[links.point], shifts = links.ambiguous, links.point_shifts
    if links and len(links.point):
        moved = np.hypot(*shifts[links.point].T)
        values = (
            *(math.sqrt(np.mean(links.lengths**2)), links.radius, np.median(moved), moved.max()),
            min(links.by_chance / len(moved), 1),
        )
        figures = {name: round(float(value), 4) for name, value in zip(figures, values, strict=True)}
    counts = {"points": count, "links": int((nest >= 0).sum()), "ambiguous": int(ambiguous.sum())}
    nest[nest < 0] = known + np.arange((nest < 0).sum())
    return Sightings(nest, lengths, ambiguous, shifts, counts | figures)


def _is_flown(flight: Flight, xy: np.ndarray, plane: Plane) -> np.ndarray:
    """For places on the plane as this flight shows them."""
    if flight.footprint is None or flight.footprint.is_empty or not len(xy):
        return np.full(len(xy), flight.footprint is None)
    return shapely.intersects_xy(flight.footprint, plane.to_map(xy, flight.crs, flight.footprint.bounds[0]))


def _flown_before(
    flight: Flight, found: Sightings, later: np.ndarray, xy: np.ndarray, plane: Plane
) -> np.ndarray:
    """Whether a flight covered the places of nests that were found only later."""
    if flight.footprint is not None and found.shifts.any() and len(later):
        later = later + found.shifts[nearest_rows(tree_of(xy[found.nest]), later, 1)[:, 0]]
    return _is_flown(flight, later, plane)
