"""The solvers by name."""

from geoppd.solvers import auto, greedy, lsa_tr
from geoppd.solvers.problem import Solver

GRAPH_SOLVERS: dict[str, Solver] = {"auto": auto.solve, "lsa-tr": lsa_tr.solve, "greedy": greedy.solve}
