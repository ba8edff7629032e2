"""Faults that show on Windows. Those that need Windows itself also run under `tests/wine.sh`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from survey.colonies import OPTIONS, colony
from vector.samples import UTM, objects, snapshot, write

import geoppd
from geoppd import GeoppdError, OutputError
from geoppd.base import destination
from geoppd.base.destination import check_destination, staged
from geoppd.base.digests import stamp
from geoppd.vector.result import read_result
from geoppd.vector.writer import LayerWriter

on_windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


def open_writer(path):
    return LayerWriter(path, crs=UTM, geometry_type="Point", overwrite=True)


@pytest.mark.parametrize("name", ["a?b.gpkg", "a:b.csv", "aux.shp", "a|b.parquet"])
def test_a_name_that_windows_forbids_is_refused_before_the_work(tmp_path, monkeypatch, name):
    monkeypatch.setattr(destination, "_IS_WINDOWS", True)
    with pytest.raises(OutputError, match="Windows allows no file called"):
        open_writer(f"{tmp_path}/{name}")
    assert snapshot(tmp_path) == {}


def test_a_name_with_no_room_for_its_sidecar_is_refused_before_the_work(tmp_path):
    with pytest.raises(OutputError, match="Cannot write"):
        open_writer(tmp_path / ("a" * 248 + ".csv"))


@on_windows
@pytest.mark.parametrize(("name", "held"), [("a.csv", "a.csv"), ("a.gpkg", "a.gpkg"), ("a.shp", "a.dbf")])
def test_an_output_that_is_held_open_is_refused_before_the_work(tmp_path, name, held):
    path = write(tmp_path / name, objects(2))
    with (tmp_path / held).open("rb"), pytest.raises(OutputError, match=f"{held} is open in another program"):
        open_writer(path)
    assert len(read_result(write(path, objects(3), overwrite=True)).objects) == 3


@on_windows
def test_a_geopackage_on_a_share():
    if not (share := os.environ.get("GEOPPD_TEST_SHARE")):
        pytest.skip(r"set GEOPPD_TEST_SHARE to a folder such as \\server\share")
    path = Path(share, "geoppd test.gpkg")
    for count in (2, 3):
        result = read_result(write(path, objects(count), overwrite=True))
        assert len(result.objects) == count and result.record is not None
    for file in (path, path.with_suffix(".qml")):
        file.unlink()


def test_a_folder_that_may_not_be_written_is_tried_once(tmp_path, monkeypatch):
    def forbid(path):
        tries.append(path)
        raise PermissionError(13, "")

    tries = []
    monkeypatch.setattr(Path, "mkdir", forbid)
    with pytest.raises(OutputError, match="Permission denied"):
        check_destination(tmp_path / "a.csv", overwrite=False)
    assert len(tries) == 1


def test_staging_is_as_open_as_any_folder(tmp_path):
    """On Windows, a file keeps the permissions of the folder that it was made in."""
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "a.csv") as temporary:
        temporary.touch()
        assert temporary.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_file_keeps_a_last_byte_that_is_ctrl_z(tmp_path):
    with staged(tmp_path / "a.fgb") as temporary:
        temporary.write_bytes(b"rows\x1a")
    assert (tmp_path / "a.fgb").read_bytes() == b"rows\x1a"


def test_a_change_shows_though_the_time_of_modification_is_put_back(tmp_path):
    (path := tmp_path / "a.tif").write_bytes(b"a")
    status, before = path.stat(), stamp(path)
    assert stamp(path) == before
    time.sleep(0.05)  # A file's clock ticks coarsely.
    path.write_bytes(b"b")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stamp(path) != before


def test_our_style_is_renewed_whatever_its_line_endings(tmp_path):
    style = write(tmp_path / "a.shp", objects(1)).with_suffix(".qml")
    assert b"\r" not in style.read_bytes()
    style.write_bytes(style.read_bytes().replace(b"\n", b"\r\n"))
    write(tmp_path / "a.shp", objects(1, "Polygon"), geometry_type="Polygon", overwrite=True)
    assert b"SimpleFill" in style.read_bytes()


def test_any_name_goes_through_a_pipe(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"image_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]))
    command = [
        sys.executable,
        "-c",
        "from geoppd_cli.main import main; main()",
        "select",
        "a.json",
        "-o",
        "Ōtago.gpkg",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert "Ōtago.gpkg" in done.stdout.decode()


def test_a_missing_runtime_is_explained(tmp_path):
    def fail(*_):
        raise ImportError("DLL load failed while importing onnxruntime_pybind11_state: Not found.")

    with pytest.raises(GeoppdError, match=r"onnxruntime.*Visual C\+\+"):
        geoppd.detect(colony(tmp_path / "a.tif"), progress=fail, **OPTIONS)
