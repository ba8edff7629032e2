"""The table of count, density and share imaged for each zone."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas
import shapely
from affine import Affine
from pyproj import CRS

from geoppd.base.errors import GeoppdWarning
from geoppd.base.geodesy import is_on_earth, metres_per_unit
from geoppd.vector.record import ImageRecord
from geoppd.zones.placement import Zones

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
    def of_image(cls, image: ImageRecord, resolution: str | None) -> Self:
        """From the `image` of a result's record, and its setting `resolution`."""
        crs = CRS.from_wkt(image.crs) if image.crs else None
        transform = Affine(*image.transform)
        pixel_area = abs(transform.determinant)
        scale = math.prod(image.pixel_size_m or [math.nan]) / pixel_area
        is_photo = crs is None and transform == Affine.scale(1, -1)
        return cls(crs, is_photo, pixel_area, None if is_on_earth(crs) and resolution is None else scale)

    def scale(self, shapes: np.ndarray) -> np.ndarray:
        """Square metres to a square map unit, at the middle of each shape."""
        if self.fixed_scale is not None:
            return np.full(len(shapes), self.fixed_scale)
        middle = shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)
        (a, b), (c, d) = metres_per_unit(self.crs, middle).transpose(1, 2, 0)
        return np.abs(a * d - b * c)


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


def split_by_class(table: pandas.DataFrame, counts: np.ndarray, classes: Sequence[str]) -> pandas.DataFrame:
    """A `zone_table` with a row for each zone and class, from counts of shape (zones, classes)."""
    rows = table.loc[table.index.repeat(len(classes))].reset_index(drop=True)
    rows.insert(1, "class", list(classes) * len(table))
    whole, part = rows["count"].to_numpy(float, na_value=math.nan), counts.ravel()
    rows["density_per_ha"] = (rows["density_per_ha"] * part / np.maximum(whole, 1)).round(3)
    rows["count"] = pandas.Series(part, dtype="Int64").mask(np.isnan(whole))
    return rows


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
