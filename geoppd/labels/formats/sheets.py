"""A table of labels in an Excel workbook."""

from pathlib import Path

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from geoppd.base.errors import InputError
from geoppd.base.tables import HEADER_SEARCH_LINES, Table, column_key
from geoppd.labels.formats import tables
from geoppd.labels.marks import Marks, NotLabelsError
from geoppd.vector.gdal_paths import path_to_read


def read(path: Path, class_column: str | None) -> list[Marks]:
    """The labels of every sheet that has any. Several sheets must label different images."""
    found = {
        name: table for name, cells in _sheets(path).items() if (table := _table(path, cells)) is not None
    }
    if not found:
        raise NotLabelsError(f"No sheet of {path} has a header with the columns {tables.USUAL_LAYOUTS}.")
    filled = {name: table for name, table in found.items() if len(table)} or dict([found.popitem()])
    marks = [each for table in filled.values() for each in tables.from_table(table, class_column)]
    if len(filled) > 1 and len({each.image for each in marks} - {None}) < len(marks):
        raise InputError(
            f"{path} has labels on several sheets ({', '.join(filled)}). Put them on one, with columns for the "
            "image and the class, or keep only the sheet to use."
        )
    return marks


def _sheets(path: Path) -> dict[str, pd.DataFrame]:
    try:
        with path_to_read(path) as literal:
            return {
                name: pyogrio.read_dataframe(
                    literal,
                    layer=name,
                    read_geometry=False,
                    fid_as_index=True,
                    HEADERS="DISABLE",
                    FIELD_TYPES="STRING",
                )
                for name, _ in pyogrio.list_layers(literal)
            }
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} as a workbook. Save it as .xlsx or 'CSV UTF-8'; unpack an archive first."
        ) from error


def _table(path: Path, sheet: pd.DataFrame) -> Table | None:
    """What lies under the header, as `read_table` would give it."""
    cells = sheet.astype("string[pyarrow]").fillna("").apply(lambda column: column.str.strip())
    for line, header in cells.head(HEADER_SEARCH_LINES).iterrows():
        if any(set(map(column_key, header)).issuperset(names) for names in tables.LAYOUTS):
            rows = cells.loc[cells.index > line, header != ""]
            titles = header[header != ""]
            rows = rows[(rows != "").any(axis=1) & (rows != titles).any(axis=1)]
            return Table(path, titles.tolist(), rows.set_axis(range(len(titles)), axis=1), ",")
    return None
