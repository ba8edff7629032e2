"""Detections in a whole image or in some cells of it, down to a share of the model's threshold.

The solver is the greedy one, whose choice at a low threshold holds its choice at every higher one.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from geoppd.base.checks import THRESHOLDS
from geoppd.base.window import Window
from geoppd.detection.model_choice import model_for
from geoppd.detection.record import record_of
from geoppd.detection.run import Run
from geoppd.detection.settings import Settings
from geoppd.detection.tally import Tally
from geoppd.fitting.patches import CONTEXT
from geoppd.fitting.scoring import candidates_in, thinned
from geoppd.models.model import Model
from geoppd.network.layers import LATTICE
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.results.columns import object_rows
from geoppd.review.facts import Count, Detector, Image
from geoppd.review.jobs import report_progress
from geoppd.review.sheet import open_image
from geoppd.review.spots import LEAST_CONFIDENCE, SUGGESTED, confidence_of, spots_of, write_spots
from geoppd.tiling.workers import open_scheduler


def _lenient(image: Image, options: dict[str, Any], detector: Detector) -> tuple[Settings, float]:
    """The settings, and the share of the model's threshold that they have."""
    threshold = max(2 * LEAST_CONFIDENCE * detector.threshold, THRESHOLDS[0])
    own: dict[str, Any] = {"threshold": threshold, "solver": "greedy", "resolution": image.resolution}
    return Settings(**options | own), threshold / detector.threshold


def count(folder: Path, image: Image, options: dict[str, Any], detector: Detector) -> Count:
    settings, leniency = _lenient(image, options, detector)
    parts, counts = [], [0]
    with open_scheduler() as scheduler, open_image(image) as raster:
        run = Run(raster, settings, None, scheduler)
        checkpoint = run.checkpoint(folder / f"count-{image.id}.checkpoint")
        for rows in run.batches(scheduler, lambda share, _: report_progress(share, sum(counts)), checkpoint):
            parts.append(spots_of(rows, detector.kinds, leniency))
            counts.append(int((parts[-1]["confidence"] >= SUGGESTED).sum()))
        spots, found, record = np.concatenate(parts), sum(counts), record_of(run)
    file = f"count-{image.id}-{secrets.token_hex(4)}.npz"
    write_spots(folder / file, spots, run.footprint())
    if checkpoint is not None:
        checkpoint.remove()
    least_sure = max(float(confidence_of(run.model.sure_evidence, detector.threshold)), SUGGESTED)
    doubt = run.model.doubt(found, int((spots["confidence"] >= least_sure).sum()))
    summary = structs.replace(
        record.summary, count=found, doubt=doubt if record.summary.valid_share else None
    )
    return Count(image.id, detector.id, file, structs.replace(record, summary=summary), leniency / 2)


def preview(image: Image, options: dict[str, Any], detector: Detector, cells: Sequence[Window]) -> np.ndarray:
    raster, model, grid, leniency = _prepared(msgspec.json.encode([image, options, detector]))
    tally, parts = Tally(model, 0), []
    for cell in cells:
        edges = np.divide(cell.intersection(raster.grid.window), 2 * grid.step[::-1]) / LATTICE
        # A neighbour just outside the cell may rule out a candidate within it.
        window = Window(
            *(LATTICE * np.array([*np.floor(edges[:2]) - 1, *np.ceil(edges[2:]) + 1], int)).tolist()
        )
        found = candidates_in(grid.read(window.padded(CONTEXT)), window, model, raster)
        objects = tally.wanted(thinned(found, model) if len(found) else found)
        rows = object_rows(objects, 1, grid.step, replace(raster.grid, crs=None), "point")
        if tally.classes:
            rows["class"] = np.take(tally.classes, tally.kinds(objects))
        spots = spots_of(rows, detector.kinds, leniency)
        x, y = spots["x"], spots["y"]
        parts.append(spots[(x >= cell.left) & (x < cell.right) & (y >= cell.top) & (y < cell.bottom)])
    return np.concatenate(parts)


@lru_cache(maxsize=1)
def _prepared(key: bytes) -> tuple[Raster, Model, WorkingGrid, float]:
    image, options, detector = msgspec.json.decode(key, type=tuple[Image, dict[str, Any], Detector])
    raster, (settings, leniency) = open_image(image), _lenient(image, options, detector)
    model = model_for(raster, settings)
    return raster, model, WorkingGrid(raster, model.weights, model.working_scale(raster.grid)[0]), leniency
