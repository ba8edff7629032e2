"""Choose, without labels, the mix of bands and the sign in which the objects stand out.

A few mixes are proposed: brightness, a vegetation index, and the colour in which spots of an object's size
stand out most from the ground. The bundled network then says which of them shows the most clear objects.
Only the best few windows count, so empty ground has no vote however much of it there is.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from geoppd.energy import spots
from geoppd.energy.network import STRIDE, bundled_network
from geoppd.jit import kernel

# Evidence is counted in clear objects. This much in the best windows ends the search.
_ENOUGH_EVIDENCE = 60.0
_BEST_WINDOWS = 6
# After this many windows, the network sees only those whose spots rank in the top share so far.
_UNSCREENED_WINDOWS = 12
_PROMISING_SHARE = 0.125
# The search goes past the first limit only while the polarity is in doubt, as the whole count depends on it.
_USUAL_WINDOWS = 256
_MOST_WINDOWS = 4096
# What evidence is worth beside that of bright objects. Dark ones may be shadows, and a colour is a guess.
_DARK_TRUST = 0.85
_COLOUR_TRUST = 0.7
# Near infrared is mostly flown for plants, and crowns are never as clear as the cars and roofs among them.
_INFRARED_TRUST = 1.5
# Any choice but plain brightness must also win by this many objects.
_COLOUR_LEAD = 1.0
# A colour is tried only if its spots are this much more distinct than those of brightness.
_COLOUR_DISTINCTNESS = 1.2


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


@dataclass
class _Sample:
    """A window, and the clear objects that it shows in each appearance tried so far."""

    window: np.ndarray
    evidence: dict[Appearance, float]

    def shows(self, appearance: Appearance) -> float:
        if appearance not in self.evidence:
            self.evidence[appearance] = _clear_objects(spots.mix(np.array(appearance.weights), self.window))
        return self.evidence[appearance]

    @property
    def most(self) -> float:
        return max(self.evidence.values())


def choose_appearance(windows: Iterable[np.ndarray], band_names: Sequence[str], polarity: str) -> Appearance:
    """Find how the objects show, reading no more windows than it takes to be sure.

    Parameters
    ----------
    windows
        (bands, rows, columns) on the bundled network's working grid, NaN where masked, spread over the raster.
    band_names
        "red", "green", "blue", "nir" and "grey" are understood; other names are bands of unknown colour.
    polarity
        "bright" or "dark" as the eye sees the objects, or "auto".

    Returns
    -------
    Appearance
        Plain brightness, unless something else is clearly better.
    """
    brightness = np.array([name in ("red", "green", "blue", "grey") for name in band_names], float)
    brightness = brightness / brightness.sum() if brightness.any() else brightness + 1 / len(brightness)
    plain = [
        Appearance(tuple((sign * brightness).tolist()), name)
        for name, sign in (("bright", 1), ("dark", -1))
        if polarity in (name, "auto")
    ]
    if len(band_names) == len(plain) == 1:
        return plain[0]
    named = plain + (_vegetation(band_names) if polarity != "bright" else [])

    best: list[_Sample] = []
    for seen, window, colours in _promising(
        windows, brightness, _MOST_WINDOWS if len(plain) > 1 else _USUAL_WINDOWS
    ):
        sample = _Sample(window, {})
        for appearance in named + _own_colour(colours, brightness, polarity):
            sample.shows(appearance)
        best = sorted([*best, sample], key=lambda sample: -sample.most)[:_BEST_WINDOWS]
        needed = _ENOUGH_EVIDENCE if seen < _USUAL_WINDOWS else _ENOUGH_EVIDENCE / 3
        if seen > 1 and sum(sample.most for sample in best) >= needed:
            break

    def merit(appearance: Appearance) -> float:
        evidence = sum(sample.shows(appearance) for sample in best)
        if appearance not in plain:
            is_infrared_index = appearance in named and "nir" in band_names
            return evidence * (_INFRARED_TRUST if is_infrared_index else _COLOUR_TRUST) - _COLOUR_LEAD
        return evidence * (_DARK_TRUST if appearance.polarity == "dark" else 1)

    found = {a: evidence for sample in best for a, evidence in sample.evidence.items() if a not in named}
    return max(named + sorted(found, key=found.__getitem__)[-1:], key=merit)


def _promising(
    windows: Iterable[np.ndarray], brightness: np.ndarray, limit: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The windows worth a network's time, each with the number seen so far and its spots."""
    measured = ((window, spots.spot_colours(window)) for window in windows if np.isfinite(window).any())
    ranks: list[list[float]] = [[], [], []]
    for seen, (window, colours) in enumerate(islice(measured, limit), 1):
        promising = seen <= _UNSCREENED_WINDOWS
        if colours.size:
            values = spots.mix(brightness, colours)
            tail, bulk = max(spots.tail_and_bulk(values), spots.tail_and_bulk(-values))
            hue = spots.mix(np.ones(len(colours)), np.abs(colours - values))
            # A packed colony has strong spots, a thin one distinct spots, and some have only a colour.
            for rank, promise in zip(ranks, (tail, tail / bulk, spots.tail_and_bulk(hue)[0]), strict=True):
                promising |= bisect_left(rank, promise) > (1 - _PROMISING_SHARE) * len(rank)
                insort(rank, promise)
        if promising:
            yield seen, window, colours


def _vegetation(band_names: Sequence[str]) -> list[Appearance]:
    """The best index of green plants that the bands allow, if any. Plants look dark."""
    for index in ({"nir": 0.6, "red": -0.4}, {"green": 0.5, "red": -0.25, "blue": -0.25}):
        if index.keys() <= set(band_names):
            return [Appearance(tuple(index.get(name, 0.0) for name in band_names), "dark")]
    return []


def _own_colour(colours: np.ndarray, brightness: np.ndarray, polarity: str) -> list[Appearance]:
    """The colour of a window's most unusual spots, if it promises more than brightness and fits the polarity."""
    if len(colours) == 1 or not colours.any():
        return []
    weights = spots.outstanding_colour(colours)
    signature = spots.signature(weights, colours)
    lightness = float(brightness @ signature)
    seen_as = "bright" if lightness >= 0 else "dark"
    if polarity not in (seen_as, "auto") and abs(lightness) > 0.2 * np.abs(signature).max():
        return []
    seen_as = seen_as if polarity == "auto" else polarity
    usual = spots.distinctness(brightness if seen_as == "bright" else -brightness, colours)
    if spots.distinctness(weights, colours) < _COLOUR_DISTINCTNESS * usual:
        return []
    return [Appearance(tuple(weights.tolist()), seen_as)]


def _clear_objects(plane: np.ndarray) -> float:
    network = bundled_network()
    padding = [(network.margin, network.margin + -side % STRIDE) for side in plane.shape]
    return _weigh_peaks(network.heat(np.pad(plane, padding, constant_values=np.nan)[None]), network.threshold)


@kernel
def _weigh_peaks(heat: np.ndarray, threshold: float) -> float:
    """Count local peaks, from 0 for one at the threshold to about 1 for a certain object."""
    total = 0.0
    for y in range(1, heat.shape[0] - 1):
        for x in range(1, heat.shape[1] - 1):
            value = heat[y, x]
            if value > threshold:
                around = max(heat[y - 1, x], heat[y + 1, x], heat[y, x - 1], heat[y, x + 1])
                if value >= around:
                    total += ((value - threshold) / (0.85 - threshold)) ** 2
    return total
