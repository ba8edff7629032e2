"""Options that several commands share."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
resolution_option = click.option(
    "--resolution",
    metavar="LENGTH",
    help="Size of a pixel on the ground, such as 2.5cm, for an image that does not say.",
)
