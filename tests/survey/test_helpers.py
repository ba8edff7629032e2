"""Small images that a batch hands to other processes."""

import os
import warnings

import pandas
import pytest
from survey.colonies import colony, done

import geoppd
from geoppd.base.errors import GeoppdWarning
from geoppd.survey import runner
from geoppd.survey.helpers import Helpers
from geoppd.vector.result import read_result


@pytest.fixture
def helpers():
    helpers = Helpers(1)
    yield helpers
    helpers.stop()


def test_a_helper_gives_its_warnings_to_the_caller_and_outlives_an_error(helpers):
    assert helpers.offer(os.getpid) not in (None, os.getpid())
    with pytest.warns(GeoppdWarning, match="look"):
        helpers.offer(warnings.warn, GeoppdWarning("look"))
    assert [helpers.offer(int, text) for text in ("many", "3")] == [None, 3]


def test_the_work_comes_back_if_a_helper_dies(helpers):
    assert helpers.offer(os._exit, 1) is None
    assert helpers.offer(os.getpid) is None


def test_helpers_change_no_result(tmp_path, monkeypatch):
    for seed in range(4):
        colony(tmp_path / f"archive/site{seed}/a.tif", count=20 + seed, seed=seed)
    (tmp_path / "archive/a-damaged.tif").write_bytes((tmp_path / "archive/site0/a.tif").read_bytes()[:9000])
    drafts, offer = [], Helpers.offer
    monkeypatch.setattr(Helpers, "offer", lambda *given: drafts.append(draft := offer(*given)) or draft)
    monkeypatch.setattr(runner, "_IMAGES_A_HELPER", 2)
    alone, helped = (
        geoppd.batch(tmp_path / "archive", tmp_path / str(workers), size=("30cm", "80cm"), workers=workers)
        for workers in (1, 2)
    )
    assert any(drafts)
    assert done(helped) == (4, 0, 1)
    pandas.testing.assert_frame_equal(alone.drop(columns="seconds"), helped.drop(columns="seconds"))
    for seed in range(4):
        one, other = (read_result(tmp_path / f"{workers}/site{seed}/a.gpkg").objects for workers in (1, 2))
        pandas.testing.assert_frame_equal(one, other)
