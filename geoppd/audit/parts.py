"""What each zone or site held when the quadrats were drawn, and which quadrats lie in it."""

import numpy as np
import pandas

from geoppd.audit.interval import Part
from geoppd.audit.layer import Quadrats, count_within
from geoppd.audit.marks import DETECTED
from geoppd.audit.site import points_inside
from geoppd.audit.subject import Subject, stratum_codes
from geoppd.base.parts import in_parts


def parts_of(
    subject: Subject, sample: Quadrats, size: int
) -> tuple[list[tuple[Part | None, int | None]], bool]:
    """Each part for the first `size` quadrats, or None if that cannot be known, and its count now.

    Also whether the objects were edited since.
    """
    records, edits = sample.records[:size], np.zeros(len(sample.shapes), int)
    is_edited, is_known = not (sample.stored["objects"] == subject.checksum).all(), True
    if len(sample.first):
        # That format kept no sums by zone, so they are worked back from the layer as it is now.
        (site,) = subject.sites
        edits = count_within(sample.shapes, site.xy) - sample.records["own"]["tallies"][:, DETECTED].sum(
            axis=1
        )
        is_known = bool(
            (sample.records["all"]["tallies"][:, DETECTED].sum(axis=1) == len(site.xy) - edits.sum()).all()
        )
        is_edited = edits.any() or not is_known
    if not subject.parts:
        return [], is_edited
    quadrats, now = _quadrats_by_part(subject, sample), _objects_by_stratum(subject, sample)
    strata = subject.strata_of(sample.site, sample.shapes)
    counts: list[int | None] = [0] * len(subject.parts)
    if not subject.is_batch:
        counts = subject.sites[0].zone_counts
    parts: list[tuple[Part | None, int | None]] = []
    for index, count in enumerate(counts):
        if count is None or not is_known:
            parts.append((None, count))
            continue
        members, objects = quadrats.get(index, np.zeros(0, int)), now.get(index, {})
        inside = np.zeros(size, bool)
        inside[members[members < size]] = True
        # With no quadrat, only the first is read.
        sums = np.zeros(size if inside.any() else 1, records["all"].dtype)
        if len(sample.first):
            sums[:] = records["all"][: len(sums)]
            sums["tallies"] = np.nan, np.nan, count - edits[members].sum()
        else:
            for stratum in {*objects, *strata[members]}:
                _add_stratum(
                    sums, sample.records[members[strata[members] == stratum]], records, objects.get(stratum)
                )
            if not subject.is_batch and len(members):
                # Where zones overlap, a piece of one may have no quadrat to remember its area.
                site = subject.sites[0]
                area = site.zones[index].intersection(site.footprint).area / site.object_length**2
                sums["area"] = np.where(area > 1.001 * sums["area"], area, sums["area"])
        parts.append((Part(inside, sums), count))
    return parts, is_edited


def _add_stratum(sums: np.ndarray, own: np.ndarray, records: np.ndarray, objects: np.ndarray | None) -> None:
    """Add what its `own` quadrats remember of a stratum, in each series. With none, add its `objects` now."""
    if not len(own):
        sums["tallies"] += objects
        return
    nearest = own["series"].searchsorted(records["series"][: len(sums)]).clip(max=len(own) - 1)
    for name in sums.dtype.names or ():
        sums[name] += own["stratum"][name][nearest]


def _quadrats_by_part(subject: Subject, sample: Quadrats) -> dict[int, np.ndarray]:
    pairs = []
    for number in np.unique(sample.site):
        own = np.flatnonzero(sample.site == number)
        part, point = subject.members(number, points_inside(sample.shapes[own]))
        pairs.append(pandas.Series(own[point], part))
    return {part: np.sort(members) for part, members in pandas.concat(pairs).groupby(level=0)}


def _objects_by_stratum(subject: Subject, sample: Quadrats) -> dict[int, dict[int, np.ndarray]]:
    """For each part and each stratum in it, the tallies of its objects now."""
    found: dict[int, dict[int, np.ndarray]] = {}
    for number, site in enumerate(subject.sites):
        for rows in in_parts(len(site.xy)):
            xy, tallies = subject.marks(number, sample.classes, rows=rows)
            part, point = subject.members(number, xy)
            sums = (
                pandas.DataFrame(tallies[point])
                .groupby([part, stratum_codes(part, point, len(xy))[point]])
                .sum()
            )
            for (index, stratum), objects in zip(sums.index, sums.to_numpy(float), strict=True):
                strata = found.setdefault(index, {})
                strata[stratum] = strata.get(stratum, 0) + objects
    return found
