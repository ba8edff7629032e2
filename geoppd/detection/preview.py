"""A picture of the busiest part of a result, with the ellipses drawn."""

from pathlib import Path

import numpy as np
import pandas
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from geoppd.base.destination import staged
from geoppd.base.errors import SettingError
from geoppd.base.window import Window
from geoppd.raster import Raster
from geoppd.raster.picture import picture
from geoppd.results.columns import outlines_px

_SUFFIXES = (".png", ".jpg", ".jpeg")
_PICTURE_SIDE = 2400
# The area shown is as many objects across as leaves each about twelve pixels of the picture.
_OBJECTS_ACROSS = 200
_OUTLINE = (255, 230, 0)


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

    def save(self, path: Path) -> None:
        square = self._fullest()
        top, left = square[0] * self._side, square[1] * self._side
        window = Window(top, left, top + self._side, left + self._side).intersection(self._raster.grid.window)
        scale = min(_PICTURE_SIDE / max(window.shape), 4 * _PICTURE_SIDE / self._side)
        shape = max(round(window.height * scale), 1), max(round(window.width * scale), 1)
        image = Image.fromarray(picture(self._raster, window, shape))
        draw = ImageDraw.Draw(image)
        for part in self._squares.get(square, []):
            x, y = outlines_px(part)
            for ring in np.stack([x - left, y - top], axis=-1) * scale - 0.5:
                draw.line([*ring.ravel().round().tolist(), *ring[0].round().tolist()], _OUTLINE, width=2)
        # By these tags, in a PNG and in a JPEG, a batch knows that this is no photo to count.
        tags = PngInfo()
        tags.add_text("Software", "geoppd")
        with staged(path) as temporary:
            image.save(temporary, compress_level=3, quality=92, pnginfo=tags, comment="geoppd")
