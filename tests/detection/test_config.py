import inspect
import json

import pytest
from click.testing import CliRunner
from survey.colonies import colony, polygons

import geoppd
from geoppd.base.errors import GeoppdError
from geoppd.detection.config import read_config
from geoppd.detection.settings import OPTIONS
from geoppd_cli.main import main


def test_flags_win_and_paths_are_relative_to_the_file(tmp_path):
    image, config = colony(tmp_path / "images/a.tif"), tmp_path / "survey.toml"
    polygons(image, [(0, 0, 64, 128)], name=["west"]).to_file(tmp_path / "zones.gpkg")
    config.write_text(
        'size = "30cm 80cm"\nevidence = "Contrast"\nmax-overlap = 0.2\nthreshold = 0.9\nsolver = "greedy"\n'
        'zones = "zones.gpkg"\nformat = "fgb"\n',
        encoding="utf-8-sig",
    )
    arguments = ["detect", str(image), "-o", str(tmp_path / "a.gpkg"), "--config", str(config), "--json"]
    summary = json.loads(CliRunner().invoke(main, [*arguments, "--threshold", "0.6"]).stdout)
    assert [summary[name] for name in ("threshold", "max_overlap", "solver")] == [0.6, 0.2, "greedy"]
    assert summary["zones"][0]["zone"] == "west"
    assert geoppd.detect(image, config=config, solver="auto").attrs["geoppd"]["summary"]["solver"] == "auto"
    assert geoppd.batch(image.parent, tmp_path / "results", config=config).output.tolist() == ["a.fgb"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 1", "Did you mean threshold"),
        ("size = 25cm 45cm", "not valid TOML.*line 1"),
        ("[birds]\nseed = 1", r"heading \[birds\]"),
        ("zones = 3", "zones cannot be 3"),
        ("threshold = true", "threshold cannot be True"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "survey.toml").write_text(text)
    with pytest.raises(GeoppdError, match=message):
        read_config(tmp_path / "survey.toml")


@pytest.mark.parametrize("name", OPTIONS)
def test_a_setting_is_a_keyword_with_its_help_and_a_flag(name):
    assert inspect.signature(geoppd.detect).parameters[name].default == OPTIONS[name].default
    assert f"\n{name}\n    {OPTIONS[name].help}" in inspect.getdoc(geoppd.detect)
    for command in ("detect", "batch", "evaluate"):
        assert f"--{name.replace('_', '-')} " in CliRunner().invoke(main, [command, "--help"]).stdout
