"""`geoppd evaluate`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.merge import merge_option
from geoppd_cli.options import given, json_option, label_options, overwrite_option, survey_options
from geoppd_cli.progress import progress_bar
from geoppd_cli.wording import counted


@click.command("evaluate")
@click.argument("result", metavar="[RESULT]")
@click.argument("labels", required=False, metavar="LABELS")
@click.option(
    "--radius",
    metavar="LENGTH",
    help="How far a detection may lie from its label, as in 20cm or 8px.  [default: half an object's length]",
)
@label_options
@merge_option
@click.option("-o", "--output", metavar="LAYER", help="Write the hits, misses and false alarms as points.")
@click.option("--plot", metavar="PICTURE.png", help="Draw precision against recall.")
@overwrite_option
@json_option
@survey_options
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(result: str, labels: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    """Measure detections against labels.

    RESULT is a layer, or a folder with one for each labelled image. Without it, the detection is run on each
    labelled image, with --size and the options after it. LABELS is a folder of images with their labels, a GIS
    layer, a table, or the file of a labelling program. If both sides have classes, the figures come by class too.

    \b
    Examples:
      geoppd evaluate nests.gpkg clicks.gpkg --patches plots.gpkg -o checked.gpkg
      geoppd evaluate results/ labelled/ --radius 20cm --plot curve.png
      geoppd evaluate seals.gpkg clicks.gpkg --merge young=pup,weaner
      geoppd evaluate labelled/ --size 25cm 45cm --polarity dark --json
    """
    with progress_bar("Evaluating", quiet=quiet) as progress:
        summary = geoppd.evaluate(result, labels, progress=progress, **given(options)).summary()
    click.echo(json.dumps(summary) if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    lines = [
        f"{counted(summary['count'], 'detection')} against {counted(summary['labels'], 'label')}, "
        "matched within {radius}",
        f"  {counted(summary['hits'], 'hit')}, {counted(summary['false_alarms'], 'false alarm')}, "
        + counted(summary["misses"], "miss", "misses"),
        "  precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}",
        f"  count error {_count_error(summary)}",
    ]
    if (images := len(summary["images"])) > 1:
        lines[-1] += f" over {images} images; mean absolute error {{mean_absolute_count_error:.1f}} an image"
    if left_out := summary["labels_left_out"]:
        lines.append(f"  left out {counted(left_out, 'label')} outside the zones or on excluded ground")
    # Class names may hold braces.
    return "\n".join(lines).format_map(summary) + (_by_class(summary) if "classes" in summary else "")


def _count_error(figures: dict[str, Any]) -> str:
    return "undefined" if figures["count_error"] is None else f"{figures['count_error']:+.1%}"


def _by_class(summary: dict[str, Any]) -> str:
    figures: list[list[Any]] = [
        ["class", "detections", "labels", "hits", "precision", "recall", "F1", "count error"]
    ]
    for name, each in summary["classes"].items():
        rates = (f"{each[rate]:.3f}" for rate in ("precision", "recall", "f1"))
        figures.append([name, each["count"], each["labels"], each["hits"], *rates, _count_error(each)])
    names, matrix, missed, false = (
        summary["confusion"][key] for key in ("classes", "matrix", "missed", "false")
    )
    confusion = [
        ["labelled \\ detected", *names, "missed"],
        *([name, *row, misses] for name, row, misses in zip(names, matrix, missed, strict=True)),
        ["false", *false, ""],
    ]
    return f"\n\n{_aligned(figures)}\n\n{_aligned(confusion)}"


def _aligned(rows: list[list[Any]]) -> str:
    cells = [[f"{value:,}" if isinstance(value, int) else value for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)]).rstrip()
        for row in cells
    )
