import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from raster.images import (
    NOWHERE,
    UTM,
    discs,
    ground,
    outside_of_survey,
    read_all,
    with_alpha,
    write,
    write_mosaic,
)
from scipy import ndimage

import geoppd
from geoppd.base.errors import InputError
from geoppd.base.window import Window
from geoppd.plot.placed import place
from geoppd.raster import open_raster
from geoppd.raster.mosaic import group_files, is_raw_frame, mosaic_path, why_not_imagery

SHAPE = (200, 240)
WHOLE = Window(0, 0, *SHAPE)
COLLAR = outside_of_survey(SHAPE)
BIRDS = discs(SHAPE, [(y, x) for y in range(20, 200, 20) for x in range(20, 240, 20)], 3)


def at(left, top=0):
    return UTM["transform"] @ Affine.translation(left, top)


def cut(
    folder,
    values,
    side=80,
    overlap=0,
    name="tile_{}_{}.tif",
    transform=UTM["transform"],
    dress=None,
    **profile,
):
    """Write tiles. `dress` gets a tile's values and where it is another tile's ground, and gives what to write."""
    paths = []
    whole = Window(0, 0, *values.shape[1:])
    for cell in whole.cells(side, side):
        window = cell.padded(overlap).intersection(whole)
        foreign = np.ones(window.shape, bool)
        foreign[cell.intersection(whole).slices_in(window)] = False
        part, options = values[:, *window.slices_in(whole)], {}
        if dress is not None:
            part, options = dress(part, foreign)
        path = folder / name.format(cell.top, cell.left)
        path.parent.mkdir(parents=True, exist_ok=True)
        placed = transform @ Affine.translation(window.left, window.top)
        paths.append(write(path, part, transform=placed, **profile, **options))
    return paths


def assert_shows(source, values, valid=None):
    valid = np.ones(SHAPE, bool) if valid is None else valid
    read, shown = read_all(source)
    assert np.array_equal(shown, valid)
    assert np.array_equal(read[:, valid], values[:, valid])
    with open_raster(source) as raster:
        assert raster.grid.transform == UTM["transform"]


def filled(level, **options):
    return lambda part, foreign: (np.where(foreign, level, part).astype(part.dtype), options)


def transparent(opaque, **options):
    def dress(part, foreign):
        tags = ["gray"] + ["undefined"] * (len(part) - 1) + ["alpha"]
        return with_alpha(filled(9)(part, foreign)[0], foreign, opaque), {"tags": tags, **options}

    return dress


@pytest.mark.parametrize("overlap", [0, 5, 30])
def test_tiles_are_the_whole(tmp_path, overlap):
    paths = cut(tmp_path, ground(), overlap=overlap)
    for source in (tmp_path, paths[::-1], tmp_path / "tile_*", mosaic_path(paths), tmp_path.glob("*")):
        assert np.array_equal(read_all(source)[0], ground())
    assert_shows(tmp_path, ground())
    assert group_files(paths).images == [tuple(sorted(paths))]


@pytest.mark.parametrize(
    ("dtype", "bands", "dress"),
    [
        ("uint8", 3, transparent(255)),
        ("uint8", 3, transparent(255, nodata=0)),
        ("uint16", 5, transparent(65535)),
        ("uint16", 3, transparent(1)),
        ("float32", 1, transparent(1)),
        ("uint8", 3, lambda part, foreign: (filled(9)(part, foreign)[0], {"mask": ~foreign})),
        ("uint8", 3, filled(0, nodata=0)),
        ("uint8", 3, filled(255, nodata=255)),
        ("uint8", 3, filled(0)),
        ("uint8", 3, filled(255)),
        ("int16", 1, filled(-9999, nodata=-9999)),
        ("float32", 3, filled(-10000, nodata=-10000)),
        ("float32", 3, filled(-3.4028235e38, nodata=-3.4028235e38)),
        ("float32", 3, filled(np.nan)),
        ("float32", 3, filled(np.nan, nodata=np.nan)),
    ],
)
def test_what_a_tile_hides_does_not_cover_its_neighbour(tmp_path, dtype, bands, dress):
    values = ground(bands=bands).astype(dtype)
    cut(tmp_path, values, overlap=20, dress=dress)
    assert_shows(tmp_path, values)


