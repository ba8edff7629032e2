"""The record that carries a possible object from the data term, through the solvers, to the output."""

import numpy as np

CANDIDATE = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("major", "f8"),  # Semi-axes of an ellipse; half the width and half the height of a box.
        ("minor", "f8"),
        ("angle", "f8"),  # Of the major axis, in radians from x towards y.
        ("energy", "f8"),  # The data term, negative for anything worth selecting.
        ("tag", "i8"),  # The maker's own number, such as a shape or a row. It breaks ties in position.
        ("pair_energy", "f8"),  # Once selected: its share of the soft overlap costs.
        ("cut", "?"),  # Its component was too wide to be solved whole.
        ("optimal", "?"),  # Once selected: its component's solution is proved the best.
        ("pale", "?"),  # The rest is what a network says of it: that it is paler than the ground,
        ("kind", "u1"),  # the number of its class,
        ("kind_score", "f4"),  # and the chance that this class is right.
    ],
    align=True,
)


def new_candidates(count: int = 0, **fields: np.ndarray | float) -> np.ndarray:
    candidates = np.zeros(count, CANDIDATE)
    for name, values in fields.items():
        candidates[name] = values
    return candidates


def join(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate any number of candidate arrays, none included."""
    # As bytes, because NumPy would copy field by field, and queue for the GIL after each part.
    raw = bytearray().join(np.ascontiguousarray(part).view(np.uint8).data for part in parts)
    return np.frombuffer(raw, CANDIDATE)


def in_reading_order(candidates: np.ndarray) -> np.ndarray:
    """Sorted by y, then x: the one order that does not depend on who found them."""
    order = np.argsort(candidates["y"])
    # That quick sort leaves equal values of y in any order, so only they get the slow one.
    same = np.flatnonzero(np.diff(candidates["y"][order]) == 0)
    is_tied = np.zeros(len(order), bool)
    is_tied[same] = is_tied[same + 1] = True
    tied = np.sort(order[is_tied])
    order[is_tied] = tied[np.lexsort([candidates[name][tied] for name in ("tag", "x", "y")])]
    return candidates.take(order)


def data_energy(evidence: np.ndarray, threshold: float) -> np.ndarray:
    """Equation 15 of Pham et al. (2016): 1 with no evidence, 0 at the threshold, towards -1 above it.

    >>> data_energy(np.array([0.0, 1.0, 4.0]), 2.0).round(3).tolist()
    [1.0, 0.5, -0.632]
    """
    excess = evidence / threshold - 1
    return np.where(excess < 0, -excess, np.expm1(-excess))
