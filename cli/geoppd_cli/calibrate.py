"""`geoppd calibrate`, and what it shares with `geoppd train`."""

import json
from collections.abc import Callable
from typing import Any

import click

import geoppd
from geoppd.detection.settings import EVIDENCES, POLARITIES
from geoppd_cli.options import given, json_option, label_options, overwrite_option, resolution_option
from geoppd_cli.progress import progress_bar

_FITTING_OPTIONS = (
    click.argument("labelled"),
    click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write."),
    click.option(
        "--size",
        nargs=2,
        required=True,
        metavar="WIDTH LENGTH",
        help="The narrowest width and longest length of an object, each with a unit: m, cm, mm or px.",
    ),
    click.option(
        "--polarity",
        type=click.Choice(POLARITIES, case_sensitive=False),
        help="Objects against the ground.  [default: auto]",
    ),
    label_options,
    resolution_option,
    overwrite_option,
    json_option,
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)
_NAMES = {"contrast": "contrast", "network": "bundled network", "trained": "trained network"}


def fitting_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FITTING_OPTIONS):
        command = option(command)
    return command


@click.command("calibrate")
@fitting_options
@click.option(
    "--evidence",
    type=click.Choice(EVIDENCES, case_sensitive=False),
    help="Keep the better of the papers' contrast and the bundled network, or fit only contrast.  [default: auto]",
)
def command(labelled: str, output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Fit bands, sizes and threshold to a few labels.

    LABELLED is a folder of images with <stem>.csv beside each, a GIS layer, or a DotDotGoose, ImageJ Cell
    Counter or DeepForest file. It takes under a minute; geoppd train takes longer and is more accurate.

    \b
    Examples:
      geoppd calibrate labelled/ -o nests.model --size 25cm 45cm
      geoppd calibrate clicks.gpkg --image mosaic.tif --patches plots.gpkg -o nests.model --size 25cm 45cm
      geoppd detect mosaic.tif -o nests.gpkg --model nests.model
    """
    with progress_bar("Calibrating", quiet=quiet, counted="labels") as progress:
        summary = geoppd.calibrate(labelled, output, progress=progress, **given(options)).summary()
    heading = "With each quarter of the labels counted at the threshold that the others give:"
    click.echo(json.dumps(summary) if as_json else describe(summary, heading))


def describe(summary: dict[str, Any], heading: str) -> str:
    weights = zip(summary["bands"], summary["band_weights"], strict=True)
    mix = ", ".join(f"{band} {weight:+.2f}" for band, weight in weights)
    lines = [
        f"Fitted on {summary['labels']:,} labels, written to {summary['output']}",
        f"  {summary['polarity']} objects of {' '.join(summary['size'])}, in {mix}",
        f"  {_NAMES[summary['evidence']]}, threshold {summary['threshold']:.3g}, "
        f"overlap up to {summary['max_overlap']:g}",
        heading,
    ]
    row = "  {}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}, count error {count_error:+.1%}"
    return "\n".join(
        lines + [row.format(_NAMES[kind], **rates) for kind, rates in summary["validation"].items()]
    )
