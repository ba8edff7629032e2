"""A small network that says where the bundled one is worth running.

Ground is counted in squares of the network's lattice. The outermost squares of a block are context alone.
"""

from functools import cache, reduce
from importlib.resources import files

import numpy as np

from geoppd.base.window import Window
from geoppd.network.graph import Graph, Program
from geoppd.network.layers import LATTICE, SCREEN_LAYERS
from geoppd.network.outputs import CELL

# So low that only plain ground fails. One that also ruled out stones would lose lone animals of unknown kinds.
_LEAST_LOGIT = -3.0
_FIRST_CELLS = 3 * LATTICE // CELL


def promising(channels: np.ndarray) -> np.ndarray:
    """Flag the squares in which the bundled network may find an object."""
    program, bias = _screen()
    passed = program.run(channels)[0][..., 0] > (_LEAST_LOGIT - bias) / program.steps[0]
    passed = passed[::2] | passed[1::2]
    flags = np.zeros((len(passed), passed.shape[1] // 2), bool)
    flags[1:-1, 1:-1] = (passed[:, ::2] | passed[:, 1::2])[1:-1, 1:-1]
    return flags


def worth_searching(channels: np.ndarray) -> Window | None:
    """The working pixels around all the promising squares, if there are any."""
    # On most ground one row of squares shows that nothing can be left out, for a sixth of the cost.
    if promising(channels[:, :_FIRST_CELLS]).any():
        return Window(0, 0, CELL * channels.shape[1], CELL * channels.shape[2])
    rows, columns = (LATTICE * each for each in np.nonzero(promising(channels)))
    if not len(rows):
        return None
    return Window(
        int(rows.min()), int(columns.min()), int(rows.max()) + LATTICE, int(columns.max()) + LATTICE
    )


@cache
def _screen() -> tuple[Program, float]:
    with files(__package__).joinpath("screen.npz").open("rb") as file:
        weights = {name: matrix.astype(np.float32) for name, matrix in np.load(file).items()}
    graph = Graph(SCREEN_LAYERS, weights)
    features = reduce(lambda source, name: graph.convolve(name, source), SCREEN_LAYERS, graph.channels)
    return graph.finish(features, weights["head"][:-1]), float(weights["head"][-1, 0])
