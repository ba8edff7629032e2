"""Millions of objects are handled a part at a time, which must change nothing."""

import geopandas
import pandas
import shapely
from audited import Colony

import geoppd
from geoppd.plot.cells import Cells
from geoppd.plot.placed import place


def test_the_size_of_the_parts_changes_no_quadrat_total_or_density(tmp_path, monkeypatch):
    zones = {f"strip {n}": shapely.box(50 * n, 0, 50 * n + 50, 800) for n in range(20)}
    seals = Colony(tmp_path, classes={"pup": 0.7, "cow": 0.3}, zones=zones)
    seals.truth.to_file(clicks := tmp_path / "clicks.gpkg")

    def outcome(path):
        geoppd.audit.sample(seals.result, path, quadrats=12, second_look=False)
        estimate = geoppd.audit.estimate(seals.result, path, clicks=clicks, all_clicked=True)
        density = pandas.DataFrame(Cells.of(place(seals.result), ["cow"]).counts)
        return estimate, geopandas.read_file(path, layer="quadrats").to_wkt().to_csv(), density.to_csv()

    whole = outcome(tmp_path / "whole.gpkg")
    assert any(zone["count"] and not zone["quadrats"] for zone in whole[0]["zones"])
    monkeypatch.setattr("geoppd.base.parts._ROWS_AT_ONCE", 97)
    assert outcome(tmp_path / "parts.gpkg") == whole
