"""Where the geoppd command is, and an environment in which it finds its own libraries and not QGIS's."""

from __future__ import annotations

import os
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException

SETTING = "GEOPPD_COMMAND"
IS_WINDOWS = os.name == "nt"

_PROGRAM = "geoppd.exe" if IS_WINDOWS else "geoppd"
_WHERE = "Settings > Options > Processing > Providers > geoppd"
_HOW_TO_INSTALL = (
    "The geoppd command was not found. It is installed apart from QGIS: get Python 3.14 from python.org, and run "
    f"`pip install .` in geoppd's folder, as its README says. If you have done so, give the path of {_PROGRAM} "
    f"under {_WHERE}."
)
# QGIS seldom has a terminal's PATH. These are the folders of pip, pipx, uv, conda and dev.py.
_AT_HOME = (
    ".local",
    "geoppd/.venv",
    "AppData/Local/Programs/Python/Python3*",
    "AppData/Local/Python/*",
    "AppData/Roaming/Python/Python3*",
    "Library/Python/3*",
    "*conda*/envs/*",
    "miniforge3/envs/*",
    "micromamba/envs/*",
)
_AT_ROOT = ("usr/local", "opt/homebrew", "Library/Frameworks/Python.framework/Versions/3*")
_QGIS_VARIABLES = ("PYTHON", "__PYVENV", "GDAL_", "OGR_", "PROJ_", "GEOTIFF_", "QT_", "LD_", "DYLD_")
_USERS_VARIABLES = ("GDAL_HTTP_",)


def find_command() -> Path:
    if chosen := str(ProcessingConfig.getSetting(SETTING) or "").strip().strip('"'):
        if not _is_program(path := Path(chosen).expanduser()):
            raise QgsProcessingException(
                f"{chosen} is not a program. Under {_WHERE}, give the path of {_PROGRAM}, or leave it blank."
            )
        return path
    scripts = "Scripts" if IS_WINDOWS else "bin"
    candidates = [Path(folder, _PROGRAM) for folder in os.get_exec_path() if Path(folder).is_absolute()]
    for base, patterns in ((Path.home(), _AT_HOME), (Path("/"), _AT_ROOT)):
        for pattern in patterns:
            candidates += sorted(base.glob(f"{pattern}/{scripts}/{_PROGRAM}"), reverse=True)
    for path in filter(_is_program, candidates):
        return path
    raise QgsProcessingException(_HOW_TO_INSTALL)


def _is_program(path: Path) -> bool:
    # Windows would hand a .bat to a shell.
    return os.access(path, os.X_OK) and path.is_file() and (not IS_WINDOWS or path.suffix.lower() == ".exe")


def environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_USERS_VARIABLES) or not name.startswith(_QGIS_VARIABLES)
    }
    if root := os.environ.get("OSGEO4W_ROOT"):  # Windows looks for libraries along the PATH.
        folders = (folder for folder in os.get_exec_path() if not folder.lower().startswith(root.lower()))
        kept["PATH"] = os.pathsep.join(folders)
    return {**kept, "GEOPPD_PROGRESS": "lines"}
