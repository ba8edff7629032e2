"""Everything that a user can set that bears on the result. How the work is shared out does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from geoppd.base.checks import OVERLAPS, THRESHOLDS, check_choice, check_number, check_whole_number
from geoppd.base.errors import SettingError
from geoppd.base.units import ObjectSize, parse_length

POLARITIES = ("auto", "bright", "dark")
EVIDENCES = ("auto", "contrast")
SOLVERS = ("auto", "lsa-tr", "greedy", "mbc", "mbc-bp", "mbd", "rjmcmc")
_CUT_SOLVERS = ("mbc", "mbc-bp")
GEOMETRIES = ("point", "ellipse")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `geoppd.detect`, which describes them, checked as far as they can be without an image."""

    size: Sequence[str] | None = None
    polarity: str | None = None
    model: Any = None
    evidence: str = "auto"
    bands: str | Sequence[int | str] | None = None
    resolution: str | None = None
    threshold: float | None = None
    max_overlap: float | None = None
    overlap_cost: float = 0.0
    solver: str = "auto"
    seed: int = 0
    geometry: str = "point"
    crs: Any = None
    zones: Any = None
    exclude: Any = None
    zone_column: str | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            ObjectSize.parse(self.size)
        elif self.model is None:
            raise SettingError(
                "Give the size of the objects: their narrowest width and longest length, as in --size 25cm 45cm."
            )
        if self.resolution is not None:
            parse_length(self.resolution, "resolution")
        check_choice("polarity", self.polarity or "auto", POLARITIES)
        check_choice("evidence", self.evidence, EVIDENCES)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("geometry", self.geometry, GEOMETRIES)
        if self.threshold is not None:
            check_number("threshold", self.threshold, *THRESHOLDS)
        if self.max_overlap is not None:
            check_number("max_overlap", self.max_overlap, *OVERLAPS)
        check_number("overlap_cost", self.overlap_cost, 0, 1000)
        if self.overlap_cost and self.solver in _CUT_SOLVERS:
            raise SettingError(
                f"solver {self.solver} cannot honour --overlap-cost, because its cut knows only a hard limit. "
                "Leave the cost out, or use another solver."
            )
        check_whole_number("seed", self.seed, 0, 2**63 - 1)
        if self.zone_column is not None and self.zones is None:
            raise SettingError(f"zone_column {self.zone_column!r} names a column of the zones. Add --zones.")
