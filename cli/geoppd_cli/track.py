"""`geoppd track`."""

import json
from pathlib import Path
from typing import Any

import click

import geoppd
from geoppd_cli.options import given, json_option, overwrite_option
from geoppd_cli.progress import progress_bar
from geoppd_cli.wording import counted

_COUNTS = ("points", "active", "new", "lost", "missed", "not_flown")


@click.command("track")
@click.argument("flights", nargs=-1, required=True, metavar="FLIGHT FLIGHT...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="The sightings: ends in .gpkg, or another format of results. Tables and a picture are written beside it.",
)
@click.option(
    "--radius",
    metavar="LENGTH",
    help="How far apart two sightings of a nest may lie once aligned, such as 40cm.  [default: learned]",
)
@click.option(
    "--max-shift", metavar="LENGTH", help="How far apart the mosaics may lie.  [default: 10m or more]"
)
@click.option("--max-gap", type=int, help="Flights running in which a nest may go unseen.  [default: 2]")
@click.option("--min-sightings", type=int, help="What is gone after fewer was a visitor.  [default: 1]")
@click.option("--date", "dates", multiple=True, metavar="DATE", help="A flight's date; repeat for each.")
@click.option(
    "--flown", multiple=True, metavar="LAYER", help="The ground that a flight covered; repeat for each."
)
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help="Track only this class; repeat for more."
)
@click.option("--zones", metavar="LAYER", help="Polygons to count in.  [default: those of the results]")
@click.option(
    "--zone-column", metavar="NAME", help="The column that names the zones, if it has an unusual name."
)
@overwrite_option
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def command(flights: tuple[str, ...], output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Follow nests across flights, though the mosaics do not line up.

    Each FLIGHT is a result, with any edits, or a layer of points. Give the oldest first. Flights are aligned by the
    pattern of their points, and those that do not match are refused.

    \b
    Examples:
      geoppd track may.gpkg june.gpkg july.gpkg -o nests.gpkg
      geoppd track a.shp b.shp -o nests.gpkg --date 2025-05-12 --date 2025-05-26 --zones sections.gpkg
    """
    from geoppd.base.destination import check_destination
    from geoppd.plot.tracks import write_overview
    from geoppd.tracking.track import tables_of

    picture = Path(output + ".png")
    for path in (output, picture):
        check_destination(path, overwrite=options["overwrite"], inputs=flights)
    with progress_bar("Tracking", quiet=quiet, counted="nests") as progress:
        tracks = geoppd.track(flights, output=output, progress=progress, **given(options))
        write_overview(tracks, picture)
    summary, files = tracks.attrs["geoppd"], [*map(str, (*tables_of(Path(output)), picture))]
    if as_json:
        click.echo(json.dumps(summary | {"output": output, "files": files}))
        return
    fates = ", ".join(f"{fate} {count:,}" for fate, count in summary["fates"].items() if count)
    click.echo(f"{counted(summary['nests'], 'nest')}{f' ({fates})' * bool(fates)}, written to {output}")
    click.echo(f"  flight {'date':<10}" + "".join(f" {name.replace('_', ' '):>9}" for name in _COUNTS))
    for flight in summary["flights"]:
        counts = "".join(f" {flight[name]:>9,}" for name in _COUNTS)
        click.echo(f"  {flight['flight']:>6} {flight['date'] or '':<10}{counts}")
    for flight in summary["flights"]:
        if flight["links"]:
            click.echo(_describe_alignment(flight, summary["unit"]))
    if not all(flight["has_footprint"] for flight in summary["flights"]):
        click.echo(
            "  A layer that is not a result is taken to cover all the ground. If one does not, give --flown."
        )
    click.echo(f"  Beside it: {', '.join(Path(file).name for file in files)}")


def _describe_alignment(flight: dict[str, Any], unit: str) -> str:
    return (
        f"  Flight {flight['flight']} lies {flight['shift']:.2f} {unit} off (at most {flight['most_shift']:.2f}); "
        f"residual {flight['residual']:.2f} {unit}. {counted(flight['links'], 'link')}, {flight['ambiguous']:,} "
        f"ambiguous; chance alone would give {flight['chance_share']:.0%} as many."
    )
