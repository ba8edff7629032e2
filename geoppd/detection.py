"""`geoppd.detect`: an image in, its objects out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import geopandas
import pandas

from geoppd.destination import PathLike, check_destination
from geoppd.raster import open_raster
from geoppd.run import Progress, Run
from geoppd.settings import Settings
from geoppd.tiling.scheduler import open_scheduler
from geoppd.vector.columns import GEOMETRY_TYPES
from geoppd.vector.formats import GEOPACKAGE
from geoppd.vector.writer import LayerWriter, _choose_crs


def detect(
    source: Any,
    *,
    size: Sequence[str] | None = None,
    polarity: str | None = None,
    model: PathLike | None = None,
    evidence: str = "auto",
    bands: str | Sequence[int | str] | None = None,
    resolution: str | None = None,
    threshold: float | None = None,
    max_overlap: float | None = None,
    overlap_cost: float = 0.0,
    solver: str = "auto",
    seed: int = 0,
    geometry: str = "point",
    crs: Any = None,
    output: PathLike | None = None,
    preview: PathLike | None = None,
    overwrite: bool = False,
    tile_size: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> geopandas.GeoDataFrame:
    """Find the objects in an image.

    Parameters
    ----------
    source
        A path or URL, an open rasterio dataset, an `xarray.DataArray` or a NumPy array.
    size
        The narrowest width and the longest length of an object, each with a unit: m, cm, mm or px.
    polarity
        Whether objects are "bright" or "dark" against the ground. By default it is found from the image.
    model
        A file from `calibrate` or `train`. It carries its own size and polarity.
    evidence
        "auto" for the bundled network, or "contrast" for the papers' model.
    bands
        The bands to average, by number or name; "-red" subtracts. By default the best mix is found.
    resolution
        The size of a pixel on the ground, such as "2cm", for an image that does not say.
    threshold
        The evidence that an object needs. Lower finds more.
    max_overlap
        The most that two objects may share, as a part of the smaller one's area.
    overlap_cost
        Energy paid for each unit of overlap below that limit.
    solver, seed
        How the best set is chosen, and the seed of the solvers that draw random numbers.
    geometry
        "point" or "ellipse".
    crs
        Reproject the objects. By default they are in the image's CRS.
    output, preview, overwrite
        Also write a layer, or a picture with the ellipses drawn, and whether these may replace files.
    tile_size, workers
        The side of a tile in image pixels, and the number of threads. Neither changes the result.
    progress
        Called now and then with the share of the work done and the count so far.

    Returns
    -------
    geopandas.GeoDataFrame
        A row for each object, from the top of the image down. ``attrs["geoppd"]`` holds the settings and the
        run's summary.

    Examples
    --------
    >>> import numpy as np, geoppd
    >>> y, x = np.mgrid[:40, :60] + 0.5
    >>> image = 80.0 + 100 * (np.hypot(x - 15, y - 12) < 3) + 100 * (np.hypot(x - 40, y - 25) < 3)
    >>> objects = geoppd.detect(image, size=("5px", "8px"))
    >>> objects[["x_px", "y_px"]].round().to_numpy().tolist()
    [[15.0, 12.0], [40.0, 25.0]]
    """
    settings = Settings(
        size=size,
        polarity=polarity,
        model=model,
        evidence=evidence,
        bands=bands,
        resolution=resolution,
        threshold=threshold,
        max_overlap=max_overlap,
        overlap_cost=overlap_cost,
        solver=solver,
        seed=seed,
        geometry=geometry,
        crs=crs,
    )
    batches: list[geopandas.GeoDataFrame] = []
    record = _detect(
        source, settings, output, preview, overwrite, tile_size, workers, progress, batches.append
    )
    objects = pandas.concat(batches, ignore_index=True)
    objects.attrs["geoppd"] = record
    return objects


def detect_to_file(
    source: Any,
    output: PathLike,
    *,
    preview: PathLike | None = None,
    overwrite: bool = False,
    tile_size: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Like `detect`, but the objects go straight to `output` and are never all in memory.

    Returns
    -------
    dict
        The run's summary, with the `count`.
    """
    record = _detect(
        source, Settings(**settings), output, preview, overwrite, tile_size, workers, progress, None
    )
    return record["summary"]


def _detect(
    source: Any,
    settings: Settings,
    output: PathLike | None,
    preview: PathLike | None,
    overwrite: bool,
    tile_size: int | None,
    workers: int | None,
    progress: Progress | None,
    keep: Callable[[geopandas.GeoDataFrame], None] | None,
) -> dict[str, Any]:
    with ExitStack() as stack:
        raster = open_raster(source, resolution=settings.resolution)
        if raster is not source:
            stack.enter_context(raster)
        scheduler = stack.enter_context(open_scheduler(workers))
        consumers: list[Callable[[geopandas.GeoDataFrame], None]] = []
        if output is not None:
            writer = LayerWriter(
                output,
                crs=raster.grid.crs,
                geometry_type=GEOMETRY_TYPES[settings.geometry],
                to_crs=settings.crs,
                overwrite=overwrite,
                inputs=raster.files,
            )
            consumers.append(stack.enter_context(writer).write)
        if keep is not None:
            crs = _choose_crs(GEOPACKAGE, raster.grid.crs, settings.crs)
            consumers.append(keep if settings.crs is None else lambda rows: keep(rows.to_crs(crs)))
        if preview is not None:
            from geoppd.preview import Preview, check_preview_name  # Pillow takes a while to import.

            check_preview_name(Path(preview))
            check_destination(preview, overwrite=overwrite, inputs=raster.files)

        run = Run(raster, settings, tile_size)
        if preview is not None:
            picture = Preview(raster, run.object_length_px)
            consumers.append(picture.add)
        for rows in run.batches(scheduler, progress):
            for consume in consumers:
                consume(rows)

        record = run.record()
        if output is not None:
            writer.finish(record, run.footprint())
        if preview is not None:
            picture.save(Path(preview))
        return record
