import functools
import http.server
import pickle
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from raster.images import (
    NOWHERE,
    TILES,
    UTM,
    ground,
    outside_of_survey,
    read_all,
    with_alpha,
    write,
    write_mosaic,
)
from rasterio.env import get_gdal_config
from rasterio.vrt import WarpedVRT

from geoppd import InputError, SettingError
from geoppd.base.window import Window
from geoppd.raster import open_raster
from geoppd.raster.files import FileSource

LARGE = (1100, 1200)  # Too large to be decoded in one piece.


@pytest.fixture
def decoded_rows(monkeypatch):
    """The windows that reach GDAL, in order."""
    windows, read = [], FileSource.read
    monkeypatch.setattr(FileSource, "read", lambda self, window: windows.append(window) or read(self, window))
    return windows


def chunks(raster, rows, columns):
    return [cell.intersection(raster.grid.window) for cell in raster.grid.window.cells(rows, columns)]


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    hidden = outside_of_survey((200, 240))
    stored = with_alpha(ground(), hidden)
    path = write(tmp_path / "a.tif", stored)
    with (
        rasterio.open(path) as dataset,
        WarpedVRT(dataset) as warped,
        rasterio.MemoryFile(path.read_bytes()) as memory,
        memory.open() as in_memory,
        rioxarray.open_rasterio(path) as lazy,
        rioxarray.open_rasterio(path, chunks={"x": 100, "y": 64}) as chunked,
    ):
        placed = [
            path,
            str(path),
            dataset,
            warped,
            memory,
            in_memory,
            lazy,
            chunked,
            lazy.transpose("x", "band", "y"),
        ]
        for source in [*placed, stored, stored.transpose(1, 2, 0)]:
            with open_raster(source) as raster, pickle.loads(pickle.dumps(raster)) as copy:
                for values, valid in (raster.read(raster.grid.window), copy.read(raster.grid.window)):
                    assert np.array_equal(valid, ~hidden)
                    assert np.array_equal(values[:, valid], ground()[:, valid])
                    assert values.flags.c_contiguous and values.flags.writeable
                assert [band.name for band in raster.bands] == ["red", "green", "blue"]
                if not isinstance(source, np.ndarray):
                    assert (raster.grid.transform, raster.grid.crs) == (UTM["transform"], UTM["crs"])
        assert not dataset.closed


def test_an_overview_opened_by_the_caller_is_what_is_read(tmp_path):
    path = write(tmp_path / "a.tif", ground())
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as overview:
        assert np.array_equal(read_all(overview)[0], overview.read())


@pytest.mark.parametrize(("stored", "working"), [(">u2", "uint16"), (bool, "uint8"), ("float16", "float32")])
def test_unusual_array_types_become_ones_that_kernels_take(stored, working):
    array = ground()[0].astype(stored)
    values, _ = read_all(array)
    assert values.dtype == np.dtype(working)
    assert np.array_equal(values[0], array)


def test_a_dask_array_is_computed_only_where_it_is_read():
    import dask.array

    computed = []
    lazy = dask.array.from_array(ground(2000, 2000, 1)[0], chunks=400)
    lazy = lazy.map_blocks(
        lambda block: computed.append(block.shape) or block, meta=np.empty((0, 0), np.uint8)
    )
    with open_raster(xarray.DataArray(lazy, dims=("y", "x"))) as raster:
        assert np.array_equal(
            raster.read(Window(500, 500, 600, 600)).values, ground(2000, 2000, 1)[:, 500:600, 500:600]
        )
    assert len(computed) == 1 + 8  # Of 25: the one read, and those probed for a collar.


def test_band_names_come_from_descriptions_tags_and_convention(tmp_path):
    def names(count, **options):
        with open_raster(
            write(tmp_path / "a.tif", ground(bands=count).astype("uint16"), **options)
        ) as raster:
            return [band.name for band in raster.bands]

    assert names(1) == ["grey"]
    assert names(4) == ["red", "green", "blue", "nir"]
    assert names(4, tags=["blue", "green", "red", "undefined"]) == ["blue", "green", "red", "nir"]
    described = ["Blue", "Green", "Red", "Red edge", "Near-Infrared", None]
    assert names(6, descriptions=described) == ["blue", "green", "red", "rededge", "nir", "band 6"]


def test_bands_are_chosen_by_number_or_name():
    raster = open_raster(with_alpha(ground(), outside_of_survey((200, 240))))
    assert raster.band_indexes([3, " Green ", "1"]) == [2, 1, 0]
    assert raster.band_indexes(["band 2", "B"]) == [1, 2]
    for wanted in ([4], [0], ["-1"], ["nir"], []):
        with pytest.raises(SettingError, match=r"Choose from 1 \(red\), 2 \(green\), 3 \(blue\)"):
            raster.band_indexes(wanted)
    with pytest.raises(SettingError, match="twice"):
        raster.band_indexes([1, "red"])


LAYOUTS = {
    "tiles.tif": TILES,
    "rows.tif": {"blockysize": 1, "compress": "lzw"},
    "planes.tif": {"interleave": "band"},
    "photo.png": {"driver": "PNG", "zlevel": 1},
}


