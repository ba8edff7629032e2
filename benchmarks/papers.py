"""The experiments of Gamal-Eldin et al. (2011) and Pham et al. (2016), on simulated scenes.

    python benchmarks/papers.py            # prints the tables, and draws in a temporary folder
    python benchmarks/papers.py --publish  # puts both into docs/

Times are CPU seconds on one thread, after compiling.
"""

import argparse
import math
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import papers_crowd
from matplotlib.figure import Figure
from PIL import Image

import geoppd
from geoppd.detection.model_choice import model_for
from geoppd.detection.settings import SOLVERS, Settings
from geoppd.energy.candidates import in_reading_order, new_candidates
from geoppd.energy.pairs import Prior
from geoppd.raster import open_raster
from geoppd.raster.plane import WorkingGrid
from geoppd.results.matching import accuracy
from geoppd.simulation.scene import Scene
from geoppd.solvers import lsa_tr
from geoppd.solvers.methods import GRAPH_SOLVERS
from geoppd.solvers.problem import pose
from geoppd.solvers.sampling import SAMPLERS

ROOT = Path(__file__).parents[1]
SIZE, RADIUS = ("3px", "8px"), 3
PAPERS = {"size": SIZE, "evidence": "contrast"}
PIXELS_A_BIRD = 97
FIXED_PENALTY = 1000.0


def colony(count):
    side = 8 * math.ceil(math.sqrt(PIXELS_A_BIRD * count) / 8)
    image, birds = Scene(width=side, height=side, count=count).arrays()
    return image[:3], birds[:, :2]


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"**{title}**\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def save(figure, path):
    figure.savefig(path, dpi=80)
    Image.open(path).convert("RGB").quantize(64).save(path, optimize=True)


def birth_and_cut(folder):
    """Gamal-Eldin's figure 3."""
    figure, rows = Figure((11, 5.5), layout="constrained"), []
    for count, (upper, lower) in zip((260, 1900, 3250), figure.subplots(2, 3, sharex="col").T, strict=True):
        image, birds = colony(count)
        traces = {solver: geoppd.trace(image, solver=solver, **PAPERS) for solver in ("mbc", "mbc-bp")}
        goal = 0.99 * max(states["energy"].iloc[-1] for states in traces.values())
        for solver, states in traces.items():
            seconds, energy = states["seconds"] - states["seconds"][0], states["energy"]
            rate = np.array([accuracy(centres, birds, RADIUS).recall for centres in states["centres"]])
            upper.semilogx(seconds[1:], energy[1:], label=solver)
            lower.semilogx(seconds[1:], rate[1:])
            times = (seconds[rate >= 0.95].min(), seconds[energy <= goal].min(), seconds.iloc[-1])
            rows.append(
                [f"{count:,}", solver, *(f"{value:.3f}" for value in times), f"{energy.iloc[-1]:,.1f}"]
            )
        upper.set(title=f"{count:,} birds", ylabel="energy")
        lower.set(xlabel="seconds", ylabel="detection rate")
        upper.legend()
    save(figure, folder / "solvers-birth-and-cut.png")
    header = ["Birds", "Solver", "To 95% found, s", "To 99% of the energy, s", "To the end, s", "Energy"]
    return table("Birth and cut, with and without belief propagation", header, rows)


def random_problem(size, seed):
    """Equal discs at random, each meeting about 12 others, under the papers' soft cost and a limit of 0.5."""
    random = np.random.default_rng(seed)
    x, y = random.random((2, size)) * math.sqrt(size)
    discs = new_candidates(size, x=x, y=y, major=1, minor=1)
    problem, _ = pose(random.uniform(-1, 1, size), Prior(0.5, 1.0).pairs(discs, 2))
    # One trust region for all the variables, as in the paper.
    return problem._replace(bounds=np.array([0, size]))


