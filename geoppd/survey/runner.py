"""The images of a batch, several at a time."""

import logging
import math
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyogrio
from rasterio.errors import NotGeoreferencedWarning

from geoppd.base.checks import check_whole_number
from geoppd.base.digests import stamp
from geoppd.base.file_names import without_secrets
from geoppd.detection.detect import Outputs, detect_in, open_on
from geoppd.detection.fingerprints import image_digest
from geoppd.detection.inputs import input_files
from geoppd.detection.run import MAX_TILE_SIZE, MIN_TILE_SIZE, Progress
from geoppd.raster import Raster, open_raster
from geoppd.survey.folder import ResultFolder
from geoppd.survey.helpers import CALLS_A_HELPER, Helpers
from geoppd.survey.plan import RUN, Task
from geoppd.survey.state import JournalEntry
from geoppd.survey.summary import facts_of
from geoppd.tiling.scheduler import THREAD_PREFIX, InlineScheduler, Scheduler
from geoppd.tiling.workers import open_scheduler

_logger = logging.getLogger(__name__)

# A small image stays in its own thread, and a large one has the workers to itself, which bounds memory.
_SMALL_PIXELS, _LARGE_PIXELS = 4 << 20, 64 << 20
_MOST_IMAGES_AT_ONCE = 16
_REPORT_EVERY_S = 0.25
# A helper takes about as long to start as fifty small images, and memory of its own.
_IMAGES_A_HELPER, _MOST_HELPERS = 100, 3
_SMALL_FILE_BYTES = 4 << 20


class _Draft(NamedTuple):
    """An output that is ready to be put in place, and the files of its image."""

    record: JournalEntry
    files: tuple[Path, ...]


