"""`geoppd.report`: check the destinations, gather what the page says, and write it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from geoppd._version import __version__
from geoppd.audit.estimation import estimate_with_counts
from geoppd.audit.subject import Subject
from geoppd.base.destination import PathLike, check_destination, staged
from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.parts import release_memory
from geoppd.plot.cells import Cells
from geoppd.plot.placed import DRAWN_COLUMNS, place_survey
from geoppd.reporting import wording
from geoppd.reporting.archive import describe_batch
from geoppd.reporting.checks import Checks, describe_edits
from geoppd.reporting.examples import audit_examples, edit_examples, label_examples
from geoppd.reporting.methods import describe_methods
from geoppd.reporting.reproduction import check_commands, detect_command
from geoppd.reporting.single import describe_result
from geoppd.results.edits import edits_of
from geoppd.results.survey import read_survey
from geoppd.vector.result import result_file


def report(
    result: PathLike,
    output: PathLike,
    *,
    audit: PathLike | None = None,
    clicks: PathLike | None = None,
    all_clicked: bool = False,
    scanned: bool = False,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    labels: PathLike | None = None,
    patches: PathLike | None = None,
    image: Any = None,
    density: PathLike | None = None,
    title: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write one HTML page, with maps, close-ups and methods, that opens offline and can be sent on.

    Parameters
    ----------
    result
        A layer that geoppd wrote, as it is after any editing, or the folder of a batch's results.
    output, overwrite
        The page, and whether it and `density` may replace files.
    audit
        Counted quadrats from `geoppd.audit.sample`. They give the corrected count and its interval.
    clicks, all_clicked, scanned, classes, class_column
        As for `geoppd.audit.estimate`.
    labels, patches
        As for `geoppd.evaluate`. They give precision and recall, and examples of hits and misses.
    image
        The image, if it is neither where it was nor beside the result.
    density
        Also save the density map as this GeoTIFF.
    title
        The page's heading. By default, the name of the result.

    Returns
    -------
    dict
        The `output` and the `count` of detections, with the `total`, `low` and `high` of any audit.
    """
    output = Path(output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise SettingError(
            f"The report {output} is a web page: end its name in .html. A browser prints it to PDF."
        )
    if density is not None and Path(density).suffix.lower() not in (".tif", ".tiff"):
        raise SettingError(f"The density map {density} is a GeoTIFF: end its name in .tif.")
    if audit is None and (clicks is not None or all_clicked or scanned or classes or class_column):
        raise SettingError(
            "--clicks, --all-clicked, --scanned and --class are about counted quadrats. Give those with --audit."
        )
    if labels is None and patches is not None:
        raise SettingError("--patches says where the labels are complete. Give those with --labels.")
    check_destination(output, overwrite=overwrite)
    if (path := result_file(result)).is_dir():
        _refuse_for_batch(path, image=image, density=density)
    counting: dict[str, Any] = {
        "clicks": clicks,
        "all_clicked": all_clicked,
        "scanned": scanned,
        "classes": classes,
        "class_column": class_column,
    }
    estimate, hand_counts, evaluation = None, None, None
    if audit is not None:
        estimate, hand_counts = estimate_with_counts(Subject(result), audit, **counting)
    if labels is not None:
        from geoppd.evaluation.evaluate import evaluate  # It brings the whole detector with it.

        evaluation = evaluate(result, labels, patches=patches, image=image)
    checks = Checks(estimate, hand_counts, evaluation)
    if path.is_dir():
        template, content, name = "batch.html", describe_batch(path, checks), path.resolve().name
    else:
        template, content, name = (
            "result.html",
            _one_result(result, checks, image, density, overwrite),
            path.stem,
        )
    commands = check_commands(
        path.resolve() if path.is_dir() else result,
        {"audit": audit, **counting},
        {"labels": labels, "patches": patches},
    )
    content |= checks.describe() | {
        "title": title or name,
        "only_classes": classes,
        "check_commands": commands,
    }
    _write(output, template, content)
    interval = {name: estimate[name] for name in ("total", "low", "high")} if estimate else {}
    return {"output": str(output), "count": content["count"], **interval}


def _refuse_for_batch(folder: Path, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise SettingError(
                f"--{name} belongs to one result, and {folder} is a folder. Leave it out, or report on one layer."
            )


def _one_result(
    result: PathLike, checks: Checks, image: Any, density: PathLike | None, overwrite: bool
) -> dict[str, Any]:
    release_memory()
    path, edits = result_file(result), edits_of(result, attributes=False)
    release_memory()
    survey = read_survey(result, columns=DRAWN_COLUMNS)
    release_memory()
    record = survey.detection
    examples: dict[str, Any] = {}
    with place_survey(survey, path, image) as placed:
        # The placed rows say all that these did.
        survey = replace(survey, objects=placed.rows, xy=survey.xy[:0].copy())
        release_memory()
        if density is not None:
            recorded = [record.image.path] if record else []
            images: list[PathLike] = [
                *filter(None, recorded),
                *(placed.raster.files if placed.raster else ()),
            ]
            check_destination(density, overwrite=overwrite, inputs=images)
        if placed.raster is None:
            warnings.warn(
                f"The image of {path} was not found, so the report has no photo or close-ups. Give it with --image.",
                GeoppdWarning,
                stacklevel=3,
            )
        else:
            examples |= label_examples(placed, checks.evaluation.outcomes) if checks.evaluation else {}
            examples |= audit_examples(placed, checks.hand_counts, path) if checks.hand_counts else {}
            examples |= edit_examples(placed, edits) if edits and edits.is_changed else {}
        content = describe_result(survey, placed, checks.estimate)
        if density is not None:
            Cells.of(placed).save(
                Path(density), {name: Cells.of(placed, [name]) for name in placed.commonest}
            )
    return content | {
        "result_name": path.name,
        "survey": record.survey.given if record else {},
        "edits": describe_edits(edits),
        "examples": {kind: {"rows": rows} for kind, rows in examples.items() if rows},
        "methods": describe_methods([record] if record else []),
        "commands": [detect_command(record, path)] if record else [],
    }


def _write(output: Path, template: str, content: dict[str, Any]) -> None:
    templates = Environment(
        loader=PackageLoader("geoppd.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(wording.FILTERS)
    today = date.today()
    page = templates.get_template(template).render(
        content, version=__version__, today=f"{today.day} {today:%B %Y}"
    )
    with staged(output) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
