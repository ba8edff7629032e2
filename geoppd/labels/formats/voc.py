"""Pascal VOC, with the turned boxes of roLabelImg."""

from pathlib import Path
from xml.etree.ElementTree import Element

from numpy.typing import ArrayLike

from geoppd.labels.marks import Marks, from_shapes, size_or_none, turned_box


def read(path: Path, root: Element) -> list[Marks]:
    shapes = [(thing.findtext("name"), _vertices(thing)) for thing in root.findall("object")]
    size = size_or_none(*(root.findtext(f"size/{side}", "").strip() for side in ("width", "height")))
    image = root.findtext("filename", "").strip() or None
    return [from_shapes(path, shapes, "pixels", image=image, seen_size=size)]


def _vertices(thing: Element) -> ArrayLike:
    def numbers(shape: str, *names: str) -> list[float]:
        texts = [thing.findtext(f"{shape}/{name}", "").strip() for name in names]
        if not all(texts):
            raise KeyError(f"{shape}/{names[texts.index('')]}")
        return [float(text.replace(",", ".")) for text in texts]

    if thing.find("robndbox") is not None:
        x, y, width, height, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        return turned_box((x, y), (width, height), angle)
    if thing.find("bndbox") is None and thing.find("point") is not None:
        return numbers("point", "x", "y")
    # The first data sets count pixels from 1 and most programs from 0, which is half a pixel apart at the centre.
    return numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
