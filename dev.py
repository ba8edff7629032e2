"""Set up a private environment in .venv, then count the sample colony or run the tests.

python dev.py sample
python dev.py test [pytest's options]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()

SAMPLE = "sample_data/colony.tif -o colony.gpkg --size 30cm 80cm --preview colony.png --overwrite"


def run(program: str, *arguments: str) -> None:
    print("$", program, *arguments, flush=True)
    if status := subprocess.call([str(SCRIPTS / program), *arguments], cwd=ROOT):
        sys.exit(status)


def is_right_version(*python: str) -> bool:
    if shutil.which(python[0]) is None:
        return False
    check = f"import sys; sys.exit('%d.%d' % sys.version_info[:2] != {VERSION!r})"
    return subprocess.run([*python, "-c", check], cwd=ROOT, capture_output=True).returncode == 0


def find_python() -> list[str]:
    """The command that starts the Python of .python-version, whichever one runs this script."""
    for python in ([sys.executable], [f"python{VERSION}"], ["py", f"-{VERSION}"]):
        if is_right_version(*python):
            return python
    sys.exit(
        f"geoppd needs Python {VERSION}. Install it from https://www.python.org/downloads/ and run this again."
    )


def install(requirement: str) -> None:
    if not (is_right_version(str(SCRIPTS / "python")) and any(SCRIPTS.glob("pip*"))):
        python = find_python()
        print(f"Making {ENVIRONMENT.name} with Python {VERSION}", flush=True)
        if status := subprocess.call([*python, "-m", "venv", "--clear", str(ENVIRONMENT)], cwd=ROOT):
            sys.exit(status)
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)


def main(arguments: list[str]) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if arguments == ["sample"]:
        install(".")
        run("geoppd", "detect", *SAMPLE.split())
    elif arguments[:1] == ["test"]:
        install(".[test]")
        run("pytest", "--numprocesses", "auto", "--maxprocesses", "4", *arguments[1:])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
