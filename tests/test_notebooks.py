import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(r"(?<![\w<./])/\w+/\w|[A-Z]:\\")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/jpeg" in output.get("data", {}) for output in outputs(notebook))


def files():
    return {
        file: file.stat().st_mtime_ns
        for name in ("notebooks", "sample_data")
        for file in (ROOT / name).iterdir()
    }


@each_notebook
def test_it_runs_without_warnings_and_leaves_nothing(path):
    notebook, before = nbformat.read(path, as_version=4), files()
    kept_pictures = pictures(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    assert [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")] == []
    assert pictures(notebook) == kept_pictures >= 3
    assert files() == before


@each_notebook
def test_it_is_kept_small_and_without_paths(path):
    assert path.stat().st_size < 600_000
    for output in outputs(nbformat.read(path, as_version=4)):
        assert output.get("name") != "stderr", output.text
        assert not MACHINE_PATH.search(output.get("text") or output["data"]["text/plain"])
