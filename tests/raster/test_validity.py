import numpy as np
import pytest
import rasterio
from PIL import Image
from raster.images import TILES, discs, ground, outside_of_survey, read_all, with_alpha, write
from scipy import ndimage

from geoppd.base.window import Window
from geoppd.raster import open_raster

SHAPE = (200, 240)
COLLAR = outside_of_survey(SHAPE)
SPECKLE = np.random.default_rng(1).random(SHAPE) < 0.1
BIRDS = discs(SHAPE, [(100, 120), (64, 96), (130, 80), (0, 50), (199, 239)], 4)


def painted(values, where, level):
    return np.where(where, level, values).astype(values.dtype)


@pytest.mark.parametrize(
    ("dtype", "opaque", "bands"),
    [("uint8", 255, 1), ("uint8", 255, 3), ("uint16", 65535, 3), ("uint16", 255, 5), ("float32", 1, 3)],
)
def test_alpha_hides_pixels_and_is_no_data_band(tmp_path, dtype, opaque, bands):
    data = ground(bands=bands).astype(dtype)
    stored = with_alpha(data, SPECKLE, opaque)
    tagged = write(tmp_path / "tagged.tif", stored, tags=["gray"] + ["undefined"] * (bands - 1) + ["alpha"])
    for source in (tagged, stored):
        values, valid = read_all(source)
        assert np.array_equal(values, data)
        assert np.array_equal(valid, ~SPECKLE)


def test_alpha_may_be_any_band(tmp_path):
    stored = with_alpha(ground(bands=4), SPECKLE)[[0, 1, 4, 2, 3]]
    tags = ["gray", "undefined", "alpha", "undefined", "undefined"]
    with open_raster(write(tmp_path / "a.tif", stored, tags=tags)) as raster:
        assert [band.number for band in raster.bands] == [1, 2, 4, 5]
        values, valid = raster.read(raster.grid.window)
    assert np.array_equal(values, ground(bands=4))
    assert np.array_equal(valid, ~SPECKLE)


def test_near_infrared_tagged_as_alpha_is_data(tmp_path):
    stored = ground(bands=4)
    stored[3, SPECKLE] = 0
    stored[:, 60:130, 60:130] = 255  # Snow, where the first look falls.
    with open_raster(write(tmp_path / "a.tif", stored, tags=["red", "green", "blue", "alpha"])) as raster:
        assert [band.name for band in raster.bands] == ["red", "green", "blue", "nir"]
        assert raster.read(raster.grid.window).valid is None


def test_alpha_and_nodata_both_count(tmp_path):
    hole = discs(SHAPE, [(100, 120)], 4)
    stored = with_alpha(painted(ground(), COLLAR, 0), hole)
    assert np.array_equal(read_all(write(tmp_path / "a.tif", stored, nodata=0))[1], ~COLLAR & ~hole)


def test_mask_bands_and_masked_arrays(tmp_path):
    masked = np.ma.masked_array(ground(), np.broadcast_to(SPECKLE, (3, *SHAPE)))
    for source in (write(tmp_path / "a.tif", ground(), mask=~SPECKLE), masked, masked.transpose(1, 2, 0)):
        assert np.array_equal(read_all(source)[1], ~SPECKLE)


@pytest.mark.parametrize(
    ("dtype", "level", "nodata"),
    [
        ("float32", np.nan, None),
        ("float32", np.nan, 0),
        ("float64", np.inf, None),
        ("float32", -3.4028235e38, None),
        ("float32", -9999.9, -9999.9),
        ("int16", -32768, -32768),
    ],
)
def test_a_missing_value_in_one_band_hides_the_pixel(tmp_path, dtype, level, nodata):
    stored = ground().astype(dtype)
    stored[1, SPECKLE] = level
    values, valid = read_all(write(tmp_path / "a.tif", stored, nodata=nodata))
    assert np.array_equal(valid, ~SPECKLE)
    assert np.isfinite(values).all()


def test_a_palette_is_expanded_and_its_nodata_hidden(tmp_path):
    indexes = painted(ground(bands=1), SPECKLE, 7)
    palette = {index: (index, 255 - index, 9, 255) for index in range(256)}
    values, valid = read_all(write(tmp_path / "a.tif", indexes, palette=palette, nodata=7))
    assert np.array_equal(values, [indexes[0], 255 - indexes[0], np.full(SHAPE, 9)])
    assert np.array_equal(valid, ~SPECKLE)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(("dtype", "level"), [("uint8", 0), ("uint8", 255), ("uint16", 0), ("uint16", 65535)])
