"""Measuring, learning and proposing squares, from a review's marks and checked squares."""

import math
import secrets
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from dask.system import CPU_COUNT
from scipy.spatial import KDTree

from geoppd.base.destination import reporting_failure
from geoppd.base.errors import GeoppdError, GeoppdWarning, InputError
from geoppd.fitting.fit import Fit, first_model
from geoppd.fitting.questions import SIDE, propose_squares
from geoppd.fitting.teaching import Lesson, teach
from geoppd.labels import LabelledImage
from geoppd.labels.patches import regions_on_image, within
from geoppd.models.file import read_model
from geoppd.models.proposing import DefaultModel, TaughtModel
from geoppd.raster import open_raster
from geoppd.review.facts import Box, Detector, Size, Square, Zone
from geoppd.review.jobs import report_progress
from geoppd.review.layer import NO_ID
from geoppd.review.sheet import Sheet, open_image
from geoppd.review.spots import most_confidence
from geoppd.review.tasks import detecting  # noqa: F401  For `warm_up`.
from geoppd.review.work import Moment, Work, size_px

# In object sizes. A deletion this near an object is of a second detection on it, and says nothing of the ground.
_DOUBLE_REACH = 0.75
_MOST_IMAGES_SEARCHED = 200
_SPARE_FOR_ZONES = 8
_NO_SIZE = "The objects' size cannot be told yet. Mark a few more, each in its middle, or type the size."


def warm_up() -> None:
    """Load the libraries and the network while the person makes the first marks."""
    with suppress(InputError):
        first_model([LabelledImage(open_raster(np.eye(32)), np.full((3, 2), 16.0), [])])


def measure(moment: Moment) -> tuple[Detector, Square | None]:
    """The default detector for the objects' size, and a square around the first marks."""
    work = Work(moment, counts=False)
    sheets = [sheet for sheet in work.sheets if sheet.marks] or work.sheets[:1]
    images = [_labelled(work, sheet, {}) for sheet in sheets]
    given = work.facts.last(Size)
    try:
        model = first_model(images, given.lengths if given else None)
    except InputError as error:
        raise InputError(_NO_SIZE if "--size" in str(error) else str(error)) from error
    size = _lengths(model)
    detector = Detector(
        NO_ID, "default", {"size": size}, size, model.threshold, most_confidence(1, model.threshold)
    )
    sheet, image = max(zip(sheets, images, strict=True), key=lambda pair: len(pair[1].present))
    if not len(points := image.present):
        return detector, None
    whole = np.array([sheet.image.width, sheet.image.height])
    side = np.minimum(SIDE * np.array(model.working_scale(image.raster.grid)[0]), whole).round()
    middle = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]
    corner = np.clip(middle - side / 2, 0, whole - side).round()
    return detector, Square(NO_ID, sheet.image.id, tuple(np.r_[corner, corner + side].tolist()), "first")


def learn(moment: Moment) -> Detector:
    """Always from the first model, so that no figure comes from ground that an earlier lesson has seen."""
    work = Work(moment, counts=False)
    given, base = work.facts.last(Size), _given_model(work)
    names = {kind.id: kind.name for kind in work.kinds} | {
        n: name for name, n in (base.kinds if base else {}).items()
    }
    used = {mark.kind for sheet in work.sheets for mark in sheet.marks.values() if mark.status != "deleted"}
    names = {
        number: name for number, name in names.items() if number in used or (base and name in base.kinds)
    }
    images = []
    for sheet in (each for each in work.sheets if each.marks or each.checked):
        try:
            images.append(_labelled(work, sheet, names))
        except InputError as error:
            warnings.warn(
                f"The marks on {sheet.image.name} are not learned. {error}", GeoppdWarning, stacklevel=2
            )
    if not images:
        raise InputError("None of the marked images can be read, so there is nothing to learn from.")
    path = work.own / base.file if base and base.file else None
    try:
        first = first_model(images, given.lengths if given else None, model=path)
    except InputError:
        if (newest := work.facts.last(Detector)) is None:
            raise
        first = first_model(images, newest.size, model=path)
    lesson = teach(images, first, workers=min(CPU_COUNT, 4), progress=report_progress)
    # Named as it is handed over, so that a report's command works with the download.
    file = f"lesson-{secrets.token_hex(3)}/{work.name}.model"
    with reporting_failure(work.own / file):
        (work.own / file).parent.mkdir()
    Fit(
        work.own / file,
        lesson.model,
        lesson.labels,
        lesson.validation,
        lesson.learned_share,
        lesson.class_accuracy,
    ).written()
    model = lesson.model
    return Detector(
        NO_ID,
        "taught",
        {},
        _lengths(model),
        model.threshold,
        most_confidence(1, model.threshold),
        file,
        {name: number for number, name in names.items()},
        lesson.labels,
        work.lesson,
        _accuracy(lesson),
        model.warning and model.warning.partition(". ")[0].rstrip(".") + ".",
    )


