import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_all_that_it_needs_and_runs_with_nowhere_to_cache(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"geoppd", "geoppd_cli"}
    assert list(site.glob("geoppd/reporting/templates/*.html"))
    assert list(site.glob("*.dist-info/licenses/NOTICE"))

    # Permissions do not stop root, but a file in the place of each cache folder does.
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), wheel) | {"PYTHONPATH": str(site)}
    script = f"import geoppd, geoppd_cli.main as cli; assert {str(site)!r} in geoppd.__file__; cli.main()"
    arguments = [ROOT / "sample_data/colony.tif", "-o", "birds.shp", "--size", "30cm", "80cm", "--json"]
    run = subprocess.run(
        [sys.executable, "-c", script, "detect", *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    assert "Compiling" in run.stderr
    assert abs(json.loads(run.stdout)["count"] - 1200) <= 6
    assert not list(site.rglob("*.nbi"))


def test_importing_geoppd_prepares_for_rasterio_and_onnx_runtime():
    script = "import os, geoppd, rasterio; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"