def adaptive_energies(folder):
    """Pham's figure 2."""
    sizes, results = (100, 300, 1000, 3000, 10_000), []
    for size in sizes:
        for seed in range(10):
            problem = random_problem(size, seed)
            fixed = problem._replace(costs=np.minimum(problem.costs, FIXED_PENALTY))
            for posed in (fixed, lsa_tr.with_adaptive_costs(problem)):
                selected, iterations = lsa_tr.descend(posed, 10**9)
                results.append((iterations, problem.energies(selected).sum()))
    iterations, energies = np.reshape(results, (len(sizes), -1, 2, 2)).mean(axis=1).transpose(2, 0, 1)
    figure = Figure((5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.loglog(sizes, iterations, "o-", label=[f"fixed penalty of {FIXED_PENALTY:g}", "adaptive"])
    axes.set(xlabel="variables", ylabel="iterations of LSA-TR")
    axes.legend()
    save(figure, folder / "solvers-adaptive.png")
    rows = [
        [f"{size:,}", *(f"{value:,.0f}" for value in steps), *(f"{value:,.1f}" for value in energy)]
        for size, steps, energy in zip(sizes, iterations, energies, strict=True)
    ]
    header = ["Variables", "Iterations, fixed", "Iterations, adaptive", "Energy, fixed", "Energy, adaptive"]
    return table("LSA-TR with a fixed and an adaptive penalty, mean of 10 problems", header, rows)


def all_solvers(folder):
    """Pham's table 1, through `detect`."""
    figure, rows = Figure((11, 3.2), layout="constrained"), []
    for count, axes in zip((148, 10_800), figure.subplots(1, 2), strict=True):
        image, birds = colony(count)
        for solver in SOLVERS:
            started = time.process_time()
            found = geoppd.detect(image, solver=solver, tile_size=256, workers=1, **PAPERS)
            seconds, energy = time.process_time() - started, found.attrs["geoppd"]["summary"]["energy"]
            score = accuracy(found[["x_px", "y_px"]], birds, RADIUS)
            shares = (f"{share:.3f}" for share in (score.precision, score.recall))
            rows.append(
                [f"{count:,}", solver, f"{len(found):,}", *shares, f"{energy:,.1f}", f"{seconds:.2f}"]
            )
            axes.bar_label(axes.barh(solver, seconds, color="C0", log=True), [f" F1 {score.f1:.3f}"])
        axes.set(title=f"{count:,} birds", xlabel="seconds")
        axes.margins(x=0.3)
        axes.invert_yaxis()
    save(figure, folder / "solvers-all.png")
    return table(
        "All solvers", ["Birds", "Solver", "Found", "Precision", "Recall", "Energy", "Seconds"], rows
    )


def auto_on_whole_pixels(image):
    """The energy and count of `auto` when its candidates sit in the middle of their pixels, as a sampler's do."""
    with open_raster(image) as raster:
        model = model_for(raster, Settings(**PAPERS))
        grid, term = (
            WorkingGrid(raster, model.weights, model.working_scale(raster.grid)[0]),
            model.evidence(raster),
        )
        candidates = term.candidates(grid.read(grid.window.padded(term.margin)), grid.window)
    for axis in "xy":
        candidates[axis] = np.floor(candidates[axis]) + 0.5
    candidates = in_reading_order(candidates)
    pairs = Prior(model.max_overlap).pairs(candidates, 2 * term.shapes.major.max())
    problem, _ = pose(candidates["energy"].copy(), pairs)
    selected = GRAPH_SOLVERS["auto"](problem).selected
    return problem.energies(selected).sum(), selected.sum()


def whole_space(folder):
    """What pruning costs, with one table of energies for every solver."""
    image, _ = colony(670)
    results = {"auto, on whole pixels": auto_on_whole_pixels(image)}
    for solver in SOLVERS:
        last = geoppd.trace(image, solver=solver, **PAPERS).iloc[-1]
        results[solver + ("" if solver in SAMPLERS else ", on finer centres")] = last["energy"], last["count"]
    base, _ = results["auto, on whole pixels"]
    rows = [[name, f"{e:,.1f}", f"{e / base - 1:+.2%}", count] for name, (e, count) in results.items()]
    header = ["Solver", "Energy", "Lower by", "Found"]
    return table("The whole space against pruned candidates, on 670 birds", header, rows)


def select_against_suppression(folder):
    """Pham's figure 6a."""
    heads, proposals, scores = papers_crowd.crowd(seed=0)
    bounds = papers_crowd.corners(proposals)
    frame = pd.DataFrame(bounds, columns=["xmin", "ymin", "xmax", "ymax"]).assign(score=scores)
    kept = {
        f"suppression at IoU {limit}": papers_crowd.suppress(bounds, scores, limit) for limit in (0.3, 0.5)
    }
    for options in (
        {"solver": "greedy"},
        {},
        {"scale_range": "200px"},
        {"scale_range": "200px", "overlap_cost": 0.3},
        {"scale_range": "200px", "overlap_cost": 0.3, "solver": "greedy"},
        {"scale_range": "200px", "overlap_cost": 1},
    ):
        name = "select" + "".join(f" --{name.replace('_', '-')} {value}" for name, value in options.items())
        kept[name] = geoppd.select(frame, **options).index
    figure, rows = Figure((7, 4.2), layout="constrained"), []
    axes = figure.subplots()
    for name, chosen in kept.items():
        precision, recall = papers_crowd.precision_recall(
            bounds[chosen], scores[chosen], papers_crowd.corners(heads)
        )
        axes.plot(recall, precision, "-" if name.startswith("select") else "--", label=name)
        average, f1 = (
            precision @ np.diff(recall, prepend=0),
            2 * precision * recall / (precision + recall + 1e-12),
        )
        rows.append([name, f"{len(chosen):,}", f"{average:.3f}", f"{f1.max():.3f}"])
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0.4, 1.01))
    axes.legend(loc="lower left", fontsize="small")
    save(figure, folder / "solvers-select.png")
    title = f"Selection against suppression: {len(scores):,} boxes for {len(heads):,} heads"
    return table(title, ["Method", "Kept", "Average precision", "Best F1"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--publish", action="store_true", help="replace the figures and tables of docs/solvers.md"
    )
    publish = parser.parse_args().publish
    folder = ROOT / "docs/images" if publish else Path(tempfile.mkdtemp(prefix="geoppd-papers-"))
    folder.mkdir(parents=True, exist_ok=True)
    for solver in SOLVERS:
        for run in (geoppd.detect, geoppd.trace):
            run(colony(20)[0], solver=solver, **PAPERS)

    tables = []
    for experiment in (
        birth_and_cut,
        adaptive_energies,
        all_solvers,
        whole_space,
        select_against_suppression,
    ):
        tables.append(experiment(folder))
        print(tables[-1], flush=True)
    print(f"Figures are in {folder}. This took {time.process_time():.0f} s of CPU.")
    if publish:
        page = ROOT / "docs/solvers.md"
        between_marks = r"(?s)(?<=<!-- results -->\n).*(?=<!-- end of results -->)"
        page.write_text(re.sub(between_marks, "\n".join(["", *tables, ""]), page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
