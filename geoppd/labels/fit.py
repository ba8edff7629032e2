"""Refuse labels that sit on objects far better under another reading of their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from geoppd.base.errors import InputError
from geoppd.labels.marks import Marks
from geoppd.labels.placement import MAX_SHARE_OUTSIDE, on_image
from geoppd.labels.readings import Reading, other_readings, searched_readings
from geoppd.labels.standing_out import CELL, Tally, tallies, windows_around
from geoppd.labels.tags import Tags
from geoppd.raster import Raster

# In standard errors above chance. A search tries thousands of readings, so the best of them must be surer.
_SURE, _SURE_AMONG_MANY, _SURE_IN_SEARCH, _CLEAR_LEAD = 4.8, 5.5, 6.0, 2.5
_NEAR_PX = 70
_WEAK = 0.3
"""Only labels with under this share of the greatest possible strength are worth a search."""
_MOST_LABELS, _MOST_IN_SEARCH, _MOST_CELLS = 128, 48, 12
_MOST_IMAGES, _MOST_SEARCHES, _MOST_PIXELS = 40, 2, 60e6
_MOSAIC_PIXELS, _MOST_WINDOWS = 25e6, 24
_FEWEST_LABELS = 8


class Labelled(NamedTuple):
    raster: Raster
    placed: Marks
    tags: Tags


class _Bar(NamedTuple):
    """What another reading must clear."""

    least: float
    """The share of the greatest possible strength that it must have."""
    share: float
    """The share of its strength that the labels may have as they are."""


# A short move can take right labels onto each object's sunlit side or its shadow, so it needs more evidence.
_FAR, _NEAR, _IN_BOX, _LIKELY = _Bar(0, 0.6), _Bar(0.75, 0.45), _Bar(0.8, 0.6), _Bar(0.5, 0.8)


class _Rival(NamedTuple):
    """Another reading, and the given one, on the same labels."""

    given: Tally
    other: Tally
    box: float
    bar: _Bar

    @classmethod
    def of(cls, labels: Marks, given: Tally, reading: Reading, other: Tally) -> _Rival:
        if np.isfinite(reading.box):
            return cls(given, other, reading.box, _LIKELY if reading.is_likely else _IN_BOX)
        is_near = np.median(np.hypot(*(reading.xy - labels.xy).T)) <= _NEAR_PX
        return cls(given, other, np.inf, _NEAR if is_near else _FAR)

    def lead(self, sure: float = _SURE) -> float:
        """The other reading's strength if it is far better, and otherwise 0."""
        # A spot as wide as a box holds the object wherever in the box it is centred.
        largest = self.box / 3
        given, other = self.given.strength(largest), self.other.strength(largest)
        pairs = [(max(given, self.given.slope) if self.bar is _NEAR else given, other)]
        if np.isfinite(self.box):
            # Plain ground beside a pale object is as surely darker than its surround, but by far less.
            pairs.append(
                (self.given.strength(largest, by_amount=True), self.other.strength(largest, by_amount=True))
            )
        least = max(sure, self.bar.least * self.other.ceiling)
        leads = (
            new for old, new in pairs if new >= least and old <= min(self.bar.share * new, new - _CLEAR_LEAD)
        )
        return max(leads, default=0)


def check_fit(images: Sequence[Labelled]) -> None:
    """Test each of a sample of the images, and then all of them together, since each may have few labels."""
    if sum(len(each.placed.xy) for each in images) < _FEWEST_LABELS:
        return
    pooled: dict[str, _Rival] = {}
    sample, givens = list(_sample_of(images)), []
    for raster, labels, tags in sample:
        with raster:
            given, rivals = _compare(raster, labels, other_readings(labels, raster.grid, tags))
        givens.append(given)
        sure = _SURE if len(sample) == 1 else _SURE_AMONG_MANY
        _refuse_best(labels, raster.name, {cause: rival.lead(sure) for cause, rival in rivals.items()})
        for cause, rival in rivals.items():
            sofar = pooled.get(cause)
            pooled[cause] = (
                sofar._replace(given=sofar.given + rival.given, other=sofar.other + rival.other)
                if sofar
                else rival
            )
    if len(sample) > 1:
        leads = {cause: rival.lead() for cause, rival in pooled.items()}
        _refuse_best(sample[0].placed, f"{sample[0].raster.name}, nor the other labels their images", leads)
    if sample and (given := sum(givens[1:], givens[0])).strength() <= max(_SURE, _WEAK * given.ceiling):
        for (raster, labels, _), given in zip(sample[:_MOST_SEARCHES], givens, strict=False):
            if given.ceiling >= _SURE_IN_SEARCH:
                with raster:
                    _search(raster, labels)


