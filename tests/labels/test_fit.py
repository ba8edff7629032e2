"""Labels that sit on objects far better under another reading are refused, and right ones never."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from labels.scenes import mosaic, table
from PIL import Image

from geoppd import InputError
from geoppd.labels import read_labels
from geoppd.raster import Raster

SIZE = np.array([300, 240])


def colony(count=60, seed=0):
    """Pale and dark discs on noise."""
    random = np.random.default_rng(seed)
    centres = random.uniform(20, (235, 220), (count, 2))
    y, x = np.indices(SIZE[::-1]) + 0.5
    pixels = random.normal(120, 8, x.shape)
    for number, (centre_x, centre_y) in enumerate(centres):
        pixels[np.hypot(x - centre_x, y - centre_y) < 3.5] += 70 if number % 2 else -70
    return pixels.clip(0, 255).astype(np.uint8), centres


PIXELS, XY = colony()


def frame(*parts, columns="x y"):
    return pd.DataFrame(
        np.hstack([np.broadcast_to(part, XY.shape) for part in parts]), columns=columns.split()
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (frame(XY - 6, 12, columns="x y width height"), "top left corner of each box, and not its centre"),
        (frame(XY, 12, columns="left top width height"), "seems to be its centre"),
        (frame(XY - 6, 12, columns="xmin ymin xmax ymax"), "a corner, a width and a height, and not by two"),
        (frame(XY / SIZE * 100), "percentages"),
        (frame(XY * (1, -1) + (0, 240)), "y seems to be flipped"),
        (frame(SIZE - XY), "rotated half a turn"),
        (frame(XY[:, ::-1]), "swapped"),
        (frame(XY / 2), "scaled copy .* by about 2"),
        (frame(XY * 0.71), r"scaled copy .* by about 1\.4"),
        (frame(XY + np.array([15, -9])), r"about -15 px in x and \+9 px in y"),
    ],
)
def test_the_other_reading_is_named(labels, cause):
    with pytest.raises(InputError, match=f"far better .*{cause}"):
        read_labels(labels, image=PIXELS)


def test_corners_beside_objects_that_all_look_alike():
    y, x = np.indices(SIZE[::-1]) + 0.5
    centres = np.mgrid[20:280:26, 20:220:26].reshape(2, -1).T + 0.5
    pixels = np.random.default_rng(0).normal(90, 3, x.shape)
    pixels += 130 * (np.hypot((x - 7.5) % 26 - 13, (y - 7.5) % 26 - 13) < 4.5)
    boxes = pd.DataFrame(centres, columns=["x", "y"]).assign(width=14, height=14)
    assert len(read_labels(boxes, image=pixels)[0].points) == 80
    with pytest.raises(InputError, match="top left corner"):
        read_labels(boxes - np.array([7, 7, 0, 0]), image=pixels)


def test_a_local_grid_whose_metres_pass_for_pixels(tmp_path):
    place = rasterio.Affine(0.07, 0, 30, 0, -0.07, 60)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", *SIZE, 1, None, place, "uint8") as file:
        file.write(PIXELS, 1)
    with pytest.raises(InputError, match="map units"):
        read_labels(table(tmp_path / "a.csv", XY * (0.07, -0.07) + (30, 60)))
    assert read_labels(table(tmp_path / "a.csv", XY * (0.07, -0.07) + (30, 60), "easting,northing"))


@pytest.mark.parametrize(("orientation", "shown"), [(3, SIZE - XY), (6, XY[:, ::-1] * (-1, 1) + (240, 0))])
def test_clicks_on_a_photo_that_a_viewer_turned(tmp_path, orientation, shown):
    tags = Image.Exif()
    tags[0x0112] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=tags, quality=95)
    with pytest.raises(InputError, match="turned as its EXIF orientation asks"):
        read_labels(table(tmp_path / "a.csv", shown))
    assert len(read_labels(table(tmp_path / "a.csv", XY))[0].points) == 60
    np.savetxt(
        tmp_path / "a.txt", frame(XY / SIZE, 0.03, columns="x y w h").assign(kind=0).iloc[:, [4, 0, 1, 2, 3]]
    )
    with pytest.raises(InputError, match="ignoring the photo's EXIF"):
        read_labels(tmp_path / "a.txt")


def test_images_with_few_labels_are_judged_together(tmp_path):
    for seed in range(8):
        pixels, centres = colony(5, seed)
        Image.fromarray(pixels).save(tmp_path / f"{seed}.png")
        table(tmp_path / f"{seed}.csv", centres * (1, -1) + (0, 240))
    with pytest.raises(InputError, match=r"nor the other labels .* y seems to be flipped"):
        read_labels(tmp_path)


@pytest.mark.parametrize("count", [10, 30, 60])
def test_careless_clicks_and_invisible_objects_pass(count):
    random = np.random.default_rng(count)
    clicks = frame(XY + random.normal(1, 2, XY.shape), 12, columns="x y w h")[:count]
    for pixels in (PIXELS, colony(0)[0], np.full_like(PIXELS, 90)):
        assert len(read_labels(clicks, image=pixels)[0].points) == count


def test_little_of_a_huge_mosaic_is_read(tmp_path, monkeypatch):
    image, windows, read = mosaic(tmp_path / "a.tif", 60_000, 60_000), [], Raster.read
    with rasterio.open(image, "r+") as file:
        file.write(PIXELS, 1, window=((9000, 9240), (7000, 7300)))
    monkeypatch.setattr(Raster, "read", lambda self, window: windows.append(window) or read(self, window))
    read_labels(XY + np.array([7000, 9000]), image=image)
    assert sum(window.height * window.width for window in windows) < 1e6
    with pytest.raises(InputError, match="y seems to be flipped"):
        read_labels(XY * (1, -1) + (7000, 51_000), image=image)
    assert sum(window.height * window.width for window in windows) < 3e7
