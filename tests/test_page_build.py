"""The build hook, on a copy of the project that has little but the page's sources."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parent.parent
STATIC = "geoppd/review/static/"
KEPT = "pyproject.toml hatch_build.py README.md LICENSE NOTICE .gitignore geoppd/_version.py cli/geoppd_cli/main.py"


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    for name in KEPT.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    shutil.copytree(ROOT / "web", root / "web", ignore=shutil.ignore_patterns("node_modules"))
    return root


def page_in_wheel(project):
    (wheel,) = WheelBuilder(str(project)).build(directory=str(project / "dist"), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert "geoppd_cli/main.py" in archive.namelist()
        names = [name for name in archive.namelist() if name.startswith(STATIC)]
        return {name.removeprefix(STATIC): archive.read(name).decode() for name in names}


@pytest.mark.skipif(os.name == "nt", reason="The stand-ins are shell scripts")
@pytest.mark.parametrize(
    ("programs", "reason"),
    [
        ({}, "`node` was not found"),
        ({"node": "echo v18.20.4"}, "Node.js 26 or newer to be built, and found v18.20.4"),
        ({"node": "echo v26.0.0"}, "`npm` was not found"),
        ({"node": "echo v26.0.0", "npm": "echo npm error code ENOTFOUND >&2; exit 1"}, "ENOTFOUND"),
    ],
)
def test_a_build_that_cannot_make_the_page_says_why_and_keeps_no_old_one(
    project, monkeypatch, programs, reason
):
    (project / "bin").mkdir()
    for name, script in programs.items():
        (project / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (project / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(project / "bin"))
    (project / STATIC).mkdir(parents=True)
    (project / STATIC / "index.html").write_text("from other sources")

    page = page_in_wheel(project)

    assert list(page) == ["not-built.txt"]
    assert reason in page["not-built.txt"]


@pytest.mark.needs("page")
def test_an_sdist_carries_the_page_and_its_licences_to_a_machine_without_node(project, tmp_path, monkeypatch):
    (sdist,) = SdistBuilder(str(project)).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    monkeypatch.setenv("PATH", "")

    page = page_in_wheel(unpacked)

    assert {"index.html", "main.js", "main.css"} <= set(page)
    assert "OpenLayers Contributors" in page["licences.txt"]
    assert "Jason Miller" in page["licences.txt"]

    (unpacked / "web/src/main.tsx").write_text("// changed")
    assert list(page_in_wheel(unpacked)) == ["not-built.txt"]
