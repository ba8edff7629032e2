"""Options that several commands share."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click

from geoppd.detection.settings import METADATA, OPTIONS

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")


def setting_option(name: str) -> Callable[[Command], Command]:
    """The flag for a field of the settings or of the metadata."""
    option = (OPTIONS | METADATA)[name]
    return click.option(
        "--" + name.replace("_", "-"),
        *["--license"] * (name == "licence"),
        type=click.Choice(option.choices, case_sensitive=False) if option.choices else option.kind,
        metavar=option.takes,
        nargs=len(option.takes.split()) if option.takes else 1,
        help=option.help + ("" if option.default is None else f"  [default: {option.default}]"),
    )


resolution_option = setting_option("resolution")

_LABEL_OPTIONS = (
    click.option(
        "--image", metavar="IMAGE", help="The image, or folder of images, if the labels do not tell."
    ),
    click.option(
        "--patches",
        metavar="LAYER",
        help="Polygons within which every object is labelled, or 'all' for the whole image.",
    ),
    click.option(
        "--class", "classes", multiple=True, metavar="NAME", help="Use only this class; repeat for more."
    ),
    click.option("--class-column", metavar="NAME", help="The column of classes, if it has an unusual name."),
)

_RUN_OPTIONS = (
    click.option("--tile-size", type=int, help="Side of a tile in pixels. It never changes the result."),
    click.option("--workers", type=int, help="Threads to use.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster, as in tcp://127.0.0.1:8786."),
    click.option("--config", "--settings", metavar="FILE.toml", help="Read options from a file. Flags win."),
)


def _together(options: Sequence[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda command, option: option(command), reversed(options), command)


# An option that is left out arrives as None, so that the library's default holds.
label_options = _together(_LABEL_OPTIONS)
zone_options = _together([*map(setting_option, ("zones", "exclude", "zone_column"))])
survey_options = _together([*map(setting_option, OPTIONS), *_RUN_OPTIONS])
metadata_options = _together([*map(setting_option, METADATA)])


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
