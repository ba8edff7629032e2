"""Surveys and their parts as events, such that each object is counted in just one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from geoppd.base.tables import fold
from geoppd.base.wrapping import near
from geoppd.exporting.grounds import Patch, patches_of
from geoppd.exporting.sources import NO_CLASS, Reader, Source
from geoppd.results.classes import UNCLASSIFIED
from geoppd.survey.shared_ground import SharedGround, to_whole
from geoppd.vector.formats import WGS84
from geoppd.vector.record import DetectionRecord, SurveyRecord


@dataclass(eq=False)
class Event:
    """A survey, which is the images of one site and date; or one of its `parts`, which then hold its counts.

    Attributes
    ----------
    records
        Of its results, as far as they have one.
    is_averaged
        Whether other flights of the day show some of its results' ground.
    quantities
        Whole numbers by class, with 0 for an absence. A class of which neither can be said is not there.
    """

    patches: list[Patch]
    records: list[DetectionRecord]
    is_averaged: bool
    parts: list[Event] = field(default_factory=list)
    quantities: dict[str, int] = field(default_factory=dict)
    id: str = ""

    @property
    def survey(self) -> SurveyRecord:
        return self.patches[0].source.survey

    @property
    def zone(self) -> str | None:
        return self.patches[0].zone

    @property
    def leaves(self) -> list[Event]:
        """The events that hold its counts."""
        return self.parts or [self]

    @cached_property
    def shape(self) -> shapely.Geometry:
        """In longitude and latitude, in one piece across 180 degrees. Empty for plain photos."""
        shapes = [patch.shape for patch in self.patches if patch.shape is not None]
        if len(shapes) < 2:
            return shapes[0] if shapes else shapely.Polygon()
        return shapely.union_all(near(np.array(shapes), WGS84, shapes[0].bounds[0]))

    @cached_property
    def distinct_share(self) -> float:
        """The ground that it covers, as a part of the sum of its patches."""
        added = sum(patch.shape.area for patch in self.patches if patch.shape is not None)
        return self.shape.area / added if self.is_averaged and added else 1.0


def surveys_of(sources: Sequence[Source], reader: Reader) -> tuple[list[Event], int]:
    """In order of date and site; and by how much their total is under the sum of the results' counts."""
    days = defaultdict(list)
    for source in sources:
        days[source.survey.date or "", source.survey.taxon or "", source.survey.counted or ""].append(source)
    surveys, spellings, added = [], dict[str, str](), 0
    for _, of_day in sorted(days.items(), key=lambda item: item[0]):
        day = _Day(of_day)
        for index, source in enumerate(of_day):
            survey, classes = reader.read(source)
            added += int((classes.codes >= 0).sum())
            # A class typed as "Pup" in one layer and "pup" in another is one class.
            if len({*map(fold, classes.categories)}) == len(classes.categories):
                classes = classes.rename_categories(lambda name: spellings.setdefault(fold(name), name))
            patches = patches_of(source, survey, classes, day.shared.weights(index, survey.xy))
            day.add(source, patches, survey.detection)
        found = list(day.surveys())
        _set_quantities([leaf for survey_event in found for leaf in survey_event.leaves])
        surveys += found
    return surveys, added - sum(sum(leaf.quantities.values()) for each in surveys for leaf in each.leaves)


class _Day:
    """The results of one date, taxon and thing counted."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.shared = SharedGround([source.layer for source in sources])
        self._averaged = {sources[index] for index in self.shared.others}
        self._touching = DisjointSet(sources)
        for index, others in self.shared.others.items():
            for other in others:
                self._touching.merge(sources[index], sources[other])
        self._sites: dict[str, list[list[Patch]]] = defaultdict(list)
        self._records: dict[Source, DetectionRecord] = {}

    def add(self, source: Source, patches: list[Patch], record: DetectionRecord | None) -> None:
        if patches:
            self._sites[source.survey.site or ""].append(patches)
        if record is not None:
            self._records[source] = record

    def surveys(self) -> Iterator[Event]:
        """The parts are the zones; and of images without zones, each set that hangs together on the map."""
        for site in sorted(self._sites):
            parts = defaultdict[object, list[Patch]](list)
            for whole, *zones in self._sites[site]:
                for patch in zones:
                    parts[patch.zone].append(patch)
                if not zones:
                    parts[whole.shape and self._touching[whole.source]].append(whole)
            survey = self._event([whole for whole, *_ in self._sites[site]])
            survey.parts = sorted(map(self._event, parts.values()), key=lambda part: part.patches[0].number)
            if len(parts) == 1 and survey.parts[0].zone is None:
                survey.parts = []
            yield survey

    def _event(self, patches: list[Patch]) -> Event:
        sources = [patch.source for patch in patches]
        records = [self._records[source] for source in sources if source in self._records]
        return Event(patches, records, not self._averaged.isdisjoint(sources))


def _set_quantities(events: Sequence[Event]) -> None:
    """Means of overlapping flights are rounded so that each class keeps its total for the day."""
    running = defaultdict[str, float](float)
    for event in events:
        counts = defaultdict[str, float](float)
        for patch in event.patches:
            for name, count in patch.counts.items():
                counts[name] += count
        for name, count in counts.items():
            before = running[key := UNCLASSIFIED if name == NO_CLASS else fold(name)]
            running[key] += count
            if quantity := int(to_whole(running[key]) - to_whole(before)):
                event.quantities[name] = quantity
            elif not count and _is_absence(name, event):
                event.quantities[name] = 0


def _is_absence(name: str, event: Event) -> bool:
    """Whether a count of 0 shows one: the class was sought on all the ground, and no object there lacks a class."""
    return name != UNCLASSIFIED and all(
        patch.is_searched and name in patch.counts and not patch.counts.get(UNCLASSIFIED)
        for patch in event.patches
    )
