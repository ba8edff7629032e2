"""Ways to show the same ground differently, so that few labels are not learned by heart."""

import math

import numpy as np
from scipy import ndimage

from geoppd.base.jit import kernel


def random_view(rng: np.random.Generator) -> np.ndarray:
    """From steps in a crop to steps in its patch. Half are whole turns and mirrors, which do not blur."""
    is_exact = rng.random() < 0.5
    turn = math.pi / 2 * rng.integers(4) if is_exact else rng.uniform(0, 2 * math.pi)
    view = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]) * [
        1,
        rng.choice([-1, 1]),
    ]
    return view.round() if is_exact else view * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 2))


def tinted(rng: np.random.Generator, planes: np.ndarray) -> np.ndarray:
    """As through a camera with another white balance and saturation."""
    mixing = np.eye(len(planes)) * np.exp(rng.normal(0, 0.15))
    mixing[0] = rng.normal(0, 0.1, len(planes))
    mixing[:, 0] = rng.normal(0, 0.03, len(planes))
    mixing[0, 0] = 1
    return np.einsum("qp,pyx->qyx", mixing.astype(np.float32), planes)


def degraded(rng: np.random.Generator, planes: np.ndarray) -> np.ndarray:
    """As on another flight: softer or sharper, noisier, and with another curve of brightness."""
    valid = ~np.isnan(planes[0])
    if not valid.any():
        return planes
    level, spread = planes[0, valid].mean(), planes[0, valid].std() + np.float32(1e-30)
    scores = np.where(valid, (planes[0] - level) / spread, np.float32(0))
    scores += rng.uniform(-1, 1) * (ndimage.gaussian_filter(scores, 1.0, radius=2) - scores)
    scores += rng.normal(0, 0.3) * (np.sqrt(scores**2 + 1) - 1)
    scores += rng.normal(0, 0.15) * rng.standard_normal(scores.shape, np.float32)
    light = np.where(valid, level + spread * math.exp(rng.normal(0, 0.3)) * scores, np.float32(np.nan))
    return np.concatenate([light[None], planes[1:]])


def speckled(rng: np.random.Generator, like: np.ndarray, side: int) -> np.ndarray:
    """Made-up gravel or weed, with about the colours of these planes."""
    sample = like[:, ~np.isnan(like[0])]
    sample = sample[:, :: 1 + sample.shape[1] // 4096]
    grain = math.exp(rng.uniform(-0.5, 1.0))
    fine, coarse = (
        ndimage.gaussian_filter(rng.standard_normal((side, side), np.float32), sigma, truncate=2.5)
        for sigma in (grain, 3 * grain)
    )
    scores = fine / fine.std() + rng.uniform(0, 1) * coarse / coarse.std()
    # Skewed, so that dark or pale specks stand out.
    scores += rng.uniform(-0.6, 0.6) * np.sqrt(scores**2 + 1)
    gains = np.append(math.exp(rng.normal(-0.3, 0.5)), rng.normal(0, 0.5, len(like) - 1)) * sample.std(axis=1)
    planes = sample.mean(axis=1)[:, None, None] + np.multiply.outer(gains, scores - scores.mean())
    return planes.astype(np.float32)


@kernel
def resampled(
    planes: np.ndarray, known: np.ndarray, view: np.ndarray, centre: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The planes, interpolated, and the known ground, on a square around `centre`."""
    values, is_known = (
        np.full((len(planes), side, side), np.nan, np.float32),
        np.zeros((side, side), np.bool_),
    )
    for row in range(side):
        for column in range(side):
            right, down = column + 0.5 - side / 2, row + 0.5 - side / 2
            x = centre[0] + view[0, 0] * right + view[0, 1] * down - 0.5
            y = centre[1] + view[1, 0] * right + view[1, 1] * down - 0.5
            if 0 <= x <= planes.shape[2] - 1 and 0 <= y <= planes.shape[1] - 1:
                left, top, far, bottom = int(x), int(y), math.ceil(x), math.ceil(y)
                across, along = np.float32(x - left), np.float32(y - top)
                for plane in range(len(planes)):
                    upper = planes[plane, top, left] + across * (
                        planes[plane, top, far] - planes[plane, top, left]
                    )
                    lower = planes[plane, bottom, left] + across * (
                        planes[plane, bottom, far] - planes[plane, bottom, left]
                    )
                    values[plane, row, column] = upper + along * (lower - upper)
                is_known[row, column] = known[int(y + 0.5), int(x + 0.5)] and not np.isnan(
                    values[0, row, column]
                )
    return values, is_known
