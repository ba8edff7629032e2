"""Millions of rows, a part at a time, so that the work on them takes little memory."""

_ROWS_AT_ONCE = 250_000


def in_parts(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]
