"""`geoppd simulate`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.options import json_option, overwrite_option


@click.command("simulate", context_settings={"show_default": True})
@click.option("-o", "--output", required=True, metavar="IMAGE.tif", help="The truth goes beside it, as .csv.")
@click.option("--width", default=1024, help="In pixels.")
@click.option("--height", default=1024, help="In pixels.")
@click.option("--count", default=2000, help="The exact number of birds.")
@click.option("--size", nargs=2, default=("30cm", "80cm"), metavar="WIDTH LENGTH", help="The birds' range.")
@click.option("--resolution", default="10cm", metavar="LENGTH", help="Size of a pixel on the ground.")
@click.option("--polarity", type=click.Choice(["bright", "dark"], case_sensitive=False), default="bright")
@click.option("--cover", default=0.6, help="Share of the ground that the colony spreads over.")
@click.option("--noise", default=8.0, help="Sensor noise, on a scale of 0 to 255.")
@click.option("--shadows/--no-shadows", default=True)
@click.option("--clutter/--no-clutter", default=True, help="Pebbles, sticks and boulders.")
@click.option("--collar/--no-collar", default=True, help="A ragged transparent border.")
@click.option("--seed", default=0)
@overwrite_option
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Make a simulated colony with a known count.

    \b
    Examples:
      geoppd simulate -o colony.tif
      geoppd simulate -o big.tif --width 20000 --height 20000 --count 500000 --polarity dark
    """
    made = geoppd.simulate(**options)
    click.echo(
        json.dumps(made)
        if as_json
        else "{count:,} birds in {image}; their centres are in {truth}".format(**made)
    )