def _sample_of(images: Sequence[Labelled]) -> Iterator[Labelled]:
    """Those with most labels, and photos that ask to be turned before them. Results are where they were found."""
    drawn = [each for each in images if each.placed.result is None and len(each.placed.xy)]
    drawn.sort(key=lambda each: (each.tags.orientation == 1, -len(each.placed.xy)))
    pixels = 0
    for each in drawn[:_MOST_IMAGES]:
        if pixels < _MOST_PIXELS and not each.raster.header.is_slow_to_sample:
            pixels += each.raster.grid.width * each.raster.grid.height
            yield each._replace(placed=_sample_labels(each.placed))


def _sample_labels(placed: Marks) -> Marks:
    """In a random order, and from the few cells that hold most, so that little of a large image is read."""
    _, cell, counts = np.unique(placed.xy // CELL, axis=0, return_inverse=True, return_counts=True)
    fullest = np.argsort(-counts, kind="stable")[:_MOST_CELLS]
    enough = fullest[: np.searchsorted(counts[fullest].cumsum(), _MOST_LABELS) + 1]
    rows = np.flatnonzero(np.isin(cell, enough))
    return placed.subset(np.random.default_rng(0).permutation(rows)[:_MOST_LABELS])


def _compare(raster: Raster, labels: Marks, readings: Iterable[Reading]) -> tuple[Tally, dict[str, _Rival]]:
    readings = [each for each in readings if on_image(each.xy, raster.grid).mean() >= 1 - MAX_SHARE_OUTSIDE]
    (given,) = tallies(raster, labels.xy[np.newaxis])
    # Most labels are so plainly on objects that nothing far from them could win, and no other pixels are read.
    if given.strength() > max(_FAR.share * given.ceiling, _SURE):
        readings = [each for each in readings if np.isfinite(each.box)]
    if raster.grid.width * raster.grid.height > _MOSAIC_PIXELS:
        # One at a time, since the labels of two readings can lie far apart in a cell.
        readings = list(_affordable(readings))
        others = [tallies(raster, each.xy[np.newaxis])[0] for each in readings]
    else:
        others = tallies(raster, np.stack([each.xy for each in readings])) if readings else []
    return given, {
        each.cause: _Rival.of(labels, given, each, other)
        for each, other in zip(readings, others, strict=True)
    }


def _affordable(readings: list[Reading]) -> Iterator[Reading]:
    """The likeliest, each with the labels in its first few windows: enlarged labels scatter over a mosaic."""
    pixels = 0
    for reading in readings:
        windows = list(islice(windows_around(reading.xy.astype(np.int64)), _MOST_WINDOWS))
        if (pixels := pixels + sum(window.height * window.width for _, window in windows)) > _MOSAIC_PIXELS:
            return
        is_read = np.any([members for members, _ in windows], axis=0)
        yield reading._replace(xy=np.where(is_read[:, np.newaxis], reading.xy, -CELL))


def _search(raster: Raster, labels: Marks) -> None:
    """Find the best shift or scale for some of the labels, and judge it on all."""
    readings = list(searched_readings(labels, raster.grid))
    scores = [
        each.strength()
        for each in tallies(raster, np.stack([each.xy[:_MOST_IN_SEARCH] for each in readings]))
    ]
    best = readings[int(np.argmax(scores))]
    given, other = tallies(raster, np.stack([labels.xy, best.xy]))
    _refuse_best(
        labels,
        raster.name,
        {best.cause: _Rival.of(labels, given, best, other).lead(_SURE_IN_SEARCH)},
    )


def _refuse_best(labels: Marks, image: str, leads: dict[str, float]) -> None:
    if any(leads.values()):
        raise InputError(
            f"The labels in {labels.origin} do not fit {image}: they sit on objects far better when read another way. "
            + max(leads, key=leads.__getitem__)
        )
