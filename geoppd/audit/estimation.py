"""`geoppd.audit.estimate`: the corrected total, from quadrats that a person has counted."""

import math
import warnings
from typing import Any

import numpy as np
import pandas
import shapely

from geoppd.audit import layer
from geoppd.audit.interval import LEAST_QUADRATS, Estimate, estimate_total, more_quadrats
from geoppd.audit.site import Site
from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.vector.layers import LayerSource, source_name
from geoppd.zones.table import table_rows

LEAST_IN_A_ZONE = 5


def estimate(
    result: PathLike,
    quadrats: LayerSource,
    *,
    clicks: LayerSource | None = None,
    all_clicked: bool = False,
    scanned: bool = False,
) -> dict[str, Any]:
    """Correct a result's count from counted quadrats, with a 95% interval, overall and by zone.

    Parameters
    ----------
    result
        The layer that the quadrats were drawn for.
    quadrats
        From `sample`, with the column `count` filled in. A blank is not a zero. Counting may stop early if it
        went in the order of the quadrats' numbers.
    clicks
        A point on each object, in place of typed counts. By default, the layer `clicks` beside the quadrats.
    all_clicked
        Every quadrat was searched, so one with neither a count nor a click holds nothing.
    scanned
        A person has looked over all the ground, and the detector missed no group of objects whole. Otherwise the
        upper limit allows for one where no quadrat fell.

    Returns
    -------
    dict
        `total`, `low`, `high`, `high_if_scanned` and `standard_error`; `count`, the detections at sampling;
        `quadrats`, how many were counted, and `blank_quadrats`; `counted`, the objects in them; `more_quadrats` to
        count for +/-5%; `method`, for a paper; and `zones`, a list of `zone`, `count`, `total`, `low`, `high`
        and `quadrats`, with None for what the sample cannot tell. A result without zones has an empty list.
    """
    site, name = Site(result), source_name(quadrats)
    sample = layer.read_quadrats(quadrats, site)
    points = site.points_to_plane(layer.read_clicks(quadrats, clicks, site))
    counts = _leading_counts(sample, _with_clicks(sample, points, all_clicked, name), name)
    records = sample.records[: len(counts)]
    overall = estimate_total(records, counts, scanned=scanned)
    if_scanned = _figures(overall._replace(most_hidden=0))
    return {
        **_figures(overall),
        "high_if_scanned": if_scanned["high"],
        "standard_error": round(overall.error, 1),
        "count": int(records["baseline"][0]),
        "quadrats": len(counts),
        "blank_quadrats": sample.drawn - len(counts),
        "counted": int(counts.sum()),
        "more_quadrats": more_quadrats(overall, records),
        "method": (
            f"The automatic count was corrected by counting {int(counts.sum()):,} objects by eye in {len(counts)} "
            "quadrats, a spatially balanced probability sample of the surveyed area weighted toward the "
            "detections. The total is a Horvitz-Thompson difference estimate; its 95% interval uses a "
            "successive-difference variance, widened for skew and for patches of error that the sample could "
            f"have missed{', after a search of the whole image for undetected groups' * scanned}."
        ),
        "zones": _zones(site, sample, counts, _edits(site, sample, str(result)), scanned),
    }


def _figures(estimate: Estimate) -> dict[str, Any]:
    low, high = (round(limit, 3) for limit in estimate.interval())
    return {"total": round(estimate.total), "low": math.floor(low), "high": math.ceil(high)}


def _warn(message: str) -> None:
    warnings.warn(message, GeoppdWarning, stacklevel=4)


def _with_clicks(sample: layer.Quadrats, points: np.ndarray, all_clicked: bool, name: str) -> np.ndarray:
    """The count of each quadrat, typed or clicked, or NaN."""
    clicked, is_typed = layer.count_within(sample.shapes, points), ~np.isnan(sample.typed)
    if len(points) and not clicked.any():
        raise InputError(f"None of the {len(points):,} clicks lies in a quadrat of {name}. Check their CRS.")
    if all_clicked and not len(points):
        raise SettingError(
            f"--all-clicked needs clicks, and {name} has none. Save your edits, or add --clicks."
        )
    if (differ := is_typed & (clicked > 0) & (clicked != sample.typed)).any():
        raise InputError(
            f"The typed count and the clicks disagree in {layer.listed(sample.records['number'][differ])} of "
            f"{name}: {sample.typed[differ][0]:.0f} against {clicked[differ][0]} in the first. Clear the count, "
            "or mend the clicks."
        )
    return np.where(is_typed, sample.typed, np.where((clicked > 0) | all_clicked, clicked, np.nan))


