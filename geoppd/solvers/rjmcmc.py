"""Reversible-jump Markov chain Monte Carlo (Green 1995) with simulated annealing."""

import math
from collections.abc import Iterator

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.convergence import until_settled
from geoppd.solvers.space import (
    Space,
    below,
    data_term,
    draw,
    enter,
    gather,
    leave,
    nudged,
    pair_term,
    with_shape,
)

# Data energies lie between -1 and 1, so one schedule suits every image.
_FIRST_TEMPERATURE, _COOLING = 0.25, 0.985
_LEAST_ITERATIONS = 300
_MOVES_AN_OBJECT = 8
# Births and deaths are each this share of the moves, and perturbations are the rest.
_JUMP_SHARE = 0.3


def search(space: Space, random: np.random.Generator) -> Iterator[np.ndarray]:
    def anneal(objects: np.ndarray, start: int, stop: int) -> np.ndarray:
        temperatures = _FIRST_TEMPERATURE * _COOLING ** np.arange(start, stop)
        return walk(space, random, objects, temperatures, _MOVES_AN_OBJECT * space.room)

    return until_settled(space, anneal, _LEAST_ITERATIONS)


@kernel
def _perturbed(code: int, shapes: int, random: np.random.Generator) -> int:
    """Moved by a pixel, given another shape, or both. The way back is as likely."""
    kind = below(random, 3)
    if kind != 0:
        code = nudged(code, below(random, 9))
    return code if kind == 1 else with_shape(code, below(random, shapes))


@kernel
def walk(
    space: Space, random: np.random.Generator, objects: np.ndarray, temperatures: np.ndarray, moves: int
) -> np.ndarray:
    """Make so many Metropolis-Hastings-Green moves at each temperature.

    The target is exp(-energy / temperature), against a Poisson process of `space.room` objects on the ground.
    """
    energies, shapes, count = space.energies, len(space.marks), len(objects)
    crowd, scratch = gather(space, objects, len(space.ground)), np.empty(1, np.int64)
    for temperature in temperatures:
        for _ in range(moves):
            # A move is accepted if it raises the energy by less than the allowance. Pair terms are never
            # negative, so most moves are refused before their neighbours are looked at.
            move, allowance = random.random(), temperature * random.standard_exponential()
            if move < _JUMP_SHARE:
                code = draw(space.ground, shapes, random)
                allowance += temperature * math.log(space.room / (count + 1)) - data_term(energies, code)
                if allowance > 0 and pair_term(space, crowd, code, scratch) < allowance:
                    enter(crowd, count, code)
                    count += 1
                continue
            if count == 0:
                continue

            place = below(random, count)
            code, dies = crowd.objects[place], move < 2 * _JUMP_SHARE
            allowance += data_term(energies, code)
            if dies:
                successor = code
                allowance += temperature * math.log(count / space.room)
            else:
                successor = _perturbed(code, shapes, random)
                allowance -= data_term(energies, successor)
            if allowance <= 0 and space.overlap_cost == 0:
                continue
            leave(crowd, place)
            if space.overlap_cost > 0:
                allowance += pair_term(space, crowd, code, scratch)
            if dies and allowance > 0:
                count -= 1
                if place < count:
                    leave(crowd, count)
                    enter(crowd, place, crowd.objects[count])
            elif allowance > 0 and pair_term(space, crowd, successor, scratch) < allowance:
                enter(crowd, place, successor)
            else:
                enter(crowd, place, code)
    return crowd.objects[:count].copy()
