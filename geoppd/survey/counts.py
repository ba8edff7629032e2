"""`geoppd.count`: the table of count, density and share imaged for each zone."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import geopandas
import numpy as np
import pandas
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.destination import PathLike, check_destination
from geoppd.errors import GeoppdWarning, OutputError
from geoppd.geodesy import is_on_earth, metres_per_unit
from geoppd.survey.zone_layers import ZoneLayer, read_exclusions, read_zones, stored_layers
from geoppd.survey.zones import Zones, place_zones
from geoppd.tables import write_table
from geoppd.vector.layers import LayerSource, reproject
from geoppd.vector.record import of_detection
from geoppd.vector.result import read_detections, result_file
from geoppd.vector.shapes import centres

WHOLE_IMAGE = "all"
"""The name of the one row of a result that has no zones."""


@dataclass(frozen=True)
class Ground:
    """What a map's units mean.

    Attributes
    ----------
    crs
        The image's CRS.
    is_photo
        Whether the image has no georeferencing at all.
    pixel_area
        In map units, or 0 if unknown.
    fixed_scale
        Square metres to a square map unit, where that does not follow from a CRS on Earth. NaN if unknown.
    """

    crs: CRS | None
    is_photo: bool = False
    pixel_area: float = 0.0
    fixed_scale: float | None = None

    @classmethod
    def of_image(cls, image: dict[str, Any], resolution: str | None) -> Self:
        """From the `image` of a result's record, and its setting `resolution`."""
        crs = CRS.from_wkt(image["crs"]) if image.get("crs") else None
        transform = Affine(*image["transform"])
        pixel_area = abs(transform.determinant)
        scale = math.prod(image["pixel_size_m"] or [math.nan]) / pixel_area
        is_photo = crs is None and transform == Affine.scale(1, -1)
        return cls(crs, is_photo, pixel_area, None if is_on_earth(crs) and resolution is None else scale)

    def scale(self, shapes: np.ndarray) -> np.ndarray:
        """Square metres to a square map unit, at the middle of each shape."""
        if self.fixed_scale is not None:
            return np.full(len(shapes), self.fixed_scale)
        middle = shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)
        (a, b), (c, d) = metres_per_unit(self.crs, middle).transpose(1, 2, 0)
        return np.abs(a * d - b * c)


@dataclass(frozen=True, eq=False)
class Survey:
    """A result as it is now, after any editing, with its zones. All of it is in the image's CRS.

    Attributes
    ----------
    objects
        The rows that lie in the zones and outside the exclusions.
    xy
        Their centres, (n, 2), taken from their geometry.
    outside
        How many other rows the layer has.
    footprint
        The valid ground in the zones less the exclusions. None if the layer has lost its record.
    members
        Indexes into `objects` and into ``zones.names``: a pair for each zone that holds each object.
    """

    objects: geopandas.GeoDataFrame
    xy: np.ndarray
    outside: int
    footprint: shapely.Geometry | None
    zones: Zones
    members: tuple[np.ndarray, np.ndarray]
    ground: Ground
    record: dict[str, Any] | None

    @cached_property
    def table(self) -> pandas.DataFrame:
        """What `count` returns."""
        counts = np.bincount(self.members[1], minlength=len(self.zones.names))
        table = zone_table(self.zones, counts, len(self.objects), self.footprint, self.ground)
        table.attrs["geoppd"] = {"count": len(self.objects), "outside": self.outside}
        return table


def read_survey(
    result: PathLike,
    *,
    zones: LayerSource | ZoneLayer | None = None,
    exclude: LayerSource | ZoneLayer | None = None,
    zone_column: str | None = None,
) -> Survey:
    """Read a result with the zones and exclusions stored in it, or with others in their place."""
    objects, record, footprint = read_detections(result)
    record = of_detection(record)
    stored = stored_layers(record)
    if record is None:
        ground = Ground(objects.crs, is_photo=objects.crs is None and bool(objects.total_bounds[3] <= 0))
    else:
        ground = Ground.of_image(record["image"], record["settings"].get("resolution"))
    placed = place_zones(
        stored.get("zones") if zones is None else read_zones(zones, zone_column),
        stored.get("exclude") if exclude is None else read_exclusions(exclude),
        ground.crs,
        ground.is_photo,
    )
    if footprint is not None:
        footprint = shapely.make_valid(reproject(footprint, objects.crs, ground.crs))
        if zones is not None or exclude is not None:
            footprint = placed.clip(footprint)
            warn_if_missed(placed, footprint, ground, str(result))
        if footprint.area < ground.pixel_area:  # A sliver from reprojection.
            footprint = shapely.MultiPolygon()
    if objects.crs is not None and ground.crs is not None and objects.crs != ground.crs:
        objects = objects.to_crs(ground.crs)
    xy = centres(objects)
    counts, point, zone = placed.members(xy)
    if not counts.all():
        objects, xy = objects[counts].reset_index(drop=True), xy[counts]
    if placed.layer is not None:
        objects["zone"] = placed.label(point, zone)
    members = (np.cumsum(counts) - 1)[point], zone
    return Survey(objects, xy, int((~counts).sum()), footprint, placed, members, ground, record)


