"""A flight in many files is one image, and no ground is counted twice."""

import json
from pathlib import Path, PurePosixPath

import pandas
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner
from rasterio.windows import Window
from survey.colonies import FLAGS, OPTIONS, colony, delete_an_object, done, polygons

import geoppd
from geoppd.base.errors import GeoppdWarning
from geoppd.survey.archive import sites_and_dates
from geoppd.survey.tables import read_batch, read_counts
from geoppd.survey.trends import trend_points
from geoppd.vector.result import read_result
from geoppd_cli.main import main

QUARTERS = [(top, left) for top in (0, 64) for left in (0, 64)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return [colony(folder / f"{seed}.tif", count=60 + 20 * seed, seed=seed) for seed in range(2)]


@pytest.fixture(scope="module")
def wholes(scenes):
    return [geoppd.detect(scene, **OPTIONS) for scene in scenes]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cut(scene, name, top=0, left=0, height=128, width=128, bands=(1, 2, 3), shift=0):
    """A part of a scene under archive/, moved east by `shift` pixels."""
    window = Window(left, top, min(width, 128 - left), min(height, 128 - top))
    with rasterio.open(scene) as image:
        pixels, crs = image.read(bands, window=window), image.crs
        transform = image.transform @ Affine.translation(left + shift, top)
    path = Path("archive", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *pixels.shape[:0:-1], len(bands), crs, transform, "uint8") as out:
        out.write(pixels)
    return path


def tiles(scene, pattern="cape/2024-01-05/tile_{}_{}.tif", overlap=0, **options):
    side = 64 + overlap
    return [cut(scene, pattern.format(top, left), top, left, side, side, **options) for top, left in QUARTERS]


def write_vrt(path, scene, files):
    with rasterio.open(scene) as image:
        head = f"<SRS>{image.crs}</SRS><GeoTransform>{str(image.transform.to_gdal())[1:-1]}</GeoTransform>"
    size = 'xSize="64" ySize="64"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>'
        + "".join(
            f"<SimpleSource><SourceFilename>{file.absolute()}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{left}" yOff="{top}" {size}/></SimpleSource>'
            for file, (top, left) in zip(files, QUARTERS, strict=True)
        )
        + "</VRTRasterBand>"
        for band, colour in enumerate(["Red", "Green", "Blue"], 1)
    )
    Path(path).write_text(f'<VRTDataset rasterXSize="128" rasterYSize="128">{head}{bands}</VRTDataset>')


def run(archive="archive", **options):
    return geoppd.batch(archive, "results", **OPTIONS | options)


def points():
    return trend_points(read_counts(Path("results")))


@pytest.mark.parametrize(
    ("pattern", "overlap", "site", "output"),
    [
        ("cape/2024-01-05/tile_{}_{}.tif", 0, "cape", "cape/2024-01-05/tile.gpkg"),
        ("cape/2024-01-05/{}/{}.tif", 9, "cape", "cape/2024-01-05/mosaic.gpkg"),
        ("cape_20240105_r{}c{}.tif", 0, "cape", "cape_20240105.gpkg"),
        ("2024-01-05_tile_{}_{}.tif", 0, "", "2024-01-05_tile.gpkg"),
        ("row{}/{}.tif", 0, "", "mosaic.gpkg"),
        ("{}/{}.tif", 0, "", "mosaic.gpkg"),
    ],
)
def test_tiles_give_the_rows_of_their_mosaic(scenes, wholes, pattern, overlap, site, output):
    tiles(scenes[0], pattern, overlap)
    table = run()
    assert table[["site", "output", "files"]].values.tolist() == [[site, output, 4]]
    assert read_result(Path("results", output)).objects.geometry.equals(wholes[0].geometry)


@pytest.mark.parametrize("pattern", ["cape/{colour}_{{}}_{{}}.tif", "{colour}/{{}}_{{}}.tif"])
def test_tiles_of_each_band(scenes, wholes, pattern):
    for band, colour in enumerate(["red", "green", "blue"], 1):
        tiles(scenes[0], pattern.format(colour=colour), bands=[band])
    assert run()[["count", "files"]].values.tolist() == [[len(wholes[0]), 12]]


@pytest.mark.parametrize("whole", ["cape/2024-01-05/all.vrt", "all.vrt", "rock/all.vrt", "cape/merged.tif"])
def test_tiles_beside_their_whole_count_once(scenes, wholes, whole):
    files = tiles(scenes[0])
    path = cut(scenes[0], whole)
    if path.suffix == ".vrt":
        write_vrt(path, scenes[0], files)
    assert run()["count"].tolist() == [len(wholes[0])]


def test_flights_and_sites_stay_apart(scenes, wholes):
    tiles(scenes[0], "cape/2023/{}_{}.tif")
    tiles(scenes[0], "cape/2024/am_{}_{}.tif")
    tiles(scenes[1], "cape/2024/pm_{}_{}.tif")
    cut(scenes[0], "north/2024/a.tif", height=64)
    cut(scenes[0], "south/2024/a.tif", top=64)
    first, second = map(len, wholes)
    table = run()
    assert table.site.tolist() == ["cape", "cape", "cape", "north", "south"]
    assert table["count"][:3].tolist() == [first, first, second]
    assert points()["count"][:2].tolist() == pytest.approx([first, (first + second) / 2])


