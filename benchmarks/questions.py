"""Whether the squares that geoppd proposes teach sooner than random ones: ``python benchmarks/questions.py SURVEYS``.

A simulated user has a set's test images, and starts from the default. In each round they make the objects right in
some squares, from the true labels, and `calibrate` teaches the model further. Each object added or deleted is one
correction, and a square that needs none counts as one too. The figure is the error of the count of all the images,
which is the user's own in those squares and the model's elsewhere.
"""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from accuracy_surveys import Survey, centres, parse_arguments, print_table, within, without_classes
from matplotlib.figure import Figure
from teaching import found_with

from geoppd import GeoppdWarning
from geoppd.fitting.fit import first_model
from geoppd.fitting.patches import FEWEST_LABELS
from geoppd.fitting.questions import REASONS, propose_squares
from geoppd.fitting.teaching import QUICK, teach
from geoppd.models.proposing import TaughtModel
from geoppd.results.matching import accuracy

ROUNDS = 40, 110, 200
"""The corrections after which the model is taught."""
STRATEGIES = {"proposed": REASONS, "random": ("random",)}


def curve(survey: Survey, reasons: Sequence[str], first_found: list) -> list[tuple[int, float]]:
    """The corrections so far and the count's error, at the start and after each round."""
    images = without_classes(survey.test)
    boxes = {image.raster: [] for image in images}
    model, found, total = (
        first_model(images, survey.size),
        first_found,
        sum(len(image.points) for image in images),
    )
    corrections, points = 0, [(0, sum(map(len, found)) / total - 1)]
    for allowed in ROUNDS:
        by_raster = {
            image.raster: (image, centres(objects)) for image, objects in zip(images, found, strict=True)
        }
        so_far = [within(image, boxes[image.raster]) for image in images]
        for square in propose_squares(so_far, model, allowed - corrections, reasons=reasons):
            image, objects = by_raster[square.raster]
            shown, true = (each[shapely.intersects_xy(square.box, each)] for each in (objects, image.points))
            errors = accuracy(shown, true, survey.match_px)
            if corrections + (cost := max(errors.false_alarms + errors.misses, 1)) > allowed:
                break
            corrections += cost
            boxes[square.raster].append(square.box)
        labelled = [within(image, boxes[image.raster]) for image in images]
        if sum(len(image.points) for image in labelled) >= FEWEST_LABELS:
            model = teach(labelled, model, effort=QUICK, workers=1).model
            found = found_with(model, survey, workers=1)
        elsewhere = (
            ~image.contains(centres(objects)) for image, objects in zip(labelled, found, strict=True)
        )
        count = sum(len(image.points) for image in labelled) + sum(each.sum() for each in elsewhere)
        points.append((corrections, count / total - 1))
    return points


def curves(survey: Survey) -> dict[str, list[tuple[int, float]]]:
    default = TaughtModel(**first_model(survey.test, survey.size).values())
    found = found_with(default, survey)
    # Each strategy reads its own copy of the images, so that the two can run side by side.
    with ThreadPoolExecutor(len(STRATEGIES)) as pool:
        runs = pool.map(lambda reasons: curve(replace(survey), reasons, found), STRATEGIES.values())
        return dict(zip(STRATEGIES, runs, strict=True))


def plot(results: dict[str, dict[str, list[tuple[int, float]]]], path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    grid = figure.subplots(2, -(-len(results) // 2), sharex=True, sharey=True, squeeze=False)
    for axes, (name, own) in zip(grid.flat, results.items(), strict=False):
        axes.axhspan(-5, 5, color="0.9")
        for (strategy, points), style in zip(own.items(), ("o-", "s--"), strict=True):
            axes.plot(*(np.array(points) * (1, 100)).T, style, label=strategy, markersize=4)
        axes.set_title(name, fontsize=10)
    grid[0, 0].legend(frameon=False)
    figure.supxlabel("Corrections")
    figure.supylabel("Error of the count (%)")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    options = parse_arguments(
        __doc__, ["curves"], plot={"type": Path, "help": "draw the curves in this picture"}
    )
    warnings.simplefilter("ignore", GeoppdWarning)
    results = {}

    def rows():
        for survey in options.surveys:
            results[survey.name] = curves(survey)
            yield (
                survey.name,
                [", ".join(f"{error:+.1%}" for _, error in each) for each in results[survey.name].values()],
            )

    print_table(f"The count's error after 0 and up to {ROUNDS} corrections", STRATEGIES, rows())
    if options.plot:
        plot(results, options.plot)