def count(
    result: PathLike,
    *,
    zones: LayerSource | None = None,
    exclude: LayerSource | None = None,
    zone_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> pandas.DataFrame:
    """Count a result's objects by zone, going by where they lie now, so that edits made in a GIS count.

    Parameters
    ----------
    result
        A layer that geoppd wrote, in any of its formats.
    zones, exclude
        Polygons in any CRS. By default, those that the detection was run with.
    zone_column
        The column that names the zones, if it has an unusual name.
    output, overwrite
        Also write the table as CSV, and whether that may replace a file.

    Returns
    -------
    pandas.DataFrame
        A row for each zone, or one called "all": `zone`, `count` (missing where nothing was imaged),
        `density_per_ha`, `share_imaged`, `area_m2` (imaged) and `zone_area_m2`. ``attrs["geoppd"]`` holds the
        total `count`, which takes an object in overlapping zones once, and the number `outside` the zones.
    """
    layer = None if zones is None else read_zones(zones, zone_column)
    exclusions = None if exclude is None else read_exclusions(exclude)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise OutputError(f"The table {output} is written as CSV: end its name in .csv.")
        drawn = [file for given in (layer, exclusions) if given is not None for file in given.files]
        check_destination(output, overwrite=overwrite, inputs=[result_file(result), *drawn])
    table = read_survey(result, zones=layer, exclude=exclusions).table
    if output is not None:
        write_table(output, table)
    return table


def zone_table(
    zones: Zones, counts: np.ndarray, total: int, footprint: shapely.Geometry | None, ground: Ground
) -> pandas.DataFrame:
    """The table of `count`, from the number of objects in each zone and the ground that was surveyed."""
    if zones.layer is None:
        names, counts, whole = [WHOLE_IMAGE], np.array([total]), np.array([math.nan])
        imaged = np.array([math.nan if footprint is None else footprint.area])
        scale = ground.scale(np.array([footprint]))
    else:
        names, whole, scale = zones.names, zones.areas, ground.scale(zones.shapes)
        imaged = np.full(len(names), math.nan) if footprint is None else zones.areas_within(footprint)
        if (repeats := counts.sum() - total) > 0:
            warnings.warn(
                f"Zones of {zones.layer} overlap, and each counts all that it holds, so their counts add up to "
                f"{repeats:,} more than the total.",
                GeoppdWarning,
                stacklevel=2,
            )
    # Less than a pixel is a sliver from reprojection.
    imaged[imaged < ground.pixel_area] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        density = np.where(imaged > 0, counts / (imaged * scale) * 10_000, math.nan)
        share = np.where(imaged == 0, 0, np.minimum(imaged / whole, 1))
    return pandas.DataFrame(
        {
            "zone": names,
            "count": pandas.Series(counts, dtype="Int64").mask((imaged == 0) & (counts == 0)),
            "density_per_ha": density.round(3),
            "share_imaged": share.round(6),
            "area_m2": (imaged * scale).round(3),
            "zone_area_m2": (whole * scale).round(3),
        }
    )


def table_path(layer: Path) -> Path:
    """Where a detection with zones writes its table."""
    return layer.with_name(layer.name + ".zones.csv")


def table_rows(table: pandas.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON holds it, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def warn_if_missed(zones: Zones, footprint: shapely.Geometry, ground: Ground, image: str) -> None:
    """Zones that all miss an image are as often in the wrong CRS as of another site."""
    if zones.layer is not None and footprint.area <= ground.pixel_area:
        warnings.warn(
            f"No zone of {zones.layer} covers any surveyed ground of {image}, so nothing was counted. "
            "If one should, check the CRS of both.",
            GeoppdWarning,
            stacklevel=2,
        )
