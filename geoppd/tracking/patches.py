"""Kernels that align patches, which are a point and its nearest neighbours, with another pattern.

A patch's *motion* is a (2, 3) array: for x and for y, the displacement at its centre and the two gradients.
Its *score* is the log of how much likelier its points are under that motion than by chance.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from geoppd.base.jit import kernel
from geoppd.tracking.pattern import Pattern, nearest_within, rows_around

_MOST_TURN = math.radians(15)
_MOST_TURNS_EACH_WAY = 7
_MOST_BINS_EACH_WAY = 300
_PEAKS_A_TURN = 4
_STRAIN = 0.04
"""How much a gradient is expected to change in one fit."""
_WIDEST_SCATTER = 0.25
_RIVALRY = 0.7
"""A sheet spreads over another's patches while it has this share of their score."""


class Expectation(NamedTuple):
    """The standard deviation of a point about its partner, on each axis, and the share that have a partner."""

    scatter: float
    share: float


class Patches(NamedTuple):
    xy: np.ndarray
    members: np.ndarray
    """Rows of `xy` for each patch, from its centre outwards."""
    centres: np.ndarray
    starts: np.ndarray
    adjacent: np.ndarray
    """The patches beside patch `p` are ``adjacent[starts[p]:starts[p + 1]]``."""


