"""One scene, stored in every way that users' files are, gives the same objects on the map."""

import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray
from affine import Affine
from pandas.testing import assert_frame_equal
from PIL import Image
from raster.images import NOWHERE, TILES, UTM, discs, outside_of_survey, with_alpha, write, write_mosaic
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT
from scipy import ndimage
from scipy.spatial import KDTree

import geoppd
from geoppd.simulation import Scene

SHAPE = HEIGHT, WIDTH = 400, 480
PLAIN = UTM["transform"]
COLLAR = outside_of_survey(SHAPE)
OPAQUE = np.zeros(SHAPE, bool)


@pytest.fixture(scope="module")
def scene():
    return Scene(width=WIDTH, height=HEIGHT, count=900, size=(4, 10), seed=3).arrays()[0][:3]


@pytest.fixture(scope="module")
def plain(scene, tmp_path_factory):
    objects = detect(write(tmp_path_factory.mktemp("plain") / "plain.tif", scene))
    assert len(objects) == pytest.approx(900, rel=0.02)
    return objects


def detect(source, **options):
    return geoppd.detect(source, **{"size": ("40cm", "100cm"), "polarity": "bright", "workers": 1, **options})


def places(objects, to_pixels=~PLAIN):
    """Positions in pixels of the plain file, from the geometry."""
    if objects.crs is not None and not objects.crs.is_engineering:
        objects = objects.to_crs(UTM["crs"])
    return np.column_stack(to_pixels @ (objects.geometry.x.to_numpy(), objects.geometry.y.to_numpy()))


def f1(found, expected):
    """Within 2 px. Birds are over 4 px apart, so pairs of nearest neighbours are the best matching."""
    distances, nearest = KDTree(expected).query(found)
    return 2 * len(set(nearest[distances <= 2])) / (len(found) + len(expected))


def with_world_file(path, values, **saving):
    Image.fromarray(values.transpose(1, 2, 0)).save(path, **saving)
    path.with_suffix(".wld").write_text("0.1\n0\n0\n-0.1\n500000.05\n3999999.95\n")
    path.with_suffix(".prj").write_text(pyproj.CRS(UTM["crs"]).to_wkt("WKT1_ESRI"))
    return path


