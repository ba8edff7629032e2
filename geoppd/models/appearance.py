"""The mix of bands in which objects are bright, which the papers' contrast needs and has no means to find.

The default network points out objects in a sample of the image, and their colour gives the mix. Only windows
with objects have a say, so empty ground changes nothing however much of it there is.
"""

from itertools import islice

import numpy as np

from geoppd.base.window import Window
from geoppd.energy.colours import Colours, brightness_of
from geoppd.models.proposing import DefaultModel
from geoppd.network.layers import OBJECT_PX
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.sample import sample

_ENOUGH_OBJECTS = 100
# The search goes past the first limit only while the polarity is unknown, as the whole count depends on it.
_USUAL_WINDOWS, _MOST_WINDOWS = 256, 4096
# A mix of colours is taken only if the objects stand out this much more in it than in plain brightness.
_COLOUR_LEAD = 1.5


def find_appearance(
    raster: Raster, model: DefaultModel, bands: np.ndarray, names: list[str]
) -> tuple[np.ndarray, str]:
    """The weight of each of the raster's bands, and the polarity.

    `bands` makes the planes to mix from the raster's bands, `names` names them, and `model` reads those.
    """
    evidence, planes_of = model.evidence(raster), np.array(model.weights, np.float32)
    step, _ = model.working_scale(raster.grid)
    windows = sample(WorkingGrid(raster, bands, step))
    seen, count = [], 0
    for window in islice(windows, _MOST_WINDOWS if model.polarity == "auto" else _USUAL_WINDOWS):
        planes = np.einsum("pb,byx->pyx", planes_of, window)
        padded = np.pad(planes, [(0, 0), *2 * [(evidence.margin,) * 2]], constant_values=np.nan)
        found = evidence.candidates(padded, Window(0, 0, *window.shape[1:]))
        if len(found):
            seen.append((window, np.column_stack([found["x"], found["y"]]), ~np.isnan(window[0])))
        if (count := count + len(found)) >= _ENOUGH_OBJECTS:
            break
    plain = brightness_of(names) * (-1 if model.polarity == "dark" else 1)
    colours = Colours.of(seen, names, OBJECT_PX)
    if colours is None:
        return plain @ bands, "dark" if model.polarity == "dark" else "bright"
    if model.polarity == "auto" and plain @ colours.objects < 0:
        plain = -plain
    best = max(colours.mixes(model.polarity), key=colours.distinctness)
    mix = best if colours.distinctness(best) > _COLOUR_LEAD * abs(colours.distinctness(plain)) else plain
    return mix @ bands, colours.polarity(mix) if model.polarity == "auto" else model.polarity
