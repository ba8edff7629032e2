"""Edits of all that is not an object, as entries for the journal: classes, zones, settings and quadrats."""

import itertools
from collections.abc import Iterable

import numpy as np
import shapely
from msgspec.structs import replace

from geoppd.base.errors import SettingError
from geoppd.base.units import Length, ObjectSize
from geoppd.review import edits
from geoppd.review.correcting import outline
from geoppd.review.errors import StaleError
from geoppd.review.facts import (
    Audit,
    Clicks,
    Fact,
    Kind,
    Mark,
    Size,
    Square,
    Threshold,
    Zone,
    coordinates_of,
    shape_of,
)
from geoppd.review.journal import Entry, key_of
from geoppd.review.session import Session
from geoppd.review.spots import SUGGESTED
from geoppd.review.work import Work
from geoppd.vector.style import class_colours

MOST_CLASSES = 32
"""As many as a model can learn."""
_LEAST_SQUARE_PX = 4


def arrange(session: Session, edit: edits.SettingEdit) -> Entry:
    work, facts = session.work, session.work.facts
    match edit:
        case edits.DrawSquare():
            return _draw_square(session, edit)
        case edits.SetThreshold():
            if session.detector is None:
                raise SettingError("There are no detections yet. Mark a few objects first.")
            value = float(np.clip(SUGGESTED if edit.value is None else edit.value, *session.threshold_range))
            return Entry(
                "Move the threshold", [Threshold(0, round(value, 4), session.detector.id)], joins=True
            )
        case edits.SetSize():
            size = ObjectSize.parse([str(Length(round(n, 4), edit.unit)) for n in (edit.width, edit.length)])
            size.in_pixels(work.sheets[0].image.pixel_size)
            return Entry("Set the size", [Size(0, (str(size.width), str(size.length)))])
        case edits.SetClass():
            return _set_class(work, edit)
        case edits.RemoveClass():
            return _remove_class(work, _existing(work, Kind, edit.id))
        case edits.AddZone():
            image = session.sheet(edit.image).image
            name = _clean(edit.name) or _free_name(edit.kind, (zone.name for zone in facts[Zone].values()))
            zone = Zone(facts.new_id(Zone), image.id, name, edit.kind, coordinates_of(outline(edit.polygon)))
            return Entry("Draw a zone" if edit.kind == "zone" else "Draw an exclusion", [zone])
        case edits.ChangeZone():
            zone = _existing(work, Zone, edit.id)
            polygons = zone.polygons if edit.polygon is None else coordinates_of(outline(edit.polygon))
            changed = replace(zone, name=_clean(edit.name) or zone.name, polygons=polygons)
            return Entry(f"Change {zone.name}", [changed])
        case edits.RemoveZone():
            zone = _existing(work, Zone, edit.id)
            return Entry(f"Remove {zone.name}", drop=[key_of(zone)])
        case edits.CountQuadrat():
            return _count_quadrat(work, edit)


def new_kind(number: int, name: str, taken: Iterable[str] = ()) -> Kind:
    """With the first colour of the results' style that is not `taken`."""
    colours = [
        "#{:02x}{:02x}{:02x}".format(*rgb) for rgb in class_colours(map(str, range(number + 1))).values()
    ]
    free = set(colours).difference(taken)
    return Kind(number, name, next((colour for colour in colours if colour in free), colours[-1]))


def _existing[F: Fact](work: Work, kind: type[F], number: int) -> F:
    if number not in work.facts[kind]:
        raise StaleError("That has been removed already.")
    return work.facts[kind][number]


def _clean(name: str | None) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in name or "").split())


def _free_name(word: str, taken: Iterable[str]) -> str:
    names = set(map(str.casefold, taken))
    return next(name for number in itertools.count(1) if (name := f"{word} {number}") not in names)


def _draw_square(session: Session, edit: edits.DrawSquare) -> Entry:
    sheet = session.sheet(edit.image)
    corners = (
        np.sort(np.reshape(edit.box, (2, 2)), axis=0).round().clip(0, (sheet.image.width, sheet.image.height))
    )
    if np.diff(corners, axis=0).min() < _LEAST_SQUARE_PX:
        raise SettingError("That square is too small, or lies off the image.")
    box = tuple(corners.ravel().tolist())
    if session.previews.ask(sheet, box) == "too wide":
        raise SettingError("That square is too large to check. Draw a smaller one.")
    return Entry("Draw a square", [Square(session.work.facts.new_id(Square), edit.image, box, "drawn")])


def _set_class(work: Work, edit: edits.SetClass) -> Entry:
    from geoppd.base.tables import fold  # The page shows sooner without pandas.

    others = [kind for kind in work.kinds if kind.id != edit.id]
    name = _clean(edit.name)
    if fold(name) in (fold(kind.name) for kind in others):
        raise SettingError(f"There is a class called {name} already.")
    if edit.id is not None:
        kind = _existing(work, Kind, edit.id)
        changed = Kind(kind.id, name or kind.name, (edit.colour or kind.colour).lower())
        return Entry(f"Change the class {kind.name}", [changed])
    if len(others) >= MOST_CLASSES:
        raise SettingError(f"A model can learn {MOST_CLASSES} classes, and there are that many already.")
    name = name or _free_name("class", (kind.name for kind in others))
    kind = new_kind(work.facts.new_id(Kind), name, (kind.colour for kind in others))
    return Entry(f"Add the class {name}", [replace(kind, colour=(edit.colour or kind.colour).lower())])


def _remove_class(work: Work, kind: Kind) -> Entry:
    if len(work.kinds) == 1:
        raise SettingError("The last class cannot be removed. Rename it instead.")
    if (
        any(mark.kind == kind.id and mark.status != "deleted" for mark in work.facts[Mark].values())
        or any(point[2] == kind.id for clicks in work.facts[Clicks].values() for point in clicks.points)
        or any(sheet.totals(work.threshold()).by_kind[kind.id] for sheet in work.counted)
    ):
        raise SettingError(f"Some objects have the class {kind.name}. Give them another first.")
    return Entry(f"Remove the class {kind.name}", drop=[key_of(kind)])


def _count_quadrat(work: Work, edit: edits.CountQuadrat) -> Entry:
    audit = work.facts.last(Audit)
    quadrat = next((each for each in audit.quadrats if each.number == edit.number), None) if audit else None
    if audit is None or quadrat is None:
        raise StaleError("That quadrat is not in the sample.")
    kinds = [
        work.kinds[0].id if click.kind_id is None else _existing(work, Kind, click.kind_id).id
        for click in edit.clicks
    ]
    places = np.reshape([(click.x, click.y) for click in edit.clicks], (-1, 2)).round(3)
    if not shapely.contains_xy(shape_of(quadrat.polygons), places).all():
        raise SettingError("That lies outside the quadrat. Count only the objects whose centre is inside it.")
    points = list(dict.fromkeys((x, y, kind) for (x, y), kind in zip(places.tolist(), kinds, strict=True)))
    earlier = work.clicks_of(audit).get(quadrat.number)
    number = work.facts.new_id(Clicks) if earlier is None else earlier.id
    return Entry(
        f"Count in quadrat {quadrat.number}", [Clicks(number, audit.id, quadrat.number, points, edit.done)]
    )
