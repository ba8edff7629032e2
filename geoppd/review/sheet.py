"""One image's objects: the person's marks, and the detections that those leave standing."""

import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from affine import Affine
from msgspec.json import encode
from pyproj import CRS

from geoppd.base.errors import InputError
from geoppd.base.units import parse_length
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.review.facts import Image, Mark, Square, Zone
from geoppd.review.journal import Change
from geoppd.review.layer import Layer, Members
from geoppd.review.spots import marks_as_spots

if TYPE_CHECKING:
    from geoppd.zones.placement import Zones

_FEW_SHAPES = 200
_crs = cache(CRS.from_wkt)


class Totals(NamedTuple):
    """Counts by the id of a class, in all and in each zone by name; and how many objects lie on other ground."""

    by_kind: Counter[int]
    by_zone: dict[str, Counter[int]]
    outside: int


def open_image(image: Image) -> Raster:
    return open_raster(image.path, resolution=image.resolution)


def on_map(shapes: np.ndarray, grid: PixelGrid) -> np.ndarray:
    return shapely.transform(shapes, lambda xy: np.column_stack(grid.to_map(*xy.T)))


class Sheet:
    """The image of a review, with all that lies on it.

    Attributes
    ----------
    marked, mark_ids
        The marks that are objects, as a layer, and the mark of each row. One that was changed has a hidden row.
    count, preview
        The detections in the whole image, and those of the newest model where the person has looked.
    checksum
        Of its marks, checked squares and zones.
    """

    def __init__(self, image: Image) -> None:
        self.image = image
        self.marks: dict[int, Mark] = {}
        self.checked: dict[int, Square] = {}
        self.zones: dict[int, Zone] = {}
        self.checksum = 0
        self.statuses: Counter[str] = Counter()
        self.marked, self.mark_ids = Layer(), list[int]()
        self.count: Layer | None = None
        self.preview: Layer | None = None
        self._rows: dict[int, int] = {}
        self._totals: tuple[float, Totals] | None = None

    @cached_property
    def grid(self) -> PixelGrid:
        image, crs = self.image, _crs(self.image.crs) if self.image.crs else None
        resolution = parse_length(image.resolution, "resolution").value if image.resolution else None
        return PixelGrid(
            image.width, image.height, Affine(*image.transform), crs, resolution, bend=image.bend
        )

    @cached_property
    def placed(self) -> Zones:
        """The zones and exclusions on the image's map. Polygons that share a name are one zone."""
        from geoppd.zones.layers import ZoneLayer  # GeoPandas takes a while to import.
        from geoppd.zones.placement import Zones

        named: dict[str, list[shapely.Geometry]] = {}
        zones = sorted(self.zones.values(), key=lambda zone: zone.id)
        for zone in zones:
            if zone.kind == "zone":
                named.setdefault(zone.name, []).append(zone.shape)
        shapes = list(map(shapely.union_all, named.values()))
        excluded = [zone.shape for zone in zones if zone.kind == "exclusion"]
        grid = self.grid
        layers = (
            ZoneLayer(names, on_map(np.array(own), grid), grid.crs, source) if own else None
            for names, own, source in ((list(named), shapes, "zones.gpkg"), ([], excluded, "exclusions.gpkg"))
        )
        return Zones(next(layers), next(layers), grid.crs, near=grid.transform.c)

    @property
    def members(self) -> Members | None:
        return self._members if self.zones else None

    def _members(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Only the points near a shape are tested, so that a small exclusion is quick among millions."""
        shapes = [zone.shape for zone in self.zones.values()]
        boxes = shapely.bounds(shapes) if len(shapes) <= _FEW_SHAPES else [shapely.total_bounds(shapes)]
        (x, y), is_near = np.ascontiguousarray(xy.T), np.zeros(len(xy), bool)
        # Control points bend a zone's straight edges.
        for left, top, right, bottom in np.add(
            boxes, np.array([-1, -1, 1, 1]) * (np.inf if self.grid.bend else 1)
        ):
            is_near |= (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        near, counts = np.flatnonzero(is_near), np.full(len(xy), self.placed.layer is None)
        counts[near], point, zone = self.placed.members(np.column_stack(self.grid.to_map(x[near], y[near])))
        return counts, near[point], zone

    @property
    def detections(self) -> list[Layer]:
        return [layer for layer in (self.count, self.preview) if layer is not None]

    def take(self, change: Change) -> None:
        """Follow a change in this image's marks, squares and zones."""
        self._totals = None
        for facts, sign in zip(change, (-1, 1), strict=True):
            marks = [fact for fact in facts if isinstance(fact, Mark)]
            squares = [fact for fact in facts if isinstance(fact, Square) and fact.status == "checked"]
            zones = [fact for fact in facts if isinstance(fact, Zone)]
            for table, own in ((self.marks, marks), (self.checked, squares), (self.zones, zones)):
                for fact in own:
                    if sign > 0:
                        table[fact.id] = fact  # type: ignore[assignment]
                    else:
                        del table[fact.id]
            (self.statuses.update if sign > 0 else self.statuses.subtract)(mark.status for mark in marks)
            self.checksum += sign * sum(zlib.crc32(encode(fact)) for fact in (*marks, *squares, *zones))
            for layer in self.detections:
                _hide(layer, marks, squares, sign)
        if any(isinstance(fact, Zone) for facts in change for fact in facts):
            vars(self).pop("placed", None)
            for layer in (self.marked, *self.detections):
                layer.place(self.members)
        gone, new = ([f for f in facts if isinstance(f, Mark) and f.status != "deleted"] for facts in change)
        self.marked.hidden[[self._rows.pop(mark.id) for mark in gone]] = 1
        self._rows |= {mark.id: row for row, mark in enumerate(new, len(self.mark_ids))}
        self.mark_ids += [mark.id for mark in new]
        self.marked.extend(marks_as_spots(new), self.members)

    def set_count(self, spots: np.ndarray) -> None:
        self.count, self._totals = self._with(Layer(), spots), None
        self.count.index  # noqa: B018  So that the first edit does not wait for it.

    def add_preview(self, spots: np.ndarray) -> None:
        self.preview = self._with(self.preview or Layer(), spots)

    def _with(self, layer: Layer, spots: np.ndarray) -> Layer:
        layer.extend(spots, self.members)
        layer.hidden[:] = 0
        _hide(layer, list(self.marks.values()), list(self.checked.values()), 1)
        return layer

    def totals(self, threshold: float) -> Totals:
        if self._totals is None or self._totals[0] != threshold:
            self._totals = threshold, self._add_up(threshold)
        return self._totals[1]

    def _add_up(self, threshold: float) -> Totals:
        names = self.placed.names if self.zones else []
        by_kind, by_zone, outside = Counter[int](), {name: Counter[int]() for name in names}, 0
        for layer in filter(None, (self.marked, self.count)):
            shown, kinds = layer.shown(threshold), layer.spots["kind"]
            counts = np.bincount(kinds[shown & layer.is_inside])
            by_kind.update(dict(enumerate(counts.tolist())))
            outside += int(np.count_nonzero(shown) - counts.sum())
            row, zone = layer.pairs.compress(shown[layer.pairs[0]], axis=1)
            table = np.bincount(zone * len(counts) + kinds[row], minlength=len(names) * len(counts))
            for name, own in zip(names, table.reshape(len(names), len(counts)).tolist(), strict=True):
                by_zone[name].update(dict(enumerate(own)))
        return Totals(by_kind, by_zone, outside)

    def check_on_image(self, x: np.ndarray, y: np.ndarray) -> None:
        if not ((x >= 0) & (x <= self.image.width) & (y >= 0) & (y <= self.image.height)).all():
            raise InputError("That lies off the image.")


def _hide(layer: Layer, marks: Sequence[Mark], squares: Sequence[Square], sign: int) -> None:
    np.add.at(layer.hidden, layer.under(marks), sign)
    for square in squares:
        layer.hidden[layer.within(square.box)] += sign
