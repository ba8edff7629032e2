import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from raster.images import discs, outside_of_survey, write

import geoppd
from geoppd.raster import open_raster
from geoppd.raster.plane import WorkingGrid
from geoppd.tiling import footprint
from geoppd.vector.result import read_result

SHAPE = (700, 900)
MASKS = {
    "collar": outside_of_survey(SHAPE),
    "strips": (np.indices(SHAPE) % 144 >= 115).any(axis=0),
    "holes": discs(SHAPE, np.random.default_rng(0).integers(0, 700, (20, 2)), 25),
}


def outline(hidden, step, block=(256, 512)):
    grid = WorkingGrid(open_raster(np.where(hidden, np.nan, 5).astype("float32")), [1], step)
    return footprint.union([footprint.valid_ground(grid, cell) for cell in grid.window.cells(*block)])


def holds_all(shape, hidden):
    y, x = np.nonzero(~hidden & (np.indices(hidden.shape).sum(axis=0) % 3 == 0))
    return shape.is_valid and shapely.contains_xy(shape, x + 0.5, y + 0.5).all()


@pytest.mark.parametrize("step", [(1, 1), (0.7, 0.7), (12.5, 9.3)])
@pytest.mark.parametrize("name", MASKS)
def test_the_outline_is_that_of_the_pixels_whatever_the_objects_size(name, step):
    shape = outline(MASKS[name], step, (64, 512))
    assert holds_all(shape, MASKS[name])
    assert shape.area == (~MASKS[name]).sum()


@pytest.mark.parametrize("name", MASKS)
def test_a_large_image_has_fewer_corners_and_nearly_the_same_area(name, monkeypatch):
    monkeypatch.setattr(footprint, "_EXACT_CORNERS", 0)
    shape = outline(MASKS[name], (3, 3))
    assert holds_all(shape, MASKS[name])
    assert shape.area < 1.01 * (~MASKS[name]).sum()
    assert shapely.count_coordinates(shape) < 600


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_speckle_has_a_bounded_outline(share, monkeypatch):
    monkeypatch.setattr(footprint, "_EXACT_CORNERS", 0)
    monkeypatch.setattr(footprint, "_MAX_CORNERS", 400)
    hidden = np.random.default_rng(0).random(SHAPE) < share
    shape = outline(hidden, (2, 2))
    assert holds_all(shape, hidden)
    assert shapely.count_coordinates(shape) <= 400


def test_animals_beside_masked_ground_are_found_and_lie_in_the_footprint(tmp_path):
    rng = np.random.default_rng(0)
    centres = np.array([(y, x) for y in range(57, 700, 144) for x in range(93, 900, 144)])
    image = np.where(discs(SHAPE, centres, 20), 200, 90) + rng.normal(0, 3, SHAPE)
    image[MASKS["strips"]] = image[*centres.T] = np.nan
    path = write(tmp_path / "a.tif", image[np.newaxis].astype("float32"))
    results = []
    for tile_size in (None, 200):
        options = {"size": ("3m", "5m"), "evidence": "contrast", "polarity": "bright", "tile_size": tile_size}
        geoppd.detect_to_file(path, tmp_path / f"{tile_size}.gpkg", **options)
        results.append(read_result(tmp_path / f"{tile_size}.gpkg"))
    objects, record, ground = results[0]
    assert len(objects) == len(centres)
    assert objects.intersects(ground.buffer(0.1)).all()
    assert record["summary"]["area_m2"] == pytest.approx(np.isfinite(image).sum() / 100, rel=1e-3)
    assert ground == results[1].footprint


def test_threads_take_turns_in_rasterios_tracing_which_swaps_the_warning_filters(monkeypatch):
    shapes, inside, together = footprint.features.shapes, [], []

    def watched(*arguments):
        inside.append(None)
        time.sleep(0.02)
        together.append(len(inside))
        yield from shapes(*arguments)
        inside.pop()

    monkeypatch.setattr(footprint.features, "shapes", watched)
    with ThreadPoolExecutor(4) as pool:
        areas = set(pool.map(lambda _: outline(np.eye(8, dtype=bool), (1, 1)).area, range(8)))
    assert areas == {56}
    assert set(together) == {1}
