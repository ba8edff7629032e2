import math

import geopandas
import pytest
import rasterio
import shapely
from playwright.sync_api import expect
from review.page.colony import COLONY, MIDDLE, bare_ground, corners

NAME = "<b>pup</b> & 'co'"
GAP = bare_ground(MIDDLE, 20)
BOX = (MIDDLE[0] - 40, MIDDLE[1] - 30, MIDDLE[0] + 40, MIDDLE[1] + 30)


@pytest.fixture
def corrector(user):
    user.go_to("Correct")
    user.look_at(*MIDDLE)
    return user


def objects_at(user, point):
    return [each for each in user.objects_in(*BOX) if math.dist(point, (each["x"], each["y"])) < 1.5]


def table(user):
    user.wait()
    rows = user.page.get_by_role("table", name="Totals").get_by_role("row")
    # In one call, since the page may be drawn again between two.
    _, *cells = rows.evaluate_all("rows => rows.map(row => [...row.cells].map(td => td.innerText.trim()))")
    return {name: [int(text.replace(",", "")) for text in counts] for name, *counts in cells}


def test_add_move_delete_undo_and_redo(corrector):
    user, total = corrector, corrector.number("Total")
    user.page.mouse.dblclick(*user.on_screen(*GAP))
    user.expect_total(total + 1)
    assert [each["status"] for each in objects_at(user, GAP)] == [1]
    user.click(*GAP, button="right")
    user.expect_total(total)

    # A drag from an object that is not selected pans.
    user.drag(MIDDLE, MIDDLE + 10)
    user.look_at(*MIDDLE, scale=0.2)
    assert [each["status"] for each in objects_at(user, MIDDLE)] == [0]

    user.click(*MIDDLE)
    expect(user.page.get_by_role("toolbar", name="Selection")).to_contain_text("1 selected")
    user.drag(MIDDLE, GAP)
    user.expect_total(total)
    assert (len(objects_at(user, MIDDLE)), len(objects_at(user, GAP))) == (0, 1)

    user.press("e")
    user.click(*GAP)
    user.expect_total(total - 1)
    user.press("Control+z")
    user.press("Control+z")
    user.expect_total(total)
    assert (len(objects_at(user, MIDDLE)), len(objects_at(user, GAP))) == (1, 0)
    user.press("Control+y")
    user.button("Redo").click()
    user.expect_total(total - 1)


def test_a_lasso_reclassifies_and_deletes_and_names_stay_text(corrector):
    user, total, inside = corrector, corrector.number("Total"), len(corrector.objects_in(*BOX))
    user.button("Add a class").click()
    expect(user.page.get_by_label("Name of class 2")).to_be_focused()
    user.page.keyboard.type(NAME)
    user.press("Enter")
    user.page.get_by_label("Colour of class 2").fill("#00ffff")
    user.wait()
    user.map.focus()

    user.page.keyboard.down("Shift")
    user.drag(*corners(*BOX))
    user.page.keyboard.up("Shift")
    selected = int(user.page.get_by_text(" selected", exact=False).last.inner_text().split()[0])
    assert selected == pytest.approx(inside, abs=1)
    user.press("2")
    assert table(user) == {"All": [total - selected, selected, total]}
    expect(user.page.get_by_role("columnheader", name=NAME)).to_be_visible()
    assert (abs(user.picture() - (0, 255, 255)).sum(axis=2) < 60).sum() > 10 * selected

    user.button(f"Remove class {NAME}").click()
    expect(user.page.get_by_role("alert")).to_contain_text(NAME)
    user.button("Dismiss").click()

    user.press("l")
    user.drag(*corners(*BOX))
    user.button("Delete").click()
    user.expect_total(total - selected)


def test_the_keyboard_alone_can_correct(corrector):
    user, total = corrector, corrector.number("Total")
    user.look_at(GAP[0] - 1, GAP[1])
    user.press("Shift+ArrowRight")
    user.press("Space")
    user.expect_total(total + 1)
    assert len(objects_at(user, GAP)) == 1
    user.press("x")
    user.expect_total(total)

    user.press("?")
    expect(user.page.get_by_role("dialog")).to_contain_text("Hide or show the objects")
    user.press("Space")
    expect(user.page.get_by_role("dialog")).to_be_hidden()
    user.expect_total(total)


def test_the_gallery_decides_dozens_at_once(corrector):
    # The sample's birds are so clear that none is in doubt at the suggested threshold.
    user = corrector
    user.page.get_by_label("Threshold").press("End")
    user.wait()
    total = user.number("Total")
    user.map.focus()
    user.press("g")
    gallery = user.page.get_by_role("region", name="Doubtful objects")
    expect(gallery).to_have_attribute("aria-busy", "false")
    cards = gallery.get_by_role("button", name="Keep object")
    counted = gallery.get_by_role("button", name="Keep object", pressed=True).count()
    assert cards.count() > 5
    expect(cards.last).to_be_in_viewport(ratio=1)
    expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 128)

    expect(gallery.locator("circle").first).to_be_visible()

    user.button("Reject all").click()
    for number in range(3):
        cards.nth(number).click()
    user.press("Enter")
    user.expect_total(total - counted + 3)
    user.press("Control+z")
    user.expect_total(total)


def test_totals_follow_zones_that_are_drawn_reshaped_and_loaded(user, tmp_path):
    def draw(tool, box):
        user.page.get_by_role("button", name=tool).click()
        for corner in corners(*box):
            user.click(*corner)
        user.press("Enter")

    def about(*box):
        return pytest.approx(len(user.objects_in(*box)), abs=4)

    user.go_to("Count")
    draw("Draw a zone", (100, 100, 300, 400))
    user.page.get_by_label("Name of zone").fill(NAME)
    user.press("Enter")
    assert table(user) == {NAME: [about(100, 100, 300, 400)], "All": [user.number("Total")]}

    draw("Draw an exclusion", (80, 250, 400, 420))
    assert user.number("Total") == about(100, 100, 300, 250)

    user.button("Reshape").click()
    for y in (100, 400):
        user.drag((300, y), (350, y))
        user.wait()
    assert user.number("Total") == about(100, 100, 350, 250)

    with rasterio.open(COLONY) as image:
        east = shapely.Polygon([image.transform @ corner for corner in corners(420, 100, 600, 400)])
        layer = geopandas.GeoDataFrame({"name": ["East"]}, geometry=[east], crs=image.crs)
    layer.to_crs(4326).to_file(tmp_path / "east.geojson")
    user.page.get_by_label("Load zones").set_input_files(tmp_path / "east.geojson")
    expect(user.page.get_by_role("rowheader", name="East")).to_be_visible()
    assert table(user)["East"] == [about(420, 100, 600, 400)]

    user.button(f"Remove zone {NAME}").click()
    user.expect_total(table(user)["East"][0])

    (tmp_path / "notes.gpkg").write_text("no layer")
    user.page.get_by_label("Load exclusions").set_input_files(tmp_path / "notes.gpkg")
    expect(user.page.get_by_role("alert")).to_contain_text("notes.gpkg")


def test_a_count_can_be_cancelled(user):
    before = user.ask("state")
    user.go_to("Count")
    user.button("Count again").click()
    user.button("Cancel").click()
    expect(user.page.get_by_role("region", name="In progress")).to_be_hidden()
    expect(user.button("Count again")).to_be_enabled()
    after = user.ask("state")
    # A finished count would also have kept weaker objects, and so widened the threshold's range.
    assert (after["totals"], after["threshold"]) == (before["totals"], before["threshold"])
