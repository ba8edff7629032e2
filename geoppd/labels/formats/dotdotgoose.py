"""DotDotGoose: its own .pnt, and its exports, whose titles are in the language of the program."""

from pathlib import Path
from typing import Any

from geoppd.base.tables import Table, column_key
from geoppd.labels.classes import class_column
from geoppd.labels.marks import Marks, NotLabelsError, from_shapes


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("points", document.get("colors")), dict)


def read(path: Path, document: Any) -> list[Marks]:
    clicks = {
        image: [(name, (point["x"], point["y"])) for name, points in by_class.items() for point in points]
        for image, by_class in document.get("points", {}).items()
    }
    # Merely opening an image gives it an entry, so one without points is not known to be empty.
    return [from_shapes(path, points, "pixels", image=image) for image, points in clicks.items() if points]


def class_title(table: Table, image_column: str | None) -> str | None:
    """The column of classes, if this is the export of points: survey, image, class, x, y.

    The export of counts has a column for each class there, and its x and y place the whole photo. It is refused.
    """
    keys = list(map(column_key, table.titles))
    if image_column is None or keys[1] != column_key(image_column) or "x" not in keys[3:]:
        return None
    between = table.titles[2 : keys.index("x")]
    is_export = keys[0] == "survey_id" or not image_column.isascii() or keys[1] == "imagen"
    is_unplaced = table.text("x") == ""
    if (
        (is_export or is_unplaced.any())
        and not class_column(between, None, "")
        and table.text(image_column).is_unique
        and all(table.text(title).str.fullmatch("[0-9]+").all() for title in between)
        and (is_export or any(table.text(title)[is_unplaced].ne("0").any() for title in between))
    ):
        raise NotLabelsError(
            f"{table.path} holds counts for each image, as DotDotGoose exports them, and not where the objects "
            "are. Give the .pnt file, or export Points in place of Counts."
        )
    is_class = len(between) == 1 and (is_export or not table.text(between[0]).str.fullmatch("[0-9.,]*").all())
    return between[0] if is_class else None
