from types import SimpleNamespace

import pytest
from reporting.pages import AWKWARD_NAMES, SIZE, Page, colony, counted_quadrats, strips

import geoppd


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """A report with everything in it, made in a folder whose name must not show."""
    folder = tmp_path_factory.mktemp("private folder")
    image, result, output = colony(folder / "cape.tif", 300), folder / "nests.gpkg", folder / "nests.html"
    zones = strips(image, AWKWARD_NAMES, folder / "sections.gpkg")
    objects = geoppd.detect(image, size=SIZE, polarity="bright", zones=zones, output=result)
    quadrats = counted_quadrats(result, image, folder / "quadrats.gpkg", quadrats=20, quadrat_size="3m")
    title, density = "</title><b>Cape</b> & $x$", folder / "density.tif"
    written = geoppd.report(result, output, audit=quadrats, density=density, title=title)
    return SimpleNamespace(**locals(), page=Page(output))


@pytest.fixture
def quick(monkeypatch):
    """Fewer and coarser pictures."""
    monkeypatch.setattr("geoppd.reporting.figures._DOUBTFUL", 1)
    monkeypatch.setattr("geoppd.reporting.figures._CROWDING", [1.0])
    monkeypatch.setattr("geoppd.reporting.figures._DPI", 90)
