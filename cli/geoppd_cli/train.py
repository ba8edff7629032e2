"""`geoppd train`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.calibrate import describe, fitting_options
from geoppd_cli.options import given
from geoppd_cli.progress import progress_bar


@click.command("train")
@fitting_options
@click.option(
    "--steps", type=int, help="Training steps; more take longer.  [default: by the number of labels]"
)
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option("--workers", type=int, help="Threads to use, up to four.  [default: one a core]")
def command(labelled: str, output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Learn what the objects look like from labels.

    LABELLED is a folder of images with <stem>.csv beside each, a GIS layer, or a DotDotGoose, ImageJ Cell
    Counter or DeepForest file. Training takes a few minutes and needs pip install torch onnx
    onnxscript; using the model does not.

    \b
    Examples:
      geoppd train labelled/ -o nests.model --size 25cm 45cm
      geoppd train clicks.gpkg --image mosaic.tif --patches plots.gpkg -o nests.model --size 25cm 45cm
      geoppd detect mosaic.tif -o nests.gpkg --model nests.model
    """
    with progress_bar("Training", quiet=quiet, counted="labels") as progress:
        summary = geoppd.train(labelled, output, progress=progress, **given(options)).summary()
    heading = "On labels left out of training, a quarter at a time:"
    click.echo(json.dumps(summary) if as_json else describe(summary, heading))
