"""Which mixes of an image's bands the network reads."""

from collections.abc import Sequence

import numpy as np

from geoppd.network.channels import COLOUR_PLANES

VISIBLE = ("red", "green", "blue")
# The colour planes, in the network's order: green against magenta, warm against cool, and living leaves.
_CONTRASTS = ({"green": 1, "red": -0.5, "blue": -0.5}, {"red": 0.6, "blue": -0.6}, {"nir": 0.6, "red": -0.6})


def plane_weights(band_names: Sequence[str], *, every_band: bool = False) -> np.ndarray:
    """The weight of each band in each plane, as (planes, bands): brightness, and then the colours that exist.

    The default network knows red, green, blue and near infrared. With `every_band`, as for teaching, the planes
    that these leave free are shared out among the other bands.

    >>> plane_weights(["grey"]).tolist()
    [[1.0]]
    """
    names = list(band_names)
    seen = np.array([name in (*VISIBLE, "grey") for name in names], float)
    weights = np.zeros((1 + COLOUR_PLANES, len(names)))
    weights[0] = seen / seen.sum() if seen.any() else 1 / len(names)
    # A multispectral camera may have no blue, and green then stands in for it.
    stand_ins = {} if "blue" in names else {"blue": "green"}
    for plane, contrast in zip(weights[1:], _CONTRASTS, strict=False):
        if all(stand_ins.get(name, name) in names for name in contrast):
            for name, weight in contrast.items():
                plane[names.index(stand_ins.get(name, name))] += weight
    if (every_band or not seen.any()) and len(names) > 1:
        others = np.flatnonzero(~weights[1:].any(axis=0) & (seen == 0))
        free = 1 + np.flatnonzero(~weights[1:].any(axis=1))
        for plane, bands in zip(
            free[:: -1 if seen.any() else 1], np.array_split(others, len(free)), strict=True
        ):
            if len(bands) and (every_band or plane <= 2):
                weights[plane, bands] = 1 / len(bands)
                weights[plane] -= weights[0] * (not seen.any())
    return weights[: np.flatnonzero(weights.any(axis=1))[-1] + 1]
