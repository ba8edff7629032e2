"""`geoppd.suggest`: a layer of the squares to check next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.base.checks import check_whole_number
from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError, SettingError
from geoppd.base.presence import is_folder
from geoppd.fitting.fit import first_model
from geoppd.fitting.ground import known_ground
from geoppd.fitting.patches import FEWEST_LABELS
from geoppd.fitting.questions import Square, propose_squares
from geoppd.fitting.teaching import QUICK, teach
from geoppd.labels import LabelledImage, read_labels
from geoppd.labels.folders import is_image
from geoppd.labels.patches import Patches
from geoppd.raster import Raster, open_raster
from geoppd.vector.layers import LayerSource
from geoppd.vector.record import SuggestionRecord
from geoppd.vector.style import outline_style
from geoppd.vector.writer import LayerWriter

MAX_SQUARES = 1000
_STYLE = "checked", {"false": "255,220,0,255", "true": "86,180,233,255"}


def suggest(
    image: Any,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    size: Sequence[str] | None = None,
    labels: LayerSource | None = None,
    patches: LayerSource | None = None,
    resolution: str | None = None,
    squares: int = 8,
    seed: int = 0,
    overwrite: bool = False,
) -> geopandas.GeoDataFrame:
    """Propose the small squares to check next: uncertain ones, ones unlike what is labelled, and some at random.

    Make the labels or the result right within a square, tick its `checked`, and give the layer to `train` as `patches`.

    Parameters
    ----------
    image
        An image or a mosaic, as for `detect`, or a folder of separate images.
    output, overwrite
        Also write the squares as a layer, and whether it may replace one.
    model, size
        The model so far or, for the default detector, the objects' size.
    labels
        The labels so far. Without a model, a quick one is taught from them.
    patches
        The squares so far. Those that are checked are not proposed again, and come first in the new layer.
    resolution
        The size of a pixel on the ground, for images that do not say.
    squares, seed
        How many new squares to propose, and the seed of the random ones.

    Returns
    -------
    geopandas.GeoDataFrame
        A row for each square with its `id`, `reason` and `checked`, and for separate images its `image`.
    """
    check_whole_number("squares", squares, 1, MAX_SQUARES)
    check_whole_number("seed", seed, 0, 2**63 - 1)
    if model is None and size is None and labels is None:
        raise SettingError("Give the objects' --size, the --labels so far or a --model.")
    no_points, done = np.zeros((0, 2)), Patches.read(patches)
    rasters = _rasters(image, resolution)
    images = [
        LabelledImage(
            raster,
            no_points,
            done.regions(raster.grid, raster.name, no_points, is_alone=len(rasters) == 1) if done else [],
        )
        for raster in rasters
    ]
    kept = [Square(each.raster, region, "earlier") for each in images for region in each.regions]
    labelled = (
        [] if labels is None else read_labels(labels, image=image, patches=patches, resolution=resolution)
    )
    start = first_model(labelled or images, size, model=model)
    if model is None and sum(len(each.points) + len(each.present) for each in labelled) >= FEWEST_LABELS:
        start = teach(labelled, start, effort=QUICK, seed=seed).model
    if done is None:
        complete = {each.raster.name: each.regions for each in known_ground(labelled, start)[0]}
        images = [replace(each, regions=complete.get(each.raster.name, [])) for each in images]
    rows = _rows([*kept, *propose_squares(images, start, squares, seed=seed)], rasters)
    if output is not None:
        inputs = [file for each in (*images, *labelled) for file in each.raster.files]
        inputs += [Path(path) for path in (labels, model) if isinstance(path, str | Path)]
        options: dict[str, Any] = {
            "layer": "squares",
            "style": outline_style("Polygon", colours_by=_STYLE),
            "inputs": inputs,
        }
        with LayerWriter(
            output, crs=rows.crs, geometry_type="Polygon", overwrite=overwrite, **options
        ) as writer:
            writer.write(rows)
            writer.finish(
                SuggestionRecord(squares={"size": [str(length) for length in start.size], "seed": seed})
            )
    return rows


def _rasters(image: Any, resolution: str | None) -> list[Raster]:
    """One mosaic or, for a folder that is not one, each of its images. All are closed until they are read."""
    sources = [image]
    if isinstance(image, str | Path) and is_folder(Path(image)):
        with suppress(InputError), open_raster(image, resolution=resolution) as raster:
            return [raster]
        sources = sorted(filter(is_image, Path(image).iterdir())) or sources
    rasters = []
    for source in sources:
        with open_raster(source, resolution=resolution) as raster:
            rasters.append(raster)
    if len({raster.grid.crs for raster in rasters}) > 1:
        raise InputError(
            f"The images in {image} are not all in one CRS, so one layer cannot hold their squares."
        )
    return rasters


def _rows(squares: Sequence[Square], rasters: Sequence[Raster]) -> geopandas.GeoDataFrame:
    def on_map(square: Square) -> shapely.Polygon:
        return shapely.transform(square.box, lambda xy: np.column_stack(square.raster.grid.to_map(*xy.T)))

    reasons = pandas.Series([square.reason for square in squares], dtype=str)
    columns = {"id": np.arange(len(squares)) + 1, "reason": reasons, "checked": reasons == "earlier"}
    if len(rasters) > 1:
        columns["image"] = pandas.Series([square.raster.name for square in squares], dtype=str)
    return geopandas.GeoDataFrame(columns, geometry=[*map(on_map, squares)], crs=rasters[0].grid.crs)
