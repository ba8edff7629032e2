"""The QGIS style of a result: outlines that leave the photo visible."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

YELLOW = "255,230,0,255"
# QGIS drops comments when it saves a style, so a file that still starts with this one is ours.
_SIGNATURE = (
    "<!-- Written by geoppd. Save a style from QGIS over this file, and geoppd leaves it alone. -->\n"
)


def outline_style(geometry_type: str, *, colours_by: tuple[str, dict[str, str]] | None = None) -> str:
    """A QML document of rings for points, or outlines for polygons.

    `colours_by` is a column and an "r,g,b,a" colour for each of its values. Without it, all are yellow.
    """
    is_point = "Point" in geometry_type
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="singleSymbol")
    colours = [YELLOW]
    if colours_by is not None:
        column, by_value = colours_by
        colours = list(by_value.values())
        renderer.attrib.update(type="categorizedSymbol", attr=column)
        categories = SubElement(renderer, "categories")
        for number, value in enumerate(by_value):
            SubElement(categories, "category", value=value, label=value, symbol=str(number), render="true")
    symbols = SubElement(renderer, "symbols")
    symbols.extend(_symbol(str(number), colour, is_point) for number, colour in enumerate(colours))
    SubElement(root, "layerGeometryType").text = "0" if is_point else "2"
    ElementTree.indent(root)
    return _SIGNATURE + ElementTree.tostring(root, encoding="unicode") + "\n"


def _symbol(name: str, colour: str, is_point: bool) -> Element:
    properties = {
        "color": "0,0,0,0",
        "outline_color": colour,
        "outline_style": "solid",
        "outline_width": "0.3",
        "outline_width_unit": "MM",
    }
    properties |= {"name": "circle", "size": "3", "size_unit": "MM"} if is_point else {"style": "no"}
    symbol = Element("symbol", name=name, type="marker" if is_point else "fill", alpha="1")
    layer = SubElement(
        symbol, "layer", {"class": "SimpleMarker" if is_point else "SimpleFill", "enabled": "1"}
    )
    options = SubElement(layer, "Option", type="Map")
    for key, value in properties.items():
        SubElement(options, "Option", name=key, type="QString", value=value)
    return symbol


def is_users_style(path: Path) -> bool:
    """Whether something that geoppd did not write lies at `path`."""
    return path.exists(follow_symlinks=False) and not (
        path.is_file() and path.read_bytes().startswith(_SIGNATURE.encode())
    )
