"""Everything that a user can set that bears on the result. How the work is shared out does not.

A field is an option's one declaration: its check, its flag, its key in a file, its column in a manifest, its part
in the fingerprint and its line in `help` all follow from it.
"""

# ruff: noqa: RUF009  (`_option` gives a field)
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from geoppd.base.checks import OVERLAPS, THRESHOLDS, check_choice, check_number, check_whole_number
from geoppd.base.errors import SettingError
from geoppd.base.units import ObjectSize, parse_length

if TYPE_CHECKING:
    from geoppd.vector.record import SurveyRecord

POLARITIES = ("auto", "bright", "dark")
EVIDENCES = ("auto", "contrast")
SOLVERS = ("auto", "lsa-tr", "greedy", "mbc", "mbc-bp", "mbd", "rjmcmc")
_CUT_SOLVERS = ("mbc", "mbc-bp")


class Option(NamedTuple):
    """A number within `limits`, one of `choices`, or else text, for which `takes` stands in the help."""

    help: str
    takes: str | None = None
    default: Any = None
    choices: Sequence[str] = ()
    limits: tuple[Any, Any] | None = None
    kind: type = str
    per_image: bool = True

    @property
    def is_file(self) -> bool:
        return self.takes in ("FILE", "LAYER")


def _option(help: str, takes: str | None = None, **facts: Any) -> Any:
    option = Option(help, takes, **facts)
    return field(default=option.default, metadata={"option": option})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `geoppd.detect`, checked as far as they can be without an image."""

    size: Sequence[str] | None = _option(
        "The narrowest width and longest length of an object, each with a unit: m, cm, mm or px.",
        "WIDTH LENGTH",
    )
    polarity: str | None = _option("Count only objects that look so against the ground.", choices=POLARITIES)
    model: Any = _option("A file from calibrate or train. It carries its size and classes.", "FILE")
    evidence: str = _option("The bundled network, or the papers' model.", default="auto", choices=EVIDENCES)
    bands: str | Sequence[int | str] | None = _option(
        "Bands to average, such as blue or 1,2 or nir,-red. By default all colours count.", "LIST"
    )
    resolution: str | None = _option("A pixel's size, such as 2cm, for an image that does not say.", "LENGTH")
    threshold: float | None = _option(
        "The evidence that an object needs. Lower finds more.", kind=float, limits=THRESHOLDS
    )
    max_overlap: float | None = _option(
        "The most that two objects may share, as a part of the smaller one.", kind=float, limits=OVERLAPS
    )
    overlap_cost: float = _option(
        "Energy paid for each unit of overlap below that limit.", default=0.0, kind=float, limits=(0, 1000)
    )
    solver: str = _option("How the best set is chosen.", default="auto", choices=SOLVERS)
    seed: int = _option("For solvers that draw random numbers.", default=0, kind=int, limits=(0, 2**63 - 1))
    geometry: str = _option(
        "An object's shape.", default="point", choices=("point", "ellipse"), per_image=False
    )
    crs: Any = _option("Reproject the objects, as in EPSG:4326.", "CRS", per_image=False)
    zones: Any = _option("Named polygons, in any CRS, to count within.", "LAYER")
    exclude: Any = _option("Polygons to leave out, such as rocks, surf or roosts.", "LAYER")
    zone_column: str | None = _option("The column that names the zones, if it has an unusual name.", "NAME")
    survey: SurveyRecord | None = field(default=None, compare=False)
    """The `METADATA`, which only passes through to the record."""

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def __post_init__(self) -> None:
        if self.size is not None:
            ObjectSize.parse(self.size)
        elif self.model is None:
            raise SettingError(
                "Give the size of the objects: their narrowest width and longest length, as in --size 25cm 45cm."
            )
        if self.resolution is not None:
            parse_length(self.resolution, "resolution")
        for name, option in OPTIONS.items():
            if (value := getattr(self, name)) is None and option.default is None:
                continue
            if option.choices:
                check_choice(name, value, option.choices)
            elif option.limits:
                (check_whole_number if option.kind is int else check_number)(name, value, *option.limits)
        if self.overlap_cost and self.solver in _CUT_SOLVERS:
            raise SettingError(
                f"solver {self.solver} cannot honour --overlap-cost, because its cut knows only a hard limit. "
                "Leave the cost out, or use another solver."
            )
        if self.zone_column is not None and self.zones is None:
            raise SettingError(f"zone_column {self.zone_column!r} names a column of the zones. Add --zones.")


OPTIONS: dict[str, Option] = {
    each.name: each.metadata["option"] for each in fields(Settings) if each.metadata
}

METADATA = {
    "taxon": Option("The scientific name of what was counted, such as Pygoscelis adeliae.", "NAME"),
    "counted": Option("What one object is, such as nests, adults or chicks.", "WHAT"),
    "site": Option("The name of the place.", "NAME"),
    "date": Option("The day of the survey, such as 2024-01-31.", "DATE"),
    "observer": Option("Who made the survey, with | between several.", "NAME"),
    "licence": Option("The terms on which the counts are shared: CC0, CC-BY or CC-BY-NC.", "NAME"),
}
