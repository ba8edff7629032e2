"""Multiple birth and death: Descombes, Minlos and Zhizhina (2009), as Descamps et al. (2008) count flamingos."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.convergence import until_settled
from geoppd.solvers.space import Space, data_term, draw, enter, gather, leave, pair_term

_FIRST_BETA, _BETA_DIVISOR = 50.0, 0.993
_FIRST_DELTA, _DELTA_FACTOR = 20_000.0, 0.997
# The step delta is the number of births on this many pixels.
_DELTA_AREA = 256 * 256
# Before this, it is too hot for an object that gains 0.01 to survive.
_LEAST_ITERATIONS = 400


def search(space: Space, random: np.random.Generator) -> Iterator[np.ndarray]:
    return until_settled(space, partial(_iterate, space, space.birth_map(), random), _LEAST_ITERATIONS)


@kernel
def deaths(
    space: Space, random: np.random.Generator, objects: np.ndarray, beta: float, delta: float
) -> np.ndarray:
    """The survivors. From the worst data term to the best, each dies with odds of delta * exp(beta * its cost)."""
    energies = np.empty(len(objects))
    for place in range(len(objects)):
        energies[place] = data_term(space.energies, objects[place])
    crowd, scratch, alive = gather(space, objects, 0), np.empty(1, np.int64), np.zeros(len(objects), np.bool_)
    for place in np.argsort(energies)[::-1]:
        leave(crowd, place)
        cost = energies[place] + pair_term(space, crowd, objects[place], scratch)
        if cost < np.inf and random.random() < 1 / (1 + delta * math.exp(beta * cost)):
            enter(crowd, place, objects[place])
            alive[place] = True
    return objects[alive]


@kernel
def _iterate(
    space: Space,
    birth_map: np.ndarray,
    random: np.random.Generator,
    objects: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    for iteration in range(start, stop):
        beta, delta = _FIRST_BETA / _BETA_DIVISOR**iteration, _FIRST_DELTA * _DELTA_FACTOR**iteration
        born, count = np.empty(math.ceil(delta * len(space.ground) / _DELTA_AREA), np.int64), 0
        for _ in range(len(born)):
            born[count] = draw(birth_map, len(space.marks), random)
            # The others would be the first to die.
            count += data_term(space.energies, born[count]) < 0
        objects = deaths(space, random, np.concatenate((objects, born[:count])), beta, delta)
    return objects
