"""One image with one set of settings, as a stream of batches of objects."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely
from numpy.typing import ArrayLike

from geoppd.base.checks import check_whole_number
from geoppd.base.digests import digest
from geoppd.base.window import Window
from geoppd.detection.fingerprints import image_digest, settings_digest
from geoppd.detection.inputs import image_record, with_zones_read
from geoppd.detection.model_choice import model_for
from geoppd.detection.settings import Settings
from geoppd.detection.tally import Tally
from geoppd.energy.pairs import Prior
from geoppd.models.model import Model
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.raster.upright import upright
from geoppd.results.columns import DECIMALS, centres_px, flip_rows, object_rows
from geoppd.solvers.methods import method_for
from geoppd.tiling.checkpoint import Checkpoint
from geoppd.tiling.footprint import Footprint
from geoppd.tiling.scheduler import InlineScheduler, Scheduler
from geoppd.tiling.seams import Chooser, SeamPass
from geoppd.tiling.tiles import (
    BLOCK_ROWS,
    TileJob,
    TileResult,
    blocks_near,
    plan_tiles,
    tall_tile_shape,
    tile_shape,
)
from geoppd.zones.placement import place_zones
from geoppd.zones.table import Ground, split_by_class, warn_if_missed, zone_table

Progress = Callable[[float, int], None]
"""Called with the share of the work that is done and the number of objects so far."""

MIN_TILE_SIZE, MAX_TILE_SIZE = 16, 65536
# A row with its geometry takes several times the memory of a candidate.
_MOST_ROWS = 32_768


class Run:
    """Detection in one image. `batches` does the work; `footprint` and the tallies then say what it found.

    The model is estimated from the whole image whatever the zones, on a worker if `scheduler` is a cluster.
    """

    def __init__(
        self,
        raster: Raster,
        settings: Settings,
        tile_size: int | None = None,
        scheduler: Scheduler | None = None,
    ) -> None:
        if tile_size is not None:
            check_whole_number("tile_size", tile_size, MIN_TILE_SIZE, MAX_TILE_SIZE)
        self.started = time.perf_counter()
        self.raster, self.settings = raster, with_zones_read(settings)
        self._ground = Ground.of_image(image_record(self.raster), settings.resolution)
        layers = self.settings.zones, self.settings.exclude
        self.zones = place_zones(*layers, raster.grid.crs, self._ground.is_photo) if any(layers) else None
        self._view = raster = upright(raster)
        self.model = _find_model(raster, settings, scheduler or InlineScheduler())
        step, (_, length) = self.model.working_scale(raster.grid)
        self.object_length_px = length * max(step)
        evidence = self.model.evidence(raster)
        prior = Prior(self.model.max_overlap, float(settings.overlap_cost))
        method = method_for(settings.solver, evidence, prior, settings.seed)
        self._tile_shape = tile_shape(tile_size, step)
        rows_read = self._tile_shape[0] + 2 * method.margin
        # The next row of tiles starts before this one is done.
        grid = WorkingGrid(raster, self.model.weights, step, rows_kept=rows_read + BLOCK_ROWS)
        if tile_size is None and not grid.can_keep(rows_read):
            self._tile_shape = tall_tile_shape(step)
            grid.keep_half()
        chooser = Chooser(prior, method.solver, math.ceil(self.model.reach(length)))
        self.proves = method.proves
        wanted = None if self.zones is None else blocks_near(self.zones.touch, grid, chooser.influence)
        self._job = TileJob(grid, method.propose, method.margin, chooser, wanted)
        self._valid = Footprint(raster.grid)
        self.tally = Tally(self.model, 0 if self.zones is None else len(self.zones.names))
        self.resumed = 0
        self.seam_seconds = 0.0

    def checkpoint(self, path: Path) -> Checkpoint | None:
        """A checkpoint that only the same work on the same image can resume. None if a change would not show."""
        image = image_digest(self.raster, by_content=False)
        work = [settings_digest(self.settings), self.model.weights, self._tile_shape]
        return None if image is None else Checkpoint(path, digest([image, *work]))

    def batches(
        self, scheduler: Scheduler, progress: Progress | None = None, checkpoint: Checkpoint | None = None
    ) -> Iterator[geopandas.GeoDataFrame]:
        """Rows in reading order, as each row of tiles ends; at least one batch, though it may be empty."""
        job, area = self._job, self._job.grid.window
        seams = SeamPass(job.chooser, scheduler.map)
        results = self._tile_results(scheduler, checkpoint)
        done, total = 0, sum(1 for _ in self._wanted_tiles())
        for tile in plan_tiles(area, self._tile_shape):
            if job.wants(tile):
                _, outcome, ground = next(results)
                seams.add(outcome)
                self._valid.add(ground)
                done += 1
            if tile.right == area.right:
                is_last = tile.bottom == area.bottom
                started = time.perf_counter()
                objects = seams.advance(math.inf if is_last else tile.bottom)
                self.seam_seconds += time.perf_counter() - started
                for start in range(0, max(len(objects), is_last), _MOST_ROWS):
                    yield self._rows(objects[start : start + _MOST_ROWS])
            if progress is not None:
                progress(done / total if total else 1.0, self.tally.count)
        job.grid.forget()
        if checkpoint is not None:
            checkpoint.close()

    def _wanted_tiles(self) -> Iterator[Window]:
        return filter(self._job.wants, plan_tiles(self._job.grid.window, self._tile_shape))

    def _tile_results(self, scheduler: Scheduler, checkpoint: Checkpoint | None) -> Iterator[TileResult]:
        if checkpoint is not None:
            for result in checkpoint.replay(self._wanted_tiles(), self._job.ground):
                self.resumed += 1
                yield result
        for result in scheduler.map(self._job, islice(self._wanted_tiles(), self.resumed, None)):
            if checkpoint is not None:
                checkpoint.add(result)
            yield result

    def _rows(self, objects: np.ndarray) -> geopandas.GeoDataFrame:
        step, grid, tally = self._job.grid.step, self._view.grid, self.tally
        objects = tally.wanted(objects)
        if self.zones is not None:
            counts, point, zone = self.zones.members(
                np.column_stack(grid.to_map(*centres_px(objects, step, grid)))
            )
            np.add.at(tally.by_zone, (zone, tally.kinds(objects)[point]), 1)
            objects = objects.compress(counts)
        rows = object_rows(objects, tally.count + 1, step, grid, self.settings.geometry)
        if self._view is not self.raster:
            flip_rows(rows, grid.height)
        more: dict[str, ArrayLike] = {}
        if tally.classes:
            more["class"] = pandas.Series(np.take(tally.classes, tally.kinds(objects)), dtype=str)
            more["class_conf"] = objects["kind_score"].astype(float).round(3)
        if self.zones is not None and self.zones.layer is not None:
            more["zone"] = pandas.Series(self.zones.label(point, zone), dtype=str)
        for place, (name, values) in enumerate(more.items(), len(DECIMALS)):
            rows.insert(place, name, values)
        tally.add(objects)
        return rows

    def footprint(self) -> shapely.MultiPolygon:
        """The valid area in the zones less the exclusions, on the map."""
        return self._footprint

    @cached_property
    def _footprint(self) -> shapely.MultiPolygon:
        outline = self._valid.outline()
        if self.zones is None:
            return outline
        footprint = self.zones.clip(shapely.make_valid(outline))
        warn_if_missed(self.zones, footprint, self._ground, self.raster.name)
        return footprint

    @cached_property
    def zone_table(self) -> pandas.DataFrame | None:
        """The table of `geoppd.count`, if there are zones."""
        if self.zones is None or self.zones.layer is None:
            return None
        tally = self.tally
        table = zone_table(self.zones, tally.by_zone.sum(axis=1), tally.count, self._footprint, self._ground)
        return split_by_class(table, tally.by_zone, tally.classes) if tally.classes else table

    def valid_share(self) -> float:
        """The share of the image that was surveyed."""
        if self.zones is None:
            return self._valid.share()
        grid = self.raster.grid
        return self._footprint.area / (self._ground.pixel_area * grid.width * grid.height)


def _find_model(raster: Raster, settings: Settings, scheduler: Scheduler) -> Model:
    settings = replace(settings, zones=None, exclude=None, zone_column=None)
    if scheduler.is_remote and isinstance(settings.model, str | os.PathLike):
        # A worker has a working folder of its own.
        settings = replace(settings, model=Path(settings.model).expanduser().absolute())
    return scheduler.call(model_for, raster, settings)
