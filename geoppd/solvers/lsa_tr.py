"""Local submodular approximation with a trust region: Pham et al. (2016), section 4.2."""

import numpy as np

from geoppd.base.jit import kernel
from geoppd.solvers.problem import Problem, Solution

EPSILON = 0.001
MAX_ITERATIONS = 100
"""Near ties shrink a trust region to single flips, so a large component would take quadratic time without a limit."""

_FIRST_PENALTY = 0.1
_PENALTY_FACTOR = 1.5
_GOOD_AGREEMENT = 0.25
_PRECISION = 1e-9


def solve(problem: Problem) -> Solution:
    selected, _ = descend(with_adaptive_costs(problem), MAX_ITERATIONS)
    return Solution(selected, np.zeros(len(selected), bool))


def with_adaptive_costs(problem: Problem) -> Problem:
    """Equation 13: a forbidden pair costs just more than either object gains, which keeps the optimum."""
    gains = np.abs(problem.unary)
    enough = np.maximum(gains[problem.owners], gains[problem.neighbours]) + EPSILON
    return problem._replace(costs=np.where(np.isinf(problem.costs), enough, problem.costs))


@kernel
def _flip(problem: Problem, selected: np.ndarray, gradient: np.ndarray, node: int) -> float:
    """Flip one node and keep the gradient up to date. Returns the fall in energy."""
    sign = -1.0 if selected[node] else 1.0
    selected[node] = not selected[node]
    for entry in range(problem.offsets[node], problem.offsets[node + 1]):
        gradient[problem.neighbours[entry]] += sign * problem.costs[entry]
    return -sign * gradient[node]


@kernel
def _flip_singly(problem: Problem, selected: np.ndarray, gradient: np.ndarray, component: int) -> None:
    """Go through a component, flipping each node that lowers the energy, until none does."""
    moved = True
    while moved:
        moved = False
        for node in range(problem.bounds[component], problem.bounds[component + 1]):
            if (gradient[node] if selected[node] else -gradient[node]) > _PRECISION:
                _flip(problem, selected, gradient, node)
                moved = True


@kernel
def descend(problem: Problem, max_iterations: int = MAX_ITERATIONS) -> tuple[np.ndarray, int]:
    """Minimise an energy with finite costs from the empty set. Returns the selection and the iterations taken.

    The linear model is the full gradient D + Vx: with the half in the paper's equation 10, an adaptive cost no
    longer outweighs a gain, and overlapping objects stay. Each component has a trust region of its own, so its
    answer does not depend on what else is in the tile. It ends where no single flip helps, and by equation 13
    such a set holds no forbidden pair. A component that takes `max_iterations` is finished by single flips.
    """
    gradient = problem.unary.copy()
    selected = np.zeros(len(gradient), np.bool_)
    step = np.empty(len(gradient), np.int64)
    iterations = 0
    for component in range(len(problem.bounds) - 1):
        penalty = _FIRST_PENALTY
        for _ in range(max_iterations):
            # Equation 12 is least where every node flips that gains more than the Hamming penalty.
            size, predicted, best, best_gain = 0, 0.0, -1, _PRECISION
            for node in range(problem.bounds[component], problem.bounds[component + 1]):
                gain = gradient[node] if selected[node] else -gradient[node]
                if gain > best_gain:
                    best, best_gain = node, gain
                if gain > penalty:
                    step[size] = node
                    size, predicted = size + 1, predicted + gain
            if best < 0:
                break
            if size == 0:  # The smallest region that moves anything; it also parts tied candidates.
                step[0], size, predicted, penalty = best, 1, best_gain, best_gain
            iterations += 1
            actual = 0.0
            for index in range(size):
                actual += _flip(problem, selected, gradient, step[index])
            if actual <= _PRECISION / 2:
                for index in range(size):
                    _flip(problem, selected, gradient, step[index])
            if actual > _GOOD_AGREEMENT * predicted:
                penalty = max(penalty / _PENALTY_FACTOR, _PRECISION)
            else:
                penalty *= _PENALTY_FACTOR
        _flip_singly(problem, selected, gradient, component)
    return selected, iterations
