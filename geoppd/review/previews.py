"""Detections on the fly, in the cells of an image that the person looks at."""

import itertools
import math
import threading
from collections.abc import Callable
from typing import Literal

import numpy as np

from geoppd.base.errors import GeoppdError
from geoppd.base.window import Window
from geoppd.review.facts import Box, Count, Detector
from geoppd.review.jobs import Job, Lane
from geoppd.review.layer import Layer
from geoppd.review.sheet import Sheet
from geoppd.review.spots import SPOT
from geoppd.review.work import Work, size_px

_OBJECTS_ACROSS_A_CELL = 32
_MOST_CELLS, _CELLS_AT_ONCE = 100, 12
_MOST_KEPT = 200_000

type _Cell = tuple[int, Window]


class Previews:
    """Those of `detector`. All but the jobs' own steps are called with `lock` held."""

    def __init__(self, work: Work, lock: threading.RLock, lane: Lane, on_found: Callable[[], None]) -> None:
        self._work, self._lock, self._lane, self._on_found = work, lock, lane, on_found
        self.detector = work.facts.last(Detector)
        self._done: set[_Cell] = set()
        self._wanted: dict[_Cell, None] = {}
        self._is_running = False

    def start_afresh(self, detector: Detector | None) -> None:
        self.detector, self._done, self._wanted = detector, set(), {}
        for sheet in self._work.sheets:
            sheet.preview = None

    def are_needed(self, sheet: Sheet) -> bool:
        """Not where the image's count is this model's."""
        if self.detector is None or self.detector.kind == "lost":
            return False
        if sheet.count is None:
            return True
        return (
            self.detector.kind != "given"
            and self._work.facts[Count][sheet.image.id].detector != self.detector.id
        )

    def layer(self, sheet: Sheet) -> Layer | None:
        return sheet.preview if self.are_needed(sheet) else sheet.count

    def ask(self, sheet: Sheet, box: Box) -> Literal["ready", "pending", "too wide"]:
        """Have the detections in a box found, ahead of those that were asked for before."""
        image = sheet.image
        if self.detector is None or not self.are_needed(sheet) or not (size := size_px(self.detector, image)):
            return "ready"
        side = math.ceil(_OBJECTS_ACROSS_A_CELL * math.sqrt(size[0] * size[1]))
        window = Window(math.floor(box[1]), math.floor(box[0]), math.ceil(box[3]), math.ceil(box[2]))
        window = window.intersection(Window(0, 0, image.height, image.width))
        cells = [] if window.is_empty else list(itertools.islice(window.cells(side, side), _MOST_CELLS + 1))
        if len(cells) > _MOST_CELLS:
            return "too wide"
        if sheet.preview is not None and len(sheet.preview.spots) > _MOST_KEPT:
            self.start_afresh(self.detector)
        if not (missing := [cell for each in cells if (cell := (image.id, each)) not in self._done]):
            return "ready"
        self._wanted = dict.fromkeys([*missing, *self._wanted][: 2 * _MOST_CELLS])
        if not self._is_running:
            self._is_running = True
            self._lane.add("preview", "Looking for objects in view", self._find)
        return "pending"

    def _find(self, job: Job) -> None:
        try:
            while self._find_some(job):
                pass
        except BaseException:
            with self._lock:
                self._is_running, self._wanted = False, {}
            raise

    def _find_some(self, job: Job) -> bool:
        with self._lock:
            if not self._wanted or (detector := self.detector) is None:
                self._is_running = False
                return False
            sheet = self._work.sheets[next(iter(self._wanted))[0]]
            cells = [cell for cell in self._wanted if cell[0] == sheet.image.id][:_CELLS_AT_ONCE]
            options = self._work.options_of(detector)
        spots = np.zeros(0, SPOT)
        try:
            spots = job.call("detecting:preview", sheet.image, options, detector, [cell[1] for cell in cells])
        except GeoppdError as error:
            # The cells are done all the same, so that a person can still mark them by hand.
            job.warnings.append(str(error))
        with self._lock:
            if self.detector is detector:
                sheet.add_preview(spots)
                self._done.update(cells)
                self._wanted = {cell: None for cell in self._wanted if cell not in self._done}
                self._on_found()
        return True
