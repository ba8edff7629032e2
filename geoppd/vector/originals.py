"""The id, position and class of each object as it was written, in about seven bytes, so that edits can be told."""

import base64
from collections.abc import Sequence

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc

from geoppd.vector.record import PackedRows

_STEPS_A_PIXEL = 1000
_COLUMNS = ("id", "x_px", "y_px", "class")
_NUMBER = np.dtype("<i8")


def pack(table: pa.Table) -> PackedRows | None:
    """None if the rows are not detected objects."""
    kinds = {field.name: field.type for field in table.schema}
    for name in _COLUMNS[:3]:
        if name not in kinds or not (pa.types.is_integer(kinds[name]) or pa.types.is_floating(kinds[name])):
            return None
    numbers = np.array([table[name].to_numpy() for name in _COLUMNS[:3]], float)
    if not np.isfinite(numbers).all():
        return None
    numbers[1:] *= _STEPS_A_PIXEL
    names, codes = [], np.full(len(table), -1)
    if "class" in kinds:
        coded = pc.dictionary_encode(table["class"].cast(pa.string()).combine_chunks())
        names, codes = coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy()
    # In reading order the steps are small, so their high bytes, put side by side, compress to nothing.
    steps = np.vstack([np.diff(numbers.round(), prepend=0), codes]).astype(_NUMBER)
    planes = steps.view(np.uint8).reshape(len(_COLUMNS), -1, _NUMBER.itemsize).transpose(0, 2, 1)
    packed = pa.compress(planes.tobytes(), "zstd", asbytes=True)
    return PackedRows(len(table), names, base64.b64encode(packed).decode())


def unpack(parts: Sequence[PackedRows]) -> pandas.DataFrame:
    """The columns id, x_px, y_px and class. Raises `ValueError`, `IndexError` or `OSError` if they are damaged."""
    rows, start = sum(part.rows for part in parts), 0
    ids, xy, classes = np.empty(rows, int), np.empty((2, rows)), []
    for part in parts:
        shape = len(_COLUMNS), _NUMBER.itemsize, part.rows
        data = pa.decompress(base64.b64decode(part.data), int(np.prod(shape)), "zstd")
        planes = np.frombuffer(data, np.uint8).reshape(shape).transpose(0, 2, 1)
        steps, own = (
            np.ascontiguousarray(planes).view(_NUMBER)[..., 0],
            slice(start, start := start + part.rows),
        )
        ids[own], xy[:, own] = steps[0].cumsum(), steps[1:3].cumsum(axis=1) / _STEPS_A_PIXEL
        classes.append(pa.array(np.array([*part.classes, None], object)[steps[3]], pa.large_string()))
    values = ids, *xy, pandas.array(pa.chunked_array(classes, pa.large_string()), "str")
    return pandas.DataFrame(dict(zip(_COLUMNS, values, strict=True)), copy=False)
