"""Running totals of the objects that a run has let through."""

import numpy as np

from geoppd.energy.candidates import data_energy
from geoppd.models.model import Model

# Energies are added as whole numbers of this unit, so that the total does not depend on the batches.
_ENERGY_UNIT = 2.0**-30


class Tally:
    """Counts in all, by class, and by zone and class. A model that leaves only one class gives no `classes`."""

    def __init__(self, model: Model, zones: int) -> None:
        self._model = model
        self.is_wanted = np.array([name is not None for name in model.classes] or [True])
        """For each of the model's classes."""
        self.classes = (
            [name for name in model.classes if name is not None] if self.is_wanted.sum() > 1 else []
        )
        self.by_class = np.zeros(self.is_wanted.sum(), int)
        self.by_zone = np.zeros((zones, len(self.by_class)), int)
        self.count = self.optimal = self._energy = self._sure = self._pale = 0

    def kinds(self, objects: np.ndarray) -> np.ndarray:
        """Each object's place among the classes that are wanted."""
        return (np.cumsum(self.is_wanted) - 1)[objects["kind"]]

    def wanted(self, objects: np.ndarray) -> np.ndarray:
        return objects if self.is_wanted.all() else objects.compress(self.is_wanted[objects["kind"]])

    def add(self, objects: np.ndarray) -> None:
        self.count += len(objects)
        self.by_class += np.bincount(self.kinds(objects), minlength=len(self.by_class))
        self.optimal += int(objects["optimal"].sum())
        self._pale += int(objects["pale"].sum())
        sure = data_energy(np.array(self._model.sure_evidence), self._model.threshold)
        self._sure += int((objects["energy"] <= sure).sum())
        self._energy += int(
            np.rint((objects["energy"] + objects["pair_energy"]) / _ENERGY_UNIT).astype(int).sum()
        )

    @property
    def energy(self) -> float:
        return self._energy * _ENERGY_UNIT

    @property
    def polarity(self) -> str:
        """The model's polarity or, where that is decided object by object, that of most."""
        if self._model.polarity != "auto" or not self.count:
            return self._model.polarity
        return "bright" if 2 * self._pale >= self.count else "dark"

    @property
    def doubt(self) -> str | None:
        return self._model.doubt(self.count, self._sure)
