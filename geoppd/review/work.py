"""A review's folder, and the objects that its facts add up to. The server and its workers each build one."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from msgspec.structs import replace
from shapely.affinity import affine_transform

from geoppd.base.destination import STAGING_PREFIX
from geoppd.base.digests import digest
from geoppd.base.errors import InputError
from geoppd.base.units import ObjectSize
from geoppd.review.facts import (
    Audit,
    Clicks,
    Count,
    Detector,
    Fact,
    Image,
    Kind,
    Mark,
    Size,
    Source,
    Square,
    Threshold,
    Zone,
)
from geoppd.review.journal import Change, Entry, Journal
from geoppd.review.layer import NO_ID
from geoppd.review.sheet import Sheet
from geoppd.review.spots import SUGGESTED, read_spots

OWN_FOLDER = Path(".geoppd", "review")
JOURNAL = OWN_FOLDER / "journal.jsonl"
SAVED = OWN_FOLDER / "saved"
"""Holds the size that the journal had when the GIS files were last written."""
_MOST_SHARED = 0.02


class Moment(NamedTuple):
    """A review as it was when its journal had this size, by which a worker reads it."""

    folder: Path
    size: int = -1


class Work:
    """Without `counts`, the detections are not loaded. `problems` says what could not be."""

    def __init__(self, moment: Moment, *, counts: bool = True) -> None:
        self.folder, self.own = moment.folder, moment.folder / OWN_FOLDER
        self.facts = Journal(moment.folder / JOURNAL, moment.size)
        self.sheets: list[Sheet] = []
        self.problems: list[str] = []
        kinds: tuple[type[Fact], ...] = (Image, Mark, Square, Zone, *[Count] * counts)
        self._follow(Change([], [fact for kind in kinds for _, fact in sorted(self.facts[kind].items())]))

    @property
    def now(self) -> Moment:
        return Moment(self.folder, self.facts.size)

    def add(self, entry: Entry) -> Change:
        change = self.facts.add(entry)
        self._follow(change)
        return change

    def _follow(self, change: Change) -> None:
        by_image: dict[int, Change] = defaultdict(lambda: Change([], []))
        for side, facts in enumerate(change):
            for fact in facts:
                if isinstance(fact, Mark | Square | Zone):
                    by_image[fact.image][side].append(fact)
        for fact in change.new:
            if isinstance(fact, Image) and fact.id < len(self.sheets):
                self.sheets[fact.id].image = fact
            elif isinstance(fact, Image):
                self.sheets.append(Sheet(fact))
        for image, own in by_image.items():
            self.sheets[image].take(own)
        for fact in change.new:
            if isinstance(fact, Count):
                try:
                    self.sheets[fact.id].set_count(read_spots(self.own / fact.file)[0])
                except InputError as error:
                    self.problems.append(str(error))

    @property
    def name(self) -> str:
        return self.facts[Source][0].name

    @property
    def is_batch(self) -> bool:
        return len(self.sheets) > 1

    @property
    def counted(self) -> list[Sheet]:
        return [sheet for sheet in self.sheets if sheet.count is not None]

    @property
    def kinds(self) -> list[Kind]:
        return [kind for _, kind in sorted(self.facts[Kind].items())]

    def known(self, kinds: np.ndarray) -> np.ndarray:
        """With the first class for any that is gone, as when its making was undone after a model had learned it."""
        return np.where(np.isin(kinds, list(self.facts[Kind])), kinds, min(self.facts[Kind]))

    def numbered(self, marks: Iterable[Mark]) -> list[Mark]:
        """With an id for each that is new."""
        kinds = self.facts[Kind]
        return [
            mark
            if mark.id != NO_ID
            else replace(
                mark, id=self.facts.new_id(Mark), kind=mark.kind if mark.kind in kinds else min(kinds)
            )
            for mark in marks
        ]

    def threshold(self, detector: Detector | None = None) -> float:
        """The least confidence that counts, where `detector`, or else the newest, is the one for previews."""
        chosen = self.facts.last(Threshold)
        in_use = [count.detector for count in self.facts[Count].values()]
        oldest = min(in_use or [detector.id if detector else max(self.facts[Detector], default=0)])
        return chosen.value if chosen is not None and chosen.model >= oldest else SUGGESTED

    def clicks_of(self, audit: Audit) -> dict[int, Clicks]:
        """By the number of their quadrat."""
        return {clicks.quadrat: clicks for clicks in self.facts[Clicks].values() if clicks.audit == audit.id}

    def options_of(self, detector: Detector) -> dict[str, Any]:
        """Its settings for `detect`."""
        return detector.options | ({"model": str(self.own / detector.file)} if detector.file else {})

    @property
    def lesson(self) -> str:
        """Changes when there is something new to learn from."""
        size = self.facts.last(Size)
        return digest([sorted(n for sheet in self.sheets for n in sheet.checked), size and size.lengths])[:16]

    def version_of(self, sheet: Sheet) -> str:
        """Of a counted image. It changes when the objects do, and comes back when that is undone."""
        return f"{sheet.checksum} {self.facts[Count][sheet.image.id].file}"

    @cached_property
    def images_overlap(self) -> bool:
        """Whether any two in one CRS show much of the same ground."""
        images = [sheet.image for sheet in self.sheets if sheet.image.crs_name]
        if len(images) < 2:
            return False
        outlines = np.array(
            [
                affine_transform(
                    shapely.box(0, 0, each.width, each.height), Affine(*each.transform).to_shapely()
                )
                for each in images
            ]
        )
        systems = np.array([image.crs_name for image in images])
        a, b = shapely.STRtree(outlines).query(outlines)
        a, b = (outlines[side[(a < b) & (systems[a] == systems[b])]] for side in (a, b))
        smaller = np.minimum(shapely.area(a), shapely.area(b))
        return bool((shapely.area(shapely.intersection(a, b)) > _MOST_SHARED * smaller).any())

    def tidy(self) -> None:
        """Remove what a kill or an earlier count left."""
        in_use = {self.own / count.file for count in self.facts[Count].values()}
        with suppress(OSError):
            for path in set(self.own.glob("count-*.npz")) - in_use:
                path.unlink()
            for path in self.own.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(path)

    @property
    def objects_digest(self) -> str:
        return digest([self.threshold(), *map(self.version_of, self.counted)])


def size_px(detector: Detector, image: Image) -> tuple[float, float] | None:
    """The narrowest width and the longest length on this image, if its scale is known or not needed."""
    width, length = ObjectSize.parse(detector.size)
    scale = 1.0 if width.unit == "px" else image.pixel_size
    return (width.value / scale, length.value / scale) if scale else None
