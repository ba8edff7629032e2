"""`geoppd.export`: a result or a batch in, a Darwin Core Archive out."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas

from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import GeoppdWarning, InputError, OutputError, SettingError
from geoppd.base.tables import plain_name
from geoppd.detection.config import read_config
from geoppd.detection.metadata import survey_of
from geoppd.exporting.archive import EVENTS, MEASUREMENTS, OCCURRENCES, as_table, write_archive
from geoppd.exporting.audits import audited_totals
from geoppd.exporting.eml import describe
from geoppd.exporting.events import Event, surveys_of
from geoppd.exporting.identifiers import name_events
from geoppd.exporting.locations import Locator
from geoppd.exporting.objects import check_objects_can_be_listed, object_tables
from geoppd.exporting.rows import Dataset, Row, event_rows, measurement_rows, occurrence_rows
from geoppd.exporting.sources import NO_CLASS, Reader, sources_of
from geoppd.exporting.taxa import OTHERS, ByName, Taxa, for_all
from geoppd.results.classes import UNCLASSIFIED, as_list
from geoppd.survey.audited import AuditSource, read_audit, stored_audit
from geoppd.vector.layers import LayerSource, files_of
from geoppd.vector.result import result_file
from geoppd.zones.layers import read_exclusions, read_zones


def export(
    result: PathLike,
    output: PathLike,
    *,
    taxon: ByName = None,
    date: Any = None,
    counted: ByName = None,
    site: str | None = None,
    observer: str | Sequence[str] | None = None,
    licence: str | None = None,
    config: PathLike | None = None,
    taxon_id: ByName = None,
    life_stage: ByName = None,
    sex: ByName = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    leave_out: Sequence[str] = (),
    zones: LayerSource | None = None,
    exclude: LayerSource | None = None,
    zone_column: str | None = None,
    audit: AuditSource | None = None,
    position: Any = None,
    uncertainty: str | None = None,
    coarsen: str | None = None,
    each_object: bool = False,
    title: str | None = None,
    email: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write counts as a Darwin Core Archive for GBIF or OBIS: an event for each survey and zone, with its occurrences.

    Parameters
    ----------
    result
        A layer, as it is after any editing, or the folder of a batch's results.
    output, overwrite
        The zip file, and whether it may replace one.
    taxon, date, counted, site, observer, licence, config
        As for `detect`. They win over what the result holds. A taxon and a date are needed.
    taxon_id, life_stage, sex
        The taxon's number in WoRMS or another id of its name, and what holds for every object. These, `taxon` and
        `counted` may each be a dict by class, in which "*" stands for the others.
    merge, leave_out, zones, exclude, zone_column
        As for `count`.
    audit
        Counted quadrats, or the table or dict from `audit.estimate`. By default, a batch's audited.csv.
    position, uncertainty
        For plain photos, (latitude, longitude) or a dict of those by site; and how far from it the objects may lie,
        as in "200m". Without a position, `uncertainty` is the error of the images' own, by default 10 m.
    coarsen
        For a sensitive species, a length such as "10km": give only a grid cell that large, and no name of a place.
    each_object
        List each object with its position, in place of the counts.
    title, email
        Of the dataset, and of its contact.

    Returns
    -------
    dict
        `output`; `count`, the sum of `organismQuantity`; `quantities`, that by its type; how many `events`,
        `occurrences`, `absences` and `audited` totals there are; and any `classes` and `repeats`, as for `batch`.
    """
    given = {"taxon": for_all(taxon), "counted": for_all(counted), "site": site, "date": date}
    given |= {"observer": observer, "licence": licence}
    configured = {} if config is None else read_config(config)
    metadata = survey_of(configured | {name: value for name, value in given.items() if value is not None})
    taxa = Taxa(taxon=taxon, taxon_id=taxon_id, counted=counted, life_stage=life_stage, sex=sex)
    positions = position if isinstance(position, Mapping) else {} if position is None else {OTHERS: position}
    locator = Locator(positions, uncertainty, coarsen)
    if each_object and coarsen is not None:
        raise SettingError("--each-object gives the positions that --coarsen hides. Leave one out.")
    if Path(output).suffix.lower() != ".zip":
        raise OutputError(f"The archive {output} is a zip file: end its name in .zip.")
    check_destination(
        output, overwrite=overwrite, inputs=[result_file(result), *files_of([zones, exclude, audit])]
    )
    reader = Reader(
        None if zones is None else read_zones(zones, zone_column),
        None if exclude is None else read_exclusions(exclude),
        {name: as_list(names) for name, names in (merge or {}).items()},
        as_list(leave_out),
        ["class", "id"] if each_object else ["class"],
    )

    sources = sources_of(result, metadata)
    if undated := [source.image or result for source in sources if source.survey.date is None]:
        raise SettingError(f"{undated[0]} has no date. Give the day of the survey, as in --date 2024-01-31.")
    figures = _audit_figures(result, audit, reader)
    surveys, repeats = surveys_of(sources, reader)
    reader.check_classes_were_found()
    if not any(leaf.quantities for survey in surveys for leaf in survey.leaves):
        raise InputError(f"{result} has no objects and no surveyed ground, so there is nothing to export.")
    patches = [patch for survey in surveys for patch in survey.patches]
    taxa.check(dict.fromkeys((name, patch.source.survey) for patch in patches for name in patch.counts))
    if each_object:
        check_objects_can_be_listed(surveys)
    locations = locator.locate(surveys)
    name_events(surveys, None if coarsen is None else locations)
    dataset = Dataset(
        surveys, locations, audited_totals(figures, surveys, reader), taxa, locator.coarse_m, each_object
    )

    events, occurrences = list(event_rows(dataset)), list(occurrence_rows(dataset))
    if not (rows := [row for *_, row in occurrences]):
        raise InputError(
            f"{result} has no objects, and its audit found some. Correct it before it is published."
        )
    tables: dict[str, Any] = {EVENTS: [as_table(events)], OCCURRENCES: [as_table(rows)]}
    ids = {(event, name): row["occurrenceID"] for event, name, row in occurrences}
    if each_object:
        tables[OCCURRENCES], ids = object_tables(occurrences, reader, locator.map_error_m), {}
    if dataset.audited:
        tables[MEASUREMENTS] = [as_table(list(measurement_rows(dataset, ids)))]
    eml = describe(dataset, rows, plain_name(title or ""), plain_name(email or ""))
    write_archive(Path(output), tables, eml)
    if doubts := [
        record.summary.doubt for survey in surveys for record in survey.records if record.summary.doubt
    ]:
        warnings.warn(f"The archive holds counts that are in doubt. {doubts[0]}", GeoppdWarning, stacklevel=2)
    written = {"output": str(output), "events": len(events), **_totals(dataset, occurrences)}
    return written | ({"repeats": repeats} if repeats else {})


def _audit_figures(result: PathLike, audit: AuditSource | None, reader: Reader) -> pandas.DataFrame | None:
    if reader.zones is None and reader.exclude is None:
        return stored_audit(result_file(result)) if audit is None else read_audit(result, audit)
    if audit is not None:
        raise SettingError(
            "An audit is of the result's own zones. Leave out --zones and --exclude, or --audit."
        )
    return None


def _totals(dataset: Dataset, occurrences: Sequence[tuple[Event, str, Row]]) -> dict[str, Any]:
    classes, kinds = Counter[str](), Counter[str]()
    for _, name, row in occurrences:
        classes[name or UNCLASSIFIED] += row["organismQuantity"]
        kinds[row["organismQuantityType"]] += row["organismQuantity"]
    absences = sum(not row["organismQuantity"] for *_, row in occurrences)
    totals = {
        "count": classes.total(),
        "quantities": dict(kinds),
        "occurrences": absences + classes.total() if dataset.has_each_object else len(occurrences),
        "absences": absences,
        "audited": sum(map(len, dataset.audited.values())),
    }
    return totals | (
        {"classes": dict(classes)} if any(name != NO_CLASS for _, name, _ in occurrences) else {}
    )
