"""A path means the file that it names, whatever it would mean as an address."""

from pathlib import Path

import pytest
from survey.colonies import OPTIONS, colony
from vector.samples import objects, snapshot, write

import geoppd
from geoppd import InputError, OutputError
from geoppd.vector.formats import FORMATS
from geoppd.vector.layers import list_layers
from geoppd.vector.result import read_result
from geoppd.vector.writer import LayerWriter

STEMS = ["final!a", "Wow!/a", "a;b", "x;y/a", "a?b#c%20", "d.zip/a", "d.zip!a", "zip:a", "file:d/a", "site:1"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_layers_are_written_and_read_where_they_are_named(suffix):
    neighbour = write(Path(f"a{suffix}"), objects(2))
    before = snapshot(Path())
    for count, stem in enumerate(STEMS, 3):
        path = Path(stem + suffix)
        path.parent.mkdir(exist_ok=True)
        result = read_result(write(path, objects(count)))
        assert (len(result.objects), result.record["version"]) == (count, "0.1.0")
        assert result.objects.crs is not None
    assert before.items() <= snapshot(Path()).items()
    assert len(read_result(neighbour).objects) == 2


def test_other_layers_stay():
    path = write(Path("a!b.gpkg"), objects(2), layer="mine")
    write(path, objects(3), overwrite=True)
    assert set(list_layers(path)) == {"mine", "objects"}


def test_without_links_such_a_path_is_refused_before_the_work(monkeypatch):
    def forbid(*_, **__):
        raise PermissionError

    path = write(Path("a!b.gpkg"), objects(2))
    monkeypatch.setattr(Path, "symlink_to", forbid)
    with pytest.raises(InputError, match="rename it"):
        read_result(path)
    with (
        pytest.raises(OutputError, match="rename it"),
        LayerWriter("c!d.shp", crs=None, geometry_type="Point"),
    ):
        pass
    assert list(Path().glob(".*")) == []


def test_images_batches_and_density_maps():
    count = len(geoppd.detect(colony(Path("a.tif")), **OPTIONS))
    image = colony(Path("zip:d!;?#/zip:b!a;c?#.tif"))
    summary = geoppd.batch(image.parent, "Wow!", format="shp", **OPTIONS)
    assert summary["count"].tolist() == [count]
    geoppd.report(Path("Wow!", summary["output"][0]), "page.html", density=image.with_stem("zip:e!a"))
    assert geoppd.info(image.with_stem("zip:e!a"))["width"] < 128
