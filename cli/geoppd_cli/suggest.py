"""`geoppd suggest`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option, setting_option
from geoppd_cli.wording import counted


@click.command("suggest")
@click.argument("image")
@click.option("-o", "--output", required=True, metavar="LAYER", help="The layer of squares to write.")
@setting_option("model")
@setting_option("size")
@click.option(
    "--labels", metavar="LABELS", help="The labels so far. Without --model, a quick one is taught from them."
)
@click.option(
    "--patches", metavar="LAYER", help="The squares so far. The checked ones are kept in the new layer."
)
@setting_option("resolution")
@click.option("--squares", type=int, help="How many new squares to propose.  [default: 8]")
@click.option("--seed", type=int, help="For the random squares.  [default: 0]")
@overwrite_option
@json_option
def command(image: str, output: str, as_json: bool, **options: Any) -> None:
    """Propose the squares to check next.

    They are where the detector is uncertain, where the ground is unlike what is labelled, and some at random.

    \b
    Examples:
      geoppd suggest mosaic.tif -o squares.gpkg --size 25cm 45cm
      geoppd suggest mosaic.tif -o squares.gpkg --model nests.model --patches squares.gpkg --overwrite
    """
    is_checked = geoppd.suggest(image, output, **given(options))["checked"]
    summary = {"output": output, "squares": int((~is_checked).sum()), "checked": int(is_checked.sum())}
    click.echo(
        json.dumps(summary)
        if as_json
        else f"{counted(int((~is_checked).sum()), 'square')} to check, written to {output}\n"
        "  Make the objects right in each and tick its `checked`. Then give this layer to geoppd train as --patches."
    )
