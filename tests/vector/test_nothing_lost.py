"""Output appears whole or not at all, and replaces nothing that it should not."""

import errno
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import rasterio
from vector.samples import RECORD, TYPED_RECORD, UTM, objects, snapshot, write

from geoppd import OutputError
from geoppd.base.destination import check_destination, staged
from geoppd.vector import writer
from geoppd.vector.formats import FORMATS
from geoppd.vector.result import read_result
from geoppd.vector.spool import Spool

each_format = pytest.mark.parametrize("suffix", FORMATS)


def open_writer(path, **options):
    return writer.LayerWriter(path, crs=UTM, geometry_type="Point", **options)


@contextmanager
def file_size_limit(size):
    """Writes past `size` fail in this process, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nests.gkpg", r"suffix '.gkpg'. Use one of .gpkg, .shp"),
        ("nests", "suffix ''"),
        ("missing/nests.gpkg", "there is no folder"),
        ("folder.gpkg", "is a folder"),
        ("x" * 300 + ".gpkg", "name too long"),
    ],
)
def test_bad_destination_is_refused_at_once(tmp_path, name, message):
    (tmp_path / "folder.gpkg").mkdir()
    before = snapshot(tmp_path)
    with pytest.raises(OutputError, match=message):
        open_writer(tmp_path / name, overwrite=True)
    assert snapshot(tmp_path) == before


@each_format
def test_nothing_is_replaced_without_overwrite(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", objects(3))
    with pytest.raises(OutputError, match=r"already exists. Add --overwrite"):
        open_writer(path)
    assert len(read_result(write(path, objects(5), overwrite=True)).objects) == 5


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    with open_writer(tmp_path / "a.csv") as layer:
        layer.write(objects(1))
        (tmp_path / "a.csv").write_text("mine")
        with pytest.raises(OutputError, match="already exists"):
            layer.finish(TYPED_RECORD)
    assert snapshot(tmp_path) == {tmp_path / "a.csv": b"mine"}


def test_a_lone_sidecar_is_not_replaced(tmp_path):
    (tmp_path / "a.dbf").write_text("mine")
    with pytest.raises(OutputError, match=r"a\.dbf already exists"):
        open_writer(tmp_path / "a.shp")


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_replaced(tmp_path, link):
    source = path = tmp_path / "labels.csv"
    source.write_text("x,y")
    if link:
        link(path := tmp_path / "other.csv", source)
    with pytest.raises(OutputError, match="is an input"):
        check_destination(path, overwrite=True, inputs=["https://example.invalid/a.tif", source])


def test_shapefile_does_not_take_the_projection_of_its_photo(tmp_path):
    (tmp_path / "photo.prj").write_text("the photo's CRS")
    with pytest.raises(OutputError, match="belongs to the input"):
        open_writer(tmp_path / "photo.shp", overwrite=True, inputs=[tmp_path / "photo.jpg"])


def test_stale_sidecars_go(tmp_path):
    path = write(tmp_path / "a.shp", objects(3))
    (tmp_path / "a.qix").write_text("an index of the old shapes")
    write(path, objects(2, crs=None), overwrite=True)
    assert {file.suffix for file in tmp_path.iterdir()} == {".shp", ".shx", ".dbf", ".cpg", ".json", ".qml"}


@each_format
def test_leaving_without_finish_leaves_nothing(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(writer, "BUFFER_ROWS", 2)
    with open_writer(tmp_path / f"a{suffix}") as layer:
        layer.write(objects(9))
    assert snapshot(tmp_path) == {}


@each_format
def test_ctrl_c_while_writing_keeps_the_old_result(tmp_path, suffix, monkeypatch):
    path = write(tmp_path / f"a{suffix}", objects(3))
    before = snapshot(tmp_path)
    tables = Spool.tables

    def interrupted(spool):
        yield next(tables(spool))
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Spool, "tables", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(path, objects(5), overwrite=True)
    assert snapshot(tmp_path) == before


@each_format
@pytest.mark.parametrize("share", [0.02, 0.3, 0.6, 0.9, 0.99, 0.99999])
def test_full_disk_keeps_the_old_result(tmp_path, suffix, share):
    frame = objects(2000)
    path = write(tmp_path / f"a{suffix}", frame)
    before = snapshot(tmp_path)
    largest = max(map(len, before.values()))
    with pytest.raises(OutputError, match=f"Cannot write .*a{suffix}"), file_size_limit(int(largest * share)):
        write(path, frame, overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(12))
def test_failure_while_moving_a_shapefile_puts_the_old_one_back(tmp_path, monkeypatch, failing_move):
    path = write(tmp_path / "a.shp", objects(3))
    before = snapshot(tmp_path)
    replace, moves = Path.replace, []

    def failing(source, target):
        if tmp_path in (source.parent, target.parent):
            moves.append(source)
            if len(moves) == failing_move + 1:
                raise PermissionError(errno.EACCES, "in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OutputError, match="Permission denied"):
        write(path, objects(5), overwrite=True)
    assert snapshot(tmp_path) == before


def test_staged_file_is_whole_or_absent(tmp_path):
    path = tmp_path / "plot.png"
    with pytest.raises(OutputError, match=r"plot\.png: No space left"), staged(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "")
    assert snapshot(tmp_path) == {}
    with staged(path) as temporary:
        temporary.write_text("whole")
        assert not path.exists()
    assert snapshot(tmp_path) == {path: b"whole"}


@pytest.fixture
def shared_package(tmp_path):
    """A result to which a user has added a layer."""
    path = write(tmp_path / "a.gpkg", objects(3))
    objects(4, "Polygon").to_file(path, layer="a colony")
    return path


def test_users_layers_are_kept_and_objects_stay_first(shared_package):
    for count in (5, 6):
        write(shared_package, objects(count), overwrite=True)
    assert pyogrio.list_layers(shared_package)[0, 0] == "objects"
    assert gpd.read_file(shared_package, layer="a colony").equals(objects(4, "Polygon"))
    assert len(gpd.read_file(shared_package, layer="layer_styles")) == 1
    result = read_result(shared_package)
    assert (len(result.objects), result.record) == (6, RECORD)


def test_users_layers_survive_a_failure(shared_package, tmp_path):
    before = snapshot(tmp_path)
    frame = objects(5000)
    with pytest.raises(OutputError), file_size_limit(shared_package.stat().st_size + 20_000):
        write(shared_package, frame, overwrite=True)
    assert snapshot(tmp_path) == before


def test_users_raster_is_kept(tmp_path):
    path = tmp_path / "a.gpkg"
    pixels = np.full((1, 16, 16), 7, np.uint8)
    place = {"crs": f"EPSG:{UTM}", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 6_000_000)}
    with rasterio.open(
        path, "w", driver="GPKG", width=16, height=16, count=1, dtype="uint8", **place
    ) as image:
        image.write(pixels)
    assert len(read_result(write(path, objects(2), overwrite=True)).objects) == 2
    with rasterio.open(path) as image:
        assert (image.read(1) == 7).all()


def test_package_open_in_another_program_is_refused(shared_package):
    with closing(sqlite3.connect(shared_package)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        editor.execute("CREATE TABLE notes (note TEXT)")
        with pytest.raises(OutputError, match="open in another program"):
            open_writer(shared_package, overwrite=True)


def test_edits_left_in_the_journal_by_a_crash_are_kept(shared_package, tmp_path):
    crashed = tmp_path / "crashed.gpkg"
    with closing(sqlite3.connect(shared_package)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        editor.executescript("CREATE TABLE notes (note TEXT); INSERT INTO notes VALUES ('checked')")
        shutil.copy(shared_package, crashed)
        shutil.copy(f"{shared_package}-wal", f"{crashed}-wal")
    write(crashed, objects(2), overwrite=True)
    with closing(sqlite3.connect(crashed)) as database:
        assert database.execute("SELECT note FROM notes").fetchall() == [("checked",)]
