"""`geoppd batch`."""

import json
from pathlib import Path
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, survey_options
from geoppd_cli.progress import progress_bar_on_demand
from geoppd_cli.wording import counted

_FAILURES_SHOWN = 20


@click.command("batch")
@click.argument("archive", metavar="FOLDER|MANIFEST.csv")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where the layers and tables go.")
@click.option(
    "--format", metavar="NAME", help="gpkg, shp, parquet, fgb, geojson, kml or csv.  [default: gpkg]"
)
@survey_options
@click.option("--dry-run", is_flag=True, help="Show what would be done, and write nothing.")
@click.option(
    "--overwrite", is_flag=True, help="Move an edited result that must be redone to set-aside/, and redo it."
)
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(archive: str, output: str, dry_run: bool, as_json: bool, quiet: bool, **options: Any) -> None:
    """Find and count the objects in every image of an archive.

    It writes a layer for each image, summary.csv, counts.csv by site, zone and date, and trends.png. Run it again
    to go on after a stop, or when images or settings have changed. The exit status is 1 if any image failed.

    \b
    Examples:
      geoppd batch surveys/ -o results/ --size 25cm 45cm --dry-run
      geoppd batch surveys/ -o results/ --model penguins.model --zones sections.gpkg
      geoppd batch flights.csv -o results/ --config penguins.toml --scheduler tcp://127.0.0.1:8786
    """
    from geoppd.zones.table import table_rows

    with progress_bar_on_demand(Path(archive).name, quiet=quiet) as progress:
        table = geoppd.batch(archive, output, dry_run=dry_run, progress=progress, **given(options))
    totals, rows = table.attrs["geoppd"], table_rows(table)
    failures = [row for row in rows if row.get("status") == "failed"]
    for row in failures[:_FAILURES_SHOWN]:
        click.echo(f"Failed: {row['image']}: {row['error']}", err=True)
    if as_json:
        click.echo(json.dumps({**totals, "output": output, "images": rows}))
    elif dry_run:
        for row in rows:
            arrow = f" -> {row['output']}" if row["output"] else ""
            click.echo(f"{row['action']:<9} {row['image']}{arrow}: {row['reason']}")
        click.echo("{run:,} to run, {kept:,} up to date, {failed:,} would fail".format_map(totals))
    else:
        click.echo(
            f"{counted(totals['count'], 'object')} in {counted(len(rows) - len(failures), 'image')}; "
            f"see {Path(output, 'summary.csv')}"
        )
        click.echo("  {run:,} run, {kept:,} up to date, {failed:,} failed".format_map(totals))
        if totals["passed_over"]:
            click.echo(
                f"  {counted(totals['passed_over'], 'other file')} passed over; see {Path(output, 'passed_over.csv')}"
            )
    if failures:
        raise SystemExit(1)
