import numpy as np
import pytest
from scipy import ndimage

from geoppd.energy import appearance as module
from geoppd.energy.appearance import choose_appearance
from geoppd.energy.spots import spot_colours
from geoppd.simulation.scene import Scene

RGB = ("red", "green", "blue")


def window(ground, objects, *, count=60, texture=6.0, seed=0, side=128):
    """Discs of one colour on ground of another, under uneven light."""
    rng = np.random.default_rng(seed)
    cover = np.zeros((side, side))
    sites = rng.permutation((side // 10) ** 2)[:count]
    cover[tuple(10 * np.array(np.divmod(sites, side // 10)) + rng.integers(3, 7, (2, count)))] = 1
    cover = np.clip(3.1 - ndimage.distance_transform_edt(1 - cover), 0, 1) if count else cover
    light = ndimage.gaussian_filter(rng.normal(size=cover.shape), 1.5)
    ground, objects = (np.array(colour, float)[:, None, None] for colour in (ground, objects))
    bands = ground + cover * (objects - ground) + texture * light / light.std()
    return (bands + rng.normal(0, 2, bands.shape)).astype(np.float32)


def windows(*colours, **options):
    return [window(*colours, seed=seed, **options) for seed in range(3)]


def counted(stream, pulled):
    for item in stream:
        pulled.append(1)
        yield item


def test_spots_agree_with_box_filters():
    bands = np.random.default_rng(0).normal(size=(2, 41, 60)).astype(np.float32)
    expected = ndimage.uniform_filter(bands, (1, 4, 4)) - ndimage.uniform_filter(bands, (1, 12, 12))
    np.testing.assert_allclose(spot_colours(bands), expected[:, 6:35:2, 6:55:2].reshape(2, -1), atol=1e-5)


@pytest.mark.parametrize("polarity", ["bright", "dark"])
@pytest.mark.parametrize("count", [15, 400, 1100])
def test_neither_shadows_nor_gaps_are_taken_for_the_objects(polarity, count):
    image, _ = Scene(
        width=256, height=256, count=count, polarity=polarity, shadows=True, clutter=True
    ).arrays()
    chosen = choose_appearance([image[:3].astype(np.float32)], RGB, "auto")
    assert chosen.polarity == polarity
    assert chosen.weights == pytest.approx([1 / 3 if polarity == "bright" else -1 / 3] * 3)


@pytest.mark.parametrize(
    ("names", "ground", "objects", "texture", "polarity"),
    [
        (RGB, (5, 5, 40), (5, 5, 200), 1, "bright"),
        (RGB, (50, 110, 70), (35, 35, 35), 6, "dark"),
        (RGB, (100, 100, 100), (135, 85, 85), 15, "bright"),
        ([f"band {n}" for n in range(1, 7)], [900] * 6, (900, 900, 900, 900, 940, 900), 20, "bright"),
        ((*RGB, "nir"), (110, 110, 100, 110), (85, 100, 85, 190), 15, "dark"),
        (["grey"], [150], [90], 6, "dark"),
    ],
    ids=["blue cells", "dark on green", "colour alone", "one band of six", "vegetation", "grey"],
)
@pytest.mark.parametrize("stated", [True, False])
def test_objects_stand_out_in_the_chosen_mix(names, ground, objects, texture, polarity, stated):
    chosen = choose_appearance(
        windows(ground, objects, texture=texture), names, polarity if stated else "auto"
    )
    empty = np.tensordot(chosen.weights, window(ground, objects, texture=texture, count=0), 1)
    assert np.dot(chosen.weights, np.subtract(objects, ground)) > 6 * empty.std()
    assert chosen.polarity == polarity


def test_a_stated_polarity_is_kept_against_the_evidence():
    chosen = choose_appearance(windows((90, 90, 90), (220, 160, 160)), RGB, "dark")
    assert chosen.polarity == "dark"
    assert np.dot(chosen.weights, (130, 70, 70)) < 0


@pytest.mark.parametrize(("objects", "polarity"), [((30, 30, 30), "dark"), ((150, 100, 100), "bright")])
def test_one_small_colony_outvotes_any_amount_of_empty_ground(objects, polarity):
    ground = (115, 115, 115)
    stream = [window(ground, objects, count=40 * (seed == 130), seed=seed, side=96) for seed in range(200)]
    chosen = choose_appearance(stream, RGB, "auto")
    assert chosen.polarity == polarity
    assert np.dot(chosen.weights, np.subtract(objects, ground)) > 15


def test_reading_stops_once_the_answer_is_clear():
    pulled = []
    choose_appearance(counted(windows((90,) * 3, (200,) * 3, count=120) * 10, pulled), RGB, "auto")
    assert len(pulled) == 2


def test_what_is_faint_follows_the_objects_or_else_the_ground():
    strong, weak = (choose_appearance(windows([90], [level]), ["grey"], "bright") for level in (200, 145))
    assert 55 / 3 < strong.faint_contrast < 110 / 3
    assert weak.faint_contrast == pytest.approx(strong.faint_contrast / 2, rel=0.1)
    noise = np.random.default_rng(0).normal(0, 10, (1, 1, 256, 256)).astype(np.float32)
    assert choose_appearance(noise, ["grey"], "bright").faint_contrast == pytest.approx(12.7, rel=0.05)


def test_work_on_an_empty_raster_is_bounded(monkeypatch):
    pulled, examined = [], []
    monkeypatch.setattr(module, "_look", lambda *_: examined.append(1) or module._Sighting(0.0, []))
    stream = (window((90,) * 3, (90,) * 3, count=0, seed=seed, side=64) for seed in range(10**6))
    assert choose_appearance(counted(stream, pulled), RGB, "bright").weights == pytest.approx([1 / 3] * 3)
    assert len(pulled) <= 256
    assert len(examined) < len(pulled) / 2


@pytest.mark.parametrize("shape", [(1, 1), (5, 200), (13, 13), (40, 33)])
@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf, -3e38])
def test_windows_with_nothing_to_see_give_plain_brightness(shape, value):
    chosen = choose_appearance([np.full((3, *shape), value, np.float32)], RGB, "auto")
    assert chosen.polarity == "bright"
    assert chosen.weights == pytest.approx([1 / 3] * 3)
