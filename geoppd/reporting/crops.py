"""Small pictures of single objects."""

import base64
import io

from PIL import Image, ImageDraw

from geoppd.plot.maps import square_around
from geoppd.plot.placed import Placed
from geoppd.raster.picture import picture

YELLOW = "#ffd92e"

_SIDE = 240
_LENGTHS_ACROSS, _RING_LENGTHS = 4, 1.5


def crop_side(placed: Placed) -> int:
    """In the image's pixels."""
    return max(round(_LENGTHS_ACROSS * placed.object_length), 16)


def crop(placed: Placed, x: float, y: float, colour: str) -> str:
    """The photo around a place, with a ring wide enough to leave the object there in plain view."""
    assert placed.raster is not None
    window = square_around(placed.grid, x, y, crop_side(placed))
    photo = Image.fromarray(picture(placed.raster, window, (_SIDE, _SIDE), masked=255))
    centre = (x - window.left) / window.width * _SIDE, (y - window.top) / window.height * _SIDE
    radius, pen = _SIDE * _RING_LENGTHS / _LENGTHS_ACROSS / 2, ImageDraw.Draw(photo, "RGBA")
    pen.circle(centre, radius + 2, outline=(0, 0, 0, 150), width=9)
    pen.circle(centre, radius, outline=colour, width=5)
    photo.save(file := io.BytesIO(), "jpeg", quality=85, subsampling=0)
    return data_uri("image/jpeg", file.getvalue())


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
