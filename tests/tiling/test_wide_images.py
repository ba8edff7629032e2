"""An image whose rows are too long to keep decoded."""

import math

import numpy as np
import rasterio
from affine import Affine

import geoppd
from geoppd.raster import plane
from geoppd.simulation import Scene


def test_tall_tiles_decode_little_twice_and_change_no_row(tmp_path, monkeypatch):
    pixels = np.tile(Scene(width=512, height=512, count=30, size=(6, 11)).arrays()[0][1:2], (1, 2, 16))
    layout = {"tiled": True, "blockxsize": 256, "blockysize": 256, "transform": Affine(1, 0, 0, 0, -1, 1024)}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 8192, 1024, 1, dtype="uint8", **layout) as image:
        image.write(pixels)
    decoded, decode = [], plane.WorkingGrid._decode
    monkeypatch.setattr(plane.WorkingGrid, "_decode", lambda *given: decoded.append(1) or decode(*given))
    monkeypatch.setattr(plane, "_CHUNK_PIXELS", 256 * 256)
    monkeypatch.setattr(plane, "_CHUNK_COLUMNS", 256)

    def run(**options):
        decoded.clear()
        objects = geoppd.detect(tmp_path / "a.tif", size=("6px", "11px"), workers=1, **options)
        return objects, len(decoded) / math.prod(side // 256 for side in pixels.shape[1:])

    roomy, times = run()
    assert times == 1
    monkeypatch.setattr(plane, "_TILED_CACHE_BYTES", 56 * 256 * 256)
    tall, times = run()
    assert len(roomy) > 900
    assert tall.equals(roomy)
    assert times < 1.1
