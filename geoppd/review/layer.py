"""Some objects on one image: which of them marks hide, and which zones hold them."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from geoppd.review.facts import Box, Mark
from geoppd.review.spots import SPOT, centres_of

if TYPE_CHECKING:
    from scipy.spatial import KDTree

type Members = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""`Zones.members`, for points in pixels."""

ROW_BITS = 32
NO_ID = -1
# A click hides a detection whose ellipse holds it, or whose centre is this many of its sizes away. A mark that
# lies where a model put it is more exact, and reaches only a share of that.
_CLICK_REACH, _EXACT_SHARE = 0.6, 0.7

_serials = itertools.count(1)


class Layer:
    """Rows are only ever added, so the id of an object on the page is the layer's serial number and its row.

    Attributes
    ----------
    hidden
        For each row, how many marks and checked squares hide it.
    is_inside, pairs
        Whether it lies on ground that counts, and the indexes of each row and zone that holds it.
    """

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.spots, self.hidden = np.zeros(0, SPOT), np.zeros(0, np.int32)
        self.is_inside, self.pairs = np.zeros(0, bool), np.zeros((2, 0), np.int32)

    def extend(self, spots: np.ndarray, members: Members | None) -> None:
        start = len(self.spots)
        self.spots = np.concatenate([self.spots, spots]) if start else spots
        self.hidden = np.pad(self.hidden, (0, len(spots)))
        vars(self).pop("index", None)
        self.place(members, start)

    def place(self, members: Members | None, start: int = 0) -> None:
        """Find the zones of the rows from `start` on."""
        spots, nothing = self.spots[start:], np.zeros(0, int)
        is_inside, row, zone = (
            (np.ones(len(spots), bool), nothing, nothing)
            if members is None or not len(spots)
            else members(centres_of(spots))
        )
        self.is_inside = np.concatenate([self.is_inside[:start], is_inside])
        self.pairs = np.hstack([self.pairs[:, self.pairs[0] < start], [row + start, zone]]).astype(np.int32)

    def ids(self, rows: np.ndarray) -> np.ndarray:
        return (self.serial << ROW_BITS) + rows

    def shown(self, threshold: float) -> np.ndarray:
        return (self.hidden == 0) & (self.spots["confidence"] >= np.float32(threshold))

    def within(self, box: Box) -> np.ndarray:
        x, y = self.spots["x"], self.spots["y"]
        return (x >= box[0]) & (x < box[2]) & (y >= box[1]) & (y < box[3])

    def under(self, marks: Sequence[Mark]) -> np.ndarray:
        """The rows that these marks hide, once for each place of a mark that does."""
        return self.pairs_under(marks)[1]

    def pairs_under(self, marks: Sequence[Mark]) -> tuple[np.ndarray, np.ndarray]:
        """The indexes of each mark and a row that it hides, from where it is or from where it was made."""
        if not (marks and len(self.spots)):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        places = np.array(
            [(*mark.origin, _EXACT_SHARE, n) for n, mark in enumerate(marks) if mark.origin]
            + [(mark.x, mark.y, 1, n) for n, mark in enumerate(marks) if mark.origin != (mark.x, mark.y)]
        )
        tree, reach = self.index
        near = tree.query_ball_point(places[:, :2], reach * places[:, 2])
        rows = np.fromiter(itertools.chain.from_iterable(near), np.intp)
        x, y, share, mark = places.repeat(list(map(len, near)), axis=0).T
        spots = self.spots[rows]
        offsets = (x - spots["x"] + 1j * (y - spots["y"])) * np.exp(-1j * np.radians(spots["angle"]))
        along, across = _reaches(spots)
        is_under = np.hypot(offsets.real / along, offsets.imag / across) <= share
        return mark[is_under].astype(np.intp), rows[is_under]

    def marks_on(self, rows: np.ndarray, image: int) -> list[Mark]:
        """A kept mark on each of these rows, as yet without an id."""
        spots = self.spots[rows]
        shapes = np.transpose([spots[name] for name in ("x", "y", "length", "width", "angle")]).round(3)
        return [
            Mark(NO_ID, image, x, y, "kept", kind, (x, y), *ellipse)
            for (x, y, *ellipse), kind in zip(shapes.tolist(), spots["kind"].tolist(), strict=True)
        ]

    def neighbours(self, marks: Sequence[Mark], is_free: np.ndarray) -> list[Mark]:
        """A kept mark for each free row that these marks would hide, or that those in turn would."""
        kept, is_free = list[Mark](), is_free.copy()
        while marks:
            rows = np.unique(self.under(marks))
            marks = self.marks_on(rows[is_free[rows]], marks[0].image)
            is_free[rows] = False
            kept += marks
        return kept

    @cached_property
    def index(self) -> tuple[KDTree, Any]:
        """A tree of the centres, and the longest reach of any."""
        from scipy.spatial import KDTree  # A review with no objects yet starts sooner without it.

        tree = KDTree(centres_of(self.spots), 64, compact_nodes=False, balanced_tree=False)
        return tree, _reaches(self.spots)[0].max(initial=1)


def _reaches(spots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    least = np.maximum(_CLICK_REACH * np.sqrt(spots["length"] * spots["width"]), 1)
    return np.maximum(spots["length"] / 2, least), np.maximum(spots["width"] / 2, least)
