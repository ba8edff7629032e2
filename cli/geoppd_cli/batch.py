"""`geoppd batch`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import geoppd
from geoppd.base.file_names import without_secrets
from geoppd_cli.count import describe_classes, describe_repeats
from geoppd_cli.options import given, json_option, metadata_options, survey_options
from geoppd_cli.progress import progress_bar_on_demand
from geoppd_cli.wording import counted

_FAILURES_SHOWN = 20
_MEMBERS_SHOWN = 30


@click.command("batch")
@click.argument("archive", metavar="FOLDER|MANIFEST.csv")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where the layers and tables go.")
@click.option(
    "--format", metavar="NAME", help="gpkg, shp, parquet, fgb, geojson, kml or csv.  [default: gpkg]"
)
@survey_options
@metadata_options
@click.option(
    "--audit",
    metavar="QUADRATS",
    help="Counted quadrats, or audit estimate's table, for intervals in trends.png.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be done, and write nothing.")
@click.option(
    "--overwrite", is_flag=True, help="Move an edited result that must be redone to set-aside/, and redo it."
)
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(archive: str, output: str, dry_run: bool, as_json: bool, quiet: bool, **options: Any) -> None:
    """Find and count the objects in every image of an archive.

    The tiles and band files of one flight are one image. It writes a layer for each image, summary.csv,
    counts.csv by site, zone, date and class, and trends.png. Run it again to go on after a stop, or when images
    or settings have changed. The exit status is 1 if any image failed.

    \b
    Examples:
      geoppd batch surveys/ -o results/ --size 25cm 45cm --dry-run
      geoppd batch surveys/ -o results/ --model penguins.model --zones sections.gpkg
      geoppd batch flights.csv -o results/ --config penguins.toml --scheduler tcp://127.0.0.1:8786
    """
    from geoppd.raster.mosaic import FRAMES_ADVICE
    from geoppd.zones.table import table_rows

    with progress_bar_on_demand(Path(without_secrets(archive)).name, quiet=quiet) as progress:
        table = geoppd.batch(archive, output, dry_run=dry_run, progress=progress, **given(options))
    totals, rows = table.attrs["geoppd"], table_rows(table)
    failures = [row for row in rows if row.get("status") == "failed"]
    for row in failures[:_FAILURES_SHOWN]:
        click.echo(f"Failed: {row['image']}: {row['error']}", err=True)
    if "frames" in totals:
        click.echo(
            f"Not in any total or trend: {counted(totals['frames'], 'photo')}. {FRAMES_ADVICE}", err=True
        )
    if as_json:
        click.echo(json.dumps({**totals, "output": output, "images": rows}))
    else:
        click.echo(
            "\n".join(_describe_plan(totals, rows) if dry_run else _describe(totals, rows, Path(output)))
        )
    if failures:
        raise SystemExit(1)


def _describe_plan(totals: dict[str, Any], rows: list[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        members = row.get("members", [])
        files = f" (one mosaic of {len(members):,} files)" if members else ""
        arrow = f" -> {row['output']}" if row["output"] else ""
        frame = "; a raw photo, in no total" if row["output"] and not row.get("in_total", True) else ""
        yield f"{row['action']:<9} {row['image']}{files}{arrow}: {row['reason']}{frame}"
        yield from (f"{'':<11} {name}" for name in members[:_MEMBERS_SHOWN])
        if len(members) > _MEMBERS_SHOWN:
            yield f"{'':<11} and {len(members) - _MEMBERS_SHOWN:,} more, which --json lists"
    yield "{run:,} to run, {kept:,} up to date, {failed:,} would fail".format_map(totals)


def _describe(totals: dict[str, Any], rows: list[dict[str, Any]], output: Path) -> Iterator[str]:
    done = [row for row in rows if row["status"] == "ok"]
    added = sum(row.get("in_total", True) for row in done)
    parts = [f"{counted(len(done) - added, 'raw photo')} counted one by one"] * ("frames" in totals)
    if totals["count"] is not None:
        objects = counted(totals["count"], "object") + describe_classes(totals.get("classes"))
        parts.insert(0, f"{objects} in {counted(added, 'image')}")
    yield f"{', and '.join(parts)}; see {output / 'summary.csv'}"
    if "repeats" in totals:
        yield (f"  {describe_repeats(totals['repeats'])}")
    if doubted := [row for row in done if row.get("doubt")]:
        more = f" and {len(doubted) - 1:,} more" if len(doubted) > 1 else ""
        yield f"  {doubted[0]['image']}{more}: {doubted[0]['doubt']}"
    yield "  {run:,} run, {kept:,} up to date, {failed:,} failed".format_map(totals)
    if totals["passed_over"]:
        yield f"  {counted(totals['passed_over'], 'other file')} passed over; see {output / 'passed_over.csv'}"
