"""Bad images and absurd requests: a message that names the cause, a failing status, and nothing written."""

import io
import struct
from contextlib import nullcontext

import numpy as np
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner
from PIL import Image
from raster.images import TILES, UTM, ground, read_all, write, write_mosaic

import geoppd
from geoppd import InputError
from geoppd.raster import open_raster
from geoppd_cli.main import main


def refusal(image, *size):
    """What `geoppd detect` says, after checking that it fails cleanly."""
    folder = image.parent
    before = sorted(folder.rglob("*"))
    arguments = ["detect", str(image), "-o", str(folder / "out.shp"), "--size", *(size or ("4px", "8px"))]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 1
    assert result.stdout == ""
    assert sorted(folder.rglob("*")) == before
    return result.stderr


def empty_vrt(path, width, height, band='<VRTRasterBand dataType="Byte" band="1"/>'):
    path.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{band}</VRTDataset>')
    return path


FORMATS = {
    "strips.tif": {},
    "tiles.tif": {"compress": "deflate", **TILES},
    "jpeg.tif": {"compress": "jpeg", **TILES},
    "cog.tif": {"driver": "COG"},
    "photo.jpg": {"driver": "JPEG"},
    "progressive.jpg": {"driver": "JPEG", "progressive": True},
    "photo.png": {"driver": "PNG"},
    "wavelet.jp2": {"driver": "JP2OpenJPEG"},
    "raw.bil": {"driver": "ENVI"},
}


@pytest.mark.parametrize("kept", [0.001, 0.6, 0.99])
@pytest.mark.parametrize("name", FORMATS)
def test_a_truncated_file(tmp_path, name, kept):
    path = write(tmp_path / name, ground(300, 300), **FORMATS[name])
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    message = refusal(path)
    assert name in message
    assert "truncated" in message or "damaged" in message


def test_damage_in_the_middle_of_a_large_file_fails_every_time(tmp_path, monkeypatch):
    # A slow machine would rightly keep the tiles above the damage.
    monkeypatch.setattr("geoppd.tiling.checkpoint.SAVE_EVERY_S", np.inf)
    path = write(tmp_path / "large.tif", ground(1500, 1500, 1), compress="deflate", **TILES)
    with rasterio.open(path) as dataset:
        offset = int(dataset.get_tag_item("BLOCK_OFFSET_2_4", "TIFF", bidx=1))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(1000))
    assert "large.tif cannot be read" in refusal(path)
    with open_raster(path) as raster:
        for _ in range(2):
            with pytest.raises(InputError, match=r"large\.tif"):
                raster.read(raster.grid.window)


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda"])
def test_a_jpeg_with_a_camera_quirk_is_read_unless_truncated(tmp_path, marker):
    buffer, path = io.BytesIO(), tmp_path / "phone.jpg"
    Image.fromarray(ground().transpose(1, 2, 0)).save(buffer, "JPEG")
    content = bytearray(buffer.getvalue())
    path.write_bytes(content)
    expected = read_all(path)[0]
    start = content.index(marker)
    if marker == b"\xff\xdb":
        content[start:start] = bytes(2)  # Padding between segments.
    else:
        content[start + 12] = 0  # The scan's last coefficient, which baseline decoders ignore.
    path.write_bytes(content)
    assert np.array_equal(read_all(path)[0], expected)
    path.write_bytes(content[:-2000])
    assert "phone.jpg cannot be read" in refusal(path)


@pytest.mark.parametrize("source", ["left.tif", "right.tif"])
def test_a_mosaic_with_a_missing_or_truncated_source(tmp_path, source):
    path = write_mosaic(tmp_path / "mosaic.vrt", ground())
    (tmp_path / source).write_bytes((tmp_path / source).read_bytes()[:20_000])
    assert "mosaic.vrt cannot be read" in refusal(path)
    (tmp_path / source).unlink()
    message = refusal(path)
    assert "mosaic.vrt needs a file that is missing" in message
    assert source in message


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("survey.ecw", b"e\x02" * 300, "ECW format.*Convert it to GeoTIFF"),
        ("survey.SID", b"msid" * 300, "MrSID format.*Convert it to GeoTIFF"),
        ("notes.tif", b"no image here", "not an image"),
        ("empty.tif", b"", "not an image"),
        ("absent.tif", None, "does not exist"),
    ],
)
def test_a_file_that_is_no_readable_image(tmp_path, name, content, remedy):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert name in refusal(tmp_path / name)
    with pytest.raises(InputError, match=remedy):
        geoppd.info(tmp_path / name)


