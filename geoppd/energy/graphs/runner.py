"""A small convolutional network as the data term: planes in, a heat map of object centres out."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from geoppd.base.jit import kernel
from geoppd.energy.evidence import STRIDE
from geoppd.energy.graphs.normalisation import normalise
from geoppd.network.channels import occupied
from geoppd.network.graph import session_of


@dataclass(frozen=True)
class Network:
    """An ONNX network with what is needed to run it.

    Parameters
    ----------
    onnx
        The graph. It takes the output of `normalise` as (1, 2 * planes, rows, columns) and gives heat from 0
        to 1 as (1, 4, rows / 2, columns / 2): the pixels of each 2 x 2 cell, in reading order.
    margin
        Working pixels of context on each side of a block; a multiple of 4.
    object_px
        The geometric mean of an object's width and length that the network expects, in working pixels.
    """

    onnx: bytes = field(repr=False)
    margin: int
    object_px: float = 5.2

    def heat(self, planes: np.ndarray) -> np.ndarray:
        """How much each pixel of a block looks like the centre of an object.

        Parameters
        ----------
        planes
            (planes, rows + 2 * margin, columns + 2 * margin) in any units, NaN where masked. Rows and columns
            are multiples of 8.

        Returns
        -------
        numpy.ndarray
            (rows, columns) float32 from 0 to 1, and 0 where masked.
        """
        margin = self.margin
        heat = np.zeros(planes.shape[1:], np.float32)
        valid = np.isfinite(planes[0])
        block = np.s_[margin : planes.shape[1] - margin, margin : planes.shape[2] - margin]
        if valid[block].any():
            # Masked ground around the data, as at the edge of an image, is not worth computing.
            rows, columns = occupied(valid, STRIDE)
            _interleave(self.run(planes[:, rows, columns])[0], rows.start, columns.start, valid, heat)
        return np.ascontiguousarray(heat[block])

    def channels(self, planes: np.ndarray) -> np.ndarray:
        """What the graph reads."""
        return normalise(planes)

    def run(self, planes: np.ndarray) -> np.ndarray:
        """The graph's output for these planes."""
        session = _session(self.onnx)
        (cells,) = session.run(None, {session.get_inputs()[0].name: self.channels(planes)[None]})
        return cells


_session = lru_cache(maxsize=4)(session_of)


@kernel
def _interleave(cells: np.ndarray, top: int, left: int, valid: np.ndarray, heat: np.ndarray) -> None:
    """Lay the four pixels of each cell out in `heat`. ONNX Runtime's own DepthToSpace is much slower."""
    for y in range(2 * cells.shape[1]):
        even, odd = cells[2 * (y % 2), y // 2], cells[2 * (y % 2) + 1, y // 2]
        usable, target = valid[top + y, left:], heat[top + y, left:]
        for x in range(cells.shape[2]):
            target[2 * x] = even[x] * usable[2 * x]
            target[2 * x + 1] = odd[x] * usable[2 * x + 1]
