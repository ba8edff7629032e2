import json
import re
import socket
import subprocess
import sys
import threading
import warnings
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
import rasterio.shutil
from click.testing import CliRunner
from distributed import Client
from survey.colonies import FLAGS, OPTIONS, colony, polygons, wait_for

import geoppd
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.raster.files import FileSource
from geoppd.tiling.workers import open_scheduler
from geoppd.vector.result import read_result
from geoppd_cli.main import main

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return colony(tmp_path_factory.mktemp("images") / "colony.tif", 600, 600, 2500, cover=1, collar=True)


@pytest.fixture(scope="module")
def threaded(image):
    return geoppd.detect(image, scheduler="threads", **OPTIONS)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, threaded):
    """A scheduler and two workers, each a process, in a folder other than the tests'."""
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", "file.json", *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0")
        workers = [
            dask("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".") for _ in range(2)
        ]
        wait_for((folder / "file.json").exists, scheduler)
        client = stack.enter_context(Client(scheduler_file=folder / "file.json", set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=client.scheduler.address, client=client, workers=workers)


@pytest.fixture
def no_pixels_here(monkeypatch, threaded):
    monkeypatch.setattr(FileSource, "read", lambda *_: pytest.fail("The client read pixels."))


@pytest.fixture
def served(image, tmp_path):
    """The URL of the image as a COG, and the length of each reply."""
    rasterio.shutil.copy(image, tmp_path / "cog.tif", driver="COG", blocksize=256, compress="DEFLATE")
    content, replies = (tmp_path / "cog.tif").read_bytes(), []

    class Ranges(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if not self.path.endswith("/cog.tif"):
                self.send_error(404)
                return b""
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            first, last = (
                (int(asked[1]), min(int(asked[2]), len(content) - 1)) if asked else (0, len(content) - 1)
            )
            self.send_response(206 if asked else 200)
            if asked:
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.send_header("ETag", '"1"')
            self.end_headers()
            return content[first : last + 1]

        def do_GET(self):
            body = self.do_HEAD()
            replies.append(len(body) / len(content))
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/cog.tif", replies
        server.shutdown()


def test_the_command_on_a_cluster(cluster, image, threaded, tmp_path, no_pixels_here, monkeypatch):
    monkeypatch.chdir(image.parent)
    arguments = ["detect", image.name, "-o", str(tmp_path / "birds.parquet"), *FLAGS, "--tile-size", "128"]
    outcome = CliRunner().invoke(main, [*arguments, "--scheduler", cluster.address, "--json"])
    assert json.loads(outcome.stdout)["energy"] == threaded.attrs["geoppd"]["summary"]["energy"]
    assert read_result(tmp_path / "birds.parquet").objects.equals(threaded)
    assert all(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_an_active_client_is_used(cluster, image, monkeypatch):
    options = {"size": OPTIONS["size"], "zones": polygons(image, [(50, 50, 400, 300)])}
    expected = geoppd.detect(image, **options)
    monkeypatch.setattr(FileSource, "read", lambda *_: pytest.fail("The client read pixels."))
    with Client(cluster.address):
        assert geoppd.detect(image, **options).equals(expected)
        with pytest.raises(InputError, match="does not exist"):
            geoppd.detect(image.with_name("gone.tif"), **options)


def test_a_worker_keeps_the_job_between_tasks(cluster):
    seen = []
    with open_scheduler(scheduler=cluster.client) as scheduler:
        lengths = list(scheduler.map(lambda item: seen.append(item) or len(seen), range(20)))
    assert max(lengths) >= 10


def test_a_cog_is_read_by_range(cluster, served, threaded, tmp_path):
    url, replies = served
    (tmp_path / "list.csv").write_text(f"image\n{url}\n")
    runs = [
        geoppd.batch(tmp_path / "list.csv", tmp_path / "results", scheduler=cluster.address, **OPTIONS)
        for _ in range(2)
    ]
    assert [table.attrs["geoppd"]["run"] for table in runs] == [1, 0]
    assert read_result(tmp_path / "results/cog.gpkg").objects.equals(threaded)
    assert 0 < max(replies) < 1


def test_a_workers_warning_and_error_reach_the_client(cluster, image, tmp_path):
    with open_scheduler(None, cluster.client) as pool, pytest.warns(GeoppdWarning, match="Look here"):
        pool.call(warnings.warn, "Look here", GeoppdWarning)
    (tmp_path / "cut.tif").write_bytes(image.read_bytes()[: image.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        geoppd.detect(tmp_path / "cut.tif", scheduler=cluster.client, **OPTIONS)


def test_nothing_at_the_address(image, monkeypatch):
    monkeypatch.setattr("geoppd.tiling.cluster._CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed, pytest.raises(SettingError, match="No Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        geoppd.detect(image, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}", **OPTIONS)


def test_a_worker_killed_part_way(cluster, image, threaded):
    """This comes last, since it leaves one worker."""

    def kill(share, count):
        if share > 0.2:
            cluster.workers[0].kill()

    found = geoppd.detect(image, scheduler=cluster.address, tile_size=64, progress=kill, **OPTIONS)
    assert found.equals(threaded)
    assert len(cluster.client.nthreads()) == 1
