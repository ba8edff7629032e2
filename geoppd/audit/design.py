"""Which quadrats are drawn, and what each must remember of the draw. docs/methods/audit.md explains the method."""

import numpy as np

from geoppd.audit.frame import Frame
from geoppd.audit.marks import DETECTED, DOUBT, WEAK, summed, worth

WIDE_GAP = 0.04
"""A quadrat outside the sample with room for more than this share of the total stands in the way of +/-5%."""

# The shares of the sample that go by the errors expected, by room for a hidden group, and by area.
_BY_ERRORS, _BY_ROOM, _BY_AREA = 0.55, 0.42, 0.03
_ROOMY, _ROOMY_BLOCKS = 0.06, 11
"""All quadrats with room for this share of the total are equally urgent, and so many use up `_BY_ROOM`."""
_BY_CLASS, _BY_SITE = 0.4, 0.7
"""How far the sample is moved toward equal shares for all classes, and for all sites."""


def record_type(classes: int) -> np.dtype:
    """What the estimate needs to know of a quadrat. A series is the rounds that were drawn from one frame."""
    sums = [("tallies", "<f4", (2 + classes,)), ("area", "<f4"), ("room", "<f4")]
    return np.dtype(
        [
            (
                "number",
                "<u4",
            ),  # From 1, in random order within a round, so that the first few are a sample too.
            ("position", "<u4"),  # In the order in which the frame was sampled.
            ("size", "<f8"),  # Times a round's rate, this is its chance in that round.
            ("spread", "<f4"),  # The error expected of it.
            (
                "gap",
                "<f4",
            ),  # The most objects that one quadrat could hide, of those not counted by this number.
            (
                "own",
                sums,
            ),  # Its `room` is the objects that would fit in it at the colony's density, besides its own.
            ("stratum", sums),  # Of all of its zone or site.
            # The rest is the same throughout a round.
            ("all", sums),
            ("rate", "<f8"),
            ("first", "<u4"),  # The round's first number.
            ("drawn", "<u4"),
            ("series", "<u4"),  # The first number of its series.
            ("cells", "<u4"),  # The quadrats of the frame.
            ("closing", "<f4"),  # How many more quadrats would be sure to include every wide gap.
        ]
    )


