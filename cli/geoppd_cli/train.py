"""`geoppd train`, and what it shares with `geoppd calibrate`."""

import json
from collections.abc import Callable
from typing import Any

import click

import geoppd
from geoppd_cli.merge import merge_option
from geoppd_cli.options import given, json_option, label_options, overwrite_option, setting_option
from geoppd_cli.progress import progress_bar

_FITTING_OPTIONS = (
    click.argument("labelled"),
    click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write."),
    click.option(
        "--size",
        nargs=2,
        metavar="WIDTH LENGTH",
        help="An object's narrowest width and longest length, in m, cm, mm or px.  [default: measured]",
    ),
    setting_option("polarity"),
    click.option("--model", metavar="FILE", help="Go on from this model, with all the labels so far."),
    label_options,
    merge_option,
    click.option(
        "--not-wanted",
        multiple=True,
        metavar="NAME",
        help="Learn this class in order to leave it out; repeat for more.",
    ),
    setting_option("resolution"),
    click.option("--steps", type=int, help="Steps of learning; more take longer.  [default: by the labels]"),
    click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]"),
    click.option("--workers", type=int, help="Threads to use, up to four.  [default: one a core]"),
    overwrite_option,
    json_option,
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)
_ROW = "  {:8} precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}, count error {count_error:+.1%}"


def fitting_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FITTING_OPTIONS):
        command = option(command)
    return command


@click.command("train")
@fitting_options
def command(**options: Any) -> None:
    """Teach the detector from labels or corrections.

    LABELLED is a folder of images with their labels, a GIS layer, a corrected result or the file of a labelling
    program. About fifty labels make a good start, and take seconds. Labels with classes give a model with classes.

    \b
    Examples:
      geoppd train labelled/ -o nests.model
      geoppd train clicks.gpkg --image mosaic.tif --patches plots.gpkg -o nests.model --size 25cm 45cm
      geoppd train nests.gpkg --patches squares.gpkg --model nests.model -o better.model
      geoppd detect mosaic.tif -o nests.gpkg --model nests.model
    """
    run_fitting(geoppd.train, **options)


def run_fitting(
    fit: Callable[..., Any], labelled: str, output: str, as_json: bool, quiet: bool, **options: Any
) -> None:
    with progress_bar("Learning", quiet=quiet, counted="labels") as progress:
        summary = fit(labelled, output, progress=progress, **given(options)).summary()
    click.echo(json.dumps(summary) if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    lines = [
        f"Fitted on {summary['labels']:,} labels, written to {summary['output']}",
        f"  objects of {' '.join(summary['size'])}; {summary['evidence']} evidence, "
        f"threshold {summary['threshold']:.3g}, overlap up to {summary['max_overlap']:g}",
    ]
    if summary["classes"]:
        right = summary["class_accuracy"]
        lines.append(
            f"  classes {', '.join(summary['classes'])}" + (f"; {right:.0%} named rightly" if right else "")
        )
    if summary["learned_share"] == 0:
        lines.append(
            "  Learning made the network no better on these labels, so only its threshold was fitted."
        )
    if summary["validation"]:
        lines.append("On labels that were left out of the learning:")
    else:
        lines.append("No newly checked ground holds a label, so its accuracy was not measured.")
    return "\n".join(lines + [_ROW.format(kind, **rates) for kind, rates in summary["validation"].items()])
