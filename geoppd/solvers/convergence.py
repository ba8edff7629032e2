"""When a sampler stops."""

from collections.abc import Callable, Iterator

import numpy as np

from geoppd.solvers.space import Space, total_energy

TOLERANCE = 0.002
_GROWTH = 8
_LOOK_BACK = 3
_MOST_OVER_LEAST = 10


def until_settled(
    space: Space, advance: Callable[[np.ndarray, int, int], np.ndarray], least_iterations: int
) -> Iterator[np.ndarray]:
    """Configurations after ever longer stretches, until the last 30% of the run has left the energy as it was.

    ``advance(objects, start, stop)`` runs iterations `start` up to `stop`. The rule counts iterations and not
    seconds, so that runs repeat.
    """
    objects, done = np.zeros(0, np.int64), 0
    energies: list[float] = []
    while done < _MOST_OVER_LEAST * least_iterations:
        stop = done + 1 + done // _GROWTH
        objects, done = advance(objects, done, stop), stop
        energies.append(total_energy(space, objects))
        yield objects
        if done >= least_iterations and np.ptp(energies[-1 - _LOOK_BACK :]) <= TOLERANCE * abs(energies[-1]):
            return
