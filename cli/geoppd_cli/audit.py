"""`geoppd audit sample` and `geoppd audit estimate`."""

import json
import shlex
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option
from geoppd_cli.progress import progress_bar_on_demand
from geoppd_cli.wording import counted

_ROWS_SHOWN = 40
_FIGURES = ("total", "low", "high")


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
@click.option(
    "--quadrats", type=int, help="How many to draw.  [default: 30; more for sites and rare classes]"
)
@click.option(
    "--quadrat-size", metavar="LENGTH", help="One side for all, such as 5m or 200px.  [default: by density]"
)
@click.option("--seed", type=int, help="The same seed draws the same quadrats.  [default: 0]")
@click.option("--extend", metavar="QUADRATS", help="Add to this sample, keeping its counts and clicks.")
@click.option("--image", metavar="IMAGE", help="The image, if it has moved since the detection.")
@click.option(
    "--no-second-look",
    is_flag=True,
    help="Do not detect again for weak candidates: quicker, but a wider interval.",
)
@overwrite_option
@json_option
def sample(result: str, output: str, no_second_look: bool, as_json: bool, **options: Any) -> None:
    """Draw quadrats to count by eye.

    RESULT is a layer, or the folder of a batch's results. Quadrats fall anywhere on the surveyed ground, most often
    where the detector is likely to be wrong.

    \b
    Examples:
      geoppd audit sample nests.gpkg -o quadrats.gpkg --quadrats 30 --seed 7
      geoppd audit sample nests.gpkg --extend quadrats.gpkg --quadrats 40 -o more.gpkg
      geoppd audit sample results -o quadrats.gpkg
    """
    with progress_bar_on_demand("Second look") as progress:
        options |= {"second_look": not no_second_look, "progress": progress}
        drawn = geoppd.audit_sample(result, output, **given(options))
    if as_json:
        click.echo(json.dumps(drawn))
        return
    sides = " to ".join(dict.fromkeys(f"{drawn[end]:.4g}" for end in ("smallest_side", "largest_side")))
    columns = ", ".join(f'"{name}"' for name in drawn.get("columns", {"": "count"}).values())
    if not (drawn["second_look"] or no_second_look):
        click.echo(
            "An image or its model was not found, so the interval may be wider. See --image.", err=True
        )
    click.echo(
        f"{counted(drawn['new_quadrats'], 'quadrat')} with sides of {sides} {drawn['unit']}, written to {output}.\n"
        "Open it over the image, with the detections hidden. In the order of their numbers, count the objects\n"
        f"whose centre lies in each, and fill in {columns}, with 0 for none. Then run:\n"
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
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help="Count only this class; repeat for more."
)
@click.option(
    "--class-column", metavar="NAME", help="The clicks' column of classes, if it has an unusual name."
)
@click.option(
    "-o", "--output", metavar="TABLE.csv", help="Also write the figures by site or zone, and class."
)
@overwrite_option
@json_option
def estimate(result: str, quadrats: str, as_json: bool, **options: Any) -> None:
    """Give the corrected total and its 95% interval.

    A blank count is not a zero.

    \b
    Examples:
      geoppd audit estimate nests.gpkg quadrats.gpkg
      geoppd audit estimate nests.gpkg quadrats.shp --clicks birds.shp --all-clicked --json
      geoppd audit estimate results quadrats.gpkg -o totals.csv
    """
    found = geoppd.audit_estimate(result, quadrats, **given(options))
    if as_json:
        click.echo(json.dumps(found))
        return
    surveys = len({(row["site"], row["date"], row.get("image")) for row in found.get("sites", [])})
    summed = f" summed over {surveys:,} surveys" * (surveys > 1)
    click.echo(
        f"{counted(found['total'], 'object')}{summed}, 95% interval {found['low']:,} to {found['high']:,}\n"
        f"from {found['count']:,} detected, and {found['counted']:,} counted in {found['quadrats']} quadrats"
    )
    if found["high_if_scanned"] < 0.98 * found["high"]:
        click.echo(
            "The upper limit allows for a group that was missed whole. If you look over the image and see none,\n"
            f"add --scanned, which makes it {found['high_if_scanned']:,}."
        )
    zones = [
        {"zone": zone["zone"], **each, "quadrats": zone["quadrats"]}
        for zone in found["zones"]
        for each in zone.get("classes")
        or [{"detected": zone["count"], **{key: zone[key] for key in _FIGURES}}]
    ]
    for rows in filter(None, (found.get("classes"), zones, found.get("sites"))):
        click.echo(_describe_rows(rows))
    if any(row["low"] is None for row in found.get("sites", [])):
        click.echo("A site needs 5 quadrats for an interval, and one with none is not corrected.")
    if more := found["more_quadrats"]:
        click.echo(f"About {counted(more, 'more quadrat')} would reach +/-5%.")
        if found["blank_quadrats"]:
            click.echo(f"Go on with the {found['blank_quadrats']} that are blank.")
        else:
            words = ["geoppd", "audit", "sample", result, "--extend", quadrats, "--quadrats", str(more)]
            click.echo(f"  {shlex.join(words)} -o quadrats-{found['quadrats'] + more}.gpkg")


def _describe_rows(rows: list[dict[str, Any]]) -> str:
    """Names to the left and figures to the right."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    names = [key for key in keys if key not in ("detected", *_FIGURES, "quadrats")]
    keys = [*names, *(key for key in keys if key not in names)]
    cells = [keys]
    cells += [[_cell(row.get(key)) for key in keys] for row in rows[:_ROWS_SHOWN]]
    widths = [max(len(line[column]) for line in cells) for column in range(len(keys))]
    lines = [
        "".join(
            f"  {cell:<{width}}" if key in names else f"{cell:>11}"
            for key, cell, width in zip(keys, line, widths, strict=True)
        )
        for line in cells
    ]
    if len(rows) > _ROWS_SHOWN:
        lines.append(f"  and {len(rows) - _ROWS_SHOWN:,} more rows, with -o or --json")
    return "\n".join(lines)


def _cell(value: str | int | None) -> str:
    return f"{value:,}" if isinstance(value, int) else value or "-"