def test_a_dry_run_shows_the_groups(scenes):
    files = tiles(scenes[0])
    arguments = ["batch", "archive", "-o", "results", *FLAGS, "--dry-run"]
    shown = CliRunner().invoke(main, arguments).stdout
    assert "cape/2024-01-05/tile_*.tif (one mosaic of 4 files) -> cape/2024-01-05/tile.gpkg" in shown
    assert all(file.name in shown for file in files)
    (image,) = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["images"]
    assert image["members"] == [file.relative_to("archive").as_posix() for file in files]
    assert not Path("results").exists()


def test_a_change_to_any_file_redoes_the_mosaic_in_its_place(scenes, wholes, monkeypatch):
    *_, last = tiles(scenes[0])
    run()
    with monkeypatch.context() as patch:
        patch.setattr(rasterio, "open", None)
        assert done(run()) == (0, 1, 0)
    last.touch()
    assert done(run()) == (0, 1, 0)
    cut(scenes[1], last.relative_to("archive"), 64, 64)
    assert done(run()) == (1, 0, 0)
    last.unlink()
    assert done(run()) == (1, 0, 0)
    delete_an_object(Path("results/cape/2024-01-05/tile.gpkg"))
    cut(scenes[0], "cape/2024-01-05/late.tif", 64, 64)
    assert "has been edited" in run().error[0]
    with pytest.warns(GeoppdWarning, match="moved"):
        table = run(overwrite=True)
    assert table[["count", "output"]].values.tolist() == [[len(wholes[0]), "cape/2024-01-05/tile.gpkg"]]


def test_a_manifest_of_tiles_or_of_folders(scenes, wholes):
    rows = [f"{file},Cape,2024-02-01" for file in tiles(scenes[0], "a/{}_{}.tif")]
    tiles(scenes[1], "b/{}_{}.tif")
    rows += ["archive/b,Cape,2024-03-01", "Total,,"]
    Path("list.csv").write_text("\n".join(["image,site,date", *rows]))
    table = run("list.csv")
    assert table["count"].tolist() == [*map(len, wholes)]
    assert table.date.tolist() == ["2024-02-01", "2024-03-01"]
    Path("list.csv").write_text("\n".join(["image,site,date", *rows[1:]]))
    assert done(run("list.csv")) == (1, 1, 0)


def test_the_layers_of_single_tiles_stay_when_they_are_joined(scenes):
    cut(scenes[0], "cape/a.tif", height=64)
    run()
    layer = Path("results/cape/a.gpkg")
    delete_an_object(layer)
    edited = layer.read_bytes()
    cut(scenes[0], "cape/b.tif", top=64)
    with pytest.warns(GeoppdWarning, match=r"a\.gpkg has been edited.*part of another layer"):
        assert run(overwrite=True).output.tolist() == ["cape/mosaic.gpkg"]
    assert layer.read_bytes() == edited


def test_numbered_tiles_are_not_years():
    numbered = [PurePosixPath(f"cape/{number}.tif") for number in range(2100)]
    assert set(sites_and_dates(numbered)) == {("cape", "")}
    assert sites_and_dates(numbered[2023:2025]) == [("cape", "2023"), ("cape", "2024")]


def test_a_trend_adds_distinct_ground_and_takes_shared_ground_once(scenes, wholes):
    """A shift by part of a pixel keeps images from being joined."""
    cut(scenes[0], "cape/2022/a.tif")
    cut(scenes[0], "cape/2023/a.tif")
    cut(scenes[1], "cape/2023/far.tif", shift=1000.3)
    cut(scenes[0], "cape/2024/west.tif", width=96)
    cut(scenes[0], "cape/2024/east.tif", left=32, shift=0.3)
    table = run()
    first, second = map(len, wholes)
    assert table["count"][3:].sum() > 1.3 * first
    assert table.attrs["geoppd"]["count"] == pytest.approx(3 * first + second, abs=2)
    assert points()["count"].tolist() == pytest.approx([first, first + second, first], abs=2)
    assert not points()["partial"].any()

    delete_an_object(Path("results/cape/2023/far.gpkg"))
    assert trend_points(read_batch(Path("results"))[1])["count"][1] == first + second - 1


def test_overlapping_parts_make_up_a_zone(scenes, wholes):
    cut(scenes[0], "cape/2024/west.tif", width=96)
    cut(scenes[0], "cape/2024/east.tif", left=32, shift=0.3)
    run(zones=polygons(scenes[0], [(0, 0, 128, 128)], name=["beach"]))
    assert pandas.read_csv("results/counts.csv").share_once.sum() == pytest.approx(1, abs=0.01)
    assert points()["count"].tolist() == pytest.approx([len(wholes[0])], abs=2)
    assert not points()["partial"].any()


def test_a_date_with_a_failed_image_is_off_the_line(scenes):
    cut(scenes[0], "cape/2023/a.tif")
    cut(scenes[0], "cape/2024/a.tif").with_name("b.tif").write_text("damaged")
    run()
    assert points()["partial"].tolist() == [False, True]
