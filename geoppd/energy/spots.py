"""Cheap statistics of the spots of an object's size in a window, which say where and in what colour to look."""

import numpy as np

from geoppd.base.jit import kernel

# The share of a window's spots that stands for its objects. The rest is mostly ground.
_TAIL = 0.01
_FEWEST_SPOTS = 100


def spot_colours(window: np.ndarray) -> np.ndarray:
    """(bands, spots): the mean of 4 x 4 pixels less that of the 12 x 12 around, at every other unmasked pixel."""
    spots = _centre_less_surround(np.ascontiguousarray(window, np.float32)).reshape(len(window), -1)
    usable = (np.abs(spots) < 1e15).all(axis=0)
    spots = spots if usable.all() else spots.compress(usable, axis=1)
    return spots if spots.shape[1] >= _FEWEST_SPOTS else spots[:, :0]


def mix(weights: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """``weights @ bands`` over the first axis, in float32 and without waking BLAS's threads."""
    return np.einsum("b,b...->...", weights.astype(np.float32), bands)


def tail_and_bulk(values: np.ndarray) -> tuple[float, float]:
    """The mean of the highest values, and the median magnitude of all."""
    ordered, count = np.sort(values), len(values)
    tail = float(ordered[-int(_TAIL * count) :].mean())
    return tail, float(ordered[3 * count // 4] - ordered[count // 4]) / 2 + 1e-3 * abs(tail) + 1e-30


def distinctness(weights: np.ndarray, spots: np.ndarray) -> float:
    """How far the brightest spots of a mix stand above its ordinary ones."""
    tail, bulk = tail_and_bulk(mix(weights, spots))
    return tail / bulk


def signature(weights: np.ndarray, spots: np.ndarray) -> np.ndarray:
    """The mean colour of the spots that are brightest in a mix."""
    values = mix(weights, spots)
    return spots.compress(values >= np.sort(values)[-int(_TAIL * len(values))], axis=1).mean(axis=1)


def outstanding_colour(spots: np.ndarray) -> np.ndarray:
    """The mix of bands that best sets the most unusual spots apart from the ground: a matched filter."""
    inverse = _inverse_covariance(spots)
    # Objects inflate the covariance in their own colour, so the ground's is taken without the unusual spots.
    oddness = _mahalanobis(inverse, spots)
    order = np.sort(oddness)
    inverse = _inverse_covariance(spots.compress(oddness <= order[int(0.8 * len(order))], axis=1))
    odd = spots.compress(oddness >= order[-int(2 * _TAIL * len(order))], axis=1).astype(float)
    # The odd spots may be of several kinds. Start from the one that is most like the others.
    odd = odd[:, :: 1 + odd.shape[1] // 64]
    likeness = odd.T @ inverse @ odd
    likeness /= np.sqrt(likeness.diagonal())[:, None] + 1e-30
    weights = inverse @ odd[:, (likeness.clip(0) ** 2).sum(axis=1).argmax()]
    for _ in range(2):
        weights = inverse @ signature(_unit(weights), spots)
    return _unit(weights)


def _unit(weights: np.ndarray) -> np.ndarray:
    return weights / (np.abs(weights).sum() or 1)


def _inverse_covariance(spots: np.ndarray) -> np.ndarray:
    covariance = np.einsum("an,bn->ab", spots, spots).astype(float) / spots.shape[1]
    # Bands that are constant or copies of each other must not get huge weights.
    ridge = 0.003 * covariance.diagonal() + 1e-6 * covariance.trace() + 1e-30
    return np.linalg.inv(covariance + np.diag(ridge))


def _mahalanobis(inverse: np.ndarray, spots: np.ndarray) -> np.ndarray:
    return np.einsum("an,an->n", np.einsum("ab,bn->an", inverse.astype(np.float32), spots), spots)


@kernel
def _centre_less_surround(window: np.ndarray) -> np.ndarray:
    bands, rows, columns = window.shape[0], window.shape[1] // 2, window.shape[2] // 2
    spots = np.empty((bands, max(rows - 5, 0), max(columns - 5, 0)), np.float32)
    cells, inner, outer = np.empty((rows, columns), np.float32), np.empty(columns), np.empty(columns)
    for band in range(bands):
        for y in range(rows):
            upper, lower = window[band, 2 * y], window[band, 2 * y + 1]
            for x in range(columns):
                cells[y, x] = (upper[2 * x] + upper[2 * x + 1]) + (lower[2 * x] + lower[2 * x + 1])
        for y in range(rows - 5):
            for x in range(columns):
                total = 0.0
                for dy in range(6):
                    total += cells[y + dy, x]
                outer[x], inner[x] = total, np.float64(cells[y + 2, x]) + cells[y + 3, x]
            for x in range(columns - 5):
                total = 0.0
                for dx in range(6):
                    total += outer[x + dx]
                spots[band, y, x] = (9 * (inner[x + 2] + inner[x + 3]) - total) / 144
    return spots
