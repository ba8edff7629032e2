"""`geoppd.trace`: how a solver's energy falls with time."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd

from geoppd.base.errors import SettingError
from geoppd.base.window import Window
from geoppd.detection.model_choice import model_for
from geoppd.detection.settings import Settings
from geoppd.energy.candidates import in_reading_order, join, new_candidates
from geoppd.energy.evidence import STRIDE, Evidence
from geoppd.energy.pairs import Prior
from geoppd.raster import open_raster
from geoppd.raster.plane import WorkingGrid
from geoppd.solvers.methods import GRAPH_SOLVERS
from geoppd.solvers.problem import Solver, pose
from geoppd.solvers.sampling import configurations
from geoppd.solvers.space import space_of, unpack

MAX_PIXELS = 1_500_000
"""The largest image that can be traced, in working pixels: a sampler holds every shape's energy at each."""

_STAGES = 10
_NOT_TRACED = ("zones", "exclude", "crs", "geometry")


def trace(source: Any, *, solver: str = "auto", **settings: Any) -> pd.DataFrame:
    """Run one solver on a small image, in one piece as the papers do, and record its progress.

    Parameters
    ----------
    source, solver, settings
        As for `detect`, with the options that define the energy: size, polarity, model, evidence, bands,
        resolution, threshold, max_overlap, overlap_cost and seed.

    Returns
    -------
    pandas.DataFrame
        A row for each state, with its `energy`, its `count`, its `centres` as an array of (x, y) in image pixels,
        and the `seconds` of CPU spent to reach it. The first row is the empty set, once the data term is ready.
        A process's first trace of a solver includes the time to load or compile it.

    Examples
    --------
    >>> import numpy as np, geoppd
    >>> y, x = np.mgrid[:40, :60] + 0.5
    >>> image = 80.0 + 100 * (np.hypot(x - 15, y - 12) < 3) + 100 * (np.hypot(x - 40, y - 25) < 3)
    >>> states = geoppd.trace(image, size=("5px", "8px"), solver="mbc")
    >>> states["count"].iloc[[0, -1]].tolist(), states["energy"].is_monotonic_decreasing
    ([0, 2], True)
    """
    if refused := [name for name in _NOT_TRACED if settings.get(name) is not None]:
        raise SettingError(f"A trace cannot honour {refused[0]}. Leave it out.")
    options = Settings(solver=solver, **settings)
    with ExitStack() as stack:
        raster = open_raster(source, resolution=options.resolution)
        if raster is not source:
            stack.enter_context(raster)
        model = model_for(raster, options)
        step, _ = model.working_scale(raster.grid)
        grid, evidence = WorkingGrid(raster, model.weights, step), model.evidence(raster)
        if math.prod(grid.window.shape) > MAX_PIXELS:
            raise SettingError(
                f"{raster.name} has {math.prod(grid.window.shape):,} working pixels, and a trace takes up to "
                f"{MAX_PIXELS:,}. Trace a crop of it."
            )
        window = Window(0, 0, *(-(-side // STRIDE) * STRIDE for side in grid.window.shape))
        planes = grid.read(window.padded(evidence.margin))

    prior = Prior(model.max_overlap, float(options.overlap_cost))
    reach = math.ceil(model.reach(2 * evidence.shapes.major.max()))
    if solver in GRAPH_SOLVERS:
        states = _graph_states(
            GRAPH_SOLVERS[solver], lambda: evidence.candidates(planes, window), prior, reach
        )
    else:
        states = _sampler_states(options, evidence, planes, window, prior)
    rows = []
    for seconds, objects in _timed(states):
        energy = objects["energy"].sum() + prior.pairs(objects, reach).cost.sum()
        rows.append((seconds, energy, len(objects), np.column_stack([objects["x"], objects["y"]]) * step))
    return pd.DataFrame(rows, columns=["seconds", "energy", "count", "centres"])


def _timed(states: Iterator[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    """Each state with this thread's CPU time so far, leaving out what the caller spends on the states."""
    seconds, resumed = 0.0, time.thread_time()
    for objects in states:
        seconds += time.thread_time() - resumed
        yield seconds, objects
        resumed = time.thread_time()


def _graph_states(
    solver: Solver, propose: Callable[[], np.ndarray], prior: Prior, reach: int
) -> Iterator[np.ndarray]:
    """These solvers finish one component after another, so a state is the components done so far."""
    candidates, objects = in_reading_order(propose()), new_candidates()
    yield objects
    problem, order = pose(candidates["energy"].copy(), prior.pairs(candidates, reach))
    stage = problem.component * _STAGES // max(len(problem.bounds) - 1, 1)
    for nodes in (stage == number for number in np.unique(stage)):
        objects = join([objects, candidates.take(order[nodes][solver(problem.part(nodes)).selected])])
        yield objects


def _sampler_states(
    settings: Settings, evidence: Evidence, planes: np.ndarray, window: Window, prior: Prior
) -> Iterator[np.ndarray]:
    space = space_of(evidence.energies(planes, window), evidence.shapes, prior)
    for objects in configurations(settings.solver, space, settings.seed, window):
        shape, ys, xs = unpack(np.sort(objects))
        major, minor, angle = space.marks[shape].T
        energy = space.energies[shape, ys, xs]
        yield new_candidates(
            len(shape), x=xs + 0.5, y=ys + 0.5, major=major, minor=minor, angle=angle, energy=energy
        )
