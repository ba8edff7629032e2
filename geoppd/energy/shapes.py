"""The discretised marks: a finite set of ellipses, each with its ring."""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

_RADIUS_STEP = 1.3
_MAX_RADII = 6


class Shapes(NamedTuple):
    """Ellipses centred on a pixel, in working pixels.

    ``spans[shape, 0, radius + dy]`` is the range of dx inside the ellipse on row dy, end excluded, and
    ``spans[shape, 1]`` is the same for the ellipse and its ring together.
    """

    major: np.ndarray
    minor: np.ndarray
    angle: np.ndarray
    spans: np.ndarray

    @property
    def radius(self) -> int:
        """How many pixels the widest ring reaches from the centre."""
        return self.spans.shape[2] // 2

    @property
    def discs(self) -> np.ndarray:
        return np.flatnonzero(self.major == self.minor)


@lru_cache(maxsize=32)
def discretise(width: float, length: float, ring: float) -> Shapes:
    """Every ellipse no narrower than `width` and no longer than `length`, with a ring `ring` pixels wide."""
    count = min(math.ceil(math.log(length / width, _RADIUS_STEP)) + 1, _MAX_RADII)
    radii = np.geomspace(width / 2, length / 2, count)
    radius = math.floor(length / 2 + ring)
    marks: dict[bytes, tuple[float, float, float, np.ndarray]] = {}
    for minor, major in combinations_with_replacement(radii, 2):
        # The papers turn ellipses by eighths of a half turn; quarters tell nearly round ones apart.
        turns = 1 if major == minor else 4 if major < 1.5 * minor else 8
        for angle in np.arange(turns) * math.pi / turns:
            spans = np.stack([_spans(major + pad, minor + pad, angle, radius) for pad in (0, ring)])
            marks.setdefault(spans.tobytes(), (major, minor, angle, spans))
    return Shapes(*(np.array(column) for column in zip(*marks.values(), strict=True)))


def _spans(major: float, minor: float, angle: float, radius: int) -> np.ndarray:
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    along = dx * math.cos(angle) + dy * math.sin(angle)
    across = dy * math.cos(angle) - dx * math.sin(angle)
    inside = (along / major) ** 2 + (across / minor) ** 2 <= 1 + 1e-9
    start = inside.argmax(axis=1) - radius
    return np.column_stack([start, start + inside.sum(axis=1)])
