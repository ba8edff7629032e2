"""`geoppd export`."""

import json
from collections.abc import Callable
from typing import Any

import click

import geoppd
from geoppd_cli.count import describe_classes, describe_repeats
from geoppd_cli.merge import merge_option
from geoppd_cli.options import Command, given, json_option, overwrite_option, setting_option, zone_options
from geoppd_cli.wording import counted


def _by_name(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    values: dict[str, str] = {}
    for text in texts:
        name, value = text.split("=", 1) if "=" in text and "://" not in text.split("=")[0] else ("*", text)
        if values.setdefault(name.strip(), value) != value:
            raise click.BadParameter(
                f"{text!r} is a second value. Say what each is for, as in {option.metavar}."
            )
    return values or None


def _named_option(flag: str, takes: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, callback=_by_name, metavar=takes, help=help)


@click.command("export")
@click.argument("result", metavar="RESULT|BATCH")
@click.option("-o", "--output", required=True, metavar="ARCHIVE.zip", help="The archive to write.")
@_named_option(
    "--taxon", "[CLASS=]NAME", "The scientific name, of all objects or of a class; repeat for more."
)
@setting_option("date")
@_named_option(
    "--counted", "[CLASS=]WHAT", "What one object is, such as nests or chicks.  [default: individuals]"
)
@setting_option("site")
@setting_option("observer")
@setting_option("licence")
@click.option("--config", metavar="FILE.toml", help="Read those six from a file of settings. Flags win.")
@_named_option("--taxon-id", "[NAME=]ID", "The name's number in WoRMS, which OBIS asks for, or another id.")
@_named_option(
    "--life-stage", "[CLASS=]STAGE", "Such as adult or juvenile, where a class's name does not tell."
)
@_named_option("--sex", "[CLASS=]SEX", "female or male, likewise.")
@merge_option
@click.option("--leave-out", multiple=True, metavar="CLASS", help="A class not to export; repeat for more.")
@zone_options
@click.option(
    "--audit", metavar="QUADRATS", help="Counted quadrats, or audit estimate's table, for audited totals."
)
@_named_option("--position", "[SITE=]LAT,LON", "Where plain photos were taken.")
@click.option("--uncertainty", metavar="LENGTH", help="How far from it the objects may lie, as in 200m.")
@click.option(
    "--coarsen", metavar="LENGTH", help="Give only a cell this large, as in 10km, and no name of a place."
)
@click.option(
    "--each-object", is_flag=True, help="List each object with its position, in place of the counts."
)
@click.option("--title", help="The dataset's title.  [default: its taxa, sites and dates]")
@click.option("--email", metavar="ADDRESS", help="Of the dataset's contact, who is the first observer.")
@overwrite_option
@json_option
def command(result: str, as_json: bool, **options: Any) -> None:
    """Write counts as a Darwin Core Archive, for GBIF or OBIS.

    RESULT is a layer, as it is after any editing, and BATCH the folder of a batch's results. Metadata that was
    given to detect or batch need not be given again.

    \b
    Examples:
      geoppd export nests.gpkg -o nests.zip --taxon "Morus bassanus" --date 2024-06-14 --counted nests
      geoppd export results -o series.zip --observer "Seabird Group" --licence CC-BY --coarsen 10km
      geoppd export photo.csv -o photo.zip --config gulls.toml --position "56.08,-2.64" --uncertainty 200m
    """
    written = geoppd.export(result, **given(options))
    if as_json:
        click.echo(json.dumps(written))
        return
    amounts = " and ".join(f"{count:,} {kind}" for kind, count in written["quantities"].items())
    parts = [counted(written[f"{name}s"], name) for name in ("event", "occurrence")]
    parts += [f"of which {written['absences']:,} absent"] * bool(written["absences"])
    parts += [counted(written["audited"], "audited total")] * bool(written["audited"])
    click.echo(f"{amounts}{describe_classes(written.get('classes'))}, written to {written['output']}")
    click.echo(f"  {', '.join(parts)}")
    if "repeats" in written:
        click.echo(f"  {describe_repeats(written['repeats'])}")
