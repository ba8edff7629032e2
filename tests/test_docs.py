import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

from geoppd_cli.main import COMMANDS, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("geoppd ")]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_commands_in_the_readme_run(checkout):
    # `review` runs until it is stopped, and tests/review starts it on the same image.
    for arguments in [each for each in commands(PAGES[0]) if each[0] != "review"]:
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, (arguments, result.output)
    assert (checkout / "birds.html").exists()


def test_the_python_in_the_readme_runs(checkout):
    names = {}
    for block in blocks(PAGES[0], "python"):
        exec(block, names)
    plt.close("all")
    assert len(names["birds"]) == pytest.approx(1200, abs=6)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_working_links_and_real_options(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    for arguments in commands(page):
        command = arguments[: 2 if arguments[0] == "audit" else 1]
        known = re.findall(r"-[\w-]+", CliRunner().invoke(main, [*command, "--help"]).stdout)
        assert {word for word in arguments if word.startswith("-")} <= set(known), arguments


def test_the_manual_lists_every_page_and_command():
    readme, table = PAGES[0].read_text(encoding="utf-8"), (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in COMMANDS if f"| `{name} " not in table] == []
