"""`geoppd report`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option


@click.command("report")
@click.argument("result")
@click.option("-o", "--output", required=True, metavar="PAGE.html", help="The page to write.")
@click.option("--audit", metavar="QUADRATS", help="Counted quadrats, for a corrected total and its interval.")
@click.option(
    "--clicks", metavar="LAYER", help="As for audit estimate: a point on each object in the quadrats."
)
@click.option("--all-clicked", is_flag=True, help="As for audit estimate: a quadrat with no click is empty.")
@click.option("--scanned", is_flag=True, help="As for audit estimate: no group was missed whole.")
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help="As for audit estimate: count only this class."
)
@click.option("--class-column", metavar="NAME", help="As for audit estimate: the clicks' column of classes.")
@click.option("--labels", metavar="LABELS", help="As for evaluate: labels to measure the result against.")
@click.option("--patches", metavar="LAYER", help="As for evaluate: where every object is labelled, or 'all'.")
@click.option("--image", metavar="IMAGE", help="The image, if it has moved since the detection.")
@click.option("--density", metavar="MAP.tif", help="Also save the density map as a GeoTIFF.")
@click.option("--title", help="The page's heading.  [default: the result's name]")
@overwrite_option
@json_option
def command(result: str, as_json: bool, **options: Any) -> None:
    """Write one HTML page, with maps, close-ups and methods, to print or send on.

    RESULT is a layer, as it is after any editing in a GIS, or the folder of a batch's results.

    \b
    Examples:
      geoppd report nests.gpkg -o nests.html
      geoppd report nests.gpkg -o nests.html --audit quadrats.gpkg --title "North Cape, 2026"
      geoppd report nests.gpkg -o nests.html --labels test.gpkg --patches plots.gpkg
      geoppd report results -o season.html --audit quadrats.gpkg
    """
    written = geoppd.report(result, **given(options))
    click.echo(json.dumps(written) if as_json else f"Wrote {written['output']}")
