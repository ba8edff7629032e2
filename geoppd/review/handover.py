"""What a person takes away: files to download, and the command that applies the model to an archive."""

import os
import secrets
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from geoppd.base.errors import SettingError
from geoppd.detection.settings import METADATA
from geoppd.review.errors import StaleError
from geoppd.review.facts import Audit, Form
from geoppd.review.jobs import Job
from geoppd.review.journal import Entry
from geoppd.review.saving import Saver
from geoppd.review.session import Session
from geoppd.review.spots import SUGGESTED, evidence_of

_MOST_KEPT = 3
_OTHER_FILES = {
    "table": ("table", "Counts by zone and class", "-counts.csv"),
    "report": ("report", "Report", ".html"),
    "model": ("model", "Model", ".model"),
    "labels": ("labels", "Your marks and checked squares", "-labels.zip"),
    "quadrats": ("audit", "Quadrats and clicks", "-quadrats.gpkg"),
    "estimate": ("audit", "Audited totals", "-audit.csv"),
}
_FIELDS = {name: option.help for name, option in METADATA.items()} | {
    "coarsen": "Blur the places to a grid, such as 10km, for a species that is at risk.",
    "position": "Latitude and longitude, such as -62.3, -59.2, since the photos are not on a map.",
    "uncertainty": "How far from that position an object may be, such as 500m.",
    "title": "The name of the data set.",
    "email": "Whom to ask about it.",
}
_FOR_PHOTOS = ("position", "uncertainty")
_REQUIRED = ("taxon", "date", *_FOR_PHOTOS)
_CHOICES = {"licence": ["CC0", "CC-BY", "CC-BY-NC"]}


class Handover:
    def __init__(self, session: Session, saver: Saver) -> None:
        self._session, self._saver, self._work = session, saver, session.work
        self._folder = session.work.own / "downloads"
        self._made: dict[str, Path] = {}
        self.tidy()

    def tidy(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def describe(self) -> dict[str, Any]:
        work = self._work
        form, is_on_map = work.facts.last(Form), all(sheet.image.crs_name for sheet in work.sheets)
        # What each image of a batch says of itself needs no typing, and is not replaced.
        known = set.intersection(*(set(sheet.image.survey) for sheet in work.sheets))
        values = ({} if work.is_batch else work.sheets[0].image.survey) | (form.values if form else {})
        fields = [
            {
                "name": name,
                "label": name.capitalize(),
                "help": help,
                "required": name in _REQUIRED and not (work.is_batch and name in known),
                "choices": _CHOICES.get(name),
                "value": values.get(name, ""),
            }
            for name, help in _FIELDS.items()
            if name not in _FOR_PHOTOS or not is_on_map
        ]
        return {
            "downloads": self._downloads(),
            "command": self._command(),
            "folder": str(work.folder),
            "archive": {"fields": fields, "unavailable": self._why_not("archive")},
        }

    def _downloads(self) -> list[dict[str, Any]]:
        is_batch = self._work.is_batch
        layers = {
            suffix[1:]: ("layer", kind.name, f"-{suffix[1:]}.zip" if is_batch or suffix == ".shp" else suffix)
            for suffix, kind in _formats().items()
        }
        return [
            {"id": name, "group": group, "title": title, "file": self._work.name + ending}
            | {"unavailable": self._why_not(name)}
            for name, (group, title, ending) in (layers | _OTHER_FILES).items()
        ]

    def _why_not(self, name: str) -> str | None:
        work, detector = self._work, self._session.detector
        if name == "model":
            return None if detector and detector.file else "Teach a model first."
        if name == "labels":
            return (
                None
                if any(sheet.marks or sheet.checked for sheet in work.sheets)
                else "Mark some objects first."
            )
        if not work.counted:
            return "Count first."
        if name in ("quadrats", "estimate") and not work.facts[Audit]:
            return "Audit first."
        if (
            (kind := _formats().get(f".{name}"))
            and kind.only_wgs84
            and not all(s.image.crs_name for s in work.counted)
        ):
            return f"{kind.name} holds only longitude and latitude, and a plain photo has none."
        return None

    def _command(self) -> str | None:
        work, detector = self._work, self._session.detector
        if detector is None or detector.kind == "lost":
            return None
        options = detector.options | {"solver": "greedy"}
        if detector.file:
            options = {"model": work.folder / f"{work.name}.model"} | options
        if (threshold := self._session.threshold) != SUGGESTED:
            options["threshold"] = round(float(evidence_of(threshold, detector.threshold)), 4)
        words = ["geoppd", "batch", "ARCHIVE", "-o", "results"]
        for name, value in options.items():
            values = (
                value if name == "size" else [",".join(map(str, value)) if isinstance(value, list) else value]
            )
            words += [f"--{name.replace('_', '-')}", *map(str, values)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def make(self, name: str, fields: dict[str, str]) -> dict[str, Any]:
        from geoppd.detection.metadata import survey_of

        session = self._session
        with session.lock:
            files = {each["id"]: each["file"] for each in self._downloads()}
            files["archive"] = f"{self._work.name}-dwca.zip"
            if name not in files:
                raise SettingError("There is no such download.")
            if reason := self._why_not(name):
                raise SettingError(reason)
            session.adopt_newest()
            if name == "archive":
                values = {key: text for key in _FIELDS if (text := fields.get(key, "").strip())}
                survey_of(values)  # What it refuses must not be remembered.
                session.commit(Entry(put=[Form(0, values)]))
        key = secrets.token_hex(8)
        path = self._folder / key / files[name]

        def steps(job: Job) -> None:
            self._saver.save(job)
            job.call("downloads:make", self._work.now, name, path)

        _, warnings = session.wait_for(session.files, "Making the file", steps)
        with session.lock:
            self._made[key] = path
            for old in list(self._made)[:-_MOST_KEPT]:
                shutil.rmtree(self._made.pop(old).parent, ignore_errors=True)
        return {"url": f"api/files/{key}", "file": path.name, "warnings": warnings}

    def made(self, key: str) -> Path:
        if key not in self._made:
            raise StaleError("That download has expired. Ask for it again.")
        return self._made[key]


def _formats() -> dict[str, Any]:
    from geoppd.vector.formats import FORMATS  # The page shows sooner without GeoPandas.

    return FORMATS
