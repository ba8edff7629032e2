"""A program that follows a release's manual still finds the names that it uses."""

from importlib import import_module
from operator import attrgetter

import pytest

import geoppd

ATTRIBUTES = [
    *("detect", "detect_to_file", "info", "batch", "count", "report", "select", "simulate", "trace"),
    *("calibrate", "train", "evaluate", "audit.sample", "audit.estimate", "audit_sample", "audit_estimate"),
    *("plot.image", "plot.objects", "plot.density", "plot.sizes", "plot.scores", "plot.trends"),
]
IN_MODULES = ["survey.counts.read_survey", "survey.trends.plot_trends", "vector.result.read_result"]


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_function_is_reached_from_the_package(name):
    assert callable(attrgetter(name)(geoppd))


@pytest.mark.parametrize("name", IN_MODULES)
def test_a_function_is_imported_from_its_module(name):
    module, _, function = name.rpartition(".")
    assert callable(getattr(import_module(f"geoppd.{module}"), function))


def test_errors_keep_their_bases():
    bases = {"SettingError": ValueError, "InputError": OSError, "OutputError": OSError}
    for name, base in bases.items():
        assert {geoppd.GeoppdError, base} <= set(getattr(geoppd, name).__mro__)
    assert issubclass(geoppd.GeoppdWarning, Warning)
