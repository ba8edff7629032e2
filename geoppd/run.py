"""One image with one set of settings, as a stream of batches of objects."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import geopandas
import numpy as np
import shapely

from geoppd._version import __version__
from geoppd.energy.pairs import Prior
from geoppd.model import model_for
from geoppd.raster import Raster
from geoppd.raster.plane import WorkingGrid
from geoppd.settings import Settings, check_whole_number
from geoppd.solvers.methods import method_for
from geoppd.tiling.footprint import Footprint
from geoppd.tiling.scheduler import Scheduler
from geoppd.tiling.seams import Chooser, SeamPass
from geoppd.tiling.tiles import TileJob, plan_tiles, tile_shape
from geoppd.vector.columns import object_rows

Progress = Callable[[float, int], None]
"""Called with the share of the work that is done and the number of objects so far."""

MIN_TILE_SIZE, MAX_TILE_SIZE = 16, 65536
# Energies are added as whole numbers of this unit, so that the total does not depend on the batches.
_ENERGY_UNIT = 2.0**-30


class Run:
    """Detection in one image. `batches` does the work; `summary`, `record` and `footprint` then describe it."""

    def __init__(self, raster: Raster, settings: Settings, tile_size: int | None = None) -> None:
        if tile_size is not None:
            check_whole_number("tile_size", tile_size, MIN_TILE_SIZE, MAX_TILE_SIZE)
        self._started = time.perf_counter()
        self.raster, self.settings = raster, settings
        self.model = model_for(raster, settings)
        step, (_, length) = self.model.working_scale(raster.grid)
        self.object_length_px = length * max(step)
        evidence = self.model.evidence(raster)
        self._tile_shape = tile_shape(tile_size, step)
        grid = WorkingGrid(raster, self.model.weights, step, rows_kept=self._tile_shape[0] + 384)
        prior = Prior(self.model.max_overlap, float(settings.overlap_cost))
        method = method_for(settings.solver, evidence, prior, settings.seed)
        chooser = Chooser(prior, method.solver, math.ceil(length))
        self._proves = method.proves
        self._job = TileJob(grid, method.propose, method.margin, chooser, Footprint(grid.window))
        self._valid = self._job.footprint.blank()
        self._count = self._optimal = self._energy = 0
        self._seam_seconds = 0.0

    def batches(
        self, scheduler: Scheduler, progress: Progress | None = None
    ) -> Iterator[geopandas.GeoDataFrame]:
        """Rows in reading order, a batch for each row of tiles; at least one batch, though it may be empty."""
        job, area = self._job, self._job.grid.window
        seams = SeamPass(job.chooser, scheduler.map)
        all_cells = job.footprint.cells(area)
        for tile, outcome, valid in scheduler.map(job, plan_tiles(area, self._tile_shape)):
            seams.add(outcome)
            self._valid[job.footprint.cells(tile).slices_in(all_cells)] = valid
            if tile.right == area.right:
                is_last = tile.bottom == area.bottom
                started = time.perf_counter()
                objects = seams.advance(math.inf if is_last else tile.bottom)
                self._seam_seconds += time.perf_counter() - started
                if len(objects) or is_last:
                    yield self._rows(objects)
            if progress is not None:
                progress(
                    (tile.top * area.width + tile.height * tile.right) / math.prod(area.shape), self._count
                )

    def _rows(self, objects: np.ndarray) -> geopandas.GeoDataFrame:
        rows = object_rows(
            objects, self._count + 1, self._job.grid.step, self.raster.grid, self.settings.geometry
        )
        self._count += len(objects)
        self._optimal += int(objects["optimal"].sum())
        self._energy += int(
            np.rint((objects["energy"] + objects["pair_energy"]) / _ENERGY_UNIT).astype(int).sum()
        )
        return rows

    def footprint(self) -> shapely.MultiPolygon:
        """The valid area, on the map."""
        return self._job.footprint.outline(self._valid, self._job.grid.step, self.raster.grid)

    def summary(self) -> dict[str, Any]:
        """The count, and what was used to reach it."""
        grid = self.raster.grid
        valid_share = self._job.footprint.share(self._valid)
        area = (
            None
            if grid.pixel_size is None
            else valid_share * grid.width * grid.height * math.prod(grid.pixel_size)
        )
        return {
            "count": self._count,
            "area_m2": None if area is None else round(area, 3),
            "valid_share": round(valid_share, 6),
            **self.model.describe(self.raster),
            "solver": self.settings.solver,
            "energy": round(self._energy * _ENERGY_UNIT, 4),
            "optimal_share": round(self._optimal / self._count, 6) if self._count and self._proves else None,
            "seconds": round(time.perf_counter() - self._started, 3),
            "seam_seconds": round(self._seam_seconds, 3),
        }

    def record(self) -> dict[str, Any]:
        """What is stored with a result so that it can be understood and reproduced."""
        grid = self.raster.grid
        settings = {name: _plain(value) for name, value in vars(self.settings).items()}
        return {
            "version": __version__,
            "image": {
                "name": self.raster.name,
                "path": self.raster.path,
                "width": grid.width,
                "height": grid.height,
                "bands": [band.name for band in self.raster.bands],
                "transform": list(grid.transform[:6]),
                "pixel_size_m": _plain(grid.pixel_size),
            },
            "settings": settings,
            "summary": self.summary(),
        }


def _plain(value: Any) -> Any:
    """A setting as JSON holds it."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, str | int | float) else str(value)
