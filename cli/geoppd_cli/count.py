"""`geoppd count`."""

import json
from typing import Any

import click

import geoppd
from geoppd_cli.merge import merge_option
from geoppd_cli.options import given, json_option, overwrite_option, zone_options
from geoppd_cli.wording import counted

_ROWS_SHOWN = 40


@click.command("count")
@click.argument("result")
@zone_options
@merge_option
@click.option("--leave-out", multiple=True, metavar="CLASS", help="A class not to count; repeat for more.")
@click.option("-o", "--output", metavar="TABLE.csv", help="Write the table.")
@overwrite_option
@json_option
def command(result: str, as_json: bool, **options: Any) -> None:
    """Count a result's objects by zone and class, after any editing in a GIS.

    Objects count where they lie now. Zones and exclusions are those of the detection, unless others are given.
    RESULT may also be the folder of a batch's results.

    \b
    Examples:
      geoppd count nests.gpkg
      geoppd count nests.gpkg --zones sections.gpkg --exclude roosts.gpkg -o counts.csv
      geoppd count seals.gpkg --merge adult=cow,bull --leave-out rock
    """
    from geoppd.zones.table import table_rows

    table = geoppd.count(result, **given(options))
    totals, rows = table.attrs["geoppd"], table_rows(table)
    if as_json:
        click.echo(json.dumps({**totals, "zones": rows}))
        return
    outside = f", and {totals['outside']:,} outside the zones or excluded" if totals.get("outside") else ""
    left_out = f"; {totals['left_out']:,} left out by class" if totals.get("left_out") else ""
    total = "No total" if totals["count"] is None else counted(totals["count"], "object")
    click.echo(f"{total}{describe_classes(totals.get('classes'))}{outside}{left_out}")
    if "doubt" in totals:
        click.echo(f"  {totals['doubt']}")
    if "repeats" in totals:
        click.echo(f"  {describe_repeats(totals['repeats'])}")
    if rows:
        click.echo(describe_zones(rows))


def describe_classes(classes: dict[str, int] | None) -> str:
    """What follows a count, such as " (pup 12, cow 0)"."""
    return f" ({', '.join(f'{name} {count:,}' for name, count in classes.items())})" if classes else ""


def describe_repeats(repeats: int) -> str:
    return f"flights of one date overlap, and that ground counts once: {repeats:,} fewer than their sum"


def describe_zones(rows: list[dict[str, Any]]) -> str:
    """The first rows of a zone table, in columns."""
    keys = [key for key in ("site", "date", "zone", "class") if key in rows[0]]
    keys = keys if "image" in rows[0] else [key for key in keys if key in ("zone", "class")]
    widths = {key: max(len(key), *(len(row[key]) for row in rows[:_ROWS_SHOWN])) for key in keys}
    lines = [
        f"  {' '.join(key.ljust(widths[key]) for key in keys)} {'count':>10} {'per ha':>10} {'imaged':>7}"
    ]
    for row in rows[:_ROWS_SHOWN]:
        count = "not flown" if row["count"] is None else f"{row['count']:,}"
        density = "" if row["density_per_ha"] is None else f"{row['density_per_ha']:,.1f}"
        share = "" if row["share_imaged"] is None else f"{row['share_imaged']:.1%}"
        names = " ".join(row[key].ljust(widths[key]) for key in keys)
        lines.append(f"  {names} {count:>10} {density:>10} {share:>7}".rstrip())
    if len(rows) > _ROWS_SHOWN:
        lines.append(f"  and {len(rows) - _ROWS_SHOWN:,} more rows, in the CSV table or with --json")
    return "\n".join(lines)
