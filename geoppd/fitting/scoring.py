"""A model's candidates on pieces of ground that are already in memory."""

import math

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.pairs import Prior
from geoppd.fitting.patches import CONTEXT, Patch
from geoppd.models.model import Model
from geoppd.raster import Raster
from geoppd.solvers import greedy
from geoppd.solvers.problem import pose

_LUCKY_LABELS = 2


def least_gain(labels: int) -> float:
    """The merit that a change of setting must gain. With few labels, one or two go right by luck."""
    return max(_LUCKY_LABELS / labels, 0.001)


def match_reach(model: Model, patch: Patch) -> float:
    """How far an object may lie from its label, in working pixels."""
    _, (width, length) = model.working_scale(patch.raster.grid)
    return 0.6 * (width * length) ** 0.5


def candidates_in(planes: np.ndarray, window: Window, model: Model, raster: Raster) -> np.ndarray:
    """Those of a window, from planes that have `CONTEXT` around it."""
    evidence = model.evidence(raster)
    spare = CONTEXT - evidence.margin
    if spare < 0:
        return evidence.candidates(
            np.pad(planes, [(0, 0), *2 * [(-spare, -spare)]], constant_values=np.nan), window
        )
    # The spare context is searched too, since a network sees better with more ground around it.
    found = evidence.candidates(planes, window.padded(spare))
    x, y = positions(found).T
    return found.compress((x >= window.left) & (x < window.right) & (y >= window.top) & (y < window.bottom))


def propose(patch: Patch, model: Model) -> np.ndarray:
    """The model's candidates on a patch, in the pixels of its planes."""
    return candidates_in(patch.planes, Window(0, 0, *patch.fold.shape).padded(-CONTEXT), model, patch.raster)


def thinned(candidates: np.ndarray, model: Model) -> np.ndarray:
    """The greedy choice, strongest first. Its first objects are the greedy choice at any higher threshold too."""
    reach = math.ceil(2 * candidates["major"].max(initial=1))
    problem, order = pose(candidates["energy"].copy(), Prior(model.max_overlap).pairs(candidates, reach))
    chosen = candidates.take(order[greedy.solve(problem).selected])
    return chosen.take(np.argsort(chosen["energy"], kind="stable"))


def positions(candidates: np.ndarray) -> np.ndarray:
    return np.column_stack([candidates["x"], candidates["y"]])


def heat_of(candidates: np.ndarray, threshold: float) -> np.ndarray:
    """The evidence of candidates that were proposed at this threshold: equation 15, backwards."""
    return threshold * (1 - np.log(np.maximum(1 + candidates["energy"], 1e-300)))
