"""Find the warp between two point patterns: search from a few patches, and grow sheets from those that fit."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy import sparse

from geoppd.tracking.patches import Expectation, Patches, agree, fit, grow, offsets_of, search
from geoppd.tracking.pattern import Pattern, nearest_rows, tree_of
from geoppd.tracking.warp import Warp

FEW_POINTS = 20
"""Fewer may be too few to show whether flights match."""

# Members of a patch, and what is expected of them. The later ones serve precise positions and heavy turnover.
_ATTEMPTS = (
    (24, Expectation(0.11, 0.7)),
    (24, Expectation(0.045, 0.5)),
    (64, Expectation(0.13, 0.5)),
    (64, Expectation(0.05, 0.3)),
    (160, Expectation(0.17, 0.5)),
    (160, Expectation(0.08, 0.2)),
)
_SCATTERS, _SHARES = (0.04, 0.06, 0.08, 0.11, 0.15, 0.2), (0.15, 0.3, 0.5, 0.7)
_PATCHES_A_POINT, _ADJACENT = 6, 8
_POINTS_SEARCHED = 1500
_CLEAR_MARGIN, _LEAST_MARGIN = 12.0, 5.0
"""By how much the best patch must beat the best decoy: to try no more, and to be believed."""
_LEAST_SCORE = 13.0
"""Unrelated colonies reach about 11, and a small one gives too few different decoys to show that."""
_SEAM_COST = 6.0
_WANTED_SCORE = 20.0
_STILL = np.zeros((2, 3))


class Doubt(Enum):
    FEW_POINTS = auto()
    REGULAR = auto()


@dataclass(frozen=True)
class Registration:
    warp: Warp
    expected: Expectation
    members: int
    doubt: Doubt | None


@dataclass(frozen=True)
class _Trial:
    """The searches from a sample of patches, best first, and the scores of the same patches turned half round.

    Such a decoy has the spacing and the rows of the real patch, so it shows what chance gives in this colony.
    """

    members: int
    expected: Expectation
    patches: list[tuple[np.ndarray, np.ndarray]]
    motions: np.ndarray
    scores: np.ndarray
    decoys: np.ndarray

    @property
    def margin(self) -> float:
        luck = max(
            1.1 * self.decoys.max(), _LEAST_SCORE - _LEAST_MARGIN, self.decoys.mean() + 3 * self.decoys.std()
        )
        return float(self.scores[0] - luck)

    @property
    def is_lattice(self) -> bool:
        """Whether patches fit well even when turned round, as in a plantation."""
        return bool(min(np.median(self.scores), np.median(self.decoys)) > self.members)


def register(xy: np.ndarray, fixed: Pattern, reach: float) -> Registration | None:
    """The warp that takes `xy` onto `fixed`, or None if no more of them fit than chance allows."""
    fixed_tree, rng = tree_of(fixed.xy), np.random.default_rng(0)
    sample = xy[rng.permutation(len(xy))[:100_000]]
    sample = sample[np.isfinite(fixed_tree.query(sample, distance_upper_bound=reach)[0])]
    if not len(sample):
        return None
    tree, trials = tree_of(xy), []
    for members, expected in _ATTEMPTS:
        members = min(members, len(xy))
        centres = sample[: max(min(_POINTS_SEARCHED, 4 * len(xy)) // members, 6)]
        offsets = xy[nearest_rows(tree, centres, members)] - centres[:, None]
        trials.append(_try(list(zip(offsets, centres, strict=True)), fixed, expected, reach))
        if trials[-1].margin > _CLEAR_MARGIN:
            break
    trial, doubt = max(trials, key=lambda trial: trial.margin), None
    # The more patches there are to try, the luckier the best one is.
    least_score = _LEAST_SCORE + 2 * math.log(np.clip(len(xy) / FEW_POINTS, 1, 20))
    is_few = min(len(xy), len(fixed.xy)) < FEW_POINTS
    if not is_few and trials[0].is_lattice and trial.margin < _CLEAR_MARGIN:
        trial, doubt = trials[0], Doubt.REGULAR
    elif trial.margin < _LEAST_MARGIN or trial.scores[0] < least_score:
        if is_few:
            trial = max(trials, key=lambda trial: trial.scores[0])
            motion = trial.motions[0] if trial.scores[0] > -_LEAST_MARGIN else _STILL
            warp = Warp(trial.patches[0][1][None], motion[None])
            return Registration(warp, trial.expected, trial.members, Doubt.FEW_POINTS)
        return None
    members, expected = _tune(trial, fixed)
    patches = _patches(xy, members)
    warp = _cover(patches, trial, fixed, expected, reach)
    return Registration(warp, expected, members, doubt)


def _try(
    patches: list[tuple[np.ndarray, np.ndarray]], fixed: Pattern, expected: Expectation, reach: float
) -> _Trial:
    motions, scores = map(
        np.array, zip(*(search(*patch, _STILL, fixed, expected, reach) for patch in patches), strict=True)
    )
    decoys = [
        search(-offsets, centre + 2 * offsets.mean(axis=0), _STILL, fixed, expected, reach)[1]
        for offsets, centre in patches
    ]
    order = np.argsort(-scores, kind="stable")
    ranked = [patches[place] for place in order]
    return _Trial(len(patches[0][0]), expected, ranked, motions[order], scores[order], np.array(decoys))


def _tune(trial: _Trial, fixed: Pattern) -> tuple[int, Expectation]:
    """What best describes the patches that fit, and how many members make a patch's score decisive."""
    fitting = range(max(int((trial.scores > trial.decoys.max()).sum()), 1))

    def mean_score(expected: Expectation) -> float:
        return float(
            np.mean(
                [fit(*trial.patches[i], trial.motions[i], fixed, expected, np.int64(2))[1] for i in fitting]
            )
        )

    expected = max(
        (Expectation(scatter, share) for scatter in _SCATTERS for share in _SHARES), key=mean_score
    )
    score = max(mean_score(expected), 1)
    members = int(np.clip(trial.members * _WANTED_SCORE / score, 20, 200))
    # The patches that were found are the least warped ones.
    return members, Expectation(1.15 * expected.scatter, expected.share)