@pytest.mark.parametrize("level", [0, 255])
def test_saturated_birds_on_seams_survive_nodata(tmp_path, level):
    values = np.where(BIRDS | COLLAR, level, ground()).astype("uint8")
    values[0, 100] = level
    cut(tmp_path / "tiles", values, overlap=10, nodata=level)
    assert_shows(tmp_path / "tiles", *read_all(write(tmp_path / "whole.tif", values, nodata=level)))


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint8", None), ("uint8", 255), ("float32", None), ("int16", -1)]
)
def test_a_missing_tile_is_no_ground(tmp_path, dtype, nodata):
    cut(tmp_path, ground().astype(dtype), nodata=nodata)[4].unlink()
    valid = np.ones(SHAPE, bool)
    valid[80:160, 80:160] = False
    assert_shows(tmp_path, ground(), valid)


def test_tiles_of_several_formats_with_and_without_alpha(tmp_path):
    values = ground()
    write(tmp_path / "a & b.tif", values[:, :, :120])
    right = with_alpha(values, COLLAR)[:, :, 120:]
    write(tmp_path / "b.png", right, driver="PNG", transform=at(120))
    assert_shows(tmp_path, values, ~COLLAR | (np.arange(240) < 120))


def test_near_infrared_tagged_as_alpha_stays_data(tmp_path):
    cut(tmp_path, ground(bands=4), overlap=10)
    assert_shows(tmp_path, ground(bands=4))


def test_each_tile_has_its_own_palette(tmp_path):
    indexes = np.where(COLLAR, 7, ground(bands=1)).astype("uint8")
    for left, shift in ((0, 0), (100, 50)):
        palette = {index: ((index - shift) % 256, 9, 9, 255) for index in range(256)}
        part = indexes[:, :, left : left + 140] + np.uint8(shift)
        write(tmp_path / f"{left}.tif", part, palette=palette, nodata=7 + shift, transform=at(left))
    assert_shows(tmp_path, np.concatenate([indexes, np.full((2, *SHAPE), 9)]), ~COLLAR)


def test_compressed_tiles_agree_and_compressed_flights_do_not(tmp_path):
    smooth = ndimage.gaussian_filter(ground(), (0, 1, 1))
    options = {"overlap": 27, "compress": "jpeg", "photometric": "ycbcr", "tiled": True}
    first = cut(tmp_path, np.where(BIRDS, 230, smooth).astype("uint8"), name="am_{}_{}.tif", **options)
    moved = np.where(np.roll(BIRDS, 9, 1), 230, smooth).astype("uint8")
    second = cut(tmp_path, moved, name="pm_{}_{}.tif", **options)
    assert group_files(first + second).images == [tuple(sorted(first)), tuple(sorted(second))]


@pytest.mark.parametrize(
    "name", ["red_rock_BAND_{}_{}.tif", "BAND/{}_{}.tif", "{}-{}_transparent_reflectance_BAND.tif"]
)
@pytest.mark.parametrize("side", [300, 100])
def test_band_files_are_stacked(tmp_path, name, side):
    values = ground(bands=5).astype("float32")
    values[3, COLLAR] = -10000
    for band, word in zip(values, ("Red", "Green", "Blue", "NIR", "red edge"), strict=True):
        cut(tmp_path, band[None], side, 10, name.replace("BAND", word), nodata=-10000)
    write(tmp_path / "ndvi.tif", values[:1] / 200)
    write(tmp_path / "dsm.tif", values[:1] * 2, nodata=-10000)
    assert_shows(tmp_path, values, ~COLLAR)
    assert [band["name"] for band in geoppd.info(tmp_path)["bands"]] == [
        "red",
        "green",
        "blue",
        "nir",
        "rededge",
    ]


def test_band_files_named_inside_with_alpha_of_their_own(tmp_path):
    values, hidden = ground().astype("uint16"), (BIRDS, COLLAR, COLLAR)
    for position, name in enumerate(("Red", "Green", "Blue")):
        stored = with_alpha(values[[position]], hidden[position], 65535)
        write(tmp_path / f"{3 - position}.tif", stored, tags=["gray", "alpha"], descriptions=[name, None])
    assert_shows(tmp_path, values, ~COLLAR & ~BIRDS)


def test_a_band_that_lacks_a_tile_is_refused(tmp_path):
    for band, word in zip(ground(), "rgb", strict=True):
        paths = cut(tmp_path, band[None], name=f"{{}}_{{}}_{word}.tif")
    paths[0].unlink()
    with pytest.raises(InputError, match="blue band covers only 87%"):
        open_raster(tmp_path)


