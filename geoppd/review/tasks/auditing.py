"""Drawing an audit's sample and estimating from it, with `geoppd.audit` on the files that the review keeps."""

from pathlib import Path
from typing import Any

import geoppd.audit
from geoppd.audit.interval import LEAST_QUADRATS
from geoppd.base.destination import reporting_failure, staging_folder
from geoppd.base.errors import SettingError
from geoppd.labels.patches import to_pixels
from geoppd.review.facts import Audit, Quadrat, coordinates_of
from geoppd.review.jobs import report_progress
from geoppd.review.tasks.quadrats import QUADRATS, audit_folder, blank_sample, estimate_options
from geoppd.review.tasks.results import put_quadrats, put_results, result_in
from geoppd.review.work import Moment, Work
from geoppd.survey.folder import ResultFolder
from geoppd.survey.state import locked
from geoppd.vector.layers import read_layer
from geoppd.vector.record import as_plain
from geoppd.vector.shapes import polygons_of


def draw(moment: Moment, audit: Audit, count: int | None) -> list[Quadrat]:
    """All the quadrats: those that the audit has, and `count` more."""
    work = Work(moment, counts=not audit.quadrats)
    root = audit_folder(work, audit)
    if not audit.quadrats:
        with locked(root) as journal:
            put_results(work, folder := ResultFolder(root, journal))
            folder.discard_drafts()
    earlier = blank_sample(work, audit.id, len(audit.quadrats)) if audit.quadrats else None
    with reporting_failure(work.own), staging_folder(work.own / QUADRATS) as scratch:
        options: dict[str, Any] = {"quadrats": count, "extend": earlier, "seed": audit.id}
        geoppd.audit.sample(result_in(work, root), scratch / QUADRATS, progress=report_progress, **options)
        rows = read_layer(scratch / QUADRATS, prefer="quadrats", kind="Polygon").sort_values("quadrat")
        (scratch / QUADRATS).replace(blank_sample(work, audit.id, len(rows)))
    sheets, quadrats = {sheet.image.name: sheet for sheet in work.sheets}, []
    for place, number in enumerate(rows["quadrat"].tolist()):
        sheet = sheets[rows["image"].iloc[place]] if "image" in rows else work.sheets[0]
        (shape,) = to_pixels(rows.iloc[[place]], sheet.grid)
        quadrats.append(Quadrat(number, sheet.image.id, coordinates_of(polygons_of(shape))))
    return quadrats


def estimate(moment: Moment, is_scanned: bool, output: Path | None = None) -> dict[str, Any]:
    work = Work(moment, counts=False)
    audit = work.facts.last(Audit)
    assert audit is not None
    check_counted(work, audit)
    with locked(work.folder) as journal:
        put_quadrats(work, ResultFolder(work.folder, journal))
    root = audit_folder(work, audit)
    options: dict[str, Any] = {"scanned": is_scanned, "output": output, **estimate_options(work, audit)}
    return as_plain(geoppd.audit.estimate(result_in(work, root), root / QUADRATS, **options))


def check_counted(work: Work, audit: Audit) -> None:
    """The library would refuse the same, in words that are for a GIS."""
    done = {number for number, clicks in work.clicks_of(audit).items() if clicks.is_done}
    needed = max(max(done, default=0), min(LEAST_QUADRATS, len(audit.quadrats)))
    if blank := [number for number in range(1, needed + 1) if number not in done]:
        raise SettingError(
            f"Count quadrat {blank[0]} first. An estimate needs at least the first {LEAST_QUADRATS} and none "
            "skipped, since people skip the hard ones."
        )
