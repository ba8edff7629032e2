"""The model that teaching starts from: the first one, with the labels' classes and on a grid that suits them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from geoppd.base.errors import InputError
from geoppd.base.tables import fold
from geoppd.labels import LabelledImage
from geoppd.models.proposing import MAX_CLASSES, MAX_OBJECT_PX, DefaultModel, TaughtModel
from geoppd.network import outputs
from geoppd.network.runtime import Network

# The narrowest width is given this many working pixels, from this many labels on.
_WIDTH_PX, _LABELS_TO_REFINE = 5.2, 150


def with_classes(
    first: DefaultModel, images: Sequence[LabelledImage], not_wanted: Sequence[str]
) -> TaughtModel:
    """The model with an output for each class of the labels, after any that it had."""
    known = first.learned_classes if isinstance(first, TaughtModel) else ()
    given = [each for image in images for each in (image.classes, image.present_classes) if each is not None]
    names = {
        fold(name): name
        for name in [*known, *np.unique(np.concatenate([[""], *given])).tolist()][::-1]
        if name
    }
    classes = (*known, *sorted(set(names.values()) - set(known)))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(classes)} classes, and a model takes {MAX_CLASSES}. Join some with --merge."
        )
    unwanted = {
        *(first.not_wanted if isinstance(first, TaughtModel) else ()),
        *(names.get(fold(name), name) for name in not_wanted),
    }
    if unwanted and not unwanted < set(classes):
        raise InputError(
            f"--not-wanted {', '.join(sorted(unwanted))} must name some, and not all, of the labels' classes: "
            f"{', '.join(classes) or 'they have none'}."
        )
    cells = first.network.weights["head"].reshape(-1, 4, outputs.CLASSES + len(known))
    head = np.pad(cells, [(0, 0), (0, 0), (0, len(classes) - len(known))]).reshape(len(cells), -1)
    numbers = Network.of(first.network.weights | {"head": head}).data
    own: dict[str, Any] = {
        "numbers": numbers,
        "learned_classes": classes,
        "not_wanted": tuple(sorted(unwanted)),
        "origin": None,
    }
    return TaughtModel(**(first.values() | own))


def on_fine_enough_grid(start: TaughtModel, complete: Sequence[LabelledImage]) -> TaughtModel:
    """Long, narrow bodies that touch need a finer grid, which the network can use once it has enough labels."""
    wanted = round(min(_WIDTH_PX * (start.size.length.value / start.size.width.value) ** 0.5, MAX_OBJECT_PX))
    if wanted < 1.2 * start.object_px or sum(len(image.points) for image in complete) < _LABELS_TO_REFINE:
        return start
    return replace(start, object_px=float(wanted))
