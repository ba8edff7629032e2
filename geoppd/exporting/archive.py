"""The zip file: its tables, and the meta.xml that says what their columns are."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pyarrow as pa

from geoppd.base.destination import staged
from geoppd.base.tables import write_csv

EVENTS, OCCURRENCES, MEASUREMENTS = "event.csv", "occurrence.csv", "extendedmeasurementorfact.csv"
_TERMS = "http://rs.tdwg.org/dwc/terms/"
_OTHER_TERMS = {"license": "http://purl.org/dc/terms/license"}
_ROW_TYPES = {
    EVENTS: _TERMS + "Event",
    OCCURRENCES: _TERMS + "Occurrence",
    MEASUREMENTS: "http://rs.iobis.org/obis/terms/ExtendedMeasurementOrFact",
}
_DIALECT = {
    "encoding": "UTF-8",
    "fieldsTerminatedBy": ",",
    "linesTerminatedBy": r"\n",
    "fieldsEnclosedBy": '"',
    "ignoreHeaderLines": "1",
}


def as_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Without the terms that no row has a value for."""
    columns = {
        name: pa.array([None if (value := row.get(name)) == "" else value for row in rows])
        for name in dict.fromkeys(chain.from_iterable(rows))
    }
    return pa.table({name: column for name, column in columns.items() if column.null_count < len(rows)})


def write_archive(path: Path, tables: Mapping[str, Iterable[pa.Table]], eml: Element) -> None:
    """Each table comes in one or more parts, and starts with the column eventID."""
    meta = Element("archive", xmlns="http://rs.tdwg.org/dwc/text/", metadata="eml.xml")
    with (
        staged(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, parts in tables.items():
            first = next(rest := iter(parts))
            write_csv(file := temporary.with_name(name), chain([first], rest))
            archive.write(file, name)
            _describe(meta, name, first.column_names)
        for name, root in (("meta.xml", meta), ("eml.xml", eml)):
            archive.writestr(name, tostring(root, "UTF-8", xml_declaration=True))


def _describe(meta: Element, name: str, terms: Sequence[str]) -> None:
    table = SubElement(meta, "core" if name == EVENTS else "extension", _DIALECT, rowType=_ROW_TYPES[name])
    SubElement(SubElement(table, "files"), "location").text = name
    SubElement(table, "id" if name == EVENTS else "coreid", index="0")
    for index, term in enumerate(terms):
        SubElement(table, "field", index=str(index), term=_OTHER_TERMS.get(term, _TERMS + term))
    indent(meta)
