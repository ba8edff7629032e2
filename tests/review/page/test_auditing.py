import zipfile

import geopandas
import pytest
import shapely
from playwright.sync_api import expect
from review.page.colony import BIRDS
from review.page.user import served

import geoppd


def test_an_audit_gives_the_estimate_of_the_command_and_all_is_handed_over(visit, colony_result, tmp_path):
    with served(colony_result, tmp_path / "review") as server:
        user = visit(server.url)
        total = user.number("Total")
        user.go_to("Audit")
        user.page.get_by_label("Number of quadrats").fill("10")
        user.button("Draw quadrats").click()
        expect(user.heading("Quadrat 1 of 10")).to_be_visible()
        user.wait()
        assert not (abs(user.picture() - (255, 230, 0)).sum(axis=2) < 90).any()

        for number, quadrat in enumerate(user.ask("audit")["quadrats"], 1):
            expect(user.heading(f"Quadrat {number} of 10")).to_be_visible()
            area = shapely.MultiPolygon([(outline, holes) for outline, *holes in quadrat["polygons"]])
            birds = BIRDS[shapely.contains_xy(area.buffer(-0.3), BIRDS)]
            for bird in birds:
                user.click(*bird)
            expect(user.status("Marked")).to_have_text(str(len(birds)))
            user.press("Enter" if len(birds) else "n")

        shown = user.number("Audited total"), user.status("Interval").inner_text()
        user.button("Next: hand over").click()

        layer = tmp_path / "layer.gpkg"
        user.download("Layer").save_as(layer)
        assert len(geopandas.read_file(layer, layer="objects")) == total
        user.download("Quadrats and clicks").save_as(tmp_path / "quadrats.gpkg")
        estimate = geoppd.audit.estimate(layer, tmp_path / "quadrats.gpkg")
        assert shown == (round(estimate["total"]), f"{estimate['low']:,.0f} to {estimate['high']:,.0f}")
        assert shown[0] == pytest.approx(len(BIRDS), rel=0.1)

        user.page.get_by_label("Format of the layer").select_option(label="GeoJSON")
        assert len(geopandas.read_file(user.download("Layer").path())) == total
        assert f"{shown[0]:,}" in user.download("Report").path().read_text(encoding="utf-8")

        user.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        user.button("Copy the command").click()
        assert user.page.evaluate("navigator.clipboard.readText()").startswith("geoppd batch ")

        user.button("Darwin Core Archive").click()
        form = user.page.get_by_role("dialog")
        form.locator("[name=taxon]").fill("Sterna paradisaea")
        form.locator("[name=date]").fill("some day")
        user.button("Download the archive").click()
        expect(form.get_by_role("alert")).to_contain_text("some day")
        form.locator("[name=date]").fill("2026-06-14")
        with zipfile.ZipFile(user.download("Download the archive").path()) as archive:
            assert "Sterna paradisaea" in archive.read("occurrence.csv").decode()
