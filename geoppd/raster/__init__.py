"""Images as the rest of the package sees them: data bands, valid pixels and a grid on the ground."""

from geoppd.raster.bands import Band
from geoppd.raster.grid import PixelGrid
from geoppd.raster.image import Raster, open_raster
from geoppd.raster.source import Pixels

__all__ = ["Band", "PixelGrid", "Pixels", "Raster", "open_raster"]
