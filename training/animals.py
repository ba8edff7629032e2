"""Birds, seals and livestock: their build, their coats, and how they gather."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from training import clutter
from training.drawing import (
    SIDE,
    Sun,
    at,
    blur,
    bodies,
    brightness,
    cast,
    choose,
    colour,
    field,
    log_uniform,
    paint,
    shadows,
    varied,
)
from training.layouts import NO_OBJECTS, apart, scatter, truth, typical_size


class Build(NamedTuple):
    """The ranges of a kind's proportions, and the chances that it has a head and markings that show."""

    aspect: tuple[float, float]
    squareness: tuple[float, float]
    taper: float
    bend: float
    height: tuple[float, float]  # Over its width.
    head: float
    marked: float


ROUND = Build((1, 1.6), (-0.1, 0.1), 0.2, 0.0, (0.4, 1.8), 0.0, 0.4)
FAMILY = Build((1, 1.45), (-0.05, 0.05), 0.08, 0.0, (0, 0.8), 0.0, 0.1)
SITTING = Build((1.3, 2.3), (-0.35, 0.05), 0.45, 0.04, (0.5, 1.3), 0.5, 0.6)
SLENDER = Build((1.9, 3.3), (-0.4, 0.0), 0.6, 0.06, (0.5, 1.6), 0.7, 0.85)
SEAL = Build((2.2, 4.2), (-0.35, 0.1), 0.55, 0.25, (0.4, 0.9), 0.3, 0.3)
GRAZER = Build((2, 3.2), (0.1, 0.6), 0.15, 0.08, (1, 2), 0.9, 0.4)
BUILDS = {FAMILY: 0.14, ROUND: 0.18, SITTING: 0.38, SLENDER: 0.2, SEAL: 0.15, GRAZER: 0.07}
NESTERS = {SITTING: 0.7, ROUND: 0.3}
SWIMMERS = {SITTING: 0.5, SLENDER: 0.45, SEAL: 0.05}


