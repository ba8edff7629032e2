"""The data term of the default and of taught models: a network proposes each object's centre, ellipse and class."""

import math
from dataclasses import dataclass

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.evidence import Evidence
from geoppd.energy.mass import take_units
from geoppd.network import outputs, screen
from geoppd.network.channels import Hints, channels, occupied
from geoppd.network.layers import LATTICE, OBJECT_PX, SIGHT
from geoppd.network.runtime import Network, Sight

MARGIN = 16
"""Working pixels of context around a block."""
# In cells: how far an object's mass is gathered, the spread of the bell that takes it, and the least to start from.
_REACH, _SPREAD, _LEAST_DENSITY = 2.3, 0.7, 0.02
# Given a polarity, an object is dropped where the network's logit for the other is above this.
_WRONG_TONE = 1.5
# For the samplers, evidence falls this steeply with a shape's misfit, or two thin shapes would outweigh the right one.
_MISFIT_COST = 4
_SCREEN_SLACK = 4
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)


@dataclass(frozen=True)
class ProposalEvidence(Evidence):
    """`shapes` serve the samplers alone. A candidate's ellipse is the network's, and at most `longest` pixels long."""

    network: Network
    hints: Hints
    longest: float
    polarity: int
    """1 to keep only objects that are paler than the ground, -1 for darker ones, and 0 for both."""
    is_screened: bool = False
    """Whether the network runs only where the screen sees promise."""

    @property
    def margin(self) -> int:
        return MARGIN

    def candidates(self, planes: np.ndarray, window: Window) -> np.ndarray:
        valid = ~np.isnan(planes[0])
        if not valid[MARGIN:-MARGIN, MARGIN:-MARGIN].any():
            return new_candidates()
        # Masked ground around the data, as at the edge of an image, is not worth computing.
        rows, columns = occupied(valid, LATTICE)
        if (units := self._units(planes[:, rows, columns])) is None:
            return new_candidates()
        x, y, strength, said = units
        x, y = x + (columns.start + window.left - MARGIN), y + (rows.start + window.top - MARGIN)
        found = new_candidates(
            len(x),
            x=x,
            y=y,
            energy=data_energy(strength, self.threshold),
            tag=np.arange(len(x)),
            pale=said[:, outputs.PALE] > 0,
            **self._ellipses(said),
            **_classes(said[:, outputs.CLASSES :]),
        )
        inside = (x >= window.left) & (x < window.right) & (y >= window.top) & (y < window.bottom)
        return found.compress(inside & (self.polarity * said[:, outputs.PALE] > -_WRONG_TONE))

    def strengths(self, planes: np.ndarray, window: Window) -> np.ndarray:
        """Each candidate's heat on its pixel for the shape most like its own, and less for other shapes and nearby."""
        found = self.candidates(planes, window)
        marks = _marks(self.shapes.major, self.shapes.minor, self.shapes.angle)
        misfit = np.linalg.norm(
            marks[:, None] - _marks(found["major"], found["minor"], found["angle"]), axis=2
        )
        heat = self.threshold * (1 - np.log1p(found["energy"]))
        likeness = np.exp(_MISFIT_COST * (misfit.min(axis=0) - misfit))
        table = np.zeros((len(marks), window.height + 2, window.width + 2), np.float32)
        x, y = found["x"] - window.left + 1, found["y"] - window.top + 1
        for down, right in np.ndindex(3, 3):
            ys, xs = y.astype(int) + down - 1, x.astype(int) + right - 1
            further = (xs + 0.5 - x) ** 2 + (ys + 0.5 - y) ** 2 - (x % 1 - 0.5) ** 2 - (y % 1 - 0.5) ** 2
            # Of two pixels on opposite sides, only one can then pass the threshold, so no candidate holds two objects.
            # A faint candidate has as many shapes above the threshold as a clear one, or it would seldom be born.
            strength = self.threshold + (heat - self.threshold) * (2 * likeness * 0.5**further - 1)
            np.maximum.at(table, (np.arange(len(marks))[:, None], ys, xs), strength.astype(np.float32))
        return table[:, 1:-1, 1:-1] * ~np.isnan(planes[0, MARGIN:-MARGIN, MARGIN:-MARGIN])

    def _units(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None:
        """The x, y, evidence and outputs of each unit that may be an object. None if the screen sees nothing."""
        if any(spare := [-side % LATTICE for side in planes.shape[1:]]):
            planes = np.pad(planes, [(0, 0), (0, spare[0]), (0, spare[1])], constant_values=np.nan)
        seen, whole = channels(planes, self.hints), Window(0, 0, *planes.shape[1:])
        if (wanted := screen.worth_searching(seen) if self.is_screened else whole) is None:
            return None
        # With all the context that has a say, the network gives what it would give on the whole.
        top, left, bottom, right = wanted.padded(SIGHT).intersection(whole)
        cell = outputs.CELL
        sight = self.network.look(seen[:, top // cell : bottom // cell, left // cell : right // cell])
        x, y, strength = units_in(sight)
        rows, columns, x, y = (y / cell).astype(int), (x / cell).astype(int), x + left, y + top
        kept = (strength > self.threshold) & ~np.isnan(planes[0, y.astype(int), x.astype(int)])
        # The screen may have flagged the square beside an object that is on an edge.
        near = wanted.padded(_SCREEN_SLACK)
        kept &= (x >= near.left) & (x < near.right) & (y >= near.top) & (y < near.bottom)
        return x[kept], y[kept], strength[kept], sight.outputs_at(rows[kept], columns[kept]).astype(float)

    def _ellipses(self, said: np.ndarray) -> dict[str, np.ndarray]:
        cos, sin = said[:, outputs.STRETCH_COS], said[:, outputs.STRETCH_SIN]
        radius, stretch = math.log(OBJECT_PX / 2) + said[:, outputs.SIZE], np.hypot(cos, sin) / 2
        major, minor = (
            np.exp(np.clip(radius + sign * stretch, 0, math.log(self.longest / 2))) for sign in (1, -1)
        )
        return {"major": major, "minor": minor, "angle": np.arctan2(sin, cos) / 2 % math.pi}


def units_in(sight: Sight) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, y and evidence of each unit of the density's mass.

    The evidence is the geometric mean of the mass and of the heat there. Heat is the surer sign of a faint
    object, and mass of a vague one, or of a second on top of the first.
    """
    x, y, mass = take_units(sight.density, _REACH, _SPREAD, _LEAST_DENSITY)
    ys, xs = y.astype(int) + _AROUND[0], x.astype(int) + _AROUND[1]
    heat = sight.heat.take(ys * sight.heat.shape[1] + xs, mode="clip").max(axis=0)
    return outputs.CELL * x, outputs.CELL * y, np.sqrt(mass * heat)


def _classes(logits: np.ndarray) -> dict[str, np.ndarray]:
    if not logits.shape[1]:
        return {}
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return {"kind": logits.argmax(axis=1), "kind_score": 1 / odds.sum(axis=1)}


def _marks(major: np.ndarray, minor: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Ellipses as points, whose distance tells how unlike they are."""
    stretch = np.log(major / minor) / 2
    return np.column_stack(
        [np.log(major * minor) / 2, stretch * np.cos(2 * angle), stretch * np.sin(2 * angle)]
    )
