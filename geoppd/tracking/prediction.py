"""Where each point's partner should lie, going by its neighbours' links and never by its own."""

import math

import numpy as np

from geoppd.base.jit import kernel

SIDES = 3
"""Beside a seam, a point may have moved with the neighbours on either side, so it gets a prediction for each."""
_SIDE_NEIGHBOURS = 28
_LEAST_CHANCE = 0.02
_TERMS = 6


@kernel
def predict(
    xy: np.ndarray,
    rows: np.ndarray,
    neighbours: np.ndarray,
    motions: np.ndarray,
    shifts: np.ndarray,
    trust: np.ndarray,
    scatter: float,
    curvature: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `rows` and each side: a motion, its variance, and the chance that the point is on that side.

    `shifts` are the links, and `trust` is their probability. `curvature` is how much the warp is expected to bend.
    """
    found = np.zeros((len(rows), SIDES, 2, 3))
    variances, chances = np.zeros((len(rows), SIDES)), np.zeros((len(rows), SIDES))
    system, terms = np.empty((_TERMS, _TERMS + 3)), np.empty(_TERMS + 2)
    for place, point in enumerate(rows):
        sides, total = 0, 0.0
        for rank in range(min(_SIDE_NEIGHBOURS, neighbours.shape[1])):
            other = point if rank == 0 else neighbours[point, rank]
            if sides == SIDES or (rank > 0 and trust[other] < 0.5):
                continue
            x, y = xy[point, 0] - xy[other, 0], xy[point, 1] - xy[other, 1]
            u = motions[other, 0, 0] + motions[other, 0, 1] * x + motions[other, 0, 2] * y
            v = motions[other, 1, 0] + motions[other, 1, 1] * x + motions[other, 1, 2] * y
            tolerance = 9 * scatter**2 + (2 * curvature * (x * x + y * y)) ** 2
            if _is_among(found[place], sides, u, v, tolerance):
                continue
            motion = found[place, sides]
            for axis in range(2):
                motion[axis, 0] = v if axis else u
                motion[axis, 1], motion[axis, 2] = motions[other, axis, 1], motions[other, axis, 2]
            support = _gather(system, terms, xy, point, neighbours, motion, shifts, trust, scatter, curvature)
            _solve(system)
            for axis in range(2):
                for term in range(3):
                    motion[axis, term] += system[term, _TERMS + axis]
            if not _is_among(found[place], sides, motion[0, 0], motion[1, 0], 4 * scatter**2):
                variances[place, sides], chances[place, sides] = system[0, _TERMS + 2], support
                sides, total = sides + 1, total + support
        for side in range(sides):
            chances[place, side] = max(chances[place, side] / total, _LEAST_CHANCE)
    return found, variances, chances


@kernel
def _is_among(motions: np.ndarray, count: int, u: float, v: float, tolerance: float) -> bool:
    for side in range(count):  # noqa: SIM110  (numba has no generators)
        if (motions[side, 0, 0] - u) ** 2 + (motions[side, 1, 0] - v) ** 2 < tolerance:
            return True
    return False


@kernel
def _gather(
    system: np.ndarray,
    terms: np.ndarray,
    xy: np.ndarray,
    point: int,
    neighbours: np.ndarray,
    motion: np.ndarray,
    shifts: np.ndarray,
    trust: np.ndarray,
    scatter: float,
    curvature: float,
) -> float:
    """The normal equations of a quadratic correction to `motion`, and how closely links that agree surround the point.

    The columns on the right are for x, for y, and for the variance of the constant term.
    """
    system[:] = 0
    system[0, 0], system[1, 1], system[2, 2] = (0.05 + 2 * scatter) ** -2, 0.04**-2, 0.04**-2
    system[3, 3], system[4, 4], system[5, 5] = curvature**-2, curvature**-2, curvature**-2
    system[0, _TERMS + 2] = 1
    support = 1e-9
    for other in neighbours[point]:
        if other == point or trust[other] == 0:
            continue
        x, y = xy[other, 0] - xy[point, 0], xy[other, 1] - xy[point, 1]
        u = shifts[other, 0] - motion[0, 0] - motion[0, 1] * x - motion[0, 2] * y
        v = shifts[other, 1] - motion[1, 0] - motion[1, 1] * x - motion[1, 2] * y
        squared = x * x + y * y
        bend = curvature * squared
        agreement = trust[other] / (1 + ((u * u + v * v) / (12 * (scatter**2 + bend**2))) ** 3)
        support += agreement / (squared + 0.5) ** 2
        # What a quadratic leaves out grows with the cube of the distance.
        weight = agreement / (scatter**2 + bend**2 * squared / 25)
        terms[0], terms[1], terms[2], terms[3], terms[4], terms[5] = (
            1.0,
            x,
            y,
            x * x,
            math.sqrt(2) * x * y,
            y * y,
        )
        terms[6], terms[7] = u, v
        for row in range(_TERMS):
            for column in range(row, _TERMS + 2):
                system[row, column] += weight * terms[row] * terms[column]
    return support


@kernel
def _solve(system: np.ndarray) -> None:
    """Gaussian elimination in place, for a symmetric matrix of which the upper half is given."""
    for pivot in range(_TERMS):
        for row in range(pivot + 1, _TERMS):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, _TERMS + 3):
                system[row, column] -= factor * system[pivot, column]
    for row in range(_TERMS - 1, -1, -1):
        for column in range(_TERMS, _TERMS + 3):
            for later in range(row + 1, _TERMS):
                system[row, column] -= system[row, later] * system[later, column]
            system[row, column] /= system[row, row]
