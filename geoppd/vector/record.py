"""What a layer says about itself: how it was made, its columns, and the area that was surveyed."""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from geoppd._version import __version__
from geoppd.base.errors import InputError

FORMAT_VERSION = 2
SIDECAR_SUFFIX = ".geoppd.json"


class ImageRecord(Struct, frozen=True, omit_defaults=True):
    name: str
    path: str | None
    width: int
    height: int
    bands: list[str]
    crs: str | None
    transform: list[float]
    pixel_size_m: list[float] | None
    bend: list[list[list[float]]] | None = None


class Rates(Struct, frozen=True):
    precision: float
    recall: float
    f1: float
    count_error: float


class Fitting(Struct, frozen=True, omit_defaults=True):
    """What a model's file says of how it fared. See `geoppd.fitting.fit.Fit`."""

    labels: int | None = None
    validation: dict[str, Rates] = {}
    learned_share: float | None = None
    class_accuracy: float | None = None
    checked: dict[str, str] = {}
    """The patches of corrected results that it learned from: see `geoppd.labels.history`."""


class ModelRecord(Struct, frozen=True, omit_defaults=True):
    name: str
    sha256: str
    fitting: Fitting | None = None


class Summary(Struct, frozen=True):
    """The count, and what was used to reach it. The table of `zones` is returned, and not stored."""

    count: int
    area_m2: float | None
    valid_share: float
    model: ModelRecord | None
    size: list[str]
    polarity: str
    evidence: str
    band_weights: dict[str, float]
    threshold: float
    max_overlap: float
    solver: str
    energy: float
    optimal_share: float | None
    seconds: float
    seam_seconds: float
    resumed_tiles: int
    classes: dict[str, int] | None = None
    doubt: str | None = None
    zones: list[dict[str, Any]] | UnsetType = UNSET


class ZonesRecord(Struct, frozen=True):
    """Zones or exclusions. The shapes are one geometry collection, as WKB in base64."""

    source: str
    names: list[str]
    crs: str | None
    wkb: str


class SurveyRecord(Struct, frozen=True, omit_defaults=True):
    """What the user said of a survey. `date` is YYYY-MM-DD or YYYY, and " | " stands between observers."""

    taxon: str | None = None
    counted: str | None = None
    site: str | None = None
    date: str | None = None
    observer: str | None = None
    licence: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return msgspec.to_builtins(self)


NO_SURVEY = SurveyRecord()


class DetectionRecord(Struct, frozen=True, omit_defaults=True):
    version: str
    image: ImageRecord
    settings: dict[str, Any]
    model_sha256: str | None
    summary: Summary
    zones: ZonesRecord | None = None
    exclude: ZonesRecord | None = None
    libraries: dict[str, str] | None = None
    survey: SurveyRecord = NO_SURVEY

    @property
    def resolution(self) -> str | None:
        return self.settings.get("resolution")


class SelectionRecord(Struct, frozen=True, kw_only=True):
    version: str = __version__
    source: str
    settings: dict[str, Any]
    summary: dict[str, int | float]


class EvaluationRecord(Struct, frozen=True, kw_only=True):
    version: str = __version__
    evaluation: dict[str, Any]


class AuditRecord(Struct, frozen=True, kw_only=True):
    version: str = __version__
    image: dict[str, Any] = {}
    audit: dict[str, Any]


class SuggestionRecord(Struct, frozen=True, kw_only=True):
    version: str = __version__
    squares: dict[str, Any]


class TrackingRecord(Struct, frozen=True, kw_only=True):
    version: str = __version__
    tracking: dict[str, Any]


type Record = (
    DetectionRecord | SelectionRecord | EvaluationRecord | AuditRecord | SuggestionRecord | TrackingRecord
)
# The JSON does not name its kind, but each of these has a key that no other has.
_KINDS: dict[str, Any] = {
    "audit": AuditRecord,
    "evaluation": EvaluationRecord,
    "source": SelectionRecord,
    "squares": SuggestionRecord,
    "tracking": TrackingRecord,
}


class Area(Struct, frozen=True):
    crs: str | None
    wkt: str


class PackedRows(Struct, frozen=True):
    """Objects as they were written: see `geoppd.vector.originals`."""

    rows: Annotated[int, Meta(ge=1, le=1 << 20)]
    classes: list[str]
    data: str


class Description[R](Struct, frozen=True):
    """The JSON object that is stored with a layer. `columns` maps each column's name to its Arrow type.

    Format 1 lacks the checksums of the layer and of its table of zones, and the original objects.
    """

    format_version: int
    record: R
    crs: str | None
    columns: dict[str, str]
    footprint: Area | None = None
    seal: str | None = None
    table_seal: str | None = None
    originals: list[PackedRows] | None = None


def sidecar_path(path: Path) -> Path:
    """Named after the whole file name, so that nests.shp and nests.csv each have their own."""
    return path.with_name(path.name + SIDECAR_SUFFIX)


def table_path(layer: Path) -> Path:
    """Where a detection with zones writes its table."""
    return layer.with_name(layer.name + ".zones.csv")


def of_frame(frame: Any) -> DetectionRecord | None:
    """The record that `detect` attached to a data frame."""
    try:
        return msgspec.convert(getattr(frame, "attrs", {}).get("geoppd"), DetectionRecord)
    except msgspec.ValidationError:
        return None


def as_plain(value: Any) -> Any:
    """Dicts and lists, with NumPy values as numbers, and paths and the like as text."""
    return msgspec.to_builtins(value, enc_hook=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(as_plain(value), indent=indent)


def parse(text: str | bytes, path: Path) -> Description[Record]:
    """Read a description, refusing a newer format. `path` is named in messages."""
    try:
        stored = json.loads(text)
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} is in result format {version}, and this geoppd reads up to {FORMAT_VERSION}. "
                "Upgrade geoppd."
            )
        kind = next((kind for key, kind in _KINDS.items() if key in stored["record"]), DetectionRecord)
        return msgspec.convert(stored, Description[kind])  # type: ignore[valid-type]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The record in {path} is damaged ({error!r}). Run the detection again.") from error