@pytest.mark.parametrize("names", [("am_{}_{}.tif", "pm_{}_{}.tif"), ("t_{}_{}_1.tif", "t_{}_{}_2.tif")])
@pytest.mark.parametrize("side", [80, 110])
def test_flights_over_the_same_ground_stay_apart(tmp_path, names, side):
    first, second = cut(tmp_path, ground(), name=names[0]), cut(tmp_path, ground(seed=1), side, name=names[1])
    assert group_files(first + second).images == [tuple(sorted(first)), tuple(sorted(second))]
    with pytest.raises(InputError, match="separate flights"):
        open_raster(tmp_path)


@pytest.mark.parametrize(("names", "images"), [(("east", "west"), 1), (("2024-01-05", "2024-02-05"), 2)])
def test_a_narrow_overlap_that_differs_is_a_seam_unless_the_dates_differ(tmp_path, names, images):
    paths = [
        write(tmp_path / f"{name}.tif", ground(seed=n), transform=at(220 * n)) for n, name in enumerate(names)
    ]
    assert len(group_files(paths).images) == images


@pytest.mark.parametrize(
    ("values", "profile", "cause"),
    [
        (ground(), {"crs": "EPSG:32619"}, "different coordinate systems"),
        (ground(), {"transform": at(240) @ Affine.scale(2)}, "different resolutions"),
        (ground(), {"transform": at(240.5)}, "not on one grid"),
        (ground(bands=1), {"transform": at(240)}, "different bands"),
        (ground().astype("uint16"), {"transform": at(240)}, "different pixel types"),
        (ground(), NOWHERE, "b.tif has no position"),
    ],
)
def test_what_is_not_one_mosaic_is_refused_with_the_cause(tmp_path, values, profile, cause):
    paths = [write(tmp_path / "a.tif", ground()), write(tmp_path / "b.tif", values, **profile)]
    with pytest.raises(InputError, match=cause):
        open_raster(tmp_path)
    assert len(group_files(paths).images) == 2


def test_raw_frames_are_known_and_never_joined(tmp_path):
    photo, tags = Image.fromarray(ground().transpose(1, 2, 0)), Image.Exif()
    photo.save(plain := tmp_path / "plain.jpg")
    tags.get_ifd(0x8825).update({1: "S", 2: (62.0, 18.0, 9.0), 3: "W", 4: (59.0, 13.0, 54.0)})
    frames = [tmp_path / f"DJI_{n}.JPG" for n in range(2)]
    for frame in frames:
        photo.save(frame, exif=tags)
    assert [is_raw_frame(path) for path in (plain, *frames)] == [False, True, True]
    assert group_files([plain, *frames]) == ([(path,) for path in (*frames, plain)], {}, set(frames))
    with pytest.raises(InputError, match=r"raw drone photo.*orthomosaic"):
        open_raster(tmp_path)


def test_by_products_are_left_out_and_temperatures_are_not(tmp_path):
    tiles, heights = cut(tmp_path, ground()), ground(bands=1).astype("float32")
    others = [write(tmp_path / name, heights, nodata=-32767) for name in ("DSM.tif", "surface.tif")]
    others.append(write(tmp_path / "thumbnail.png", ground(), driver="PNG", **NOWHERE))
    (tmp_path / "._tile.tif").write_text("A Mac's note")
    assert_shows(tmp_path, ground())
    assert set(geoppd.info(tmp_path)["left_out"]) == set(map(str, others))
    warm = [
        write(tmp_path / "thermal.tif", heights, nodata=-32767),
        write(tmp_path / "night.tif", heights, nodata=-32767, transform=at(2000)),
    ]
    images, left_out, _ = group_files(tiles + others + warm)
    assert (len(images), set(left_out)) == (3, set(others))
    assert [why_not_imagery(path) for path in (others[0], *warm)] == ["elevation model", None, None]


def test_tiles_and_their_vrt_or_their_merged_file_are_one_image(tmp_path):
    view = write_mosaic(tmp_path / "all.vrt", ground(), **NOWHERE)
    assert group_files(tmp_path.iterdir()).images == [(view,)]
    assert_shows(tmp_path, ground())
    write(tmp_path / "left.tif", ground()[:, :, :120])
    write(tmp_path / "right.tif", ground()[:, :, 120:], transform=at(120))
    shutil.copy(view, tmp_path / "copy.vrt")
    assert group_files(tmp_path.iterdir()).images == [(view,)]
    write(tmp_path / "merged.tif", ground())
    assert len(group_files(tmp_path.iterdir()).images) == 1
    write(tmp_path / "later.tif", ground(), transform=at(240))
    assert np.array_equal(read_all(tmp_path)[0], np.tile(ground(), 2))