def _patches(xy: np.ndarray, members: int) -> Patches:
    tree = tree_of(xy)
    # The tree's order runs through the colony, so every so many of its points are spread evenly.
    centres = xy[tree.indices[:: max(min(members, len(xy) // 8) // _PATCHES_A_POINT, 1)]]
    beside = nearest_rows(tree_of(centres), centres, _ADJACENT + 1)
    starts = np.arange(len(centres) + 1) * beside.shape[1]
    graph = sparse.csr_array((np.ones(beside.size, bool), beside.ravel(), starts), shape=(len(centres),) * 2)
    graph = (graph + graph.T).tocsr()
    return Patches(
        xy, nearest_rows(tree, centres, members), centres, graph.indptr.astype(int), graph.indices.astype(int)
    )


def _cover(patches: Patches, trial: _Trial, fixed: Pattern, expected: Expectation, reach: float) -> Warp:
    """Grow sheets from the trial's patches, and then from new searches wherever the fit is still poor."""
    count, members = patches.members.shape
    motions, scores = np.zeros((count, 2, 3)), np.zeros(count)
    overlap = max(count * members / len(patches.xy), 1)
    search_cost = math.log1p(reach**2 / (4 * expected.scatter**2))

    def offer(seed: int, motion: np.ndarray, cost: float) -> bool:
        """A sheet replaces what it covers if it is better in all, by more than a lucky search would be."""
        if scores[seed] > 0 and agree(motion, motions[seed], expected):
            return False
        sheet, new_motions, new_scores = grow(patches, seed, motion, fixed, expected, motions, scores)
        gains = new_scores - scores[sheet]
        total = gains.sum() / overlap
        if cost > 0 and (total <= 0 or max(total, gains.max()) < cost):
            return False
        motions[sheet], scores[sheet] = new_motions, np.maximum(new_scores, 1e-3)
        return True

    centres = np.array([centre for _, centre in trial.patches])
    seeds = nearest_rows(tree_of(patches.centres), centres, 1)[:, 0].tolist()
    for rank, seed in enumerate(seeds):
        if rank == 0 or trial.scores[rank] > np.median(trial.decoys):
            motion = Warp(centres[[rank]], trial.motions[[rank]]).at(patches.centres[[seed]])[0]
            offer(seed, motion, (search_cost + _SEAM_COST) * (rank > 0))

    fixed_tree, rng = tree_of(fixed.xy), np.random.default_rng(0)
    searched = np.zeros(count, bool)
    for _ in range(3):
        poor = 0.6 * np.quantile(scores[scores > 0], 0.75)
        seeds = rng.permutation(np.flatnonzero((scores < poor) & ~searched))
        seeds = seeds[np.argsort(scores[seeds] > poor / 2, kind="stable")]
        guesses = Warp(patches.centres[scores > 0], motions[scores > 0]).at(patches.centres[seeds])
        gaps = fixed_tree.query(patches.centres[seeds] + guesses[:, :, 0], distance_upper_bound=reach)[0]
        failures_left, has_grown = (_POINTS_SEARCHED * 2 + len(patches.xy) // 500) // members, False
        for seed, guess in zip(seeds[gaps < reach].tolist(), guesses[gaps < reach], strict=True):
            if scores[seed] >= poor or searched[seed]:
                continue
            offsets, centre = offsets_of(patches, seed), patches.centres[seed]
            motion, score = search(offsets, centre, guess, fixed, expected, reach)
            searched[seed] = True
            cost = math.log1p(np.sum((motion - guess)[:, 0] ** 2) / (4 * expected.scatter**2)) + _SEAM_COST
            if score > 0 and offer(seed, motion, cost + math.log1p(searched.sum() / 10)):
                has_grown = True
            elif (failures_left := failures_left - 1) == 0:
                break
        if not has_grown:
            break
    return Warp(patches.centres[scores > 0], motions[scores > 0])
