import signal
import sys

import pytest
from survey.colonies import FLAGS, OPTIONS, colony, start, wait_for

import geoppd
from geoppd.base.errors import InputError
from geoppd.tiling.checkpoint import checkpoint_path
from geoppd.vector.result import read_result

TILED = OPTIONS | {"tile_size": 100}
# The first tiles are saved at once, and a later one never ends.
STUCK = """
import signal, threading
from geoppd.tiling import checkpoint, tiles
signal.signal(signal.SIGINT, signal.default_int_handler)
checkpoint.SAVE_EVERY_S = 0
work = tiles.TileJob.__call__
tiles.TileJob.__call__ = lambda job, tile: work(job, tile) if tile.top < 200 else threading.Event().wait()
"""
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows sends Ctrl-C to consoles only")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return colony(tmp_path_factory.mktemp("resume") / "colony.tif", 400, 400, 1200, cover=1, collar=True)


@pytest.fixture(scope="module")
def unbroken(image, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken") / "birds.gpkg"
    geoppd.detect_to_file(image, output, **TILED)
    return read_result(output)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "birds.gpkg"


def stop_half_way(share, count):
    if share >= 0.5:
        raise KeyboardInterrupt


def interrupt(image, output, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("geoppd.tiling.checkpoint.SAVE_EVERY_S", 0)
        geoppd.detect_to_file(image, output, progress=stop_half_way, **TILED)
    return checkpoint_path(output)


def resume(image, output, unbroken):
    resumed = geoppd.detect_to_file(image, output, **TILED)["resumed_tiles"]
    objects, record, footprint = read_result(output)
    assert objects.equals(unbroken.objects)
    assert footprint == unbroken.footprint
    assert record["summary"]["energy"] == unbroken.record["summary"]["energy"]
    assert not checkpoint_path(output).exists()
    return resumed


@pytest.mark.parametrize(
    ("damage", "tiles"),
    [
        (lambda data: data, 8),
        (lambda data: data[:-5], 7),
        (lambda data: data + bytes(4096), 8),
        (lambda data: data[:-200] + bytes(200), 7),
        (lambda data: data[:30], 0),
    ],
)
def test_whole_tiles_are_used_and_torn_ones_are_not(image, output, unbroken, monkeypatch, damage, tiles):
    checkpoint = interrupt(image, output, monkeypatch)
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert resume(image, output, unbroken) == tiles


def test_a_resumed_run_saves_on_after_a_torn_record(image, output, unbroken, monkeypatch):
    checkpoint = interrupt(image, output, monkeypatch)
    checkpoint.write_bytes(checkpoint.read_bytes()[: checkpoint.stat().st_size // 2])
    interrupt(image, output, monkeypatch)
    assert resume(image, output, unbroken) == 8


def test_other_work_is_not_resumed(image, output, unbroken, monkeypatch):
    checkpoint = interrupt(image, output, monkeypatch)
    saved = checkpoint.read_bytes()
    assert geoppd.detect_to_file(image, output, threshold=0.6, **TILED)["resumed_tiles"] == 0
    output.unlink()
    checkpoint.write_bytes(saved.replace(b"checkpoint 2", b"checkpoint 3"))
    with pytest.raises(InputError, match="newer geoppd"):
        geoppd.detect_to_file(image, output, **TILED)
    checkpoint.write_bytes(saved)
    image.write_bytes(image.read_bytes())
    assert resume(image, output, unbroken) == 0


def test_a_short_run_leaves_nothing(image, output, monkeypatch):
    monkeypatch.setattr("geoppd.tiling.checkpoint.SAVE_EVERY_S", 1e9)
    with pytest.raises(KeyboardInterrupt):
        geoppd.detect_to_file(image, output, progress=stop_half_way, **TILED)
    assert not list(output.parent.iterdir())


def has_a_tile(folder):
    return any(path.stat().st_size > 20_000 for path in folder.rglob("*.geoppd-checkpoint"))


@needs_signals
def test_ctrl_c_waits_for_no_tile_and_leaves_only_the_checkpoint(image, output, unbroken):
    with start("detect", image, "-o", output, *FLAGS, "--tile-size", 100, "-q", prelude=STUCK) as process:
        try:
            wait_for(lambda: has_a_tile(output.parent), process)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "Interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 130
    assert list(output.parent.iterdir()) == [checkpoint_path(output)]
    assert resume(image, output, unbroken) > 0


@pytest.mark.parametrize("is_killed", [pytest.param(False, marks=needs_signals), True])
def test_a_batch_goes_on_inside_an_image(image, tmp_path, unbroken, is_killed):
    with start("batch", image.parent, "-o", tmp_path, *FLAGS, "--tile-size", 100, prelude=STUCK) as process:
        try:
            wait_for(lambda: has_a_tile(tmp_path), process)
            if not is_killed:
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 130
        finally:
            process.kill()
    assert not (tmp_path / "colony.gpkg").exists()
    geoppd.batch(image.parent, tmp_path, **TILED)
    objects, record, _ = read_result(tmp_path / "colony.gpkg")
    assert objects.equals(unbroken.objects)
    assert record["summary"]["resumed_tiles"] > 0
    assert not (tmp_path / ".geoppd/work").exists()
