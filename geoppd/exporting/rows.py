"""The rows of the archive's tables, in Darwin Core's terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from geoppd.base.tables import fold
from geoppd.exporting.audits import Audited
from geoppd.exporting.events import Event
from geoppd.exporting.identifiers import id_of
from geoppd.exporting.licences import licence_of
from geoppd.exporting.locations import Location
from geoppd.exporting.sources import NO_CLASS
from geoppd.exporting.taxa import INDIVIDUALS, Taxa

type Row = dict[str, Any]

PROTOCOL = "Automatic count of objects in imagery with geoppd"
AUDIT_METHOD = (
    "The automatic count, corrected by counting a probability sample of quadrats by eye. It estimates what "
    "organismQuantity counts, and is not to be added to it."
)
_WHOLE_SHARE = 0.995


@dataclass(frozen=True)
class Dataset:
    """All that an archive says. `coarse_m` is the side of the cells, if positions are coarsened."""

    surveys: Sequence[Event]
    locations: Mapping[Event, Location]
    audited: Mapping[Event, list[Audited]]
    taxa: Taxa
    coarse_m: float | None
    has_each_object: bool

    @property
    def leaves(self) -> list[Event]:
        return [leaf for survey in self.surveys for leaf in survey.leaves]

    @property
    def generalisation(self) -> str:
        if self.coarse_m is None:
            return ""
        return (
            f"Each position is the middle of a grid cell of at least {self.coarse_m / 1000:g} km, and areas are "
            "rounded to one figure."
        )

    @property
    def withheld(self) -> str:
        if self.coarse_m is not None:
            return "Exact positions, outlines, and the names of sites and zones are withheld."
        return "" if self.has_each_object else "The positions of single objects are withheld."


def event_rows(dataset: Dataset) -> Iterator[Row]:
    for survey in dataset.surveys:
        for event in (survey, *survey.parts):
            location, names = dataset.locations[event], [survey.survey.site, event.zone]
            area = sum(patch.area_m2 for patch in event.patches) * event.distinct_share
            area = round(area, 1) if dataset.coarse_m is None else float(f"{area:.1g}")
            date = survey.survey.date or ""
            yield {
                "eventID": event.id,
                "parentEventID": "" if event is survey else survey.id,
                "eventType": "Survey" if event is survey else "Sample",
                "eventDate": date,
                **dict(zip(("year", "month", "day"), map(int, date.split("-")), strict=False)),
                "samplingProtocol": PROTOCOL,
                "sampleSizeValue": area if area > 0 else None,
                "sampleSizeUnit": "square metre" * (area > 0),
                "locality": ", ".join(filter(None, names)) * (dataset.coarse_m is None),
                "decimalLatitude": location.latitude,
                "decimalLongitude": location.longitude,
                "geodeticDatum": "EPSG:4326",
                "coordinateUncertaintyInMeters": location.radius_m,
                "footprintWKT": location.wkt,
                "footprintSRS": "EPSG:4326" * bool(location.wkt),
                "eventRemarks": " ".join(_event_remarks(event, dataset)),
                **_notices(event, dataset),
            }


def _event_remarks(event: Event, dataset: Dataset) -> Iterator[str]:
    if event.parts:
        yield "Its counts are in the events that it is the parent of."
    if event.zone and dataset.coarse_m is not None:
        yield f"Zone {event.patches[0].number}."
    if (share := sum(patch.share for patch in event.patches) * event.distinct_share) < _WHOLE_SHARE:
        part = "Only part" if dataset.coarse_m or not 0.01 <= share <= 0.99 else f"Only {share:.0%}"
        yield f"{part} of the zone was imaged, and counts and absences are of that ground alone."
    if any(patch.is_cut for patch in event.patches):
        yield "Ground that it shares with smaller zones is counted in those, and not here."
    if event.is_averaged:
        yield "Where flights of this day overlap, the count is their mean."
    if any(patch.source.lacks_images for patch in event.patches):
        yield "Some images of this survey could not be counted."
    for each in dataset.audited.get(event, ()):
        if each.is_whole:
            yield f"Audited total{f' of the class {each.name}' * bool(each.name)}: {each}."


def _notices(event: Event, dataset: Dataset) -> Row:
    # The images of one event may differ in licence.
    typed = sorted({patch.source.survey.licence or "" for patch in event.patches} - {""})
    return {
        "license": " | ".join(
            dict.fromkeys(known.url if (known := licence_of(each)) else each for each in typed)
        ),
        "informationWithheld": dataset.withheld,
        "dataGeneralizations": dataset.generalisation,
    }


def occurrence_rows(dataset: Dataset) -> Iterator[tuple[Event, str, Row]]:
    """With the event and the class of each."""
    for survey in dataset.surveys:
        for event in survey.leaves:
            audited = {each.name: each for each in dataset.audited.get(event, ()) if each.is_whole}
            people = (patch.source.survey.observer or "" for patch in event.patches)
            observers = dict.fromkeys(name.strip() for names in people for name in names.split("|"))
            doubt = "The detector doubts its own count." * any(each.summary.doubt for each in event.records)
            notices = _notices(event, dataset)
            for name, quantity in event.quantities.items():
                if not quantity and name in audited and audited[name].total:
                    continue  # The audit found what the detector did not.
                terms = dataset.taxa.terms(name, event.survey)
                audit = (
                    f"Audited total: {audited[name]}."
                    if name in audited and not dataset.has_each_object
                    else ""
                )
                yield (
                    event,
                    name,
                    {
                        "eventID": event.id,
                        "occurrenceID": id_of(
                            event.id, fold(name), fold(terms["scientificName"]), event.survey.counted
                        ),
                        "basisOfRecord": "MachineObservation",
                        "occurrenceStatus": "present" if quantity else "absent",
                        "organismQuantity": quantity,
                        **terms,
                        "individualCount": quantity if terms["organismQuantityType"] == INDIVIDUALS else None,
                        "recordedBy": " | ".join(filter(None, observers)),
                        "occurrenceRemarks": f"{doubt} {audit}".strip(),
                        **notices,
                    },
                )


def measurement_rows(dataset: Dataset, occurrences: Mapping[tuple[Event, str], str]) -> Iterator[Row]:
    """Surveys, zones and classes have a type each, so that adding up one type counts nothing twice."""
    for event, totals in dataset.audited.items():
        for number, each in enumerate(totals):
            scope = "zone" if event.zone else "survey" if each.is_whole else "one of several flights"
            kind = f"audited total of {scope}" + ", one class" * (each.name != NO_CLASS)
            values = {
                kind: each.total,
                f"lower 95% limit of {kind}": each.low,
                f"upper 95% limit of {kind}": each.high,
            }
            units = {
                dataset.taxa.terms(name, event.survey)["organismQuantityType"]
                for name in ([each.name] if each.name else event.patches[0].counts)
            }
            for title, value in values.items():
                if value is not None:
                    yield {
                        "eventID": event.id,
                        "occurrenceID": occurrences.get((event, each.name), "") * each.is_whole,
                        "measurementID": id_of(
                            event.id, fold(each.name), title, 0 if each.is_whole else number
                        ),
                        "measurementType": title,
                        "measurementValue": value,
                        "measurementUnit": min(units) if len(units) == 1 else "objects",
                        "measurementMethod": AUDIT_METHOD,
                        "measurementRemarks": f"Class: {each.name}. " * bool(each.name)
                        + f"Quadrats: {each.quadrats}.",
                    }
