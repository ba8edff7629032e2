"""What one file among many is, by its header and its name: imagery, a band, a raw frame or a by-product."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path

import numpy as np
import shapely
from rasterio.enums import MaskFlags

from geoppd.base.errors import InputError
from geoppd.raster import gdal
from geoppd.raster.bands import NAMES, canonical
from geoppd.raster.files import Dataset, has_own_mask, read_header
from geoppd.raster.grid import PHOTO_TRANSFORM
from geoppd.raster.source import Header

_ELEVATION_WORDS = {"dsm", "dtm", "dem", "chm", "ndsm", "elevation", "height", "heights", "mns", "mnt", "dgm"}
_ELEVATION_NODATA = (-9999, -32767, -32768)
_THERMAL_WORDS = {"thermal", "lwir", "tir", "ir", "temperature", "temp", "celsius", "kelvin", "flir"}
_PICTURE_WORDS = {"hillshade", "preview", "thumbnail", "thumb", "quicklook", "browse"}
_DERIVED_WORDS = {"ndvi", "ndre", "gndvi", "ndwi", "savi", "osavi", "evi", "lci", "vari", "mask", "udm"}
_SHORT_FORMS = {"re": "rededge", "lwir": "thermal", "panchro": "pan"}
_MAKER_TAGS = ("Software", "TIFFTAG_SOFTWARE", "COMMENT")
_DRONE_XMP = re.compile("drone-dji|drone-parrot|drone-skydio|Camera:(?:Yaw|BandName)|GPSLatitude")
# The wavelengths are those by which a ten-band camera tells its second set of bands from its first.
_BAND_IN_NAME = re.compile(
    r"(?<![a-z])(?:coastal|blue|green|yellow|red[ _-]?edge|red|near[ _-]?infrared|nir|swir|lwir|thermal|panchro|pan)"
    r"(?:-(?:444|531|650|705|740))?(?![a-z])|(?<![a-z\d])(?:re|[rgb]|(?:band[ _-]?|b)\d\d?)(?![a-z\d])"
)


@dataclass(frozen=True, eq=False)
class Piece:
    """A file that may be part of a mosaic."""

    path: Path
    header: Header
    has_mask: bool
    is_alpha_the_mask: bool
    """Whether GDAL masks by the alpha band, as it does only for some pixel types and numbers of bands."""
    is_lossy: bool
    is_frame: bool
    is_plot: bool

    @property
    def is_placed(self) -> bool:
        grid = self.header.grid
        return grid.bend is None and (grid.crs is not None or grid.transform != PHOTO_TRANSFORM)

    @property
    def has_one_band(self) -> bool:
        return len(self.header.labels) - self.header.labels.count("alpha") == 1

    @property
    def words(self) -> set[str]:
        """Those of its name and of its band's, and the last of its folder's."""
        return {*_words(self.path.stem), *_words(self.header.labels[0]), *_words(self.path.parent.name)[-1:]}


def read_piece(path: Path) -> Piece:
    name = str(path)
    with gdal.reading(name, strict_jpeg=False, among_many=True), gdal.open_dataset(name) as dataset:
        header = read_header(dataset, name, name)
        storage = f"{dataset.driver} {dataset.tags(ns='IMAGE_STRUCTURE').get('COMPRESSION')}"
        tags = dataset.tags()
        return Piece(
            path,
            header,
            has_mask=has_own_mask(dataset),
            is_alpha_the_mask=MaskFlags.alpha in dataset.mask_flag_enums[0],
            is_lossy=re.search("JP|WEBP|LERC|VRT", storage) is not None,
            is_frame=_is_frame(dataset),
            is_plot=any(
                tags.get(tag, "").lower().startswith(("geoppd", "matplotlib")) for tag in _MAKER_TAGS
            ),
        )


def is_raw_frame(path: Path) -> bool:
    """Whether a file is a photo straight from a drone's camera, which its neighbours overlap."""
    try:
        return read_piece(path.absolute()).is_frame
    except InputError:
        return False


def why_not_imagery(path: Path) -> str | None:
    """Why a file is not to be counted, whatever lies beside it. One that cannot be read gets no reason."""
    try:
        return _why_never_counted(read_piece(path.absolute()))
    except InputError:
        return None