def _leading_counts(sample: layer.Quadrats, counts: np.ndarray, name: str) -> np.ndarray:
    """The counts of quadrats 1 to n. Those are a random sample, and the ones that a person chose are not."""
    numbers, is_counted = sample.records["number"], ~np.isnan(counts)
    if not is_counted.any():
        raise InputError(
            f"Every count in {name} is blank, and a blank is not a zero. Fill in the column 'count', or click "
            "on the objects, and save the edits."
        )
    last = int(numbers[is_counted].max())
    if len(deleted := np.setdiff1d(np.arange(last) + 1, numbers)):
        raise InputError(
            f"{name} has lost {layer.listed(deleted)}, and leaving any out would bias the total. Put back what "
            "was deleted: the same seed draws the same quadrats again."
        )
    if not is_counted[:last].all():
        raise InputError(
            f"{name} has a blank count in {layer.listed(numbers[:last][~is_counted[:last]])}. A blank is not a "
            "zero, and skipping quadrats would bias the total. Count each, and type 0 where there is nothing; "
            "or add --all-clicked if you searched them all."
        )
    if last < min(LEAST_QUADRATS, sample.drawn):
        raise InputError(
            f"Only {last} quadrats of {name} are counted, and the rest are blank. Count at least the first "
            f"{min(LEAST_QUADRATS, sample.drawn)}."
        )
    if last < sample.drawn:
        _warn(
            f"Only the first {last} of {sample.drawn} quadrats are used: the rest are blank or deleted. "
            "Type 0 in any that you found empty."
        )
    return counts[:last]


def _edits(site: Site, sample: layer.Quadrats, name: str) -> np.ndarray | None:
    """The detections that each quadrat has gained since it was drawn. None if there were edits elsewhere too."""
    if (sample.stored["objects"] == site.checksum).all():
        return np.zeros(len(sample.shapes), int)
    edits = layer.count_within(sample.shapes, site.xy) - sample.records["detected"]
    is_all = (sample.records["baseline"] == len(site.xy) - edits.sum()).all()
    if edits.any() or not is_all:
        zones_are_lost = site.survey.zones.layer is not None and not is_all
        _warn(
            f"{name} was edited after the quadrats were drawn. The total corrects the "
            f"{sample.records['baseline'][0]:,.0f} objects that it had then, so that no error is corrected twice."
            + " What each zone had then is unknown, so the zones get no totals."
            * zones_are_lost
        )
    return edits if is_all else None


def _zones(
    site: Site, sample: layer.Quadrats, counts: np.ndarray, edits: np.ndarray | None, scanned: bool
) -> list[dict[str, Any]]:
    if site.survey.zones.layer is None:
        return []
    records = sample.records[: len(counts)]
    quadrat, zone = shapely.STRtree(site.zones).query(shapely.point_on_surface(sample.shapes), "within")
    by_zone, rows = pandas.Series(quadrat).groupby(zone).indices, []
    for index, row in enumerate(table_rows(site.survey.table)):
        members = quadrat[by_zone.get(index, [])]
        counted = members[members < len(counts)]
        figures: dict[str, int | None] = {"total": None, "low": None, "high": None}
        detected = row["count"]
        if detected is not None and edits is not None:
            figures["total"] = detected = int(row["count"] - edits[members].sum())
            if len(counted):
                inside = np.isin(np.arange(len(counts)), counted)
                found = _figures(estimate_total(records, counts, (inside, detected), scanned))
                is_sure = len(counted) >= LEAST_IN_A_ZONE or len(counts) == records["cells"][0]
                figures |= found if is_sure else {"total": found["total"]}
        rows.append({"zone": row["zone"], "count": detected, **figures, "quadrats": len(counted)})
    return rows
