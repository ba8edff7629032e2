import numpy as np
import pyproj
import pytest
import rioxarray
import xarray
from affine import Affine
from PIL import Image
from raster.images import NOWHERE, UTM, ground, write
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from geoppd import GeoppdWarning, InputError, SettingError
from geoppd.raster import open_raster

LOCAL = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
WORLD_FILE = "0.1\n0\n0\n-0.1\n500000.05\n3999999.95\n"
X, Y = np.random.default_rng(0).uniform(0, [[240], [200]], (2, 50))


def grid_of(source, **options):
    with open_raster(source, **options) as raster:
        return raster.grid


def north_up(step, x, y):
    return Affine(step, 0, x, 0, -step, y)


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        ("EPSG:32618", north_up(0.1, 500_000, 4e6), (0.1 / 0.9996,) * 2),
        ("EPSG:32618+5773", north_up(0.1, 500_000, 4e6), (0.1 / 0.9996,) * 2),
        (
            "EPSG:32618",
            Affine.translation(5e5, 4e6) @ Affine.rotation(30) @ Affine.scale(0.1, -0.2),
            (0.1, 0.2),
        ),
        ("EPSG:4326", north_up(1e-6, 10, 60), (0.0558, 0.111412)),
        ("EPSG:4326", north_up(1e-6, 180 - 120.5e-6, 0), (0.111319, 0.110574)),
        ("EPSG:4807", north_up(1e-6, 0, 0), (0.100189, 0.099507)),  # In grads.
        ("EPSG:3857", north_up(0.2, 0, 8_399_738), (0.10025, 0.10008)),
        ("EPSG:2263", north_up(1, 984_250, 200_000), (0.3048, 0.3048)),
        ("EPSG:3031", north_up(0.1, -12, 10), (0.1 / 0.97277,) * 2),  # Centred on the pole.
        ("EPSG:32618", north_up(0.1, 1e12, 1e12), (0.1, 0.1)),
        (LOCAL, north_up(1, 0, 500), (0.3048, 0.3048)),
    ],
)
def test_pixel_size_is_on_the_ground(tmp_path, crs, transform, metres):
    grid = grid_of(write(tmp_path / "a.tif", ground(), crs=crs, transform=transform))
    assert grid.pixel_size == pytest.approx(metres, rel=5e-4)
    assert len(grid.crs.axis_info) == 2
    assert np.allclose(np.linalg.norm(grid.ground_steps(X, Y), axis=1), metres, rtol=5e-4)
    assert np.allclose(grid.to_pixel(*grid.to_map(X, Y)), [X, Y], atol=0.01)


def test_ground_steps_use_true_north(tmp_path):
    # At 90 degrees east in the Antarctic projection, north is to the right and east is down the image.
    grid = grid_of(
        write(tmp_path / "a.tif", ground(), crs="EPSG:3031", transform=north_up(1, 2_082_760, 100))
    )
    assert np.allclose(grid.ground_steps([5], [7]), [[[0, 1], [1, 0]]], atol=1e-3)
    assert grid.ground_steps([], []).shape == (0, 2, 2)


def test_a_plain_photo_lies_where_qgis_draws_it_whatever_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(ground()[0]).save(tmp_path / "a.jpg", exif=exif)
    plain, scaled = grid_of(tmp_path / "a.jpg"), grid_of(tmp_path / "a.jpg", resolution="2.5cm")
    assert (plain.width, plain.height, plain.crs, plain.pixel_size) == (240, 200, None, None)
    assert plain.ground_steps(X, Y) is None
    assert scaled.pixel_size == (0.025, 0.025)
    assert np.allclose(scaled.ground_steps([1], [1]), [[[0.025, 0], [0, -0.025]]])
    assert plain.to_map(10.5, 20.5) == scaled.to_map(10.5, 20.5) == (10.5, -20.5)


def test_resolution_overrides_the_file_with_a_warning(tmp_path):
    path = write(tmp_path / "a.tif", ground())
    assert grid_of(path, resolution="10cm") == grid_of(path)
    with pytest.warns(GeoppdWarning, match="0.1 m wide; resolution 3cm"):
        grid = grid_of(path, resolution="3cm")
    assert (grid.pixel_size, grid.transform) == ((0.03, 0.03), UTM["transform"])
    for resolution in ("3px", "3", "0cm"):
        with pytest.raises(SettingError, match=resolution):
            grid_of(path, resolution=resolution)