def by_products(pieces: Sequence[Piece]) -> dict[Path, str]:
    """The files that are not to be counted, each with the reason.

    Temperatures and heights are stored alike, and plants can be counted in an index. So such files are left out
    only where another shows their ground.
    """
    reasons = {piece.path: reason for piece in pieces if (reason := _why_never_counted(piece))}
    placed = [piece for piece in pieces if piece.is_placed and piece.path not in reasons]
    doubts = {piece: reason for piece in placed if (reason := _why_doubtful(piece))}
    imagery = [piece for piece in placed if piece not in doubts]
    bands = [piece for piece in imagery if piece.has_one_band and _bands_in(piece.path.stem)]
    if not imagery or not (doubts or bands):
        return reasons
    tree = shapely.STRtree([_bounds(piece) for piece in imagery])
    for piece in (*doubts, *bands):
        centre = _bounds(piece).centroid
        for other in (imagery[index] for index in tree.query(centre)):
            if piece in doubts:
                reasons[piece.path] = doubts[piece]
            elif not other.has_one_band and piece.path.stem.startswith(other.path.stem):
                reasons[piece.path] = f"one band of the ground that {other.path.name} shows in colour"
    return reasons


def name_band_files(pieces: Sequence[Piece]) -> list[str | None]:
    """The band that each file holds, by its name or else its label. A word in all the names, such as the "red"
    of a place, tells nothing.
    """
    found = [_bands_in(piece.path.with_suffix("").as_posix()) for piece in pieces]
    shared = reduce(and_, map(Counter, found))
    bands: list[str | None] = []
    for piece, words in zip(pieces, found, strict=True):
        own, label = Counter(words) - shared, piece.header.labels[0]
        spelled = [word for word in words if word in own and word in NAMES] or list(own)
        bands.append(next(reversed(spelled or _bands_in(label)), None))
    return bands


def _bands_in(name: str) -> list[str]:
    """
    >>> _bands_in("Redcliff_r0_c1/result_RedEdge"), _bands_in("MS_G"), _bands_in("scene_B08")
    (['rededge'], ['green'], ['band 8'])
    """
    words = (_SHORT_FORMS.get(word) or canonical(word) for word in _BAND_IN_NAME.findall(name.lower()))
    return [re.sub(r"^b(?:and)?0?(?=\d)", "band ", word) for word in words]


def _why_never_counted(piece: Piece) -> str | None:
    if named := _PICTURE_WORDS.intersection(_words(piece.path.stem)):
        return f"named as a {min(named)}"
    if piece.is_plot:
        return "a picture or plot of results"
    if piece.has_one_band and piece.words & _ELEVATION_WORDS and not _is_named_imagery(piece):
        return "elevation model"
    return None


def _why_doubtful(piece: Piece) -> str | None:
    named = _DERIVED_WORDS.intersection(_words(piece.path.stem))
    if named and (piece.has_one_band or "udm" in named):
        return f"an index or mask ({min(named)}) of ground that another image shows"
    if piece.has_one_band and piece.header.nodata in _ELEVATION_NODATA and not _is_named_imagery(piece):
        return "elevation model"
    return None


def _is_named_imagery(piece: Piece) -> bool:
    """A single letter is too little: "dsm_b" is the second elevation model."""
    if piece.words & _ELEVATION_WORDS:
        return bool(piece.words & _THERMAL_WORDS)
    names = piece.path.stem, piece.path.parent.name, piece.header.labels[0]
    return bool(piece.words & _THERMAL_WORDS) or any(map(_bands_in, names))


def _is_frame(dataset: Dataset) -> bool:
    tags = dataset.tags() | dataset.tags(ns="EXIF")
    xmp = " ".join(dataset.tags(ns="xml:XMP").values())
    if "EXIF_GPSLatitude" not in tags and not _DRONE_XMP.search(xmp):
        return False
    # A frame can be placed roughly by a world file, but a mosaic has no one exposure.
    return dataset.transform.is_identity or "EXIF_ExposureTime" in tags


def _bounds(piece: Piece) -> shapely.Polygon:
    grid = piece.header.grid
    x, y = grid.to_map([0, grid.width, 0, grid.width], [0, 0, grid.height, grid.height])
    return shapely.box(np.min(x), np.min(y), np.max(x), np.max(y))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
