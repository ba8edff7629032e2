"""What other programs read from a photo's tags and GDAL does not: how to turn it, and how large its pixels are."""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from geoppd.labels.marks import Points
from geoppd.raster import Raster

# For each EXIF orientation: whether the stored x and y run against those shown, once any swap is undone.
_REVERSED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 5: (0, 0), 6: (0, 1), 7: (1, 1), 8: (1, 0)}
_INCHES, _SCREEN_DPI = 2, 72


class Tags(NamedTuple):
    orientation: int = 1
    pixels_a_unit: tuple[float, float] = (1, 1)
    """ImageJ's calibration, along x and y."""

    @classmethod
    def of(cls, raster: Raster) -> Tags:
        # A file that Pillow cannot open, or finds too large, is no photo.
        with (
            suppress(OSError, ValueError, TypeError, Image.DecompressionBombError),
            warnings.catch_warnings(action="ignore"),
        ):
            with Image.open(raster.path or "") as photo:
                # Pillow would decode a whole PNG to look for tags at its end.
                exif = photo.getexif() if photo.format != "PNG" or "exif" in photo.info else {}
                turn, is_tiff = exif.get(ExifTags.Base.Orientation, 1), photo.format == "TIFF"
                x, y = (
                    float(exif.get(tag, 1)) for tag in (ExifTags.Base.XResolution, ExifTags.Base.YResolution)
                )
                is_default = x == _SCREEN_DPI and exif.get(ExifTags.Base.ResolutionUnit) == _INCHES
            is_calibrated = is_tiff and not is_default and x > 0 and y > 0
            return cls(turn if turn in _REVERSED else 1, (x, y) if is_calibrated else (1, 1))
        return cls()

    @property
    def swaps_sides(self) -> bool:
        return self.orientation > 4

    def to_stored(self, shown: Points, size: tuple[int, int]) -> Points:
        """Pixels of the photo as viewers show it, as those of the stored photo, which has this width and height."""
        xy = shown[:, ::-1] if self.swaps_sides else shown
        return np.where(_REVERSED.get(self.orientation, (0, 0)), size - xy, xy)

    def to_shown(self, stored: Points, size: tuple[int, int]) -> Points:
        xy = np.where(_REVERSED.get(self.orientation, (0, 0)), size - stored, stored)
        return xy[:, ::-1] if self.swaps_sides else xy


NO_TAGS = Tags()
