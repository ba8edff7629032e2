"""`geoppd info`."""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import click

from geoppd_cli.options import json_option, resolution_option


@click.command("info")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
@click.option(
    "--size",
    nargs=2,
    metavar="WIDTH LENGTH",
    help="Narrowest width and longest length of an object, such as 25cm 45cm, to see them in pixels.",
)
@resolution_option
@json_option
def command(
    images: tuple[str, ...], size: tuple[str, str] | None, resolution: str | None, as_json: bool
) -> None:
    """Show what is understood of an image.

    Check the bands, the valid share and the pixel size here before a long run.

    \b
    Examples:
      geoppd info mosaic.tif --size 25cm 45cm
      geoppd info tiles/
      geoppd info photo.jpg --resolution 2.5cm --json
    """
    from geoppd import info

    facts = info(images, size=size, resolution=resolution)
    if as_json:
        click.echo(json.dumps(facts))
        return
    for label, text in _lines(facts):
        click.echo(f"{label:<12}{text}")


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Image", f"{facts['image']} ({facts['format']})"
    for reason, paths in _by_reason(facts["left_out"]).items():
        more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        yield "Left out", f"{PurePath(paths[0]).name}{more}: {reason}"
    yield "Pixels", f"{facts['width']:,} x {facts['height']:,}, {facts['dtype']}"
    bands = [f"{band['number']}: {band['name']}" for band in facts["bands"]]
    if facts["alpha_band"] is not None:
        bands.append(f"{facts['alpha_band']}: transparency")
    yield "Bands", ", ".join(bands)
    if facts["nodata"] is not None:
        yield "Nodata", f"{facts['nodata']:g}"
    for level in facts["collars"] or ():
        yield "Collar", f"undeclared, of value {level:g}; left out"
    yield "Valid", _valid_part(facts)
    if facts["crs"] is None:
        yield "CRS", "none"
    else:
        yield "CRS", facts["crs_name"] + ("" if "[" in facts["crs"] else f" ({facts['crs']})")
    if facts["pixel_size_m"] is None:
        yield "Pixel size", "unknown: give sizes in px, or use --resolution"
    else:
        scale, unit = (100, "cm") if max(facts["pixel_size_m"]) < 1 else (1, "m")
        along_x, along_y = (float(f"{scale * metres:.3g}") for metres in facts["pixel_size_m"])
        yield "Pixel size", f"{along_x:g} x {along_y:g} {unit} on the ground"
    if facts["size_px"] is not None:
        yield "Objects", "from {:.1f} px wide to {:.1f} px long".format(*facts["size_px"])


def _by_reason(left_out: dict[str, str]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for path, reason in left_out.items():
        paths.setdefault(reason, []).append(path)
    return paths


def _valid_part(facts: dict[str, Any]) -> str:
    share, area = facts["valid_share"], facts["valid_area_m2"]
    if share is None:
        return "not measured: the whole file would have to be decoded"
    text = f"{share:.1%}" if facts["valid_share_exact"] else f"about {share:.0%}"
    if area is None:
        return text
    return f"{text}, {area:,.0f} m2" if area < 10_000 else f"{text}, {area / 10_000:,.1f} ha"
