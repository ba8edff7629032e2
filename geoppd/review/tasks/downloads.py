"""The files that a person downloads, made from a review's folder once it is saved."""

import shutil
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import geoppd
from geoppd.base.destination import reporting_failure
from geoppd.base.errors import GeoppdError, GeoppdWarning
from geoppd.detection.settings import METADATA
from geoppd.review.facts import Audit, Form
from geoppd.review.tasks import auditing
from geoppd.review.tasks.layers import write_layer
from geoppd.review.tasks.quadrats import QUADRATS, audit_folder, estimate_options
from geoppd.review.tasks.results import result_in
from geoppd.review.work import Moment, Work
from geoppd.survey.folder import COUNTS


def make(moment: Moment, name: str, path: Path) -> None:
    work = Work(moment, counts=False)
    result, audit = result_in(work, work.folder), work.facts.last(Audit)
    with reporting_failure(path):
        (parts := path.parent / "parts").mkdir(parents=True)
        if name == "table" and work.is_batch:
            shutil.copyfile(work.folder / COUNTS, path)
        elif name == "table":
            geoppd.count(result, output=path)
        elif name == "report":
            classes = estimate_options(work, audit) if audit else {}
            _with_audit(work, partial(geoppd.report, result, path, title=work.name), **classes)
        elif name == "archive":
            _archive(work, path)
        elif name == "model":
            shutil.copyfile(work.folder / f"{work.name}.model", path)
        elif name == "labels":
            for file in (*work.folder.glob("labels.*"), *work.folder.glob("squares.*")):
                shutil.copy(file, parts)
        elif name == "quadrats" and audit is not None:
            shutil.copyfile(audit_folder(work, audit) / QUADRATS, path)
        elif name == "estimate":
            auditing.estimate(moment, False, path)
        else:
            _layers(Work(moment), f".{name}", path, parts)
        if not path.exists():
            shutil.make_archive(str(path.with_suffix("")), "zip", parts)


def _layers(work: Work, suffix: str, path: Path, parts: Path) -> None:
    for sheet in work.counted:
        own = parts / Path(sheet.image.output).with_suffix(suffix) if path.suffix == ".zip" else path
        own.parent.mkdir(parents=True, exist_ok=True)
        write_layer(work, sheet, own)


def _with_audit(work: Work, write: Callable[..., Any], **options: Any) -> None:
    """Without the audit, and with a word why, if it is unfinished or is of another count."""
    if (audit := work.facts.last(Audit)) is not None:
        try:
            auditing.check_counted(work, audit)
            write(audit=audit_folder(work, audit) / QUADRATS, **options)
            return
        except GeoppdError as error:
            is_other = "another result" in str(error)
            reason = (
                "The model, threshold or zones have changed since it was drawn." if is_other else str(error)
            )
            warnings.warn(f"The audit is left out. {reason}", GeoppdWarning, stacklevel=2)
    write()


def _archive(work: Work, path: Path) -> None:
    """The survey's own fields are in the results' records."""
    values = form.values if (form := work.facts.last(Form)) else {}
    options: dict[str, Any] = {name: value for name, value in values.items() if name not in METADATA}
    _with_audit(work, partial(geoppd.export, result_in(work, work.folder), path, **options))
