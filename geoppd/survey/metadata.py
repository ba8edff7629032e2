"""The metadata of a batch's images: where each takes it from, and changing it without detecting again."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from geoppd.base.digests import file_digest
from geoppd.base.errors import GeoppdError, GeoppdWarning
from geoppd.survey.archive import Entry
from geoppd.survey.folder import ResultFolder
from geoppd.survey.state import JournalEntry
from geoppd.vector.amendment import store_survey
from geoppd.vector.record import SurveyRecord


def with_metadata(entries: Sequence[Entry], shared: SurveyRecord) -> list[Entry]:
    """Each image with all its metadata: from its row of a manifest, or else the `shared`, or else its path."""
    found = [{"site": entry.site, "date": entry.date} for entry in entries]
    surveys = layered(found, shared, [entry.survey for entry in entries])
    return [
        replace(entry, site=survey.get("site", ""), date=survey.get("date", ""), survey=survey)
        for entry, survey in zip(entries, surveys, strict=True)
    ]


def layered(
    found: Sequence[dict[str, str]], shared: SurveyRecord, own: Sequence[dict[str, str]]
) -> list[dict[str, str]]:
    """For each image, its `own` metadata over the `shared` over what was `found`. One date flattens no series."""
    dates = sorted({each["date"] for each, over in zip(found, own, strict=True) if "date" not in over} - {""})
    keeps_dates = shared.date is not None and len(dates) > 1
    if keeps_dates:
        warnings.warn(
            f"The images have {len(dates):,} dates, from {dates[0]} to {dates[-1]}, and keep them. The date "
            f"{shared.date} goes only to any without one. To set each image's date, use a manifest.",
            GeoppdWarning,
            stacklevel=5,
        )
    surveys = []
    for each, over in zip(found, own, strict=True):
        kept = {"date": each["date"]} if keeps_dates and each["date"] else {}
        surveys.append({name: value for name, value in (each | shared.given | kept | over).items() if value})
    return surveys


def renew_metadata(record: JournalEntry, survey: dict[str, str], folder: ResultFolder) -> JournalEntry:
    """Store other metadata with a finished layer. The new record has it as edited only if it was before."""
    # Version 1 of the state has no metadata, and its layers are not rewritten just for a site and date.
    usual = {name: survey[name] for name in ("site", "date") if name in survey}
    if record.facts.get("survey", usual) == survey:
        return record
    layer, is_ours = folder.root / record.output, not folder.others_work(record.output)
    try:
        store_survey(layer, SurveyRecord(**survey))
    except GeoppdError as error:
        warnings.warn(f"{layer} keeps its old metadata for now. {error}", GeoppdWarning, stacklevel=5)
        return record
    stamps = folder.stamps(record.output)
    files = {name: file_digest(layer.with_name(name)) for name in stamps} if is_ours else record.files
    return replace(record, files=files, stamps=stamps, facts=record.facts | {"survey": survey})
