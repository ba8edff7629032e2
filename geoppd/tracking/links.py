"""Link the points of one flight to the nests that are known: arrays in and out."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas
from scipy.spatial import KDTree

from geoppd.base.errors import SettingError
from geoppd.tracking.assignment import choose, others, probabilities
from geoppd.tracking.mending import mend
from geoppd.tracking.pattern import nearest_rows, pattern_of, room_of, tree_of
from geoppd.tracking.prediction import predict
from geoppd.tracking.registration import Doubt, Registration, register
from geoppd.tracking.warp import Warp

_REACH_M, _REACH_SPACINGS, _MOST_REACH_SPACINGS = 10, (20, 60), 300
_FARTHEST = 0.7
_CANDIDATES = 3
_LEAST_SCATTER = 0.015
_TAILS = (2, 3, 5, 10, 40)
_CURVATURES = (0.0003, 0.001, 0.003, 0.009, 0.027)
_MOST_ROUNDS, _SETTLED = 10, 0.001
_MENDING_ROUNDS = 2, 3, 5
_SAMPLE = 5000
_SURE, _RIVAL = 0.9, 0.1
_SPACING_OF_LONE_POINTS = 5.0


class Points(NamedTuple):
    xy: np.ndarray
    classes: np.ndarray
    """Codes from 0, which both flights share."""
    gaps: np.ndarray
    """For how many flights each has gone unseen."""

    def take(self, rows: np.ndarray) -> Points:
        return Points(*(values[rows] for values in self))


@dataclass(frozen=True, eq=False)
class Links:
    """Lengths are in the unit of the points. `nest`, `point`, `lengths` and `ambiguous` have an entry a link."""

    nest: np.ndarray
    point: np.ndarray
    lengths: np.ndarray
    ambiguous: np.ndarray
    point_shifts: np.ndarray
    """At each point, the step from the nests' map to the flight's."""
    nest_shifts: np.ndarray
    """The same at each nest."""
    radius: float
    spacing: float
    by_chance: float
    """How many links the same radius gives once the flight is wrongly aligned."""
    doubt: Doubt | None


class _Spread(NamedTuple):
    """How a partner lies about its predicted place: Student's t, as a few birds stand well off their nests."""

    scatter: float
    tail: float

    def density(self, squared: np.ndarray, variances: np.ndarray) -> np.ndarray:
        variances = self.scatter**2 + variances
        return (1 + squared / (self.tail * variances)) ** -(self.tail / 2 + 1) / (2 * math.pi * variances)


class _Pairs(NamedTuple):
    moving: np.ndarray
    fixed: np.ndarray
    side: np.ndarray
    squared: np.ndarray
    odds: np.ndarray

    def take(self, rows: np.ndarray) -> _Pairs:
        return _Pairs(*(values[rows] for values in self))


