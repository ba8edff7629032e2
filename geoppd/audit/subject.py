"""What is audited: one result with its zones, or a batch's results with their sites."""

import warnings
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import shapely
from pyproj import CRS

from geoppd.audit.marks import Marks, doubts
from geoppd.audit.site import Site, points_inside
from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.presence import is_file
from geoppd.base.tables import read_table
from geoppd.labels.classes import class_key
from geoppd.vector.layers import reproject
from geoppd.vector.result import result_file
from geoppd.vector.shapes import points_in

_MOST_SHARED = 0.02
"""Images that share more of their ground than this are not added up."""


class Subject:
    """The results, and the parts that get an estimate of their own.

    Attributes
    ----------
    images
        The name of each site's image in a batch, and None for one result.
    parts
        What to call each zone, or each site and date of a batch.
    """

    def __init__(self, result: PathLike) -> None:
        self.name, path = str(result), result_file(result)
        self.images: list[str] | None = None
        self.parts: list[dict[str, Any]]
        if path.is_dir():
            self._read_batch(path)
        else:
            self.sites = [Site(result)]
            self.parts = [{"zone": name} for name in self.sites[0].map_zones.names]
        if all(site.footprint.area == 0 for site in self.sites):
            raise InputError(f"{result} covers no surveyed ground, so there is nothing to audit.")

    def _read_batch(self, root: Path) -> None:
        done = _counted_images(root)
        if frames := int((~done["in_total"]).sum()):
            reason = f"{frames:,} of the images of {root} are raw frames that overlap, so they have no total"
            if frames == len(done):
                raise InputError(
                    f"{reason}. Audit one frame's result, or make a mosaic of them and count that."
                )
            warnings.warn(f"{reason}, and the audit leaves them out.", GeoppdWarning, stacklevel=4)
        done = done[done["in_total"]].sort_values(["site", "date", "image"])
        done = done.assign(result=[Site(root / output) for output in done["output"]])
        done = done.loc[np.array([site.footprint.area > 0 for site in done["result"]], bool)]
        self.sites, self.images, self.parts = list(done["result"]), list(done["image"]), []
        self._part_of: list[int] = []
        for (site, date), rows in done.groupby(["site", "date"], sort=False):
            is_split = _share_ground(list(rows["result"]))
            for image in rows["image"] if is_split else [None]:
                self._part_of += [len(self.parts)] * (1 if is_split else len(rows))
                self.parts.append({"site": site, "date": date, "image": image})

    @property
    def is_batch(self) -> bool:
        return self.images is not None

    @property
    def images_meet(self) -> bool:
        """Whether a place in the quadrats' layer can lie on two images."""
        return sum(site.crs is None for site in self.sites) > 1 or _share_ground(self.sites)

    @cached_property
    def crs(self) -> CRS | None:
        """Of the quadrats' layer."""
        return _common_crs(self.sites)

    @cached_property
    def _classes(self) -> list[Any]:
        return [site.classes for site in self.sites]

    @property
    def classes(self) -> list[str]:
        """Empty unless every result has classes."""
        if any(each is None for each in self._classes):
            return []
        return _distinct(name for each in self._classes for name in each.categories)

    @cached_property
    def _doubts(self) -> list[np.ndarray]:
        """Scores are compared across a batch, so that an image with only poor ones is doubted."""
        scores = [site.scores for site in self.sites]
        return np.split(doubts(np.concatenate(scores)), np.cumsum(list(map(len, scores))))

    def marks(
        self, number: int, names: Sequence[str], weak: np.ndarray | None = None, rows: slice = slice(None)
    ) -> Marks:
        """Of some `rows` of a site, by the classes of these `names`. An object of any other counts as the first."""
        xy, own = self.sites[number].xy[rows], self._classes[number]
        flags = np.tile(np.arange(max(len(names), 1)) == 0, (len(xy), 1))
        if own is not None and len(xy):
            places = {class_key(name): place for place, name in enumerate(names)}
            index = np.array([places.get(class_key(name), 0) for name in own.categories])
            flags = (index[:, None] == np.arange(flags.shape[1]))[own.codes[rows]]
        return Marks.of(xy, self._doubts[number][rows], flags, weak)

    def members(self, number: int, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indexes of each pair of a part and a point in it, for points on the plane of a site."""
        if self.is_batch:
            return np.full(len(xy), self._part_of[number]), np.arange(len(xy))
        return points_in(self.sites[number].zones, xy)

    def strata(self, number: int, xy: np.ndarray) -> np.ndarray:
        """A code for each point, which is the same for those that lie in the same parts."""
        return stratum_codes(*self.members(number, xy), len(xy))

    def strata_of(self, site: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The code of each quadrat, given the index of its site."""
        codes = np.zeros(len(shapes), np.uint64)
        for number in np.unique(site):
            codes[site == number] = self.strata(number, points_inside(shapes[site == number]))
        return codes

    @property
    def checksum(self) -> int:
        """Changes when an object is added, moved, deleted or given another class."""
        return zlib.crc32(repr([site.checksum for site in self.sites]).encode(), self._class_checksum())

    def _class_checksum(self) -> int:
        return sum(zlib.crc32(each.codes.tobytes()) for each in self._classes if each is not None) % 2**32


def stratum_codes(part: np.ndarray, point: np.ndarray, points: int) -> np.ndarray:
    """`Subject.strata`, from the pairs of `Subject.members`."""
    codes = np.zeros(points, np.uint64)
    np.add.at(codes, point, pandas.util.hash_array(part + 1))
    return codes


def _counted_images(root: Path) -> pandas.DataFrame:
    """The rows of a batch's summary that have a result."""
    if not is_file(path := root / "summary.csv"):
        raise InputError(
            f"{root} does not hold a batch's summary.csv. Give the folder that `geoppd batch` wrote, once it has "
            "finished, or give one result."
        )
    columns = ["image", "status", "site", "date", "output"]
    table = read_table(path, needs=[columns])
    rows = pandas.DataFrame({name: table.text(name).tolist() for name in columns}, dtype=str)
    rows["in_total"] = table.flags("in_total") if table.has("in_total") else True
    return rows[rows["status"].str.lower() == "ok"]


def _share_ground(sites: Sequence[Site]) -> bool:
    """Whether any two show much of the same ground. Photos with no position are taken to be of separate ground."""
    placed = [site for site in sites if site.crs is not None]
    if len(placed) < 2:
        return False
    crs = _common_crs(placed)
    grounds = shapely.make_valid([reproject(site.map_footprint, site.crs, crs) for site in placed])
    a, b = shapely.STRtree(grounds).query(grounds, "intersects")
    a, b = grounds[a[a < b]], grounds[b[a < b]]
    smaller = np.minimum(shapely.area(a), shapely.area(b))
    return bool((shapely.area(shapely.intersection(a, b)) > _MOST_SHARED * smaller).any())


def _common_crs(sites: Sequence[Site]) -> CRS | None:
    """With None, each image keeps its own coordinates."""
    if all(site.crs == sites[0].crs for site in sites):
        return sites[0].crs
    return CRS(4326) if all(site.crs is not None and site.crs.geodetic_crs for site in sites) else None


def _distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(class_key(name), name)
    return list(first.values())
