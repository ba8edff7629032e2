"""The QGIS styles of quadrats and clicks: forms that ask only for what a person must fill in."""

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from geoppd.vector.style import class_colours, outline_style

_COLOURS = {"blank": "255,0,255,255", "counted": "0,230,120,255"}
# QGIS reads the name of a feature only with LayerConfiguration.
_CATEGORIES = "LayerConfiguration|Symbology|Labeling|Fields|Forms|AttributeTable"
_FORM_AT_EACH_CLICK, _NO_FORM = "2", "1"
# A number hides little just inside the top left corner. Outside, it would seem to be a neighbour's.
_IN_THE_CORNER = {
    "geometryGeneratorEnabled": "1",
    "geometryGeneratorType": "PointGeometry",
    "geometryGenerator": "closest_point(nodes_to_points($geometry), make_point(x_min($geometry), y_max($geometry)))",
    "placement": "1",
    "quadOffset": "8",
    "xOffset": "0.7",
    "offsetUnits": "MM",
}


def quadrat_style(columns: Sequence[str], counts: Sequence[str], classes: Sequence[str]) -> str:
    """Numbered outlines that change colour once counted. `counts` are the column of all, and one for each class."""
    is_blank = " AND ".join(f'"{name}" IS NULL' for name in counts)
    state = f"if({is_blank}, 'blank', 'counted')"
    signature, root = _parsed(outline_style("Polygon", colours_by=(state, _COLOURS)))
    root.set("labelsEnabled", "1")
    label = SubElement(SubElement(root, "labeling", type="simple"), "settings")
    font = {"fontSize": "9", "fontWeight": "75", "namedStyle": "Bold", "textColor": "255,255,255,255"}
    text = SubElement(label, "text-style", font, fieldName="quadrat")
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="0.6", bufferColor="0,0,0,255")
    SubElement(label, "placement", _IN_THE_CORNER)
    SubElement(label, "rendering", displayAll="1")
    for symbol in root.iter("symbol"):
        _shade_inside(symbol)
    fields, editable, aliases = (
        SubElement(root, tag) for tag in ("fieldConfiguration", "editable", "aliases")
    )
    table = SubElement(SubElement(root, "attributetableconfig", sortExpression='"quadrat"'), "columns")
    for name in ("fid", *columns):
        is_hidden = name in ("fid", "weight") or name.partition("_")[0] == "design"
        is_fixed = name in ("quadrat", "image")
        # A locked list, unlike a locked text box, takes no focus, so the form opens in the first count.
        widget = "Hidden" if is_hidden else "UniqueValues" if is_fixed else "TextEdit"
        SubElement(SubElement(fields, "field", name=name), "editWidget", type=widget)
        SubElement(editable, "field", name=name, editable=str(int(not (is_hidden or is_fixed))))
        SubElement(table, "column", name=name, type="field", width="-1", hidden=str(int(is_hidden)))
    for column, name in zip(counts, ["All classes", *classes], strict=True) if classes else ():
        SubElement(aliases, "alias", field=column, name=name)
    SubElement(root, "previewExpression").text = (
        """concat("quadrat", ' ' || "image")""" if "image" in columns else '"quadrat"'
    )
    return _written(signature, root)


def _shade_inside(symbol: Element) -> None:
    """A faint band along the outline tells a quadrat from ground that its neighbours enclose."""
    (colour,) = (each.attrib["value"] for each in symbol.iterfind(".//Option[@name='outline_color']"))
    band = {"line_color": colour.rpartition(",")[0] + ",70", "line_width": "2.4", "draw_inside_polygon": "1"}
    options = SubElement(
        SubElement(symbol, "layer", {"class": "SimpleLine", "enabled": "1"}), "Option", type="Map"
    )
    for name, value in band.items():
        SubElement(options, "Option", name=name, type="QString", value=value)


def click_style(classes: Sequence[str], images: Sequence[str]) -> str:
    """Rings. A form opens only where there is a class or an image to choose, and remembers the last choice."""
    colours = {name: "{},{},{},255".format(*colour) for name, colour in class_colours(classes).items()}
    # A category with no value takes all the rest.
    by_class = (
        ("class", colours | {"": _COLOURS["blank"]}) if classes else ("'click'", {"click": _COLOURS["blank"]})
    )
    signature, root = _parsed(outline_style("Point", colours_by=by_class))
    choices: Mapping[str, Sequence[str]] = {"class": classes, "image": images}
    fields, reused = SubElement(root, "fieldConfiguration"), SubElement(root, "reuseLastValue")
    SubElement(SubElement(fields, "field", name="fid"), "editWidget", type="Hidden")
    for name, values in choices.items():
        if values:
            widget = SubElement(SubElement(fields, "field", name=name), "editWidget", type="ValueMap")
            options = SubElement(SubElement(widget, "config"), "Option", type="Map")
            listed = SubElement(options, "Option", name="map", type="List")
            for value in values:
                SubElement(
                    SubElement(listed, "Option", type="Map"),
                    "Option",
                    name=value,
                    value=value,
                    type="QString",
                )
            SubElement(reused, "field", name=name, reuseLastValue="1")
    SubElement(root, "featformsuppress").text = _FORM_AT_EACH_CLICK if classes or images else _NO_FORM
    return _written(signature, root)


def _parsed(style: str) -> tuple[str, Element]:
    signature, _, body = style.partition("\n")
    root = ElementTree.fromstring(body)
    root.set("styleCategories", _CATEGORIES)
    return signature, root


def _written(signature: str, root: Element) -> str:
    ElementTree.indent(root)
    return f"{signature}\n{ElementTree.tostring(root, encoding='unicode')}\n"
