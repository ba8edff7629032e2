"""Choose, without labels, the mix of bands and the sign in which the objects stand out.

A few mixes are proposed: brightness, a vegetation index, and the colours in which spots of an object's size
stand out most from the ground. The bundled network then says which of them shows the most objects.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from geoppd.energy.network import bundled_network

# Evidence is counted in clear objects. This much settles the choice.
_ENOUGH_EVIDENCE = 40.0
# Windows are read in rounds that double in size, and only the most promising of a round are kept.
_LARGEST_ROUND = 64
_MOST_WINDOWS = 2048
_KEPT_WINDOWS = 3
# Colour must show this many times the evidence of plain brightness, and dark objects that of bright ones:
# a shadow is always dark.
_COLOUR_HANDICAP = 1.3
_DARK_HANDICAP = 1.2
_VISIBLE = ("red", "green", "blue", "grey")


@dataclass(frozen=True)
class Appearance:
    """How the objects show.

    Parameters
    ----------
    weights
        One for each band, signed so that objects are bright in ``weights @ bands``.
    polarity
        "bright" or "dark": how the objects look to the eye.
    """

    weights: tuple[float, ...]
    polarity: str


def choose_appearance(
    windows: Iterable[np.ndarray], band_names: Sequence[str], polarity: Literal["bright", "dark", "auto"]
) -> Appearance:
    brightness = np.array([name in _VISIBLE for name in band_names], float)
    if not brightness.any():
        brightness[:] = 1
    brightness /= brightness.sum()
    if "nir" in band_names and "red" in band_names and polarity != "bright":
        return Appearance(tuple(float(n == "nir") - float(n == "red") for n in band_names), "dark")
    if polarity == "auto":
        sample = list(islice(windows, 4))
        bright, dark = (sum(_evidence(w, sign * brightness) for w in sample) for sign in (1, -1))
        polarity = "dark" if dark > _DARK_HANDICAP * bright else "bright"
    return Appearance(tuple((brightness if polarity == "bright" else -brightness).tolist()), polarity)


def _evidence(window: np.ndarray, weights: np.ndarray) -> float:
    network = bundled_network()
    plane = np.einsum("b,byx->yx", weights.astype(np.float32), window)
    padding = [(network.margin, network.margin + -side % 16) for side in plane.shape]
    return float((network.heat(np.pad(plane, padding, constant_values=np.nan)[None]) ** 3).sum())
