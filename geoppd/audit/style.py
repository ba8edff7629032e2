"""The QGIS style of quadrats: numbered outlines that change colour once counted, with the design out of sight."""

from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

from geoppd.vector.style import outline_style

_STATE = """if("count" IS NULL, 'blank', 'counted')"""
_COLOURS = {"blank": "255,0,255,255", "counted": "0,230,120,255"}
_HIDDEN = ("weight", "design")


def quadrat_style() -> str:
    signature, _, body = outline_style("Polygon", colours_by=(_STATE, _COLOURS)).partition("\n")
    root = ElementTree.fromstring(body)
    root.attrib.update(styleCategories="Symbology|Labeling|Fields|Forms|AttributeTable", labelsEnabled="1")
    label = SubElement(SubElement(root, "labeling", type="simple"), "settings")
    text = SubElement(label, "text-style", fieldName="quadrat", fontSize="11", textColor="255,255,255,255")
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="1", bufferColor="0,0,0,255")
    # Placement 8 is outside the polygon, where the number hides no object.
    SubElement(label, "placement", placement="8", dist="1")
    fields = SubElement(root, "fieldConfiguration")
    columns = SubElement(SubElement(root, "attributetableconfig", sortExpression='"quadrat"'), "columns")
    for name in ("quadrat", "count", *_HIDDEN):
        is_hidden = name in _HIDDEN
        widget = "Hidden" if is_hidden else "TextEdit"
        SubElement(SubElement(fields, "field", name=name), "editWidget", type=widget)
        SubElement(columns, "column", name=name, type="field", width="-1", hidden=str(int(is_hidden)))
    ElementTree.indent(root)
    return f"{signature}\n{ElementTree.tostring(root, encoding='unicode')}\n"
