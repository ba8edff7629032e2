"""A result as it is now, after any editing, with its zones."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely
from pyproj import CRS

from geoppd.base.destination import PathLike
from geoppd.base.wrapping import near
from geoppd.vector.layers import LayerSource, reproject, reproject_xy
from geoppd.vector.record import DetectionRecord, as_plain
from geoppd.vector.result import read_detections
from geoppd.vector.shapes import centres
from geoppd.vector.streaming import read_centres
from geoppd.zones.layers import ZoneLayer, read_exclusions, read_zones, stored_layers
from geoppd.zones.placement import Zones, place_zones
from geoppd.zones.table import Ground, warn_if_missed, zone_table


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
    detection: DetectionRecord | None

    @property
    def record(self) -> dict[str, Any] | None:
        return as_plain(self.detection)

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
    columns: Collection[str] | None = None,
) -> Survey:
    """Read a result with the zones and exclusions stored in it, or with others in their place.

    With `columns`, such as ["class", "score"], the objects have only those and no geometry. That is much quicker,
    and takes a tenth of the memory.
    """
    if columns is None:
        objects, record, footprint = read_detections(result)
        xy, crs = centres(objects), objects.crs
    else:
        objects, xy, crs, record, footprint = read_centres(result, columns)
    stored_zones, stored_exclusions = stored_layers(record)
    if record is None:
        ground = Ground(crs, is_photo=crs is None and len(xy) > 0 and bool(xy[:, 1].max() <= 0))
    else:
        ground = Ground.of_image(record.image, record.resolution)
    # Across 180 degrees, everything is brought to the image's side of the map.
    x = record.image.transform[2] if record else float(xy[0, 0]) if len(xy) else 0.0
    placed = place_zones(
        stored_zones if zones is None else read_zones(zones, zone_column),
        stored_exclusions if exclude is None else read_exclusions(exclude),
        ground.crs,
        ground.is_photo,
        near=x,
    )
    if footprint is not None:
        footprint = shapely.make_valid(reproject(footprint, crs, ground.crs, near=x), method="structure")
        if zones is not None or exclude is not None:
            footprint = placed.clip(footprint)
            warn_if_missed(placed, footprint, ground, str(result))
        if footprint.area < ground.pixel_area:  # A sliver from reprojection.
            footprint = shapely.MultiPolygon()
    xy = reproject_xy(xy, crs, ground.crs, near=x)
    counts, point, zone = placed.members(xy)
    if not counts.all():
        objects, xy = objects[counts].reset_index(drop=True), xy[counts]
        point = (np.cumsum(counts) - 1)[point]
    if columns is None:
        objects = _on_ground(objects, ground.crs, x)
        if placed.layer is not None:
            objects["zone"] = placed.label(point, zone)
    return Survey(objects, xy, int((~counts).sum()), footprint, placed, (point, zone), ground, record)


def _on_ground(objects: geopandas.GeoDataFrame, crs: CRS | None, x: float) -> geopandas.GeoDataFrame:
    if objects.crs is not None and crs is not None and objects.crs != crs:
        objects = objects.to_crs(crs)
    shapes = np.asarray(objects.geometry.array)
    if (brought := near(shapes, crs, x)) is shapes:
        return objects
    return objects.set_geometry(geopandas.GeoSeries(brought, crs=objects.crs, name=objects.geometry.name))
