"""Colonies to audit: simulated ones with a detector's faults, and labelled surveys with the real detector."""

import math
import tomllib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas
import shapely

import geoppd
from geoppd.audit.design import Design
from geoppd.audit.frame import Frame, Sheet, build_frame
from geoppd.audit.interval import MOST_HIDDEN, MOST_TRACELESS, estimate_total
from geoppd.audit.marks import Marks, doubts
from geoppd.audit.quadtree import holder
from geoppd.audit.second_look import LENIENCE, weak_candidates

LENGTH, SPACING = 16, 26
"""A simulated bird, and the distance between nests, in pixels."""


@dataclass
class Case:
    name: str
    ground: shapely.Geometry
    truth: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    weak: np.ndarray | None
    """The x, y and strength of the weak candidates, or None if the image cannot be opened."""
    length: float = LENGTH

    def without_image(self) -> Case:
        return replace(self, weak=None)

    @cached_property
    def tiled(self) -> tuple[Frame, np.ndarray]:
        """The frame, and the true count of each of its quadrats."""
        marks = Marks.of(self.found, doubts(self.scores), weak=self.weak)
        frame = build_frame([Sheet(np.array([self.ground]), np.zeros(1, int), marks, self.length)])
        return frame, true_counts(frame.shapes(np.arange(len(frame.area))), self.truth)

    @property
    def cells(self) -> int:
        return len(self.tiled[1])

    def audit(self, quadrats: int, repeats: int) -> dict[str, float]:
        frame, counts = self.tiled
        cells, records = Design(frame, quadrats).draw(np.random.default_rng(0), repeats=repeats)
        estimate = estimate_total(records, counts[cells])
        low, high = estimate.interval((MOST_HIDDEN if self.weak is None else MOST_TRACELESS) * estimate.total)
        ground = frame.area[cells].sum(axis=1) / frame.area.sum()
        return figures(counts.sum(), estimate.total, low, high, estimate.counted, ground)