def link(
    nests: Points, flight: Points, *, max_shift: float | None, radius: float | None, in_metres: bool
) -> Links | None:
    """Register and link two patterns that are not empty. None if they do not match."""
    # Searches are several times quicker when neighbours lie together in memory.
    trees = tree_of(nests.xy), tree_of(flight.xy)
    nest_rows, point_rows = (tree.indices for tree in trees)
    nests, flight = nests.take(nest_rows), flight.take(point_rows)
    rooms = [room_of(tree, tree.data[:: tree.n // _SAMPLE + 1]) for tree in trees]
    usual = [float(np.median(room[room > 0])) if room.any() else math.inf for room in rooms]
    spacing = math.sqrt(min(usual)) if min(usual) < math.inf else _SPACING_OF_LONE_POINTS
    # The sparser pattern is the one that moves, as more of its points have a partner.
    nests_move = usual[0] > 1.2 * usual[1]
    moving, fixed = (
        points._replace(xy=(points.xy - nests.xy[0]) / spacing)
        for points in ((nests, flight) if nests_move else (flight, nests))
    )
    room = room_of(trees[nests_move], (flight if nests_move else nests).xy) / spacing**2
    room = np.clip(np.where(room > 0, room, 1), 0.01, 100)
    registration = register(moving.xy, pattern_of(fixed.xy, room), _reach(max_shift, spacing, in_metres))
    if registration is None:
        return None
    linker = _Linker(moving, fixed, room, registration, None if radius is None else radius / spacing)
    pairs, ambiguous = linker.settle()

    forth, back = linker.motions[:, :, 0], np.empty_like(fixed.xy)
    is_alone = np.bincount(pairs.fixed, minlength=len(back)) == 0
    back[is_alone] = Warp(moving.xy, linker.motions).inverse().at(fixed.xy[is_alone])[:, :, 0]
    back[pairs.fixed] = -forth[pairs.moving]
    nest_shifts, point_shifts = np.empty_like(nests.xy), np.empty_like(flight.xy)
    nest_shifts[nest_rows], point_shifts[point_rows] = (forth, -back) if nests_move else (back, -forth)
    lengths = np.sqrt(pairs.squared)
    used = linker.radius or float(np.quantile(lengths, 0.999) if len(lengths) else 0)
    return Links(
        nest=nest_rows[pairs.moving if nests_move else pairs.fixed],
        point=point_rows[pairs.fixed if nests_move else pairs.moving],
        lengths=lengths * spacing,
        ambiguous=ambiguous | (registration.doubt is not None),
        point_shifts=point_shifts * spacing,
        nest_shifts=nest_shifts * spacing,
        radius=used * spacing,
        spacing=spacing,
        by_chance=_by_chance(moving.xy + forth, linker.tree, used),
        doubt=registration.doubt,
    )


def _reach(max_shift: float | None, spacing: float, in_metres: bool) -> float:
    """How many spacings to search."""
    if max_shift is None:
        return float(np.clip(_REACH_M * in_metres / spacing, *_REACH_SPACINGS))
    if max_shift > _MOST_REACH_SPACINGS * spacing:
        raise SettingError(
            f"--max-shift is more than {_MOST_REACH_SPACINGS} times the distance between neighbours, which is the "
            "most that is searched. Georeference the mosaics more closely."
        )
    return max_shift / spacing


def _by_chance(xy: np.ndarray, tree: KDTree, radius: float) -> float:
    """The mean number of points that find a partner when the flight is moved by a few spacings."""
    sample, turns = xy[:: len(xy) // _SAMPLE + 1], np.arange(24)
    steps = (1.5 + turns / 16)[:, None] * np.column_stack([np.cos(2.4 * turns), np.sin(2.4 * turns)])
    found = [tree.query(sample + step, distance_upper_bound=radius)[1] for step in steps]
    return float(np.mean([len(np.unique(rows[rows < tree.n])) for rows in found])) * len(xy) / len(sample)


class _Linker:
    """Predicts each point's partner, links, and learns from the links what to expect, until little changes."""

    def __init__(
        self,
        moving: Points,
        fixed: Points,
        room: np.ndarray,
        registration: Registration,
        radius: float | None,
    ) -> None:
        self.moving, self.fixed, self.room, self.radius = moving, fixed, room, radius
        self.tree = tree_of(fixed.xy)
        count = int(np.clip(registration.members, 28, 64))
        self.neighbours = nearest_rows(tree_of(moving.xy), moving.xy, count)
        self.motions = registration.warp.at(moving.xy)
        self.spread = _Spread(registration.expected.scatter, 10)
        self.shifts, self.trust = np.zeros((len(moving.xy), 2)), np.zeros(len(moving.xy))
        share = registration.expected.share
        self.moving_odds, self.fixed_odds = (
            np.full(len(moving.xy), share / (1 - share)),
            np.full(len(room), 2.0),
        )
        self.class_odds = np.ones((max(moving.classes.max(), fixed.classes.max()) + 1,) * 2)

    def settle(self) -> tuple[_Pairs, np.ndarray]:
        """The links, and which of them are ambiguous."""
        count = len(self.trust)
        sides, variances, weights = self.motions[:, None], np.zeros((count, 1)), np.ones((count, 1))
        partners = np.full(count, -1)
        for done in range(_MOST_ROUNDS):
            if done:
                sides, variances, weights = self._predict(np.arange(count), self._best_curvature())
            if done in _MENDING_ROUNDS:
                self._mend(partners, sides, variances, weights)
            pairs = self._candidates(sides, variances, weights)
            chances = probabilities(pairs.moving, pairs.fixed, pairs.odds)
            chosen = choose(pairs.moving, pairs.fixed, chances)
            links = pairs.take(chosen)
            side = weights.argmax(axis=1)
            side[links.moving] = links.side
            self.motions = sides[np.arange(count), side]
            before, partners = partners, np.full(count, -1)
            partners[links.moving] = links.fixed
            if done >= 2 and np.mean(partners != before) < _SETTLED:
                break
            self._learn_spread(pairs.squared, variances[pairs.moving, pairs.side], chances)
            self._learn_odds(links, chances[chosen])
        # Belief propagation is too sure of two points that could swap partners.
        rivals = np.minimum(others(pairs.moving, pairs.odds), others(pairs.fixed, pairs.odds))[chosen]
        return links, (chances[chosen] < _SURE) | (rivals > _RIVAL * links.odds)

    def _predict(self, rows: np.ndarray, curvature: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = self.neighbours, self.motions, self.shifts, self.trust
        return predict(self.moving.xy, rows, *known, self.spread.scatter, curvature)

    def _mend(
        self, partners: np.ndarray, sides: np.ndarray, variances: np.ndarray, weights: np.ndarray
    ) -> None:
        """Offer what `mend` finds as one more side."""
        is_linked = self.trust > _SURE
        is_spare = np.bincount(partners[is_linked], minlength=self.tree.n) == 0
        spare, scatter = (
            pattern_of(self.fixed.xy[is_spare], self.room[is_spare]),
            max(1.2 * self.spread.scatter, 0.04),
        )
        for point, motion in mend(self.moving.xy, self.neighbours, self.motions, is_linked, spare, scatter):
            sides[point, -1], variances[point, -1], weights[point, -1] = motion, scatter**2 / 4, 1

    def _best_curvature(self) -> float:
        """The one with which links are best predicted from their neighbours."""
        rows = np.flatnonzero(self.trust)
        rows = np.ascontiguousarray(rows[:: len(rows) // _SAMPLE + 1])

        def fit(curvature: float) -> float:
            sides, variances, weights = self._predict(rows, curvature)
            squared = ((sides[..., 0] - self.shifts[rows, None]) ** 2).sum(axis=2)
            return float(np.log((weights * self.spread.density(squared, variances)).sum(axis=1) + 0.05).sum())

        return max(_CURVATURES, key=fit)

    def _candidates(self, sides: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> _Pairs:
        moving, side = np.nonzero(weights > 1e-3)
        farthest = self.radius or _FARTHEST
        places = self.moving.xy[moving] + sides[moving, side, :, 0]
        gaps, fixed = self.tree.query(places, _CANDIDATES, distance_upper_bound=farthest, workers=-1)
        place, rank = np.nonzero(np.isfinite(gaps))
        moving, side, fixed, squared = moving[place], side[place], fixed[place, rank], gaps[place, rank] ** 2
        odds = self.spread.density(squared, variances[moving, side]) * self.room[fixed]
        odds *= self.moving_odds[moving] * self.fixed_odds[fixed]
        odds *= self.class_odds[self.moving.classes[moving], self.fixed.classes[fixed]]
        if self.radius:  # The user has said that points so close are one nest.
            odds += 2
        pairs = _Pairs(moving, fixed, side, squared, odds * weights[moving, side])
        pairs = pairs.take(np.flatnonzero(pairs.odds > 0.02))
        # Two sides may lead to one partner.
        key = pairs.moving * self.tree.n + pairs.fixed
        order = np.argsort(key + 0.5 / (1 + pairs.odds), kind="stable")
        return pairs.take(order[np.diff(key[order], prepend=-1) > 0])

    def _learn_spread(self, squared: np.ndarray, variances: np.ndarray, chances: np.ndarray) -> None:
        every = len(squared) // _SAMPLE + 1
        squared, variances, chances = squared[::every], variances[::every], chances[::every]
        if chances.sum() < 5:
            return
        scatters = np.maximum(self.spread.scatter * np.geomspace(0.4, 1.5, 16), _LEAST_SCATTER)
        self.spread = max(
            (_Spread(float(scatter), tail) for scatter in scatters for tail in _TAILS),
            key=lambda spread: chances @ np.log(spread.density(squared, variances)),
        )

    def _learn_odds(self, links: _Pairs, chances: np.ndarray) -> None:
        """How likely a partner is: where each point lies, after so long a gap, and between two classes."""
        self.trust[:] = 0
        self.trust[links.moving] = chances
        self.shifts[links.moving] = self.fixed.xy[links.fixed] - self.moving.xy[links.moving]
        if not len(chances):
            return
        parts = np.array_split(self.neighbours, len(self.trust) // _SAMPLE + 1)
        around = np.concatenate([self.trust[part].sum(axis=1) for part in parts]) - self.trust
        shared = around + self.trust > 1e-6
        mean = (self.trust.sum() + 1) / (shared.sum() + 2)
        local = (around + 8 * mean) / (self.neighbours.shape[1] + 7)
        self.moving_odds = local / (1 - local) * _odds_by_gap(self.moving.gaps, self.trust, shared)[0]

        found = np.bincount(links.fixed, chances, self.tree.n)
        # Ground that only one flight shows says nothing of how many nests last.
        cells = pandas.factorize(np.floor(self.fixed.xy / 4).astype(np.int64) @ (1, 1 << 32))[0]
        relative, share = _odds_by_gap(self.fixed.gaps, found, np.bincount(cells, found)[cells] > 0)
        self.fixed_odds = relative / (1 - share)

        if len(self.class_odds) > 1:
            counts = np.zeros_like(self.class_odds)
            np.add.at(counts, (self.moving.classes[links.moving], self.fixed.classes[links.fixed]), chances)
            independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            self.class_odds = (counts + 1) / (independent + 1)


def _odds_by_gap(gaps: np.ndarray, found: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, float]:
    """The odds of a partner for each point's gap, over those of all the points; and the share with a partner."""
    share = (found.sum() + 1) / (shared.sum() + 2)
    by_gap = (np.bincount(gaps, found) + 2 * share) / (np.bincount(gaps, shared) + 2)
    return (by_gap / (1 - by_gap))[gaps] * (1 - share) / share, float(share)
