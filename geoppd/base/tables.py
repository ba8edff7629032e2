"""Tables as people save and type them, and CSV that a spreadsheet will not run."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import ArrayLike, NDArray

from geoppd.base.destination import PathLike, staged
from geoppd.base.errors import InputError
from geoppd.base.file_names import IMAGE_SUFFIXES, without_secrets

HEADER_SEARCH_LINES = 100
"""Titles and notes may take this many lines above the header."""

_SEPARATORS = ",;\t| "
_FORMULA_START = r"\s*[=+\-@]|[\t\r]"
_FORMULA_GUARD = re.compile(f"^'({_FORMULA_START})")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_CHUNK_ROWS = 50_000
# As a spreadsheet writes it in the commoner languages.
_TRUE = ("true", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "sand", "sann")


def fold(name: str) -> str:
    """A name as people compare names: case does not count, nor how an accent is encoded, which macOS changes."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def plain_name(name: str) -> str:
    """With one coding of accents and spaces, so that a name is the same in every season."""
    legible = re.sub("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", " ", name)
    return " ".join(unicodedata.normalize("NFC", legible).split())


def column_key(title: str) -> str:
    """A title without its case, spacing and unit.

    >>> column_key(" Image Path "), column_key("X (px)")
    ('image_path', 'x')
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", fold(title))).strip("_")


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text. Columns are found by `column_key`, and messages give the line in the file."""

    path: Path
    titles: list[str]
    """The header as it was written, without columns that have no title."""
    cells: pd.DataFrame
    """One column for each title; the index is the line number."""
    separator: str

    def __len__(self) -> int:
        return len(self.cells)

    def has(self, *names: str) -> bool:
        return {column_key(name) for name in names} <= set(map(column_key, self.titles))

    def first_of(self, names: Iterable[str]) -> str | None:
        """The first of `names` that is a column."""
        return next(filter(self.has, names), None)

    def text(self, name: str) -> pd.Series:
        """A column, with "" for a blank cell and without the apostrophe that guards a formula."""
        places = [place for place, title in enumerate(self.titles) if column_key(title) == column_key(name)]
        if len(places) > 1:
            places = [place for place in places if self.titles[place] == name] or places
        if len(places) != 1:
            raise InputError(f"{self.path} needs one column called {name!r}, and has {len(places)}.")
        cells = self.cells[places[0]]
        # The replacement runs cell by cell in Python, and is seldom needed.
        guarded = cells.str.startswith("'").any()
        return cells.str.replace(_FORMULA_GUARD.pattern, r"\1", regex=True) if guarded else cells

    def flags(self, name: str) -> NDArray[np.bool_]:
        """A column of true and false. A blank is false."""
        return self.text(name).map(fold).isin(_TRUE).to_numpy(bool)

    def numbers(self, *names: str, allow_blank: bool = False) -> NDArray[np.float64]:
        """Columns as an array of shape (rows, columns), written with a decimal point or a decimal comma.

        The columns share one convention. Where nothing tells whether 1,234 is a thousand or one and a bit,
        and the separator does not either, that is an error.
        """
        columns = [self.text(name) for name in names]
        cells = pd.concat(columns).str.replace("\N{MINUS SIGN}", "-")
        if (plain := self._plain_numbers(cells)) is not None:
            return np.ascontiguousarray(plain.reshape(len(names), len(self)).T)
        with_point, with_comma = _parse_numbers(cells, ".", ","), _parse_numbers(cells, ",", ".")
        values = with_comma if np.isnan(with_comma).sum() < np.isnan(with_point).sum() else with_point
        for name, column, parsed in zip(names, columns, np.split(values, len(names)), strict=True):
            self.require(
                np.isfinite(parsed) | (allow_blank & (column == "").to_numpy(bool)), name, "a number"
            )
        differ = np.abs(with_point - with_comma) > 0
        if differ.any() and np.array_equal(np.isnan(with_point), np.isnan(with_comma)):
            values = with_comma if self._decimal_mark(cells[differ]) == "," else with_point
        return np.ascontiguousarray(values.reshape(len(names), len(self)).T)

    def _plain_numbers(self, cells: pd.Series) -> NDArray[np.float64] | None:
        """The fast way, for numbers as programs write them. None if any cell needs a closer look."""
        if self.separator == ";":
            if cells.str.contains(".", regex=False).any():
                return None
            cells = cells.str.replace(",", ".")
        try:
            values = np.array(pa.array(cells).cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        return values if np.isfinite(values).all() else None

    def _decimal_mark(self, ambiguous: pd.Series) -> str:
        # Spreadsheets separate with semicolons exactly where the decimal mark is a comma.
        expected = "," if self.separator == ";" else "."
        if ambiguous.str.contains(expected, regex=False).all():
            return expected
        raise InputError(
            f"{self.path}, line {ambiguous.index[0]}: {ambiguous.iloc[0]!r} could have a decimal mark or a "
            "thousands separator. Save the table with commas between columns, decimal points and no "
            "thousands separators."
        )

    def require(self, is_good: ArrayLike, name: str, what: str) -> None:
        """Raise `InputError` at the first row that is not good, saying that its cell should be `what`."""
        if len(bad := np.flatnonzero(np.logical_not(is_good))):
            line, value = self.cells.index[bad[0]], self.text(name).iloc[bad[0]]
            shown = repr(without_secrets(value)[:40]) if value else "blank"
            raise InputError(
                f"{self.path}, line {line}: {name} is {shown}, and should be {what}. Mend or delete that row."
            )


def _parse_numbers(cells: pd.Series, decimal: str, thousands: str) -> NDArray[np.float64]:
    """NaN where a cell is not a number under this convention."""
    grouping = f"[{thousands}' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+"
    pattern = f"[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    plain = cells.where(cells.str.fullmatch(pattern)).str.replace(grouping, "", regex=True)
    return pa.array(plain.str.replace(decimal, ".")).cast(pa.float64()).to_numpy(zero_copy_only=False)


def read_table(path: PathLike, *, needs: Sequence[Sequence[str]]) -> Table:
    """Read UTF-8 text with commas, semicolons, tabs, bars or spaces between its columns.

    Parameters
    ----------
    needs
        Sets of column names. The header is the first line that has every name of any one set, so titles above
        it are passed over. Blank rows and repeats of the header are dropped.
    """
    path = Path(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(
            f"{path} is an image, and a table or layer is needed here. To find its objects, use `geoppd detect`."
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            line, separator, header = _find_header(file, path, needs)
            places = [place for place, title in enumerate(header) if title]
            rows = _rows(file, path, separator, header, line)
            chunks = [_to_frame([], places)]
            while chunk := list(islice(rows, _CHUNK_ROWS)):
                chunks.append(_to_frame(chunk, places))
    except UnicodeDecodeError as error:
        # Only now, since ImageJ gives plain text the suffix .xls.
        if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
            raise InputError(
                f"{path} is a spreadsheet. Save it as 'CSV UTF-8' and give that file."
            ) from error
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return Table(
        path, [_FORMULA_GUARD.sub(r"\1", header[place]) for place in places], pd.concat(chunks), separator
    )


def _find_header(file: TextIO, path: Path, needs: Sequence[Sequence[str]]) -> tuple[int, str, list[str]]:
    first = ""
    for line in range(1, HEADER_SEARCH_LINES + 1):
        text = file.readline(csv.field_size_limit()).strip("\r\n")
        first = first or text.strip()
        for separator in _SEPARATORS:
            header = [
                cell.strip()
                for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            ]
            keys = set(map(column_key, header))
            # A sentence such as "x and y are in pixels" is not a header.
            if separator == " " and not _is_mostly_names(header, needs):
                continue
            if any(keys.issuperset(names) for names in needs):
                return line, separator, header
    wanted = " or ".join(",".join(names) for names in needs)
    found = f"It starts with {without_secrets(first)[:60]!r}" if first else "It is empty"
    raise InputError(
        f"{path} has no header with the columns {wanted}. {found}. Add such a line above the rows."
    )


def _is_mostly_names(words: list[str], needs: Sequence[Sequence[str]]) -> bool:
    known = {name for names in needs for name in names}
    return 2 * sum(word.lower() in known for word in words) > len(words)


def _rows(
    file: TextIO, path: Path, separator: str, header: list[str], header_line: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    width = max(place for place, title in enumerate(header) if title) + 1
    last_line = header_line
    try:
        for raw in reader:
            line, last_line = last_line + 1, header_line + reader.line_num
            cells = [cell.strip() for cell in raw]
            if not any(cells) or cells == header:
                continue
            if last_line > line and any(_holds_rows(cell, separator, width) for cell in raw):
                raise InputError(f"{path}, line {line}: a quotation mark is not closed. Close or remove it.")
            if any(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} values under {width} titles. Put quotation marks "
                    f"around any value that holds {separator!r}, such as a number with a decimal comma."
                )
            yield line, cells + [""] * (width - len(cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {last_line + 1}: {error}. Look for a quotation mark left open."
        ) from error


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has swallowed the rows below it."""
    return width > 1 and any(text.count(separator) == width - 1 for text in cell.splitlines()[1:])


def _to_frame(rows: list[tuple[int, list[str]]], places: list[int]) -> pd.DataFrame:
    columns = {number: [cells[place] for _, cells in rows] for number, place in enumerate(places)}
    return pd.DataFrame(
        columns, index=pd.Index([line for line, _ in rows], dtype=int), dtype="string[pyarrow]"
    )


def write_table(path: PathLike, frame: pd.DataFrame, *, keep_old: bool = False) -> None:
    """Write a data frame as CSV, whole or not at all. Call `check_destination` first.

    Text that a spreadsheet would take for a formula gets a leading apostrophe, which `read_table` removes.
    A different table at `path` is set aside if `keep_old` is set, or if its header is not ours to the letter,
    which shows that someone has added a column or saved it from a spreadsheet.
    """
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with staged(path, keep_old=lambda new: keep_old or _header(new) != _header(Path(path))) as temporary:
        write_csv(temporary, [table])


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1 << 20)


def write_csv(path: Path, tables: Iterable[pa.Table]) -> None:
    """Write one or more Arrow tables with the same columns as UTF-8 CSV, keeping text as text."""
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
            safe = pa.table([_as_text(column) for column in table.columns], names=names)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def without_guards(column: pa.Array) -> pa.Array:
    """A column as it was before `write_csv` kept its text as text."""
    is_text = pa.types.is_string(column.type)
    return pc.replace_substring_regex(column, _FORMULA_GUARD.pattern, r"\1") if is_text else column


def _as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, f"^({_FORMULA_START})", r"'\1")
    return column
