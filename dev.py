"""Set up a private environment in .venv, then count the sample colony or run the tests.

python dev.py sample
python dev.py test [pytest's options]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

SAMPLE = "sample_data/colony.tif -o colony.gpkg --size 30cm 80cm --preview colony.png --overwrite"


def run(program: str, *arguments: str) -> None:
    print("$", program, *arguments, flush=True)
    if status := subprocess.call([str(SCRIPTS / program), *arguments], cwd=ROOT):
        sys.exit(status)


def install(requirement: str) -> None:
    if not any(SCRIPTS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)


def main(arguments: list[str]) -> None:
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
