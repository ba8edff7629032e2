"""What the page may ask to change. Reading a request into these types is also what checks it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

MOST_AT_ONCE = 100_000
MOST_VERTICES = 20_000

type Id = Annotated[int, Meta(ge=0, le=2**53)]
type Ids = Annotated[list[Id], Meta(max_length=MOST_AT_ONCE)]
type Pixel = Annotated[float, Meta(ge=-1e8, le=1e8)]
type Points = Annotated[list[tuple[Pixel, Pixel]], Meta(min_length=1, max_length=MOST_AT_ONCE)]
type Outline = Annotated[list[tuple[Pixel, Pixel]], Meta(min_length=3, max_length=MOST_VERTICES)]
type Name = Annotated[str, Meta(max_length=80)]
type Positive = Annotated[float, Meta(gt=0, le=1e6)]


class _Edit(Struct, tag_field="op", rename={"kind_id": "class"}):
    pass


class Add(_Edit, tag="add"):
    image: Id
    points: Points
    kind_id: Id | None = None
    preview: bool = False


class Move(_Edit, tag="move"):
    ids: Ids
    dx: Pixel
    dy: Pixel


class Delete(_Edit, tag="delete"):
    ids: Ids


class Accept(_Edit, tag="accept"):
    ids: Ids


class Reclassify(_Edit, tag="reclassify"):
    ids: Ids
    kind_id: Id


class Decide(_Edit, tag="decide"):
    accept: Ids = []
    reject: Ids = []


class Lasso(_Edit, tag="lasso"):
    image: Id
    polygon: Outline
    action: Literal["delete", "accept", "reclassify"]
    kind_id: Id | None = None
    preview: bool = False


class JudgeSquare(_Edit, tag="square"):
    id: Id
    verdict: Literal["confirm", "empty", "skip"]
    model: Id | None = None


class DrawSquare(_Edit, tag="draw_square"):
    image: Id
    box: tuple[Pixel, Pixel, Pixel, Pixel]


class SetThreshold(_Edit, tag="threshold"):
    value: Annotated[float, Meta(ge=0, le=1)] | None


class SetSize(_Edit, tag="size"):
    width: Positive
    length: Positive
    unit: Literal["px", "m"]


class SetClass(_Edit, tag="class"):
    id: Id | None = None
    name: Name | None = None
    colour: Annotated[str, Meta(pattern=r"\A#[0-9a-fA-F]{6}\Z")] | None = None


class RemoveClass(_Edit, tag="remove_class"):
    id: Id


class AddZone(_Edit, tag="zone"):
    image: Id
    polygon: Outline
    kind: Literal["zone", "exclusion"] = "zone"
    name: Name | None = None


class ChangeZone(_Edit, tag="change_zone"):
    id: Id
    name: Name | None = None
    polygon: Outline | None = None


class RemoveZone(_Edit, tag="remove_zone"):
    id: Id


class Click(Struct):
    x: Pixel
    y: Pixel
    kind_id: Id | None = field(default=None, name="class")


class CountQuadrat(_Edit, tag="quadrat"):
    number: Id
    clicks: Annotated[list[Click], Meta(max_length=MOST_AT_ONCE)]
    done: bool


type ObjectEdit = Add | Move | Delete | Accept | Reclassify | Decide | Lasso | JudgeSquare
type SettingEdit = (
    DrawSquare
    | SetThreshold
    | SetSize
    | SetClass
    | RemoveClass
    | AddZone
    | ChangeZone
    | RemoveZone
    | CountQuadrat
)
type Edit = ObjectEdit | SettingEdit
