import numpy as np
import pytest

import geoppd
from geoppd.detection.settings import SOLVERS
from geoppd.results.matching import accuracy
from geoppd.simulation.scene import Scene

SIZE = ("3px", "8px")


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_trace_runs_from_nothing_to_the_birds(solver):
    image, birds = Scene(width=180, height=120, count=20, size=(9, 24)).arrays()
    states = geoppd.trace(image[:3], size=("9px", "24px"), solver=solver)
    assert len(states) > 5
    assert states["seconds"].is_monotonic_increasing
    assert states.loc[0, ["energy", "count"]].tolist() == [0, 0]
    assert states["energy"].is_monotonic_decreasing or solver in ("mbd", "rjmcmc")
    assert accuracy(states["centres"].iloc[-1], birds[:, :2], 6).f1 >= 0.95


def test_a_trace_ends_at_the_energy_of_detect():
    image = Scene(width=96, height=96, count=80).arrays()[0][:3]
    options = {"size": SIZE, "evidence": "contrast", "overlap_cost": 0.5}
    energy = geoppd.detect(image, **options).attrs["geoppd"]["summary"]["energy"]
    assert geoppd.trace(image, **options)["energy"].iloc[-1] == pytest.approx(energy, abs=1e-3)


def test_what_cannot_be_traced_is_refused():
    with pytest.raises(geoppd.SettingError, match="Trace a crop"):
        geoppd.trace(np.zeros((1300, 1300), np.uint8), size=SIZE, polarity="bright")
    with pytest.raises(geoppd.SettingError, match="overlap-cost"):
        geoppd.trace(np.zeros((30, 30)), size=SIZE, solver="mbc", overlap_cost=1)
    with pytest.raises(geoppd.SettingError, match="crs"):
        geoppd.trace(np.zeros((30, 30)), size=SIZE, crs="EPSG:4326")
