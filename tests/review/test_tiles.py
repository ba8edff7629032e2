import io

import numpy as np
import pytest
import rasterio
from PIL import Image
from raster.images import NOWHERE, TILES, ground, write
from reviewing import reviewing

from geoppd.review import tiles


def tile(client, level, column, row):
    data = client.ask("GET", f"images/0/tiles/{level}/{column}/{row}").content
    return np.asarray(Image.open(io.BytesIO(data))).astype(int).transpose(2, 0, 1)


@pytest.mark.parametrize("profile", [TILES, {"blockysize": 1}, NOWHERE], ids=["tiled", "striped", "photo"])
def test_full_resolution_is_the_pixels_themselves(tmp_path, page, profile):
    values = ground(600, 700)
    with reviewing(write(tmp_path / "a.tif", values, **profile), page) as client:
        assert client.get("state")["images"][0]["levels"] == 2
        assert (tile(client, 0, 0, 0) == values[:, :512, :512]).all()
        corner = tile(client, 0, 1, 1)
        crop = client.ask("GET", "images/0/crop?x=64&y=100&side=128").content
    assert (corner[:, :88, :188] == values[:, 512:, 512:]).all() and (corner[:, 88:] == 225).all()
    assert (np.asarray(Image.open(io.BytesIO(crop))).transpose(2, 0, 1) == values[:, 36:164, :128]).all()


def test_deep_pixels_have_one_stretch_in_every_tile(tmp_path, page):
    ramp = np.broadcast_to(np.arange(1024, dtype=np.uint16) * 10 + 3000, (1, 300, 1024))
    with reviewing(write(tmp_path / "a.tif", ramp), page) as client:
        row = np.hstack([tile(client, 0, column, 0)[0, 100] for column in (0, 1)])
    np.testing.assert_allclose(row, np.linspace(0, 255, 1024), atol=3)


@pytest.mark.parametrize("overviews", [[], [2]])
def test_far_tiles_are_made_once_and_match_the_image(tmp_path, page, monkeypatch, overviews):
    monkeypatch.setattr(tiles, "_DIRECT_LEVELS", 0)
    values = ground(21, 34).repeat(64, axis=1).repeat(64, axis=2)
    image = write(tmp_path / "a.tif", values, **TILES)
    with rasterio.open(image, "r+") as dataset:
        dataset.build_overviews(overviews)
    with reviewing(image, page) as client:
        tile(client, 3, 0, 0)
        client.wait(lambda state: state["overview"] is None)
    with reviewing(image, page) as client:
        top, last = tile(client, 3, 0, 0), tile(client, 2, 1, 0)
        assert client.get("state")["overview"] is None
    np.testing.assert_allclose(top[:, 4:168:8, 4:272:8], values[:, ::64, ::64], atol=4)
    np.testing.assert_allclose(last[:, 8:336:16, 8:32:16], values[:, ::64, 2048::64], atol=4)