@pytest.mark.parametrize("name", [*LAYOUTS, "mosaic.vrt"])
def test_threads_read_in_any_order(tmp_path, name):
    stored = ground(*LARGE)
    path = (
        write(tmp_path / name, stored, **LAYOUTS[name])
        if name in LAYOUTS
        else write_mosaic(tmp_path / name, stored)
    )
    cache_size = get_gdal_config("GDAL_CACHEMAX")
    with open_raster(path) as raster, ThreadPoolExecutor(4) as pool:
        assert (raster.block_shape[1] == LARGE[1]) == (name != "tiles.tif")
        windows = chunks(raster, 200, 700)[::-1]
        for window, (values, valid) in zip(windows, pool.map(raster.read, windows), strict=True):
            assert valid is None
            assert np.array_equal(values, stored[:, *window.slices_in(raster.grid.window)])
        assert len(pickle.dumps(raster)) < 10_000
    assert get_gdal_config("GDAL_CACHEMAX") == cache_size


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "one strip", "mosaic"])
def test_files_that_decode_from_the_top_are_decoded_once(tmp_path, decoded_rows, kind):
    stored = ground(2100, 600)
    if kind == "mosaic":
        path = write_mosaic(tmp_path / "a.vrt", stored, ".jpg", driver="JPEG")
    else:
        options = {"blockysize": 2100, "compress": "lzw"} if kind == "one strip" else {"driver": kind}
        path = write(tmp_path / "a", stored, **options)
    with open_raster(path) as raster, ThreadPoolExecutor(2) as pool:
        decoded_rows.clear()
        list(pool.map(raster.read, chunks(raster, 100, 600)[::-1]))
    assert [window.top for window in decoded_rows] == [0] + [window.bottom for window in decoded_rows[:-1]]


@pytest.mark.parametrize("columns", [60_000, 1024])
def test_wide_strips_with_a_collar_are_decoded_once(tmp_path, decoded_rows, columns):
    stored = ground(192, 60_000, 1)
    stored[:, :, :5000] = 0
    with (
        open_raster(write(tmp_path / "a.tif", stored, blockysize=1)) as raster,
        ThreadPoolExecutor(1) as pool,
    ):
        hidden = sum(
            0 if valid is None else (~valid).sum()
            for _, valid in pool.map(raster.read, chunks(raster, 16, columns))
        )
    assert hidden == 192 * 5000
    assert sum(window.height for window in decoded_rows) == 192


def test_valid_chunks_decode_no_neighbours(tmp_path, decoded_rows):
    with open_raster(write(tmp_path / "a.tif", ground(2048, 2048), nodata=0, **TILES)) as raster:
        assert decoded_rows == []
        for window in chunks(raster, 256, 512):
            raster.read(window)
    assert set(Counter(cell for window in decoded_rows for cell in window.cells(256, 256)).values()) == {1}


def test_files_lists_sidecars_and_the_sources_of_nested_mosaics(tmp_path):
    write_mosaic(tmp_path / "inner.vrt", ground())
    outer = tmp_path / "outer.vrt"
    outer.write_text(
        '<VRTDataset rasterXSize="240" rasterYSize="200"><VRTRasterBand dataType="Byte" band="1">'
        '<SimpleSource><SourceFilename relativeToVRT="1">inner.vrt</SourceFilename></SimpleSource>'
        "</VRTRasterBand></VRTDataset>"
    )
    with open_raster(outer) as raster:
        assert set(raster.files) == set(tmp_path.iterdir())


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    write(tmp_path / "é a!#.png", ground(), driver="PNG", **NOWHERE)
    monkeypatch.chdir(tmp_path)
    with open_raster("é a!#.png") as raster:
        raster.close()
        monkeypatch.chdir("/")
        assert np.array_equal(raster.read(raster.grid.window).values, ground())


class RangeHandler(http.server.BaseHTTPRequestHandler):
    def __init__(self, content, sent, *args):
        self.content, self.sent = content, sent
        super().__init__(*args)

    def do_HEAD(self):
        self.send_response(200 if self.path == "/a.tif?token=12" else 404)
        self.send_header("Content-Length", len(self.content))
        self.end_headers()

    def do_GET(self):
        if self.path != "/a.tif?token=12":
            return self.send_error(404)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = self.content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(self.content)}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.sent.append(len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_url_is_read_by_range_and_named_without_its_token(tmp_path, monkeypatch):
    stored = ground(3000, 3000, 1)
    content, sent = write(tmp_path / "a.tif", stored, **TILES).read_bytes(), []
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(RangeHandler, content, sent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # GDAL holds the GIL in some calls, which would starve a server in the same process.
        script = (
            "import sys; from geoppd.raster import open_raster; from geoppd.base.window import Window\n"
            "raster = open_raster(sys.argv[1] + '?token=12')\n"
            "values, _ = raster.read(Window(512, 512, 768, 768))\n"
            "print(values.sum(), 'xarray' in sys.modules, raster.name, raster.path)"
        )
        url = f"http://127.0.0.1:{server.server_port}/a.tif"
        printed = subprocess.check_output([sys.executable, "-c", script, url], text=True, timeout=60)
        server.shutdown()
    assert printed.split() == [str(stored[:, 512:768, 512:768].sum()), "False", url, url]
    assert sum(sent) < len(content) / 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros(5), r"shape \(5,\)"),
        (np.zeros((2, 3, 40, 40)), "Give one image"),
        (np.zeros((0, 40)), "empty"),
        (np.zeros((40, 40), complex), "complex128"),
        (np.full((40, 40), "a"), "Convert them"),
        ([[1, 2], [3, 4]], "list is not an image"),
        (xarray.DataArray(np.ones((2, 3)), coords={"y": [0, 1], "x": [0, 0.1, 9]}), "evenly spaced"),
    ],
)
def test_what_is_not_an_image_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        open_raster(source)
