"""Tables as people save and type them, and CSV that a spreadsheet will not run."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geoppd.destination import PathLike, staged

_FORMULA_START = r"\s*[=+\-@]|[\t\r]"


def write_table(path: PathLike, frame: pd.DataFrame) -> None:
    """Write a data frame as CSV, whole or not at all. Call `check_destination` first.

    Text that a spreadsheet would take for a formula gets a leading apostrophe, which `read_table` removes.
    """
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with staged(path) as temporary:
        write_csv(temporary, [table])


def write_csv(path: Path, tables: Iterable[pa.Table]) -> None:
    """Write one or more Arrow tables with the same columns as UTF-8 CSV, keeping text as text."""
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
            safe = pa.table([_as_text(column) for column in table.columns], names=names)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, f"^({_FORMULA_START})", r"'\1")
    return column
