"""The QGIS style of a result: outlines that leave the photo visible."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

YELLOW = "255,230,0,255"
MOST_CLASSES = 100
"""With more, a style by class would tell nothing."""
OTHER_CLASS = (255, 255, 255)

# Our yellow, and then Okabe and Ito's colours for colour-blind eyes, from those that show best on a photo.
_PALETTE = (
    (255, 230, 0),
    (86, 180, 233),
    (213, 94, 0),
    (204, 121, 167),
    (0, 114, 178),
    (0, 158, 115),
    (230, 159, 0),
)
_MARKERS = ("circle", "square", "triangle", "diamond")
_LINES = ("solid", "dash", "dot", "dash dot")
# QGIS drops comments when it saves a style, so a file that still starts with this one is ours.
_SIGNATURE = "<!-- Written by geoppd. Save a style from QGIS over this file, and geoppd leaves it alone. -->"


def class_colours(names: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """Red, green and blue for each class, by its place among `names`. They repeat after the seventh."""
    return dict(zip(names, cycle(_PALETTE)))


def class_style(geometry_type: str, classes: Sequence[str]) -> str:
    """The style of objects with these values in their column `class`, if any."""
    if not 0 < len(classes) <= MOST_CLASSES:
        return outline_style(geometry_type)
    # QGIS hides a row that is in no category, and gives the blank one all other values.
    colours = class_colours(filter(None, classes)) | {"": OTHER_CLASS}
    by_value = {name: "{},{},{},255".format(*colour) for name, colour in colours.items()}
    return outline_style(geometry_type, colours_by=("class", by_value))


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
    symbols.extend(
        _symbol(str(number), colour, colours[:number].count(colour), is_point)
        for number, colour in enumerate(colours)
    )
    SubElement(root, "layerGeometryType").text = "0" if is_point else "2"
    ElementTree.indent(root)
    return _SIGNATURE + "\n" + ElementTree.tostring(root, encoding="unicode") + "\n"


def _symbol(name: str, colour: str, repeat: int, is_point: bool) -> Element:
    """A colour that has been used `repeat` times before gets another marker or line."""
    properties = {
        "color": "0,0,0,0",
        "outline_color": colour,
        "outline_style": "solid" if is_point else _LINES[repeat % len(_LINES)],
        "outline_width": "0.3",
        "outline_width_unit": "MM",
    }
    marker = _MARKERS[repeat % len(_MARKERS)]
    properties |= {"name": marker, "size": "3", "size_unit": "MM"} if is_point else {"style": "no"}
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
