"""Choose, without labels, the mix of bands and the sign in which the objects stand out.

A few mixes are proposed: brightness, a vegetation index, and the colour in which spots of an object's size
stand out most from the ground. The bundled network then says which of them shows the most clear objects.
Only the best few windows count, so empty ground has no vote however much of it there is.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from geoppd.energy import spots
from geoppd.energy.evidence import crests
from geoppd.energy.network import BUNDLED_THRESHOLD, STRIDE, SURE_HEAT, bundled_network
from geoppd.energy.outlines import prominence

# Evidence is counted in clear objects. This much in the best windows ends the search.
_ENOUGH_EVIDENCE = 60.0
_BEST_WINDOWS = 6
# A peak counts as no object at the threshold, and as a whole one at this heat.
_CERTAIN_HEAT = 0.85
# The first dozen windows are all looked at, unless one polarity has this many times the evidence of the other.
_CLEAR_LEAD = 2.0
# A spot is faint with under this share of the contrast of a typical object. It takes this many to tell that.
_FAINT_SHARE, _FEWEST_FOR_CONTRAST = 1 / 3, 10
# The strongest spots of pure noise lie about 4 median deviations out, and all but never 8.
_NOISE_DISTINCTNESS, _FAINT_DEVIATIONS = 4.6, 8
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
# Crowns are soft and run together, so the network is seldom sure of one, and little else is bright in the index.
_CANOPY_THRESHOLD = 0.08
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
    faint_contrast
        A spot that stands out from its ring by less than this, in that mix, is faint for this image.
    is_canopy
        Whether the objects are plants seen in near infrared.
    """

    weights: tuple[float, ...]
    polarity: str
    faint_contrast: float = 0.0
    is_canopy: bool = False

    @property
    def threshold(self) -> float:
        """The heat that an object needs."""
        return _CANOPY_THRESHOLD if self.is_canopy else BUNDLED_THRESHOLD


class _Sighting(NamedTuple):
    """The number of clear objects in a window, and the contrast of each that the network is sure of."""

    evidence: float
    contrasts: np.ndarray


@dataclass
class _Sample:
    """A window, and the clear objects that it shows in each appearance tried so far."""

    window: np.ndarray
    sightings: dict[Appearance, _Sighting]

    def shows(self, appearance: Appearance) -> float:
        if appearance not in self.sightings:
            plane = spots.mix(np.array(appearance.weights), self.window)
            self.sightings[appearance] = _look(plane, appearance.threshold)
        return self.sightings[appearance].evidence

    @property
    def most(self) -> float:
        return max(map(self.shows, self.sightings))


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
        by_sign = sorted(sum(sample.shows(appearance) for sample in best) for appearance in plain)
        is_settled = len(plain) == 1 or by_sign[1] >= _CLEAR_LEAD * by_sign[0] or seen >= _UNSCREENED_WINDOWS
        if seen > 1 and is_settled and sum(sample.most for sample in best) >= needed:
            break

    def merit(appearance: Appearance) -> float:
        evidence = sum(sample.shows(appearance) for sample in best)
        if appearance not in plain:
            return evidence * (_INFRARED_TRUST if appearance.is_canopy else _COLOUR_TRUST) - _COLOUR_LEAD
        return evidence * (_DARK_TRUST if appearance.polarity == "dark" else 1)

    found = {a: sample.shows(a) for sample in best for a in sample.sightings if a not in named}
    chosen = max(named + sorted(found, key=found.__getitem__)[-1:], key=merit)
    return replace(chosen, faint_contrast=_faint_contrast(chosen, best))


def _faint_contrast(appearance: Appearance, samples: list[_Sample]) -> float:
    contrasts = [contrast for sample in samples for contrast in sample.sightings[appearance].contrasts]
    if len(contrasts) >= _FEWEST_FOR_CONTRAST:
        return _FAINT_SHARE * float(np.median(contrasts))
    grounds = [
        spots.mix(np.array(appearance.weights), spots.spot_colours(sample.window)) for sample in samples
    ]
    spreads = [spots.tail_and_bulk(ground) for ground in grounds if ground.size]
    if not spreads or any(tail > _NOISE_DISTINCTNESS * bulk for tail, bulk in spreads):
        return 0.0
    return _FAINT_DEVIATIONS * min(bulk for _, bulk in spreads)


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
    for index in ({"nir": 0.5, "red": -0.5}, {"green": 0.5, "red": -0.25, "blue": -0.25}):
        if index.keys() <= set(band_names):
            weights = tuple(index.get(name, 0.0) for name in band_names)
            return [Appearance(weights, "dark", is_canopy="nir" in index)]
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


def _look(plane: np.ndarray, threshold: float) -> _Sighting:
    network = bundled_network()
    padding = [(network.margin, network.margin + -side % STRIDE) for side in plane.shape]
    padded = np.pad(plane, padding, constant_values=np.nan)
    heat = network.heat(padded[None])
    ys, xs = crests(heat, threshold, 1.0)
    peaks, offset = heat[ys + 1, xs + 1], network.margin + 1
    sure = peaks > SURE_HEAT
    return _Sighting(
        float((((peaks - threshold) / (_CERTAIN_HEAT - threshold)) ** 2).sum()),
        prominence(padded, ys[sure] + offset, xs[sure] + offset),
    )
