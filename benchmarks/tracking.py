"""How right the links of `track` are, and how long a million take: ``python benchmarks/tracking.py [PATTERN...]``.

A pattern is a layer of points, or a CSV of x and y. It is scaled so that neighbours are 1 m apart, and flown twice as
`revisits.revisit` does. Simulated patterns are always included. With ``--million``, the whole command is timed.
"""

import argparse
import resource
import tempfile
import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas
from revisits import colony, lattice, layer, link_f1, revisit
from scipy.spatial import KDTree
from timing import GEOPPD, print_header, print_row, timed

import geoppd

NOISE = 0.07
"""Metres, on each axis in each flight. It gives links as long as those of real pelicans."""
CONDITIONS = {
    "Standard": {},
    "Harsh mosaic": {"shift": 7, "turn": 8, "warp": 2, "seams": 3},
    "Half lost, 30% new": {"lost": 0.5, "new": 0.3},
}
FIRST_SEED = 1000


def read_pattern(path):
    if path.suffix == ".csv":
        xy = pandas.read_csv(path)[["x", "y"]].to_numpy()
    else:
        xy = geopandas.read_file(path).get_coordinates().to_numpy()
    return (xy - xy.mean(axis=0)) / np.median(KDTree(xy).query(xy, [2])[0])


def f1(xy, seed, options):
    """A refusal scores 0."""
    first, second, truth = revisit(xy, np.random.default_rng(seed), noise=NOISE, **options)
    try:
        return link_f1(geoppd.track([layer(first), layer(second)]), truth)
    except geoppd.InputError:
        return 0.0


def accuracy(paths, seeds):
    rng = np.random.default_rng(FIRST_SEED)
    patterns = {path.stem: read_pattern(path) for path in paths}
    patterns |= {"Simulated colony": colony(1000, rng, 1.2), "Grid, 0.1 m astray": lattice(25, rng, 0.1)}
    print_header("Pattern", "Nests", *(f"{name}: mean F1 (least)" for name in CONDITIONS))
    for name, xy in patterns.items():
        scores = [[f1(xy, seed, options) for seed in seeds] for options in CONDITIONS.values()]
        print_row(name, f"{len(xy):,}", *(f"{np.mean(each):.3f} ({min(each):.3f})" for each in scores))


def refusals(seeds):
    print_header("Nests in each of two unrelated colonies", "Refused")
    for count in (25, 80, 300):
        refused = 0
        for rng in map(np.random.default_rng, seeds):
            try:
                geoppd.track([layer(colony(count, rng)), layer(colony(count, rng))])
            except geoppd.InputError:
                refused += 1
        print_row(count, f"{refused} of {len(seeds)}")


def million():
    rng = np.random.default_rng(FIRST_SEED)
    first, second, truth = revisit(colony(1_000_000, rng, 1.2), rng, new=0.2, noise=NOISE, turn=0.5, seams=5)
    with tempfile.TemporaryDirectory() as folder:
        *flights, output = (Path(folder, name) for name in ("a.gpkg", "b.gpkg", "nests.gpkg"))
        for xy, path in zip((first, second), flights, strict=True):
            layer(xy).to_file(path, SPATIAL_INDEX=False)
        timing = timed(GEOPPD, "track", *flights, "-o", output)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        score = link_f1(geopandas.read_file(output, columns=["flight", "nest"], read_geometry=False), truth)
    print_header("Points", "F1", "Seconds", "CPU seconds", "Peak MB")
    figures = timing.seconds, usage.ru_utime + usage.ru_stime, timing.peak_mb
    print_row(f"{len(first):,} and {len(second):,}", f"{score:.4f}", *(f"{value:,.0f}" for value in figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--million", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", geoppd.GeoppdWarning)
    if arguments.seeds:
        accuracy(arguments.patterns, range(FIRST_SEED, FIRST_SEED + arguments.seeds))
        refusals(range(FIRST_SEED, FIRST_SEED + 2 * arguments.seeds))
    if arguments.million:
        million()
