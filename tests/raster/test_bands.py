import numpy as np
import pytest
import xarray
from raster.images import discs, ground, write

from geoppd.base.errors import SettingError
from geoppd.raster import open_raster

SHAPE = (300, 300)
PLANTS = discs(SHAPE, [(y, x) for y in range(10, 300, 30) for x in range(10, 300, 30)], 5)
# Reflectance in percent of soil and of leaves.
SPECTRA = {
    "coastal": (8, 4),
    "blue": (10, 4),
    "green": (14, 9),
    "yellow": (16, 7),
    "pan": (15, 12),
    "red": (18, 5),
    "rededge": (22, 28),
    "nir": (26, 48),
    "-": (20, 15),
}


def field(order, plants=PLANTS):
    rng = np.random.default_rng(0)
    light = rng.uniform(0.8, 1.2, SHAPE)
    bands = [np.where(plants, *SPECTRA[name][::-1]) * light + rng.normal(0, 0.2, SHAPE) for name in order]
    return np.array(bands) * 4


def names(source):
    with open_raster(source) as raster:
        return [band.name for band in raster.bands]


@pytest.mark.parametrize(
    ("order", "dtype"),
    [
        ("blue green red nir", "uint8"),
        ("blue green red nir", "uint16"),
        ("red green blue nir", "uint8"),
        ("red green blue nir", "float32"),
        ("green red rededge nir", "float32"),
        ("red green nir rededge", "uint16"),
        ("blue green red rededge nir", "uint16"),
        ("red green blue nir rededge", "uint16"),
        ("blue green red rededge nir -", "uint16"),
        ("blue green pan red rededge nir", "uint16"),
        ("coastal blue green yellow red rededge nir -", "uint16"),
        ("coastal blue - green yellow red rededge nir", "uint16"),
        ("coastal blue - green - red - rededge - nir", "float32"),
    ],
)
def test_plants_tell_the_order_of_unnamed_bands(tmp_path, order, dtype):
    order = order.split()
    path = write(tmp_path / "a.tif", field(order).astype(dtype))
    assert names(path) == [f"band {number}" if name == "-" else name for number, name in enumerate(order, 1)]


def test_names_in_the_file_beat_the_pixels(tmp_path):
    stored = field(["blue", "green", "red", "nir"]).astype("uint16")
    assert names(write(tmp_path / "a.tif", stored, descriptions=["R", "G", "B", "NIR"]))[0] == "red"


def test_bare_ground_leaves_the_bands_unnamed_and_usable():
    bare = field(["blue", "green", "red", "rededge", "nir"], plants=False)
    assert names(bare) == [f"band {number}" for number in range(1, 6)]
    assert names(bare[:4]) == ["red", "green", "blue", "nir"]
    open_raster(bare).check_band_order()


def test_opposed_bands_in_an_unknown_order_are_refused():
    raster = open_raster(field(["nir", "red", "rededge", "blue", "green"]))
    with pytest.raises(SettingError, match=r"does not name its 5 bands.*--bands"):
        raster.check_band_order()


def test_descriptions_with_wavelengths_or_numbers(tmp_path):
    described = ["Blue-444", "B2 (475 nm)", "Band 3 green", "Red_668nm", "Red Edge 1", "NIR1", "NIR2"]
    path = write(tmp_path / "a.tif", ground(bands=7), descriptions=described)
    assert names(path) == ["Blue-444", "blue", "green", "red", "rededge", "nir", "NIR2"]


@pytest.mark.parametrize("dtype", [str, bytes, object, np.dtypes.StringDType()])
def test_xarray_band_names_of_any_string_type(dtype):
    order = ["blue", "green", "red"]
    array = xarray.DataArray(ground(), {"band": np.array(order, dtype)}, ("band", "y", "x"))
    assert names(array) == order