class Runner:
    """Does the tasks whose action is "run", and leaves in each its record or its failure."""

    def __init__(
        self, folder: ResultFolder, tasks: Sequence[Task], *, overwrite: bool, tile_size: int | None
    ) -> None:
        if tile_size is not None:
            check_whole_number("tile_size", tile_size, MIN_TILE_SIZE, MAX_TILE_SIZE)
        self._folder, self._overwrite, self._tile_size = folder, overwrite, tile_size
        self._tasks = [task for task in tasks if task.action == RUN]
        self._image_stems = {Path(file).with_suffix("") for task in tasks for file in task.entry.files}
        self._one_large_image = threading.Lock()
        self._one_small_image = threading.Lock()
        self._helpers: Helpers | None = None
        self._placing = threading.Lock()
        self._stopped = False
        self._under_way: dict[str, tuple[float, int]] = {}

    def run(self, workers: int | None, scheduler: Any, progress: Progress) -> None:
        """Do the tasks, calling `progress` from this thread with the share done and the count so far."""
        progress(0.0, 0)
        with open_scheduler(workers, scheduler) as pool, _side_by_side():
            threads = ThreadPoolExecutor(_MOST_IMAGES_AT_ONCE, THREAD_PREFIX)
            small = 0 if pool.is_remote else sum(map(_has_small_file, self._tasks))
            helpers = min(pool.workers - 1, small // _IMAGES_A_HELPER, _MOST_HELPERS)
            self._helpers = Helpers(helpers) if helpers else None
            try:
                self._feed(threads, pool, CALLS_A_HELPER * helpers, progress)
            finally:
                # From here on no thread moves anything into the folder, whose lock is about to go.
                with self._placing:
                    self._stopped = True
                threads.shutdown(wait=False, cancel_futures=True)
                if self._helpers is not None:
                    self._helpers.stop()

    def _feed(self, threads: ThreadPoolExecutor, pool: Scheduler, elsewhere: int, progress: Progress) -> None:
        waiting, done, count = iter(self._tasks), 0, 0
        running: set[Future[int]] = set()
        while done < len(self._tasks):
            # Asked each time, since a cluster's workers come and go.
            at_once = min(
                max(pool.workers + pool.is_remote, elsewhere + 2 * bool(elsewhere)), _MOST_IMAGES_AT_ONCE
            )
            starting = islice(waiting, max(at_once - len(running), 0))
            running.update(threads.submit(self._attempt, task, pool) for task in starting)
            finished, running = wait(running, _REPORT_EVERY_S, FIRST_COMPLETED)
            done += len(finished)
            count += sum(future.result() for future in finished)
            shares, counts = zip((done, count), *self._under_way.copy().values(), strict=True)
            progress(sum(shares) / len(self._tasks), sum(counts))

    def _attempt(self, task: Task, pool: Scheduler) -> int:
        try:
            self._process(task, pool)
        except Exception as error:  # Whatever one file does, the others go on.
            task.fail(error)
            _logger.debug("%s failed\n%s", task.entry.image, without_secrets(traceback.format_exc()))
        self._under_way.pop(task.output, None)
        count = 0 if task.record is None else task.record.facts["count"]
        _logger.info("%s: %s", task.entry.image, task.reason if task.record is None else f"{count:,} objects")
        return _to_show(task, count)

    def _process(self, task: Task, pool: Scheduler) -> None:
        def progress(share: float, count: int) -> None:
            if self._stopped:
                raise CancelledError
            self._under_way[task.output] = share, _to_show(task, count)

        draft = None
        if self._helpers is not None and _has_small_file(task):
            progress(0.0, 0)
            draft = self._helpers.offer(
                _make_if_small, task, self._folder.draft(task.output), self._tile_size
            )
        if draft is None:
            with open_on(pool, task.entry.source, task.settings.resolution) as raster:
                pixels = math.prod(raster.grid.window.shape)
                scheduler = InlineScheduler() if pixels <= _SMALL_PIXELS and not pool.is_remote else pool
                with self._turn(pixels):
                    progress(0.0, 0)
                    path = self._folder.draft(task.output)
                    draft = _make(raster, task, path, self._tile_size, scheduler, progress)
        record, files = draft
        with self._placing:
            progress(1.0, record.facts["count"])
            # Hours may have passed since the plan was made.
            inputs = [*files, *input_files(task.settings)]
            self._folder.check_free(task.output, overwrite=self._overwrite, inputs=inputs)
            # QGIS would apply the layer's style to an image of the same stem beside it.
            stem = (self._folder.root / task.output).with_suffix("")
            self._folder.put(record, with_style=stem not in self._image_stems)
            task.record = record

    def _turn(self, pixels: int) -> AbstractContextManager[Any]:
        if pixels > _LARGE_PIXELS:
            return self._one_large_image
        # This process then counts as one worker.
        return self._one_small_image if self._helpers and pixels <= _SMALL_PIXELS else nullcontext()


def _make(
    raster: Raster,
    task: Task,
    path: Path,
    tile_size: int | None,
    pool: Scheduler,
    progress: Progress | None = None,
) -> _Draft:
    watched = {str(file): stamp(file) for file in raster.files} | task.watched
    image = pool.call(image_digest, raster)
    made = detect_in(raster, task.settings, Outputs(path, resumable=True), pool, tile_size, progress)
    record = JournalEntry(
        task.output,
        image=task.entry.image,
        image_digest=image,
        settings_digest=task.settings_digest,
        members=list(task.entry.members),
        watched=watched,
        facts=facts_of(made),
    )
    return _Draft(record, raster.files)


def _make_if_small(task: Task, path: Path, tile_size: int | None) -> _Draft | None:
    with _side_by_side(), open_raster(task.entry.source, resolution=task.settings.resolution) as raster:
        is_small = math.prod(raster.grid.window.shape) <= _SMALL_PIXELS
        return _make(raster, task, path, tile_size, InlineScheduler()) if is_small else None


def _has_small_file(task: Task) -> bool:
    try:
        return sum(Path(file).stat().st_size for file in task.entry.files) <= _SMALL_FILE_BYTES
    except OSError, ValueError:  # It is on the web, or its failure is reported when it is opened.
        return False


def _to_show(task: Task, count: int) -> int:
    """Raw photos may overlap, so the running total leaves them out too."""
    return count if task.entry.frame is None else 0


@contextmanager
def _side_by_side() -> Iterator[None]:
    """Global settings for threads that open images and write layers at the same time."""
    # SQLite would wait for the disk with the GIL held. A layer is a draft until it is whole, and is synced then.
    options = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}
    usual = {name: pyogrio.get_gdal_config_option(name) for name in options}
    pyogrio.set_gdal_config_options(options)
    try:
        # Threads that each set these filters for a moment can undo each other's.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield
    finally:
        pyogrio.set_gdal_config_options(usual)
