"""Archives read back by another program, as tables."""

import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pandas
from dwca.read import DwCAReader

import geoppd

SURVEY = {"taxon": "Morus bassanus", "date": "2024-06-14", "observer": "Seabird Group", "licence": "CC-BY"}


class Archive(NamedTuple):
    events: pandas.DataFrame
    occurrences: pandas.DataFrame
    """With the terms of their events."""
    measurements: pandas.DataFrame
    eml: ElementTree.Element
    text: str

    @property
    def total(self):
        return self.occurrences.organismQuantity.sum()

    def by(self, *terms):
        return (
            self.occurrences.groupby(list(terms) if terms[1:] else terms[0]).organismQuantity.sum().to_dict()
        )


def read(path):
    tables = {"Event": [], "Occurrence": [], "ExtendedMeasurementOrFact": []}
    with DwCAReader(str(path)) as archive:
        assert archive.descriptor.core.type == "http://rs.tdwg.org/dwc/terms/Event"
        assert not any(archive.orphaned_extension_rows().values())
        for event in archive:
            tables["Event"].append(own := _terms(event))
            for row in event.extensions:
                kind = row.rowtype.rpartition("/")[2]
                tables[kind].append(own | {k: v for k, v in _terms(row).items() if v or k not in own})
        eml = archive.metadata
    events, occurrences, measurements = map(pandas.DataFrame, tables.values())
    occurrences["organismQuantity"] = occurrences.organismQuantity.astype(int)
    assert events.eventID.is_unique
    assert occurrences.occurrenceID.is_unique
    assert set(events.get("parentEventID", [])) <= {"", *events.eventID}
    assert occurrences.occurrenceStatus.eq("absent").equals(occurrences.organismQuantity.eq(0))
    with zipfile.ZipFile(path) as files:
        text = "\n".join(name + files.read(name).decode() for name in files.namelist())
    return Archive(events, occurrences, measurements, eml, text)


def _terms(row):
    return {term.rpartition("/")[2]: value for term, value in row.data.items()}


def exported(result, **options):
    written = geoppd.export(result, Path("archive.zip"), overwrite=True, **SURVEY | options)
    archive = read("archive.zip")
    assert (written["count"], written["occurrences"]) == (archive.total, len(archive.occurrences))
    return archive
