"""Which quadrats are drawn, and what each must remember of the draw."""

import numpy as np

from geoppd.audit.frame import Frame

QUADRAT = np.dtype(
    [
        ("number", "<u4"),  # From 1, in random order within a round, so that the first few are a sample too.
        ("position", "<u4"),  # In the order in which the frame was sampled.
        ("weight", "<f8"),  # One over its chance of being drawn.
        ("detected", "<u4"),
        ("gap", "<f4"),  # The most objects that one quadrat could hide, of those not counted by this number.
        # The rest is the same throughout a round.
        ("first", "<u4"),  # The round's first number.
        ("drawn", "<u4"),
        ("cells", "<u4"),  # The quadrats that there were to draw from.
        ("baseline", "<f8"),  # All detections, as they were then.
        ("blind", "<f4"),  # The chance that a spot of empty ground is in the sample.
        ("room", "<f4"),  # The objects that its quadrat would hold at the colony's density.
        ("closing", "<f4"),  # How many more quadrats would be sure to include every wide gap.
    ]
)
WIDE_GAP = 0.07
"""A quadrat outside the sample with room for more than this share of the total stands in the way of +/-5%."""

# The shares of the sample that go by detections, by their doubt, by detections nearby and by area.
_SHARES = (0.2, 0.25, 0.1, 0.45)


def doubts(scores: np.ndarray) -> np.ndarray:
    """From 0 for a good score to 1 for the worst. Scores shift with the threshold, so only their ratios count."""
    known = scores[scores > 0]
    if not len(known):
        return np.zeros(len(scores))
    # An object with no score was added by a person.
    return np.nan_to_num(1 - scores / np.quantile(known, 0.75)).clip(0, 1)


class Design:
    """Draws `quadrats` cells of a frame, or all if it has no more, each with a known chance above zero."""

    def __init__(self, frame: Frame, quadrats: int) -> None:
        self.frame, self.quadrats = frame, min(quadrats, len(frame.area))
        measures = frame.detected, frame.doubt, frame.nearby, frame.area
        size = sum(
            share * measure / (measure.sum() or 1) for share, measure in zip(_SHARES, measures, strict=True)
        )
        self.chance = _chances(np.asarray(size), self.quadrats)
        # Keeping dense and sparse ground apart fixes how many quadrats fall on each.
        is_sparse = (frame.detected <= 1) | (frame.side > frame.side.min())
        order = np.argsort(is_sparse, kind="stable")
        self._certain, self._open = order[self.chance[order] == 1], order[self.chance[order] < 1]
        self._ends = np.cumsum(self.chance[self._open])
        density = frame.detected @ (frame.detected / frame.side**2) / max(frame.detected.sum(), 1)
        ground = frame.area * np.where(is_sparse, 1, 1e-9)
        self._blind = np.average(self.chance, weights=ground)
        self._space = np.maximum(density * frame.area - frame.detected, 0)
        self._room = density * np.average(frame.area, weights=ground)

    def draw(
        self, random: np.random.Generator, baseline: float, first: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells drawn, and their `QUADRAT` records, in the order of their numbers."""
        picks = _one_from_each_unit(self._ends, self.quadrats - len(self._certain), random)
        position = random.permutation(self.quadrats)
        cells = np.concatenate([self._open[picks], self._certain])[position]
        records = np.zeros(self.quadrats, QUADRAT)
        records["number"], records["position"] = first + np.arange(self.quadrats), position
        records["weight"], records["detected"] = 1 / self.chance[cells], self.frame.detected[cells]
        chance, space = np.delete(self.chance, cells), np.delete(self._space, cells)
        unseen = np.append(self._space[cells[1:]], space.max(initial=0))
        records["gap"] = np.maximum.accumulate(unseen[::-1])[::-1]
        records["first"], records["drawn"], records["cells"] = first, self.quadrats, len(self.chance)
        records["baseline"], records["room"], records["blind"] = baseline, self._room, self._blind
        records["closing"] = np.minimum(
            chance / chance[space > WIDE_GAP * baseline].min(initial=np.inf), 1
        ).sum()
        return cells, records


def _chances(size: np.ndarray, quadrats: int) -> np.ndarray:
    """In proportion to size, but at most 1, and adding up to `quadrats`."""
    chance, is_open = np.ones(len(size)), np.ones(len(size), bool)
    while is_open.any():
        chance[is_open] = size[is_open] * (quadrats - (~is_open).sum()) / size[is_open].sum()
        if not (certain := is_open & (chance > 1 - 1e-9)).any():
            break
        chance[certain], is_open[certain] = 1, False
    return chance


def _one_from_each_unit(ends: np.ndarray, units: int, random: np.random.Generator) -> np.ndarray:
    """Deville's systematic sampling: lay the chances end to end, and draw one cell from each length of 1.

    A cell that lies across two lengths is never drawn twice. The draws are otherwise independent, so no
    pattern in the colony can fall in step with them.
    """
    picks = np.zeros(units, int)
    for unit, (toss, place) in enumerate(random.random((units, 2))):
        across = min(int(np.searchsorted(ends, unit, "right")), len(ends) - 1)
        before, after = unit - (ends[across - 1] if across else 0), ends[across] - unit
        was_drawn = unit > 0 and picks[unit - 1] == across
        if not was_drawn and toss * (1 - before) < after:
            picks[unit] = across
        else:
            at = unit + after + place * (1 - after)
            picks[unit] = min(int(np.searchsorted(ends, at, "right")), len(ends) - 1)
    return picks
