"""What the default detector finds with nothing but the size."""

import io

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from fitting.colonies import centres, write_image
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import geoppd
from geoppd.models.model import step_for
from geoppd.results.matching import accuracy
from geoppd.simulation import Scene
from geoppd_cli.main import main

SIZE = ("4px", "7px")
RGB = ("red", "green", "blue")


def colony(count=500, **options):
    image, birds = Scene(width=256, height=256, count=count, **options).arrays()
    return image[:3], birds[:, :2]


def f1(image, truth, size=SIZE, radius=2, **options):
    return accuracy(centres(geoppd.detect(image, size=size, **options)), truth, radius).f1


def summary(image, size=SIZE, **options):
    return geoppd.detect(image, size=size, **options).attrs["geoppd"]["summary"]


def painted(bodies, ground=(115, 115, 115), texture=6.0, side=192):
    """Ellipses of (x, y, length, width, angle, colour) under uneven light."""
    rng = np.random.default_rng(0)
    image = np.array(ground, float)[:, None, None] + np.zeros((side, side))
    y, x = np.mgrid[:side, :side] + 0.5
    for left, top, length, width, angle, colour in bodies:
        offset = (x - left + 1j * (y - top)) * np.exp(-1j * angle)
        cover = np.clip((1 - 2 * np.hypot(offset.real / length, offset.imag / width)) * width / 2 + 0.5, 0, 1)
        image += cover * (np.reshape(colour, (-1, 1, 1)) - image)
    light = ndimage.gaussian_filter(rng.normal(size=x.shape), 1.5)
    return (image + texture * light / light.std() + rng.normal(0, 2, image.shape)).astype(np.float32)


