"""The plugin, installed from its zip in a QGIS with no screen. Each scenario of inside/ is a test.

To try another QGIS than Debian's, give its Python in QGIS_PYTHON.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import geopandas
import matplotlib
import pandas
import pytest
import rasterio

import geoppd

ROOT = Path(__file__).parents[2]
INSIDE = Path(__file__).with_name("inside")
SCENARIOS = re.findall(r"^def ([a-z]\w+)\(qgis\)", (INSIDE / "scenarios.py").read_text("utf-8"), re.MULTILINE)
# The name "qgis" would not tell, since this repository has a folder of that name.
needs_qgis = pytest.mark.needs(os.environ.get("QGIS_PYTHON", "/usr/lib/python3/dist-packages/qgis/core"))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    command = [sys.executable, ROOT / "qgis/build.py", tmp_path_factory.mktemp("dist")]
    return Path(subprocess.check_output(command, text=True).strip())


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """An image, its truth, a result, and a command that runs this checkout."""
    folder = tmp_path_factory.mktemp("survey")
    geoppd.simulate(image := folder / "cape.tif", width=320, height=256, count=200)
    truth = pandas.read_csv(folder / "cape.csv")
    with rasterio.open(image) as dataset:
        points = geopandas.points_from_xy(*(dataset.transform @ (truth["x"], truth["y"])), crs=dataset.crs)
    geopandas.GeoDataFrame(geometry=points).to_file(folder / "truth.fgb")
    geopandas.GeoSeries(points).buffer(1).head(1).to_file(folder / "zones.gpkg")
    geoppd.detect(image, size=("30cm", "80cm"), output=folder / "nests.gpkg")
    (folder / "geoppd").write_text(
        f"#!{sys.executable}\nimport sys\nsys.path[:0] = {[str(ROOT), str(ROOT / 'cli')]}\n"
        "from geoppd_cli.main import main\nmain()\n"
    )
    (folder / "geoppd").chmod(0o755)
    return folder


def test_the_zip_has_one_folder_and_the_version_of_geoppd(archive):
    with zipfile.ZipFile(archive) as plugin:
        assert {name.partition("/")[0] for name in plugin.namelist()} == {"geoppd_qgis"}
        assert f"\nversion={geoppd.__version__}\n" in plugin.read("geoppd_qgis/metadata.txt").decode()


@needs_qgis
@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=[pytest.mark.needs("page")] * ("page" in name)) for name in SCENARIOS],
)
def test_in_qgis(scenario, archive, survey, tmp_path):
    folder = shutil.copytree(survey, tmp_path / "Ōtago's $HOME; 50% #1")
    shutil.unpack_archive(archive, tmp_path / "plugins")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment |= dict.fromkeys(("HOME", "TMPDIR", "XDG_RUNTIME_DIR"), str(tmp_path))
    environment |= {"QT_QPA_PLATFORM": "offscreen", "PATH": str(tmp_path / "bin")}
    environment["MPLCONFIGDIR"] = matplotlib.get_cachedir()
    python = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
    command = [python, "-B", INSIDE / "main.py", tmp_path / "plugins", scenario]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    if not run.stdout.endswith("passed\n"):
        pytest.fail(f"Status {run.returncode}\n{run.stdout}{run.stderr}", pytrace=False)