def test_a_collar_is_hidden_but_birds_of_its_colour_are_not(tmp_path, dtype, level, declared):
    stored = painted(ground().astype(dtype), COLLAR | BIRDS, level)
    path = write(tmp_path / "a.tif", stored, nodata=level if declared else None)
    assert np.array_equal(read_all(path)[1], ~COLLAR)


def test_the_empty_part_of_a_wide_sparse_mosaic_is_a_collar():
    mosaic = np.zeros((1, 1000, 5000), np.uint8)
    mosaic[:, 280:480, 1000:1240] = ground(bands=1)
    assert np.array_equal(read_all(mosaic)[1], mosaic[0] > 0)


def test_dark_water_beside_a_clean_black_collar_stays_valid():
    water = painted(painted(ground() // 4, SPECKLE, 200), COLLAR, 0)
    assert np.array_equal(read_all(water)[1], ~COLLAR)


def test_saturated_birds_on_the_border_are_not_nodata(tmp_path):
    assert read_all(write(tmp_path / "a.tif", painted(ground(), BIRDS, 255), nodata=255))[1].all()


def test_the_object_length_tells_a_bird_from_a_hole(tmp_path):
    spot = discs(SHAPE, [(100, 120)], 14)
    with open_raster(write(tmp_path / "a.tif", painted(ground(), spot, 255), nodata=255)) as raster:
        assert raster.for_objects(30).read(raster.grid.window).valid is None
        assert np.array_equal(raster.for_objects(5).read(raster.grid.window).valid, ~spot)


@pytest.mark.parametrize("side", [np.s_[:20], np.s_[-3:], np.s_[:, :5], np.s_[:, -100:], np.s_[:40, :40]])
def test_a_collar_on_one_side_or_corner_is_found(side):
    hidden = np.zeros(SHAPE, bool)
    hidden[side] = True
    assert np.array_equal(read_all(painted(ground(), hidden, 0))[1], ~hidden)


@pytest.mark.parametrize("nodata", [True, False])
@pytest.mark.parametrize("quality", [60, 75, 90])
@pytest.mark.parametrize("level", [0, 255])
def test_jpeg_smear_goes_with_the_collar(tmp_path, level, quality, nodata):
    collar = outside_of_survey((500, 600))
    stored = painted(ground(500, 600) + np.uint8([[[30]], [[10]], [[0]]]), collar, level)
    options = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": quality, **TILES}
    valid = read_all(write(tmp_path / "a.tif", stored, nodata=level if nodata else None, **options))[1]
    assert not valid[ndimage.binary_erosion(collar, iterations=4, border_value=1)].any()
    assert valid[collar].mean() < 0.003
    assert valid[~ndimage.binary_dilation(collar, iterations=5)].all()


@pytest.mark.parametrize(("level", "contrast"), [(0, 255), (0, 90), (255, 0)])
@pytest.mark.parametrize(("radius", "spacing"), [(3, 11), (4, 70), (20, 60)])
def test_a_flat_background_is_no_collar(level, contrast, radius, spacing):
    centres = [(y, x) for y in range(30, SHAPE[0], spacing) for x in range(30, SHAPE[1], spacing)]
    assert read_all(np.where(discs(SHAPE, centres, radius), contrast, level).astype(np.uint8))[1].all()


@pytest.mark.parametrize("invert", [False, True])
def test_ground_that_fades_into_white_or_black_is_no_collar(invert):
    slope = np.linspace(200, 280, SHAPE[1]) + np.random.default_rng(0).normal(0, 2, (3, *SHAPE))
    snow = painted(slope.clip(0, 255).astype(np.uint8), BIRDS, 30)
    assert read_all(255 - snow if invert else snow)[1].all()


def test_birds_on_saturated_snow_keep_their_ground_despite_a_white_collar():
    shape = (600, 600)
    collar, birds = outside_of_survey(shape), discs(shape, [(300, 300), (320, 270), (250, 330)], 4)
    valid = read_all(
        painted(painted(ground(*shape), collar | discs(shape, [(300, 300)], 120), 255), birds, 20)
    )[1]
    assert not valid[collar].any()
    assert valid[ndimage.binary_dilation(birds, iterations=16)].all()


@pytest.mark.parametrize("seed", range(4))
def test_validity_depends_on_neither_window_nor_container(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape, level, nodata = (530, 2100), 255 * (seed % 2), 255 * (seed % 2) if seed < 2 else None
    fill = outside_of_survey(shape, turn=rng.uniform(0.1, 0.7))
    for _ in range(150):
        top, left, height, width = rng.integers(0, [*shape, 45, 45])
        fill[top : top + height, left : left + width] = rng.random() < 0.7
    lossy = write(tmp_path / "lossy.tif", painted(ground(*shape), fill, level), compress="jpeg", **TILES)
    stored = read_all(lossy)[0]
    tiles = write(tmp_path / "tiles.tif", stored, nodata=nodata, **TILES)
    strips = write(tmp_path / "strips.tif", stored, nodata=nodata, blockysize=1)
    expected = read_all(tiles)[1]
    assert 0.5 < expected.mean() < 0.8
    for source in (tiles, strips) if nodata is not None else (tiles, strips, stored):
        with open_raster(source) as raster:
            for _ in range(80):
                top, left, height, width = rng.integers([0, 0, 1, 1], [*shape, 150, 150])
                window = Window(top, left, top + height, left + width).intersection(raster.grid.window)
                values, valid = raster.read(window)
                part = window.slices_in(raster.grid.window)
                assert np.array_equal(values, stored[:, *part])
                assert expected[part].all() if valid is None else np.array_equal(valid, expected[part])


@pytest.mark.parametrize(
    ("dtype", "level", "tone"), [("uint8", 0, 200), ("uint8", 255, 30), ("uint16", 0, 900)]
)
def test_birds_on_a_lake_of_the_nodata_colour_keep_their_ground(tmp_path, dtype, level, tone):
    shape = (600, 600)
    flock = [(300 + y, 300 + x) for y in range(0, 40, 8) for x in range(0, 40, 8)]
    collar, birds = outside_of_survey(shape), discs(shape, [*flock, (250, 330), (300, 190)], 4)
    lake = painted(ground(*shape).astype(dtype), collar | discs(shape, [(300, 300)], 120), level)
    valid = read_all(write(tmp_path / "a.tif", painted(lake, birds, tone), nodata=level))[1]
    assert not valid[collar].any()
    assert valid[ndimage.binary_dilation(birds, iterations=16)].all()


@pytest.mark.parametrize("invert", [False, True])
def test_clipped_ground_is_not_nodata_but_the_collar_is(tmp_path, invert):
    shape = (500, 600)
    stones = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5)
    bright = (np.reshape([290, 280, 270], (3, 1, 1)) + 60 * stones / stones.std()).clip(0, 255)
    collar = np.indices(shape)[1] >= 400
    stored = painted(bright.astype(np.uint8), collar, 255)
    path = write(tmp_path / "a.tif", 255 - stored if invert else stored, nodata=0 if invert else 255)
    valid = read_all(path)[1]
    assert valid[~collar].mean() > 0.97
    assert not valid[:, 464:].any()


def test_gaps_between_strips_of_ground_stay_nodata(tmp_path):
    gaps = (np.indices((650, 650)) % 144 >= 115).any(axis=0)
    with open_raster(write(tmp_path / "a.tif", painted(ground(650, 650), gaps, 0), nodata=0)) as raster:
        for length in (8, 100):
            assert np.array_equal(raster.for_objects(length).read(raster.grid.window).valid, ~gaps)


def test_no_animal_is_as_cold_as_the_nodata_of_a_thermal_mosaic(tmp_path):
    centikelvins = painted(29000 + ground(bands=1).astype("uint16"), BIRDS, 0)
    assert np.array_equal(read_all(write(tmp_path / "a.tif", centikelvins, nodata=0))[1], ~BIRDS)


@pytest.mark.parametrize("nodata", [-9999, -32767])
def test_nodata_is_rounded_as_half_precision_pixels_are(tmp_path, nodata):
    import rioxarray  # noqa: F401
    import xarray

    stored = painted(ground().astype("float16"), SPECKLE, nodata)
    array = xarray.DataArray(stored, dims=("band", "y", "x"), attrs={"nodata": nodata})
    for source in (write(tmp_path / "a.tif", stored, nodata=nodata), array):
        assert np.array_equal(read_all(source)[1], ~SPECKLE)


@pytest.mark.parametrize("key", [(255, 0, 255), (0, 0, 9), (255, 255, 255)])
def test_a_colour_key_hides_its_own_colour_alone(tmp_path, key):
    stored = painted(painted(ground(), BIRDS, 255), COLLAR, np.reshape(key, (3, 1, 1)))
    Image.fromarray(stored.transpose(1, 2, 0)).save(tmp_path / "a.png", transparency=key)
    with rasterio.open(write(tmp_path / "a.tif", stored), "r+") as file:
        file.update_tags(NODATA_VALUES=" ".join(map(str, key)))
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read_all(tmp_path / name)[1], ~COLLAR)
