import logging
import pickle
import subprocess
import sys
import traceback
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from click.testing import CliRunner
from raster.images import TILES, ground, read_all, write

from geoppd.base.errors import GeoppdWarning, InputError
from geoppd.base.file_names import without_secrets
from geoppd.detection.fingerprints import image_digest
from geoppd.raster import gdal, open_raster
from geoppd_cli.main import main

STORED = ground(600, 600, 1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("web") / "a.tif", STORED, **TILES)
    command = [sys.executable, Path(__file__).with_name("web_server.py"), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(gdal._WEB_SETTINGS, "GDAL_HTTP_RETRY_DELAY", 0.01)
    monkeypatch.setitem(gdal._WEB_SETTINGS, "GDAL_HTTP_LOW_SPEED_TIME", 1)


@pytest.mark.parametrize("fault", ["busy", "cut", "stalled"])
def test_a_read_outlasts_a_passing_fault(site, fault):
    assert np.array_equal(read_all(f"http://{site}/{fault}.tif?sig=SECRET")[0], STORED)


@pytest.mark.parametrize("name", ["dead.tif?sig=SECRET", "missing.png?sig=SECRET"])
def test_a_lasting_fault_is_told_without_the_secrets(site, name, caplog):
    url = f"http://ann:SECRET@{site}/{name}"
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError, match="cannot be fetched") as caught:
        read_all(url)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_signed_link_has_a_fingerprint_that_outlasts_its_signature(site):
    digests = set()
    for url in ("http://{}/a.tif?sig=SECRET1", "http://{}/a.tif?sig=SECRET2", "http://ann:SECRET@{}/a.tif"):
        with open_raster(url.format(site)) as raster:
            digests.add(image_digest(raster, by_content=False))
            assert "SECRET" not in repr(raster.header)
    assert len(digests) == 1
    assert None not in digests


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:S/E#C@R@example.org:81/a.tif?x=S'E)C&y=1", "https://example.org:81/a.tif"),
        ("'https://SECRET@example.org/a?SECRET' and s3://b/c#t=S.", "'https://example.org/a' and s3://b/c."),
        (str(PureWindowsPath("https://ann:S@example.org/a.tif?t=S")), r"https:\example.org\a.tif"),
        (
            "/vsicurl?cookie=S&url=https%3A%2F%2Fexample.org%2Fa%3Ft%3DS&proxy=S",
            "/vsicurl/https://example.org/a",
        ),
        ("https://example.org:81/a@2x.tif", "https://example.org:81/a@2x.tif"),
        (
            r"Is it \\?\C:\a=b.tif or a?.tif, ann@example.org?",
            r"Is it \\?\C:\a=b.tif or a?.tif, ann@example.org?",
        ),
    ],
)
def test_secrets_leave_any_text_and_every_error(text, shown):
    assert without_secrets(text) == shown
    for kind in (InputError, GeoppdWarning):
        assert pickle.loads(pickle.dumps(kind(text))).args == (shown,)


def test_a_mistyped_command_shows_no_secret():
    said = CliRunner().invoke(main, ["info", "a.tif", "http://ann:SECRET@127.0.0.1/a.tif?t=SECRET"]).output
    assert "http://127.0.0.1/a.tif" in said
    assert "SECRET" not in said


def test_a_truncated_file_can_be_sent_to_a_worker_and_fails_there(tmp_path):
    path = write(tmp_path / "a.tif", ground(1100, 1100), **TILES)
    path.write_bytes(path.read_bytes()[:2_000_000])
    with open_raster(path) as raster:
        copy = pickle.loads(pickle.dumps(raster))
    with pytest.raises(InputError, match="truncated"):
        copy.read(copy.grid.window)
