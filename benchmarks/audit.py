"""Whether an audit's interval is honest: ``python benchmarks/audit.py [--survey FOLDER]``.

Each row repeats an audit, with the true objects in place of a person's counts. FOLDER holds an image with its
labels beside it, as ``x,y`` in pixels in a CSV of the same stem; the default detector is run on it.
"""

import argparse
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas
import shapely
from affine import Affine
from timing import print_header, print_row

import geoppd
from geoppd.audit.design import Design, doubts
from geoppd.audit.frame import Frame, Sizes, build_frame
from geoppd.audit.interval import TARGET, estimate_total
from geoppd.audit.layer import count_within
from geoppd.audit.site import Site

LAYOUTS = 4
LENGTH, SPACING = 16, 26
"""A simulated bird, and the distance between nests, in pixels."""


@dataclass
class Case:
    name: str
    ground: shapely.Geometry
    truth: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    length: float = LENGTH

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.choose(self.found, self.ground.area, self.length)

    @cached_property
    def tiled(self) -> tuple[Frame, np.ndarray]:
        return self.tile(self.sizes)

    def tile(self, sizes: Sizes) -> tuple[Frame, np.ndarray]:
        """The frame, and the true count of each of its quadrats."""
        frame = build_frame(np.array([self.ground]), self.found, doubts(self.scores), sizes)
        return frame, count_within(frame.shapes(np.arange(len(frame.area))), self.truth)

    def audit(self, quadrats: int, repeats: int) -> dict[str, float]:
        frame, counts = self.tiled
        design, random, rows = Design(frame, quadrats), np.random.default_rng(0), []
        for _ in range(repeats):
            cells, records = design.draw(random, len(self.found))
            estimate = estimate_total(records, counts[cells])
            rows.append((estimate.total, *estimate.interval(), estimate.counted))
        total, low, high, counted = np.array(rows).T / len(self.truth)
        return {
            "coverage": np.mean((low <= 1) & (high >= 1)),
            "bias": total.mean() - 1,
            "bias_error": total.std() / math.sqrt(repeats),
            "half_width": np.mean(high - low) / 2,
            "counted": counted.mean(),
        }


def simulated(name: str, birds: int, cover: float, seed: int, **faults: float) -> Case:
    """Round sub-colonies of unequal size on `cover` of the ground, and a detector with these `faults`.

    `missed` is the share missed at the west end, which holds a quarter of the birds. `false` adds that share of
    false alarms in the east, on and off the colony. `lost` is the share of birds in a sub-colony that is
    missed whole, `strays` the share that stand alone and are missed, and `noise` the rate of both errors elsewhere.
    """
    random, side = np.random.default_rng(seed), SPACING * math.sqrt(birds / cover)
    lost, strays, noise = (
        faults.get("lost", 0),
        round(faults.get("strays", 0) * birds),
        faults.get("noise", 0.02),
    )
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
    chance = np.where(
        truth[:, 0] < np.quantile(truth[:, 0], 0.25), 1 - faults.get("missed", noise), 1 - noise
    )
    chance[: len(nests[0])] = chance[birds - strays :] = 0
    hits = truth[random.random(birds) < chance]
    east = truth[truth[:, 0] > np.quantile(truth[:, 0], 0.8)]
    rocks = random.normal(random.choice(east, round(faults.get("false", 0) * birds)), side / 25)
    wrong = np.concatenate([rocks, random.uniform(0, side, (round(noise * birds), 2))])
    found = np.concatenate([random.normal(hits, LENGTH / 8), wrong]).clip(1, side - 1)
    scores = np.concatenate([random.beta(6, 3, len(hits)), random.beta(3, 4, len(wrong))])
    return Case(name, shapely.box(0, 0, side, side), truth, found, scores)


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
    yield simulated("5,000, 5% strays missed", 5000, 0.1, seed, strays=0.05)
    yield simulated("5,000, errors of 0.5%", 5000, 0.3, seed, noise=0.005)


def survey_cases(folder: Path, size: list[str], polarity: str) -> Iterator[Case]:
    image = next(path for path in sorted(folder.iterdir()) if path.suffix != ".csv")
    labels = pandas.read_csv(image.with_suffix(".csv"))
    for threshold in (None, 0.2, 0.7):
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, "result.gpkg")
            geoppd.detect_to_file(image, result, size=size, polarity=polarity, threshold=threshold)
            site = Site(result)
        on_map = Affine(*site.record.image.transform) @ (labels.x.to_numpy(), labels.y.to_numpy())
        name = f"{folder.parent.name}, threshold {threshold or 'default'}"
        truth = site.points_to_plane(np.column_stack(on_map))
        yield Case(name, site.footprint, truth, site.xy, site.scores, site.object_length)


def least(reaches: Callable[[int], bool], most: int) -> int:
    low, high = 10, most
    while high > low * 1.03 + 1:
        middle = round(math.sqrt(low * high))
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high


def effort(case: Case) -> Iterator[tuple[str, int, float]]:
    """The quadrats and the birds to count for +/-5%. Plain random ones get their true variance, and no margin."""
    size = least(lambda size: case.audit(size, 100)["half_width"] <= TARGET, len(case.tiled[1]) // 2)
    yield "geoppd audit", size, case.audit(size, 100)["counted"] * len(case.truth)
    frame, counts = case.tile(Sizes(case.sizes.side, case.sizes.side, 0))
    for name, values in (("correcting the detector", counts - frame.detected), ("alone", counts)):
        endless = (1.96 * len(values) * values.std(ddof=1) / (TARGET * counts.sum())) ** 2
        size = math.ceil(endless / (1 + endless / len(values)))
        yield f"Plain random quadrats, {name}", size, size * counts.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--survey", type=Path, metavar="FOLDER")
    parser.add_argument("--size", nargs=2, default=["9px", "16px"])
    parser.add_argument("--polarity", default="dark")
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--quadrats", type=int, default=30)
    parser.add_argument("--seed", type=int, default=100, help="of the simulated colonies")
    options = parser.parse_args()
    real = survey_cases(options.survey, options.size, options.polarity) if options.survey else []
    kinds = zip(*(simulated_cases(options.seed + layout) for layout in range(LAYOUTS)), strict=True)
    colonies = [list(layouts) for layouts in kinds]
    print_header(
        "Colony",
        "Count error",
        "Coverage",
        "On the worst layout",
        "Bias (s.e.)",
        "Half-width",
        "Birds counted",
    )
    for cases in [*([case] for case in real), *colonies]:
        rows = pandas.DataFrame([case.audit(options.quadrats, options.repeats) for case in cases])
        mean, error = rows.mean(), np.mean([len(case.found) / len(case.truth) - 1 for case in cases])
        worst = f"{rows.coverage.min():.1%}" if len(cases) > 1 else ""
        bias = f"{mean.bias:+.1%} ({mean.bias_error / math.sqrt(len(cases)):.1%})"
        print_row(
            cases[0].name,
            f"{error:+.0%}",
            f"{mean.coverage:.1%}",
            worst,
            bias,
            f"{mean.half_width:.1%}",
            f"{mean.counted:.0%}",
        )
    print_header("For +/-5% on the colony of 20,000", "Quadrats", "Birds counted")
    for name, size, birds in effort(colonies[0][0]):
        print_row(name, f"{size:,}", f"{birds:,.0f}")


if __name__ == "__main__":
    main()
