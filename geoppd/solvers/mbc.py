"""Multiple birth and cut: Gamal-Eldin, Descombes and Zerubia (2010)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.convergence import until_settled
from geoppd.solvers.cut import cut
from geoppd.solvers.space import Space, data_term, draw, enter, gather, meet

# Each possible object has then been drawn this many times, on average.
_LEAST_SWEEPS = 3


def search(space: Space, random: np.random.Generator) -> Iterator[np.ndarray]:
    return until_settled(space, partial(_iterate, space, random), _LEAST_SWEEPS * space.sweep // space.room)


@kernel
def births(space: Space, random: np.random.Generator) -> np.ndarray:
    """Objects uniform in position and shape, less those that gain nothing or that an earlier one forbids."""
    crowd, rival, count = gather(space, space.ground[:0], space.room), np.empty(1, np.int64), 0
    for _ in range(space.room):
        code = draw(space.ground, len(space.marks), random)
        if data_term(space.energies, code) < 0 and meet(space, crowd, code, rival)[0] == 0:
            enter(crowd, count, code)
            count += 1
    return crowd.objects[:count]


@kernel
def _iterate(
    space: Space, random: np.random.Generator, objects: np.ndarray, start: int, stop: int
) -> np.ndarray:
    for _ in range(start, stop):
        objects = cut(space, objects, births(space, random))
    return objects