def true_counts(shapes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.bincount(holder(shapes, truth) + 1, minlength=len(shapes) + 1)[1:]


def figures(truth: int, *outcomes: np.ndarray) -> dict[str, float]:
    total, low, high, counted, ground = outcomes
    return {
        "coverage": np.mean((low <= truth + 1e-6) & (high >= truth - 1e-6)),
        "bias": total.mean() / truth - 1,
        "half_width": np.mean(high - low) / 2 / truth,
        "birds": counted.mean(),
        "ground": ground.mean(),
    }


def simulated(name: str, birds: int, cover: float, seed: int, **faults: float) -> Case:
    """Round sub-colonies of unequal size on `cover` of the ground, and a detector with these `faults`.

    `missed` is the share missed at the west end, which holds a quarter of the birds. `false` adds that share of
    false alarms in the east, on and off the colony. `lost` is the share of birds in a sub-colony that is
    missed whole, `strays` the share that stand alone and are missed, and `noise` the rate of both errors elsewhere.
    Half of the missed birds leave a weak candidate, but of the lost sub-colony only the share `traces`. There is
    also one false candidate for every four birds, half of them among the false alarms.
    """
    random, side = np.random.default_rng(seed), SPACING * math.sqrt(birds / cover)
    lost, noise = faults.get("lost", 0), faults.get("noise", 0.02)
    strays = round(faults.get("strays", 0) * birds)
    shares = np.append(lost, random.dirichlet(np.full(7, 2.0)) * (1 - lost))
    group = random.choice(len(shares), birds - strays, p=shares)
    steps = np.arange(SPACING / 2, side - SPACING / 2, SPACING)
    sites = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    nests = []
    for size in np.bincount(group):
        nearest = np.argsort(np.hypot(*(sites - random.uniform(0.1, 0.9, 2) * side).T))
        nests.append(sites[nearest[:size]] + random.uniform(-8, 8, (size, 2)))
        sites = sites[nearest[size:]]
    truth = np.concatenate([*nests, random.uniform(0, side, (strays, 2))])
    is_west = truth[:, 0] < np.quantile(truth[:, 0], 0.25)
    chance = np.where(is_west, 1 - faults.get("missed", noise), 1 - noise)
    chance[: len(nests[0])] = chance[birds - strays :] = 0
    is_hit = random.random(birds) < chance
    east = truth[truth[:, 0] > np.quantile(truth[:, 0], 0.8)]

    def clutter(near: float, anywhere: float) -> np.ndarray:
        rocks = random.normal(random.choice(east, round(near * birds)), side / 25)
        return np.concatenate([rocks, random.uniform(0, side, (round(anywhere * birds), 2))])

    wrong = clutter(faults.get("false", 0), noise)
    found = np.concatenate([random.normal(truth[is_hit], LENGTH / 8), wrong]).clip(1, side - 1)
    scores = np.concatenate([random.beta(6, 3, is_hit.sum()), random.beta(3, 4, len(wrong))])
    traces = np.where(np.arange(birds) < len(nests[0]), faults.get("traces", 0), 0.5)
    faint, stones = truth[~is_hit & (random.random(birds) < traces)], clutter(1 / 8, 1 / 8)
    strength = np.concatenate([random.beta(2, 2, len(faint)), random.beta(1.5, 2.5, len(stones))])
    weak = np.column_stack([np.concatenate([faint, stones]).clip(1, side - 1), strength])
    return Case(name, shapely.box(0, 0, side, side), truth, found, scores, weak)


def simulated_cases(seed: int) -> Iterator[Case]:
    biased = {"missed": 0.4, "false": 0.15}
    yield simulated("20,000, misses and false alarms", 20_000, 0.3, seed, **biased)
    yield simulated("1,000, misses and false alarms", 1000, 0.3, seed, **biased)
    yield simulated("5,000 on 3% of the ground, the same", 5000, 0.03, seed, **biased)
    yield simulated("5,000, 80% missed in the west", 5000, 0.5, seed, missed=0.8, false=0.15)
    yield simulated("5,000, a sub-colony of 5% lost", 5000, 0.3, seed, lost=0.05, false=0.15)
    yield simulated("5,000, a sub-colony of 10% lost", 5000, 0.3, seed, lost=0.1, false=0.15)
    yield simulated("5,000, a sub-colony of 15% lost", 5000, 0.3, seed, lost=0.15, false=0.15)
    yield simulated("5,000 on 3% of the ground, 15% lost", 5000, 0.03, seed, lost=0.15, false=0.15)
    yield simulated(
        "5,000 on 3%, 25% lost but faintly seen", 5000, 0.03, seed, lost=0.25, false=0.15, traces=0.3
    )
    yield simulated("3,000 on 0.5% of the ground, 15% lost", 3000, 0.005, seed, lost=0.15, false=0.15)
    yield simulated("5,000, 5% strays missed", 5000, 0.1, seed, strays=0.05)
    yield simulated("5,000, errors of 0.5%", 5000, 0.3, seed, noise=0.005)


def surveyed(folder: Path, name: str, most_images: int) -> Case:
    """The default detector on a labelled set's test images, which are laid side by side as one mosaic."""
    facts = tomllib.loads((folder / "sets.toml").read_text())[name]
    options = {
        "size": [f"{side}px" for side in facts["size_px"]],
        "polarity": facts["polarity"],
        "workers": 1,
    }
    images = [path for path in sorted((folder / name / "test").iterdir()) if path.suffix != ".csv"][
        :most_images
    ]
    length, parts, corner = facts["size_px"][1], [], np.zeros(2)
    for number, image in enumerate(images, 1):
        with warnings.catch_warnings(action="ignore"):
            found = geoppd.detect(image, **options)
            record = found.attrs["geoppd"]
            again = geoppd.detect(
                image, threshold=LENIENCE * record["summary"]["threshold"], solver="greedy", **options
            )
        size = np.array([record["image"]["width"], record["image"]["height"]])
        truth = pandas.read_csv(image.with_suffix(".csv"))[["x", "y"]].to_numpy(float).clip(0.01, size - 0.01)
        xy, lenient = (rows[["x_px", "y_px"]].to_numpy(float) + corner for rows in (found, again))
        weak = weak_candidates(lenient, again["score"].to_numpy(float), xy, length)
        parts.append(
            (shapely.box(*corner, *corner + size), truth + corner, xy, found["score"].to_numpy(float), weak)
        )
        is_row_full = number % math.ceil(math.sqrt(len(images))) == 0
        bottom = max(box.bounds[3] for box, *_ in parts)
        corner = np.array([0, bottom] if is_row_full else [corner[0] + size[0], corner[1]])
    boxes, *arrays = zip(*parts, strict=True)
    return Case(name, shapely.union_all(boxes), *map(np.concatenate, arrays), length)
