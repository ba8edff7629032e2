"""What a batch has to do for each image, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from geoppd.base.digests import stamp
from geoppd.base.errors import GeoppdError, SettingError
from geoppd.base.file_names import without_secrets
from geoppd.detection.fingerprints import image_digest, maker_digest, settings_digest
from geoppd.detection.inputs import input_files
from geoppd.detection.settings import Settings
from geoppd.survey.archive import Entry, Sidecars
from geoppd.survey.folder import ResultFolder
from geoppd.survey.state import JournalEntry
from geoppd.vector.record import SurveyRecord
from geoppd.zones.layers import read_exclusions, read_zones

RUN, KEEP, FAIL = "run", "keep", "fail"


@dataclass
class Task:
    """An image, and what becomes of it.

    Attributes
    ----------
    action, reason
        "run", "keep" or "fail", and why; for a failure, the message.
    watched
        The stamps of the image and its sidecars, from before any of it was read.
    record
        The output, once it is known to be up to date.
    """

    entry: Entry
    output: str
    settings: Settings
    settings_digest: str
    watched: dict[str, Any]
    action: str = RUN
    reason: str = "new"
    record: JournalEntry | None = None

    def fail(self, error: Exception) -> None:
        self.action, self.record = FAIL, None
        message = str(error) if isinstance(error, GeoppdError) else f"{type(error).__name__}: {error}"
        self.reason = without_secrets(message).encode(errors="replace").decode()


def settings_of(entries: Sequence[Entry], options: dict[str, Any]) -> list[tuple[Settings, str]]:
    """The settings of each image and their digest. Each distinct set is checked once, and each layer read once."""
    zones, exclusions = cache(read_zones), cache(read_exclusions)
    shared = dict(options)
    if options.get("zones") is not None:
        shared["zones"] = read_zones(options["zones"], options.get("zone_column"))
    if options.get("exclude") is not None:
        shared["exclude"] = read_exclusions(options["exclude"])
    distinct: dict[str, tuple[Settings, str]] = {}
    for entry in entries:
        if repr(entry.options) in distinct:
            continue
        try:
            own = shared | entry.options
            if entry.options.keys() & {"zones", "zone_column"} and own.get("zones") is not None:
                own["zones"] = zones(str(own["zones"]), own.get("zone_column"))
            if "exclude" in entry.options:
                own["exclude"] = exclusions(own["exclude"])
            settings = Settings(**own)
            distinct[repr(entry.options)] = settings, settings_digest(settings)
        except GeoppdError as error:
            if not entry.origin:
                raise
            raise SettingError(f"{entry.origin}: {error}") from error
    return [distinct[repr(entry.options)] for entry in entries]


def plan(
    entries: Sequence[Entry], options: dict[str, Any], folder: ResultFolder, suffix: str, *, overwrite: bool
) -> list[Task]:
    """A task for each image. Nothing is written, and an image is opened only if its files have been touched."""
    sidecars, tasks = Sidecars(), []
    outputs = folder.name_outputs(entries, suffix)
    for entry, output, (settings, digest) in zip(
        entries, outputs, settings_of(entries, options), strict=True
    ):
        record = folder.journal.records.get(output)
        files = [file for image in entry.files for file in (image, *sidecars.of(image))]
        described = replace(settings, survey=SurveyRecord(**entry.survey))
        task = Task(entry, output, described, digest, {without_secrets(file): stamp(file) for file in files})
        tasks.append(task)
        try:
            if record is not None:
                _compare(task, record, folder)
            if task.action == RUN:
                folder.check_free(output, overwrite=overwrite, inputs=[*files, *input_files(task.settings)])
        except GeoppdError as error:
            task.fail(error)
    return tasks


def _compare(task: Task, record: JournalEntry, folder: ResultFolder) -> None:
    if not folder.has_arrived(task.output):
        task.reason = "the result is missing"
    elif record.settings_digest != task.settings_digest:
        is_same_maker = record.maker == maker_digest()
        task.reason = "the settings changed" if is_same_maker else "geoppd or its detector changed"
    elif record.image_digest is None:
        task.reason = "nothing tells whether the image changed"
    elif (watched := _same_image(task, record)) is None:
        task.reason = "the image changed"
    else:
        names: dict[str, Any] = {"image": task.entry.image, "members": list(task.entry.members)}
        task.action, task.reason, task.record = KEEP, "up to date", replace(record, watched=watched, **names)


def _same_image(task: Task, record: JournalEntry) -> dict[str, Any] | None:
    """The stamps to watch from now on, if the image is the one that the record was made from."""
    has_same_files = record.members == list(task.entry.members)
    if (
        has_same_files
        and task.watched.items() <= record.watched.items()
        and all(file in task.watched or stamp(file) == old for file, old in record.watched.items())
    ):
        return record.watched
    from geoppd.raster import open_raster

    with open_raster(task.entry.source) as raster:
        watched = {str(file): stamp(file) for file in raster.files} | task.watched
        return watched if image_digest(raster) == record.image_digest else None
