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
    given = shared.given
    dates = sorted({entry.date for entry in entries if entry.date and "date" not in entry.survey})
    # One date in a file of settings must not flatten a series.
    keeps_dates = shared.date is not None and len(dates) > 1
    if keeps_dates:
        warnings.warn(
            f"The paths give {len(dates):,} dates, from {dates[0]} to {dates[-1]}, and they hold. The date "
            f"{shared.date} goes only to images without one. To set each image's date, use a manifest.",
            GeoppdWarning,
            stacklevel=4,
        )
    described = []
    for entry in entries:
        values = {"site": entry.site, "date": entry.date} | given | entry.survey
        if keeps_dates and entry.date:
            values["date"] = entry.date
        survey = {name: value for name, value in values.items() if value}
        described.append(replace(entry, site=values["site"], date=values["date"], survey=survey))
    return described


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
