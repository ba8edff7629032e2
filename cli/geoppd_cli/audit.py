"""`geoppd audit sample` and `geoppd audit estimate`."""

import json
import shlex
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option
from geoppd_cli.wording import counted

_ZONES_SHOWN = 40


@click.group("audit")
def command() -> None:
    """Correct a count from quadrats counted by eye, with a 95% interval.

    \b
    Example:
      geoppd audit sample nests.gpkg -o quadrats.gpkg
      (fill in the column "count" in QGIS)
      geoppd audit estimate nests.gpkg quadrats.gpkg
    """


@command.command("sample")
@click.argument("result")
@click.option("-o", "--output", required=True, metavar="QUADRATS.gpkg", help="The layer to fill in.")
@click.option("--quadrats", type=int, help="How many to draw.  [default: 30]")
@click.option(
    "--quadrat-size", metavar="LENGTH", help="One side for all, such as 5m or 200px.  [default: by density]"
)
@click.option("--seed", type=int, help="The same seed draws the same quadrats.  [default: 0]")
@click.option("--extend", metavar="QUADRATS", help="Add to this sample, keeping its counts and clicks.")
@overwrite_option
@json_option
def sample(result: str, output: str, as_json: bool, **options: Any) -> None:
    """Draw quadrats to count by eye.

    They fall anywhere on the surveyed ground, most often where the objects are.

    \b
    Examples:
      geoppd audit sample nests.gpkg -o quadrats.gpkg --quadrats 30 --seed 7
      geoppd audit sample nests.gpkg --extend quadrats.gpkg --quadrats 40 -o more.gpkg
    """
    drawn = geoppd.audit_sample(result, output, **given(options))
    if as_json:
        click.echo(json.dumps(drawn))
        return
    sides = " to ".join(dict.fromkeys(f"{drawn[end]:.4g}" for end in ("smallest_side", "largest_side")))
    click.echo(
        f"{counted(drawn['new_quadrats'], 'quadrat')} with sides of {sides} {drawn['unit']}, written to {output}.\n"
        "Open it over the image, with the detections hidden. In the order of their numbers, count the objects\n"
        'whose centre lies in each, and fill in "count", with 0 for none. Then run:\n'
        f"  {shlex.join(['geoppd', 'audit', 'estimate', result, output])}"
    )


@command.command("estimate")
@click.argument("result")
@click.argument("quadrats")
@click.option("--clicks", metavar="LAYER", help="A point on each object.  [default: the layer clicks]")
@click.option("--all-clicked", is_flag=True, help="All were searched: a quadrat with no click holds nothing.")
@click.option(
    "--scanned", is_flag=True, help="You looked over all the ground, and no group was missed whole."
)
@json_option
def estimate(result: str, quadrats: str, as_json: bool, **options: Any) -> None:
    """Give the corrected total and its 95% interval.

    A blank count is not a zero.

    \b
    Examples:
      geoppd audit estimate nests.gpkg quadrats.gpkg
      geoppd audit estimate nests.gpkg quadrats.shp --clicks birds.shp --all-clicked --json
    """
    found = geoppd.audit_estimate(result, quadrats, **given(options))
    if as_json:
        click.echo(json.dumps(found))
        return
    click.echo(
        f"{counted(found['total'], 'object')}, 95% interval {found['low']:,} to {found['high']:,}\n"
        f"from {found['count']:,} detected, and {found['counted']:,} counted in {found['quadrats']} quadrats"
    )
    if found["high_if_scanned"] < 0.98 * found["high"]:
        click.echo(
            "The upper limit allows for a group that was missed whole. If you look over the image and see none,\n"
            f"add --scanned, which makes it {found['high_if_scanned']:,}."
        )
    if found["zones"]:
        click.echo(_describe_zones(found["zones"]))
    if more := found["more_quadrats"]:
        click.echo(f"About {counted(more, 'more quadrat')} would reach +/-5%.")
        if found["blank_quadrats"]:
            click.echo(f"Go on with the {found['blank_quadrats']} that are blank.")
        else:
            words = ["geoppd", "audit", "sample", result, "--extend", quadrats, "--quadrats", str(more)]
            click.echo(f"  {shlex.join(words)} -o quadrats-{found['quadrats'] + more}.gpkg")


def _describe_zones(zones: list[dict[str, Any]]) -> str:
    width = max(4, *(len(zone["zone"]) for zone in zones[:_ZONES_SHOWN]))
    keys = ("count", "total", "low", "high", "quadrats")
    lines = [f"  {'zone':<{width}}" + "".join(f"{title:>11}" for title in ("detected", *keys[1:]))]
    for zone in zones[:_ZONES_SHOWN]:
        cells = ("-" if zone[key] is None else f"{zone[key]:,}" for key in keys)
        lines.append(f"  {zone['zone']:<{width}}" + "".join(f"{cell:>11}" for cell in cells))
    if len(zones) > _ZONES_SHOWN:
        lines.append(f"  and {len(zones) - _ZONES_SHOWN:,} more zones, with --json")
    return "\n".join(lines)
