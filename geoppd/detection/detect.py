"""`geoppd.detect`: an image in, its objects out."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas
import pandas
from msgspec import structs

from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import GeoppdWarning
from geoppd.base.libraries import explaining_missing_runtime
from geoppd.detection.config import showing_options, with_config
from geoppd.detection.inputs import input_files, with_zones_read
from geoppd.detection.metadata import settings_with_survey
from geoppd.detection.record import NO_GROUND, record_of, saw_no_ground
from geoppd.detection.run import Progress, Run
from geoppd.detection.settings import Settings
from geoppd.raster import Raster, open_raster
from geoppd.raster.gdal import is_remote
from geoppd.raster.georeference import with_resolution
from geoppd.raster.image import is_named
from geoppd.results.columns import GEOMETRY_TYPES
from geoppd.tiling.checkpoint import checkpoint_path
from geoppd.tiling.scheduler import Scheduler
from geoppd.tiling.workers import open_scheduler
from geoppd.vector.formats import GEOPACKAGE
from geoppd.vector.record import DetectionRecord, as_plain
from geoppd.vector.writer import LayerWriter, choose_crs
from geoppd.zones.table import table_rows

Consumer = Callable[[geopandas.GeoDataFrame], None]


@with_config
def _run(
    source: Any,
    keep: Consumer | None,
    /,
    *,
    config: PathLike | None = None,
    output: PathLike | None = None,
    preview: PathLike | None = None,
    overwrite: bool = False,
    tile_size: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> DetectionRecord:
    settings = settings_with_survey(options)
    outputs = Outputs(output, preview, overwrite, resumable=is_named(source), keep=keep)
    with open_image(source, settings, workers, scheduler) as (raster, pool):
        return detect_in(raster, settings, outputs, pool, tile_size, progress)


@showing_options(_run)
def detect(source: Any, **options: Any) -> geopandas.GeoDataFrame:
    """Find the objects in an image.

    `zones` and `exclude` may be GeoDataFrames, and do not change what is found on the ground that remains.

    Parameters
    ----------
    source
        A path or URL; a folder or a list of the tiles or band files of one mosaic; an open rasterio dataset; an
        `xarray.DataArray`; or a NumPy array.
    **options
    config
        A TOML file of these options. Those that are passed here win.
    output, preview, overwrite
        Also write a layer, or a picture with the ellipses drawn, and whether these may replace files.
        A long run from a file to a layer goes on where it was if it is stopped and started again.
    tile_size, workers
        The side of a tile in image pixels, and the number of threads. Neither changes the result.
    scheduler
        A `distributed.Client`, the address of a Dask scheduler, or "threads". An active client is used unless
        this or `workers` is given.
    progress
        Called now and then with the share of the work done and the count so far.

    Returns
    -------
    geopandas.GeoDataFrame
        A row for each object, from the top of the image down. ``attrs["geoppd"]`` holds the settings and the
        run's summary, which has the table of any `zones`.

    Examples
    --------
    >>> import numpy as np, geoppd
    >>> y, x = np.mgrid[:40, :60] + 0.5
    >>> image = 80.0 + 100 * (np.hypot(x - 15, y - 12) < 3) + 100 * (np.hypot(x - 40, y - 25) < 3)
    >>> objects = geoppd.detect(image, size=("5px", "8px"))
    >>> objects[["x_px", "y_px"]].round().to_numpy().tolist()
    [[15.0, 12.0], [40.0, 25.0]]
    """
    batches: list[geopandas.GeoDataFrame] = []
    record = _run(source, batches.append, **options)
    # Zones that miss the image have a warning of their own.
    if record.settings["zones"] is None and saw_no_ground(record.summary):
        warnings.warn(NO_GROUND, GeoppdWarning, stacklevel=2)
    objects = pandas.concat(batches, ignore_index=True)
    objects.attrs["geoppd"] = as_plain(record)
    return objects


@showing_options(_run)
def detect_to_file(source: Any, output: PathLike, **options: Any) -> dict[str, Any]:
    """Like `detect`, but the objects go straight to `output` and are never all in memory.

    Returns
    -------
    dict
        The run's summary, with the `count`.
    """
    return as_plain(_run(source, None, output=output, **options).summary)


@dataclass(frozen=True)
class Outputs:
    """Where objects go: to a layer, a picture, and a function that keeps them.

    `resumable` says that the pixels come straight from the raster's files, so that a checkpoint is safe.
    """

    layer: PathLike | None = None
    preview: PathLike | None = None
    overwrite: bool = False
    resumable: bool = False
    keep: Consumer | None = None


@contextmanager
def open_image(
    source: Any, settings: Settings, workers: int | None, scheduler: Any
) -> Iterator[tuple[Raster, Scheduler]]:
    """The open image and the workers for it, which stop before it is closed."""
    with ExitStack() as stack, open_scheduler(workers, scheduler) as pool:
        raster = open_on(pool, source, settings.resolution)
        # After Ctrl-C the workers are not waited for, and one may hold a lock that closing needs.
        if raster is not source:
            stack.push(lambda kind, *_: None if kind is KeyboardInterrupt else raster.close())
        yield raster, pool


def open_on(scheduler: Scheduler, source: Any, resolution: str | None) -> Raster:
    """Open an image. Even that reads some pixels, so with a cluster a worker does it."""
    if not (scheduler.is_remote and is_named(source)):
        return open_raster(source, resolution=resolution)
    names = map(os.fspath, source if isinstance(source, list | tuple) else [source])
    paths = [name if is_remote(name) else Path(name).expanduser().absolute() for name in names]
    raster = scheduler.call(open_raster, paths)
    if resolution is not None:  # Here, so that any warning reaches the user.
        raster.grid = with_resolution(raster.grid, resolution, raster.name)
    return raster


@explaining_missing_runtime()
def detect_in(
    raster: Raster,
    settings: Settings,
    outputs: Outputs,
    scheduler: Scheduler,
    tile_size: int | None = None,
    progress: Progress | None = None,
) -> DetectionRecord:
    """Check the outputs, run the detection, and finish them. Gives the record, without the zones' shapes."""
    settings = with_zones_read(settings)
    guard: dict[str, Any] = {
        "overwrite": outputs.overwrite,
        "inputs": [*raster.files, *input_files(settings)],
    }
    layer, preview = (None if path is None else Path(path) for path in (outputs.layer, outputs.preview))
    with ExitStack() as stack:
        consumers: list[Consumer] = []
        if layer is not None:
            geometry_type = GEOMETRY_TYPES[settings.geometry]
            writer = LayerWriter(
                layer,
                crs=raster.grid.crs,
                geometry_type=geometry_type,
                to_crs=settings.crs,
                with_table=settings.zones is not None,
                **guard,
            )
            consumers.append(stack.enter_context(writer).write)
        if (keep := outputs.keep) is not None:
            crs = choose_crs(GEOPACKAGE, raster.grid.crs, settings.crs)
            consumers.append(keep if settings.crs is None else lambda rows: keep(rows.to_crs(crs)))
        if preview is not None:
            from geoppd.detection.preview import (  # Pillow takes a while to import.
                Preview,
                check_preview_name,
            )

            check_preview_name(preview)
            check_destination(preview, **guard)

        run = Run(raster, settings, tile_size, scheduler)
        if preview is not None:
            picture = Preview(raster, run.object_length_px)
            consumers.append(picture.add)
        checkpoint = (
            run.checkpoint(checkpoint_path(layer)) if layer is not None and outputs.resumable else None
        )
        for rows in run.batches(scheduler, progress, checkpoint):
            for consume in consumers:
                consume(rows)

        record, table = record_of(run), run.zone_table
        if table is not None:
            table = table.assign(**record.survey.given)
        if layer is not None:
            writer.finish(record, run.footprint(), table)
        if checkpoint is not None:
            checkpoint.remove()
        if preview is not None:
            picture.save(preview, record.summary.classes or ())
    summary = record.summary if table is None else structs.replace(record.summary, zones=table_rows(table))
    return structs.replace(record, summary=summary, zones=None, exclude=None)