def test_a_folder(tmp_path):
    (tmp_path / "flights").mkdir()
    assert "flights is a folder" in refusal(tmp_path / "flights")


def test_georeferencing_with_no_area(tmp_path):
    path = write(tmp_path / "flat.tif", ground(), transform=Affine(0.1, 0.1, 5, 0.1, 0.1, 5))
    assert "flat.tif has georeferencing that gives its pixels no area" in refusal(path)


def test_a_vrt_never_runs_python(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    band = (
        '<VRTRasterBand dataType="Byte" band="1" subClass="VRTDerivedRasterBand">'
        "<PixelFunctionType>run</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>"
        f"<PixelFunctionCode>def run(*args, **kwargs): open({str(tmp_path / 'ran')!r}, 'w').close()"
        "</PixelFunctionCode></VRTRasterBand>"
    )
    assert "code.vrt asks to run Python" in refusal(empty_vrt(tmp_path / "code.vrt", 50, 50, band))


def test_a_header_that_claims_too_many_pixels(tmp_path):
    assert "10,000,000 x 10,000,000 pixels. The limits" in refusal(
        empty_vrt(tmp_path / "a.vrt", 10**7, 10**7)
    )
    tags = {256: 10**7, 257: 10**7, 258: 8, 259: 8, 262: 1, 273: 8, 277: 1, 278: 10**7, 279: 10}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4))
    assert "a.tif claims" in refusal(tmp_path / "a.tif")


def test_forty_gigapixels_are_within_the_limits(tmp_path):
    profile = {"count": 1, "dtype": "uint8", "nodata": 0, "blockxsize": 1024, "blockysize": 1024, **UTM}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 200_000, 200_000, tiled=True, sparse_ok=True, **profile
    ):
        pass
    facts = geoppd.info(tmp_path / "a.tif")
    assert (facts["width"], facts["valid_share"], facts["valid_share_exact"]) == (200_000, 0, False)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (("4", "8"), "'4' is not a number with a unit"),
        (("10cm", "40cm"), "1 px wide, and at least 2 px are needed"),
        (("1px", "10km"), "mixes pixels and ground units"),
        (("10cm", "10km"), "too wide a range"),
        (("2km", "10km"), "the limit is 1000 px"),
    ],
)
def test_an_impossible_size(tmp_path, size, message):
    assert message in refusal(write(tmp_path / "a.tif", ground()), *size)


def test_a_ground_size_on_a_plain_photo(tmp_path):
    Image.fromarray(ground()[0]).save(tmp_path / "a.png")
    assert "--resolution" in refusal(tmp_path / "a.png", "30cm", "80cm")


@pytest.mark.parametrize("kind", ["black", "grey", "white", "nan", "noise", "gaussian", "one pixel"])
def test_an_image_of_nothing_holds_no_objects(kind):
    rng = np.random.default_rng(0)
    image = {
        "black": np.zeros((400, 400), np.uint8),
        "grey": np.full((3, 400, 400), 128, np.uint8),
        "white": np.full((3, 400, 400), 255, np.uint8),
        "nan": np.full((400, 400), np.nan),
        "noise": rng.integers(0, 256, (3, 400, 400), np.uint8),
        "gaussian": rng.normal(100, 8, (400, 400)),
        "one pixel": np.ones((1, 1), np.uint8),
    }[kind]
    with pytest.warns(geoppd.GeoppdWarning, match="No ground") if kind == "nan" else nullcontext():
        assert len(geoppd.detect(image, size=("4px", "8px"))) == 0
