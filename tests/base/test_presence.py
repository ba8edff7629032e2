import os

import pytest
from labels.scenes import photo

from geoppd import InputError, OutputError
from geoppd.base.destination import check_destination
from geoppd.labels import read_labels
from geoppd.raster import open_raster
from geoppd.raster.georeference import find_prj
from geoppd.vector.result import read_result


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.csv", lambda folder: read_labels(folder)),
        ("a.csv", lambda folder: read_labels(folder / "a.csv")),
        ("a.prj", lambda folder: find_prj(folder / "a.png")),
        ("b.tif", lambda folder: open_raster(folder / "b.tif")),
        ("b.gpkg", lambda folder: read_result(folder / "b.gpkg")),
    ],
)
def test_a_link_into_a_closed_folder_is_neither_dropped_nor_called_missing(tmp_path, monkeypatch, name, read):
    photo(tmp_path / "a.png")
    (tmp_path / name).symlink_to(tmp_path / "closed" / name)
    stat = os.stat

    # Permissions do not stop root.
    def refusing(path, **options):
        if str(path) == str(tmp_path / name) and options.get("follow_symlinks", True):
            raise PermissionError(13, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", refusing)
    with pytest.raises(InputError, match=f"{name}: Permission denied"):
        read(tmp_path)


def test_a_name_that_is_too_long_is_refused_at_once(tmp_path):
    with pytest.raises(OutputError, match="too long"):
        check_destination(tmp_path / f"{'a' * 300}.gpkg", overwrite=False)
