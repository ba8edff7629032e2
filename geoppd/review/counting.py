"""Counting whole images, and auditing that count."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from geoppd.base.errors import GeoppdError, OutputError, SettingError
from geoppd.review.errors import CancelledError, StaleError
from geoppd.review.facts import Audit, Count, Detector
from geoppd.review.jobs import Job
from geoppd.review.journal import Entry
from geoppd.review.session import Session
from geoppd.review.sheet import Sheet
from geoppd.review.work import Work


def start_count(session: Session, images: Sequence[int] | None) -> None:
    sheets = session.work.sheets if images is None else list(map(session.sheet, dict.fromkeys(images)))
    if session.slow.has("count"):
        raise StaleError("The count is running already.")
    if (newest := session.work.facts.last(Detector)) is None:
        raise SettingError("Mark a few objects first, so that geoppd knows what to count.")
    if newest.kind == "lost" and not session.slow.has("learn"):
        raise SettingError("The model that made this result was not found. Teach a new one, and then count.")
    session.slow.add("count", "Counting", lambda job: _count(session, job, sheets))


def _count(session: Session, job: Job, sheets: Sequence[Sheet]) -> None:
    """While some images are still to do, those that are done are left, so a cancelled count goes on where it was."""
    work = session.work
    with session.lock:
        if session.slow.has("learn"):  # Squares were checked during the lesson that this waited for.
            session.slow.add(job.kind, job.text, job.steps)
            return
        session.adopt_newest()
        detector = session.detector
        assert detector is not None
        due = [sheet for sheet in sheets if not _is_counted(work, sheet, detector)] or sheets
    pixels = [sheet.image.width * sheet.image.height for sheet in due]
    done = found = 0
    for sheet, own in zip(due, pixels, strict=True):

        def report(share: float, count: int, done: int = done, found: int = found, own: int = own) -> None:
            job.report((done + share * own) / sum(pixels), found + count)

        report(0, 0)
        try:
            count = job.call(
                "detecting:count", work.own, sheet.image, work.options_of(detector), detector, report=report
            )
        except CancelledError, OutputError:
            raise
        except GeoppdError as error:
            session.tell("error", [f"{sheet.image.name} was not counted: {error}"])
        else:
            _put(session, count)
            found += count.record.summary.count
        done += own


def _put(session: Session, count: Count) -> None:
    with session.lock:
        earlier = session.work.facts[Count].get(count.id)
        session.commit(Entry(put=[count]))
    if earlier is not None and earlier.file != count.file:
        # In turn, since a save that is running may still need it.
        path = session.work.own / earlier.file
        session.files.add("tidy", "Tidying", lambda _: path.unlink(missing_ok=True))


def _is_counted(work: Work, sheet: Sheet, detector: Detector) -> bool:
    count = work.facts[Count].get(sheet.image.id)
    return (
        sheet.count is not None
        and count is not None
        and count.detector == detector.id
        and not count.is_partial
    )


def start_audit(session: Session, quadrats: int | None, is_more: bool) -> None:
    work = session.work
    if session.slow.has("audit"):
        raise StaleError("The quadrats are being drawn already.")
    if not work.counted:
        raise SettingError("Count first: an audit corrects a count.")
    if is_more and not work.facts[Audit]:
        raise SettingError("There is no audit to add to. Draw a sample first.")

    def draw(job: Job) -> None:
        with session.lock:
            earlier = work.facts.last(Audit) if is_more else None
            audit = earlier or Audit(
                work.facts.new_id(Audit), [], {kind.id: kind.name for kind in work.kinds}, ""
            )
            moment, objects = work.now, audit.objects or work.objects_digest
        drawn = job.call("auditing:draw", moment, audit, quadrats, report=lambda share, _: job.report(share))
        session.commit(Entry(put=[replace(audit, quadrats=drawn, objects=objects)]))

    session.slow.add("audit", "Drawing quadrats", draw)


def estimate(session: Session, is_scanned: bool) -> dict[str, Any]:
    if not session.work.facts[Audit]:
        raise SettingError("There is no audit yet. Draw a sample first.")
    found, warnings = session.wait_for(
        session.files, "Estimating", lambda job: job.call("auditing:estimate", session.work.now, is_scanned)
    )
    return found | {"warnings": warnings}
