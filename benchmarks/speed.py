"""The speed targets, as ratios of whole commands in one run.

    python benchmarks/speed.py SURVEYS SCRATCH [--rows default sparse ...] [--rounds 3] [--shrink 4]

SCRATCH takes about 4 GB of inputs, which are kept for the next run. Nothing else should be running.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import mosaics
from contest import Contest
from timing import GEOPPD, print_header, print_row, quickest_in_turns, timed

FLAMINGO_SIDE, BATCH_IMAGES = 8192, 1000
# Five million objects of 15 px in ten gigapixels.
HUGE_COVER, HUGE_COPIES = 0.083, 10


class Figure(NamedTuple):
    """A `formula` of the results of some `runs`, and the bounds that it should keep within."""

    title: str
    runs: tuple[str, ...]
    least: float | None = None
    most: float | None = None
    formula: Callable[..., float] = lambda one, other: one.seconds / other.seconds


ROWS = {
    "default": (
        Figure("Default, real colony: times decoding", ("colony", "colony, decoding"), most=2.5),
        Figure("The same: times as fast as OpenCV", ("colony, OpenCV", "colony"), least=1),
    ),
    "sparse": (
        Figure("A colony on 5% of real ground: times decoding", ("sparse", "sparse, decoding"), most=1.5),
        Figure("The same: times as fast as OpenCV", ("sparse, OpenCV", "sparse"), least=2),
    ),
    "taught": (Figure("A taught model: times decoding", ("colony, taught", "colony, decoding"), most=5),),
    "flamingos": (
        Figure("Touching flamingos: times as fast as `blob_dog`", ("flamingos, blob_dog", "flamingos"), 2),
    ),
    "contrast": (
        Figure("`--evidence contrast`: times decoding", ("colony, contrast", "colony, decoding"), most=3),
    ),
    "batch": (
        Figure("A batch of small images: seconds", ("batch",), most=10, formula=lambda run: run.seconds),
        Figure("The same: times decoding the real colony", ("batch", "colony, decoding")),
    ),
    "seams": (
        Figure(
            "The seam pass on the huge mosaic: percent",
            ("huge",),
            most=5,
            formula=lambda run: 100 * run.timing.summary["seam_seconds"] / run.seconds,
        ),
        Figure("The same: peak MB", ("huge",), most=1000, formula=lambda run: run.timing.peak_mb),
    ),
    "workers": (Figure("All workers against one: times as fast", ("colony, one worker", "colony"), 1.85),),
}


def all_runs(contest, surveys, scratch, shrink):
    """Each run by its name. It makes its inputs when it first needs them."""
    real = partial(mosaics.real_mosaic, surveys, scratch, mosaics.REAL_SIDE // shrink)
    colony, sparse = cache(real), cache(partial(real, mostly_empty=True))
    flamingos = cache(partial(mosaics.flamingo_mosaic, scratch, FLAMINGO_SIDE // shrink))

    def model():
        # The time of detection does not depend on how long it was taught.
        if not (path := scratch / "chinstrap.model").exists():
            options = "--size", "9px", "16px", "--steps", 60, "-q"
            timed(GEOPPD, "train", surveys / "chinstrap" / "train", "-o", path, *options)
        return path

    def huge():
        side, copies = mosaics.SIMULATED_SIDE // shrink, HUGE_COPIES
        mosaic = mosaics.simulated_mosaic(scratch, side, object_px=15, cover=HUGE_COVER)
        return contest.unscored(mosaics.repeated(mosaic, copies, copies), mosaic.size_px)

    return {
        "colony, decoding": lambda: contest.peer("decode", colony()),
        "colony": lambda: contest.geoppd(colony()),
        "colony, OpenCV": lambda: contest.peer("opencv_dog", colony()),
        "colony, one worker": lambda: contest.geoppd(colony(), "--workers", 1),
        "colony, taught": lambda: contest.geoppd(colony(), "--model", model()),
        "colony, contrast": lambda: contest.geoppd(colony(), "--evidence", "contrast"),
        "sparse, decoding": lambda: contest.peer("decode", sparse()),
        "sparse": lambda: contest.geoppd(sparse()),
        "sparse, OpenCV": lambda: contest.peer("opencv_dog", sparse()),
        "flamingos": lambda: contest.geoppd(flamingos()),
        "flamingos, blob_dog": lambda: contest.peer("blob_dog", flamingos()),
        "batch": lambda: contest.batch(mosaics.small_images(scratch, BATCH_IMAGES // shrink**2)),
        "huge": huge,
    }


def warm_up(contest, scratch):
    """Compile the modules and kernels, so that no timed command does."""
    small = mosaics.flamingo_mosaic(scratch, 1024)
    contest.geoppd(small)
    contest.geoppd(small, "--evidence", "contrast")
    contest.batch(mosaics.small_images(scratch, 4))
    contest.peer("opencv_dog", small)


def print_tables(results, figures):
    print_header("Command", "Seconds", "CPU seconds", "Peak MB", "F1")
    for name, (timing, f1) in results.items():
        times = f"{timing.seconds:.2f}", f"{timing.cpu_seconds:.2f}"
        print_row(name, *times, f"{timing.peak_mb:.0f}", f"{f1:.3f}" if f1 else "")
    print_header("Case", "Measured", "Target", "Met")
    for title, runs, least, most, formula in figures:
        value = formula(*(results[name] for name in runs))
        target = f"at least {least}" if least else f"at most {most}" if most else ""
        is_met = (least or value) <= value <= (most or value)
        print_row(title, f"{value:.3g}", target, ("yes" if is_met else "no") if target else "")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("surveys", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument(
        "--rounds", type=int, default=1, help="the quickest counts; the huge mosaic runs once"
    )
    parser.add_argument("--shrink", type=int, default=1, help="divide the inputs' sides by this, for a trial")
    given = parser.parse_args()
    contest, figures = Contest(given.scratch), [figure for row in given.rows for figure in ROWS[row]]
    needed = {name for figure in figures for name in figure.runs}
    runs = all_runs(contest, given.surveys, given.scratch, given.shrink)
    warm_up(contest, given.scratch)
    results = quickest_in_turns(
        {name: runs[name] for name in runs if name in needed - {"huge"}}, given.rounds
    )
    if "huge" in needed:
        results["huge"] = runs["huge"]()
    print_tables(results, figures)


if __name__ == "__main__":
    main()
