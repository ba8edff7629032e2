"""Build the zip that QGIS installs: python qgis/build.py [FOLDER]"""

import runpy
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = ROOT / "qgis" / "geoppd_qgis"


def build(folder: Path) -> Path:
    version = runpy.run_path(str(ROOT / "geoppd" / "_version.py"))["__version__"]
    metadata = (PLUGIN / "metadata.txt").read_text(encoding="utf-8") + f"version={version}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PLUGIN.name}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{PLUGIN.name}/metadata.txt", metadata)
        for file in (*sorted(PLUGIN.glob("*.py")), PLUGIN / "icon.svg", ROOT / "LICENSE"):
            archive.write(file, f"{PLUGIN.name}/{file.name}")
    return path


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist"))
