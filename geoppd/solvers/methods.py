"""The solvers by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.evidence import Evidence
from geoppd.energy.pairs import Prior
from geoppd.solvers import auto, greedy, lsa_tr
from geoppd.solvers.problem import Solver

GRAPH_SOLVERS: dict[str, Solver] = {"auto": auto.solve, "lsa-tr": lsa_tr.solve, "greedy": greedy.solve}


class Method(NamedTuple):
    """How a named solver runs in a tile.

    `propose` turns the planes of a fixed block, padded by `margin`, into candidates centred in that block.
    `solver` then chooses among the candidates, in the tile and in the seam pass. `proves` is False where a
    proof of optimality over those candidates would mean nothing.
    """

    propose: Callable[[np.ndarray, Window], np.ndarray]
    margin: int
    solver: Solver
    proves: bool


def method_for(name: str, evidence: Evidence, prior: Prior, seed: int) -> Method:
    if name in GRAPH_SOLVERS:
        return Method(evidence.candidates, evidence.margin, GRAPH_SOLVERS[name], proves=True)
    from geoppd.solvers.sampling import BlockSampler  # The default solver should not pay for the import.

    sampler = BlockSampler(name, evidence, prior, seed)
    return Method(sampler, sampler.margin, auto.solve, proves=False)
