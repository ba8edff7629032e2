"""`geoppd select`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option
from geoppd_cli.progress import progress_bar


@click.command("select")
@click.argument("boxes")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="Ends in .csv, .gpkg, .shp, .parquet, .fgb, .geojson or .kml, or in .json for COCO results.",
)
@click.option("--score-column", metavar="NAME", help="The column of scores, if it has an unusual name.")
@click.option("--min-score", type=float, help="A box gains its score less this.  [default: 0]")
@click.option(
    "--max-overlap", type=float, help="The most that two boxes may share of the smaller.  [default: 0.5]"
)
@click.option("--overlap-cost", type=float, help="Score paid for overlap below that limit.  [default: 0]")
@click.option(
    "--scale-range",
    metavar="LENGTH",
    help="Favour boxes of like size within about this distance, such as 200px or 20m.",
)
@click.option(
    "--separate",
    multiple=True,
    metavar="COLUMN",
    help="Boxes that differ in this column, such as the class, never compete; repeat for more.",
)
@click.option(
    "--solver",
    type=click.Choice(("auto", "lsa-tr", "greedy"), case_sensitive=False),
    help="How the best set is chosen.  [default: auto]",
)
@overwrite_option
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(boxes: str, output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Choose the best set of another detector's boxes.

    It replaces non-maximum suppression, and removes duplicates at tile edges. BOXES is a GIS layer, a table with
    xmin, ymin, xmax, ymax and score as DeepForest writes it, or COCO results. Every column is kept.

    \b
    Examples:
      geoppd select crowns.gpkg -o chosen.gpkg
      geoppd select predictions.csv -o chosen.csv --min-score 0.2 --separate label
      geoppd select results.json -o chosen.json --scale-range 200px
    """
    with progress_bar("Selecting", quiet=quiet) as progress:
        chosen = geoppd.select(boxes, output=output, progress=progress, **given(options))
    summary = {**chosen.attrs["geoppd"]["summary"], "output": output}
    text = "{count:,} of {boxes:,} boxes chosen, written to {output}".format_map(summary)
    click.echo(json.dumps(summary) if as_json else text)