@kernel
def fit(
    offsets: np.ndarray,
    centre: np.ndarray,
    start: np.ndarray,
    fixed: Pattern,
    expected: Expectation,
    rounds: np.int64,
) -> tuple[np.ndarray, float]:
    """Improve a motion by pairing and least squares in turn.

    Each point is scored by the fit that leaves it out, so that bending to chance partners earns little.
    `rounds` is not a plain integer, for each value of which numba would compile this again.
    """
    count, motion = len(offsets), start.copy()
    typical = max(offsets[count // 2, 0] ** 2 + offsets[count // 2, 1] ** 2, 1.0)
    pairs = np.zeros((count, 5))  # The partner's displacement, its weight, the variance and the peak ratio.
    a = b = c = d = e = f = 0.0
    for left in range(rounds - 1, -1, -1):
        n, sx, sy, sxx, sxy, syy = 1.0, 0.0, 0.0, _STRAIN**-2, 0.0, _STRAIN**-2
        u0 = u1 = u2 = v0 = v1 = v2 = 0.0
        for i in range(count):
            x, y = offsets[i, 0], offsets[i, 1]
            # No one motion holds for members far beyond the rest, such as those of the next colony.
            variance = expected.scatter**2 * (1 + ((x * x + y * y) / (5 * typical)) ** 2) * (1 + min(left, 3))
            variance = min(variance, _WIDEST_SCATTER**2)
            to_x = centre[0] + x + motion[0, 0] + motion[0, 1] * x + motion[0, 2] * y
            to_y = centre[1] + y + motion[1, 0] + motion[1, 1] * x + motion[1, 2] * y
            partner = nearest_within(fixed, to_x, to_y, 3.5 * math.sqrt(variance))
            if partner < 0:
                pairs[i, 2], pairs[i, 3], pairs[i, 4] = 0.0, variance, 0.0
                continue
            u, v = fixed.xy[partner, 0] - to_x, fixed.xy[partner, 1] - to_y
            peak = expected.share * fixed.room[partner] / (2 * math.pi * variance)
            ratio = peak * math.exp(-(u * u + v * v) / (2 * variance))
            w = ratio / (ratio + 1 - expected.share) / variance
            pairs[i, 0], pairs[i, 1], pairs[i, 2], pairs[i, 3], pairs[i, 4] = u, v, w, variance, peak
            n, sx, sy = n + w, sx + w * x, sy + w * y
            sxx, sxy, syy = sxx + w * x * x, sxy + w * x * y, syy + w * y * y
            u0, u1, u2 = u0 + w * u, u1 + w * u * x, u2 + w * u * y
            v0, v1, v2 = v0 + w * v, v1 + w * v * x, v2 + w * v * y
        # The inverse of the normal matrix is [[a, b, c], [b, d, e], [c, e, f]].
        a, b, c = sxx * syy - sxy * sxy, sy * sxy - sx * syy, sx * sxy - sy * sxx
        d, e, f = n * syy - sy * sy, sx * sy - n * sxy, n * sxx - sx * sx
        k = 1 / (n * a + sx * b + sy * c)
        a, b, c, d, e, f = a * k, b * k, c * k, d * k, e * k, f * k
        for axis, (t0, t1, t2) in enumerate(((u0, u1, u2), (v0, v1, v2))):
            step = (a * t0 + b * t1 + c * t2, b * t0 + d * t1 + e * t2, c * t0 + e * t1 + f * t2)
            for term in range(3):
                motion[axis, term] += step[term]
            for i in range(count):
                pairs[i, axis] -= step[0] + step[1] * offsets[i, 0] + step[2] * offsets[i, 1]
    score = 0.0
    for i in range(count):
        x, y = offsets[i, 0], offsets[i, 1]
        leverage = pairs[i, 2] * (a + d * x * x + f * y * y + 2 * (b * x + c * y + e * x * y))
        swell = 1 / max(1 - leverage, 1e-6)
        squared = (pairs[i, 0] ** 2 + pairs[i, 1] ** 2) * swell
        score += math.log(1 - expected.share + pairs[i, 4] / swell * math.exp(-squared / (2 * pairs[i, 3])))
    return motion, score


@kernel
def search(
    offsets: np.ndarray,
    centre: np.ndarray,
    guess: np.ndarray,
    fixed: Pattern,
    expected: Expectation,
    reach: float,
) -> tuple[np.ndarray, float]:
    """The best motion within `reach` of a guess: each pair of points votes for a shift, at each of several turns.

    The score is less the cost of the shift, so that of equal fits the nearest wins.
    """
    width = max(2.5 * expected.scatter, reach / _MOST_BINS_EACH_WAY)
    half = int(reach / width) + 2
    votes = np.empty((2 * half + 1, 2 * half + 1), np.float32)
    middle = offsets[len(offsets) // 2]
    angle_step = width / max(1.4 * math.hypot(middle[0], middle[1]), 1.0)
    turns = min(round(_MOST_TURN / angle_step), _MOST_TURNS_EACH_WAY)
    origins = [carried(guess, offset[0], offset[1])[:, 0] + offset + centre for offset in offsets]
    around = [rows_around(fixed, origin[0], origin[1], reach) for origin in origins]
    weights = [np.log1p(fixed.room[rows] / (10 * expected.scatter**2)) for rows in around]
    best, most = fit(offsets, centre, guess, fixed, expected, np.int64(4))
    most -= _cost(best, guess, expected)
    for turn in range(-turns, turns + 1):
        angle = turn * _MOST_TURN / max(turns, 1)
        cos, sin = math.cos(angle) - 1, math.sin(angle)
        votes[:] = 0
        for i, rows in enumerate(around):
            x = origins[i][0] + cos * offsets[i, 0] - sin * offsets[i, 1]
            y = origins[i][1] + sin * offsets[i, 0] + cos * offsets[i, 1]
            _vote(votes, fixed.xy, rows, weights[i], x - half * width, y - half * width, width)
        for peak in _peaks(votes):
            start = guess.copy()
            start[0, 0] += (peak[1] - half) * width
            start[1, 0] += (peak[0] - half) * width
            start[0, 1] += cos
            start[0, 2] -= sin
            start[1, 1] += sin
            start[1, 2] += cos
            if math.hypot(peak[0] - half, peak[1] - half) > half:  # Fewer peaks were found than looked for.
                continue
            motion, score = fit(offsets, centre, start, fixed, expected, np.int64(4))
            score -= _cost(motion, guess, expected)
            if score > most:
                best, most = motion, score
    return best, most


@kernel
def _cost(motion: np.ndarray, guess: np.ndarray, expected: Expectation) -> float:
    """The log of the number of places that are as near to the guess."""
    squared = (motion[0, 0] - guess[0, 0]) ** 2 + (motion[1, 0] - guess[1, 0]) ** 2
    return math.log1p(squared / (4 * expected.scatter**2))


@kernel
def _vote(
    votes: np.ndarray,
    xy: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    left: float,
    bottom: float,
    width: float,
) -> None:
    for i, point in enumerate(rows):
        x, y = (xy[point, 0] - left) / width, (xy[point, 1] - bottom) / width
        if 0 <= x < len(votes) - 1 and 0 <= y < len(votes) - 1:
            column, row = int(x), int(y)
            right, upper = x - column, (y - row) * weights[i]
            votes[row, column] += (1 - right) * (weights[i] - upper)
            votes[row, column + 1] += right * (weights[i] - upper)
            votes[row + 1, column] += (1 - right) * upper
            votes[row + 1, column + 1] += right * upper


@kernel
def _peaks(votes: np.ndarray) -> np.ndarray:
    """The row and column of the heaviest blocks of four bins, since a peak may fall between bins."""
    totals, places, lightest = np.zeros(_PEAKS_A_TURN), np.zeros((_PEAKS_A_TURN, 2)), 0
    for row in range(len(votes) - 1):
        for column in range(len(votes) - 1):
            upper = votes[row + 1, column] + votes[row + 1, column + 1]
            total = votes[row, column] + votes[row, column + 1] + upper
            if total <= totals[lightest]:
                continue
            y, x = row + upper / total, column + (votes[row, column + 1] + votes[row + 1, column + 1]) / total
            rival = lightest
            for peak in range(_PEAKS_A_TURN):
                if abs(places[peak, 0] - y) < 1 and abs(places[peak, 1] - x) < 1:
                    rival = peak
            if total > totals[rival]:
                totals[rival], places[rival, 0], places[rival, 1] = total, y, x
                for peak in range(_PEAKS_A_TURN):
                    if totals[peak] < totals[lightest]:
                        lightest = peak
    return places


@kernel
def carried(motion: np.ndarray, x: float, y: float) -> np.ndarray:
    """The same motion about a centre that lies (x, y) away."""
    moved = motion.copy()
    for axis in range(2):
        moved[axis, 0] += motion[axis, 1] * x + motion[axis, 2] * y
    return moved


@kernel
def offsets_of(patches: Patches, patch: int) -> np.ndarray:
    offsets = np.empty((patches.members.shape[1], 2))
    for i, point in enumerate(patches.members[patch]):
        for axis in range(2):
            offsets[i, axis] = patches.xy[point, axis] - patches.centres[patch, axis]
    return offsets


@kernel
def agree(first: np.ndarray, second: np.ndarray, expected: Expectation) -> bool:
    return math.hypot(first[0, 0] - second[0, 0], first[1, 0] - second[1, 0]) < 2 * expected.scatter


@kernel
def grow(
    patches: Patches,
    seed: int,
    start: np.ndarray,
    fixed: Pattern,
    expected: Expectation,
    motions: np.ndarray,
    scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sheet: the patches that a motion spreads to from a seed, surest first, with their motions and scores.

    It follows a warp, and stops at a seam, where it is clearly worse than `scores`, and where it is no news.
    """
    motion, score = fit(offsets_of(patches, seed), patches.centres[seed], start, fixed, expected, np.int64(2))
    taken, sheet, found = {seed}, [seed], [(motion, score)]
    front = [(-score, 0)]
    while front:
        _, place = heapq.heappop(front)
        parent = sheet[place]
        for patch in patches.adjacent[patches.starts[parent] : patches.starts[parent + 1]]:
            if patch in taken:
                continue
            centre, origin = patches.centres[patch], patches.centres[parent]
            offer = carried(found[place][0], centre[0] - origin[0], centre[1] - origin[1])
            motion, score = fit(offsets_of(patches, patch), centre, offer, fixed, expected, np.int64(2))
            is_news = scores[patch] <= 0 or not agree(motion, motions[patch], expected)
            if is_news and score > max(_RIVALRY * scores[patch], 1.0):
                heapq.heappush(front, (-score, len(sheet)))
                taken.add(patch)
                sheet.append(patch)
                found.append((motion, score))
    new_motions, new_scores = np.empty((len(sheet), 2, 3)), np.empty(len(sheet))
    for place, (motion, score) in enumerate(found):
        new_scores[place] = score
        for axis in range(2):
            for term in range(3):
                new_motions[place, axis, term] = motion[axis, term]
    return np.array(sheet), new_motions, new_scores
