import subprocess
import sys
import tracemalloc

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from affine import Affine
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

import geoppd
from geoppd.base.window import Window
from geoppd.raster import open_raster
from geoppd.raster.picture import picture

UTM = Affine(0.1, 0, 630_000, 0, -0.1, 4_810_000)
CENTRES = [(30, 20), (90, 25), (60, 60)]


@pytest.fixture
def ax():
    return Figure(figsize=(6, 6)).add_subplot()


def write(path, values, transform=UTM, crs="EPSG:32631", **options):
    count, height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **options
    ) as dataset:
        dataset.write(values)
    return path


def spots():
    y, x = np.mgrid[:80, :120] + 0.5
    return (80 + 100 * sum(np.hypot(x - cx, y - cy) < 3 for cx, cy in CENTRES)).astype(np.uint8)[None]


def detect(image, **options):
    return geoppd.detect(image, size=("5px", "8px"), polarity="bright", evidence="contrast", **options)


def drawn_centres(ax):
    outlines = [each for each in ax.collections if isinstance(each, PolyCollection)][-1]
    return np.array([path.vertices[:-1].mean(axis=0) for path in outlines.get_paths()])


def scale_bar(ax):
    """Its label, and its length in image pixels."""
    (bar,) = ax.artists
    return bar.txt_label.get_text(), bar.size_bar.get_children()[0].get_width()


def test_plot_comes_with_a_plain_import_that_does_not_wait_for_it():
    code = "import sys, geoppd; assert 'matplotlib' not in sys.modules; geoppd.plot.objects"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("options", [{}, {"crs": "EPSG:4326", "geometry": "ellipse"}])
def test_ellipses_lie_on_their_objects(tmp_path, ax, options):
    image = write(tmp_path / "a.tif", spots(), UTM @ Affine.rotation(30))
    detect(image, output=tmp_path / "a.gpkg", **options)
    geoppd.plot.objects(tmp_path / "a.gpkg", ax=ax)
    assert drawn_centres(ax) == pytest.approx(np.array(CENTRES), abs=0.6)
    assert ax.images[0].get_extent() == [0, 120, 80, 0]


def test_a_moved_object_is_drawn_where_it_is_now(tmp_path, ax):
    objects = detect(write(tmp_path / "a.tif", spots()))
    objects.geometry = objects.translate(1, -0.5)
    geoppd.plot.objects(objects, ax=ax)
    assert drawn_centres(ax) == pytest.approx(np.add(CENTRES, (10, 5)), abs=0.6)


@pytest.mark.parametrize("turn", [0, 90, 200])
def test_the_north_arrow_turns_with_the_image(tmp_path, ax, turn):
    image = write(
        tmp_path / "a.tif", spots(), Affine(0.1, 0, 500_000, 0, -0.1, 4_810_000) @ Affine.rotation(turn)
    )
    geoppd.plot.objects(detect(image), ax=ax)
    right, up = np.subtract(ax.texts[1].xyann, ax.texts[0].xyann)
    east, north = Affine.scale(1, -1) @ Affine.rotation(turn) @ (right, -up)
    assert north > 100 * abs(east)


def test_degrees_are_drawn_to_scale(tmp_path, ax):
    geoppd.plot.image(
        write(tmp_path / "a.tif", spots(), Affine(1e-6, 0, 10, 0, -1e-6, 60), "EPSG:4326"), ax=ax
    )
    assert ax.get_aspect() == pytest.approx(2, rel=0.01)
    assert scale_bar(ax) == ("1 m", pytest.approx(1 / 0.0558, rel=0.01))


def test_an_array_has_a_scale_in_pixels_and_no_north(ax):
    geoppd.plot.objects(detect(spots()), image=spots(), ax=ax)
    assert scale_bar(ax) == ("20 px", 20)
    assert not ax.texts


def test_a_closeup_stays_inside_the_image(ax):
    geoppd.plot.image(spots(), centre=(115, 5), side=40, ax=ax)
    assert (ax.get_xlim(), ax.get_ylim()) == ((80, 120), (40, 0))
    with pytest.raises(geoppd.SettingError, match="side"):
        geoppd.plot.image(spots(), centre=(5, 5), ax=ax)


def test_names_are_not_taken_for_mathematics(tmp_path, ax):
    name = r"$\frac{$"
    shape = shapely.box(630_000, 4_809_992, 630_012, 4_810_000)
    zones = geopandas.GeoDataFrame({"name": [name]}, geometry=[shape], crs=32631)
    detect(write(tmp_path / "a.tif", spots()), zones=zones, output=tmp_path / "a.gpkg")
    geoppd.plot.objects(tmp_path / "a.gpkg", ax=ax)
    counts = pandas.DataFrame(
        {"site": "a", "zone": name, "date": ["2024-01-01", "2025-01-01"], "count": [3, 5]}
    )
    trend = geoppd.plot.trends(counts, ax=ax.figure.add_subplot(222))
    ax.figure.savefig(tmp_path / "a.png")
    assert ax.texts[0].get_text() == trend.get_legend().get_texts()[0].get_text() == name


@pytest.mark.parametrize("count", [3, 0])
def test_charts_and_density_hold_every_object(count):
    objects = detect(spots()).head(count)
    sizes, scores, density = Figure().subplots(3)
    assert sum(bar.get_height() for bar in geoppd.plot.sizes(objects, ax=sizes).patches) == 2 * count
    assert geoppd.plot.scores(objects, ax=scores).patches[0].get_data().values.sum() == count
    assert (geoppd.plot.density(objects, ax=density).images[0].get_array() > 0).sum() == count


def test_a_picture_comes_from_overviews_where_they_are_fine_enough(tmp_path):
    values = np.full((3, 512, 1024), 50, np.uint8)
    values[..., 768:] = 150
    path = write(tmp_path / "a.tif", values, tiled=True)
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([4, 8])
        dataset.write(values + 50)  # So that the two can be told apart.
    with open_raster(path) as raster:
        coarse, fine = (picture(raster, Window(1, 513, 511, 1023), (side, side)) for side in (100, 200))
    assert coarse[50, [0, 47, 53, 99], 0].tolist() == [50, 50, 150, 150]
    assert fine[50, [0, 95, 105, 199], 0].tolist() == [100, 100, 200, 200]


@pytest.mark.parametrize("tiled", [True, False])
def test_a_picture_without_overviews_never_holds_the_image(tmp_path, tiled):
    values = np.full((1, 8192, 8192), 90, np.uint8)
    with open_raster(write(tmp_path / "a.tif", values, tiled=tiled, compress="packbits")) as raster:
        picture(raster, Window(0, 0, 64, 64), (8, 8))  # Loads the kernels, and looks for a collar.
        tracemalloc.start()
        try:
            small = picture(raster, raster.grid.window, (200, 200))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (small == 90).all()
    assert peak < values.nbytes / 8