def test_a_batch_joins_near_tiles_of_a_series_but_not_other_sites(tmp_path):
    tiles = [write(tmp_path / f"t{n}.tif", ground(), transform=at(240 * n)) for n in (0, 1, 4)]
    plots = [write(tmp_path / f"plot{n}.tif", ground(), transform=at(300 * n, 500)) for n in (0, 1)]
    assert group_files(tiles + plots).images == [(plots[0],), (plots[1],), tuple(tiles)]


@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[: len(data) // 2]])
def test_a_damaged_tile_is_named(tmp_path, damage):
    path = cut(tmp_path, ground())[-1]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=path.name):
        read_all(tmp_path)


@pytest.mark.parametrize(("source", "cause"), [([], "empty"), (["a.tif", "b.tif"], "a.tif does not exist")])
def test_a_bad_list_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        open_raster(source)


def test_turned_tiles_and_tiles_across_180_degrees(tmp_path):
    turned = UTM["transform"] @ Affine.rotation(30)
    cut(tmp_path / "turned", ground(), transform=turned)[0].unlink()
    with open_raster(tmp_path / "turned") as raster:
        assert raster.grid.transform.almost_equals(turned, 1e-8)
    for name, west, part in (("a", -180, np.s_[120:]), ("b", 180 - 120e-6, np.s_[:120])):
        placed = Affine(1e-6, 0, west, 0, -1e-6, -17)
        write(tmp_path / f"{name}.tif", ground()[:, :, part], crs="EPSG:4326", transform=placed)
    assert np.array_equal(read_all(list(tmp_path.glob("*.tif")))[0], ground())


def test_many_tiles_are_read_by_threads_in_any_order_and_after_pickling(tmp_path):
    cut(tmp_path, ground(1100, 1000, 1), 100, 3)
    corners = np.random.default_rng(0).integers(0, 800, (40, 2))
    windows = [Window(top, left, top + 190, left + 170) for top, left in corners]
    with open_raster(tmp_path) as raster, ThreadPoolExecutor(3) as pool:
        copy = pickle.loads(pickle.dumps(raster))
        for window, (values, _) in zip(windows, pool.map(copy.read, windows), strict=True):
            assert np.array_equal(values, ground(1100, 1000, 1)[:, *window.slices_in(raster.grid.window)])
        assert len(raster.files) == 110


def test_the_rows_are_those_of_the_whole_and_the_record_leads_back(tmp_path):
    values = with_alpha(np.where(BIRDS, 230, ground()).astype("uint8"), COLLAR)
    paths = cut(tmp_path / "tiles", values, overlap=7)
    options = {"size": ("50cm", "80cm"), "evidence": "contrast"}
    whole = geoppd.detect(write(tmp_path / "whole.tif", values), **options)
    assert len(whole) > 50
    for source in (tmp_path / "tiles", paths):
        objects = geoppd.detect(source, preview=tmp_path / "tiles/look.png", overwrite=True, **options)
        assert objects.equals(whole)
        assert_shows(objects.attrs["geoppd"]["image"]["path"], values[:3], ~COLLAR)


def test_a_list_of_tiles_is_resumed_evaluated_and_drawn(tmp_path, monkeypatch):
    paths = cut(tmp_path / "tiles", np.where(BIRDS, 230, ground()).astype("uint8"), overlap=7)
    output, labels = tmp_path / "birds.gpkg", tmp_path / "clicks.csv"
    options = {"size": ("50cm", "80cm"), "evidence": "contrast", "tile_size": 100}

    def stop(share, _):
        if share >= 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr("geoppd.tiling.checkpoint.SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        geoppd.detect_to_file(paths, output, progress=stop, **options)
    assert geoppd.detect_to_file(paths, output, **options)["resumed_tiles"] == 3

    clicks = [f"{x + 0.5},{y + 0.5}" for y in range(20, 200, 20) for x in range(20, 240, 20)]
    labels.write_text("\n".join(["x,y", *clicks]))
    for image in (paths, tmp_path / "tiles"):
        assert geoppd.evaluate(output, labels, image=image).f1 == 1
    assert place(output, find_image=True).raster.files == tuple(sorted(paths))
