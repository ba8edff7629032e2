"""A picture of the busiest part of a result, with the ellipses drawn."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from geoppd.base.destination import staged
from geoppd.base.errors import SettingError
from geoppd.base.window import Window
from geoppd.raster import Raster
from geoppd.raster.picture import picture
from geoppd.results.columns import outlines_px
from geoppd.vector.style import OTHER_CLASS, class_colours

_SUFFIXES = (".png", ".jpg", ".jpeg")
_PICTURE_SIDE = 2400
# The area shown is as many objects across as leaves each about twelve pixels of the picture.
_OBJECTS_ACROSS = 200
_MOST_IN_LEGEND = 14


def check_preview_name(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"The preview {path} must be a picture: end its name in .png or .jpg.")


class Preview:
    """Watches batches go by in reading order, and keeps only the rows of the fullest square of the image."""

    def __init__(self, raster: Raster, object_length_px: float) -> None:
        self._raster = raster
        self._side = round(_OBJECTS_ACROSS * object_length_px)
        self._squares: dict[tuple[int, int], list[pandas.DataFrame]] = {}

    def add(self, rows: pandas.DataFrame) -> None:
        ellipses = pandas.DataFrame(rows[["x_px", "y_px", "length_px", "width_px", "angle_px"]])
        ellipses["class"] = rows.get("class", "")
        squares = [(ellipses[axis] // self._side).astype(int) for axis in ("y_px", "x_px")]
        for square, part in ellipses.groupby(squares):
            self._squares.setdefault(square, []).append(part)
        if len(rows):
            fullest, open_row = self._fullest(), squares[0].max()
            self._squares = {
                at: parts for at, parts in self._squares.items() if at == fullest or at[0] == open_row
            }

    def _fullest(self) -> tuple[int, int]:
        return max(
            sorted(self._squares), key=lambda square: sum(map(len, self._squares[square])), default=(0, 0)
        )

    def save(self, path: Path, classes: Iterable[str] = ()) -> None:
        """`classes` are the model's, in its order, which gives them the colours that they have in QGIS."""
        square = self._fullest()
        top, left = square[0] * self._side, square[1] * self._side
        window = Window(top, left, top + self._side, left + self._side).intersection(self._raster.grid.window)
        scale = min(_PICTURE_SIDE / max(window.shape), 4 * _PICTURE_SIDE / self._side)
        shape = max(round(window.height * scale), 1), max(round(window.width * scale), 1)
        image = Image.fromarray(picture(self._raster, window, shape))
        draw = ImageDraw.Draw(image)
        parts = self._squares.get(square, [])
        seen = sorted({name for part in parts for name in part["class"].dropna()})
        colours = class_colours(dict.fromkeys([*classes, *seen]))
        for part in parts:
            x, y = outlines_px(part)
            rings = np.stack([x - left, y - top], axis=-1) * scale - 0.5
            for ring, name in zip(rings, part["class"], strict=True):
                draw.line(
                    [*ring.ravel().round().tolist(), *ring[0].round().tolist()],
                    colours.get(name, OTHER_CLASS),
                    width=2,
                )
        if any(colours):
            image = _with_legend(image, colours)
        # By these tags, in a PNG and in a JPEG, a batch knows that this is no photo to count.
        tags = PngInfo()
        tags.add_text("Software", "geoppd")
        with staged(path) as temporary:
            image.save(temporary, compress_level=3, quality=92, pnginfo=tags, comment="geoppd")


def _with_legend(image: Image.Image, colours: dict[str, tuple[int, int, int]]) -> Image.Image:
    """The picture over a strip with each class in its colour, which hides no object."""
    size = max(image.width // 60, 14)
    # Pillow's own font has few letters. matplotlib's is found without the wait of importing it.
    folder = Path(getattr(find_spec("matplotlib"), "origin", "")).parent
    font = ImageFont.truetype(folder / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
    places, x, y = [], size, image.height + size // 2
    for name, colour in list(colours.items())[:_MOST_IN_LEGEND]:
        width = 3 * size + round(font.getlength(text := " ".join(name.split())))
        if x > size and x + width > image.width:
            x, y = size, y + 2 * size
        places.append((x, y, text, colour))
        x += width
    framed = Image.new("RGB", (image.width, y + 2 * size))
    framed.paste(image)
    draw = ImageDraw.Draw(framed)
    for x, y, text, colour in places:
        draw.ellipse(
            (x, y + size // 8, x + size, y + size + size // 8), outline=colour, width=max(size // 7, 2)
        )
        draw.text((x + 1.5 * size, y), text, "white", font)
    return framed