@pytest.mark.parametrize(
    ("names", "encoding", "dialect"),
    [
        (("a.jpg", "a.jgw", "a.prj"), "utf-8", "WKT1_ESRI"),
        (("A.JPG", "A.JGW", "A.PRJ"), "utf-8-sig", "WKT1_GDAL"),
        (("a.b.png", "a.b.pgw", "a.b.prj"), "utf-8", "WKT2_2019"),
        (("a.tif", "a.tfw", "a.prj"), "utf-8", "WKT1_ESRI"),
    ],
)
def test_a_world_file_takes_its_crs_from_the_prj(tmp_path, names, encoding, dialect):
    image, world, prj = (tmp_path / name for name in names)
    Image.fromarray(ground()[0]).save(image)
    world.write_text(WORLD_FILE, newline="\r\n")
    assert grid_of(image).pixel_size is None
    prj.write_text(pyproj.CRS(UTM["crs"]).to_wkt(dialect) + "\r\n", encoding=encoding)
    with open_raster(image) as raster:
        assert raster.grid.crs.to_epsg() == 32618
        assert raster.grid.transform.almost_equals(UTM["transform"])
        assert set(raster.files) == {image, world, prj}
    prj.write_text("UTM, I think")
    with pytest.raises(InputError, match=f"{prj.name} does not hold a coordinate system"):
        open_raster(image)


def test_a_world_file_that_gdal_passes_over_is_an_error(tmp_path):
    Image.fromarray(ground()[0]).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text(WORLD_FILE, encoding="utf-16")
    with pytest.raises(InputError, match=r"a\.pgw does not place a\.png"):
        open_raster(tmp_path / "a.png")


def test_control_points_bend_the_grid(tmp_path):
    def place(x, y):
        return 500_000 + 0.1 * x + 0.02 * y + 4e-5 * x * y, 4e6 - 0.1 * y + 5e-5 * x**2

    gcps = [GroundControlPoint(y, x, *place(x, y)) for x in (0, 90, 240) for y in (0, 120, 200)]
    path = write(tmp_path / "a.tif", ground(), gcps=gcps, transform=None)
    with rioxarray.open_rasterio(path) as array:
        for grid in (grid_of(path), grid_of(array)):
            assert grid.crs == UTM["crs"]
            assert np.allclose(grid.to_map(X, Y), place(X, Y), rtol=0, atol=1e-4)
            assert np.allclose(grid.to_pixel(*place(X, Y)), [X, Y], atol=1e-3)
            assert np.isfinite(grid.to_pixel(1e9, 0)).all()


def test_control_points_on_a_line_are_refused(tmp_path):
    gcps = [GroundControlPoint(step, step, 500_000 + step, 4e6 - step) for step in (0, 50, 100)]
    with pytest.raises(InputError, match=r"a\.tif cannot be placed by its control points"):
        open_raster(write(tmp_path / "a.tif", ground(), gcps=gcps, transform=None))


def test_rpcs_place_the_image_at_their_mean_height(tmp_path):
    one, longitude, latitude, height = np.eye(20)[:4]
    rpcs = RPC(
        height_off=900, height_scale=100, lat_off=40, lat_scale=1e-3, long_off=20, long_scale=1e-3,
        line_off=99.5, line_scale=100, line_num_coeff=list(-latitude), line_den_coeff=list(one),
        samp_off=119.5, samp_scale=120, samp_num_coeff=list(longitude + height / 50),
        samp_den_coeff=list(one),
    )  # fmt: skip
    grid = grid_of(write(tmp_path / "a.tif", ground(), rpcs=rpcs, **NOWHERE))
    assert grid.crs == "EPSG:4326"
    expected = [20 + (X - 120) / 120e3, 40 - (Y - 100) / 100e3]
    assert np.allclose(grid.to_map(X, Y), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("turn", [0, 25])
def test_a_sliced_data_array_keeps_its_place(tmp_path, turn):
    path = write(tmp_path / "a.tif", ground(), transform=UTM["transform"] @ Affine.rotation(turn))
    with rioxarray.open_rasterio(path) as array:
        part = grid_of(array[:, 150:20:-1, 30::2])
    assert np.allclose(part.to_map(1.5, 1.5), grid_of(path).to_map(32.5, 149.5), rtol=0, atol=1e-6)


def test_a_data_array_is_placed_by_plain_coordinates():
    array = xarray.DataArray(np.ones((3, 2)), coords={"lon": [10, 10.5, 11], "lat": [60, 61]})
    grid = grid_of(array)
    assert (grid.width, grid.crs, grid.to_map(0.5, 1.5)) == (3, "EPSG:4326", (10, 61))
