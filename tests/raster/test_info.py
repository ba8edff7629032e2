import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from raster.images import TILES, ground, outside_of_survey, with_alpha, write

import geoppd
from geoppd.raster import description
from geoppd_cli.main import main


def printed(*arguments):
    result = CliRunner().invoke(main, ["info", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_info_says_what_was_understood(tmp_path):
    hidden = np.indices((200, 240))[1] < 60
    path = write(tmp_path / "a.tif", with_alpha(ground(), hidden))
    assert printed(path, "--size", "30cm", "80cm").splitlines()[1:] == [
        "Pixels      240 x 200, uint8",
        "Bands       1: red, 2: green, 3: blue, 4: transparency",
        "Valid       75.0%, 360 m2",
        "CRS         WGS 84 / UTM zone 18N (EPSG:32618)",
        "Pixel size  10 x 10 cm on the ground",
        "Objects     from 3.0 px wide to 8.0 px long",
    ]
    facts = json.loads(printed(path, "--json"))
    assert facts == geoppd.info(path)
    assert facts["bounds"] == [500_000, 3_999_980, 500_024, 4_000_000]


def test_info_on_a_plain_photo_with_a_collar(tmp_path):
    Image.fromarray(ground()[0] * ~outside_of_survey((200, 240))).save(tmp_path / "a.png")
    text = printed(tmp_path / "a.png")
    assert "Collar      undeclared, of value 0" in text
    assert "unknown: give sizes in px, or use --resolution" in text
    assert "2.5 x 2.5 cm" in printed(tmp_path / "a.png", "--resolution", "25mm")


def test_a_large_image_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(description, "_MAX_SAMPLED_PX", 50 * 256**2)
    hidden = outside_of_survey((3000, 3000))
    facts = geoppd.info(write(tmp_path / "a.tif", ground(3000, 3000, 1), mask=~hidden, **TILES))
    assert not facts["valid_share_exact"]
    assert facts["valid_share"] == pytest.approx(1 - hidden.mean(), abs=0.05)
