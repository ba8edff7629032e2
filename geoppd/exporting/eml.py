"""eml.xml: the dataset's description, in version 1.3 of GBIF's profile of EML, whose order of elements is fixed."""

import datetime
import warnings
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent

from geoppd._version import __version__
from geoppd.base.errors import GeoppdWarning
from geoppd.exporting.identifiers import id_of
from geoppd.exporting.licences import LICENCES, licence_of
from geoppd.exporting.locations import DECIMALS, Location, wrapped
from geoppd.exporting.rows import AUDIT_METHOD, Dataset, Row
from geoppd.exporting.sources import NO_CLASS

_EML = "https://eml.ecoinformatics.org/eml-2.2.0"
_ROOT = {
    "xmlns:eml": _EML,
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:schemaLocation": f"{_EML} https://rs.gbif.org/schema/eml-gbif-profile/1.3/eml.xsd",
    "system": "http://gbif.org",
    "scope": "system",
    "xml:lang": "en",
}
_MOST_NAMED = 3


def describe(dataset: Dataset, occurrences: Sequence[Row], title: str | None, email: str | None) -> Element:
    taxa = list(dict.fromkeys(row["scientificName"] for row in occurrences))
    observers = [name for row in occurrences for name in row["recordedBy"].split(" | ") if name]
    observers = list(dict.fromkeys(observers))
    dates = sorted({survey.survey.date or "" for survey in dataset.surveys})
    sites = sorted({survey.survey.site for survey in dataset.surveys if survey.survey.site})
    where = f" at {_listed(sites, 'sites')}" if sites and dataset.coarse_m is None else ""
    when = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
    subject = f"Counts of {_listed(taxa, 'taxa')} from imagery{where}, {when}"
    if not observers:
        warnings.warn(
            "The archive names no creator, whom GBIF and OBIS ask for. Add --observer.",
            GeoppdWarning,
            stacklevel=3,
        )

    root = Element("eml:eml", _ROOT, packageId=id_of(*(survey.id for survey in dataset.surveys), *taxa))
    about = SubElement(root, "dataset")
    _add(about, "title", title or subject)
    for name in observers or [None]:
        _person(SubElement(about, "creator"), name)
    _person(SubElement(about, "metadataProvider"), next(iter(observers), None))
    _add(about, "pubDate", datetime.date.today().isoformat())
    _add(about, "language", "en")
    abstract = SubElement(about, "abstract")
    for text in _abstract(dataset, subject):
        _add(abstract, "para", text)
    keywords = SubElement(about, "keywordSet")
    _add(keywords, "keyword", "Samplingevent")
    _add(keywords, "keywordThesaurus", "GBIF Dataset Type Vocabulary")
    rights = SubElement(about, "intellectualRights")
    _coverage(SubElement(about, "coverage"), dataset, where, dates, taxa)
    _person(SubElement(about, "contact"), next(iter(observers), None), email)
    methods = SubElement(about, "methods")
    for text in _methods(dataset):
        _add(methods, "methodStep/description/para", text)
    # After the layout, which would put spaces into its running text.
    indent(root)
    _rights(SubElement(rights, "para"), dataset)
    return root


def _add(parent: Element, path: str, text: str) -> None:
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.text = text


def _listed(names: Sequence[str], plural: str) -> str:
    return ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names):,} {plural}"


def _person(agent: Element, name: str | None, email: str | None = None) -> None:
    """A name is kept whole, since nothing tells which part of it is the family's, or whether it is a team's."""
    _add(agent, "individualName/surName" if name else "positionName", name or "Not stated")
    if email:
        _add(agent, "electronicMailAddress", email)


def _abstract(dataset: Dataset, subject: str) -> Iterator[str]:
    row = (
        "one object, or an absence"
        if dataset.has_each_object
        else "the count of one class on one event's ground"
    )
    yield (
        f"{subject}. A survey is an event, and so is each of its zones. An occurrence is {row}, and nothing is in "
        "two. An absence means that the ground was imaged and none was found."
    )
    if notice := f"{dataset.withheld} {dataset.generalisation}".strip():
        yield notice
    for each in dataset.audited.get(dataset.surveys[0], ()) if len(dataset.surveys) == 1 else ():
        if each.is_whole and each.name == NO_CLASS:
            yield f"The audited total is {each}."


def _methods(dataset: Dataset) -> Iterator[str]:
    """The names of images and models are left out: they may tell of a place."""
    records = [record for survey in dataset.surveys for record in survey.records]
    runs = dict.fromkeys(
        f"geoppd {each.version} ({each.summary.evidence} evidence, threshold {each.summary.threshold:.3g})"
        for each in records
    )
    yield (
        f"Objects were detected in the images with {_listed(list(runs), 'settings of geoppd') or 'geoppd'}. Counts "
        f"include any corrections made by hand, and were exported by geoppd {__version__}. They are not adjusted "
        "for animals that were hidden or away."
    )
    if dataset.audited:
        yield f"Audited totals and their 95% limits are in the table of measurements. {AUDIT_METHOD}"


def _rights(para: Element, dataset: Dataset) -> None:
    """The strictest of the surveys' licences, if each has one of the three."""
    typed = {patch.source.survey.licence for survey in dataset.surveys for patch in survey.patches}
    if None not in (licences := set(map(licence_of, typed))):
        strictest = [each for each in LICENCES.values() if each in licences][-1]
        para.text = "This work is licensed under a "
        link = SubElement(para, "ulink", url=strictest.url)
        SubElement(link, "citetitle").text, link.tail = strictest.title, "."
        return
    para.text = " | ".join(sorted(each or "No licence is given." for each in typed))
    warnings.warn(
        "GBIF and OBIS take an archive only under CC0, CC-BY or CC-BY-NC. Choose one with --licence.",
        GeoppdWarning,
        stacklevel=4,
    )


def _coverage(coverage: Element, dataset: Dataset, where: str, dates: list[str], taxa: list[str]) -> None:
    place = SubElement(coverage, "geographicCoverage")
    _add(
        place, "geographicDescription", f"The ground that was imaged{where}. {dataset.generalisation}".strip()
    )
    box = SubElement(place, "boundingCoordinates")
    edges = bounds_of([dataset.locations[survey] for survey in dataset.surveys])
    for side, degrees in zip(("west", "east", "north", "south"), edges, strict=True):
        _add(box, f"{side}BoundingCoordinate", f"{degrees:.{DECIMALS}f}")
    time = SubElement(coverage, "temporalCoverage")
    if len(dates) == 1:
        _add(time, "singleDateTime/calendarDate", dates[0])
    else:
        span = SubElement(time, "rangeOfDates")
        _add(span, "beginDate/calendarDate", dates[0])
        _add(span, "endDate/calendarDate", dates[-1])
    kinds = SubElement(coverage, "taxonomicCoverage")
    for taxon in taxa:
        _add(kinds, "taxonomicClassification/taxonRankValue", taxon)


def bounds_of(locations: Sequence[Location]) -> tuple[float, float, float, float]:
    """West, east, north and south. Across 180 degrees, west is the greater."""
    boxes = [location.bounds for location in locations]
    north, south = max(box[3] for box in boxes), min(box[1] for box in boxes)
    spans = []
    for middle in (0, 180):
        shifts = [360 * round(((box[0] + box[2]) / 2 - middle) / 360) for box in boxes]
        edges = [box[side] - shift for box, shift in zip(boxes, shifts, strict=True) for side in (0, 2)]
        spans.append((min(edges), max(edges)))
    west, east = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return (-180, 180, north, south) if east - west >= 360 else (wrapped(west), wrapped(east), north, south)
