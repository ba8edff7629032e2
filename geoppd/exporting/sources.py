"""The results to export, each with its metadata: one layer, or those of a batch."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas

from geoppd.base.destination import PathLike
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.tables import fold
from geoppd.detection.settings import METADATA
from geoppd.raster.mosaic import FRAMES_ADVICE
from geoppd.results.classes import classes_of, regrouped
from geoppd.results.survey import Survey, read_survey
from geoppd.survey.metadata import layered
from geoppd.survey.shared_ground import Layer
from geoppd.survey.tables import read_batch
from geoppd.survey.totals import in_total, layers_of
from geoppd.vector.record import DetectionRecord, SurveyRecord
from geoppd.vector.result import read_record, result_file
from geoppd.zones.layers import ZoneLayer

NO_CLASS = ""


@dataclass(frozen=True, eq=False)
class Source:
    """`image` and `listed`, its site and date, are as a batch's tables have them. `lacks_images` if some failed."""

    layer: Layer
    survey: SurveyRecord
    image: str = ""
    listed: tuple[str, str] = ("", "")
    lacks_images: bool = False


def sources_of(result: PathLike, given: SurveyRecord) -> list[Source]:
    if (root := result_file(result)).is_dir():
        return _of_batch(root, given)
    stored = record.survey.given if isinstance(record := read_record(result), DetectionRecord) else {}
    return [Source(Layer(Path(result), []), SurveyRecord(**stored | given.given))]


def _of_batch(root: Path, given: SurveyRecord) -> list[Source]:
    summary = read_batch(root)[0]
    rows, failed = in_total(summary), summary[summary["status"] == "failed"]
    if frames := len(summary) - len(failed) - len(rows):
        message = f"{frames:,} raw photos of {root} are left out. {FRAMES_ADVICE}"
        if rows.empty:
            raise InputError(message)
        warnings.warn(message, GeoppdWarning, stacklevel=4)
    if rows.empty:
        raise InputError(f"{root} holds no result. See why in its summary.csv.")
    if len(failed):
        warnings.warn(
            f"{len(failed):,} of the images of {root} failed, such as {failed['image'].iloc[0]}, and are not in "
            "the archive.",
            GeoppdWarning,
            stacklevel=4,
        )
    incomplete = set(zip(failed["site"], failed["date"], strict=True))
    stored = rows.reindex(columns=list(METADATA)).astype("string").fillna("").to_dict("records")
    surveys = layered(stored, given, [{}] * len(stored))
    return [
        Source(layer, SurveyRecord(**survey), image, listed, listed in incomplete)
        for layer, survey, image, listed in zip(
            layers_of(rows, root),
            surveys,
            rows["image"],
            zip(rows["site"], rows["date"], strict=True),
            strict=True,
        )
    ]


@dataclass
class Reader:
    """Reads results with the zones and classes that were asked for."""

    zones: ZoneLayer | None
    exclude: ZoneLayer | None
    merge: dict[str, list[str]]
    leave_out: list[str]
    columns: list[str]
    _seen: dict[str, str] = field(default_factory=dict)
    _last: tuple[Source, Survey] | None = None

    def read(self, source: Source) -> tuple[Survey, pandas.Categorical]:
        """With each object's class, which is missing if it is left out."""
        if self._last is None or self._last[0] is not source:
            self._last = None
            options = {"zones": self.zones, "exclude": self.exclude, "columns": self.columns}
            self._last = source, read_survey(source.layer.path, **options)  # type: ignore[arg-type]
        survey = self._last[1]
        if (classes := classes_of(survey)) is None:
            return survey, pandas.Categorical.from_codes(np.zeros(len(survey.xy), np.int8), [NO_CLASS])
        own = {fold(name): name for name in classes.categories}
        self._seen |= own
        # In a batch, a class may be in only some of the results.
        merge = {new: [name for name in names if fold(name) in own] for new, names in self.merge.items()}
        return survey, regrouped(classes, merge, [name for name in self.leave_out if fold(name) in own])

    def check_classes_were_found(self) -> None:
        for name in (*self.leave_out, *(name for names in self.merge.values() for name in names)):
            if fold(name) not in self._seen:
                raise SettingError(
                    f"The result has no class {name!r}. Its classes are: {', '.join(self._seen.values()) or 'none'}."
                )
