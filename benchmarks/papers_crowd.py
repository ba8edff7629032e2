"""A simulated crowd seen in perspective, and the boxes that a detector might propose for it."""

import numpy as np
from scipy.spatial import KDTree

WIDTH, HEIGHT = 1600, 1000
FAR_SIDE, NEAR_SIDE = 14, 56


def side_at(y):
    return FAR_SIDE + (NEAR_SIDE - FAR_SIDE) * np.clip(y / HEIGHT, 0, 1)


def crowd(seed):
    """Heads and proposals as rows of (x, y, side), and the proposals' scores.

    Neighbouring heads overlap by up to about 45%. Each has five proposals, which score less as they stray. As many
    false alarms as heads fall anywhere, at any size that occurs in the image.
    """
    random = np.random.default_rng(seed)
    darts = random.random((2500, 2)) * (WIDTH, HEIGHT)
    sides = side_at(darts[:, 1]) * random.lognormal(0, 0.06, len(darts))
    taken = np.zeros(len(darts), bool)
    for dart, near in enumerate(KDTree(darts).query_ball_point(darts, 0.6 * sides, p=np.inf)):
        taken[dart] = not taken[near].any()
    heads = np.column_stack([darts, sides])[taken]

    proposals = heads.repeat(5, axis=0)
    error = random.normal(0, (0.07, 0.07, 0.1), proposals.shape)
    proposals[:, :2] += error[:, :2] * proposals[:, 2:]
    proposals[:, 2] *= np.exp(error[:, 2])
    visibility = random.uniform(0.4, 1, len(heads)).repeat(5)
    scores = visibility * np.exp(-4 * (error**2).sum(axis=1)) + random.normal(0, 0.05, len(proposals))

    false_sides = np.exp(random.uniform(np.log(FAR_SIDE), np.log(NEAR_SIDE), len(heads)))
    false_alarms = np.column_stack([random.random((len(heads), 2)) * (WIDTH, HEIGHT), false_sides])
    scores = np.concatenate([scores, random.uniform(0.1, 0.8, len(heads))])
    return heads, np.concatenate([proposals, false_alarms]), scores.clip(0.01, 1)


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def intersection_over_union(box, boxes):
    """For (xmin, ymin, xmax, ymax)."""
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(axis=1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - shared)


def suppress(bounds, scores, limit):
    """The rows that non-maximum suppression keeps, as detectors run it: by intersection over union."""
    kept, waiting = [], np.argsort(-scores)
    while len(waiting):
        kept.append(waiting[0])
        waiting = waiting[intersection_over_union(bounds[waiting[0]], bounds[waiting]) <= limit]
    return np.array(kept)


def precision_recall(bounds, scores, true_bounds):
    """From the best box down; a hit shares half its union with a head that is not yet taken."""
    free, hits = np.ones(len(true_bounds), bool), []
    for box in bounds[np.argsort(-scores)]:
        shared = intersection_over_union(box, true_bounds) * free
        hits.append(shared.max() >= 0.5)
        free[shared.argmax()] &= not hits[-1]
    hits = np.cumsum(hits)
    return hits / np.arange(1, len(hits) + 1), hits / len(true_bounds)
