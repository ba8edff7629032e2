"""Whether an image has a black or white collar that its file does not declare."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from geoppd.base.window import Window
from geoppd.raster.fill import Fill, matches
from geoppd.raster.source import Pixels

_SIGNED_FILLS = (0, 1, 255, -9999, -10000, -32767, -32768)
_INSET_PX = 8
_PROBE_ROWS = 5
_MIN_COLLAR_PX = 4
_MAX_BACKGROUND_PX = 4096
_MIN_BODY_PX, _MAX_BODY_PX = 16, 1000
# Ground that fades into black or white passes through this range of 8-bit levels on its way.
_FADING = 14
_MAX_FADED_SHARE = 0.25


def find_collars(read: Callable[[Window], Pixels], whole: Window, nodata: float | None) -> list[Fill]:
    """The undeclared fills of an image, judged from eight places on its border and a few rows."""
    if min(whole.shape) < 2 * _MIN_BODY_PX:
        return []
    points = [read(Window(y, x, y + 1, x + 1)) for y, x in _border_points(whole)]
    colours = [values for values, valid in points if valid is None or valid.all()]
    if not colours:
        return []
    seen = np.concatenate(colours, axis=2)
    border = Pixels(seen, ~(seen == nodata).all(axis=0))
    levels = (0, np.iinfo(seen.dtype).max) if seen.dtype.kind == "u" else _SIGNED_FILLS
    fills = [Fill(level, False) for level in levels if matches(border, Fill(level, False)).any()]
    if not fills:
        return []
    tops = np.linspace(0, whole.height - 1, _PROBE_ROWS).astype(int).tolist()
    rows = [read(Window(y, 0, y + 1, whole.width)) for y in tops]
    return [fill for fill in fills if _borders_imagery(rows, fill)]


def _border_points(whole: Window) -> Iterator[tuple[int, int]]:
    """The corners and the middle of each side; also a little way in, past any thin transparent frame."""
    middle = whole.height // 2, whole.width // 2
    for inset in (0, _INSET_PX):
        rows = (inset, middle[0], whole.height - 1 - inset)
        columns = (inset, middle[1], whole.width - 1 - inset)
        yield from (point for point in itertools.product(rows, columns) if point != middle)


def _borders_imagery(rows: list[Pixels], fill: Fill) -> bool:
    """Whether, walking in from the sides, the colour mostly gives way at once to a broad body of imagery.

    A background gives way to an object and then resumes, and snow or shadow fades out little by little.
    """
    values = np.concatenate([row.values for row in rows], axis=1)
    differences = np.abs(values.astype(float) - fill.level)
    tolerance = _FADING if values.dtype == np.uint8 else np.percentile(differences, 99) * _FADING / 255
    # Snow saturates one band after another, whereas a band at zero is common in any dark scene.
    distances = differences.min(axis=0) if fill.level > 0 else differences.max(axis=0)
    body = min(values.shape[2] // 4, _MAX_BODY_PX)
    edges, clear_rows, empty_rows = [], 0, 0
    for row, is_near in zip(rows, distances <= tolerance, strict=True):
        is_masked = np.zeros(len(is_near), bool) if row.valid is None else ~row.valid[0]
        is_fill = matches(row, fill)[0] & ~is_masked
        is_outside = is_fill | is_masked
        clear_rows += is_near.mean() < _MAX_FADED_SHARE
        empty_rows += is_outside.all() and is_fill.any()
        for direction in (1, -1):
            lead = is_outside[::direction].argmin()
            beyond = is_near[::direction][lead : lead + body]
            # A transparent border is declared, and says nothing of a collar.
            if is_fill[::direction][:lead].sum() >= _MIN_COLLAR_PX:
                edges.append(beyond.size >= _MIN_BODY_PX and beyond.mean() < _MAX_FADED_SHARE)
    if edges:
        return 2 * sum(edges) >= len(edges)
    # A band along the top or the bottom meets no row side-on, and rows can miss a sparse mosaic altogether.
    is_sparse = empty_rows == len(rows) and values.shape[2] > _MAX_BACKGROUND_PX
    return is_sparse or bool(clear_rows and empty_rows)
