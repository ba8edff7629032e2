"""The default model, and the models that are taught from it: a network proposes centres, ellipses and classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta

from geoppd.base.checks import OVERLAPS, THRESHOLDS, check_choice
from geoppd.energy.proposals import MARGIN, ProposalEvidence
from geoppd.energy.shapes import discretise
from geoppd.models.model import Model, as_weights, step_for, within
from geoppd.network.channels import COLOUR_PLANES, Hints
from geoppd.network.colours import VISIBLE, plane_weights
from geoppd.network.layers import OBJECT_PX
from geoppd.network.runtime import Network, bundled_network
from geoppd.raster import Raster

MAX_CLASSES = 32
MAX_OBJECT_PX = 12.0
_SIGNS = {"auto": 0, "bright": 1, "dark": -1}
# The size may have been measured roughly, so an ellipse may be this many times the longest length.
_LENGTH_LEEWAY = 1.8
# The default doubts its count unless this share of the objects have this much heat.
_SURE_SHARE, _SURE_HEAT = 0.4, 0.7
_FAINT_LEVELS = 3
# The screen learned what the bundled network finds at this threshold, so it serves no lower one and no other network.
_SCREENED_THRESHOLD = 0.5
_TEACH = "Look at a --preview and check --size, or teach it from about fifty clicks with geoppd train."


@dataclass(frozen=True, kw_only=True)
class DefaultModel(Model):
    """The bundled network. It decides on colour and polarity from the ground around each object.

    `is_light` says that the planes come from a colour picture, in which zero is black. `object_px` is the
    geometric mean of an object's width and length on the working grid.
    """

    kind, wording = "default", "default network"
    sure_evidence = _SURE_HEAT

    polarity: str = "auto"
    threshold: Annotated[float, within(*THRESHOLDS)] = 0.5
    max_overlap: Annotated[float, within(*OVERLAPS)] = 0.6
    is_light: bool = False
    object_px: Annotated[float, within(OBJECT_PX, MAX_OBJECT_PX)] = OBJECT_PX
    numbers: bytes = field(default_factory=lambda: bundled_network().data, repr=False)

    @classmethod
    def of_bands(cls, names: Sequence[str], *, every_band: bool = False, **fields: Any) -> Self:
        weights = as_weights(plane_weights(names, every_band=every_band))
        return cls(weights=weights, bands=tuple(names), is_light=len(set(VISIBLE) & set(names)) > 1, **fields)

    @cached_property
    def network(self) -> Network:
        return Network(self.numbers)

    def step(self, width_px: float, length_px: float) -> float:
        return step_for(width_px, length_px, self.object_px)

    def reach(self, length: float) -> float:
        return min(_LENGTH_LEEWAY * length, 3 * MARGIN)

    def hints(self, raster: Raster) -> Hints:
        level = float(np.abs(self.weights[0]).sum()) if raster.dtype.kind in "iu" else 0.0
        # JPEG leaves blocks of a few grey levels on flat ground, which in colour the light already outweighs.
        level *= 1 if self.is_light else _FAINT_LEVELS
        return Hints(self.size.length.value / self.size.width.value, self.is_light, level)

    def evidence(self, raster: Raster) -> ProposalEvidence:
        _, (width, length) = self.working_scale(raster.grid)
        shapes = discretise(width, length, ring=1)
        return ProposalEvidence(
            shapes,
            self.threshold,
            self.network,
            self.hints(raster),
            self.reach(length),
            _SIGNS[self.polarity],
            is_screened=self.threshold >= _SCREENED_THRESHOLD and self.numbers == bundled_network().data,
        )

    def doubt(self, count: int, sure: int) -> str | None:
        if count == 0:
            return f"The default detector saw nothing, which does not show that nothing is there. {_TEACH}"
        if sure < _SURE_SHARE * count:
            return (
                f"The default detector is sure of only {sure / count:.0%} of these objects, so it may not be "
                f"seeing yours, and the count may be far out. {_TEACH}"
            )
        return None


@dataclass(frozen=True, kw_only=True)
class TaughtModel(DefaultModel):
    """The network with weights of its own.

    Attributes
    ----------
    learned_classes
        The classes that it tells apart, of which it leaves those that are `not_wanted` out of its results.
    warning
        What teaching said of it, if it was poor.
    ground
        Where it has learned: see `geoppd.labels.history`.
    """

    kind, wording = "taught", "taught network"
    format_version = 2
    parts: ClassVar = {"numbers": "network.f16"}

    learned_classes: Annotated[tuple[str, ...], Meta(max_length=MAX_CLASSES)] = ()
    not_wanted: tuple[str, ...] = ()
    warning: str | None = field(default=None)
    ground: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def classes(self) -> tuple[str | None, ...]:
        return tuple(None if name in self.not_wanted else name for name in self.learned_classes)

    def doubt(self, count: int, sure: int) -> str | None:
        return self.warning

    def check(self) -> None:
        super().check()
        check_choice("polarity", self.polarity, list(_SIGNS))
        if len(self.weights) > 1 + COLOUR_PLANES or self.network.classes != len(set(self.learned_classes)):
            raise ValueError("its planes or its classes do not fit its network")