def propose(moment: Moment, count: int) -> list[Square]:
    work = Work(moment, counts=False)
    detector = work.facts.last(Detector)
    assert detector is not None
    boxes: dict[int, list[Box]] = {sheet.image.id: [] for sheet in work.sheets}
    squares = sorted(work.facts[Square].values(), key=lambda square: square.id)
    for square in [each for each in squares if each.status != "open"] + [
        s for s in squares if s.status == "open"
    ][:1]:
        boxes[square.image].append(square.box)
    drawn = np.random.default_rng(len(squares)).permutation(len(work.sheets))[:_MOST_IMAGES_SEARCHED].tolist()
    images = {}
    for sheet in work.sheets:
        if boxes[sheet.image.id] or sheet.marks or sheet.image.id in drawn:
            with suppress(InputError):
                images[sheet.image.id] = _labelled(work, sheet, {}, boxes[sheet.image.id])
    if not images:
        return []
    first = max(images.values(), key=lambda image: len(image.points) + len(image.present))
    stored = read_model(work.own / detector.file) if detector.file else None
    model = (
        stored.for_image(first.raster)
        if isinstance(stored, TaughtModel)
        else first_model([first], detector.size)
    )
    numbers = {image.raster: number for number, image in images.items() if _suits(model, image)}
    spare = _SPARE_FOR_ZONES if work.facts[Zone] else 1
    proposed = propose_squares([images[number] for number in numbers.values()], model, spare * count)
    new = [Square(NO_ID, numbers[each.raster], each.box.bounds, each.reason) for each in proposed]
    return sorted(new, key=lambda square: not _counts(work.sheets[square.image], square.box))[:count]


def _counts(sheet: Sheet, box: Box) -> bool:
    """Whether the middle of a box is in the zones and not excluded."""
    return sheet.members is None or bool(sheet.members(np.reshape(box, (2, 2)).mean(axis=0)[None])[0][0])


def _suits(model: DefaultModel, image: LabelledImage) -> bool:
    try:
        model.for_bands(image.raster).working_scale(image.raster.grid)
    except GeoppdError:
        return False
    return True


def _given_model(work: Work) -> Detector | None:
    """That of the result that was opened, if it can be taught further."""
    given = [each for each in work.facts[Detector].values() if each.kind == "given" and each.file]
    return next(
        (each for each in given if isinstance(read_model(work.own / str(each.file)), TaughtModel)), None
    )


def _lengths(model: DefaultModel) -> tuple[str, str]:
    return str(model.size.width), str(model.size.length)


def _accuracy(lesson: Lesson) -> dict[str, Any] | None:
    if (trained := lesson.validation.get("trained")) is None:
        return None
    before = lesson.validation.get("default") or lesson.validation.get("before")
    rates = {
        name: round(float(getattr(trained, name)), 3) for name in ("f1", "precision", "recall", "count_error")
    }
    return rates | {
        "checked": round(trained.labelled),
        "f1_before": before and round(float(before.f1), 3),
        "class_accuracy": lesson.class_accuracy and round(float(lesson.class_accuracy), 3),
    }


def _labelled(
    work: Work, sheet: Sheet, names: dict[int, str], boxes: Sequence[Box] | None = None
) -> LabelledImage:
    """Complete within the checked squares, or these `boxes`, with single facts elsewhere."""
    with open_image(sheet.image) as raster:  # Closed at once, since there may be thousands.
        boxes = [square.box for square in sheet.checked.values()] if boxes is None else boxes
        regions = regions_on_image(shapely.box(*np.reshape(boxes, (-1, 4)).T), raster.grid)
    marks = [mark for _, mark in sorted(sheet.marks.items())]
    objects = [mark for mark in marks if mark.status != "deleted"]
    points = np.reshape([(mark.x, mark.y) for mark in objects], (-1, 2))
    classes = np.array([names.get(mark.kind, "") for mark in objects], str) if len(names) > 1 else None
    is_inside = within(regions, points)
    is_fact = ~is_inside & np.array([mark.status != "kept" for mark in objects], bool)
    # Where a detection was deleted, or was moved from.
    absent = np.reshape([mark.origin for mark in marks if mark.origin], (-1, 2))
    size = (newest := work.facts.last(Detector)) and size_px(newest, sheet.image)
    is_clear = KDTree(points).query(absent)[0] > _DOUBLE_REACH * math.sqrt(math.prod(size or (0,)))
    return LabelledImage(
        raster,
        points[is_inside],
        regions,
        classes=None if classes is None else classes[is_inside],
        present=points[is_fact],
        present_classes=None if classes is None else classes[is_fact],
        absent=absent[is_clear & ~within(regions, absent)],
    )
