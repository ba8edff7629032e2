"""Options that several commands share."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click

from geoppd.detection.settings import EVIDENCES, GEOMETRIES, POLARITIES, SOLVERS

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
resolution_option = click.option(
    "--resolution",
    metavar="LENGTH",
    help="Size of a pixel on the ground, such as 2.5cm, for an image that does not say.",
)


def _choice(choices: Sequence[str]) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


_DETECTION_OPTIONS = (
    click.option(
        "--size",
        nargs=2,
        metavar="WIDTH LENGTH",
        help="The narrowest width and longest length of an object, each with a unit: m, cm, mm or px.",
    ),
    click.option("--polarity", type=_choice(POLARITIES), help="Objects against the ground.  [default: auto]"),
    click.option("--model", metavar="FILE", help="From calibrate or train. It carries size and polarity."),
    click.option(
        "--evidence",
        type=_choice(EVIDENCES),
        help="The bundled network (auto), or the papers' contrast.  [default: auto]",
    ),
    click.option(
        "--bands", metavar="LIST", help="Bands to use, such as blue or 1,2 or nir,-red.  [default: auto]"
    ),
    resolution_option,
    click.option("--threshold", type=float, help="The evidence that an object needs. Lower finds more."),
    click.option("--max-overlap", type=float, help="The most that two objects may share, from 0 to 0.99."),
    click.option(
        "--overlap-cost", type=float, help="Energy paid for overlap below that limit.  [default: 0]"
    ),
    click.option("--solver", type=_choice(SOLVERS), help="How the best set is chosen.  [default: auto]"),
    click.option("--seed", type=int, help="For solvers that draw random numbers.  [default: 0]"),
    click.option(
        "--geometry", type=_choice(GEOMETRIES), help="What to write for an object.  [default: point]"
    ),
    click.option("--crs", metavar="CRS", help="Reproject the output, as in EPSG:4326."),
    click.option("--tile-size", type=int, help="Side of a tile in pixels. It never changes the result."),
    click.option("--workers", type=int, help="Threads to use.  [default: one a core]"),
)


_ZONE_OPTIONS = (
    click.option("--zones", metavar="LAYER", help="Named polygons, in any CRS, to count within."),
    click.option("--exclude", metavar="LAYER", help="Polygons to leave out, such as rocks, surf or roosts."),
    click.option(
        "--zone-column", metavar="NAME", help="The column of zone names, if it has an unusual name."
    ),
)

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
    click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster, as in tcp://127.0.0.1:8786."),
    click.option("--config", "--settings", metavar="FILE.toml", help="Read options from a file. Flags win."),
)


def _together(options: Sequence[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda command, option: option(command), reversed(options), command)


# An option that is left out arrives as None, so that the library's default holds.
label_options = _together(_LABEL_OPTIONS)
zone_options = _together(_ZONE_OPTIONS)
survey_options = _together(_DETECTION_OPTIONS + _RUN_OPTIONS + _ZONE_OPTIONS)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
