"""`geoppd calibrate`."""

from typing import Any

import click

import geoppd
from geoppd_cli.options import setting_option
from geoppd_cli.train import fitting_options, run_fitting


@click.command("calibrate")
@fitting_options
@setting_option("evidence")
def command(**options: Any) -> None:
    """Teach the detector briefly, or fit the papers' contrast.

    Use train, unless you need the model in half the time. Both take the same labels and options.

    \b
    Examples:
      geoppd calibrate labelled/ -o nests.model
      geoppd calibrate labelled/ -o blobs.model --evidence contrast --size 25cm 45cm
    """
    run_fitting(geoppd.calibrate, **options)
