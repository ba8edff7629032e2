"""`geoppd evaluate`."""

import json
from typing import Any

import click

import geoppd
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
@click.option("-o", "--output", metavar="LAYER", help="Write the hits, misses and false alarms as points.")
@click.option("--plot", metavar="PICTURE.png", help="Draw precision against recall.")
@overwrite_option
@json_option
@survey_options
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(result: str, labels: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    """Measure detections against labels.

    RESULT is a layer, or a folder with one for each labelled image. Without it, the detection is run on each
    labelled image, with --size and the options after it. LABELS is a folder of images with <stem>.csv beside
    each, a GIS layer, or a DotDotGoose, ImageJ Cell Counter or DeepForest file.

    \b
    Examples:
      geoppd evaluate nests.gpkg clicks.gpkg --patches plots.gpkg -o checked.gpkg
      geoppd evaluate results/ labelled/ --radius 20cm --plot curve.png
      geoppd evaluate labelled/ --size 25cm 45cm --polarity dark --json
    """
    with progress_bar("Evaluating", quiet=quiet) as progress:
        summary = geoppd.evaluate(result, labels, progress=progress, **given(options)).summary()
    click.echo(json.dumps(summary) if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    error = "undefined" if summary["count_error"] is None else f"{summary['count_error']:+.1%}"
    lines = [
        f"{counted(summary['count'], 'detection')} against {counted(summary['labels'], 'label')}, "
        "matched within {radius}",
        f"  {counted(summary['hits'], 'hit')}, {counted(summary['false_alarms'], 'false alarm')}, "
        + counted(summary["misses"], "miss", "misses"),
        "  precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}",
        f"  count error {error}",
    ]
    if (images := len(summary["images"])) > 1:
        lines[-1] += f" over {images} images; mean absolute error {{mean_absolute_count_error:.1f}} an image"
    if left_out := summary["labels_left_out"]:
        lines.append(f"  left out {counted(left_out, 'label')} outside the zones or on excluded ground")
    return "\n".join(lines).format_map(summary)
