import shutil

import pytest
from reviewing import SAMPLES, reviewing, stub_page

import geoppd


@pytest.fixture
def page(tmp_path):
    return stub_page(tmp_path)


@pytest.fixture
def image(tmp_path):
    return shutil.copy(SAMPLES / "colony.tif", tmp_path / "colony.tif")


@pytest.fixture(scope="session")
def detected(tmp_path_factory):
    path = tmp_path_factory.mktemp("detected") / "birds.gpkg"
    geoppd.detect(SAMPLES / "colony.tif", output=path, size=("30cm", "80cm"))
    return path


@pytest.fixture
def result(detected, tmp_path):
    return shutil.copy(detected, tmp_path / "birds.gpkg")


@pytest.fixture
def client(result, page):
    """On the counted sample colony."""
    with reviewing(result, page) as client:
        yield client
