"""Whether an audit's interval is honest, and what it costs: ``python benchmarks/audit.py [--surveys FOLDER]``.

Each row repeats an audit, with the true objects in place of a person's counts. FOLDER holds labelled sets, as for
accuracy.py. With ``--release CHECKOUT`` of geoppd 0.1.0, it also finds how much that must count for the same width.
"""

import argparse
import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
from audit_cases import Case, figures, simulated_cases, surveyed, true_counts
from timing import print_header, print_row

LAYOUTS = 4
# The sets, and how many of their test images to take.
SETS = {"chinstrap": 1, "penguins": 22, "cells": 25, "ducks": 15, "trees": 10, "seals": 100, "seedlings": 20}
RELEASE_SIZES = (15, 30, 45, 70, 110, 170, 260)


def import_release(checkout: Path) -> SimpleNamespace:
    """Its audit's modules, beside those of this geoppd."""
    ours = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "geoppd"}
    sys.path.insert(0, str(checkout))
    modules = {
        name: importlib.import_module(f"geoppd.audit.{name}") for name in ("frame", "design", "estimator")
    }
    sys.path.pop(0)
    sys.modules.update(ours)
    return SimpleNamespace(**modules)


def release_audits(release: SimpleNamespace, case: Case, repeats: int) -> pandas.DataFrame:
    """The release's figures for each of `RELEASE_SIZES`. It draws one sample at a time, so most get few repeats."""
    sizes = release.frame.Sizes.choose(case.found, case.ground.area, case.length)
    frame = release.frame.build_frame(
        np.array([case.ground]), case.found, release.design.doubts(case.scores), sizes
    )
    counts, rows = true_counts(frame.shapes(np.arange(len(frame.area))), case.truth), {}
    for quadrats in RELEASE_SIZES:
        design, random, outcomes = release.design.Design(frame, quadrats), np.random.default_rng(0), []
        for _ in range(repeats if quadrats == 30 else 30):
            cells, records = design.draw(random, len(case.found))
            found = release.estimator.estimate_total(records, counts[cells])
            outcomes.append(
                (found.total, *found.interval(), found.counted, frame.area[cells].sum() / frame.area.sum())
            )
        rows[quadrats] = figures(counts.sum(), *np.array(outcomes).T) | {"quadrats": design.quadrats}
    return pandas.DataFrame(rows).T


def effort(ours: dict[str, float], theirs: pandas.DataFrame) -> dict[str, float]:
    """What we count as a share of what the release does for the same width, read off its curve."""
    narrowness = np.maximum.accumulate(-np.log(theirs["half_width"] + 1e-4))
    at = -np.log(ours["half_width"] + 1e-4)
    return {
        f"{name}_share": ours[name] / np.exp(np.interp(at, narrowness, np.log(theirs[name])))
        for name in ("birds", "quadrats", "ground")
    }


def measure(case: Case, release: SimpleNamespace | None, options: argparse.Namespace) -> dict[str, float]:
    row = {"error": len(case.found) / len(case.truth) - 1}
    theirs = release_audits(release, case, options.repeats // 4) if release else None
    for prefix, each in (("", case), ("blind_", case.without_image())):
        found = each.audit(options.quadrats, options.repeats) | {
            "quadrats": min(options.quadrats, each.cells)
        }
        found |= {} if theirs is None else effort(found, theirs)
        row |= {prefix + name: value for name, value in found.items()}
    return row | ({} if theirs is None else theirs.loc[30].add_prefix("release_").to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=Path, metavar="FOLDER")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--quadrats", type=int, default=30)
    parser.add_argument("--seed", type=int, default=100, help="of the simulated colonies")
    options = parser.parse_args()
    real = [[surveyed(options.surveys, *each)] for each in SETS.items()] if options.surveys else []
    simulated = zip(*(simulated_cases(options.seed + layout) for layout in range(LAYOUTS)), strict=True)
    release = import_release(options.release) if options.release else None
    tables = {
        cases[0].name: pandas.DataFrame([measure(case, release, options) for case in cases])
        for cases in (*real, *simulated)
    }
    titles = (
        "Count error",
        "Coverage",
        "Worst layout",
        "Bias",
        "Half-width",
        "Objects counted",
        "Ground searched",
    )
    print_header("Colony", *titles, "No second look: worst layout", "Half-width")
    for name, rows in tables.items():
        mean, least = rows.mean(), rows.min()
        cells = f"{mean.error:+.0%}", f"{mean.coverage:.1%}", f"{least.coverage:.1%}", f"{mean.bias:+.1%}"
        cost = f"{mean.half_width:.1%}", f"{mean.birds:,.0f}", f"{mean.ground:.0%}"
        print_row(name, *cells, *cost, f"{least.blind_coverage:.1%}", f"{mean.blind_half_width:.1%}")
    if release:
        print_comparison(tables, len(real))


def print_comparison(tables: dict[str, pandas.DataFrame], real: int) -> None:
    shares = ["birds_share", "quadrats_share", "ground_share", "blind_birds_share"]
    titles = "Objects counted", "Quadrats", "Ground searched", "Objects, with no second look"
    print_header("Against 0.1.0", "Its worst layout", "Its half-width", *titles)
    means = pandas.DataFrame({name: rows.mean() for name, rows in tables.items()}).T
    for name, mean in means.iterrows():
        theirs = f"{tables[name].release_coverage.min():.1%}", f"{mean.release_half_width:.1%}"
        print_row(name, *theirs, *(f"{share:.2f}" for share in mean[shares]))
    for name, rows in (("surveys", means[:real]), ("simulations", means[real:])):
        if len(rows):
            average = np.exp(np.log(rows[shares]).mean())
            print_row(f"Geometric mean of the {name}", "", "", *(f"{share:.2f}" for share in average))


if __name__ == "__main__":
    main()