LOSSLESS = {
    "tiles.tif": lambda path, rgb: write(path, rgb, compress="deflate", predictor=2, **TILES),
    "rows.tif": lambda path, rgb: write(path, rgb, compress="lzw", blockysize=1, bigtiff="yes"),
    "planes.tif": lambda path, rgb: write(path, rgb, compress="zstd", interleave="band"),
    "cog.tif": lambda path, rgb: write(path, rgb, driver="COG", blocksize=128),
    "mosaic.vrt": write_mosaic,
    "wavelet.jp2": lambda path, rgb: write(path, rgb, driver="JP2OpenJPEG", reversible=True, quality=100),
    "aux.png": lambda path, rgb: write(path, rgb, driver="PNG"),
    "world.png": with_world_file,
    "opaque.tif": lambda path, rgb: write(path, with_alpha(rgb, OPAQUE)),
    "compound.tif": lambda path, rgb: write(path, rgb, crs="EPSG:32618+5773"),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_container_layout_and_lossless_compression_change_nothing(tmp_path, scene, plain, name):
    objects = detect(LOSSLESS[name](tmp_path / name, scene))
    assert_frame_equal(objects.drop(columns="geometry"), plain.drop(columns="geometry"), check_exact=True)
    assert np.allclose(places(objects), places(plain), rtol=0, atol=1e-6)


def test_datasets_and_arrays_give_the_same_objects(tmp_path, scene, plain):
    path = write(tmp_path / "a.tif", scene)
    with (
        rasterio.open(path) as dataset,
        WarpedVRT(dataset) as warped,
        rioxarray.open_rasterio(path, chunks={"x": 200, "y": 150}) as array,
    ):
        for source in (dataset, warped, array):
            assert_frame_equal(detect(source), plain, check_exact=True)
    in_pixels = detect(path, size=("4px", "10px"))[["x_px", "y_px", "score"]]
    assert_frame_equal(detect(scene, size=("4px", "10px"))[in_pixels.columns], in_pixels, check_exact=True)


def grey(rgb):
    return rgb.mean(axis=0, keepdims=True).round().astype(np.uint8)


def as_palette(path, rgb):
    picture = Image.fromarray(rgb.transpose(1, 2, 0)).quantize(256)
    palette = dict(enumerate(map(tuple, np.reshape(picture.getpalette(), (-1, 3)).tolist())))
    return write(path, np.asarray(picture)[np.newaxis], palette=palette)


def in_crs(crs):
    """The same pixels on the same ground, in another system."""

    def store(path, rgb):
        corners = PLAIN @ (np.array([0, WIDTH, 0]), np.array([0, 0, HEIGHT]))
        x, y = pyproj.Transformer.from_crs(UTM["crs"], crs, always_xy=True).transform(*corners)
        rows = [((v[1] - v[0]) / WIDTH, (v[2] - v[0]) / HEIGHT, v[0]) for v in (x, y)]
        return write(path, rgb, crs=crs, transform=Affine(*rows[0], *rows[1]))

    return store


def resampled(change):
    """Other pixels on the same ground; `change` takes them to those of the plain file."""

    def store(path, rgb):
        x, y = ~change @ (np.array([0, WIDTH, 0, WIDTH]), np.array([0, 0, HEIGHT, HEIGHT]))
        to_plain = change @ Affine.translation(x.min(), y.min())
        rows, columns = np.indices((round(np.ptp(y)), round(np.ptp(x)))) + 0.5
        x, y = to_plain @ (columns, rows)
        bands = [ndimage.map_coordinates(band, [y - 0.5, x - 0.5], float, mode="nearest") for band in rgb]
        outside = (x < 0) | (x > WIDTH) | (y < 0) | (y > HEIGHT)
        values = np.clip(bands, 0, 255).round().astype(np.uint8)
        return write(path, with_alpha(values, outside), transform=PLAIN @ to_plain)

    return store


def with_control_points(path, rgb):
    gcps = [GroundControlPoint(y, x, *(PLAIN @ (x, y))) for x in (0, 200, WIDTH) for y in (0, 150, HEIGHT)]
    return write(path, rgb, gcps=gcps, transform=None)


EQUIVALENT = {
    "grey.tif": lambda path, rgb: write(path, grey(rgb)),
    "blue_only.tif": lambda path, rgb: write(path, rgb * np.uint8([[[0]], [[0]], [[1]]])),
    "palette.tif": as_palette,
    "sixteen_bits.tif": lambda path, rgb: write(path, rgb * np.uint16(257)),
    "eleven_bits.tif": lambda path, rgb: write(path, rgb * np.uint16(7) + 200),
    "reflectance.tif": lambda path, rgb: write(path, rgb / np.float32(1000)),
    "signed.tif": lambda path, rgb: write(path, rgb * np.int16(20) - 3000),
    "multispectral.tif": lambda path, rgb: write(
        path, with_alpha(rgb[[2, 1, 0, 0, 1]] * np.uint16(40), OPAQUE)
    ),
    "nir_as_alpha.tif": lambda path, rgb: write(
        path, rgb[[0, 1, 2, 1]], tags=["red", "green", "blue", "alpha"]
    ),
    "saturated.tif": lambda path, rgb: write(path, (rgb * 1.4).clip(0, 255).astype(np.uint8), nodata=255),
    "ycbcr.tif": lambda path, rgb: write(path, rgb, compress="jpeg", photometric="ycbcr", **TILES),
    "world.jpg": lambda path, rgb: with_world_file(path, rgb, quality=90),
    "lossy.jp2": lambda path, rgb: write(path, rgb, driver="JP2OpenJPEG"),
    "degrees.tif": in_crs("EPSG:4326"),
    "feet.tif": in_crs("EPSG:2264"),
    "mercator.tif": in_crs("EPSG:3857"),
    "polar.tif": in_crs("EPSG:3413"),
    "local.tif": lambda path, rgb: write(path, rgb, crs='LOCAL_CS["site",UNIT["metre",1]]'),
    "south_up.tif": resampled(Affine.scale(1, -1)),
    "quarter_turn.tif": resampled(Affine.rotation(90)),
    "rotated.tif": resampled(Affine.rotation(30)),
    "non_square.tif": resampled(Affine.scale(0.5, 1)),
    "control_points.tif": with_control_points,
}


@pytest.mark.parametrize("name", EQUIVALENT)
def test_other_bands_types_and_georeferencing_give_the_same_objects(tmp_path, scene, plain, name):
    assert f1(places(detect(EQUIVALENT[name](tmp_path / name, scene))), places(plain)) >= 0.99


def test_web_mercator_at_high_latitude(tmp_path, scene, plain):
    transform = Affine(
        0.3, 0, 2e6, 0, -0.3, 11_243_000
    )  # At 70.5 degrees north a unit is a third of a metre.
    objects = detect(write(tmp_path / "a.tif", scene, crs="EPSG:3857", transform=transform))
    assert f1(places(objects.set_crs(None, allow_override=True), ~transform), places(plain)) >= 0.99


@pytest.mark.parametrize("options", [{"resolution": "10cm"}, {"size": ("4px", "10px")}])
def test_objects_in_a_plain_photo_lie_where_qgis_draws_it(tmp_path, scene, plain, options):
    objects = detect(write(tmp_path / "a.png", scene, driver="PNG", **NOWHERE), **options)
    assert objects.crs is None
    assert f1(places(objects, Affine.scale(1, -1)), places(plain)) >= 0.99


def filled(rgb, level):
    return np.where(COLLAR, level, rgb).astype(rgb.dtype)


JPEG = {"compress": "jpeg", "photometric": "ycbcr", **TILES}
COLLARS = {
    "alpha": lambda path, rgb: write(path, with_alpha(filled(rgb, 0), COLLAR)),
    "alpha over birds": lambda path, rgb: write(path, with_alpha(rgb, COLLAR)),
    "grey and alpha": lambda path, rgb: write(path, with_alpha(filled(grey(rgb), 255), COLLAR), alpha="yes"),
    "float alpha": lambda path, rgb: write(path, with_alpha(rgb / np.float32(255), COLLAR, 1)),
    "sixth band": lambda path, rgb: write(
        path, with_alpha(rgb[[0, 1, 2, 0, 1]] * np.uint16(9), COLLAR, 65535)
    ),
    "mask": lambda path, rgb: write(path, filled(rgb, 0), mask=~COLLAR, **JPEG),
    "nodata 0": lambda path, rgb: write(path, filled(rgb, 0), nodata=0),
    "nodata 255": lambda path, rgb: write(path, filled(rgb, 255), nodata=255),
    "nodata -9999": lambda path, rgb: write(path, filled(rgb.astype(np.float32), -9999), nodata=-9999),
    "nan": lambda path, rgb: write(path, filled(rgb.astype(np.float32), np.nan)),
    "black": lambda path, rgb: write(path, filled(rgb, 0)),
    "white": lambda path, rgb: write(path, filled(rgb, 255)),
    "white but opaque": lambda path, rgb: write(path, with_alpha(filled(rgb, 255), OPAQUE)),
    "black jpeg": lambda path, rgb: write(path, filled(rgb, 0), **JPEG),
    "white jpeg": lambda path, rgb: write(path, filled(rgb, 255), **JPEG),
    "nodata 255 jpeg": lambda path, rgb: write(path, filled(rgb, 255), nodata=255, **JPEG),
}


@pytest.mark.parametrize("name", COLLARS)
def test_a_collar_loses_no_objects_and_adds_none_along_its_edge(tmp_path, scene, plain, name):
    found, expected = places(detect(COLLARS[name](tmp_path / "a.tif", scene))), places(plain)
    depth = ndimage.distance_transform_edt(~COLLAR)
    found_depth, expected_depth = (
        depth[tuple(points[:, ::-1].astype(int).T)] for points in (found, expected)
    )
    # A bird that the edge cuts may go either way, but whatever is found there must be a bird.
    assert f1(found[found_depth > 8], expected[expected_depth > 8]) >= 0.99
    assert (KDTree(expected).query(found[found_depth <= 8])[0] <= 4).all()
    assert found_depth.min() > 0


@pytest.mark.parametrize(("background", "polarity"), [(0, "bright"), (255, "dark")])
def test_discs_on_pure_black_or_white_are_counted(background, polarity):
    centres = np.mgrid[20:380:70, 30:460:45].reshape(2, -1).T
    image = np.where(discs(SHAPE, centres, 3.5), 255 - background, background).astype(np.uint8)
    objects = detect(image, size=("5px", "9px"), polarity=polarity)
    assert f1(objects[["y_px", "x_px"]].to_numpy(), centres + 0.5) == 1
