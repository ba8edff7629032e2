"""All that a review remembers. A fact is known by its type and `id`, and places are in an image's pixels."""

from functools import cached_property
from typing import Any, Literal

import shapely
from msgspec import Struct

from geoppd.vector.record import DetectionRecord

type Point = tuple[float, float]
type Box = tuple[float, float, float, float]
type Polygons = list[list[list[Point]]]
"""The coordinates of a multipolygon, as in GeoJSON."""


class Fact(Struct, frozen=True, tag=True, omit_defaults=True):
    id: int


class Source(Fact, frozen=True):
    """What was opened, and its name in the files that are written."""

    path: str
    name: str


class Image(Fact, frozen=True):
    """All that is needed of an image without its file.

    `output` is its result within the review's folder. `stamp` changes when its files are touched, and `pixels` when
    a sample of them does. The last three are as for a batch's `Entry`.
    """

    name: str
    path: str
    output: str
    width: int
    height: int
    transform: list[float]
    pixel_size: float | None
    crs_name: str | None
    stamp: str
    pixels: int
    crs: str | None = None
    bend: list[list[list[float]]] | None = None
    resolution: str | None = None
    survey: dict[str, str] = {}
    frame: list[float] | None = None
    members: dict[str, str] = {}


class Kind(Fact, frozen=True):
    """A class of objects."""

    name: str
    colour: str


class Mark(Fact, frozen=True):
    """What a person said of one place. It hides the detections there, whichever model made them.

    A "kept" object was not judged: it is a detection that a mark beside it would otherwise have hidden.
    A mark that was made on a detection has that `origin`, and its ellipse.
    """

    image: int
    x: float
    y: float
    status: Literal["added", "confirmed", "kept", "deleted"]
    kind: int = 0
    origin: Point | None = None
    length: float = 0.0
    width: float = 0.0
    angle: float = 0.0


class Square(Fact, frozen=True):
    """Once it is checked, its marks are all its objects."""

    image: int
    box: Box
    reason: str
    status: Literal["open", "checked", "skipped"] = "open"


class Zone(Fact, frozen=True, dict=True):
    image: int
    name: str
    kind: Literal["zone", "exclusion"]
    polygons: Polygons

    @cached_property
    def shape(self) -> shapely.MultiPolygon:
        return shape_of(self.polygons)


class Size(Fact, frozen=True):
    """The objects' size as the person gave it."""

    lengths: tuple[str, str]


class Threshold(Fact, frozen=True):
    """The least confidence that counts, and the newest model when it was set. It lapses with that model."""

    value: float
    model: int


class Detector(Fact, frozen=True):
    """A model, in the order of their making.

    Attributes
    ----------
    kind
        "given" for the one that made a result that was opened, and "lost" if its file was not found.
    options, file
        The settings of `detect`, and the name of any model file.
    threshold, most_confidence
        The model's own threshold, at which confidence is a half, and the confidence of the strongest evidence.
    kinds
        The id of each of its classes, by the name that it has in the model.
    lesson
        A digest of the checked squares and the size that it was taught from.
    """

    kind: Literal["default", "taught", "given", "lost"]
    options: dict[str, Any]
    size: tuple[str, str]
    threshold: float
    most_confidence: float
    file: str | None = None
    kinds: dict[str, int] = {}
    labels: int = 0
    lesson: str = ""
    accuracy: dict[str, Any] | None = None
    warning: str | None = None


class Count(Fact, frozen=True):
    """The detections in the whole of the image with this id, which `file` holds.

    They reach down to `least_confidence`. A result that was opened `is_partial` if it had zones or exclusions.
    """

    detector: int
    file: str
    record: DetectionRecord
    least_confidence: float
    is_partial: bool = False


class Taken(Fact, frozen=True):
    """The stamp of the opened result of the image with this id, when it was last read."""

    stamp: str


class Quadrat(Struct, frozen=True):
    number: int
    image: int
    polygons: Polygons


class Audit(Fact, frozen=True):
    """A sample, with the name that each class had and a digest of the objects when it was drawn."""

    quadrats: list[Quadrat]
    names: dict[int, str]
    objects: str


class Clicks(Fact, frozen=True):
    """The x, y and class of each object that a person found in a quadrat."""

    audit: int
    quadrat: int
    points: list[tuple[float, float, int]]
    is_done: bool


class Form(Fact, frozen=True):
    """What was last typed for a Darwin Core Archive."""

    values: dict[str, str]


type AnyFact = (
    Source
    | Image
    | Kind
    | Mark
    | Square
    | Zone
    | Size
    | Threshold
    | Detector
    | Count
    | Taken
    | Audit
    | Clicks
    | Form
)


def shape_of(polygons: Polygons) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons])


def coordinates_of(shape: shapely.Geometry) -> Polygons:
    return [
        [list(map(tuple, shapely.get_coordinates(ring).tolist())) for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shape)
    ]