class Herd(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    length: np.ndarray
    width: np.ndarray
    angle: np.ndarray
    is_young: np.ndarray

    def take(self, kept: np.ndarray) -> Herd:
        return Herd(*(column[kept] for column in self))


def animals(rng: Generator, canvas: np.ndarray, sun: Sun, builds: dict[Build, float] = BUILDS) -> np.ndarray:
    """Paint a colony, a flock or a few strays, and give the truth about them."""
    build = choose(rng, builds)
    diameter = rng.uniform(7.5, 11.5) if build is FAMILY else typical_size(rng)
    herd, is_crowd = _gather(rng, build, diameter)
    level = blur(canvas, 4)
    roughness = np.sqrt(blur(((blur(canvas, diameter / 5) - level)[..., :3] ** 2).mean(axis=2), 6))
    ground, roughness = at(level, herd.x, herd.y), at(roughness, herd.x, herd.y)
    coat = _coats(rng, herd, ground, float(np.median(brightness(level[::8, ::8]))))
    if builds is NESTERS and rng.random() < 0.7:
        coat = (
            varied(rng, colour(rng, rng.uniform(0.12, 0.48), grey=1, slate=1), len(ground), 0.12)
            * brightness(ground)[:, None]
        )
    marks = _marks(rng, build, herd, coat)

    # An animal that nobody could see would only teach the network to guess.
    contrast = np.sqrt(((coat - ground)[:, :3] ** 2).mean(axis=1))
    shown = contrast + 0.22 * sun.strength * min(sun.reach, 1) * brightness(ground)
    for mark in marks:
        area = mark[:, 2] * mark[:, 3] * mark[:, 5] / (herd.length * herd.width)
        shown += area * (np.abs(brightness(mark[:, -4:] - ground)) - contrast)
    visible = shown > np.maximum(
        (2.8 if is_crowd or builds is NESTERS else 3.6) * roughness, 0.14 * brightness(ground)
    )
    if not visible.any():
        return NO_OBJECTS
    herd, coat, ground, count = herd.take(visible), coat[visible], ground[visible], visible.sum()

    if (
        builds is not NESTERS
        and rng.random() < 0.5
        and np.median(contrast[visible] / brightness(ground)) > 0.35
    ):
        clutter.add_lesser_things(rng, canvas, diameter, np.median(coat, axis=0), min(count, 60) + 8)
    outline = {name: getattr(herd, name) for name in ("x", "y", "length", "width", "angle")} | {
        "squareness": rng.uniform(*build.squareness) + rng.normal(0, 0.1, count),
        "taper": build.taper * rng.uniform(0.3, 1.2) * rng.uniform(0.7, 1.1, count),
        "bend": rng.normal(0, build.bend, count),
        "ragged": (0.34 if builds is NESTERS else 0.26) * rng.random() ** 1.2 * rng.uniform(0.5, 1.2, count),
    }
    grain = field(rng, rng.uniform(0.6, 1.4))
    if build is not SEAL and rng.random() < 0.15:
        _add_nests(rng, canvas, herd, ground, grain)
    if builds is SWIMMERS:
        _add_wakes(rng, canvas, herd, ground, grain)
        sun = sun._replace(strength=sun.strength * rng.uniform(0, 0.7))
    height = herd.width * rng.uniform(*build.height) * rng.uniform(0.8, 1.15, count)
    lift = rng.uniform(0.3, 1) if build is GRAZER or (build is not SEAL and rng.random() < 0.2) else 0
    cast(canvas, shadows(rng, sun, height, lift=lift, **outline), grain=grain)
    # Even under cloud, the ground is darker right beside a body.
    beside = {"length": herd.length + 1, "width": herd.width + 1, "softness": 2, "darkens": 1}
    contact = bodies(1 - rng.uniform(0, 0.75) ** 2, **(outline | beside))
    lighting = sun.lighting(rng.uniform(0.1, 0.8))
    body = bodies(coat, mottle=rng.uniform(0, 0.16), dome=rng.uniform(0, 0.35), **outline, **lighting)
    paint(canvas, contact, body, *(mark[visible] for mark in marks), grain=grain)
    pale = 1 / (1 + np.exp(-10 * np.log(brightness(coat) / brightness(ground))))
    return truth(herd.x, herd.y, herd.length, herd.width, herd.angle, pale)


def _gather(rng: Generator, build: Build, diameter: float) -> tuple[Herd, bool]:
    """Animals nesting at pecking distance, packed together or scattered, and whether that makes a crowd."""
    layout = choose(rng, {"nesting": 0.45, "packed": 0.2, "scattered": 0.35})
    room = {"nesting": log_uniform(rng, 1.25, 3.6), "packed": rng.uniform(0.88, 1.2), "scattered": 1.05}[
        layout
    ]
    tries = log_uniform(rng, *((0.15, 4) if layout == "packed" else (0.6, 6))) * (SIDE / diameter / room) ** 2
    points = (
        scatter(rng, log_uniform(rng, 1.5, 45), patchy=0.2) if layout == "scattered" else scatter(rng, tries)
    )
    count = len(points)
    size = diameter * np.exp(rng.normal(0, log_uniform(rng, 0.04, 0.2), count))
    aspect = np.maximum(rng.uniform(*build.aspect) * np.exp(rng.normal(0, 0.12, count)), 1)
    angle = rng.uniform(0, 7) + rng.normal(0, rng.choice([0.25, 0.6, 3, 3]), count)
    is_young = np.zeros(count, bool)
    if rng.random() < {SEAL: 0.6, FAMILY: 0.85}.get(build, 0.22) and diameter > 6.5:
        # The young lie against an adult's side, and the size that a user gives falls between the two.
        is_young = rng.random(count) < rng.uniform(0.25, 0.55)
        if build is FAMILY and rng.random() < 0.6:
            is_young = (np.arange(count) % 2 == 1) & (rng.random(count) < rng.uniform(0.6, 1.3))
        size *= np.where(is_young, rng.uniform(0.52, 0.75), rng.uniform(1.05, 1.45))
        aspect = np.where(is_young, aspect ** rng.uniform(0.6, 1), aspect)
        young = np.flatnonzero(is_young[1:] & ~is_young[:-1] & (rng.random() < 0.8)) + 1
        width = size / np.sqrt(aspect)
        side = angle[young - 1] + rng.choice([-1.57, 1.57], len(young)) + rng.normal(0, 0.6, len(young))
        reach = (width[young] + width[young - 1]) / 2 * rng.uniform(0.88, rng.uniform(1, 1.3), len(young))
        points[young] = points[young - 1] + (reach * [np.cos(side), np.sin(side)]).T
        room = min(room, rng.uniform(0.75, 0.9 if build is FAMILY else 1))
    size = np.maximum(size, 3.9 if layout != "scattered" else 4.4)
    herd = Herd(*points.T, size * np.sqrt(aspect), size / np.sqrt(aspect), angle, is_young)
    spare = (room - 1) * size if room > 1 else (room - 1) * herd.width
    herd = herd.take(apart(points, herd.length + spare, np.maximum(herd.width + spare, 3.4), angle))
    return herd, layout != "scattered" and room < 2.1 and len(herd.x) > 25


def _coat(rng: Generator, ground_level: float) -> np.ndarray:
    match choose(rng, {"white": 0.33, "black": 0.33, "drab": 0.27, "gaudy": 0.07}):
        case "white":
            return colour(rng, max(rng.uniform(0.7, 1.1), 1.35 * ground_level), grey=5, pink=0.6, slate=1)
        case "black":
            return colour(rng, ground_level * rng.uniform(0.08, 0.55), grey=3, slate=2, brown=1)
        case "drab":
            return colour(rng, ground_level * log_uniform(rng, 0.45, 2), grey=3, brown=3, sand=2, slate=1.5)
    return colour(rng, rng.uniform(0.3, 0.8), pink=2, red=2, straw=1, sea=1)


def _coats(rng: Generator, herd: Herd, ground: np.ndarray, ground_level: float) -> np.ndarray:
    """One coat for all, two for sexes, ages or species, or every tone between two."""
    count = len(herd.x)
    first, second = _coat(rng, ground_level), _coat(rng, ground_level)
    mixing = choose(rng, {"one": 0.62, "two": 0.26, "range": 0.12})
    share = {
        "one": np.zeros(count),
        "two": rng.random(count) < rng.uniform(0.1, 0.5),
        "range": rng.random(count),
    }
    share = herd.is_young if herd.is_young.any() and rng.random() < 0.5 else share[mixing]
    coat = varied(rng, first * (second / first) ** share[:, None], count, rng.uniform(0.02, 0.18))
    # Ground that is dark for want of light darkens its animals too.
    return coat * (brightness(ground)[:, None] / ground_level) ** rng.uniform(0, 0.8)


def _marks(rng: Generator, build: Build, herd: Herd, coat: np.ndarray) -> list[np.ndarray]:
    """Heads, saddles, wing tips, flanks and breasts, as tables of bodies."""
    count, marks = len(herd.x), []

    def other_tone() -> np.ndarray:
        level = brightness(coat).mean() if count else 0.5
        is_dark = rng.random() < (0.9 if level > 0.55 else 0.25)
        level = level * rng.uniform(0.08, 0.7) if is_dark else min(level * log_uniform(rng, 1.6, 9), 1)
        return varied(rng, colour(rng, level, grey=5, brown=2, slate=1, straw=0.5, lagoon=0.4), count, 0.15)

    def add(
        tone: np.ndarray, along: float, aside: float, length: float, width: float, turn: float = 0
    ) -> None:
        shift = herd.length * (along + rng.normal(0, 0.03, count))
        shift = shift + 1j * herd.width * (aside + rng.normal(0, 0.06, count))
        shift *= np.exp(1j * herd.angle)
        mark = bodies(
            tone,
            x=herd.x + shift.real,
            y=herd.y + shift.imag,
            length=herd.length * length * rng.uniform(0.8, 1.2, count),
            width=herd.width * width * rng.uniform(0.8, 1.2, count),
            angle=herd.angle + turn + rng.normal(0, 0.15, count),
            opacity=(rng.random(count) < share) * rng.uniform(0.7, 1, count),
            mottle=0.08,
        )
        marks.append(mark)

    share = 1.0
    if rng.random() < build.head:
        add(coat, 0.48, 0, rng.uniform(0.2, 0.45), rng.uniform(0.25, 0.5))
    if build is SEAL or rng.random() < 0.03:  # Flippers, or open wings.
        share = 0.6 if build is SEAL else 0.25
        add(coat, 0.12, 0, 0.55 if build is SEAL else 1.7, 0.3 if build is SEAL else 0.6, np.pi / 2)
    if rng.random() < build.marked:
        share = min(rng.uniform(0.15, 2), 1)
        for part in rng.permutation(["cap", "saddle", "tail", "flanks", "breast", "patch"])[
            : rng.integers(1, 4)
        ]:
            tone = other_tone()
            if part == "cap":
                add(tone, rng.uniform(0.25, 0.48), 0, rng.uniform(0.15, 0.3), rng.uniform(0.3, 0.6))
            elif part == "saddle":
                add(tone, rng.uniform(-0.15, 0.05), 0, rng.uniform(0.4, 0.7), rng.uniform(0.3, 0.85))
            elif part == "tail":
                add(tone, rng.uniform(-0.45, -0.3), 0, rng.uniform(0.2, 0.4), rng.uniform(0.3, 0.6))
            elif part == "flanks":
                length = rng.uniform(0.4, 0.65)
                for side in (-0.33, 0.33):
                    add(tone, -0.05, side, length, 0.3)
            elif part == "breast":
                add(
                    tone,
                    rng.uniform(0.25, 0.45),
                    rng.normal(0, 0.25),
                    rng.uniform(0.25, 0.5),
                    rng.uniform(0.5, 0.9),
                )
            else:
                add(tone, rng.normal(0, 0.17, count), rng.normal(0, 0.15, count), 0.35, 0.55)
    return marks


def _add_nests(rng: Generator, canvas: np.ndarray, herd: Herd, ground: np.ndarray, grain: np.ndarray) -> None:
    """A pad of sticks, pebbles or guano under each bird."""
    size = np.sqrt(herd.length * herd.width) * rng.uniform(1.3, 2.3)
    tone = ground * colour(rng, log_uniform(rng, 0.6, 1.6), grey=2, sand=2, pink=1)
    pads = bodies(
        tone, x=herd.x, y=herd.y, length=size, width=size, softness=3, ragged=0.25, mottle=0.12, opacity=0.8
    )
    paint(canvas, pads, grain=grain)


def _add_wakes(rng: Generator, canvas: np.ndarray, herd: Herd, ground: np.ndarray, grain: np.ndarray) -> None:
    """Ruffled water behind each swimmer, or its reflection beside it."""
    count, behind = len(herd.x), rng.uniform(0.2, 1) * herd.length
    angle = herd.angle if rng.random() < 0.6 else np.full(count, rng.uniform(0, 7))
    wakes = bodies(
        ground * np.exp(rng.normal(0, 0.25)),
        x=herd.x - 0.6 * behind * np.cos(angle),
        y=herd.y - 0.6 * behind * np.sin(angle),
        length=herd.length + behind,
        width=herd.width * rng.uniform(0.8, 1.8),
        angle=angle,
        softness=2.5,
        ragged=0.3,
        mottle=rng.uniform(0, 0.2),
        opacity=rng.uniform(0, 1, count) * (rng.random() < 0.6),
    )
    paint(canvas, wakes, grain=grain)
