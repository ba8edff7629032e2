"""`geoppd detect`."""

import json
from typing import Any

import click

import geoppd
from geoppd.base.file_names import base_name, without_secrets
from geoppd_cli.count import describe_classes, describe_zones
from geoppd_cli.options import given, json_option, metadata_options, overwrite_option, survey_options
from geoppd_cli.progress import progress_bar
from geoppd_cli.wording import counted


@click.command("detect")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="LAYER",
    help="Ends in .gpkg, .shp, .parquet, .fgb, .geojson, .kml or .csv.",
)
@survey_options
@metadata_options
@click.option("--preview", metavar="PICTURE.png", help="Draw the ellipses on the busiest part of the image.")
@overwrite_option
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(images: tuple[str, ...], output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Find and count the objects in an image.

    IMAGE is a file or a URL; or a folder, or several files, that hold the tiles or bands of one mosaic.

    With --zones, a table of their counts is written as LAYER.zones.csv. A long run that is stopped goes on where
    it was when the command is given again.

    \b
    Examples:
      geoppd detect mosaic.tif -o nests.gpkg --size 25cm 45cm
      geoppd detect mosaic.tif -o nests.shp --size 25cm 45cm --polarity dark --preview nests.png
      geoppd detect mosaic.tif -o nests.gpkg --config penguins.toml --zones sections.gpkg
      geoppd detect tiles/ -o nests.gpkg --size 25cm 45cm
      geoppd detect photo.jpg -o birds.csv --size 6px 12px --json
    """
    image = images[0] if len(images) == 1 else list(images)
    with progress_bar(base_name(without_secrets(images[0])), quiet=quiet) as progress:
        summary = geoppd.detect_to_file(image, output, progress=progress, **given(options))
    click.echo(json.dumps({**summary, "output": output}) if as_json else _describe(summary, output))


def _describe(returned: dict[str, Any], output: str) -> str:
    from msgspec import convert

    from geoppd.detection.record import NO_GROUND, Summary, saw_no_ground

    if saw_no_ground(summary := convert(returned, Summary)):
        return f"{NO_GROUND}\n  {output} is empty. `geoppd info` describes the image's valid pixels."
    area = "" if summary.area_m2 is None else f" on {summary.area_m2:,.0f} m2"
    doubt = f"\n  {summary.doubt}" if summary.doubt else ""
    zones = f"\n{describe_zones(summary.zones)}" if summary.zones else ""
    return (
        f"{counted(summary.count, 'object')}{describe_classes(summary.classes)}{area}, written to {output}{doubt}\n"
        f"  {summary.evidence} evidence, threshold {summary.threshold:.3g}; solver {summary.solver}{zones}"
    )
