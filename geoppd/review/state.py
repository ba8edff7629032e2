"""All that the page shows beside the map, as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from geoppd.base.units import ObjectSize
from geoppd.raster.mosaic import FRAMES_ADVICE
from geoppd.review.coaching import marks_in
from geoppd.review.facts import Audit, Count, Detector, Size
from geoppd.review.session import Session
from geoppd.review.sheet import Totals
from geoppd.review.spots import SUGGESTED, evidence_of
from geoppd.review.tiles import levels_of
from geoppd.review.views import object_px, square_json
from geoppd.review.work import Work

_SHOWN_JOBS = ("size", "preview", "learn", "propose", "count", "audit", "save")
_FEW_CHECKED = 30


def state_of(session: Session) -> dict[str, Any]:
    work, facts, detector, threshold = session.work, session.work.facts, session.detector, session.threshold
    totals = {sheet.image.id: sheet.totals(threshold) for sheet in work.counted}
    squares = session.open_squares
    images = [
        {
            "name": image.name,
            "width": image.width,
            "height": image.height,
            "pixel_size_m": image.pixel_size,
            "crs": image.crs_name,
            "levels": levels_of(image),
            "counted": image.id in totals,
            "count": totals[image.id].by_kind.total() if image.id in totals else None,
        }
        for image in (sheet.image for sheet in work.sheets)
    ]
    return {
        "revision": session.revision,
        **{f"{part}_revision": number for part, number in session.revisions.items()},
        "name": work.name,
        "folder": str(work.folder),
        "images": images,
        "classes": [{"id": kind.id, "name": kind.name, "colour": kind.colour} for kind in work.kinds],
        "size": detector and _size(work, detector),
        "object_px": object_px(session, work.sheets[squares[0].image if squares else 0].image),
        "marks": marks_in(session),
        "model": detector and _model(work, detector),
        "threshold": detector and _threshold(session, detector),
        "squares": {
            "checked": sum(len(sheet.checked) for sheet in work.sheets),
            "current": square_json(squares[0]) if squares else None,
            "waiting": len(squares[1:]),
        },
        "count": _count(work) if totals else None,
        "totals": _totals(work, list(totals.values())) if totals else None,
        "audit": _audit(work),
        "undo": facts.undoable[-1].label if facts.undoable else None,
        "redo": facts.redoable[-1].label if facts.redoable else None,
        "jobs": [
            {name: getattr(job, name) for name in ("id", "kind", "text", "progress", "found")}
            for job in session.jobs
            if job.kind in _SHOWN_JOBS
        ],
        "notices": [notice._asdict() for notice in session.notices.values()],
    }


def _size(work: Work, detector: Detector) -> dict[str, Any]:
    given = work.facts.last(Size)
    width, length = ObjectSize.parse(given.lengths if given else detector.size)
    is_measured = given is None and detector.kind in ("default", "taught")
    return {"width": width.value, "length": length.value, "unit": width.unit, "measured": is_measured}


def _threshold(session: Session, detector: Detector) -> dict[str, float]:
    least, most = session.threshold_range
    evidence = round(float(evidence_of(session.threshold, detector.threshold)), 4)
    return {"value": session.threshold, "suggested": SUGGESTED, "min": least, "max": most, "detect": evidence}


def _model(work: Work, detector: Detector) -> dict[str, Any]:
    # Otherwise the verdict says that too little is checked.
    is_checked = detector.accuracy is not None and detector.accuracy["checked"] >= _FEW_CHECKED
    earlier = (each for number, each in sorted(work.facts[Detector].items()) if number <= detector.id)
    return {
        "number": detector.id,
        "kind": "given" if detector.kind == "lost" else detector.kind,
        "labels": detector.labels,
        "warning": detector.warning if is_checked else None,
        "accuracy": detector.accuracy,
        "verdict": _verdict(detector),
        "history": [{"labels": each.labels, "f1": each.accuracy["f1"]} for each in earlier if each.accuracy],
    }


def _verdict(detector: Detector) -> str:
    if detector.kind == "default":
        return "This is the default detector, which has not learned from you yet. Check some squares to teach it."
    if detector.kind != "taught":
        return "This is the detector that made the result. Check some squares to learn how good it is, and to teach it."
    if (accuracy := detector.accuracy) is None:
        return "It has learned from single corrections, so its accuracy is unknown. Check some whole squares."
    found = (
        f"On checked ground that it had not learned from, it found {accuracy['recall']:.0%} of "
        f"{accuracy['checked']:,} objects, and {accuracy['precision']:.0%} of its detections were right."
    )
    if accuracy["checked"] < _FEW_CHECKED:
        return f"{found} That is too few objects to trust: check more squares."
    return f"{found} Only an audit tells how good the whole count is."


def _count(work: Work) -> dict[str, Any]:
    newest = work.facts.last(Detector)
    counts = [work.facts[Count][sheet.image.id] for sheet in work.counted]
    images = [sheet.image for sheet in work.counted]
    doubts = [count.record.summary.doubt for count in counts if count.record.summary.doubt]
    said = [_for_the_page(doubts[0])] if 2 * len(doubts) >= len(counts) else []
    if any(count.is_partial for count in counts):
        said.append(
            "This result covers only the zones that it was made with. Count again if you add ground to them."
        )
    if sum(image.frame is not None for image in images) > 1:
        said.append(FRAMES_ADVICE)
    if len({image.survey.get("date") for image in images} - {None}) > 1:
        said.append("The total adds up images of several dates. The table has each date by itself.")
    elif work.images_overlap:
        said.append("Some images show the same ground, and the total counts it in each.")
    is_new = newest is not None and newest.kind in ("default", "taught")
    return {
        "images": len(counts),
        "stale": is_new and any(count.detector != max(work.facts[Detector]) for count in counts),
        "doubt": " ".join(said) or None,
    }


def _for_the_page(text: str) -> str:
    """The library's finding, without its advice, which is for the command line."""
    return f"{text.partition('. ')[0].rstrip('.')}. Check more squares, or audit the count."


def _totals(work: Work, each: Sequence[Totals]) -> dict[str, Any]:
    by_zone: dict[str, Counter[int]] = {}
    by_kind = Counter[int]()
    for totals in each:
        by_kind.update(totals.by_kind)
        for name, counts in totals.by_zone.items():
            by_zone.setdefault(name, Counter()).update(counts)
    kinds = [kind.id for kind in work.kinds]

    def described(counts: Counter[int]) -> dict[str, Any]:
        by_class = {str(kind): counts[kind] for kind in kinds}
        by_class[str(kinds[0])] += counts.total() - sum(by_class.values())  # See `Work.known`.
        return {"total": counts.total(), "by_class": by_class}

    return described(by_kind) | {
        "outside": sum(totals.outside for totals in each),
        **{status: sum(sheet.statuses[status] for sheet in work.counted) for status in ("added", "deleted")},
        "zones": [{"name": name} | described(counts) for name, counts in by_zone.items()],
    }


def _audit(work: Work) -> dict[str, Any] | None:
    if (audit := work.facts.last(Audit)) is None:
        return None
    done = {number for number, clicks in work.clicks_of(audit).items() if clicks.is_done}
    return {
        "quadrats": len(audit.quadrats),
        "done": len(done),
        "next": next((quadrat.number for quadrat in audit.quadrats if quadrat.number not in done), None),
        "stale": audit.objects != work.objects_digest,
    }
