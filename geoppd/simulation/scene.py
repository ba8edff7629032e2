"""A simulated colony, made cell by cell so that it can be of any size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from geoppd.base.errors import SettingError
from geoppd.base.window import Window
from geoppd.simulation.strokes import keep_apart, paint_ellipses, smooth_noise

# Mean (red, green, blue) of the ground and of the birds.
_COLOURS = {"bright": ((84, 82, 74), (208, 190, 187)), "dark": ((182, 172, 161), (52, 53, 60))}
# Random placing jams at 0.7 objects per squared spacing, and slows down well before.
_MAX_CROWDING = 0.55
_SHADOW_DIRECTION = np.array([0.6, -0.8])
_PLACING, _MARKS, _PIXELS, _CLUTTER = range(4)


@dataclass(frozen=True, kw_only=True)
class Scene:
    """Birds on mottled ground, in pixels. The defaults are flamingos: semi-axes of about 3 and 2 px.

    Attributes
    ----------
    size
        The narrowest width and longest length that the birds stay within.
    cover
        The share of the ground that the colony spreads over.
    noise
        Standard deviation of the sensor noise, on a scale of 0 to 255.
    shadows, clutter, collar
        Add cast shadows; pebbles, sticks and boulders; a ragged no-data border.

    Examples
    --------
    >>> image, birds = Scene(width=200, height=100, count=30).arrays()
    >>> image.shape, birds.shape
    ((4, 100, 200), (30, 5))
    """

    width: int
    height: int
    count: int
    size: tuple[float, float] = (3, 8)
    polarity: str = "bright"
    cover: float = 1.0
    noise: float = 8.0
    shadows: bool = False
    clutter: bool = False
    collar: bool = False
    seed: int = 0

    @property
    def spacing(self) -> float:
        """The least distance between centres: close enough for birds to touch."""
        width, length = self.size
        shrink = (length / width) ** 0.29
        return 1.06 * (length / shrink + width * shrink) / 2

    @property
    def cell(self) -> int:
        return 256 * math.ceil(self.size[1] / 64)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole scene: uint8 (red, green, blue, alpha) and birds as rows of (x, y, major, minor, angle)."""
        image, birds = np.empty((4, self.height, self.width), np.uint8), []
        for window, pixels, own_birds in self.cells():
            image[:, window.top : window.bottom, window.left : window.right] = pixels
            birds.append(own_birds)
        return image, np.concatenate(birds)

    def cells(self) -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
        """Each cell's window, pixels and birds, row by row."""
        above: list[np.ndarray] = []
        for row, (here, below) in enumerate(pairwise(self._bird_rows())):
            for column, window in enumerate(self._windows(row)):
                near = [
                    birds
                    for cells in (above, here, below)
                    for birds in cells[max(column - 1, 0) : column + 2]
                ]
                yield window, self._render(window, np.concatenate(near)), here[column][:, :5]
            above = here

    def _windows(self, row: int) -> list[Window]:
        strip = Window(row * self.cell, 0, min((row + 1) * self.cell, self.height), self.width)
        return [cell.intersection(strip) for cell in strip.cells(self.cell, self.cell)]

    def _random(self, window: Window, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, window.top, window.left, purpose])

    def _bird_rows(self) -> Iterator[list[np.ndarray]]:
        """The birds of each cell, a row of cells at a time, and then an empty row."""
        rows = range(math.ceil(self.height / self.cell))
        room = np.array([[len(self._sites(window)) for window in self._windows(row)] for row in rows])
        most = int(_MAX_CROWDING * room.sum() * self._site_side**2 / self.spacing**2)
        if self.count > most:
            raise SettingError(
                f"count {self.count:,} does not fit: about {most:,} objects of this size fill the colony. "
                "Lower the count, or raise the width, height or cover."
            )
        due = np.cumsum(room).reshape(room.shape) / max(room.sum(), 1) * self.count
        placed = 0
        above: list[np.ndarray] = []
        for row in rows:
            here: list[np.ndarray] = []
            for column, window in enumerate(self._windows(row)):
                near = [np.zeros((0, 6)), *here[-1:], *above[max(column - 1, 0) : column + 2]]
                here.append(self._place(window, round(due[row, column]) - placed, np.concatenate(near)))
                placed += len(here[-1])
            yield here
            above = here
        if placed < self.count:
            raise SettingError(
                f"count {self.count:,} does not fit: only {placed:,} found room. Lower the count."
            )
        yield []

    @property
    def _site_side(self) -> int:
        return self.cell // 64

    def _sites(self, window: Window) -> np.ndarray:
        """The top left corners (x, y) of the small squares of a cell in which a bird may stand."""
        side = self._site_side
        ys, xs = np.arange(window.top, window.bottom, side), np.arange(window.left, window.right, side)
        habitable = self._depth(ys + side / 2, xs + side / 2) > self.size[1] / 2 + side
        if self.cover < 1:
            habitable &= self._habitat(ys, xs) >= self._habitat_level
        rows, columns = np.nonzero(habitable)
        return np.column_stack([xs[columns], ys[rows]])

    def _habitat(self, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        wavelength = max(self.width, self.height) / 3
        return (
            smooth_noise(ys, xs, wavelength, self.seed + 1)
            + smooth_noise(ys, xs, wavelength / 4, self.seed + 2) / 4
        )

    @cached_property
    def _habitat_level(self) -> float:
        ys, xs = np.linspace(0, self.height, 300), np.linspace(0, self.width, 300)
        return float(np.quantile(self._habitat(ys, xs)[self._depth(ys, xs) >= 0], 1 - self.cover))

    def _depth(self, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        """Roughly how many pixels each point lies inside the imaged area."""
        from_sides = np.minimum.outer(np.minimum(ys, self.height - ys), np.minimum(xs, self.width - xs))
        if not self.collar:
            return from_sides
        shorter = min(self.width, self.height)
        from_corners = np.add.outer(np.minimum(ys, self.height - ys), np.minimum(xs, self.width - xs))
        ragged = shorter * 0.02 * (1.2 + smooth_noise(ys, xs, shorter / 8, self.seed + 3))
        return np.minimum(from_sides, (from_corners - 0.2 * shorter) / math.sqrt(2)) - ragged

    def _place(self, window: Window, wanted: int, neighbours: np.ndarray) -> np.ndarray:
        """Rows of (x, y, major, minor, angle, tone)."""
        sites, points = self._sites(window) if wanted > 0 else np.zeros((0, 2)), np.zeros((0, 2))
        if len(sites):
            random = self._random(window, _PLACING)
            darts = (
                random.choice(sites, 30 * wanted + 100)
                + random.random((30 * wanted + 100, 2)) * self._site_side
            )
            settled = _within(neighbours, window.padded(math.ceil(self.spacing)))[:, :2].copy()
            points = keep_apart(_within(darts, window), settled, self.spacing, wanted)
        random, (width, length) = self._random(window, _MARKS), self.size
        shrink = (length / width) ** random.uniform(0.2, 0.38, (2, len(points)))
        angle, tone = random.uniform(0, math.pi, len(points)), random.normal(0, 8, len(points))
        return np.column_stack([points, length / 2 / shrink[0], width / 2 * shrink[1], angle, tone])

    def _render(self, window: Window, birds: np.ndarray) -> np.ndarray:
        ys, xs = np.arange(window.top, window.bottom) + 0.5, np.arange(window.left, window.right) + 0.5
        length = self.size[1]
        ground, plumage = (np.array(colour, np.float32) for colour in _COLOURS[self.polarity])
        octaves = enumerate(((20, 16), (5, 10), (1.3, 6)), self.seed + 4)
        mottling = sum(
            height * smooth_noise(ys, xs, scale * length, seed) for seed, (scale, height) in octaves
        )
        image = ground[:, None, None] + mottling
        origin = np.array([window.left, window.top, 0, 0, 0])
        if self.clutter:
            litter = np.concatenate(
                [self._litter(cell) for cell in window.padded(1).cells(self.cell, self.cell)]
            )
            paint_ellipses(image, litter[:, :5] - origin, ground + litter[:, 5:], 0.9)
        birds = _within(birds, window.padded(math.ceil(length) + 2))
        ellipses = birds[:, :5] - origin
        if self.shadows:
            shadows = ellipses.copy()
            shadows[:, :2] += _SHADOW_DIRECTION * ellipses[:, 3:4]
            paint_ellipses(image, shadows, np.zeros((len(birds), 3)), 0.3)
        paint_ellipses(image, ellipses, plumage + birds[:, 5:], 1.0)
        image += self.noise * self._random(window, _PIXELS).standard_normal(window.shape, np.float32)
        # Valid pixels stay off 0 and 255, so either can serve as a nodata value.
        colour = image.round().clip(1, 254).astype(np.uint8)
        valid = self._depth(ys, xs) >= 0
        return np.concatenate([colour * valid, valid[None] * np.uint8(255)])

    def _litter(self, cell: Window) -> np.ndarray:
        """Rows of (x, y, major, minor, angle, tone) for things that are not birds."""
        if cell.top < 0 or cell.left < 0:
            return np.zeros((0, 6))
        random, (width, length) = self._random(cell, _CLUTTER), self.size
        kinds = []
        # Boulders, sticks and pebbles: how many to 1,000 squared lengths, their semi-axes and their tone.
        for rate, major, minor, tone in (
            (1, 2.2 * length, 1.5 * length, 20),
            (2, 2.0 * length, 0.13 * width, 30),
            (250, 0.25 * width, 0.18 * width, 22),
        ):
            count = random.poisson(rate / 1000 * (self.cell / length) ** 2)
            places = (cell.left, cell.top) + random.random((count, 2)) * self.cell
            axes = np.outer(random.uniform(0.7, 1.3, count), (major, minor))
            kinds.append(
                np.column_stack(
                    [places, axes, random.uniform(0, math.pi, count), random.normal(0, tone, count)]
                )
            )
        return np.concatenate(kinds)


def _within(points: np.ndarray, window: Window) -> np.ndarray:
    x, y = points[:, 0], points[:, 1]
    return points[(x >= window.left) & (x < window.right) & (y >= window.top) & (y < window.bottom)]