def sites(step, side=192):
    grid = np.mgrid[step // 2 + 4 : side - step // 2 : step, step // 2 + 4 : side - step // 2 : step]
    return grid.reshape(2, -1).T + np.random.default_rng(step).uniform(-2, 2, (grid[0].size, 2))


@pytest.mark.parametrize("polarity", ["bright", "dark"])
@pytest.mark.parametrize("count", [15, 500, 1100])
def test_birds_are_found_and_neither_their_shadows_nor_the_gaps(polarity, count):
    image, birds = colony(count, polarity=polarity, shadows=True, clutter=True)
    assert f1(image, birds) >= 0.98
    assert (summary(image)["polarity"], summary(image)["doubt"]) == (polarity, None)


def test_a_noise_free_drawing_of_discs():
    discs = np.array([(20.5, 30.5), (64, 64), (100.2, 21.7), (70, 64), (2.5, 100.5)])
    ys, xs = np.mgrid[:128, :128] + 0.5
    assert f1(1.0 * (KDTree(discs).query(np.dstack([xs, ys]))[0] < 2.7), discs) == 1


def test_pale_and_dark_animals_are_found_together_unless_a_polarity_is_given():
    places = sites(20)
    is_pale = np.arange(len(places)) % 2 == 0
    image = painted(
        [(*place, 11, 7, index, [230 if is_pale[index] else 30] * 3) for index, place in enumerate(places)]
    )
    for polarity, wanted in (("auto", places), ("bright", places[is_pale]), ("dark", places[~is_pale])):
        assert f1(image, wanted, ("7px", "11px"), polarity=polarity) >= 0.98


def test_another_colony_far_away_does_not_move_a_count():
    (dark, _), (pale, _) = colony(300, polarity="dark", clutter=True), colony(1100, shadows=True, seed=1)
    gap = np.full((3, 256, 128), np.nan)
    alone, both = (
        centres(geoppd.detect(image, size=SIZE)) for image in (dark, np.dstack([dark, gap, 3 * pale]))
    )
    assert (both[:, 0] < 256).sum() == pytest.approx(len(alone), rel=0.01)


def test_long_animals_get_their_own_length_width_and_angle():
    places = sites(44)
    lengths, angles = np.linspace(22, 36, len(places)), np.linspace(0, 3, len(places))
    image = painted(
        [
            (*place, length, 9, angle, [40] * 3)
            for place, length, angle in zip(places, lengths, angles, strict=True)
        ]
    )
    objects = geoppd.detect(image, size=("9px", "30px"))
    assert len(objects) == len(places)
    objects = objects.iloc[KDTree(centres(objects)).query(places)[1]]
    np.testing.assert_allclose(objects["length_px"], lengths, rtol=0.3)
    assert objects["width_px"].median() == pytest.approx(9, rel=0.1)
    assert np.abs((objects["angle_px"] - np.degrees(angles) + 90) % 180 - 90).max() < 8


def test_young_that_touch_an_adult_are_counted():
    adults = sites(46)
    young = adults + np.array([7.0, 8.0])
    image = painted(
        [(*place, 15, 14, 0, [225] * 3) for place in adults]
        + [(*place, 7.5, 7, 0, [225] * 3) for place in young]
    )
    assert f1(image, np.vstack([adults, young]), ("6px", "16px"), radius=3) >= 0.95


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_rough_size_is_forgiven(factor):
    image, birds = colony(150, size=(8, 14), shadows=True, clutter=True)
    assert f1(image, birds, (f"{8 * factor}px", f"{14 * factor}px"), radius=3) >= 0.97


@pytest.mark.parametrize(
    ("names", "ground", "objects", "texture", "polarity"),
    [
        (RGB, (5, 5, 40), (5, 5, 200), 1, "bright"),
        (RGB, (50, 110, 70), (35, 35, 35), 6, "dark"),
        (RGB, (100, 100, 100), (145, 80, 80), 8, "bright"),
        ((*RGB, "nir"), (110, 110, 100, 110), (85, 100, 85, 190), 8, "dark"),
        (["grey"], [150], [90], 6, "dark"),
        (["thermal"], [2900], [2960], 6, "bright"),
    ],
    ids=["blue cells", "dark on green", "colour alone", "vegetation", "grey", "thermal"],
)
@pytest.mark.parametrize("evidence", ["auto", "contrast"])
def test_objects_are_found_in_whatever_band_shows_them(names, ground, objects, texture, polarity, evidence):
    places = sites(18)
    pixels = painted([(*place, 8, 7, 0, objects) for place in places], ground, texture)
    image = xarray.DataArray(pixels, dims=("band", "y", "x"), coords={"band": list(names)})
    for given in ("auto", polarity):
        assert f1(image, places, ("6px", "9px"), evidence=evidence, polarity=given) >= 0.94


def test_for_contrast_one_small_colony_outvotes_any_amount_of_empty_ground():
    image = np.tile(painted([]), (1, 5, 5))
    image[:, -192:, :192] = painted([(*place, 8, 7, 0, [30] * 3) for place in sites(30)])
    assert summary(image, ("6px", "9px"), evidence="contrast")["polarity"] == "dark"


def as_jpeg(plane):
    stored = io.BytesIO()
    Image.fromarray(plane.round().astype(np.uint8)).save(stored, "JPEG", quality=75)
    return np.asarray(Image.open(stored))


def empty_grounds():
    noise = np.random.default_rng(1).normal(size=(256, 256))
    swell = ndimage.gaussian_filter(noise, 25)
    swell = 120 + 3 * swell / swell.std()
    return {
        "flat": np.full((256, 256), 1234.567),
        "noise": noise,
        "coarse noise": ndimage.gaussian_filter(noise, 1),
        "grey levels": swell.round().astype(np.uint8),
        "jpeg": as_jpeg(swell + noise),
        "mottled": colony(0, clutter=True)[0],
    }


@pytest.mark.parametrize("name", empty_grounds())
def test_empty_ground_holds_nothing_even_along_a_mask(name):
    image = empty_grounds()[name]
    ys, xs = np.mgrid[:256, :256]
    hidden = (xs + 0.6 * ys < 90) | (np.hypot(xs - 150, ys - 140) < 30) | ((xs % 50 < 4) & (ys % 50 < 4))
    assert (
        summary(image)["count"]
        == summary(np.ma.masked_array(image, np.broadcast_to(hidden, image.shape)))["count"]
        == 0
    )


def test_masked_and_extreme_pixels_spoil_only_themselves():
    image, birds = colony()
    image = image.astype(np.float32)
    image[:, :, :101], image[:, 0, -3:] = np.nan, (np.inf, -np.inf, np.finfo(np.float32).min)
    found = centres(geoppd.detect(image, size=SIZE))
    assert found[:, 0].min() > 100
    assert accuracy(found[found[:, 0] > 104], birds[birds[:, 0] > 104], 2).f1 >= 0.98


def test_a_count_that_may_be_blind_says_so_and_none_speaks_of_proof(tmp_path):
    def said(pixels):
        arguments = [write_image(tmp_path / "a.tif", pixels), "-o", tmp_path / "a.gpkg", "--overwrite", "-q"]
        return CliRunner().invoke(main, ["detect", *map(str, arguments), "--size", *SIZE]).stdout

    assert "geoppd train" in said(colony(0)[0])
    assert not any(word in said(colony()[0]) for word in ("geoppd train", "optimal", "proved"))


@pytest.mark.parametrize(
    ("size", "step"), [((4, 7), 1), ((8, 14), 2), ((39, 39), 7.5), ((1, 2), 0.5), ((3, 24), 1.15)]
)
def test_a_step_brings_objects_to_the_size_that_a_network_knows(size, step):
    assert step_for(*size, 5.2) == pytest.approx(step, rel=0.07)