class Design:
    """Draws `quadrats` of a frame, or all if it has no more, each with a known chance above zero.

    `taken` are the positions of those that earlier rounds drew from this frame. If the strata `are_sites`, each
    gets enough for an estimate of its own.
    """

    def __init__(
        self, frame: Frame, quadrats: int, taken: np.ndarray | None = None, *, are_sites: bool = False
    ) -> None:
        self.frame, values = frame, worth(frame.tallies.sum(axis=0))
        expected = frame.tallies @ values
        self._total = max(expected.sum(), 1)
        density = expected @ (expected / frame.whole) / self._total
        self._room = np.maximum(density * frame.area - expected, 0)
        errors = _errors_expected(frame.tallies, values)
        self._spread = np.sqrt(0.5 + errors**2 + (0.02 * self._room) ** 2)
        urgency = np.minimum(self._room / (_ROOMY * self._total), 1)
        size = _BY_ERRORS * _by_class(errors, frame.tallies[:, DETECTED]) + _BY_AREA * _shares(frame.area)
        size += _BY_ROOM * urgency / max(urgency.sum(), _ROOMY_BLOCKS)
        site = np.unique(frame.stratum * are_sites, return_inverse=True)[1]
        shares = np.bincount(site, _shares(size))
        self.size = size * (1 - _BY_SITE + _BY_SITE / (len(shares) * shares[site]))
        # Keeping sites apart, and crowded and thin ground, fixes how many quadrats fall on each.
        order = np.lexsort((frame.is_crowded ^ (site % 2 == 0), site))
        self._position = np.argsort(order)
        free = order if taken is None else np.delete(order, taken)
        self.quadrats = min(quadrats, len(free))
        self.rate = _rate(self.size[free], self.quadrats)
        self.chance = np.zeros(len(size))
        self.chance[free] = np.minimum(self.rate * self.size[free], 1)
        self._certain, self._open = free[self.chance[free] == 1], free[self.chance[free] < 1]
        self._roomiest = free[np.argsort(-self._room[free])[: self.quadrats + 1]]

    def draw(
        self, random: np.random.Generator, first: int = 1, repeats: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The quadrats drawn and their records, in the order of their numbers, with a row for each repeat."""
        frame, ends = self.frame, np.cumsum(self.chance[self._open])
        picks = _one_from_each_unit(ends, random.random((self.quadrats - len(self._certain), 2, repeats)))
        cells = random.permuted(np.hstack([self._open[picks], np.tile(self._certain, (repeats, 1))]), axis=1)
        records = np.zeros(cells.shape, record_type(frame.tallies.shape[1] - 2))
        records["number"], records["position"] = first + np.arange(self.quadrats), self._position[cells]
        records["size"], records["spread"], records["gap"] = (
            self.size[cells],
            self._spread[cells],
            self._gaps(cells),
        )
        sums = np.column_stack([frame.tallies, frame.area, self._room])
        strata = summed(frame.stratum, sums, frame.stratum.max() + 1)
        for name, values in (
            ("own", sums[cells]),
            ("stratum", strata[frame.stratum[cells]]),
            ("all", sums.sum(0)),
        ):
            part = records[name]
            part["tallies"], part["area"], part["room"] = values[..., :-2], values[..., -2], values[..., -1]
        records["rate"], records["first"], records["drawn"] = self.rate, first, self.quadrats
        records["series"], records["cells"] = first, len(self.size)
        is_wide = (self._room > WIDE_GAP * self._total) & (self.chance > 0) & (self.chance < 1)
        closing = np.minimum(self.size / self.size[is_wide].min(initial=np.inf), 1) * (self.chance > 0)
        records["closing"] = (closing.sum() - closing[cells].sum(axis=1))[:, None]
        return cells, records

    def _gaps(self, cells: np.ndarray) -> np.ndarray:
        is_drawn = np.zeros((len(cells), len(self.size)), bool)
        np.put_along_axis(is_drawn, cells, True, axis=1)
        left = (self._room[self._roomiest] * ~is_drawn[:, self._roomiest]).max(axis=1)
        unseen = np.column_stack([self._room[cells[:, 1:]], left])
        return np.maximum.accumulate(unseen[:, ::-1], axis=1)[:, ::-1]


def _errors_expected(tallies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The standard deviation of each quadrat's error. Some errors fall one by one, and some together."""
    unsure = (
        0.1 * tallies[:, DETECTED].sum(axis=1)
        + 0.45 * tallies[:, DOUBT]
        + 2.2 * values[WEAK] * tallies[:, WEAK]
    )
    return np.sqrt(0.6 * unsure + (0.25 * unsure) ** 2)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=0), 1e-12)


def _by_class(errors: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """Shares in proportion to the errors, but for a part that each class has for its own."""
    of_each = _shares(errors[:, None] * detected / np.maximum(detected.sum(axis=1, keepdims=True), 1))
    part = _BY_CLASS * (detected.any(axis=0).sum() > 1)
    return (1 - part) * _shares(errors) + part * _shares(np.sqrt((of_each**2).sum(axis=1)))


def _rate(size: np.ndarray, quadrats: int) -> float:
    """What makes chances add up to `quadrats`, when each is this times its size but at most 1."""
    if quadrats == len(size):
        return np.inf
    size = np.sort(size)[::-1]
    rates = (quadrats - np.arange(quadrats)) / np.cumsum(size[::-1])[::-1][:quadrats]
    return float(rates.max())


def _one_from_each_unit(ends: np.ndarray, tosses: np.ndarray) -> np.ndarray:
    """Deville's systematic sampling: lay the chances end to end, and draw one cell from each length of 1.

    A cell that lies across two lengths is never drawn twice. The draws are otherwise independent, so no
    pattern in the colony can fall in step with them. `tosses` is (lengths, 2, repeats), from 0 to 1.
    """
    picks = np.full(tosses[:, 0].shape, -1)
    for unit, (toss, place) in enumerate(tosses):
        across = min(int(np.searchsorted(ends, unit, "right")), len(ends) - 1)
        before, after = unit - (ends[across - 1] if across else 0), ends[across] - unit
        later = np.searchsorted(ends, unit + after + place * (1 - after), "right").clip(max=len(ends) - 1)
        picks[unit] = np.where((picks[unit - 1] != across) & (toss * (1 - before) < after), across, later)
    return picks.T
