"""Naming the bands of a multispectral image whose file does not, by how its plants reflect.

Leaves absorb blue and red, reflect some green, and reflect more and more from the red edge into the near infrared.
Each band is taken relative to the other ground, so the camera's gains do not matter.
"""

from collections.abc import Sequence

import numpy as np

# The orders in which cameras, satellites and photogrammetry programs store bands; "-" is one that gets no name.
_ORDERS = (
    "blue green red nir",
    "green red rededge nir",
    "green red nir rededge",
    "red green nir rededge",
    "red green rededge nir",
    "blue green red rededge nir",
    "blue green red nir rededge",
    "blue green red rededge nir -",
    "blue green red nir rededge -",
    "blue green red nir - -",
    "blue green pan red rededge nir",
    "blue green pan red rededge nir -",
    "coastal blue green yellow red rededge nir -",
    "coastal blue - green yellow red rededge nir",
    "coastal blue - green - red - rededge - nir",
    "blue green red nir rededge coastal - - - -",
)
_MIN_PIXELS = 1000
_GREENEST_SHARE = 0.02
_ABOUT, _CLEARLY = 1.1, 1.25
_GREEN_PEAK = 1.03
_OPPOSED = -0.1


def infer_names(samples: np.ndarray, *, is_red_first: bool) -> Sequence[str] | None:
    """A name or "" for each band of `samples`, (bands, pixels). None unless they show plants in a known order.

    With `is_red_first`, convention says so, and all the signs must speak against it.
    """
    if samples.shape[1] < _MIN_PIXELS:
        return None
    orders = (order.split() for order in _ORDERS)
    fitting = [order for order in orders if len(order) == len(samples) and _shows_plants(samples, order)]
    fitting = [order for order in fitting if "blue" in order or not is_red_first]
    if not fitting:
        return None
    offers = [set(offered) - {"-"} for offered in zip(*fitting, strict=True)]
    if any(len(offered) > 1 for offered in offers):
        return None
    names = ["".join(offered) for offered in offers]
    if names[:3] == ["blue", "green", "red"] and _signs_of_blue(samples[0], samples[2]) < 2 + is_red_first:
        names[0], names[2] = "red", "blue"
    return names


def does_order_matter(samples: np.ndarray) -> bool:
    """Whether some bands darken where others brighten, so that things can vanish in their mean."""
    varying = samples[samples.std(axis=1) > 0] if samples.shape[1] >= _MIN_PIXELS else samples[:0]
    return len(varying) > 1 and bool(np.corrcoef(varying).min() < _OPPOSED)


def _shows_plants(samples: np.ndarray, order: Sequence[str]) -> bool:
    """Red and blue count alike here: in haze, plants can be as blue as they are green."""
    absorbed = [position for position, name in enumerate(order) if name in ("red", "blue")]
    nir, dark = samples[order.index("nir")], samples[absorbed].mean(axis=0)
    greenness = (nir - dark) / np.maximum(np.abs(nir) + np.abs(dark), 1e-12)
    least, most = np.quantile(greenness, (0.5, 1 - _GREENEST_SHARE))
    ground = samples[:, greenness <= least].mean(axis=1)
    if not (ground > 0).all():
        return False
    plants = samples[:, greenness >= most].mean(axis=1) / ground
    nir, green, dark = plants[order.index("nir")], plants[order.index("green")], plants[absorbed]
    if "rededge" in order and not _CLEARLY * green < plants[order.index("rededge")] < nir:
        return False
    is_nir_highest = nir * _ABOUT > plants.max() and nir > _CLEARLY * green
    return bool(is_nir_highest and _GREEN_PEAK * dark.min() < green > dark.max() / _CLEARLY)


def _signs_of_blue(band: np.ndarray, other: np.ndarray) -> int:
    """How many of three signs say that `band` is blue and `other` red. Soil and sunlight are warm, shade is cold."""
    light = band + other
    warmth = (other - band) / np.maximum(np.abs(light), 1e-12)
    signs = other.std() - band.std(), np.cov(warmth, light)[0, 1], warmth[light >= np.median(light)].mean()
    return int(np.greater(signs, 0).sum())
