"""Ids that stay the same when a survey is edited, counted again or exported again."""

import json
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence

from geoppd.base.tables import fold
from geoppd.exporting.events import Event
from geoppd.exporting.locations import Location

# Changing this, or what goes into an id, would make a database take every record for a new one.
_NAMESPACE = uuid.UUID("6f1d0c52-8a47-4b0e-9c35-2e7b5d91a6f4")


def id_of(*parts: object) -> str:
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))


def name_events(surveys: Sequence[Event], cells: Mapping[Event, Location] | None) -> None:
    """Give each its id. With coarse `cells`, no name or position goes in, since a guess at one could be checked."""
    taken: Counter[str] = Counter()

    def unique(*parts: object) -> str:
        taken[key := id_of(*parts)] += 1
        return key if taken[key] == 1 else id_of(key, taken[key])

    for survey in surveys:
        if cells is None:
            place: object = fold(survey.survey.site or "") or _images(survey)
        else:
            place = (
                *cells[survey][:2],
                sorted((each.image.width, each.image.height) for each in survey.records),
            )
        survey.id = unique(survey.survey.date, place)
        for part in survey.parts:
            part.id = unique(
                survey.id, (part.zone or _images(part)) if cells is None else part.patches[0].number
            )


def _images(event: Event) -> Sequence[object]:
    """Many programs give every mosaic the same name, so its corner tells them apart."""
    images = [(each.image.name, each.image.transform[2::3]) for each in event.records]
    return sorted(images) or sorted(patch.source.layer.path.name for patch in event.patches)
